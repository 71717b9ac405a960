"""Each waiting attempt's place in the queue, and the processes that wait to become it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agentd.errors import SubletError
from agentd.jobs.attempts import Attempt
from agentd.jobs.caller import Caller
from agentd.jobs.messages import Progress
from agentd.jobs.queue import RETURN_S, Waiter
from agentd.jobs.table import Job


class Ticket:
    """`start` makes a process the job, or raises `SubletError`."""

    def __init__(self, attempt: Attempt, job: Job, start: Callable[[Caller], None]) -> None:
        self.attempt = attempt
        self.answer: Progress | None = None
        self._answered = asyncio.Event()
        self._callers: list[Caller] = []
        self._start = start
        self.waiter = Waiter(job, attempt.need, self._launch, ready=False)
        self.waiter.arrived, self.waiter.duration_s = attempt.arrived, attempt.expected_s
        if attempt.expected_s and not attempt.asked.duration_s:  # a guess must not strand a job
            since_s = time.monotonic() - max(0.0, time.time() - attempt.queued)
            self.waiter.insists_until_s = since_s + attempt.expected_s

    @property
    def attended(self) -> bool:
        return bool(self._callers)

    @contextmanager
    def attended_by(self, caller: Caller) -> Iterator[None]:
        self._callers.append(caller)
        self.waiter.ready = True
        try:
            yield
        finally:
            self._callers.remove(caller)
            if not self.attended:
                self.await_return()

    def await_return(self) -> None:
        """For a job whose connection has ended, as all do when the agent restarts or stalls."""
        self.waiter.ready, self.waiter.awaited_until_s = False, time.monotonic() + RETURN_S

    async def wait(self, timeout_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._answered.wait()

    def settle(self, answer: Progress) -> None:
        self.answer = self.answer or answer
        self._answered.set()

    def _launch(self) -> bool:
        try:
            self._start(self._callers[-1])
        except SubletError as error:
            self.settle(Progress("failed", self.attempt.job, str(error)))
            return False
        self.settle(Progress("started", self.attempt.job))
        return True
