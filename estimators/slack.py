"""The slack formula, for estimators that work from measured use."""

import math
from operator import attrgetter
from typing import Literal, NamedTuple

from estimators.estimator import Estimate
from estimators.steady import Steady
from estimators.window import RecentPeak
from resources import Resources
from resources.settings import Settings, Share
from resources.snapshot import Pool, Quantity, Snapshot, Tier
from resources.units import Seconds

Name = Literal["cpus", "mem"]
QUANTUM: dict[Name, float] = {"cpus": 0.05, "mem": 16.0}
CHARGE_SPAN_S = 10.0


class Ceiling(Settings, frozen=True):
    cpus: Share = 0.9
    mem: Share = 0.85


class SlackSettings(Settings, frozen=True, kw_only=True):
    lend_unallocated: bool | None = None
    """By default yes, except under an orchestrator, which hands that capacity out itself."""
    ceiling: Ceiling = Ceiling()
    warm_up: Seconds = Seconds(300)
    rise_after: Seconds = Seconds(5)


class Census(NamedTuple):
    """One resource of one snapshot, summed over the containers."""

    allocated: float
    """What is guaranteed."""
    measured: float
    """The use of the guaranteed containers whose readings can be trusted."""
    assumed: float
    """The rest of `allocated`, which counts as fully used."""
    uncovered: float
    """Revocable use that no allocation accounts for."""
    unmanaged: float | None
    uses: dict[str, float]
    """The parts of `measured`, by container id."""
    sizes: dict[str, float]
    """The allocations of the same containers."""


class Slack(NamedTuple):
    peak: float
    usage: float
    allocation: float
    total: float
    surcharge: float
    most: float


class Ledger:
    """Turns expected use into slack, for one resource."""

    def __init__(self, name: Name, settings: SlackSettings) -> None:
        self._name = name
        self._of = attrgetter(name)
        self._settings = settings
        self._total = Steady(QUANTUM[name], settings.rise_after)
        self._uncovered = RecentPeak(CHARGE_SPAN_S)
        self._allocations: dict[int, tuple[float, float, Resources]] = {}
        """By `id`, which its entry keeps in use: the size, and the part that is guaranteed."""

    def census(self, snapshot: Snapshot) -> Census:
        name, of = self._name, self._of
        warm_since_s = snapshot.time_s - self._settings.warm_up
        allocated = measured = assumed = uncovered = 0.0
        uses: dict[str, float] = {}
        sizes: dict[str, float] = {}
        known, seen, revocable = self._allocations, {}, Tier.REVOCABLE
        for container in snapshot.containers:
            key, used = id(container.allocated), of(container.used)
            seen[key] = size, guaranteed, _ = known.get(key) or _sizes(container.allocated, name)
            if container.tier is revocable:
                uncovered += self._beyond_allocation(size, used) if used else 0.0
                size = guaranteed
                assumed += size
            elif used is None or container.started_s > warm_since_s:
                assumed += max(size, used or 0.0)
            else:
                measured += used
                uses[container.id] = uses.get(container.id, 0.0) + used
                sizes[container.id] = sizes.get(container.id, 0.0) + size
            allocated += size
        self._allocations = seen
        return Census(allocated, measured, assumed, uncovered, of(snapshot.unmanaged), uses, sizes)

    def slack(
        self, snapshot: Snapshot, census: Census, measured: float, unmanaged: float | None
    ) -> Slack:
        """`measured` and `unmanaged` are the estimator's forecasts for those parts."""
        peak = measured + census.assumed
        usage, allocation, total = self._parts(snapshot, census, peak, unmanaged)
        total = self._total.follow(snapshot.time_s, total)
        most = self._total.level_for(self._of(self._settings.ceiling) * self._of(snapshot.capacity))
        return Slack(peak, usage, allocation, total, self._surcharge(snapshot, census), most)

    def total(self, snapshot: Snapshot, census: Census, measured: float, unmanaged: float) -> float:
        """In place of `slack`, where only its total is wanted."""
        total = self._parts(snapshot, census, measured + census.assumed, unmanaged)[2]
        return self._total.follow(snapshot.time_s, total)

    def total_if(
        self, snapshot: Snapshot, census: Census, measured: float, unmanaged: float | None
    ) -> float:
        """The total under other forecasts. Nothing is remembered of them."""
        *_, total = self._parts(snapshot, census, measured + census.assumed, unmanaged)
        return self._total.level_for(total)

    def _parts(
        self, snapshot: Snapshot, census: Census, peak: float, unmanaged: float | None
    ) -> tuple[float, float, float]:
        """The usage slack, the allocation slack, and what may be lent of both."""
        settings, capacity = self._settings, self._of(snapshot.capacity)
        usage = max(0.0, census.allocated - peak)
        allocation = total = 0.0
        if unmanaged is not None:
            lend = settings.lend_unallocated
            if lend or (lend is None and not (snapshot.orchestrated or snapshot.under_mesos)):
                allocation = max(0.0, capacity - census.allocated - unmanaged)
            room = self._of(settings.ceiling) * capacity - peak - unmanaged
            for pool in snapshot.pools if self._name == "mem" else ():
                room = min(room, _room_in(pool, snapshot, peak + unmanaged, settings.ceiling.mem))
            total = max(0.0, min(usage + allocation, room))
        return usage, allocation, total

    def _beyond_allocation(self, size: float, used: float) -> float:
        """CPU beyond a declared allocation is free: it is idle time, given back at once."""
        return 0.0 if self._name == "cpus" and size else max(0.0, used - size)

    def _surcharge(self, snapshot: Snapshot, census: Census) -> float:
        quantum = QUANTUM[self._name]
        peak = self._uncovered.add(snapshot.time_s, census.uncovered)
        return math.ceil(round(peak / quantum, 1)) * quantum


def _room_in(pool: Pool, snapshot: Snapshot, expected_mib: float, ceiling: float) -> float:
    """What may be lent in all, if new work lands in `pool` and the rest grows to `expected_mib`."""
    if pool.used is None:
        return 0.0
    room = ceiling * pool.size - pool.used
    growth, most_growth = expected_mib - (snapshot.unmanaged.mem or 0.0), 0.0
    for c in snapshot.containers:
        used = c.used.mem or 0.0
        if c.tier is Tier.REVOCABLE:
            room += used if pool.holds(c) else c.allocated.scalar("mem")
        else:
            growth -= used
            if pool.holds(c):
                most_growth += max(0.0, (c.allocated.scalar("mem") or math.inf) - used)
    return room - max(0.0, growth if pool.members is None else min(growth, most_growth))


def _sizes(allocated: Resources, name: Name) -> tuple[float, float, Resources]:
    return allocated.scalar(name), allocated.non_revocable().scalar(name), allocated


def as_estimate(cpus: Slack, mem: Slack, reason: str) -> Estimate:
    return Estimate(
        total=Resources.of(cpus=cpus.total, mem=mem.total),
        reason=reason,
        most=Quantity(cpus.most, mem.most),
        surcharge=Quantity(cpus.surcharge, mem.surcharge),
        predicted_peak=Quantity(cpus.peak, mem.peak),
        usage_slack=Quantity(cpus.usage, mem.usage),
        allocation_slack=Quantity(cpus.allocation, mem.allocation),
    )
