"""Limits, in the files of the v2 tree."""

from agentd.cgroups.directory import Directory
from agentd.cgroups.knobs import IDLE, Knob, Overrides, Reader, at_most, exactly
from agentd.cgroups.v1 import quota_and_period_us
from resources.units import MIB

HIGH_STEP_BYTES = 64 * MIB
MEMORY_LIMIT = "memory.max"


def cpu_limit(cgroup: Directory, read: Reader) -> float | None:
    quota_us, period_us = (read(Knob(cgroup, "cpu.max")) or "max 0").split()
    return None if quota_us == "max" else int(quota_us) / int(period_us)


def memory_limit_bytes(cgroup: Directory, read: Reader) -> int | None:
    limits = (read(Knob(cgroup, name)) for name in (MEMORY_LIMIT, "memory.high"))
    return min((int(limit) for limit in limits if limit and limit != "max"), default=None)


def reserved_bytes(cgroup: Directory, read: Reader) -> int | None:
    floors = (read(Knob(cgroup, name)) for name in ("memory.min", "memory.low"))
    return max((int(floor) for floor in floors if floor and floor != "max"), default=None)


def cpu_shares(cgroup: Directory, read: Reader) -> float:
    """The kubelet maps shares of 2 to 262,144 onto weights of 1 to 10,000 in a straight line.

    One weight stands for 26 shares. Of those, this picks the request that is a multiple of 25m.
    """
    most = 2 + int((read(Knob(cgroup, "cpu.weight")) or "1").replace(IDLE, "1")) * 262_142 // 9999
    return most * 1000 // 1024 // 25 * 25 * 1024 // 1000


def throttle(cgroup: Directory, cpus: float, read: Reader) -> Overrides:
    quota_us, period_us = quota_and_period_us(cpus)

    def tighter(original: str) -> str:
        owners_us, per_us = original.split()
        if owners_us != "max" and int(owners_us) / int(per_us) <= quota_us / period_us:
            return original
        return f"{quota_us} {period_us}"

    return {Knob(cgroup, "cpu.max.burst"): exactly("0"), Knob(cgroup, "cpu.max"): tighter}


def unlimited_cpu(cgroup: Directory) -> Overrides:
    def unlimited(original: str) -> str:
        return f"max {original.split()[1]}"

    return {Knob(directory, "cpu.max"): unlimited for directory in cgroup.subtree()}


def charged_bytes(cgroup: Directory) -> str | None:
    return cgroup.read("memory.current")


def next_high_bytes(cgroup: Directory, high_bytes: int) -> int:
    """Whoever lowers `memory.high` waits for the reclaim, so it goes down a step at a time."""
    step = (int(charged_bytes(cgroup) or 0) - HIGH_STEP_BYTES) // MIB * MIB
    return max(high_bytes, int(at_most(step)(cgroup.read("memory.high") or "max")))


def memory_high(cgroup: Directory, high_bytes: int) -> Overrides:
    return {Knob(cgroup, "memory.high"): at_most(next_high_bytes(cgroup, high_bytes))}
