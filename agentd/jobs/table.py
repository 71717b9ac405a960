"""The jobs that run on this host. They outlive the daemon, and so does this record of them."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import Layout
from agentd.config import Workload
from agentd.discovery.cgroup_names import JOB_HOMES
from agentd.errors import Faults, SubletError
from agentd.jobs import cgroups
from agentd.jobs.messages import JobId
from agentd.linux.journal_file import JournalFile
from resources import Resources, validate_role
from resources.snapshot import Snapshot, Tier

log = logging.getLogger(__name__)

LOSS = "running jobs may go by their limits alone"


class Job(Struct, frozen=True):
    id: JobId
    user: str
    framework: str
    role: str
    resources_json: list[dict[str, Any]]
    grant: str | None = None
    notice: str = "SIGTERM"
    mem_limit: float | None = None
    """In MiB, for a job that may grow beyond its resources."""

    def __post_init__(self) -> None:
        validate_role(self.role)
        self.rule()

    def rule(self) -> Workload:
        return Workload(
            match=self.path,
            tier=self.tier,
            resources=self.resources,
            freeze=True,
            notice=self.notice,
        )

    @property
    def resources(self) -> Resources:
        return Resources.from_json(self.resources_json)

    @property
    def limit_mib(self) -> float:
        return self.mem_limit or self.resources.scalar("mem")

    @property
    def tier(self) -> Tier:
        revocable = any("revocable" in resource for resource in self.resources_json)
        return Tier.REVOCABLE if revocable else Tier.GUARANTEED

    @property
    def path(self) -> str:
        return f"{JOB_HOMES[self.tier]}/{self.id}"


class JobTable:
    def __init__(self, layout: Layout, journal: Path | None, faults: Faults) -> None:
        """Without a journal it holds no jobs, and is not to start any."""
        self._layout = layout.for_moving()
        self._file = JournalFile(journal, Job, faults, LOSS) if journal else None
        self.running: dict[str, Job] = {}
        self.rules: dict[str, Workload] = {}
        """By cgroup path, for discovery."""
        for job in self._file.reserve() if self._file else ():
            self._add(job)

    def start(self, job: Job, pid: int) -> None:
        """Recorded first: after a crash at any point, the next daemon finds or reaps it."""
        self._add(job)
        step = "record the job beside the socket"
        try:
            self._save()
            step = "make the job's cgroup"
            cgroups.admit(cgroups.make(self._layout, job.path, job.limit_mib), pid)
        except BaseException as error:
            self.reap(job)
            if isinstance(error, OSError):
                raise SubletError(f"cannot {step}: {error}") from None
            raise
        log.info("started %s for %s: %s", job.path, job.user, job.resources)

    def holds(self, job_id: str, pid: int) -> bool:
        return job_id in self.running and self.running[job_id].path in self._layout.cgroups_of(pid)

    def admit_again(self, job_id: str, pid: int) -> bool:
        """A crash may have left it in only some hierarchies. Returns whether it is now in all."""
        with suppress(OSError):
            if self.holds(job_id, pid):
                cgroups.admit(Cgroup.at(self._layout, self.running[job_id].path), pid)
                return True
        return False

    def counters(self, job: Job) -> tuple[float, bool]:
        """Its CPU seconds, and whether the kernel has killed in it for memory."""
        if not (cgroup := Cgroup.at(self._layout, job.path)).directories:
            return 0.0, False
        return cgroups.cpu_seconds(cgroup), cgroups.ran_out_of_memory(cgroup)

    def reap(self, job: Job) -> bool:
        """If nothing of a job runs, forget it and remove its cgroup. Returns whether it did."""
        if not self._remove_if_empty(job.path):
            return False
        del self.running[job.id], self.rules[job.path]
        self._leave(JOB_HOMES[job.tier])
        with suppress(OSError):  # a stale entry does no harm: its cgroup is gone
            self._save()
        return True

    def sweep(self, snapshot: Snapshot) -> None:
        """A job whose record was lost, as in a purge, would hold its slack for ever."""
        homes = tuple(f"{home}/" for home in JOB_HOMES.values())
        for path in (c.cgroup or "" for c in snapshot.containers) if self._file else ():
            if path.startswith(homes) and path not in self.rules and self._remove_if_empty(path):
                self._leave(path.partition("/")[0])

    def _remove_if_empty(self, path: str) -> bool:
        cgroup = Cgroup.at(self._layout, path)
        return not cgroup.directories or (not cgroup.populated() and cgroups.remove(cgroup))

    def _leave(self, path: str) -> None:
        """The parent of the jobs goes with the last of them."""
        if not any(job.startswith(f"{path}/") for job in self.rules):
            home = Cgroup.at(self._layout, path)
            if not home.children():
                cgroups.remove(home)

    def _save(self) -> None:
        if self._file:
            self._file.save(self.running.values())

    def _add(self, job: Job) -> None:
        self.running[job.id] = job
        self.rules[job.path] = job.rule()
