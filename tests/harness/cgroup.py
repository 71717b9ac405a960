"""One cgroup, with the same knobs on every layout. Shares no code with the daemon it checks."""

import contextlib
import errno
import os
import signal
import subprocess

from tests.harness.hierarchies import UNIFIED, V2_CONTROLLERS
from tests.harness.polling import eventually

__all__ = ["Cgroup"]

MIB = 2**20
PERIOD_US = 100_000
SHARES_PER_WEIGHT = 10.24
V1_NO_LIMIT = 2**62
JOIN = 'while [ "$1" != -- ]; do echo $$ > "$1" || exit; shift; done; shift; echo; exec "$@"'


class Cgroup:
    """Its limits are attributes that read and write the kernel's files; `None` is no limit."""

    def __init__(self, directories, path="", processes=None):
        self.directories = directories
        """By v1 controller, and "unified". Co-mounted controllers share a directory."""
        self.path = path
        """Relative to the sandbox, as the agent names it."""
        self.v2 = directories.keys() == {UNIFIED}
        self._processes = [] if processes is None else processes

    def __truediv__(self, path):
        directories = {name: directory / path for name, directory in self.directories.items()}
        return Cgroup(directories, f"{self.path}/{path}".lstrip("/"), self._processes)

    def make(self, path, *, cpus=None, mem_mib=None, weight=None, without=None):
        """Make a descendant, and its parents. `without` names a controller that it shall lack."""
        parent, _, name = path.rpartition("/")
        above = self.make(parent) if parent else self
        child = above / name
        if self.v2:
            wanted = set(above.read("cgroup.controllers").split()) & set(V2_CONTROLLERS)
            wanted -= {without} if above.path else {without, "cpuset"}  # the sandbox's choice
            above.write("cgroup.subtree_control", " ".join(f"+{name}" for name in wanted))
        lacking = child.directories.get(without)  # and with it whatever is mounted there too
        child.directories = {k: d for k, d in child.directories.items() if d != lacking}
        for directory in child.directories.values():
            directory.mkdir(exist_ok=True)
        for knob, value in {"cpus": cpus, "mem_mib": mem_mib, "weight": weight}.items():
            if value is not None:
                setattr(child, knob, value)
        return child

    def remove(self):
        """Kill whatever runs in this subtree, and remove it."""
        self.frozen = False  # from the top down: v1 holds a frozen process even from SIGKILL
        for name in self._children():
            (self / name).remove()
        eventually(self._try_remove)

    def start(self, *command, wait=True):
        """Run a command in here, and return its Popen once it has joined. `stdout` is a pipe.

        It is killed when the calling thread ends, so that a crashed test leaves no load behind.
        """
        files = {str(directory / "cgroup.procs") for directory in self.directories.values()}
        launcher = ["setpriv", "--pdeathsig=KILL", "sh", "-c", JOIN, "sh", *files, "--"]
        process = subprocess.Popen(
            [*launcher, *map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._processes.append(process)
        if wait and not process.stdout.readline():
            raise RuntimeError(f"{command[0]} could not join the cgroup {self.path}")
        return process

    def adopt(self, pid):
        """Move one of your own processes in. It is killed when the cgroup is removed."""
        for directory in self.directories.values():
            (directory / "cgroup.procs").write_text(str(pid))

    def read(self, name):
        return self._file(name).read_text().strip()

    def write(self, name, value):
        # Opened without O_CREAT, with which the kernel reports a missing file as EACCES.
        with self._file(name).open("r+") as file:
            file.write(str(value))

    @property
    def cpus(self):
        """The CPU quota, in cores."""
        if self.v2:
            quota, period = self.read("cpu.max").split()
        else:
            quota, period = self.read("cpu.cfs_quota_us"), self.read("cpu.cfs_period_us")
        return None if quota in ("max", "-1") else int(quota) / int(period)

    @cpus.setter
    def cpus(self, cores):
        quota_us = cores and round(cores * PERIOD_US)
        if self.v2:
            self.write("cpu.max", f"{quota_us or 'max'} {PERIOD_US}")
        else:
            self.write("cpu.cfs_period_us", PERIOD_US)
            self.write("cpu.cfs_quota_us", quota_us or -1)

    @property
    def weight(self):
        """The CPU weight on v2's scale: 1 to 10,000, and 100 by default."""
        if self.v2:
            return int(self.read("cpu.weight"))
        return max(1, round(int(self.read("cpu.shares")) / SHARES_PER_WEIGHT))

    @weight.setter
    def weight(self, weight):
        if self.v2:
            self.write("cpu.weight", weight)
        else:
            self.write("cpu.shares", round(weight * SHARES_PER_WEIGHT))

    @property
    def cores(self):
        """The CPUs that its cpusets leave it."""
        listed = self.read("cpuset.cpus.effective" if self.v2 else "cpuset.effective_cpus")
        spans = [[int(end) for end in span.split("-")] for span in listed.split(",")]
        return {cpu for span in spans for cpu in range(span[0], span[-1] + 1)}

    @cores.setter
    def cores(self, cpus):
        self.write("cpuset.cpus", ",".join(map(str, cpus)))

    @property
    def oom_kills(self):
        """By the kernel, of its own processes."""
        words = self.read("memory.events" if self.v2 else "memory.oom_control").split()
        return int(words[words.index("oom_kill") + 1])

    @property
    def mem_mib(self):
        """The hard memory limit."""
        limit = self.read("memory.max" if self.v2 else "memory.limit_in_bytes")
        return None if limit == "max" or int(limit) > V1_NO_LIMIT else int(limit) / MIB

    @mem_mib.setter
    def mem_mib(self, mib):
        name, unlimited = ("memory.max", "max") if self.v2 else ("memory.limit_in_bytes", -1)
        self.write(name, unlimited if mib is None else round(mib * MIB))

    @property
    def frozen(self):
        """Whether either freezer was told to stop it. A hybrid host has two."""
        return any(file.read_text().strip() != thawed for file, thawed, _ in self._freezers())

    @frozen.setter
    def frozen(self, stop):
        freezers = self._freezers()
        for file, thawed, frozen in freezers[:1] if stop else freezers:
            file.write_text(frozen if stop else thawed)

    @property
    def cpu_time_s(self):
        if self.v2:
            return int(self.read("cpu.stat").split()[1]) / 1e6
        return int(self.read("cpuacct.usage")) / 1e9

    @property
    def charged_mib(self):
        """All memory that the kernel charges to it, page cache included."""
        return int(self.read("memory.current" if self.v2 else "memory.usage_in_bytes")) / MIB

    @property
    def swapped_mib(self):
        if self.v2:
            return int(self.read("memory.swap.current")) / MIB
        counters = dict(map(str.split, self.read("memory.stat").splitlines()))
        return int(counters["total_swap"]) / MIB

    @property
    def mem_high_mib(self):
        """`memory.high`, or on v1 the soft limit, which new kernels take and then ignore."""
        limit = self.read("memory.high" if self.v2 else "memory.soft_limit_in_bytes")
        return None if limit == "max" or int(limit) > V1_NO_LIMIT else int(limit) / MIB

    @property
    def io_limits(self):
        """The kernel's lines for every limit on disk traffic."""
        v1 = [f"blkio.throttle.{w}_{u}_device" for w in ("read", "write") for u in ("bps", "iops")]
        return [
            line
            for name in (["io.max"] if self.v2 else v1)
            for line in self.read(name).splitlines()
        ]

    @property
    def pids(self):
        """Its own processes, in any hierarchy."""
        listings = ((directory / "cgroup.procs").read_text() for directory in self._existing())
        return {int(pid) for listing in listings for pid in listing.split()}

    def stalled_s(self, resource):
        """For how long some of it has waited for "cpu", "memory" or "io"."""
        some = (self.directories[UNIFIED] / f"{resource}.pressure").read_text().splitlines()[0]
        return int(some.rpartition("=")[2]) / 1e6

    def knobs(self):
        """Every setting that the agent might change, to compare before and after."""
        return {name: getattr(self, name) for name in ("cpus", "weight", "mem_mib", "frozen")} | {
            name: self.read(name)
            for name in ("cpu.idle", "memory.high", "memory.soft_limit_in_bytes", "io.weight")
            if (self.v2 or name.partition(".")[0] in self.directories) and self._file(name).exists()
        }

    def _file(self, name):
        controller = name.partition(".")[0]
        return self.directories[UNIFIED if self.v2 or controller == "cgroup" else controller] / name

    def _freezers(self):
        kinds = [
            ("freezer", "freezer.state", "THAWED", "FROZEN"),
            (UNIFIED, "cgroup.freeze", *"01"),
        ]
        return [
            (file, thawed, frozen)
            for hierarchy, name, thawed, frozen in kinds
            if hierarchy in self.directories
            and (file := self.directories[hierarchy] / name).exists()
        ]

    def _existing(self):
        return {directory for directory in self.directories.values() if directory.exists()}

    def _children(self):
        return {e.name for d in self._existing() for e in os.scandir(d) if e.is_dir()}

    def _try_remove(self):
        for directory in self._existing():
            pids = set(map(int, (directory / "cgroup.procs").read_text().split()))
            for pid in pids - {0}:  # 0 stands for a process in another PID namespace
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(FileNotFoundError, KeyError):  # it has no cpu controller
            self.cpus = None  # exiting takes CPU time
        for directory in self._existing():
            try:
                directory.rmdir()
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
        return not self._existing()
