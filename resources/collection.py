"""Resources: an immutable bag of entries, with Mesos's arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from resources.entries import Entry, Kind, validate_kind
from resources.errors import ResourceError
from resources.json_form import entries_from_json, entry_to_json
from resources.roles import validate_role
from resources.text_form import format_entry, parse_entries
from resources.values import MILLI, Value, add, subtract, to_milli


class Resources:
    """An immutable, hashable collection with one nonempty value for each Kind.

    Only entries of equal kinds combine. In particular, subtracting allocated resources from
    unallocated ones does nothing: `unallocate` them first.
    """

    __slots__ = ("_values",)

    _values: dict[Kind, Value]

    def __init__(self, entries: Iterable[tuple[Kind, Value]] = ()) -> None:
        """The sum of `entries`, which are trusted: input goes through `parse` or `from_json`."""
        values: dict[Kind, Value] = {}
        for kind, value in entries:
            if value:
                values[kind] = add(values[kind], value) if kind in values else value
        self._values = values

    @staticmethod
    def parse(text: str) -> Resources:
        """Read `cpus:4;mem(role):512`, or a JSON list, as Mesos's command line does.

        Like it, this refuses revocable resources, persistent volumes and dynamic reservations.
        """
        return Resources(parse_entries(text))

    @staticmethod
    def of(**amounts: float) -> Resources:
        """Unreserved scalars by name. An amount that rounds to zero thousandths vanishes."""
        values: dict[Kind, Value] = {}
        for name, amount in amounts.items():
            try:
                if milli := to_milli(amount):
                    values[_scalar_kind(name)] = milli
            except ResourceError as error:
                raise ResourceError(f"resource {name!r}: {error}") from None
        return _wrap(values)

    @staticmethod
    def from_json(document: object) -> Resources:
        """Read a decoded list of Mesos `Resource` objects, pre- or post-refinement."""
        return Resources(entries_from_json(document))

    def to_json(self, *, pre_refinement: bool = False) -> list[dict[str, Any]]:
        """Mesos `Resource` objects. The pre-refinement form cannot hold a refined reservation."""
        return [entry_to_json(entry, pre_refinement=pre_refinement) for entry in self]

    def __add__(self, other: Resources) -> Resources:
        if not isinstance(other, Resources):
            return NotImplemented
        if not other._values:
            return self
        if not self._values:
            return other
        values = self._values.copy()
        for kind, value in other._values.items():
            values[kind] = add(values[kind], value) if kind in values else value
        return _wrap(values)

    def __sub__(self, other: Resources) -> Resources:
        """Take away what matches; a value that would be empty or negative disappears."""
        if not isinstance(other, Resources):
            return NotImplemented
        if not other._values:
            return self
        values = self._values.copy()
        for kind, value in other._values.items():
            if kind in values:
                if rest := subtract(values[kind], value):
                    values[kind] = rest
                else:
                    del values[kind]
        return _wrap(values)

    def contains(self, other: Resources) -> bool:
        """Whether every entry of `other` has a matching one here that is at least as large."""
        values = self._values
        for kind, value in other._values.items():
            if kind not in values or subtract(value, values[kind]):
                return False
        return True

    def scalar(self, name: str) -> float:
        """The sum of the scalars called `name`, whatever their kind; 0.0 if there are none."""
        milli = 0
        for kind, value in self._values.items():
            if kind.name == name and isinstance(value, int):
                milli += kind.whole_milli if kind.shared else value
        return milli / MILLI

    def scalars_milli(self) -> dict[str, int]:
        """Every scalar's sum by name, in thousandths. A shared volume counts once."""
        sums: dict[str, int] = {}
        for kind, value in self._values.items():
            if isinstance(value, int):
                milli = kind.whole_milli if kind.shared else value
                sums[kind.name] = sums.get(kind.name, 0) + milli
        return sums

    def items(self) -> Iterable[tuple[Kind, Value]]:
        """Each kind once, with its whole value. Cheaper than iterating over entries."""
        return self._values.items()

    def select(self, wanted: Callable[[Kind], object]) -> Resources:
        """The entries whose kind is `wanted`."""
        values = {kind: value for kind, value in self._values.items() if wanted(kind)}
        return self if len(values) == len(self._values) else _wrap(values)

    def revocable(self) -> Resources:
        """The revocable entries."""
        return self.select(lambda kind: kind.revocable)

    def non_revocable(self) -> Resources:
        """The entries that are not revocable."""
        return self.select(lambda kind: not kind.revocable)

    def as_revocable(self) -> Resources:
        """Everything, marked revocable."""
        return self._with(revocable=True)

    def as_non_revocable(self) -> Resources:
        """Everything, with the revocable mark removed."""
        return self._with(revocable=False)

    def allocate(self, role: str) -> Resources:
        """Everything, with `allocation_info` set to `role`."""
        return self._with(allocated_to=validate_role(role))

    def unallocate(self) -> Resources:
        """Everything, without `allocation_info`; entries that differed only in it merge."""
        return self._with(allocated_to=None)

    def unreserve(self) -> Resources:
        """Everything, without reservations."""
        return self._with(reservations=())

    def _with(self, **changes: object) -> Resources:
        return Resources([(replace(kind, **changes), v) for kind, v in self._values.items()])

    def __iter__(self) -> Iterator[Entry]:
        """Each entry; an indivisible disk or a shared volume comes once for each copy."""
        for kind, value in self._values.items():
            if kind.whole_milli and isinstance(value, int):
                yield from [Entry(kind, kind.whole_milli)] * (value // kind.whole_milli)
            else:
                yield Entry(kind, value)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Resources):
            return NotImplemented
        return self._values == other._values

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __str__(self) -> str:
        """The text form, sorted. It parses back if it holds only what that syntax can say."""
        return ";".join(sorted(map(format_entry, self)))

    def __repr__(self) -> str:
        return f"<Resources {str(self)!r}>"


def _wrap(values: dict[Kind, Value]) -> Resources:
    """Take ownership of `values`, which holds nothing empty, without going over it again."""
    resources = object.__new__(Resources)
    resources._values = values
    return resources


@lru_cache(maxsize=256)
def _scalar_kind(name: str) -> Kind:
    return validate_kind(Kind(name))
