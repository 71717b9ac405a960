"""Reads the JSON of a Mesos agent's `--modules` flag."""

import json
from typing import NamedTuple, TypeVar

import msgspec

MAX_MANIFEST_BYTES = 128 << 10

T = TypeVar("T")


class ManifestError(ValueError):
    """A manifest that cannot be imported. The message is written for the operator."""


class Module(NamedTuple):
    name: str
    parameters: tuple[tuple[str, str], ...]
    """Keys and values in the manifest's order. A key may repeat."""


# Like Mesos, these take one object in place of a list, and pass over fields they do not know.
class _Parameter(msgspec.Struct):
    key: str
    value: str | int | float


class _Module(msgspec.Struct):
    name: str
    parameters: list[_Parameter] | _Parameter | None = None


class _Library(msgspec.Struct):
    modules: list[_Module] | _Module | None = None


class _Manifest(msgspec.Struct):
    libraries: list[_Library] | _Library


def read_manifest(data: bytes) -> list[Module]:
    """The modules of every library. One that is repeated exactly counts once, as in Mesos."""
    modules = (
        Module(module.name, tuple((p.key, str(p.value)) for p in _listed(module.parameters)))
        for library in _listed(_decode(data).libraries)
        for module in _listed(library.modules)
    )
    return list(dict.fromkeys(modules))


def _decode(data: bytes) -> _Manifest:
    if len(data) > MAX_MANIFEST_BYTES:
        raise ManifestError(f"it is larger than the limit of {MAX_MANIFEST_BYTES >> 10} KiB")
    try:
        return msgspec.convert(json.loads(data), _Manifest)
    except msgspec.ValidationError as error:
        raise ManifestError(f"not what Mesos's --modules takes: {error}") from None
    except UnicodeError as error:
        raise ManifestError(f"it must be saved as UTF-8: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ManifestError(f"not valid JSON: {error}") from None


def _listed(items: list[T] | T | None) -> list[T]:
    if items is None:
        return []
    return items if isinstance(items, list) else [items]
