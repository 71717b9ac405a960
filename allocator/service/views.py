"""The master's answers, as JSON documents."""

from collections.abc import Iterable

from allocator.service.master import Master
from allocator.service.messages import AgentState, Amounts, ClusterState, FrameworkState
from allocator.service.records import Event, Holding, Host
from resources import Resources

Document = dict[str, object]


def holding(master: Master, held: Holding) -> Document:
    """An offer or a grant, in the shape of Mesos's `Offer`."""
    framework_id, role, agent_id, resources = held.share
    return {
        "id": {"value": held.id},
        "framework_id": {"value": framework_id},
        "agent_id": {"value": agent_id},
        "hostname": master.hosts[agent_id].report.hostname,
        "allocation_info": {"role": role},
        "resources": resources.allocate(role).to_json(),
    }


def news(master: Master, cursor: int, events: list[Event]) -> Document:
    def ended(kind: str) -> list[Document]:
        return [{"id": e.holding.id, "reason": e.reason} for e in events if e.kind == kind]

    return {
        "cursor": cursor,
        "offers": [holding(master, event.holding) for event in events if event.kind == "offer"],
        "rescinded": ended("rescind"),
        "lapsed": ended("lapse"),
    }


def state(master: Master) -> ClusterState:
    """It names no offer and no grant, since to know one's ID is to hold it."""
    frameworks = [
        FrameworkState(name, each.registration.roles, sorted(each.suppressed))
        for name, each in master.frameworks.items()
    ]
    return ClusterState([_agent(host) for host in master.hosts.values()], frameworks)


def _agent(host: Host) -> AgentState:
    held = (_sum(each.values()) for each in (host.offers, host.grants, host.jobs))
    offered, granted, running = held
    report = host.report
    return AgentState(
        host.id, report.hostname, host.silent, host.total, offered, granted, running, report.most
    )


def _sum(holdings: Iterable[Holding]) -> Amounts:
    return Amounts.of(sum((held.share.resources for held in holdings), Resources()))
