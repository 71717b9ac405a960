"""Shares half of the process table out among borrowers, so that their forks fail first."""

import math
from collections.abc import Iterable

from agentd.cgroups import tasks
from agentd.cgroups.directory import Directory
from agentd.cgroups.layout import Layout
from agentd.discovery.cgroup_names import JOB_HOMES
from agentd.sampling.tracked import Tracked
from resources.snapshot import Tier

BORROWERS_SHARE = 0.5
"""Of what all other work leaves."""
AT_ONCE = 8
"""So many may take their whole shares in the same instant. Smaller ones would fail honest work."""
LEAST_TASKS = 16
DRIFT = 0.125
"""Of a share. A smaller change is not worth a write."""
HOME = JOB_HOMES[Tier.REVOCABLE]


class TaskShares:
    """Each may have what it has, and a share of the rest. The jobs count as one."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._taken = -math.inf
        self.bounds: dict[str, tuple[Directory, int]] = {}
        """By path: where the bound goes, and what it is."""

    def follow(self, revocable: Iterable[Tracked], *, surveyed: bool) -> None:
        paths = {HOME if each.parent == HOME else each.cgroup.path for each in revocable}
        if not paths:
            self.bounds = {}
            return
        size, taken = min(tasks.tables(self._layout), key=lambda table: table.size - table.taken)
        if not surveyed and abs(taken - self._taken) < DRIFT * size / AT_ONCE / 4:
            return
        self._taken, before, self.bounds = taken, self.bounds, {}
        found = {path: each for path in paths if (each := tasks.directory_of(self._layout, path))}
        counts = {path: tasks.count(directory) for path, directory in found.items()}
        borrowed = sum(counts.values())
        spare = BORROWERS_SHARE * (size - taken + borrowed) - borrowed
        share = max(0.0, spare) / min(AT_ONCE, len(paths))
        for path, directory in found.items():
            most = max(LEAST_TASKS, counts[path] + int(share))
            last = before.get(path)
            close = last and last[0] == directory and abs(last[1] - most) <= DRIFT * share
            self.bounds[path] = last if last and close else (directory, most)
