"""Calls to the system manager. Each blocks, so none is made on a tick."""

import fcntl
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agentd.errors import SubletError

RUNTIME = Path("/run/systemd")
TIMEOUT_S = 10.0
SHOWN = (
    *("LoadState", "ControlGroup", "InvocationID", "FragmentPath", "DropInPaths", "Transient"),
    *("DevicePolicy", "DeviceAllow"),
)

UNIT_NAME = re.compile(r"[\w:.@\\-]+\.(?:service|scope|slice)", re.ASCII)
_UNIT_CGROUP = re.compile(rf"(?:/[^/]+\.slice)*/_?({UNIT_NAME.pattern})", re.ASCII)

Settings = dict[str, list[str]]
"""The values assigned to each property, in order and in the syntax of unit files."""


class NoAnswerError(SubletError):
    pass


class Unit(NamedTuple):
    loaded: bool
    cgroup: str
    invocation: str
    files: list[Path]
    """In the order in which they apply."""
    control: Path
    """Where `set_properties` leaves its drop-ins."""
    restricts_devices: bool = False


def unit_name(cgroup: str) -> str | None:
    """Anything beneath a service or a scope belongs to another manager, whatever it is called."""
    match = _UNIT_CGROUP.fullmatch(cgroup)
    return match[1] if match and (RUNTIME / "system").is_dir() else None


def version() -> int | None:
    """`None` where systemd does not run, or does not say."""
    with suppress(OSError, SubletError):
        if (RUNTIME / "system").is_dir() and (found := re.search(r"\d+", _run("--version"))):
            return int(found[0])
    return None


def reload_stamp() -> list[int]:
    """Changes with every `daemon-reload`. Which of the two exists depends on the version."""
    stamps = []
    for name in ("systemd-units-load", "generator"):
        try:
            stamps.append(os.stat(f"{RUNTIME}/{name}").st_mtime_ns)
        except OSError:
            continue
    return stamps


def show(name: str) -> Unit:
    """Once this returns, systemd has dealt with every call that was sent before it."""
    lines = _run("show", f"--property={','.join(SHOWN)}", "--", name).splitlines()
    shown = dict(line.partition("=")[::2] for line in lines)
    # Only the members of a list are quoted, and only those with a backslash need it.
    drop_ins = [re.sub(r"\\(.)", r"\1", p.strip('"')) for p in shown["DropInPaths"].split()]
    files = [shown["FragmentPath"], *sorted(drop_ins, key=os.path.basename)]
    control = "transient" if shown["Transient"] == "yes" else "system.control"
    return Unit(
        shown["LoadState"] == "loaded",
        shown.get("ControlGroup", ""),
        shown.get("InvocationID", ""),
        [Path(file) for file in files if file],
        RUNTIME / control / f"{name}.d",
        shown.get("DevicePolicy", "auto") != "auto" or bool(shown.get("DeviceAllow")),
    )


def set_properties(name: str, settings: Settings, turn: int) -> None:
    """All or none. The call keeps `turn` even if it outlives this process."""
    assignments = [f"{key}={value}" for key, values in settings.items() for value in values]
    _run("set-property", "--runtime", "--", name, *assignments, keep=(turn,))


@contextmanager
def turn(lock: Path) -> Iterator[int]:
    """Waits for another thread's calls, and for one that a killed agent left in flight."""
    with open(os.open(lock, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        deadline_s = time.monotonic() + TIMEOUT_S
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline_s:
                    raise NoAnswerError("systemd has not answered an earlier call") from None
                time.sleep(0.01)
        yield file.fileno()


def _run(*arguments: str, keep: tuple[int, ...] = ()) -> str:
    try:
        done = subprocess.run(
            ["systemctl", "--no-ask-password", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            env={"PATH": os.environ.get("PATH", os.defpath)},
            pass_fds=keep,
            start_new_session=True,
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"systemd did not answer within {TIMEOUT_S:g} s") from None
    if done.returncode:
        raise SubletError(f"systemctl {arguments[0]}: {done.stderr.strip()}")
    return done.stdout
