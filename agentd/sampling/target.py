"""What enforcement may know of a revocable container's cgroup."""

from signal import Signals
from typing import NamedTuple

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.directory import Directory


class Target(NamedTuple):
    key: str
    name: str
    """Its cgroup's path, as text."""
    cgroup: Cgroup
    shelters: bool = False
    """Whether v1 has one of its processes in a guaranteed container, in another hierarchy."""
    mem_max: float | None = None
    """A hard limit in MiB that its owner leaves to Sublet to set."""
    is_group: bool = False
    """Whether its child cgroups are containers, each with an OOM score of its own."""
    makes_quotas_within: bool = False
    """Whether its owner may at any moment make a child cgroup with a CPU quota of its own."""
    owner_kills: bool = False
    """Whether even a kill is left to its owner, for as long as there is time."""
    notice: Signals = Signals.SIGTERM
    """What begins its grace."""
    most_tasks: tuple[Directory, int] | None = None
    """Its share of the process table, and where that is set."""
