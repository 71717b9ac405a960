"""Jobs that stand frozen with their memory in swap, until there is room for them again."""

import math
from dataclasses import dataclass

from qos.controller import Limits
from qos.headroom import Headroom
from resources.snapshot import Container
from resources.thresholds import Cause

PATIENCE_S = 2.0
"""Memory that has not fallen for this long is not on its way out."""
RESIDUE_MIB = 24.0
"""Page tables and the like cannot be swapped."""
SPARE = 0.05
"""Of a pool, so that a job that resumes is not parked again at once."""
RETURN_S = 60.0
"""A job that resumes takes its memory back page by page. So long, room is kept for it."""


@dataclass
class _Parked:
    limits: Limits
    size_mib: float
    left_mib: float
    fell_at_s: float
    spare_mib: float
    fits_since_s: float = math.inf


class Parking:
    def __init__(self, release_after_s: float) -> None:
        self._release_after_s = release_after_s
        self._parked: dict[str, _Parked] = {}
        self._resumed: dict[str, tuple[float, float]] = {}  # when, and with how many MiB

    @property
    def limits(self) -> dict[str, Limits]:
        return {key: each.limits for key, each in self._parked.items()}

    @property
    def emptied(self) -> set[str]:
        """The keys of those whose death would free next to nothing."""
        parked = self._parked.items()
        return {key for key, p in parked if p.left_mib < min(RESIDUE_MIB, p.size_mib / 2)}

    def park(self, job: Container, cause: Cause, headroom: Headroom, now_s: float) -> None:
        """It is not made to wait for more room than it ran in."""
        mib, limits = job.used.mem or 0.0, Limits(cause, freeze=True, park=True)
        size_mib = max(mib, self._resumed.pop(job.key, (now_s, 0.0))[1])
        spare_mib = min(SPARE * headroom.pool.size, headroom.free_mib / 2)
        self._parked[job.key] = _Parked(limits, size_mib, mib, now_s, spare_mib)

    def is_leaving(self, job: Container, now_s: float) -> bool:
        return job.key in self._parked and now_s - self._parked[job.key].fell_at_s < PATIENCE_S

    def follow(
        self, jobs: list[Container], room_mib: dict[Headroom, float], now_s: float
    ) -> dict[str, Cause]:
        """Returns those that resume, and why. `room_mib` is what each pool will have free."""
        present = {c.key: c for c in jobs}
        self._parked = {key: each for key, each in self._parked.items() if key in present}
        self._resumed = {
            key: (at_s, mib)
            for key, (at_s, mib) in self._resumed.items()
            if key in present and now_s - at_s < RETURN_S
        }
        resumed = {}
        for key, parked in list(self._parked.items()):
            job = present[key]
            if job.used.mem is not None and job.used.mem < parked.left_mib - 1:
                parked.left_mib, parked.fell_at_s = job.used.mem, now_s
            free_mib = min(
                mib - parked.spare_mib - self._promised_mib(headroom, present)
                for headroom, mib in room_mib.items()
                if headroom.pool.holds(job)
            )
            needed_mib = parked.size_mib - parked.left_mib
            fits = free_mib >= needed_mib
            parked.fits_since_s = min(parked.fits_since_s, now_s) if fits else math.inf
            if now_s - parked.fits_since_s >= self._release_after_s:
                self._resumed[key] = now_s, self._parked.pop(key).size_mib
                reason = f"{free_mib:.0f} MiB are to spare, and it has {needed_mib:.0f} MiB in swap"
                resumed[key] = Cause("memory_headroom", round(free_mib), round(needed_mib), reason)
        return resumed

    def _promised_mib(self, headroom: Headroom, present: dict[str, Container]) -> float:
        return sum(
            max(0.0, size_mib - (present[key].used.mem or 0.0))
            for key, (_, size_mib) in self._resumed.items()
            if headroom.pool.holds(present[key])
        )
