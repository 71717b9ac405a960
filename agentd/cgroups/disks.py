"""A cgroup's disk traffic, and limits on it."""

import math
import re
from contextlib import suppress
from pathlib import Path

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.knobs import Knob, Override, Overrides
from agentd.cgroups.layout import UNIFIED
from agentd.cgroups.traffic import ProcessCounter
from resources.units import MIB

REQUEST_BYTES = 64 << 10
"""Small requests load a disk far beyond their size, so each counts as this much."""

_V1_TOTAL = re.compile(r"(\d+:\d+) Total (\d+)")
_V2_LINE = re.compile(r"(\d+:\d+) rbytes=(\d+) wbytes=(\d+) rios=(\d+) wios=(\d+)")


def traffic(cgroup: Cgroup) -> dict[str, tuple[int, int]] | None:
    """Bytes and requests so far, by device."""
    if blkio := cgroup.directories.get("blkio"):
        sizes, requests = (
            dict(_V1_TOTAL.findall(blkio.read(f"blkio.throttle.{name}_recursive") or ""))
            for name in ("io_service_bytes", "io_serviced")
        )
        return {disk: (int(size), int(requests.get(disk, 0))) for disk, size in sizes.items()}
    unified = cgroup.directories.get(UNIFIED)
    if unified is None or (stat := unified.read("io.stat")) is None:
        return None
    return {
        disk: (int(read) + int(written), int(reads) + int(writes))
        for disk, read, written, reads, writes in _V2_LINE.findall(stat)
    }


class TrafficMeter:
    """One cgroup's MiB/s. Each figure is `None` until it has been read twice running."""

    def __init__(self) -> None:
        self.pause()

    def pause(self) -> None:
        self._last: tuple[float, int, int] | None = None  # when, bytes, requests
        self._counters: list[ProcessCounter] = []

    def rates(self, cgroup: Cgroup, now_s: float) -> tuple[float | None, float | None]:
        """All of its traffic, and the writes into the page cache that v1's limits miss."""
        if (by_device := traffic(cgroup)) is None:
            return None, None
        size, requests = max(by_device.values(), default=(0, 0))  # stacked devices count it twice
        last, self._last = self._last, (now_s, size, requests)
        read_mib, written_mib = self._of_processes(cgroup)
        if last is None:
            return None, None
        elapsed_s, counted_mib = now_s - last[0], max(0, size - last[1]) / MIB
        # Since Linux 6.10, v1 counts nothing on a disk until a limit has been set there.
        moved_mib = max(
            counted_mib, (requests - last[2]) * REQUEST_BYTES / MIB, read_mib + written_mib
        )
        buffered_mib = min(written_mib, max(0.0, read_mib + written_mib - counted_mib))
        return moved_mib / elapsed_s, buffered_mib / elapsed_s

    def _of_processes(self, cgroup: Cgroup) -> list[float]:
        if not (blkio := cgroup.directories.get("blkio")):
            return [0.0, 0.0]
        self._counters = self._counters or [
            ProcessCounter("read_bytes"),
            ProcessCounter("write_bytes"),
        ]
        pids = list(blkio.pids())
        growths = (counter.growth_mib(pids) or 0.0 for counter in self._counters)
        return [mib if mib < math.inf else 0.0 for mib in growths]


def busy_devices(cgroup: Cgroup) -> list[str]:
    """Those that the cgroup has used. Where v1 has counted none, all that the host has used."""
    used = [disk for disk, (_, requests) in (traffic(cgroup) or {}).items() if requests]
    if used or "blkio" not in cgroup.directories:
        return used
    for number in Path("/sys/block").glob("*/dev"):
        with suppress(OSError):  # it was unplugged
            if any(map(int, number.with_name("stat").read_text().split())):
                used.append(number.read_text().strip())
    return used


def throttle(cgroup: Cgroup, mib_per_s: float) -> Overrides:
    """On every device that the cgroup has used."""
    bps = int(mib_per_s * MIB)
    limits = {"bps": bps, "iops": max(2, bps // REQUEST_BYTES)}
    disks = busy_devices(cgroup)
    if blkio := cgroup.directories.get("blkio"):
        return {
            Knob(directory, f"blkio.throttle.{way}_{unit}_device {disk}"): _v1_at_most(limit)
            for directory in blkio.subtree()  # v1's limits do not reach into child cgroups
            for disk in disks
            for way in ("read", "write")
            for unit, limit in limits.items()
        }

    def tighter(original: str) -> str:
        owners = dict(pair.split("=") for pair in original.split())
        return " ".join(
            f"{key}={limits[key[1:]] if value == 'max' else min(int(value), limits[key[1:]])}"
            for key, value in owners.items()
        )

    return {Knob(cgroup.directories[UNIFIED], f"io.max {disk}"): tighter for disk in disks}


def _v1_at_most(limit: int) -> Override:
    return lambda original: str(min(int(original) or limit, limit))
