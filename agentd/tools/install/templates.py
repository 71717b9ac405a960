"""The shipped files, with this host's paths filled in."""

import re
from pathlib import Path

from agentd.errors import SubletError
from agentd.tools.install.program import Program

UNITS, SETTINGS = Path("etc/systemd/system"), Path("etc/sublet")
AGENT, ALLOCATOR = UNITS / "sublet.service", UNITS / "sublet-allocator.service"
SERVICES = AGENT, ALLOCATOR
FILES = *SERVICES, UNITS / "revocable.slice", SETTINGS / "sublet.toml", SETTINGS / "allocator.toml"


def rendered(program: Program) -> dict[Path, bytes]:
    """The contents of each file, by its path from the root."""
    command = _quoted(program.command)
    hidden = (path for path in program.directories() if not path.is_relative_to("/usr"))
    mounts = " ".join(map(_quoted, hidden))

    def fill(name: str) -> bytes:
        text = (program.templates / name).read_text(encoding="utf-8")
        text = re.sub(r"(?m)^(Exec\w+=)sublet\b", lambda line: line[1] + command, text)
        return re.sub(r"(?m)^BindReadOnlyPaths=$", lambda line: line[0] + mounts, text).encode()

    return {path: fill(path.name) for path in FILES}


def _quoted(path: Path) -> str:
    """As one word of a unit file."""
    text = str(path)
    if not text.isprintable() or set(text) & set("\"'\\"):
        raise SubletError(
            f"systemd runs nothing from a path with a quote, a backslash or an unprintable "
            f"character in it: move {text}"
        )
    return '"' + text.replace("%", "%%") + '"'
