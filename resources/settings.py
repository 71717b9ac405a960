"""Typed settings from TOML, with errors that name the key and the remedy."""

import difflib
import enum
import re
import tomllib
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect

from resources import Resources
from resources.units import Measure

MAX_TOML_BYTES = 1 << 20

Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
Name = Annotated[str, msgspec.Meta(max_length=253, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*\Z")]
"""Safe in a URL, and as the argument of a command such as ssh."""
T = TypeVar("T")

_MEANT = {"cpu": "cpus", "cpus": "cpus", "cores": "cpus", "mem": "mem", "memory": "mem"}


class SettingsError(ValueError):
    """Settings that cannot be used. The message is written for the operator."""


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of every table of settings."""


def parse_toml(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_TOML_BYTES:
        raise SettingsError(f"the file is larger than the limit of {MAX_TOML_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise SettingsError(f"the file must be saved as UTF-8: {error}") from None
    except (ValueError, RecursionError) as error:
        # The line is quoted, since what is wrong with it may be invisible.
        where = re.search(r"at line (\d+)", str(error))
        line = f": {text.split(chr(10))[int(where[1]) - 1][:80]!r}" if where else ""
        raise SettingsError(f"not valid TOML: {error}{line}") from None


def convert(table: object, kind: type[T], where: str = "") -> T:
    """Validate `table` as a `kind`. `where` is the table's own name, for messages."""
    tidied = _tidy(table, inspect.type_info(kind), where)
    try:
        return msgspec.convert(tidied, kind, strict=False, dec_hook=_decode)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        key = (where + path.rstrip("`")).lstrip(".")
        raise SettingsError(f"{key}: {problem}" if key else problem) from None


def nearest(word: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def canonical(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def check_spelling(names: Iterable[str]) -> None:
    """Any name is a valid resource, so `cpu:4` would silently stand for one that nobody has."""
    for name in names:
        if (meant := _MEANT.get(name.lower(), name)) != name:
            raise ValueError(f"there is no resource {name!r}; did you mean {meant!r}?")


def _tidy(value: object, kind: inspect.Type, where: str) -> object:
    """Fold the letter case of keys and of choices, and refuse unknown ones."""
    match kind, value:
        case inspect.UnionType(types=options), _:
            return _tidy(value, options[0], where)
        case inspect.StructType(fields=fields), dict():
            return _tidy_table(value, {f.encode_name: f.type for f in fields}, where)
        case inspect.DictType(value_type=inspect.StructType(cls=item_class)), dict():
            # One by one, since msgspec's own message would not say which of the tables is wrong.
            return {key: convert(each, item_class, f"{where}.{key}") for key, each in value.items()}
        case inspect.DictType(value_type=item), dict():
            return {key: _tidy(each, item, f"{where}.{key}") for key, each in value.items()}
        case inspect.CollectionType(item_type=item), list():
            return [_tidy(each, item, f"{where}[{i}]") for i, each in enumerate(value)]
        case inspect.EnumType(cls=choices), str() if issubclass(choices, enum.StrEnum):
            if canonical(value) not in list(choices):
                raise SettingsError(f"{where}: {value!r} is not one of {', '.join(choices)}")
            return canonical(value)
    return value


def _tidy_table(table: dict[str, object], known: dict[str, inspect.Type], where: str) -> object:
    tidied = {}
    for key, value in table.items():
        name, path = canonical(key), f"{where}.{key}".lstrip(".")
        if name not in known:
            hint = f"; did you mean {nearest(name, known)!r}?" if known else ""
            raise SettingsError(f"unknown key {path!r}{hint}")
        if name in tidied:
            raise SettingsError(f"{path!r} is set twice")
        tidied[name] = _tidy(value, known[name], path)
    return tidied


def _decode(kind: type, value: object) -> object:
    if issubclass(kind, Measure):
        return kind.parse(value)
    if kind is Resources and isinstance(value, str):
        return Resources.parse(value)
    raise ValueError('expected resource text such as "cpus:4;mem:8192"')
