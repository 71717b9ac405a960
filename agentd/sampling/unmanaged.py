"""CPU use outside containers, in an interval in which cgroups came or went.

It is usually the root's use less the containers'. But a cgroup's counter goes with it, and a
newcomer has no rate, so their use would be left in that difference. For such an interval the
unmanaged use is added up from its parts instead: the cgroups beside the containers, and the
processes that sit directly in a cgroup above them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from time import monotonic

from agentd.cgroups import meters
from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import lineage
from agentd.cgroups.probe import Gauge, Probe
from agentd.discovery.survey import Survey
from agentd.sampling.tracked import Tracked

MOST_NEIGHBOURS = 128
"""Each takes a descriptor. Any more count with their parent's own processes."""


class _Counter:
    def __init__(self, cgroup: Cgroup) -> None:
        self.cgroup = cgroup
        self.gauge = Gauge(meters.CPU_TIME)
        self.cpus: float | None = None


@dataclass
class _Parent:
    counter: _Counter
    children: list[_Counter | Probe]
    own_cpus: float | None
    """Of the processes directly in it, when its children were last all accounted for."""
    measured_children: int = -1


class Unmanaged:
    def __init__(self) -> None:
        self._counters: dict[str, _Counter] = {}
        self._parents: dict[str, _Parent] = {}
        self._neighbours: list[_Counter] = []
        self._read_at_s = 0.0

    def close(self) -> None:
        for counter in self._counters.values():
            counter.gauge.close()

    def follow(self, survey: Survey, containers: Mapping[str, Tracked]) -> None:
        """A parent stays one while it exists, since its next container may be gone unseen."""
        above = {*survey.parents, *self._parents, *(p.rpartition("/")[0] for p in containers)}
        above = {path for each in above for path in lineage(each)}
        earlier, self._counters = self._counters, {}
        known, self._parents, self._neighbours = self._parents, {}, []
        pending = [self._counter(survey.root, earlier)]
        for counter in pending:
            children: list[_Counter | Probe] = []
            for child in survey.children(counter.cgroup):
                if tracked := containers.get(child.path):
                    children.append(tracked.probe)
                elif child.path in above or len(self._neighbours) < MOST_NEIGHBOURS:
                    children.append(found := self._counter(child, earlier))
                    (pending if child.path in above else self._neighbours).append(found)
            parent = known.get(counter.cgroup.path)
            if parent is None or parent.counter is not counter:
                parent = _Parent(counter, [], None if _has_processes(counter.cgroup) else 0.0)
            parent.children = children
            self._parents[counter.cgroup.path] = parent
        for counter in earlier.values():
            counter.gauge.close()

    @property
    def neighbours(self) -> list[Cgroup]:
        """The outermost cgroups that hold no container, and are in none."""
        return [each.cgroup for each in self._neighbours]

    def pids(self) -> Iterator[int]:
        for parent in self._parents.values():
            if (cgroup := parent.counter.cgroup).directories:
                yield from filter(
                    None, map(int, (cgroup.roster().read("cgroup.procs") or "").split())
                )
        for cgroup in self.neighbours:
            yield from cgroup.roster().pids()

    def cpus(self, stirred: set[str]) -> float | None:
        """Call it with each reading of rates. `None` if nothing came or went since the last.

        `stirred` has the paths of the cgroups that have gained or lost a child meanwhile.
        """
        now_s = monotonic()
        elapsed_s, self._read_at_s = now_s - self._read_at_s, now_s
        for counter in self._counters.values():
            counter.cpus = counter.gauge.rate(counter.gauge.fetch(), elapsed_s)
        total, settled = sum(each.cpus or 0.0 for each in self._neighbours), True
        for path, parent in self._parents.items():
            rates = [cpus for child in parent.children if (cpus := child.cpus) is not None]
            steady = path not in stirred and len(rates) == parent.measured_children
            parent.measured_children, settled = len(rates), settled and steady
            if parent.counter.cpus is not None:
                rest = max(0.0, parent.counter.cpus - sum(rates))
                if steady or parent.own_cpus is None:
                    parent.own_cpus = rest
                total += min(rest, parent.own_cpus)
        root = self._parents.get("")
        return None if settled or root is None or root.counter.cpus is None else total

    def _counter(self, cgroup: Cgroup, earlier: dict[str, _Counter]) -> _Counter:
        same = cgroup.path in earlier and cgroup.continues(earlier[cgroup.path].cgroup)
        counter = self._counters[cgroup.path] = (
            earlier.pop(cgroup.path) if same else _Counter(cgroup)
        )
        counter.cgroup = cgroup
        counter.gauge.attach(cgroup)
        return counter


def _has_processes(cgroup: Cgroup) -> bool:
    return any(directory.read("cgroup.procs") for directory in cgroup.distinct_directories())
