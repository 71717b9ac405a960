"""Whether a new sample could change a decision, told from a few counters."""

import select

from agentd.cgroups.probe import any_has_run
from agentd.sampling.host import Host
from agentd.sampling.tracked import Tracked
from resources.snapshot import Use

CPU_SHARE, MEMORY_SHARE = 0.02, 0.005
"""Of the capacity: by how much the host's use may have moved."""


def no_news(tree_changes: int) -> bool:
    poll = select.poll()
    if tree_changes >= 0:
        poll.register(tree_changes, select.POLLIN)
    return tree_changes >= 0 and not poll.poll(0)


def borrowers_sleep(revocable: list[Tracked]) -> bool:
    """Then they harm nobody. One that is owed a notice needs every sample, to see it coming."""
    return not (any(t.rule.notice for t in revocable) or any_has_run([t.probe for t in revocable]))


def uses_as_much(host: Host, before: Use) -> bool:
    cpus, mib = host.probe.cpus_since_rates(), host.memory_mib()
    if cpus is None or mib is None or host.probe.cpus is None or before.mem is None:
        return False
    return (
        abs(cpus - host.probe.cpus) < CPU_SHARE * host.size.cpus
        and abs(mib - before.mem) < MEMORY_SHARE * host.size.mem
    )
