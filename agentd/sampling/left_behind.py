"""The memory that revocable work has left behind, in a tmpfs or as shared memory."""

from collections import defaultdict
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

from agentd.cgroups.directory import Directory
from agentd.cgroups.memory import Memory
from agentd.cgroups.shared_memory import orphaned_mib
from agentd.sampling.tracked import NOTABLE_MIB, Tracked


class _Holder(NamedTuple):
    name: str
    memory: Memory
    mib: float
    ended: bool


class _Remains(NamedTuple):
    """Of a removed cgroup. They show only in the figures of its nearest ancestor."""

    holder: _Holder
    ancestor: Memory
    others_mib: float
    """What else had lost its cgroup there."""


class LeftBehind:
    def __init__(self) -> None:
        self._present: dict[str, _Holder] = {}
        self._removed: list[_Remains] = []

    def mib(self) -> dict[str, float]:
        """By the name of the container that left it."""
        left: dict[str, float] = defaultdict(float)
        for holders in (self._present.values(), (each.holder for each in self._removed)):
            for holder in (each for each in holders if each.ended):
                left[holder.name] += holder.mib
        return dict(left)

    def follow(self, revocable: list[Tracked]) -> None:
        homeless = [h for h in self._present.values() if not h.memory.directory.in_place()]
        homeless += [r.holder for r in self._removed if not r.ancestor.directory.in_place()]
        self._removed = [r for r in self._removed if r.ancestor.directory.in_place()]
        orphaned = cache(orphaned_mib)
        for holder in homeless:
            ancestor = _nearest_ancestor(holder.memory)
            known = (r.holder for r in self._removed if r.ancestor == ancestor)
            others_mib = orphaned(ancestor) - sum(h.mib for h in (*known, *homeless))
            self._removed.insert(
                0, _Remains(holder._replace(ended=True), ancestor, max(0.0, others_mib))
            )
        earlier, self._removed = self._removed, []
        claimed: dict[Memory, float] = defaultdict(float)
        for holder, ancestor, others_mib in earlier:
            mib = min(holder.mib, orphaned(ancestor) - others_mib - claimed[ancestor])
            if mib >= NOTABLE_MIB:
                self._removed.append(_Remains(holder._replace(mib=mib), ancestor, others_mib))
                claimed[ancestor] += mib
        self._present = {
            t.key: _Holder(t.id, memory, t.kept_mib, not t.populated)
            for t in revocable
            if t.kept_mib >= NOTABLE_MIB and (memory := Memory.of(t.cgroup))
        }


def _nearest_ancestor(removed: Memory) -> Memory:
    """A parent may go with its last child, as that of the jobs does."""
    above = (Directory.at(str(path)) for path in PurePath(removed.directory.path).parents)
    return Memory(next(filter(None, above)), removed.v1)
