"""Knobs as unit properties, and what systemd writes to the kernel for each."""

import math
import os
from typing import NamedTuple

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.knobs import CPU_WEIGHTS, IDLE, Knob, Overrides, Reader
from agentd.cgroups.v1 import LEAST_QUOTA_US
from agentd.enforcement.desired import Desired
from agentd.enforcement.knobs.writer import Wanted
from agentd.enforcement.systemd.syntax import DEVICE_LIMITS, value_of
from agentd.enforcement.systemd.systemctl import Settings

KnobValues = dict[str, list[str]]
"""By knob name, the values that systemd may write there on Sublet's behalf."""

WEIGHTS: dict[str, KnobValues] = {
    "CPUWeight": {"cpu.weight": ["1"], "cpu.shares": ["10"]},
    "IOWeight": {
        "io.weight default": ["1"],
        "io.bfq.weight default": ["1"],
        "blkio.weight": ["10"],
        "blkio.bfq.weight": ["1", "10"],
    },
}
DEFAULT_WEIGHTS = {name: "100" for knobs in WEIGHTS.values() for name in knobs} | {
    "cpu.shares": "1024",
    "blkio.weight": "500",
}
"""The owner's, where the controller is enabled only for Sublet."""

REWRITTEN = (
    *DEFAULT_WEIGHTS,
    *("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us", "cpuset.cpus", "cpuset.mems"),
    *("memory.min", "memory.low", "memory.high", "memory.max", "memory.swap.max"),
    *("memory.oom.group", "memory.limit_in_bytes", "pids.max"),
)
"""Setting any property makes systemd write all of these, over whatever was written directly."""

IDLE_SINCE = 252
IDLE_WEIGHT = {"cpu.weight": [IDLE], "cpu.shares": ["2"]}
"""What `CPUWeight=idle` comes to, from that version of systemd."""

NO_LIMIT_BYTES = 1 << 63
"""A limit to systemd, which enables the controller for it, and `max` to the kernel."""

_IO_FIELDS = ("rbps", "wbps", "riops", "wiops")
_IO_FILES = [f"blkio.throttle.{w}_{u}_device" for u in ("bps", "iops") for w in ("read", "write")]
_DISPLACES = {"Memory": "MemoryLimit", "IO": "BlockIO"}
"""One setting of the first kind makes systemd ignore every setting of the second, older kind."""


class Property(NamedTuple):
    values: list[str]
    knob_values: KnobValues


Properties = dict[str, Property]


def of(desired: Desired, wanted: Wanted, original: Reader) -> Properties:
    """The least weights, and the passing limits that change the unit's own cgroup."""
    cgroup = desired.target.cgroup
    if desired.killed:
        return {}
    weights = {} if desired.exiting else {k: Property(["1"], v) for k, v in WEIGHTS.items()}
    if desired.parent:
        del weights["IOWeight"]
    for knob, override in (wanted.lasting | wanted.passing).items():
        if knob.name in CPU_WEIGHTS and (owners := original(knob)) is not None:
            if owners == IDLE:  # which is less than any weight
                weights.pop("CPUWeight", None)
            elif desired.idle and override(owners) == IDLE:
                weights["CPUWeight"] = Property([IDLE], IDLE_WEIGHT)
    return weights | _throttles(cgroup, wanted.passing, original)


def knob_values(properties: Properties) -> KnobValues:
    return {name: v for each in properties.values() for name, v in each.knob_values.items()}


def _throttles(cgroup: Cgroup, overrides: Overrides, original: Reader) -> Properties:
    properties: Properties = {}
    held: dict[str, str] = {}
    for knob, override in overrides.items():
        if knob.directory in cgroup.directories.values():
            if (owners := original(knob)) is None:
                if knob.name == "memory.high":
                    properties["MemoryHigh"] = Property([str(NO_LIMIT_BYTES)], {})
            elif (value := override(owners)) != owners:
                held[knob.name] = value
    if high := held.get("memory.high"):
        properties["MemoryHigh"] = Property([high], {"memory.high": [high]})
    if both := held.get("cpu.max"):
        properties |= _quota(*map(int, both.split()))
    if quota_us := held.get("cpu.cfs_quota_us"):
        period = Knob(cgroup.directories["cpu"], "cpu.cfs_period_us")
        if period_us := held.get(period.name) or original(period):
            properties |= _quota(int(quota_us), int(period_us))
    return properties | _io_limits(held)


def compatible(properties: Properties, owners: Settings) -> Properties:
    """Without those that would switch off one of the owner's limits."""
    barred = tuple(new for new, old in _DISPLACES.items() if any(k.startswith(old) for k in owners))
    return {key: value for key, value in properties.items() if not key.startswith(barred)}


def assignments(key: str, owners: Settings, ours: Property | None) -> list[str]:
    """What to send so that a property is the owner's, overridden by `ours`.

    systemd skips a mistyped line in a file, but refuses a whole call for one.
    """
    valid = [v for v in owners.get(key, []) if not v or value_of(key, v) is not None]
    values = ["", *(" ".join(value.split()) for value in valid), *(ours.values if ours else ())]
    return values if key in DEVICE_LIMITS else values[-1:]


def _quota(quota_us: int, period_us: int) -> Properties:
    """Rounded to what a drop-in can hold, and to what systemd passes on without adjusting it."""
    period_ms = math.ceil(period_us / 1000)
    percent = max(100 * quota_us // period_us, math.ceil(LEAST_QUOTA_US / 10 / period_ms))
    quota, period = str(percent * period_ms * 10), str(period_ms * 1000)
    written = {"cpu.max": [f"{quota} {period}"], "cpu.cfs_quota_us": [quota]}
    return {
        "CPUQuota": Property([f"{percent}%"], written),
        "CPUQuotaPeriodSec": Property([f"{period_ms}ms"], {"cpu.cfs_period_us": [period]}),
    }


def _io_limits(held: dict[str, str]) -> Properties:
    properties: Properties = {}
    for name, value in held.items():
        file, _, disk = name.partition(" ")
        for key, field, v1_file in zip(DEVICE_LIMITS, _IO_FIELDS, _IO_FILES, strict=True):
            if file in ("io.max", v1_file):
                limit = value.partition(f"{field}=")[2].split()[0] if file == "io.max" else value
                found = properties.setdefault(key, Property([], {}))
                found.values.append(f"{_device_path(disk)} {limit}")
                found.knob_values[name] = [value]
    return properties


def _device_path(disk: str) -> str:
    """The usual name, since systemd lets two names of one device overwrite each other's limits."""
    return "/dev/" + os.path.basename(os.path.realpath(f"/sys/dev/block/{disk}")).replace("!", "/")
