"""One resource: its value, and the Kind that decides which others it combines with."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from resources.errors import ResourceError
from resources.roles import DEFAULT_ROLE, is_subrole, validate_role
from resources.values import Value, to_milli

ValueType: TypeAlias = Literal["SCALAR", "RANGES", "SET"]


class Label(Struct, frozen=True, omit_defaults=True):
    key: str
    value: str | None = None


class Labels(Struct, frozen=True):
    """Mesos's labels, which are equal in any order."""

    labels: tuple[Label, ...] = ()

    def _sorted(self) -> tuple[tuple[str, str], ...]:
        return tuple(sorted((label.key, label.value or "") for label in self.labels))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self._sorted() == other._sorted()

    def __hash__(self) -> int:
        return hash(self._sorted())


class Reservation(Struct, frozen=True, omit_defaults=True):
    """One level of a reservation stack."""

    type: Literal["STATIC", "DYNAMIC"]
    role: str
    principal: str | None = None
    labels: Labels | None = None


class DiskRoot(Struct, frozen=True, omit_defaults=True):
    root: str | None = None


class DiskSource(Struct, frozen=True, omit_defaults=True):
    """Where disk space comes from, when it is not the agent's work directory."""

    type: Literal["PATH", "MOUNT", "BLOCK", "RAW"]
    path: DiskRoot | None = None
    mount: DiskRoot | None = None
    vendor: str | None = None
    id: str | None = None
    metadata: Labels | None = None
    profile: str | None = None


@dataclass(frozen=True, slots=True)
class Disk:
    """Mesos's DiskInfo. Who created a volume and where it is mounted do not identify it."""

    source: DiskSource | None = None
    persistence_id: str | None = None
    principal: str | None = field(default=None, compare=False)
    volume_json: bytes | None = field(default=None, compare=False)

    @property
    def indivisible(self) -> bool:
        """Whether this disk can only be taken whole."""
        if self.persistence_id is not None:
            return True
        if self.source is None or self.source.type == "PATH":
            return False
        return self.source.type != "RAW" or self.source.id is not None


class Kind(Struct, frozen=True, cache_hash=True, gc=False):
    """Everything about a resource but its value. Entries combine when their kinds are equal.

    The size of an indivisible disk is part of its kind, as `whole_milli`. Ordinary arithmetic
    then moves it only in whole copies, and never mixes it with a disk of another size.
    """

    name: str
    type: ValueType = "SCALAR"
    reservations: tuple[Reservation, ...] = ()
    allocated_to: str | None = None
    revocable: bool = False
    shared: bool = False
    provider_id: str | None = None
    disk: Disk | None = None
    whole_milli: int = 0

    @property
    def reserved_for(self) -> str | None:
        """The role that owns the reservation, if there is one."""
        return self.reservations[-1].role if self.reservations else None

    @property
    def dynamically_reserved(self) -> bool:
        return bool(self.reservations) and self.reservations[-1].type == "DYNAMIC"

    @property
    def persistent(self) -> bool:
        return self.disk is not None and self.disk.persistence_id is not None

    def allocatable_to(self, role: str) -> bool:
        """Whether this is unreserved, or reserved for `role` or one of its ancestors."""
        owner = self.reserved_for
        return owner is None or owner == role or is_subrole(role, owner)


class Entry(NamedTuple):
    """One resource. A scalar's `value` is in thousandths."""

    kind: Kind
    value: Value

    @property
    def name(self) -> str:
        return self.kind.name


def declared_milli(amount: float) -> int:
    """Thousandths of an amount that someone wrote down, which must not silently become zero."""
    milli = to_milli(amount)
    if amount and not milli:
        raise ResourceError(f"scalar {amount} is not zero, but rounds to it; the least is 0.001")
    return milli


def validate_kind(kind: Kind) -> Kind:
    """Return `kind` if it is well formed, or raise ResourceError."""
    if not kind.name:
        raise ResourceError("the name is empty")
    if not kind.name.isprintable():
        raise ResourceError("the name has an unprintable character")
    if kind.shared and not kind.persistent:
        raise ResourceError("only a persistent volume can be shared")
    if kind.allocated_to is not None:
        validate_role(kind.allocated_to)
    if kind.disk is not None:
        _validate_disk(kind, kind.disk.source)
    _validate_reservations(kind.reservations)
    return kind


def _validate_disk(kind: Kind, source: DiskSource | None) -> None:
    if kind.name != "disk" or kind.type != "SCALAR":
        raise ResourceError("only the scalar 'disk' can have disk info")
    if source and source.type in ("BLOCK", "RAW") and (source.path or source.mount):
        raise ResourceError(f"a {source.type} disk has no path or mount")


def _validate_reservations(stack: tuple[Reservation, ...]) -> None:
    for reservation in stack:
        if validate_role(reservation.role) == DEFAULT_ROLE:
            raise ResourceError("role '*' cannot have a reservation")
    for outer, inner in pairwise(stack):
        if inner.type == "STATIC":
            raise ResourceError("a refined reservation cannot be static")
        if not is_subrole(inner.role, outer.role):
            raise ResourceError(f"role {inner.role!r} is not a refinement of {outer.role!r}")
