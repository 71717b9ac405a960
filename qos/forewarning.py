"""A memory shortage that can be seen coming: park the likely victim, or start its grace early."""

from qos.controller import Limits, Verdict
from qos.headroom import Headroom
from qos.parking import PATIENCE_S, Parking
from qos.settings import PressureSettings
from qos.trend import Trend
from qos.victims import MARGIN, fewest
from resources.snapshot import Container, Snapshot, State, Tier
from resources.thresholds import Cause

PARKING_LEAD = 2
"""Times the forewarning. Parking loses no work, and if it is too slow a notice can follow."""


class Forewarning:
    """It follows the use of all but revocable work, since a job that starts up rises too."""

    def __init__(self, settings: PressureSettings) -> None:
        self._settings = settings
        self._trends: dict[str, Trend] = {}
        self.parking = Parking(settings.release_after)

    def decide(self, snapshot: Snapshot, headrooms: list[Headroom]) -> Verdict:
        now_s, lead_s = snapshot.time_s, self._settings.forewarning
        revocable = [c for c in snapshot.containers if c.tier is Tier.REVOCABLE]
        running = [c for c in revocable if c.forewarned and c.populated]
        running = [c for c in running if c.state is not State.TERMINATING]
        self._trends = {h.pool.name: self._trends.get(h.pool.name) or Trend() for h in headrooms}
        rates = {each: self._rate(each, revocable, now_s) for each in headrooms}
        room_mib = {h: h.free_mib - PARKING_LEAD * lead_s * rate for h, rate in rates.items()}
        releases = self.parking.follow(running, room_mib, now_s)
        notices: dict[str, Limits] = {}
        for headroom, rate in rates.items():
            if rate and room_mib[headroom] < 0 and not headroom.short:
                beneath = [c for c in revocable if c.populated and headroom.pool.holds(c)]
                self._park(headroom, rate, beneath, snapshot)
                notices |= self._notices(headroom, rate, beneath, now_s)
        foreseen = any(rate and h.free_mib < lead_s * rate for h, rate in rates.items())
        # A scheduler's offer falls with use anyway, and to withdraw it for a moment costs dear.
        pausing = foreseen and not (snapshot.orchestrated or snapshot.under_mesos)
        return Verdict(self.parking.limits | notices, correcting=pausing, releases=releases)

    def _rate(self, headroom: Headroom, revocable: list[Container], now_s: float) -> float:
        pool = headroom.pool
        lent = [c.used.mem for c in revocable if c.populated and pool.holds(c)]
        if pool.used is None or None in lent:
            return 0.0
        return self._trends[pool.name].follow(now_s, pool.used - sum(filter(None, lent)))

    def _park(
        self, headroom: Headroom, rate: float, beneath: list[Container], snapshot: Snapshot
    ) -> None:
        if not snapshot.swap_free or headroom.free_mib < PATIENCE_S * rate:
            return
        now_s, lead_s = snapshot.time_s, PARKING_LEAD * self._settings.forewarning
        parked = self.parking.limits
        swap_mib = snapshot.swap_free - sum(c.used.mem or 0.0 for c in beneath if c.key in parked)
        for job in self._likely_victims(headroom, lead_s * rate, beneath, now_s):
            mib = job.used.mem or 0.0
            if job.forewarned and job.freezable and job.key not in parked and mib <= swap_mib:
                cause = _foreseen(headroom, rate, lead_s)
                cause = cause._replace(reason=f"parked, as {cause.reason}")
                self.parking.park(job, cause, headroom, now_s)
                swap_mib -= mib

    def _notices(
        self, headroom: Headroom, rate: float, beneath: list[Container], now_s: float
    ) -> dict[str, Limits]:
        lead_s = self._settings.forewarning
        notice = Limits(_foreseen(headroom, rate, lead_s), grace_s=self._settings.grace)
        victims = self._likely_victims(headroom, lead_s * rate, beneath, now_s)
        return {c.key: notice for c in victims if c.forewarned and c.evictable}

    def _likely_victims(
        self, headroom: Headroom, growth_mib: float, beneath: list[Container], now_s: float
    ) -> list[Container]:
        """Those that the emergency would choose, once the memory that is leaving has left."""
        shortfall_mib, staying, emptied = growth_mib - headroom.free_mib, [], self.parking.emptied
        for c in beneath:
            if c.state is State.TERMINATING or self.parking.is_leaving(c, now_s):
                shortfall_mib -= c.used.mem or 0.0
            elif c.key not in emptied and (c.used.mem or 0.0) >= headroom.notable_mib:
                staying.append(c)
        return fewest(staying, shortfall_mib, MARGIN * headroom.pool.size)


def _foreseen(headroom: Headroom, rate: float, lead_s: float) -> Cause:
    left_s, name = headroom.free_mib / rate, headroom.pool.name
    reason = (
        f"memory use{f' in {name}' if name else ''} grows by {rate:.3g} MiB a second, "
        f"and would pass the limit of {headroom.limit_mib:.0f} MiB in {left_s:.0f} s"
    )
    return Cause("memory_seconds_left", round(left_s, 1), float(lead_s), reason)
