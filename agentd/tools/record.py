"""Writes this host's trace: for each step, the highest use of each service and of all else."""

import csv
import gzip
import signal
import time
from pathlib import Path

from agentd.cgroups.layout import Layout
from agentd.config import Config
from agentd.errors import Faults, UsageError
from agentd.sampling.sampler import Sampler
from agentd.sampling.tracked import NOTABLE_MIB
from estimators.replay.names import HOST
from resources.snapshot import Quantity, Snapshot

HEADER = "timestamp,container,cpus_allocated,cpus_used,mem_allocated_mb,mem_used_mb"
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}

Row = list[float | None]


class TraceFile:
    """Opened anew for each step, so that it is whole however the recording ends."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open = gzip.open if path.suffix == ".gz" else open
        if not path.is_file() or not path.stat().st_size:
            with self._open(path, "at", encoding="utf-8") as file:
                file.write(HEADER + "\n")
            return
        try:
            with self._open(path, "rb") as existing:
                first = existing.readline(len(HEADER) + 2).strip()
        except (OSError, EOFError):
            first = b""
        if first != HEADER.encode():
            raise UsageError(f"{path} exists and is not a trace, so it is left as it is")

    def append(self, timestamp: int, rows: dict[str, Row]) -> None:
        with self._open(self._path, "at", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(
                [timestamp, _as_text(name), *(None if v is None else round(v, 3) for v in row)]
                for name, row in sorted(rows.items())
            )


def _as_text(name: str) -> str:
    """A spreadsheet would take a name that begins so for a formula."""
    return f"./{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def add_peaks(rows: dict[str, Row], snapshot: Snapshot, *, with_host: bool = False) -> None:
    """Memory includes the page cache that is relied on, as that cannot be lent either."""
    parts = [(c.id, Quantity.of(c.allocated), c.used, c.mem_relied) for c in snapshot.services()]
    host = HOST, snapshot.capacity, snapshot.unmanaged, snapshot.unmanaged_relied
    for name, size, used, cache_mib in parts + [host] * with_host:
        seen = size.cpus, used.cpus, size.mem, None if used.mem is None else used.mem + cache_mib
        rows[name] = [
            max((value for value in pair if value is not None), default=None)
            for pair in zip(rows.get(name, seen), seen, strict=True)
        ]


def _needs_the_host(snapshot: Snapshot) -> bool:
    """Whether the services' allocations fail to account for all that runs."""
    services, unmanaged = snapshot.services(), snapshot.unmanaged
    sizes = [Quantity.of(c.allocated) for c in services]
    sized = services and all(size.cpus and size.mem for size in sizes)
    return not sized or (unmanaged.mem or 0.0) >= NOTABLE_MIB


def record_trace(config: Config, path: Path, step_s: int, duration_s: float) -> int:
    """Until `duration_s` or a signal, which ends the last step early. Returns the rows written."""
    trace, written, with_host = TraceFile(path), 0, False
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    sampler = Sampler(Layout.find(config.cgroup_root), config, Faults())
    end_s = sampler.sample(time.monotonic()).snapshot.time_s + duration_s
    step: int | None = None
    rows: dict[str, Row] = {}
    while True:
        stopped = signal.sigtimedwait(STOP_SIGNALS, min(config.interval, step_s))
        snapshot = None if stopped else sampler.sample(time.monotonic()).snapshot
        now = int(snapshot.unix_time_s // step_s) * step_s if snapshot else None
        if step is not None and now != step:
            trace.append(step, rows)
            written, rows = written + len(rows), {}
        if snapshot is None or now is None:
            return written
        with_host = with_host or _needs_the_host(snapshot)
        add_peaks(rows, snapshot, with_host=with_host)
        step = now
        if snapshot.time_s >= end_s:
            trace.append(step, rows)
            return written + len(rows)
