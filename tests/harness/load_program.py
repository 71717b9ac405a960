"""The process behind `loads`: `load_program.py KIND NUMBER...` prints a line once it is in place.

Its files have no name, so they vanish with it.
"""

import contextlib
import fcntl
import math
import mmap
import os
import signal
import sys
import threading
import time

MIB = 2**20
STEP_MIB = 4
MAX_DEBT_S = 0.1
DISK_FILE_MIB = 8


def burn(cpus):
    workers, leader = math.ceil(cpus), os.getpid()
    if all(os.fork() for _ in range(workers - 1)):
        ready()
    owed_s, wall_s, cpu_s = 0.0, time.monotonic(), time.process_time()
    while leader in (os.getpid(), os.getppid()):
        was_wall_s, was_cpu_s = wall_s, cpu_s
        wall_s, cpu_s = time.monotonic(), time.process_time()
        owed_s += (wall_s - was_wall_s) * cpus / workers - (cpu_s - was_cpu_s)
        owed_s = min(owed_s, MAX_DEBT_S)  # or a throttle would be followed by a long burst
        if owed_s < 0:
            time.sleep(0.01)


def hold(mib):
    with touched(mib):
        ready()
        rest()


def grow(mib, mib_per_s):
    ready()
    held, start_s = [], time.monotonic()
    while (size_mib := len(held) * STEP_MIB) < mib:
        time.sleep(max(0, start_s + size_mib / mib_per_s - time.monotonic()))
        held.append(touched(STEP_MIB))
    rest()


def surge(mib, workers):
    ready()
    all(os.fork() for _ in range(int(workers) - 1))
    held = [touched(1) for _ in range(int(mib / workers))]
    while held:
        rest()


def read_twice(mib):
    file = hole(mib)
    for _ in range(2):
        read_through(file)
    ready()
    rest()


def read_at_random(mib):
    """From a file that is really on the disk, as a database does."""
    import random  # which would make every load larger

    file, block = os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR, 0o600), bytes(MIB)
    for _ in range(int(mib)):
        os.write(file, block)
    os.fdatasync(file)
    for _ in range(2):
        read_through(file)
    ready()
    while True:
        os.pread(file, 1 << 16, random.randrange(int(mib) * 16) << 16)
        time.sleep(0.0005)


def rewrite(mib):
    file, block = os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR, 0o600), bytes(MIB)
    ready()
    while True:
        for number in range(int(mib)):
            os.pwrite(file, block, number * MIB)


def commit():
    file = os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR | os.O_DSYNC, 0o600)
    ready()
    while True:
        os.pwrite(file, bytes(4096), 0)


def fork_until_refused():
    with contextlib.suppress(BlockingIOError):
        while True:
            os.posix_spawnp("sleep", ["sleep", "infinity"], {})
    ready()
    rest()


def fill_page_cache(mib):
    file = hole(mib)
    signal.signal(signal.SIGUSR1, lambda *_: read_through(file))
    read_through(file)
    ready()
    rest()


def reread(mib):
    file = hole(mib)
    ready()
    while True:
        read_through(file)


def read_disk():
    file, block = os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR | os.O_DIRECT, 0o600), touched(1)
    for _ in range(DISK_FILE_MIB):
        os.write(file, block)
    ready()
    while True:
        for mib in range(DISK_FILE_MIB):
            os.preadv(file, [block], mib * MIB)
            time.sleep(0.002)


def threads(count):
    for _ in range(int(count)):
        threading.Thread(target=rest).start()
    ready()


def hop(chains, span_s):
    end_s = time.monotonic() + span_s
    if all(os.fork() for _ in range(int(chains))):
        ready()
        rest()
    while time.monotonic() < end_s and not os.fork():
        pass
    os._exit(0)


def fill_tmpfs(mib):
    file = os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR, 0o600)
    os.posix_fallocate(file, 0, int(mib) * MIB)
    ready()
    rest()


def fill_pipes(mib):
    for _ in range(int(mib)):
        _, end = os.pipe()
        fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, MIB)
        os.write(end, bytes(MIB))
    ready()
    while True:
        os.close(os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR, 0o600))
        time.sleep(0.05)


def hole(mib):
    """Reading it fills the page cache, and costs no I/O."""
    file = os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR, 0o600)
    os.ftruncate(file, int(mib) * MIB)
    return file


def read_through(file):
    os.lseek(file, 0, os.SEEK_SET)
    while os.read(file, MIB):
        pass


def touched(mib):
    return mmap.mmap(-1, int(mib) * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def ready():
    os.write(1, b"\n")


def rest():
    while True:
        time.sleep(3600)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(float, sys.argv[2:]))
