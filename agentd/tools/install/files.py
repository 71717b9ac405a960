"""Writing and removing installed files, and never one that somebody has edited."""

from collections.abc import Mapping
from enum import Enum, auto
from hashlib import sha256
from pathlib import Path

import msgspec

from agentd.errors import Faults
from agentd.linux.stored import Header, Stored, refuse_if_newer

RECORD = Path("var/lib/sublet/installed.json")
VERSION = 1


class Condition(Enum):
    MISSING = auto()
    CURRENT = auto()
    OUTDATED = auto()
    """As an earlier install wrote it."""
    EDITED = auto()


class _Record(Header):
    sha256: dict[str, str]
    """Of each file as it was written, by its path from the root."""


class InstalledFiles:
    """`wanted` has each file's contents, by its path from `root`."""

    def __init__(self, root: Path, wanted: Mapping[Path, bytes], faults: Faults | None) -> None:
        self._root = root
        self._wanted = wanted
        self._digests = _recorded_digests(root / RECORD, faults)
        self.conditions = {path: self._condition(path) for path in wanted}
        """As they were found."""

    def write(self, path: Path) -> None:
        """The record follows the file. One that an interruption left out is current next time."""
        if self.conditions[path] is not Condition.CURRENT:
            _replace(self._root / path, self._wanted[path])
        self._record({**self._digests, str(path): sha256(self._wanted[path]).hexdigest()})

    def remove(self, path: Path) -> None:
        (self._root / path).unlink()
        self._record({name: digest for name, digest in self._digests.items() if name != str(path)})

    def _condition(self, path: Path) -> Condition:
        file = self._root / path
        if file.is_symlink():  # a masked unit, or a file that is managed elsewhere
            return Condition.EDITED
        if not file.exists():
            return Condition.MISSING
        if (found := file.read_bytes()) == self._wanted[path]:
            return Condition.CURRENT
        ours = sha256(found).hexdigest() == self._digests.get(str(path))
        return Condition.OUTDATED if ours else Condition.EDITED

    def _record(self, digests: dict[str, str]) -> None:
        if not digests:
            (self._root / RECORD).unlink(missing_ok=True)
        elif digests != self._digests:
            _replace(self._root / RECORD, msgspec.json.encode(_Record(VERSION, digests)))
        self._digests = digests


def _recorded_digests(record: Path, faults: Faults | None) -> dict[str, str]:
    def decode(data: bytes) -> dict[str, str]:
        refuse_if_newer(record, data, VERSION)
        return msgspec.json.decode(data, type=_Record).sha256

    loss = "every installed file that differs counts as edited, and is left"
    return next(iter(Stored(record, Path(f"{record}.damaged"), loss, decode).open(faults)), {})


def _replace(file: Path, contents: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.draft")
    draft.write_bytes(contents)
    draft.replace(file)
