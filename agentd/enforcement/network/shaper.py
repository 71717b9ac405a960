"""One pass of making the link and the marks agree with the revocable containers. It blocks."""

from collections.abc import Mapping
from contextlib import suppress

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import UNIFIED, Layout
from agentd.config import Config, Network
from agentd.enforcement.knobs.failures import some_of
from agentd.enforcement.network.htb import REVOCABLE
from agentd.enforcement.network.journals import link_journal, marks_journal
from agentd.enforcement.network.link import Link, namespace_of
from agentd.enforcement.network.marks import Marks
from agentd.errors import Faults, SubletError

LAUNCH_S = 3.0


class Shaper:
    def __init__(self, config: Config, faults: Faults) -> None:
        self._link = Link(link_journal(config, faults))
        self._marks = Marks(marks_journal(config, faults), config.cgroup_root, REVOCABLE)
        self._has_v2_tree = UNIFIED in Layout.find(config.cgroup_root).roots
        self._insiders: set[int] = set()
        faults.report("shaping elsewhere", "; ".join(self._link.out_of_reach()) or None)

    def shape(self, network: Network, revocable: Mapping[str, Cgroup]) -> list[str]:
        """Returns a warning for each kind of container that escapes. `revocable` is by name.

        Raises `SubletError` if the link is not to be had, and `OSError` if the kernel refuses.
        """
        if not (self._has_v2_tree or self._marks.root):
            raise SubletError("telling traffic apart needs a cgroup v2 tree or net_cls mounted")
        inodes, tops, unknown = set(), set(), []
        for name, cgroup in revocable.items():
            # v2 is preferred: before Linux 5.15, any class ID turns off v2 matching host-wide.
            if unified := cgroup.directories.get(UNIFIED):
                inodes.add(unified.inode)
            elif top := self._marks.directory_of(cgroup):
                tops.add(top)
            else:
                unknown.append(name)
        self._link.shape(network, frozenset(inodes))
        self._marks.converge(tops)
        escapes = {
            "no v2 cgroup, and no net_cls cgroup whose class ID is free": unknown,
            "a network namespace other than the agent's": self._outsiders(revocable),
        }
        return [
            f"egress of {some_of(names)} may pass as guaranteed: {cause}"
            for cause, names in escapes.items()
            if names
        ]

    def undo(self) -> list[str]:
        """Returns a line for each thing that it put back. Raises `OSError`."""
        return self._link.release() + self._marks.converge(())

    def _outsiders(self, revocable: Mapping[str, Cgroup]) -> list[str]:
        """A packet that is routed out of a namespace has lost its socket, and so its cgroup.

        A container seen in our namespace is not looked at again, once its launcher has had time
        to leave.
        """
        own, outsiders = namespace_of(), []
        self._insiders &= {cgroup.inode for cgroup in revocable.values()}
        for name, cgroup in revocable.items():
            if cgroup.inode not in self._insiders:
                with suppress(OSError, StopIteration):
                    if namespace_of(next(cgroup.roster().pids())) != own:
                        outsiders.append(name)
                    elif cgroup.age_s() > LAUNCH_S:
                        self._insiders.add(cgroup.inode)
        return outsiders
