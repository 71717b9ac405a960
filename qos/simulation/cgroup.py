"""One life of a workload on the modelled host: what it wants, holds and has been told."""

import math
from typing import NamedTuple

from qos.actions import FREE, STATES, action_of
from qos.controller import Limits
from qos.cpu import LEAST_CPUS
from qos.grace import AMPLE_CPUS
from qos.simulation.scenario import STEP_S, Job, Service
from resources import Resources
from resources.snapshot import Container, State, Tier, Use

FILL_MIB_PER_CPU_S = 1000.0
"""About what one core can fault in."""


class Rates(NamedTuple):
    cpus: float = 0.0
    cpu_pressure: float = 0.0
    memory_pressure: float = 0.0
    held: float = 0.0
    cpu_throttled: float = 0.0


def mean(steps: list[Rates]) -> Rates:
    return Rates(*(sum(column) / len(steps) for column in zip(*steps, strict=True)))


class Cgroup:
    def __init__(self, workload: Service | Job, now_s: float) -> None:
        self.workload = workload
        self.job = workload if isinstance(workload, Job) else None
        self.key = f"{workload.name}@{now_s:g}"
        self.started_s = now_s
        self.limits = FREE
        self.state = State.RUNNING
        self.mem = float(workload.mem) if now_s == 0 else 0.0  # the first are already running
        self.cache = 0.0
        self.at_high = self.was_short_of_cpu = False
        self.exits_at_s = self.kill_due_s = math.inf
        self.unread: list[Rates] = []
        """Each step since the controller's last rates."""
        self._rates: Rates | None = None
        self._freed_mib_per_step = 0.0
        allocated = workload.resources or Resources()
        self._allocated = allocated.as_revocable() if self.job else allocated

    def hold(self, limits: Limits, now_s: float) -> None:
        self.was_short_of_cpu = self.limits.cpus is not None
        self.limits, self.state = limits, STATES[action_of(limits)]
        if limits.kill:
            self.exits_at_s, self.kill_due_s = min(self.exits_at_s, now_s), math.inf
        elif limits.grace_s is not None and self.job:
            self.kill_due_s = now_s + limits.grace_s
            if self.job.exits_after is not None:
                self.exits_at_s = now_s + self.job.exits_after

    def quota(self, grace_cpus: float = AMPLE_CPUS) -> float:
        """The cores that its owner and the controller allow it."""
        own = self.workload.cpu_limit or math.inf
        if self.state is State.TERMINATING:
            return min(own, grace_cpus)
        if self.limits.freeze:
            return 0.0
        return own if self.limits.cpus is None else min(own, max(LEAST_CPUS, self.limits.cpus))

    def wants_cpus(self, now_s: float) -> float:
        if self.limits.freeze or now_s >= self.exits_at_s:
            return 0.0
        return self.workload.wants("cpus", now_s - self.started_s)

    def wants_cache(self, now_s: float) -> float:
        return self.workload.wants("cache", now_s - self.started_s)

    def room_below_high(self) -> float:
        return math.inf if self.limits.mem_high is None else max(0, self.limits.mem_high - self.mem)

    def move_memory(self, now_s: float) -> None:
        """Growth takes CPU time. There is no swap, so it stops at `memory.high`."""
        if self.job and now_s >= self.exits_at_s:
            per_step = self.mem * STEP_S / max(STEP_S, self.job.dies_in)
            self._freed_mib_per_step = self._freed_mib_per_step or per_step
            self.mem = max(0.0, self.mem - self._freed_mib_per_step)
        elif not self.limits.freeze:
            growth = self.workload.wants("mem", now_s - self.started_s) - self.mem
            cores = min(max(1.0, self.wants_cpus(now_s)), self.quota())
            growth = min(growth, cores * FILL_MIB_PER_CPU_S * STEP_S)
            self.at_high = growth > self.room_below_high()
            self.mem += min(growth, self.room_below_high())

    def gone(self, now_s: float) -> bool:
        return now_s >= self.exits_at_s and self.mem < 1e-6

    def read_rates(self) -> None:
        self._rates, self.unread = mean(self.unread) if self.unread else None, []

    def container(self, *, yields: bool) -> Container:
        rates, job = self._rates, self.job
        return Container(
            key=self.key,
            id=self.workload.name,
            tier=Tier.REVOCABLE if job else Tier.GUARANTEED,
            allocated=self._allocated,
            used=Use(rates.cpus if rates else None, self.mem),
            started_s=self.started_s,
            cgroup=self.workload.name,
            priority=job.priority if job else 0,
            state=self.state,
            cpu_limit=self.workload.cpu_limit,
            cpu_pressure=rates.cpu_pressure if rates else None,
            memory_pressure=rates.memory_pressure if rates else None,
            cpu_throttled=rates.cpu_throttled if rates else None,
            freezable=job.freeze if job else False,
            mem_charged=self.mem + self.cache,
            yields=yields and job is not None,
        )
