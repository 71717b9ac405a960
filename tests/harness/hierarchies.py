"""Where this process may make cgroups: beneath its own, in each hierarchy."""

import atexit
import functools
import os
from pathlib import Path

__all__ = ["UNIFIED", "UnavailableError", "home", "mounts"]

UNIFIED = "unified"
V1_CONTROLLERS = ("cpu", "cpuacct", "memory", "freezer", "blkio", "cpuset", "pids")
V2_CONTROLLERS = ("cpu", "memory", "io", "cpuset", "pids")


class UnavailableError(Exception):
    """This process cannot make cgroups, for the reason given."""


def mounts():
    """Map each relevant v1 controller, and UNIFIED, to (mount point, the cgroup mounted there)."""
    found = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        *_, kind, _, options = fields = line.split(" ")
        names = {"cgroup2": [UNIFIED], "cgroup": options.split(",")}.get(kind, [])
        for name in {UNIFIED, *V1_CONTROLLERS}.intersection(names):
            found.setdefault(name, (Path(fields[4]), fields[3]))
    return found


@functools.cache
def home():
    """Map the same names to the directory of the cgroup that this process started in."""
    if os.geteuid() != 0:
        raise UnavailableError("making cgroups needs root")
    mounted, directories = mounts(), {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        for name in mounted.keys() & (names or UNIFIED).split(","):
            point, top = mounted[name]
            directories[name] = point / Path(path).relative_to(top)
    if directories.keys() == {UNIFIED}:
        _hand_down_controllers(directories[UNIFIED])
    elif missing := {"cpu", "cpuacct", "memory", "freezer"} - directories.keys():
        raise UnavailableError(f"no cgroup hierarchy is mounted for {', '.join(sorted(missing))}")
    return directories


def _hand_down_controllers(own):
    """A v2 cgroup that holds processes cannot give its children controllers, so step aside."""
    offered = set((own / "cgroup.controllers").read_text().split())
    if missing := {"cpu", "memory"} - offered:
        raise UnavailableError(f"{own} lacks the {' and '.join(sorted(missing))} controller")
    control = own / "cgroup.subtree_control"
    enabled = set(control.read_text().split())
    if enabled >= {"cpu", "memory"}:
        return
    if (own / "cgroup.procs").read_text().split() != [str(os.getpid())]:
        raise UnavailableError(
            f"other processes share {own}; start with `systemd-run --scope -p Delegate=yes`"
        )
    added = offered.intersection(V2_CONTROLLERS) - enabled
    leaf = own / f"harness-{os.getpid()}"
    leaf.mkdir()
    (leaf / "cgroup.procs").write_text("0")
    control.write_text(" ".join(f"+{name}" for name in added))

    @atexit.register
    def step_back():
        control.write_text(" ".join(f"-{name}" for name in added))
        (own / "cgroup.procs").write_text("0")
        leaf.rmdir()
