"""Whose turn it is: the embedded allocator orders roles by weighted DRF, and each is a queue."""

import bisect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, reduce

from agentd.jobs.table import Job
from allocator import Allocator, Capability, Minimum, Offer, Options
from resources import Resources
from resources.snapshot import Quantity

AGENT_ID = "local"
PATIENCE_S = 30.0
"""Smaller jobs may pass the first in line for this long. After that, slack is saved up for it."""
RETURN_S = 10.0
"""How long a job that has lost its connection keeps those behind it waiting."""
DURATIONS_S = (10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14400, 21600, 43200, 86400)
"""A job's is rounded up to one of these, since each costs a prediction."""


@dataclass(eq=False)
class Waiter:
    job: Job
    need: Resources
    launch: Callable[[], bool]
    """Returns whether the job did start."""
    reason: str = ""
    ready: bool = True
    """Whether a process is there to become the job."""
    arrived: float = 0.0
    awaited_until_s: float = 0.0
    """Until then it keeps its user's later jobs waiting, though it is not ready."""
    patient_until_s: float = math.inf
    duration_s: float | None = None
    insists_until_s: float = math.inf
    """From then on, the usual offer will do even if it is not expected to last."""
    room: Resources = field(init=False)
    """What has to be free: its need, and the slack that only shorter jobs can count on."""

    def __post_init__(self) -> None:
        self.room = self.need


class JobQueue:
    def __init__(self, running: Iterable[Job]) -> None:
        self.allocator = Allocator(Options(min_allocatable_resources=Minimum()))
        self.waiting: list[Waiter] = []
        self._held = {job.id: _holding(job) for job in running}
        self._frameworks: set[str] = set()
        self._weights: Mapping[str, float] = {}
        self._capacity = Quantity()
        used: dict[str, dict[str, Resources]] = {}
        for framework, role, _, resources in self._held.values():
            used[framework] = {role: used.get(framework, {}).get(role, Resources()) + resources}
        self.allocator.add_agent(AGENT_ID, Resources(), used)
        for holding in self._held.values():
            self._subscribe(holding.framework_id, holding.role)
        self._held_total = sum((held.resources for held in self._held.values()), Resources())
        self._reported = Resources()

    def set_weights(self, weights: Mapping[str, float]) -> None:
        for role in {*self._weights, *weights}:
            self.allocator.set_weight(role, weights.get(role, 1.0))
        self._weights = weights

    def report(self, capacity: Quantity, oversubscribable: Resources) -> None:
        """The revocable total is what its own jobs hold, plus the offer."""
        if capacity != self._capacity:
            self._capacity = capacity
            self.allocator.update_agent(
                AGENT_ID, Resources.of(cpus=capacity.cpus, mem=capacity.mem)
            )
        if (total := self._held_total + oversubscribable) != self._reported:
            self._reported = total
            self.allocator.update_oversubscribed(AGENT_ID, total)

    @property
    def lendable(self) -> Resources:
        """What there would be if all jobs ended."""
        return self._reported

    def add(self, waiter: Waiter) -> None:
        bisect.insort(self.waiting, waiter, key=lambda each: each.arrived)

    def look_ahead(
        self, usual: Resources, free_for: Callable[[float], Resources] | None, now_s: float
    ) -> Resources:
        """Returns the most that is free for any waiting job, given how long each will take."""
        predicted = cache(free_for) if free_for else None

        def free_to(waiter: Waiter) -> Resources:
            if not (predicted and waiter.duration_s):
                return usual
            longer = (each for each in DURATIONS_S if each >= waiter.duration_s)
            free = predicted(next(longer, DURATIONS_S[-1]))
            return free if now_s < waiter.insists_until_s else _widest(free, usual)

        frees = list(map(free_to, self.waiting))
        widest = reduce(_widest, frees, usual)
        for waiter, free in zip(self.waiting, frees, strict=True):
            waiter.room = waiter.need if free is widest else waiter.need + (widest - free)
        return widest

    def wanted(self, free: Resources) -> Resources:
        """How much of `free` the waiting jobs could take."""
        left = free
        for waiter in self.waiting:
            if waiter.ready and left.contains(waiter.room):
                left -= waiter.need
        return free - left

    def finished(self, job: Job) -> None:
        if holding := self._held.pop(job.id, None):
            self._held_total -= holding.resources
            self.allocator.recover(holding)

    def schedule(self, now_s: float) -> None:
        """Start every job whose turn it is."""
        lendable = self.lendable
        free = lendable - self._held_total
        self._note_returns(now_s)
        for waiter in self.waiting:
            self._subscribe(waiter.job.framework, waiter.job.role)
        untried = [waiter for waiter in self._startable(now_s) if lendable.contains(waiter.room)]
        first_in_line = True
        while any(free.contains(w.room) for w in untried) and (
            offer := self._next_offer(untried, now_s)
        ):
            waiter = next(w for w in untried if w.job.framework == offer.framework_id)
            untried.remove(waiter)
            if offer.resources.contains(waiter.room):
                self._start(waiter, offer)
                free = lendable - self._held_total
                continue
            self.allocator.recover(offer)
            if first_in_line:
                first_in_line = False
                waiter.patient_until_s = min(waiter.patient_until_s, now_s + PATIENCE_S)
            if now_s >= waiter.patient_until_s:
                break
        self._explain(lendable, free)
        busy = {w.job.framework for w in self.waiting} | {
            h.framework_id for h in self._held.values()
        }
        for framework in self._frameworks - busy:
            self._frameworks.remove(framework)
            self.allocator.remove_framework(framework)

    def _note_returns(self, now_s: float) -> None:
        """While a user's jobs are coming back, however slowly, the rest are on their way."""
        awaited = [waiter for waiter in self.waiting if waiter.awaited_until_s]
        returning = {waiter.job.framework for waiter in awaited if waiter.ready}
        for waiter in awaited:
            if waiter.job.framework in returning:
                waiter.awaited_until_s = 0.0 if waiter.ready else now_s + RETURN_S

    def _startable(self, now_s: float) -> Iterator[Waiter]:
        """An attempt never starts while anything of the one before it runs."""
        held_up = set()
        for waiter in self.waiting:
            if now_s < waiter.awaited_until_s:
                held_up.add(waiter.job.framework)
            if (
                waiter.ready
                and waiter.job.framework not in held_up
                and waiter.job.id not in self._held
            ):
                yield waiter

    def _explain(self, lendable: Resources, free: Resources) -> None:
        @cache
        def reason(need: Resources) -> str:
            if free.contains(need):
                return "it is another job's turn"
            there, how = (
                (free, "are free") if lendable.contains(need) else (lendable, "can be lent")
            )
            return (
                f"it needs {describe(Quantity.of(need))}, and {describe(Quantity.of(there))} {how}"
            )

        for waiter in self.waiting:
            if waiter.job.id in self._held:
                waiter.reason = "its last attempt has yet to end"
            elif not waiter.ready:
                waiter.reason = "its `sublet run` is not connected"
            elif free.contains(waiter.need) and not free.contains(waiter.room):
                lasting = f"{waiter.duration_s:.0f} s" if waiter.duration_s else "the horizon"
                waiter.reason = f"not enough of the slack is expected to last for {lasting}"
            else:
                waiter.reason = reason(waiter.need)

    def _next_offer(self, untried: list[Waiter], now_s: float) -> Offer | None:
        """All that is free, for whichever of their frameworks has the lowest share."""
        hungry = {waiter.job.framework for waiter in untried}
        for framework in self._frameworks:
            (self.allocator.revive if framework in hungry else self.allocator.suppress)(framework)
        return next(iter(self.allocator.allocate(now_s)), None)

    def _start(self, waiter: Waiter, offer: Offer) -> None:
        self.waiting.remove(waiter)
        if waiter.launch():
            self._held[waiter.job.id] = offer._replace(resources=waiter.need)
            self._held_total += waiter.need
            offer = offer._replace(resources=offer.resources - waiter.need)
        self.allocator.recover(offer)

    def _subscribe(self, framework: str, role: str) -> None:
        if framework not in self._frameworks:
            self._frameworks.add(framework)
            self.allocator.add_framework(framework, [role], [Capability.REVOCABLE_RESOURCES])


def _widest(one: Resources, other: Resources) -> Resources:
    return one if one.contains(other) else one + (other - one)


def _holding(job: Job) -> Offer:
    return Offer(job.framework, job.role, AGENT_ID, job.resources)


def describe(amount: Quantity) -> str:
    return f"{amount.cpus:g} cpus and {amount.mem:.0f} MiB"
