"""The cgroup layout, and what Sublet does without each feature that this kernel lacks."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import UNIFIED, Layout
from agentd.cgroups.limits import root_size
from agentd.linux import pidfds
from agentd.tools.check.findings import Finding, note, ok, problem

SCHEDSTAT = Path("/proc/self/schedstat")
USE_V2 = "boot with cgroup v2 alone (systemd.unified_cgroup_hierarchy=1)"
ENABLE = (
    "mount it (v1) or enable it in cgroup.subtree_control above cgroup_root (v2), "
    "and take any cgroup_disable= off the kernel's command line"
)
WITHOUT = {
    "memory controller": problem("no memory is lent, and no memory shortage is seen", ENABLE),
    "cpu controller": problem("revocable work gets no low CPU weight and no throttle", ENABLE),
    "CPU accounting": problem("CPU use is not measured", "mount the cpuacct controller"),
    "CPU quota": problem(
        "revocable work cannot be throttled", "use a kernel with CONFIG_CFS_BANDWIDTH"
    ),
    "pidfd": problem(
        "`sublet run` fails, and before Linux 5.1 so does eviction", "use Linux 5.3 or newer"
    ),
    "PSI": note(
        "waiting for CPU is read from each thread's scheduler delay, which costs more, and "
        "waiting for memory or I/O goes unseen; memory use is still watched",
        "mount the v2 tree, and boot with psi=1 on a kernel with CONFIG_PSI",
    ),
    "PSI or scheduler statistics": problem(
        "a service that waits for CPU goes unseen, unless it has a latency signal",
        "boot with psi=1, or use a kernel with CONFIG_SCHED_INFO",
    ),
    "freezer": note(
        "revocable work cannot be frozen, so it runs and may grow until it is evicted",
        "mount the freezer controller (v1), or use Linux 5.2 or newer (v2)",
    ),
    "cgroup.kill": note(
        "a victim's processes are killed one by one, and one that forks takes more rounds",
        "use Linux 5.14 or newer, with the v2 tree mounted",
    ),
    "process_mrelease": note(
        "a victim's memory comes back only as fast as it gets the CPU to exit",
        "use Linux 5.15 or newer, with no seccomp filter against the call",
    ),
    "memory.high": note(
        "a job's memory growth cannot be slowed, only stopped by a freeze or an eviction", USE_V2
    ),
    "memory.reclaim": note(
        "a job's memory is reclaimed only as memory.high is lowered, step by step",
        "use Linux 5.19 or newer",
    ),
    "cpu.idle": note(
        "`sublet run` jobs have the least weight, but do not rank as idle work",
        "use Linux 5.15 or newer",
    ),
    "I/O limits": note(
        "revocable disk traffic cannot be throttled",
        "enable the io (v2) or blkio (v1) controller, on a kernel with CONFIG_BLK_DEV_THROTTLING",
    ),
    "I/O weights": note(
        "revocable disk traffic ranks with the services' until it is throttled",
        "use the bfq scheduler on the disks, or on v2 enable io.cost.qos",
    ),
}


def check_layout(layout: Layout, cgroup_root: str) -> Iterator[Finding]:
    if not layout.roots:
        yield problem(
            "no cgroup hierarchy that holds cgroup_root is mounted, so no container is found",
            "mount cgroup2 at /sys/fs/cgroup; in a container, mount the host's",
        )
        return
    v1 = ", ".join(name for name in layout.roots if name != UNIFIED)
    if not v1:
        yield ok(f"cgroup v2 at {layout.roots[UNIFIED].mount_point}")
    elif UNIFIED in layout.roots:
        yield ok(f"hybrid: v1 for {v1}, and v2 at {layout.roots[UNIFIED].mount_point}")
    else:
        yield ok(f"cgroup v1, with {v1}")
    if Cgroup.at(layout).directories:
        size = root_size(layout)
        yield ok(f"cgroup_root {cgroup_root} has {size.cpus:g} cpus and {size.mem:.0f} MiB")
    else:
        yield problem(
            f"cgroup_root {cgroup_root} does not exist in any hierarchy, so nothing is measured",
            "make it or correct it; a relative path starts at the cgroup of whoever reads it",
        )


def check_features(layout: Layout) -> Iterator[Finding]:
    features = _features(layout)
    yield ok("present: " + ", ".join(name for name, present in features.items() if present))
    for name in (name for name, present in features.items() if present is False):
        cost = WITHOUT[name]
        yield Finding(cost.level, f"no {name}: {cost.message}", cost.remedy)


def _features(layout: Layout) -> dict[str, bool | None]:
    """`None` where no cgroup shows whether it is there, or where the question does not arise."""
    root = Cgroup.at(layout)
    cgroups, v1 = [root, *root.children()], root.directories.keys() - {UNIFIED}
    unified = root.directories.get(UNIFIED)
    controllers = {*v1, *((unified and unified.read("cgroup.controllers")) or "").split()}

    def has(hierarchy: str, file: str) -> bool:
        """The top of a hierarchy lacks many files, so children are asked too."""
        directories = (c.directories[hierarchy] for c in cgroups if hierarchy in c.directories)
        return any(os.path.exists(f"{directory.path}/{file}") for directory in directories)

    def in_v2(file: str, beside: str) -> bool | None:
        return has(UNIFIED, file) if has(UNIFIED, beside) else None

    def of_cpu(v1_file: str, v2_file: str) -> bool | None:
        return has("cpu", v1_file) if "cpu" in v1 else in_v2(v2_file, "cpu.weight")

    psi = bool(unified and unified.read("cpu.pressure"))
    v1_io_limits = has("blkio", "blkio.throttle.read_bps_device")
    v2_io = "io" in controllers
    return {
        "memory controller": "memory" in controllers,
        "cpu controller": "cpu" in controllers,
        "CPU accounting": "cpuacct" in v1 or has(UNIFIED, "cpu.stat"),
        "CPU quota": of_cpu("cpu.cfs_quota_us", "cpu.max"),
        "pidfd": _has_pidfd(),
        "PSI": psi,
        "PSI or scheduler statistics": None if psi or SCHEDSTAT.exists() else False,
        "freezer": "freezer" in v1 or (bool(unified) and in_v2("cgroup.freeze", "cgroup.events")),
        "cgroup.kill": bool(unified) and in_v2("cgroup.kill", "cgroup.events"),
        "process_mrelease": pidfds.can_release_memory(),
        "memory.high": "memory" not in v1 and in_v2("memory.high", "memory.current"),
        "memory.reclaim": in_v2("memory.reclaim", "memory.current"),
        "cpu.idle": of_cpu("cpu.idle", "cpu.idle"),
        "I/O limits": in_v2("io.max", "io.weight") if v2_io else v1_io_limits,
        "I/O weights": (v2_io or "blkio" in v1) and _disks_heed_weights(layout),
    }


def _has_pidfd() -> bool:
    with suppress(OSError):
        os.close(pidfds.open_pidfd(os.getpid()))
        return True
    return False


def _disks_heed_weights(layout: Layout) -> bool:
    """The kernel takes a weight in any case. Only BFQ and the I/O cost model act on it."""
    signs = dict.fromkeys(Path("/sys/block").glob("*/queue/scheduler"), "[bfq]")
    if unified := layout.roots.get(UNIFIED):
        signs[Path(unified.mount_point, "io.cost.qos")] = "enable=1"
    for file, sign in signs.items():
        with suppress(OSError):
            if sign in file.read_text():
                return True
    return False
