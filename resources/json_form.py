"""Mesos's `Resource` message as JSON, before and after reservation refinement."""

import json
from bisect import bisect_left, insort
from typing import Any

import msgspec
from msgspec import Struct

from resources.entries import (
    Disk,
    DiskSource,
    Entry,
    Kind,
    Labels,
    Reservation,
    ValueType,
    declared_milli,
    validate_kind,
)
from resources.errors import ResourceError
from resources.roles import DEFAULT_ROLE
from resources.values import MILLI, Ranges, Value, to_ranges


class _Message(Struct, omit_defaults=True):
    """A protobuf message; used as it is for those whose presence is all they say."""


class _Scalar(_Message):
    value: float


class _Range(_Message):
    begin: int
    end: int


class _Ranges(_Message):
    range: tuple[_Range, ...] = ()


class _Set(_Message):
    item: tuple[str, ...] = ()


class _OldReservation(_Message):
    principal: str | None = None
    labels: Labels | None = None
    type: str | None = None
    role: str | None = None


class _AllocationInfo(_Message):
    role: str | None = None


class _ProviderId(_Message):
    value: str


class _Persistence(_Message):
    id: str
    principal: str | None = None


class _Disk(_Message):
    source: DiskSource | None = None
    persistence: _Persistence | None = None
    volume: dict[str, Any] | None = None


class _Resource(_Message):
    name: str
    type: ValueType
    scalar: _Scalar | None = None
    ranges: _Ranges | None = None
    set: _Set | None = None
    role: str | None = None
    reservation: _OldReservation | None = None
    reservations: tuple[Reservation, ...] = ()
    allocation_info: _AllocationInfo | None = None
    provider_id: _ProviderId | None = None
    disk: _Disk | None = None
    revocable: _Message | None = None
    shared: _Message | None = None


def entries_from_json(document: object) -> list[Entry]:
    """Validate a decoded JSON list of resources in either form, ignoring unknown fields."""
    try:
        # Not strict, because protobuf's JSON may quote its numbers.
        messages = msgspec.convert(document, list[_Resource], strict=False)
    except ValueError as error:
        raise ResourceError(f"malformed resources: {error}") from None
    return [_read_entry(message) for message in messages]


def entry_to_json(entry: Entry, *, pre_refinement: bool) -> dict[str, Any]:
    """One resource as plain dicts and lists."""
    kind, value = entry
    message = _Resource(
        kind.name,
        kind.type,
        allocation_info=None if kind.allocated_to is None else _AllocationInfo(kind.allocated_to),
        provider_id=None if kind.provider_id is None else _ProviderId(kind.provider_id),
        disk=None if kind.disk is None else _write_disk(kind.disk),
        revocable=_Message() if kind.revocable else None,
        shared=_Message() if kind.shared else None,
    )
    if isinstance(value, int):
        message.scalar = _Scalar(value / MILLI)
    elif isinstance(value, tuple):
        message.ranges = _Ranges(tuple(_Range(*interval) for interval in value))
    else:
        message.set = _Set(tuple(sorted(value)))
    if pre_refinement:
        message.role, message.reservation = _old_form(kind.reservations)
    else:
        message.reservations = kind.reservations
    # The round trip turns tuples into lists.
    document: dict[str, Any] = json.loads(json.dumps(msgspec.to_builtins(message)))
    return document


def _read_entry(message: _Resource) -> Entry:
    try:
        value = _read_value(message)
        disk = None if message.disk is None else _read_disk(message.disk)
        kind = Kind(
            message.name,
            message.type,
            _read_reservations(message),
            allocated_to=message.allocation_info.role if message.allocation_info else None,
            revocable=message.revocable is not None,
            shared=message.shared is not None,
            provider_id=message.provider_id.value if message.provider_id else None,
            disk=disk,
            whole_milli=value if disk and disk.indivisible and isinstance(value, int) else 0,
        )
        return Entry(validate_kind(kind), value)
    except ResourceError as error:
        raise ResourceError(f"resource {message.name!r}: {error}") from None


def _read_value(message: _Resource) -> Value:
    match message.type, message.scalar, message.ranges, message.set:
        case "SCALAR", _Scalar(amount), None, None:
            return declared_milli(amount)
        case "RANGES", None, _Ranges(intervals), None:
            return _read_ranges(intervals)
        case "SET", None, None, _Set(items):
            if len(set(items)) != len(items):
                raise ResourceError("the set has duplicate items")
            return frozenset(items)
    raise ResourceError(f"type {message.type} needs {message.type.lower()!r} and no other value")


def _read_ranges(intervals: tuple[_Range, ...]) -> Ranges:
    ranges = to_ranges((interval.begin, interval.end) for interval in intervals)
    later_begins: list[int] = []
    for interval in reversed(intervals):
        index = bisect_left(later_begins, interval.begin)
        if index < len(later_begins) and later_begins[index] <= interval.end:
            raise ResourceError(f"a later range starts inside {interval.begin}-{interval.end}")
        insort(later_begins, interval.begin)
    return ranges


def _read_reservations(message: _Resource) -> tuple[Reservation, ...]:
    role, old, stack = message.role, message.reservation, message.reservations
    if role is None and old is None:
        return stack
    if stack:
        if len(stack) > 1:
            raise ResourceError("'role' and 'reservation' cannot go with a refined reservation")
        if (role, old and _OldReservation(old.principal, old.labels)) != _old_form(stack):
            raise ResourceError("'role' and 'reservation' disagree with 'reservations'")
        return stack
    role = DEFAULT_ROLE if role is None else role
    if old is None:
        return () if role == DEFAULT_ROLE else (Reservation("STATIC", role),)
    if old.type is not None or old.role is not None:
        raise ResourceError("'reservation' has no type or role; they belong in 'reservations'")
    return (Reservation("DYNAMIC", role, old.principal, old.labels),)


def _old_form(stack: tuple[Reservation, ...]) -> tuple[str, _OldReservation | None]:
    if not stack:
        return DEFAULT_ROLE, None
    if len(stack) > 1:
        raise ResourceError("a refined reservation has no pre-refinement form")
    (only,) = stack
    dynamic = only.type == "DYNAMIC"
    return only.role, _OldReservation(only.principal, only.labels) if dynamic else None


def _read_disk(disk: _Disk) -> Disk:
    try:
        volume_json = None if disk.volume is None else msgspec.json.encode(disk.volume)
    except (TypeError, ValueError, RecursionError) as error:
        raise ResourceError(f"the volume is not JSON: {error}") from None
    if disk.persistence is None:
        return Disk(disk.source, volume_json=volume_json)
    return Disk(disk.source, disk.persistence.id, disk.persistence.principal, volume_json)


def _write_disk(disk: Disk) -> _Disk:
    return _Disk(
        disk.source,
        None if disk.persistence_id is None else _Persistence(disk.persistence_id, disk.principal),
        None if disk.volume_json is None else msgspec.json.decode(disk.volume_json),
    )
