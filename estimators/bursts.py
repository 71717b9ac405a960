"""CPU use without its short bursts, to which revocable work gives way by its weight alone."""

from collections import deque

from estimators.slack import Census

BURST_S, SPAN_FACTOR = 5.0, 12
"""Use counts once it has added up to five seconds in a minute."""
USUAL_HORIZON_S = 3600.0


class Sustained:
    """Under a horizon of less than an hour, its times shrink in proportion."""

    def __init__(self, horizon_s: float) -> None:
        self._burst_s = BURST_S * min(1.0, horizon_s / USUAL_HORIZON_S)
        self._samples: deque[tuple[float, float, float]] = deque()  # cores, until when, how long
        self._level = 0.0

    def follow(self, now_s: float, cpus: float) -> float:
        """Returns `cpus`, or as much of that as is no burst."""
        samples = self._samples
        elapsed_s = now_s - samples[-1][1] if samples else 0.0
        if not 0 <= elapsed_s < self._burst_s:
            samples.clear()
        if not samples or elapsed_s >= self._burst_s / 10:
            samples.append((cpus, now_s, abs(elapsed_s)))
            while now_s - samples[0][1] > SPAN_FACTOR * self._burst_s:
                samples.popleft()
            self._level = self._lasting_level()
        return min(cpus, self._level)

    def _lasting_level(self) -> float:
        lasted_s = 0.0
        for cpus, _, length_s in sorted(self._samples, reverse=True):
            if (lasted_s := lasted_s + length_s) >= self._burst_s:
                return cpus
        return min(self._samples)[0]


class Smoothing:
    def __init__(self, horizon_s: float) -> None:
        self._horizon_s = horizon_s
        self._services, self._unmanaged = Sustained(horizon_s), Sustained(horizon_s)
        self._sizes: dict[str, float] = {}

    def of(self, now_s: float, census: Census) -> Census:
        if census.sizes != self._sizes:  # a newcomer's use is no burst
            self._services, self._sizes = Sustained(self._horizon_s), census.sizes
        measured = self._services.follow(now_s, census.measured)
        if measured < census.measured:
            share = measured / census.measured
            uses = {name: share * use for name, use in census.uses.items()}
            census = census._replace(measured=measured, uses=uses)
        if census.unmanaged is None:
            return census
        return census._replace(unmanaged=self._unmanaged.follow(now_s, census.unmanaged))
