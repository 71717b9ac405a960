"""Mesos's resource text: `cpus(role):2;ports:[1-10,20-30];disks:{a,b}`."""

import re
import reprlib

import msgspec

from resources.entries import Entry, Kind, Reservation, ValueType, declared_milli, validate_kind
from resources.errors import ResourceError
from resources.json_form import entries_from_json
from resources.roles import DEFAULT_ROLE
from resources.values import MILLI, Ranges, Value, to_ranges

_NAME_AND_ROLE = re.compile(r"([^()]*)(?:\(([^()]*)\))?")
_BRACKETED = re.compile(r"\[[^][{}]*\]|\{[^][{}]*\}")
_RANGE = re.compile(r"([0-9]{1,20})-([0-9]{1,20})")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


def parse_entries(text: str) -> list[Entry]:
    """Read what Mesos's `--resources` flag takes: the text form, or a JSON list."""
    if not isinstance(text, str):
        raise ResourceError(f"resources must be text like 'cpus:1', not {type(text).__name__}")
    if text.lstrip().startswith("["):
        entries = entries_from_json(_decode_json(text))
    else:
        entries = [_parse_item(item.strip()) for item in text.split(";") if item.strip()]
    _check_command_line([entry.kind for entry in entries if entry.value])
    return entries


def format_entry(entry: Entry) -> str:
    """The text of one entry. What the syntax cannot say is marked as in Mesos's logs: `{REV}`."""
    kind = entry.kind
    text = kind.name
    if kind.allocated_to is not None:
        text += f"(allocated: {kind.allocated_to})"
    for reservation in kind.reservations:
        text += _format_reservation(reservation)
    if kind.disk is not None:
        parts = (kind.disk.source.type if kind.disk.source else None, kind.disk.persistence_id)
        text += f"[{','.join(filter(None, parts))}]"
    if kind.revocable:
        text += "{REV}"
    if kind.shared:
        text += "<SHARED>"
    return f"{text}:{_format_value(entry.value)}"


def _decode_json(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise ResourceError(f"resources that start with '[' must be JSON: {error}") from None


def _check_command_line(kinds: list[Kind]) -> None:
    types: dict[str, ValueType] = {}
    for kind in kinds:
        if kind.persistent or kind.revocable or kind.dynamically_reserved:
            raise ResourceError(
                f"resource {kind.name!r}: revocable resources, persistent volumes and dynamic"
                " reservations cannot be declared here"
            )
        if types.setdefault(kind.name, kind.type) != kind.type:
            raise ResourceError(f"resource {kind.name!r} is given with two different types")


def _parse_item(item: str) -> Entry:
    try:
        if item.count(":") != 1:
            raise ResourceError("missing or extra ':'; write name:value, with ';' between items")
        label, value_text = item.split(":")
        name, reservations = _parse_label(label.strip())
        value_type, value = _parse_value(re.sub(r"\s", "", value_text))
        return Entry(validate_kind(Kind(name, value_type, reservations)), value)
    except ResourceError as error:
        raise ResourceError(f"resource {reprlib.repr(item)}: {error}") from None


def _parse_label(label: str) -> tuple[str, tuple[Reservation, ...]]:
    if "{REV}" in label:
        # Mesos would take the mark for part of the name, and make a regular resource of it.
        raise ResourceError("revocable resources cannot be declared here")
    match = _NAME_AND_ROLE.fullmatch(label)
    if match is None:
        raise ResourceError("mismatched parentheses; write name(role):value")
    role = DEFAULT_ROLE if match[2] is None else match[2].strip()
    return match[1].strip(), () if role == DEFAULT_ROLE else (Reservation("STATIC", role),)


def _parse_value(text: str) -> tuple[ValueType, Value]:
    if _NUMBER.fullmatch(text):
        return "SCALAR", declared_milli(float(text))
    if _BRACKETED.fullmatch(text):
        members = [member for member in text[1:-1].split(",") if member]
        if text.startswith("["):
            return "RANGES", _parse_ranges(members)
        if len(set(members)) != len(members):
            raise ResourceError("the set has duplicate items")
        return "SET", frozenset(members)
    if re.search(r"[][{}]", text):
        raise ResourceError("mismatched brackets")
    raise ResourceError("the value must be a finite number without a unit, [ranges] or a {set}")


def _parse_ranges(members: list[str]) -> Ranges:
    intervals = []
    for member in members:
        match = _RANGE.fullmatch(member)
        if match is None:
            raise ResourceError(f"{reprlib.repr(member)} is not a range of integers like 1-10")
        intervals.append((int(match[1]), int(match[2])))
    return to_ranges(intervals)


def _format_reservation(reservation: Reservation) -> str:
    if reservation.type == "STATIC":
        return f"({reservation.role})"
    return f"({','.join(filter(None, ('DYNAMIC', reservation.role, reservation.principal)))})"


def _format_value(value: Value) -> str:
    if isinstance(value, int):
        return f"{value // MILLI}.{value % MILLI:03}".rstrip("0").rstrip(".")
    if isinstance(value, tuple):
        return "[" + ",".join(f"{begin}-{end}" for begin, end in value) + "]"
    return "{" + ",".join(sorted(value)) + "}"
