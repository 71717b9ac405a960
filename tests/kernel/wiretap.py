"""Hears each write and signal of an agent in this process, and judges it as it happens.

Comparing before and after a tick would miss a change that the same tick undid.
"""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from agentd.cgroups import oom
from agentd.cgroups.directory import Directory
from agentd.cgroups.knobs import Knob
from agentd.linux import pidfds
from tests.harness import limit_files


def oom_score(pid):
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())


class Wiretap(ExitStack):
    """Everything still reaches the kernel. Offences are noted, as the agent survives exceptions."""

    def __init__(self, estate, seen):
        super().__init__()
        self._estate, self._seen = estate, seen
        self.offences = []
        self.signalled = set()
        self._after(Knob, "write", lambda knob, value: self._wrote(*knob, value))
        self._after(Directory, "write", self._wrote)
        self._before(pidfds, "send_signal", self._signals)

    def _before(self, owner, name, listener):
        real = getattr(owner, name)

        def tapped(*arguments):
            listener(*arguments)
            real(*arguments)

        self.enter_context(mock.patch.object(owner, name, tapped))

    def _after(self, owner, name, listener):
        real = getattr(owner, name)

        def tapped(*arguments):
            real(*arguments)
            listener(*arguments)

        self.enter_context(mock.patch.object(owner, name, tapped))

    def _wrote(self, directory, name, value):
        path, file = self._estate.path_of(directory.path), Path(directory.path, name.split()[0])
        disk = "".join(re.findall(r"\d+:\d+ ", f"{name} {value}"))
        if name == "cgroup.kill":
            self._hit(self._estate.pids_within(path), name)
        if not self._estate.protected(path):
            self._seen[name] += 1
        elif self._is_original(file, disk, value):
            self._seen["original put back"] += 1
        elif self._estate.may_be_lowered(file):
            self._seen["a parent's weight"] += 1
        else:
            self.offences.append(f"wrote {value} to {name} of {path!r}")

    def _is_original(self, file, disk, value):
        """A file of I/O limits has a line for each disk, and each is put back by itself."""
        if file.name == oom.KNOB:
            return int(value) == oom_score("self")
        if (owners := self._estate.settings.get(file)) is None:
            return False
        now, then = (
            [line for line in text.splitlines() if line.startswith(disk)]
            for text in (limit_files.read(file), owners)
        )
        return now == then

    def _signals(self, fd, signum):
        self._hit([int(os.readlink(f"/proc/self/fd/{fd}").split("/")[2].split()[0])], signum.name)
        self._seen[signum.name] += 1

    def _hit(self, pids, means):
        self.signalled.update(pids)
        for pid in pids:
            if self._estate.protected(path := self._estate.homes[pid]):
                self.offences.append(f"{means} hit a process in {path!r}")
