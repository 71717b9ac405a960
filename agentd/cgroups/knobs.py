"""A knob is one value of one cgroup that Sublet may change, and must be able to put back."""

import re
from collections.abc import Callable
from typing import NamedTuple

from cgroupspy.controllers import CpuController, MemoryController
from cgroupspy.nodes import Node

from agentd.cgroups import cpusets, oom
from agentd.cgroups.directory import Directory

_MODELLED = {
    "cpu.cfs_quota_us": CpuController,
    "cpu.cfs_period_us": CpuController,
    "cpu.shares": CpuController,
    "memory.soft_limit_in_bytes": MemoryController,
}


CPU_WEIGHTS, IDLE = ("cpu.weight", "cpu.shares"), "idle"
"""`cpu.idle` is taken for the least of the weights, as systemd takes it. No other can be written
while it is set."""

_UNLIMITED = {"io.max": "rbps=max wbps=max riops=max wiops=max"}

_NAME = re.compile(r"\w[\w.]*( default| \d+:\d+)?", re.ASCII)
_INTEGER = r"-?\d{1,20}"
_VALUES = {
    "cpu.max": r"(max|\d{1,20}) [1-9]\d{0,19}",
    "cpu.cfs_period_us": r"[1-9]\d{0,19}",
    "io.max": r"([rw](bps|iops)=(max|\d{1,20})( |$))+",
    "freezer.state": "FROZEN|THAWED",
    **dict.fromkeys(CPU_WEIGHTS, r"idle|\d{1,20}"),
    **dict.fromkeys(("cpuset.cpus", "cpuset.mems"), r"[\d,-]*"),
    **dict.fromkeys(
        ("memory.min", "memory.low", "memory.high", "memory.max", "memory.swap.max", "pids.max"),
        r"max|\d{1,20}",
    ),
}
"""What each file holds, if not an integer."""


def check_values(name: str, *values: str) -> None:
    """For a knob that was stored. Raises `ValueError`."""
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a knob")
    for value in values:
        if not re.fullmatch(_VALUES.get(name.partition(" ")[0], _INTEGER), value, re.ASCII):
            raise ValueError(f"{value!r} is not a value of {name}")


class Knob(NamedTuple):
    directory: Directory
    name: str
    """A file; or a file, a space and the key of one of its lines; or `oom_score_adj`."""

    def read(self) -> str | None:
        """In the form that `write` takes. `None` if the knob or its cgroup is not there."""
        if self.name == oom.KNOB:
            return oom.read(self.directory)
        file, _, key = self.name.partition(" ")
        if (value := self.directory.read(file)) is None:
            return None
        if file in CPU_WEIGHTS and self._is_idle(value):
            return IDLE
        if key:
            lines = dict(line.partition(" ")[::2] for line in value.splitlines())
            return lines.get(key, None if key == "default" else _UNLIMITED.get(file, "0"))
        if file == "freezer.state":  # which also reads FROZEN when only an ancestor is
            return "FROZEN" if self.directory.read("freezer.self_freezing") == "1" else "THAWED"
        return value

    def shows(self, values: tuple[str, ...]) -> bool:
        """Whether one of `values` may still be in force, in part at least."""
        return self.name == oom.KNOB or self.read() in values

    def write(self, value: str) -> None:
        file, _, key = self.name.partition(" ")
        if file in CPU_WEIGHTS and (value == IDLE or self.read() == IDLE):
            self.directory.write("cpu.idle", str(int(value == IDLE)))
        if value == IDLE:
            return
        if file == oom.KNOB:
            oom.write(self.directory, value)
        elif file == cpusets.KNOB:
            cpusets.write(self.directory, value)
        elif controller := _MODELLED.get(file):
            with self.directory.pinned() as fd:
                setattr(controller(Node(f"/proc/self/fd/{fd}")), file.partition(".")[2], value)
        else:
            self.directory.write(file, f"{key} {value}".lstrip())

    def _is_idle(self, weight: str) -> bool:
        """Then it reads as 3 shares, or as a weight of 0 or 1."""
        return weight in ("0", "1", "3") and self.directory.read("cpu.idle") == "1"


Override = Callable[[str], str]
"""From the owner's value to the value that Sublet wants."""

Overrides = dict[Knob, Override]

Reader = Callable[[Knob], str | None]


def exactly(value: str) -> Override:
    return lambda _: value


def at_most(value: int) -> Override:
    def least(original: str) -> str:
        if original == IDLE:
            return original
        return str(value if original == "max" else min(int(original), value))

    return least
