"""A unit's files: what its owner wrote there, and the drop-ins that Sublet causes.

`set-property` keeps each property in a drop-in of a fixed name. That replaces the owner's own
runtime setting, and at a reload loses to `override.conf`. So Sublet undoes those files after
each call, and keeps its values in one drop-in of its own, which sorts last.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.enforcement.systemd import systemctl
from agentd.enforcement.systemd.properties import Properties
from agentd.enforcement.systemd.syntax import value_of
from agentd.enforcement.systemd.systemctl import Settings

OURS = "zz-sublet.conf"
HEADING = "# Sublet's limits on revocable work. `sublet restore` removes this file."

_LIMIT = re.compile(r"((?:CPU|Memory|IO|BlockIO|Tasks|Allowed)\w+)\s*=\s*(.*)")


def owners_settings(name: str, files: list[Path]) -> Settings:
    """Every assignment that bears on the unit's cgroup, other than Sublet's."""
    settings: Settings = {}
    for file in files:
        text = read(file) if file.name != OURS else None
        for section, key, value in _assignments(text or ""):
            if section == _section(name):
                settings.setdefault(key, []).append(value)
    return settings


def our_drop_in(name: str) -> Path:
    return systemctl.RUNTIME / "system.control" / f"{name}.d" / OURS


def keep_across_reloads(name: str, ours: Properties) -> None:
    """With none, nothing is left."""
    lines = [f"{key}={value}" for key, each in ours.items() for value in each.values]
    text = "\n".join([HEADING, _section(name), *lines, ""])
    _replace(our_drop_in(name), text if lines else None)


def side_effect(control: Path, key: str) -> Path:
    return control / f"50-{key}.conf"


def undo_side_effect(control: Path, key: str, ours: list[str], before: str | None) -> None:
    """A file without `ours` in it is the owner's, who has set the property since."""
    path = side_effect(control, key)
    if (text := read(path)) is not None and text != before:
        found = {value_of(key, value) for _, each, value in _assignments(text) if each == key}
        if found >= {value_of(key, value) for value in ours}:
            _replace(path, before)


def read(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return None


def _assignments(text: str) -> Iterator[tuple[str, str, str]]:
    """The section, key and value of each that bears on a cgroup."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
    uncommented = "\n".join(line for line in lines if not line.startswith(("#", ";")))
    section = ""
    for line in uncommented.replace("\\\n", " ").splitlines():
        if line.startswith("["):
            section = line
        elif match := _LIMIT.fullmatch(line):
            yield section, match[1], match[2].strip()


def _section(name: str) -> str:
    return f"[{name.rpartition('.')[2].title()}]"


def _replace(path: Path, text: str | None) -> None:
    draft = path.with_name(".sublet")
    if text is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text)
        draft.replace(path)
        return
    draft.unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    with suppress(OSError):  # it holds the owner's drop-ins too
        path.parent.rmdir()
