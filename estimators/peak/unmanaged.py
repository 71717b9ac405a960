"""What is learnt of unmanaged use. Its bursts would otherwise hold the offer down for hours."""

import math

from estimators.peak.forecast import Forecast
from estimators.slack import Name
from resources.snapshot import Snapshot

CPU_MEAN_S = 60.0
NO_ALLOCATION = {"": 0.0}


class Unmanaged:
    """A new host has the same `warm_up` as a new container, since all its daemons are starting.

    CPU is learnt as a mean over about a minute: revocable work gives way to a shorter burst.
    """

    def __init__(self, resource: Name, warm_up_s: float) -> None:
        self._mean_s = CPU_MEAN_S if resource == "cpus" else 0.0
        self._warm_up_s = max(warm_up_s, self._mean_s)
        self._began_s = self._last_s = math.inf
        self._mean = 0.0

    def peaks(self, forecast: Forecast, snapshot: Snapshot, use: float) -> list[float]:
        """One for each of the forecast's risks. None is less than `use`."""
        now_s = snapshot.time_s
        elapsed_s, self._last_s = max(0.0, now_s - self._last_s), now_s
        self._began_s = min(self._began_s, now_s)
        kept = math.exp(-elapsed_s / self._mean_s) if self._mean_s else 0.0
        self._mean = use + kept * (self._mean - use)
        if forecast.has_history or now_s - self._began_s >= self._warm_up_s:
            forecast.predict(snapshot, {"": self._mean}, NO_ALLOCATION)
        return [max(use, peak) for peak in forecast.peaks]
