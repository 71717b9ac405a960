"""The queue, the running jobs and the ended ones, kept in step with each tick."""

import time
from collections.abc import Callable, Mapping

from msgspec import structs

from agentd.cgroups.layout import Layout
from agentd.config import Config, Workload
from agentd.errors import Faults
from agentd.jobs.attempts import Attempt, Ending
from agentd.jobs.caller import Caller
from agentd.jobs.ledger import Ledger
from agentd.jobs.messages import JobStatus, Progress
from agentd.jobs.queue import JobQueue
from agentd.jobs.running import Running
from agentd.jobs.table import Job, JobTable
from agentd.jobs.tickets import Ticket
from resources import Resources
from resources.snapshot import Quantity, Snapshot


class Jobs:
    def __init__(self, config: Config, layout: Layout, faults: Faults, *, acts: bool) -> None:
        self.table = JobTable(layout, config.beside_socket("jobs") if acts else None, faults)
        self.ledger = Ledger(config, faults, keeps=acts)
        self.running = Running(self.table, self.ledger)
        self.tickets: dict[str, Ticket] = {}
        self.most = Quantity()
        """What this host could lend at best."""
        self._queue = JobQueue(job for job in self.table.running.values() if job.grant is None)
        self.configure(config)
        with self.ledger.saving_once():
            for attempt in list(self.ledger.open):
                self._take_up(attempt)

    @property
    def rules(self) -> Mapping[str, Workload]:
        """By cgroup path, for discovery."""
        return self.table.rules

    @property
    def lendable(self) -> Quantity:
        return Quantity.of(self._queue.lendable)

    def on_grants(self) -> list[Job]:
        return [job for job in self.table.running.values() if job.grant]

    def configure(self, config: Config) -> None:
        self._queue.set_weights({name: role.weight for name, role in config.roles.items()})

    def enqueue(self, attempt: Attempt) -> None:
        """A job on a grant has no turn to wait for."""
        if attempt.asked.grant:
            return
        who = attempt.job, attempt.user, f"{attempt.user} as {attempt.role}", attempt.role
        job = Job(*who, attempt.need.to_json(), notice=attempt.asked.notice)

        def start(caller: Caller) -> None:
            limit = None if attempt.asked.mem else max(self.most.mem, attempt.size.mem)
            try:
                self.running.start(attempt, structs.replace(job, mem_limit=limit), caller)
            finally:
                del self.tickets[attempt.job]

        ticket = self.tickets[attempt.job] = Ticket(attempt, job, start)
        self._queue.add(ticket.waiter)

    def cancel(self, attempt: Attempt, reason: str) -> None:
        attempt.cancelled = attempt.cancelled or reason
        attempt.end_as(Ending.CANCELLED, reason)
        self._dequeue(attempt)
        self.ledger.save()

    def dismiss(self, attempt: Attempt) -> None:
        """Nothing more will be heard from its `sublet run`."""
        attempt.supervisor = None
        self._dequeue(attempt)
        self.ledger.save()

    def forget(self, attempt: Attempt) -> None:
        """For a request that was given up, with no `sublet run` behind it."""
        self._dequeue(attempt)
        self.ledger.forget(attempt)

    def reap(self, job_id: str) -> bool:
        """Returns whether the job was running, and has now ended."""
        if job := self.running.reap(job_id):
            self._queue.finished(job)
        return job is not None

    def reap_ended(self, snapshot: Snapshot) -> None:
        self.table.sweep(snapshot)
        with self.ledger.saving_once():
            for job_id in self.running.follow(snapshot):
                self.reap(job_id)
            for attempt in list(self.ledger.open):
                attended = (ticket := self.tickets.get(attempt.job)) and ticket.attended
                if attempt.supervisor and not attended and not attempt.supervisor.lives():
                    self.cancel(attempt, "its `sublet run` was killed")
                    self.dismiss(attempt)
        self.ledger.store_if_due(snapshot.time_s)

    def wanted(
        self, usual: Resources, free_for: Callable[[float], Resources] | None, now_s: float
    ) -> tuple[Resources, Resources]:
        """The most that is free for any waiting job, and how much of that they could take."""
        free = self._queue.look_ahead(usual, free_for, now_s)
        return free, self._queue.wanted(free)

    def share_out(self, capacity: Quantity, free: Resources, now_s: float) -> bool:
        """Start every job whose turn it is. Returns whether any did."""
        self._queue.report(capacity, free)
        running = len(self.table.running)
        self._queue.schedule(now_s)
        return len(self.table.running) > running

    def hold_up(self, reason: str) -> None:
        for waiter in self._queue.waiting:
            waiter.reason = reason

    def standings(self) -> list[tuple[Job, str, str, int | None]]:
        """Each live job, with its state, its reason and its position in the queue."""
        held = self.running.why_held_back
        return [
            *((job, "running", held(job.id), None) for job in self.table.running.values()),
            *((w.job, "waiting", w.reason, n) for n, w in enumerate(self._queue.waiting, 1)),
        ]

    def statuses(self) -> list[JobStatus]:
        return [
            JobStatus(job.id, job.user, job.role, Quantity.of(job.resources), state, reason, place)
            for job, state, reason, place in self.standings()
        ]

    def _take_up(self, attempt: Attempt) -> None:
        """One that an earlier daemon left open."""
        if attempt.supervisor and not attempt.supervisor.lives():
            attempt.end_as(Ending.UNKNOWN, "its `sublet run` ended while no agent ran")
            attempt.cancelled = attempt.cancelled or "its `sublet run` has gone"
            self.dismiss(attempt)
        elif attempt.waiting and attempt.supervisor:
            self.enqueue(attempt)
            if ticket := self.tickets.get(attempt.job):
                ticket.await_return()
        elif attempt.waiting:
            self.forget(attempt)
        elif attempt.over:
            self.ledger.save()

    def _dequeue(self, attempt: Attempt) -> None:
        if not attempt.waiting:
            return
        attempt.ended = time.time()
        if ticket := self.tickets.pop(attempt.job, None):
            self._queue.waiting.remove(ticket.waiter)
            ticket.settle(Progress("cancelled", attempt.job, attempt.reason))
