"""Whether the kernel and systemd are as new as the oldest on which Sublet is known to work."""

import os
import re
from collections.abc import Iterator

from agentd.enforcement.systemd import systemctl
from agentd.tools.check.findings import Finding, note, ok

OLDEST = {
    "Linux": ("5.10", "before 5.3 jobs cannot run, unless the vendor has added pidfds"),
    "systemd": ("247", "before 242 a daemon-reload may lift a CPU quota until the next tick"),
}
_VERSION = re.compile(r"\d+(?:\.\d+)?")


def check() -> Iterator[Finding]:
    for name, text in {
        "Linux": os.uname().release,
        "systemd": str(systemctl.version() or ""),
    }.items():
        if found := _VERSION.search(text):
            version, (oldest, cost) = found[0], OLDEST[name]
            if _numbers(version) >= _numbers(oldest):
                yield ok(f"{name} {version} is new enough")
            else:
                message = f"{name} {version} is older than any that Sublet is tested on, and {cost}"
                yield note(message, f"use {name} {oldest} or newer")


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))
