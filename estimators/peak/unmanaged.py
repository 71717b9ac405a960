"""What is learnt of unmanaged use. Its bursts would otherwise hold the offer down for hours."""

import math

from estimators.peak.forecast import Forecast
from estimators.slack import Name
from resources.snapshot import Snapshot

CPU_MEAN_S = 60.0
RUNNING_S = 10.0
NO_ALLOCATION = {"": 0.0}


class Unmanaged:
    """A new host has the same `warm_up` as a new container, since all its daemons are starting.

    CPU is learnt as a mean over about a minute: revocable work gives way to a shorter burst.
    Memory is learnt once it has been seen twice running: for a moment, a service's own growth can
    show in the root's figure and not yet in its own.
    """

    def __init__(self, resource: Name, warm_up_s: float) -> None:
        self._mean_s = CPU_MEAN_S if resource == "cpus" else 0.0
        self._warm_up_s = max(warm_up_s, self._mean_s)
        self._began_s = self._last_s = math.inf
        self._mean = self._last_use = 0.0

    def peaks(self, forecast: Forecast, snapshot: Snapshot, use: float) -> list[float]:
        """One for each of the forecast's risks. None is less than `use`."""
        now_s = snapshot.time_s
        if snapshot.rates_at_s is not None:  # a sleeping service is not read anew for such a one
            return [max(use, peak) for peak in forecast.peaks]
        elapsed_s, self._last_s = max(0.0, now_s - self._last_s), now_s
        self._began_s = min(self._began_s, now_s)
        kept = math.exp(-elapsed_s / self._mean_s) if self._mean_s else 0.0
        doubted = not self._mean_s and 0 < elapsed_s < RUNNING_S
        seen, self._last_use = min(use, self._last_use) if doubted else use, use
        self._mean = seen + kept * (self._mean - seen)
        if forecast.has_history or now_s - self._began_s >= self._warm_up_s:
            forecast.predict(snapshot, {"": self._mean}, NO_ALLOCATION)
        return [max(use, peak) for peak in forecast.peaks]
