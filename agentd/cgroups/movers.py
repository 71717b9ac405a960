"""Keeps a parent's `memory.stat` up to date without asking all of its children.

Reading the `memory.stat` of a cgroup that is growing makes the kernel count for its parents again
(see `memory.py`), as far up as the first that is itself out of date. So it is enough to read the
few leaves whose charge has changed the most, and each cgroup between them and the parent.
"""

from time import monotonic

from agentd.cgroups.memory import TOLERANCE_BYTES, Glance, Memory

MOST = 8
REST_FACTOR = 3
"""A search is followed by a rest that is this many times as long."""


class Movers:
    def __init__(self, parent: Memory) -> None:
        self._parent = parent
        self._movers: list[Memory] = []
        self._charges: dict[Memory, int] = {}
        self._rest_until_s = 0.0

    def glance(self, *, stirring: bool) -> Glance | None:
        found = self._stirred() if stirring else self._parent.glance()
        if found is None or monotonic() < self._rest_until_s:
            return found
        total = found.charged + found.kernel
        moved = abs(total - self._charges.get(self._parent, 0)) > TOLERANCE_BYTES
        if moved and (not found.current or (stirring and not self._charges)):
            self._search(total)
            return self._stirred()
        return found

    def _stirred(self) -> Glance | None:
        for mover in self._movers:
            mover.directory.read("memory.stat")
        return self._parent.glance()

    def _search(self, total: int) -> None:
        """Follows the largest changes down to the leaves."""
        began_s, before = monotonic(), self._charges
        charges = self._charges = {self._parent: total}
        unvisited: list[tuple[Memory, ...]] = [(self._parent,)]  # each with its ancestors
        branches: list[tuple[Memory, ...]] = []
        while unvisited and len(branches) < MOST:
            if children := (branch := unvisited.pop())[0].children():
                charges.update({child: child.charged_bytes() or 0 for child in children})
                unvisited += [(child, *branch) for child in children]
                unvisited.sort(
                    key=lambda b: (abs(charges[b[0]] - before.get(b[0], 0)), charges[b[0]])
                )
            else:
                branches.append(branch)
        movers = {each for branch in branches for each in branch[:-1]}
        self._movers = sorted(movers, key=lambda m: -len(m.directory.path))  # children first
        self._rest_until_s = (now_s := monotonic()) + REST_FACTOR * (now_s - began_s)
