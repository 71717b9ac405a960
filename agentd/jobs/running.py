"""The attempts that run: starting them, accounting for them, and seeing them to their end."""

import time

from agentd.errors import SubletError
from agentd.events import Event
from agentd.jobs.attempts import Attempt, Ending
from agentd.jobs.caller import Caller, uid_of
from agentd.jobs.ledger import Ledger
from agentd.jobs.messages import Submission
from agentd.jobs.table import Job, JobTable
from agentd.jobs.vocabulary import HELD_BACK
from qos import Cause, Limits, Verdict
from qos.actions import Action, overruled
from qos.grace import DRAIN_GRACE_S
from resources.snapshot import Quantity, Snapshot, State, Tier


class Running:
    def __init__(self, table: JobTable, ledger: Ledger) -> None:
        self._table = table
        self._ledger = ledger
        self._followed_s: float | None = None
        self._held_back: dict[str, str] = {}
        self._bounded: set[str] = set()
        """The jobs whose page cache is bounded. On v1 a sudden growth can get them killed."""
        begun = [each for each in ledger.open if each.started is not None and each.ended is None]
        self.attempts = {each.job: each for each in begun if each.job in table.running}
        for attempt in begun:
            if attempt.job not in self.attempts:  # it went with the last boot, or the last daemon
                attempt.ended = time.time()
        for job in list(table.running.values()):
            if job.id not in self.attempts:
                self._adopt(job)

    def start(self, attempt: Attempt, job: Job, caller: Caller) -> None:
        """Raises `SubletError`."""
        caller.must_be_there()
        if not attempt.waiting:
            raise SubletError("the job is no longer waiting")
        try:
            self._table.start(job, caller.pid)
        finally:
            if job.id in self._table.running:  # even a start that failed may have moved it
                self._note_start(attempt, job)

    def _note_start(self, attempt: Attempt, job: Job) -> None:
        attempt.started, attempt.role = time.time(), job.role
        attempt.size = Quantity.of(job.resources)
        self.attempts[job.id] = attempt
        self._ledger.totals.started += 1
        self._ledger.totals.waited_seconds += max(0.0, attempt.started - attempt.queued)
        self._ledger.save()

    def why_held_back(self, job_id: str) -> str:
        return self._held_back.get(job_id, "")

    def hear(self, event: Event) -> None:
        if event.cgroup not in self._table.rules:
            return
        job_id = str(event.cgroup).rpartition("/")[2]
        self._held_back.pop(job_id, None)
        (self._bounded.add if "cache" in event.limits else self._bounded.discard)(job_id)
        if event.action in (Action.TERMINATE, Action.KILL):
            self.attempts[job_id].end_as(Ending.EVICTED, event.reason)
            self._ledger.save()
        elif event.action is not Action.RELEASE:
            self._held_back[job_id] = f"{HELD_BACK}: {event.reason}"

    def follow(self, snapshot: Snapshot) -> list[str]:
        """Returns the IDs of those that the snapshot does not show to be alive."""
        elapsed_s = snapshot.time_s - (self._followed_s or snapshot.time_s)
        self._followed_s = snapshot.time_s
        unseen = {job.path: job.id for job in self._table.running.values()}
        for c in snapshot.containers if unseen else ():
            if c.cgroup in unseen:
                attempt = self.attempts[unseen[c.cgroup]]
                attempt.peak_mem = max(attempt.peak_mem, c.used.mem or 0.0)
                if c.state in (State.THROTTLED, State.FROZEN):
                    attempt.held_back_s += elapsed_s
                if c.populated if c.tier is Tier.REVOCABLE else c.used.cpus:
                    del unseen[c.cgroup]
        return list(unseen.values())

    def measure(self, job_id: str) -> None:
        """Takes what only its cgroup knows, while there still is one."""
        attempt, job = self.attempts[job_id], self._table.running[job_id]
        cpu_s, out_of_memory = self._table.counters(job)
        attempt.cpu_s = max(attempt.cpu_s, cpu_s)
        if out_of_memory and job_id in self._bounded:
            attempt.end_as(Ending.EVICTED, "it grew too fast into page cache that services rely on")
        elif out_of_memory and attempt.ending is None:
            limit = "--mem was" if job.mem_limit is None else "this host can lend at most"
            attempt.reason = f"the kernel killed it for memory; {limit} {job.limit_mib:g} MiB"

    def reap(self, job_id: str) -> Job | None:
        """Returns the job if it was running, and has now ended."""
        if (job := self._table.running.get(job_id)) is None:
            return None
        self.measure(job_id)
        if not self._table.reap(job):
            return None
        self.attempts.pop(job_id).ended = time.time()
        self._held_back.pop(job_id, None)
        self._bounded.discard(job_id)
        self._ledger.save()
        return job

    def overlay(self, verdict: Verdict, snapshot: Snapshot) -> Verdict:
        """A cancellation replaces any limit short of a kill."""
        causes = {
            self._table.running[job_id].path: Cause("cancel", None, None, attempt.cancelled)
            for job_id, attempt in self.attempts.items()
            if attempt.cancelled
        }
        if not causes:
            return verdict
        endings = {
            c.key: Limits(causes[c.cgroup], grace_s=DRAIN_GRACE_S)
            for c in snapshot.containers
            if c.cgroup in causes
        }
        return overruled(verdict, endings)

    def _adopt(self, job: Job) -> None:
        """The last daemon died as it started this job, or kept no ledger."""
        now = time.time()
        if (attempt := self._ledger.latest(job.id)) is None or not attempt.waiting:
            attempt = Attempt(
                job=job.id,
                uid=uid_of(job.user),
                user=job.user,
                role=job.role,
                asked=Submission(),
                size=Quantity.of(job.resources),
                arrived=now,
                queued=now,
            )
            self._ledger.open.append(attempt)
        elif self._table.reap(job):  # its process had not been moved yet, and still waits
            return
        attempt.started, self.attempts[job.id] = now, attempt
