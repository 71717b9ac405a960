"""A role's guarantees and limits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from allocator.errors import AllocatorError
from allocator.quantities import Quantities, is_plain
from resources.text_form import parse_entries


@dataclass(frozen=True, slots=True)
class Quota:
    """Thousandths by name. An absent guarantee is zero and an absent limit is unlimited."""

    guarantees_milli: Mapping[str, int] = field(default_factory=dict)
    limits_milli: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, milli in (*self.guarantees_milli.items(), *self.limits_milli.items()):
            if milli < 0:
                raise AllocatorError(f"the quota of {name!r} is negative")
        for name, milli in self.guarantees_milli.items():
            if milli > self.limits_milli.get(name, milli):
                raise AllocatorError(f"the guarantee of {name!r} exceeds its limit")

    @staticmethod
    def parse(guarantees: str = "", limits: str = "") -> Quota:
        """Read resource text. A limit of zero, as in `gpus:0`, forbids that resource."""
        return Quota(_parse_quantities(guarantees), _parse_quantities(limits))

    def __bool__(self) -> bool:
        return bool(self.limits_milli) or any(self.guarantees_milli.values())


def _parse_quantities(text: str) -> Quantities:
    quantities: Quantities = {}
    for kind, milli in parse_entries(text):
        if not is_plain(kind) or not isinstance(milli, int):
            raise AllocatorError(f"the quota of {kind.name!r} must be an unreserved scalar")
        quantities[kind.name] = quantities.get(kind.name, 0) + milli
    return quantities
