"""The text of every file in which an agent could leave a limit or a priority."""

import fnmatch
import os
from pathlib import Path

__all__ = ["BOUNDS", "LIMITS", "WEIGHTS", "read", "read_all"]

LIMITS = (
    "cpu.cfs_*_us",
    "cpu.max*",
    "cpuset.cpus",
    "memory.*limit_in_bytes",
    "memory.high",
    "memory.max",
    "blkio.throttle.*_device",
    "io.max",
    "freezer.state",
    "cgroup.freeze",
)
WEIGHTS = ("cpu.shares", "cpu.idle", "*.weight")
BOUNDS = ("pids.max",)
"""These stand for as long as an agent runs."""
DEPRECATED = "memory.kmem."
ALL_CPUS = Path("/sys/devices/system/cpu/possible").read_text().strip()
"""It means the same as no list, to which most kernels do not let a running cgroup go back."""


def read(file):
    """What was set on this very cgroup: `freezer.state` would also show a frozen ancestor."""
    if file.name == "freezer.state":
        file = file.with_name("freezer.self_freezing")
    text = file.read_text().strip()
    return ALL_CPUS if file.name == "cpuset.cpus" and not text else text


def read_all(cgroups, patterns=LIMITS + WEIGHTS + BOUNDS):
    """By the path of the file."""
    listings = {d: os.listdir(d) for cgroup in cgroups for d in cgroup.directories.values()}
    return {
        directory / name: read(directory / name)
        for directory, names in listings.items()
        for pattern in patterns
        for name in fnmatch.filter(names, pattern)
        if not name.startswith(DEPRECATED)
    }
