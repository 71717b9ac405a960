"""What one pass would offer on a Mesos master's saved state, and why the rest get nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from allocator.allocation_pass import Offer
from allocator.core import Allocator
from allocator.denials import Cause, Denial
from allocator.errors import AllocatorError
from allocator.master_state import MasterState, SavedAgent, SavedFramework
from allocator.options import rule_set
from allocator.quota import Quota
from resources import Resources


@dataclass(frozen=True, slots=True)
class Premises:
    """What a plan takes as given, beside `/state`."""

    weights: Mapping[str, float] = field(default_factory=dict)
    quotas: Mapping[str, Quota] = field(default_factory=dict)
    estimate: Resources = field(default_factory=Resources)
    """Added to each agent's revocable total."""
    suppressed: Collection[str] = ()
    """Frameworks, by id or name. `/state` does not show which are."""
    keep_offers: bool = False
    """Leave outstanding offers with their frameworks, instead of offering them afresh."""
    rules: str = "mesos-1.12"
    seed: int = 0


class FrameworkPlan(NamedTuple):
    """A framework in one role. It has offers or denials, never both."""

    id: str
    name: str
    offers: list[Offer]
    denials: list[Denial]


class RolePlan(NamedTuple):
    name: str
    weight: float
    quota: Quota
    frameworks: list[FrameworkPlan]

    @property
    def causes(self) -> list[Cause]:
        """Why the role gets nothing; empty if it gets something."""
        if any(framework.offers for framework in self.frameworks):
            return []
        causes = {denial.cause for framework in self.frameworks for denial in framework.denials}
        return [cause for cause in Cause if cause in causes] or [Cause.NO_FRAMEWORK]


class Plan(NamedTuple):
    """`unoffered` sums the scalars that stay idle on active agents."""

    roles: list[RolePlan]
    unoffered: Resources


def make_plan(state: MasterState, premises: Premises) -> Plan:
    """Run one pass over the active agents. Raises AllocatorError or ResourceError."""
    allocator = Allocator(
        replace(state.options, rules=rule_set(premises.rules)), seed=premises.seed
    )
    _add_frameworks(allocator, state.frameworks, premises.suppressed)
    for role, weight in premises.weights.items():
        allocator.set_weight(role, weight)
    for role, quota in premises.quotas.items():
        if quota:
            allocator.set_quota(role, quota)
    idle = {agent.id: _add_agent(allocator, agent, premises) for agent in state.agents}
    active = [agent.id for agent in state.agents if agent.active]
    offers, denials = allocator.allocate_with_denials(0, active)

    offers_to: dict[tuple[str, str], list[Offer]] = defaultdict(list)
    for offer in sorted(offers, key=lambda offer: offer.agent_id):
        offers_to[offer.framework_id, offer.role].append(offer)
        idle[offer.agent_id] -= offer.resources
    members: dict[str, list[FrameworkPlan]] = {role: [] for role in _known_roles(state, premises)}
    for framework in state.frameworks:
        for role in dict.fromkeys(framework.subscribed):
            key = (framework.id, role)
            members[role].append(
                FrameworkPlan(framework.id, framework.name, offers_to[key], denials.get(key, []))
            )
    roles = [
        RolePlan(role, premises.weights.get(role, 1.0), premises.quotas.get(role, Quota()), plans)
        for role, plans in members.items()
    ]
    return Plan(roles, scalar_sum(idle[agent_id] for agent_id in active))


def scalar_sum(parts: Iterable[Resources]) -> Resources:
    """Across agents only scalars add up: one agent's ports are not another's."""
    return Resources(entry for part in parts for entry in part.items() if entry[0].type == "SCALAR")


def _add_frameworks(
    allocator: Allocator, frameworks: list[SavedFramework], suppressed: Collection[str]
) -> None:
    names = {name for framework in frameworks for name in (framework.id, framework.name)}
    if strays := sorted(set(suppressed) - names):
        raise AllocatorError(f"no framework has the id or name {strays[0]!r}")
    for framework in frameworks:
        allocator.add_framework(framework.id, framework.subscribed, framework.capabilities)
        if not framework.active:
            allocator.deactivate_framework(framework.id)
        if framework.id in suppressed or framework.name in suppressed:
            allocator.suppress(framework.id)


def _add_agent(allocator: Allocator, agent: SavedAgent, premises: Premises) -> Resources:
    """Returns what is idle on it."""
    kept = agent.offered if premises.keep_offers else []
    if premises.estimate:
        # A changed estimate rescinds every offer that has anything revocable in it.
        kept = [offer for offer in kept if not offer.resources.revocable()]
    idle = total = agent.total + premises.estimate.as_revocable()
    used: dict[str, dict[str, Resources]] = defaultdict(lambda: defaultdict(Resources))
    for held in agent.running + kept:
        used[held.framework_id][held.role] += held.resources
        idle -= held.resources
    allocator.add_agent(agent.id, total, used)
    return idle


def _known_roles(state: MasterState, premises: Premises) -> list[str]:
    subscribed = {role for framework in state.frameworks for role in framework.subscribed}
    owners = {
        kind.reservations[-1].role
        for agent in state.agents
        for kind, _ in agent.total.items()
        if kind.reservations
    }
    roles = {*subscribed, *owners, *premises.weights, *premises.quotas}
    return sorted(roles, key=lambda role: role.split("/"))
