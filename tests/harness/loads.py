"""Work to put in a cgroup. Each call returns a Popen whose load is in place until it is killed."""

import signal
import sys
from pathlib import Path

from tests.harness.polling import eventually

# Without site packages, Python starts in a few milliseconds and takes about 3 MiB.
PROGRAM = (sys.executable, "-I", "-S", Path(__file__).with_name("load_program.py"))


def sleep(cgroup):
    """Occupy the cgroup and use nothing."""
    return _started(cgroup.start("sleep", "infinity"))


def spin(cgroup):
    """Use all of one core that it can get."""
    return _started(cgroup.start("sh", "-c", "while :; do :; done"))


def burn(cgroup, cpus):
    """Use this many cores, measured by CPU time, so that competition does not lower it."""
    return _ready(cgroup.start(*PROGRAM, "burn", cpus))


def hold(cgroup, mib):
    """Hold anonymous memory."""
    return _ready(cgroup.start(*PROGRAM, "hold", mib))


def grow(cgroup, mib, mib_per_s):
    """Take anonymous memory at a steady rate, up to `mib`. Returns as the growth begins."""
    return _ready(cgroup.start(*PROGRAM, "grow", mib, mib_per_s))


def surge(cgroup, mib, workers):
    """Take anonymous memory at full speed, in several processes. Returns as the growth begins."""
    return _ready(cgroup.start(*PROGRAM, "surge", mib, workers))


def read_twice(cgroup, mib):
    """Leave a file in the active page cache, and never read it again."""
    return _ready(cgroup.start(*PROGRAM, "read_twice", mib))


def read_at_random(cgroup, mib):
    """Serve a file from the page cache, at about 100 MiB/s while it is there."""
    return _ready(cgroup.start(*PROGRAM, "read_at_random", mib))


def rewrite(cgroup, mib):
    """Write a file through the page cache, over and over."""
    return _ready(cgroup.start(*PROGRAM, "rewrite", mib))


def commit(cgroup):
    """Make one small synchronous write after another."""
    return _ready(cgroup.start(*PROGRAM, "commit"))


def fork_until_refused(cgroup):
    """Only beneath a `pids.max`. Returns once a fork has failed."""
    return _ready(cgroup.start(*PROGRAM, "fork_until_refused"))


def fill_page_cache(cgroup, mib):
    """Read a file into clean page cache. /var/tmp must be on a disk.

    Some hosts trim page cache as it is filled, so the file is read again until it is there.
    """
    least_mib = cgroup.charged_mib + 0.9 * mib
    reader = _ready(cgroup.start(*PROGRAM, "fill_page_cache", mib))
    eventually(lambda: cgroup.charged_mib > least_mib or reader.send_signal(signal.SIGUSR1))
    return reader


def fill_tmpfs(cgroup, mib):
    """Write a file to /dev/shm, without mapping it."""
    return _ready(cgroup.start(*PROGRAM, "fill_tmpfs", mib))


def fill_pipes(cgroup, mib):
    """Hold kernel memory, which only its exit frees. It hangs if /var/tmp is frozen."""
    return _ready(cgroup.start(*PROGRAM, "fill_pipes", mib))


def reread(cgroup, mib):
    """Read a file through the page cache, over and over. It stalls if the file does not fit."""
    return _ready(cgroup.start(*PROGRAM, "reread", mib))


def read_disk(cgroup):
    """Read from the disk under /var/tmp, past the page cache, at up to 500 MiB/s."""
    return _ready(cgroup.start(*PROGRAM, "read_disk"))


def threads(cgroup, count):
    """Sleep in many threads, each of which needs CPU time to exit."""
    return _ready(cgroup.start(*PROGRAM, "threads", count))


def hop(cgroup, chains, span_s):
    """Each chain forks and exits as fast as it can, so that any list of PIDs is out of date."""
    return _ready(cgroup.start(*PROGRAM, "hop", chains, span_s))


def ignore_sigterm(cgroup):
    """Sleep until SIGKILL."""
    return _ready(cgroup.start("sh", "-c", "trap '' TERM; echo; exec sleep infinity"))


def _ready(process):
    if not process.stdout.readline():
        raise RuntimeError(f"the load ended with status {process.wait()} before it was in place")
    return _started(process)


def _started(process):
    process.stdout.close()  # thousands of loads must not hold thousands of descriptors
    return process
