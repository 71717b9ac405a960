"""Containers whose devices would not survive a call to systemd.

Setting any property makes systemd apply the unit's device policy again. That takes away what a
runtime's hook has let in behind its back, as NVIDIA's does with a GPU.
"""

import os
from contextlib import suppress

from agentd.cgroups.cgroup import Cgroup

USUAL = {
    *("console", "core", "fd", "full", "init", "mqueue", "null", "ptmx", "pts", "random", "shm"),
    *("stderr", "stdin", "stdout", "termination-log", "tty", "urandom", "zero"),
}
"""What a runtime puts in every container's /dev."""


def has_more_than_usual(container: Cgroup) -> bool:
    """So has one whose hooks may be yet to run: until then, it sees the host's /dev."""
    for pid in container.pids():
        with suppress(OSError), os.scandir(f"/proc/{pid}/root/dev") as entries:
            return any(entry.name not in USUAL for entry in entries)
    return True
