"""Where this copy of Sublet lies, and who could change it."""

import os
import stat
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agentd.errors import SubletError


class Program(NamedTuple):
    command: Path
    templates: Path
    libraries: tuple[Path, ...]
    """What it imports from, other than the standard library."""
    interpreter: tuple[Path, ...]
    """The environment, and the Python that it was made from."""

    @classmethod
    def running(cls) -> "Program":
        """From a wheel, or from a clone that is installed as editable."""
        started_as = Path(sys.argv[0]).resolve()
        scripts = Path(sysconfig.get_path("scripts"))
        command = started_as if started_as.name == "sublet" else scripts / "sublet"
        source = Path(__file__).parents[3]
        # An editable install has a copy in share/ too, but one that is as old as the install.
        places = source / "systemd", command.parents[1] / "share/sublet/systemd"
        templates = next((place for place in places if (place / "sublet.service").exists()), None)
        if not templates or not command.is_file():
            raise SubletError(f"{command} or its units are missing: install Sublet with pip first")
        libraries = source, Path(sysconfig.get_path("purelib"))
        return cls(command, templates, libraries, (Path(sys.prefix), Path(sys.base_prefix)))

    def directories(self) -> list[Path]:
        """The outermost ones that it takes to run the command."""
        named = {self.command.parent, *self.libraries, *self.interpreter}
        paths = named | {path.resolve() for path in named}
        return sorted(path for path in paths if paths.isdisjoint(path.parents))

    def open_to_others(self) -> Path | None:
        """A path by which a user other than root could change what the command does."""
        tops = {path.resolve() for path in (self.command, *self.libraries, *self.interpreter)}
        for path in sorted(tops.union(*(top.parents for top in tops))):
            # In a sticky directory such as /tmp, nobody can replace another's entry.
            if _others_can_write(path, trust_sticky=path not in tops):
                return path
        files = (path for library in self.libraries for path in _contents(library))
        return next(filter(_others_can_write, files), None)


def _contents(top: Path) -> Iterator[Path]:
    for parent, directories, files in os.walk(top):
        directories[:] = [name for name in directories if not name.startswith(".")]
        # Locks and caches are often left open to all, and nothing is imported from a dot file.
        yield from (Path(parent, name) for name in directories + files if not name.startswith("."))


def _others_can_write(path: Path, *, trust_sticky: bool = False) -> bool:
    try:
        status = path.stat()
    except OSError:  # a dangling link, or one that only root may follow
        return False
    shared = status.st_mode & (stat.S_IWOTH | (stat.S_IWGRP if status.st_gid else 0))
    return bool(status.st_uid or (shared and not (trust_sticky and status.st_mode & stat.S_ISVTX)))
