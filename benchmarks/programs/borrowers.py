"""The work that runs beside the services, and how its progress is read."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

MIB = 2**20
FILES, FILE_MIB = 12, 256
"""Half as much again as the root has memory."""

HEAP = """import mmap, sys, time
heap = mmap.mmap(-1, int(sys.argv[1]) << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
time.sleep(3600)"""
FORKS = """import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
null = os.open(os.devnull, os.O_WRONLY)
while True:
    try:
        os.posix_spawnp("sleep", ["sleep", "3"], {})
        os.write(null, b".")
    except BlockingIOError:
        pass"""
FIO = (
    f"exec fio --name=data --thread --directory=$0 --nrfiles={FILES} --size={FILES * FILE_MIB}M "
    "--bs=1M --file_service_type=sequential --output=/dev/null"
)
FOR_EVER = "--time_based --runtime=1h"


def total(processes, read):
    figure = 0.0
    for process in processes:
        with suppress(psutil.Error):
            figure += read(process)
    return figure


class Borrower(NamedTuple):
    script: str
    """For the shell, with the folder of files as $0 and the MiB on offer as $1."""
    unit: str
    counter: Callable[[psutil.Process], float]
    """Its growth is the progress, unless the unit is no rate."""
    on_disk: bool = False


def _python(program):
    return f"exec '{sys.executable}' -IS -c '{program}' $1"


def _read_mib(process):
    return process.io_counters().read_chars / MIB


BORROWERS = {
    "xz": Borrower(
        "for _ in 1 2 3; do xz < /dev/urandom > /dev/null & done; wait",
        "cores",
        lambda process: sum(process.cpu_times()[:2]),
    ),
    "heap": Borrower(_python(HEAP), "MiB", lambda process: process.memory_info().rss / MIB),
    "scan": Borrower("while :; do cat $0/* > /dev/null; done", "MiB/s", _read_mib, on_disk=True),
    "direct": Borrower(
        f"{FIO} {FOR_EVER} --rw=randread --direct=1 --ioengine=libaio --iodepth=32",
        "MiB/s",
        lambda process: process.io_counters().read_bytes / MIB,
        on_disk=True,
    ),
    "buffered": Borrower(
        f"{FIO} {FOR_EVER} --rw=write",
        "MiB/s",
        lambda process: process.io_counters().write_chars / MIB,
        on_disk=True,
    ),
    "forks": Borrower(_python(FORKS), "forks/s", lambda process: process.io_counters().write_count),
}
MAKE_FILES = f"{FIO} --rw=write --direct=1"
