"""Looking after jobs that were submitted earlier."""

import math
import os
import stat
import sys
import time
from typing import BinaryIO
from urllib.parse import quote

from agentd.client import BrokenOffError, Client, NoAgentError
from agentd.errors import SubletError
from agentd.jobs.messages import JobView
from agentd.render.output import remark
from agentd.text import printable

LOOK_EVERY_S = 0.25
RESTART_S = 5.0
CHUNK_BYTES = 1 << 16


class JobClient:
    def __init__(self, client: Client) -> None:
        self._client = client

    def all(self, *, ended: bool) -> list[JobView]:
        return self._client.get("/v1/jobs?all" if ended else "/v1/jobs", list[JobView])

    def find(self, job: str, patience_s: float = RESTART_S) -> JobView:
        """A job outlasts a restart of the agent, and so should a script that asks about it."""
        route = f"/v1/jobs?job={quote(os.fsencode(job), safe='')}"
        gives_up_s = time.monotonic() + patience_s
        while True:
            try:
                return self._client.get(route, list[JobView])[0]
            except (NoAgentError, BrokenOffError):
                if time.monotonic() >= gives_up_s:
                    raise
            time.sleep(LOOK_EVERY_S)

    def wait(self, jobs: list[str]) -> int:
        """Returns the exit status of the first that failed, in the order given."""
        statuses = []
        for job in [self.find(each) for each in jobs]:
            while not _has_ended(job):
                job = self._later(job)
            statuses.append(1 if job.exit_status is None else job.exit_status)
            if statuses[-1]:
                why = job.reason or f"its exit status is {job.exit_status}"
                remark(f"{job.name or job.id}: {job.state.replace('_', ' ')}: {why}")
        return next(filter(None, statuses), 0)

    def cancel(self, jobs: list[str]) -> int:
        """One that cannot be cancelled does not spare the others. Returns the exit status."""
        status = 0
        for job in jobs:
            try:
                self._client.post(f"/v1/jobs/{self.find(job).id}/cancel", JobView)
            except SubletError as error:
                remark(str(error))
                status = 1
        return status

    def print_log(self, name: str, *, follow: bool) -> None:
        job = self.find(name)
        if os.geteuid() not in (0, job.uid):
            raise SubletError(f"the job {job.id} belongs to {job.user}")
        if job.log is None:
            raise SubletError(f"the job {job.id} was not detached, so its output went elsewhere")
        with _open_log(job.log, job.uid) as log:
            while True:
                _copy(log, as_text=job.uid != os.geteuid() and sys.stdout.isatty())
                if not follow or job.state not in ("waiting", "running"):
                    return
                job = self._later(job)

    def _later(self, job: JobView) -> JobView:
        time.sleep(LOOK_EVERY_S)
        try:
            return self.find(job.id)
        except (NoAgentError, BrokenOffError) as error:
            remark(f"waiting: {error}")
            return self.find(job.id, math.inf)


def _has_ended(job: JobView) -> bool:
    """Processes that its command left behind keep it running, but would not keep `run`."""
    return job.exit_status is not None or job.state not in ("waiting", "running")


def _open_log(path: str, uid: int) -> BinaryIO:
    """The path is its user's word, so root must not be led to some other file."""
    found = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if not stat.S_ISREG((status := os.fstat(found)).st_mode) or status.st_uid != uid:
            raise SubletError(f"{path} is not a file of the job's user")
        return open(f"/proc/self/fd/{found}", "rb")
    finally:
        os.close(found)


def _copy(log: BinaryIO, *, as_text: bool) -> None:
    """Another user's output must not steer root's terminal."""
    while data := log.read(CHUNK_BYTES):
        if as_text:
            data = "\n".join(map(printable, data.decode(errors="replace").split("\n"))).encode()
        sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
