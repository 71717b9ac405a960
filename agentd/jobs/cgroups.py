"""Making and removing the cgroups of jobs."""

import os
import re
from contextlib import closing, suppress

from agentd.cgroups import meters, tasks
from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.directory import Directory
from agentd.cgroups.layout import UNIFIED, Layout
from agentd.cgroups.probe import Gauge
from agentd.discovery.cgroup_names import JOB_HOMES
from agentd.errors import SubletError
from resources.snapshot import Tier
from resources.units import MIB


def make(layout: Layout, path: str, mem_mib: float) -> Cgroup:
    home = _make_beneath(Cgroup.at(layout), layout, os.path.dirname(path))
    if home.path == JOB_HOMES[Tier.REVOCABLE]:
        _set(home, "cpu", {"cpu.shares": "2"}, {"cpu.weight": "1", "io.weight": "1"})
        _set(home, "cpu", {"cpu.idle": "1"}, {"cpu.idle": "1"})  # from Linux 5.15
    job = _make_beneath(home, layout, path)
    if mem_mib:
        size = str(int(mem_mib * MIB))
        v1 = {"memory.limit_in_bytes": size, "memory.memsw.limit_in_bytes": size}
        if not _set(job, "memory", v1, {"memory.max": size, "memory.swap.max": "0"}):
            remove(job)
            raise SubletError("cgroup_root has no memory controller, so --mem cannot be enforced")
    return job


def admit(job: Cgroup, pid: int) -> None:
    for directory in job.distinct_directories():
        directory.write("cgroup.procs", str(pid))


def bound_tasks(home: Directory, most: int) -> None:
    """Of all jobs together. Their parent is Sublet's own, and goes with the last of them."""
    if home.read(tasks.KNOB) not in (None, str(most)):
        with suppress(FileNotFoundError):
            home.write(tasks.KNOB, str(most))


def remove(job: Cgroup) -> bool:
    """Returns whether it has gone. The kernel refuses while anything is still exiting."""
    with suppress(OSError):
        for top in job.distinct_directories():
            for directory in reversed(top.subtree()):
                with suppress(FileNotFoundError):
                    os.rmdir(directory.path)
        return True
    return False


def cpu_seconds(job: Cgroup) -> float:
    with closing(Gauge(meters.CPU_TIME)) as gauge:
        gauge.attach(job)
        return gauge.level(gauge.fetch()) or 0.0


def ran_out_of_memory(job: Cgroup) -> bool:
    v1 = "memory" in job.directories
    counters = job.roster().read("memory.oom_control" if v1 else "memory.events")
    return bool(re.search(r"^oom_kill [1-9]", counters or "", re.MULTILINE))


def _make_beneath(parent: Cgroup, layout: Layout, path: str) -> Cgroup:
    if not parent.directories:
        raise SubletError("cgroup_root does not exist")
    if unified := parent.directories.get(UNIFIED):
        _delegate(unified)
    for directory in parent.distinct_directories():
        with suppress(FileExistsError):
            os.mkdir(f"{directory.path}/{os.path.basename(path)}", 0o755)
    child = Cgroup.at(layout, path)
    if cpuset := child.directories.get("cpuset"):  # a new v1 cpuset is empty, and admits nobody
        for name in ("cpuset.cpus", "cpuset.mems"):
            if not cpuset.read(name):
                cpuset.write(name, parent.directories["cpuset"].read(name) or "")
    return child


def _delegate(parent: Directory) -> None:
    available, enabled = (
        set((parent.read(f"cgroup.{name}") or "").split())
        for name in ("controllers", "subtree_control")
    )
    for controller in sorted({"cpu", "io", "memory", "pids"} & available - enabled):
        with suppress(OSError):
            parent.write("cgroup.subtree_control", f"+{controller}")


def _set(cgroup: Cgroup, controller: str, v1: dict[str, str], v2: dict[str, str]) -> bool:
    """Write the files that this kernel has. Returns whether the first was among them."""
    hierarchy, values = (controller, v1) if controller in cgroup.directories else (UNIFIED, v2)
    written = []
    for name, value in values.items():
        with suppress(OSError, KeyError):
            cgroup.directories[hierarchy].write(name, value)
            written.append(name)
    return next(iter(values)) in written
