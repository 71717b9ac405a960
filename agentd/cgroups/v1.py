"""Limits, in the files of the v1 controllers."""

import math
import os

from agentd.cgroups.directory import Directory
from agentd.cgroups.knobs import IDLE, Knob, Overrides, Reader, at_most, exactly

LEAST_QUOTA_US = 1000
SHORTEST_PERIOD_US, USUAL_PERIOD_US, LONGEST_PERIOD_US = 10_000, 100_000, 1_000_000
NO_MEMORY_LIMIT_BYTES = 1 << 62
MEMORY_LIMIT = "memory.limit_in_bytes"


def cpu_limit(cpu: Directory, read: Reader) -> float | None:
    quota_us = int(read(Knob(cpu, "cpu.cfs_quota_us")) or -1)
    period_us = read(Knob(cpu, "cpu.cfs_period_us")) if quota_us > 0 else None
    return quota_us / int(period_us) if period_us else None


def memory_limit_bytes(memory: Directory, read: Reader) -> int | None:
    limit = int(read(Knob(memory, MEMORY_LIMIT)) or NO_MEMORY_LIMIT_BYTES)
    return limit if limit < NO_MEMORY_LIMIT_BYTES else None


def reserved_bytes(memory: Directory, read: Reader) -> int | None:
    soft = int(read(Knob(memory, "memory.soft_limit_in_bytes")) or NO_MEMORY_LIMIT_BYTES)
    return soft if soft < NO_MEMORY_LIMIT_BYTES else None


def cpu_shares(cpu: Directory, read: Reader) -> float:
    return int((read(Knob(cpu, "cpu.shares")) or "0").replace(IDLE, "0"))


def quota_and_period_us(cpus: float) -> tuple[int, int]:
    """A quota is spent in one burst, which a service must sit out. Short periods keep it short."""
    period_us = max(SHORTEST_PERIOD_US, int(LEAST_QUOTA_US / cpus))
    return max(LEAST_QUOTA_US, int(cpus * period_us)), period_us


def throttle(cpu: Directory, cpus: float, read: Reader) -> Overrides:
    """v1 refuses a quota below a descendant's, so descendants that have one are held too.

    Then no period gets shorter, as there may be no order in which the kernel would accept that.
    """
    overrides: Overrides = {Knob(cpu, "cpu.cfs_quota_us"): lambda original: original}
    if _ancestors_limit(cpu) < cpus:  # tighter already, and v1 would refuse a quota above it
        return overrides
    limits = {directory: cpu_limit(directory, read) for directory in cpu.subtree()}
    alone = not any(limit for directory, limit in limits.items() if directory != cpu)
    periods_us = {
        directory: int(read(Knob(directory, "cpu.cfs_period_us")) or USUAL_PERIOD_US)
        for directory, limit in limits.items()
        if (directory == cpu if limit is None else limit > cpus)
    }
    if alone and periods_us:
        periods_us[cpu] = quota_and_period_us(cpus)[1]
    for directory, preferred_us in periods_us.items():
        period_us = max(preferred_us, int(LEAST_QUOTA_US / cpus))
        quota_us = max(LEAST_QUOTA_US, int(cpus * period_us))
        overrides[Knob(directory, "cpu.cfs_burst_us")] = exactly("0")
        overrides[Knob(directory, "cpu.cfs_quota_us")] = exactly(str(quota_us))
        overrides[Knob(directory, "cpu.cfs_period_us")] = exactly(str(period_us))
    return overrides


def _ancestors_limit(cpu: Directory) -> float:
    """The nearest is the tightest."""
    parent = Directory.at(os.path.dirname(cpu.path))
    if parent is None or (quota_us := parent.read("cpu.cfs_quota_us")) is None:
        return math.inf
    return (quota_us != "-1" and cpu_limit(parent, Knob.read)) or _ancestors_limit(parent)


def unlimited_cpu(cpu: Directory) -> Overrides:
    return {Knob(directory, "cpu.cfs_quota_us"): exactly("-1") for directory in cpu.subtree()}


def charged_bytes(memory: Directory) -> str | None:
    return memory.read("memory.usage_in_bytes")


def memory_high(memory: Directory, high_bytes: int) -> Overrides:
    """v1 cannot slow growth. The soft limit only steers reclaim here first."""
    return {Knob(memory, "memory.soft_limit_in_bytes"): at_most(high_bytes)}
