"""One allocation pass: guarantees first, then fair shares of the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import NamedTuple

from allocator.appetite import Appetite
from allocator.budget import Budget, Portion
from allocator.cluster import Agent, Cluster
from allocator.options import Options
from allocator.prospects import Prospects
from allocator.quantities import is_plain
from allocator.sorter import DrfOrder
from allocator.tree import Role, Seat
from resources import Resources

_NO_NAMES: frozenset[str] = frozenset()


class Offer(NamedTuple):
    """All that one pass gave a framework in one role on one agent, without `allocation_info`."""

    framework_id: str
    role: str
    agent_id: str
    resources: Resources


class _Stage(NamedTuple):
    portion: Callable[[str, Resources], Portion]
    surplus: Callable[[], dict[str, int] | None]


class AllocationPass:
    """Made for one call of `run`, which records its offers in the cluster as held."""

    def __init__(self, cluster: Cluster, options: Options, rng: Random, now_seconds: float) -> None:
        self._cluster = cluster
        self._rules = options.rules
        self._rng = rng
        self._now_seconds = now_seconds
        self._appetite_of = dict(cluster.hungry_seats())
        self._appetites_in: dict[Role, set[Appetite]] = defaultdict(set)
        for seat, appetite in self._appetite_of.items():
            self._appetites_in[seat.role].add(appetite)
        self._appetites = set(self._appetite_of.values())
        self._gpu_appetites = {appetite for appetite in self._appetites if appetite.gpu_agents}
        self._lineages = _NO_NAMES.union(*(role.lineage for role in self._appetites_in))
        self._order = DrfOrder(cluster, options, self._appetite_of)
        self.budget = Budget(cluster, rng)
        self.stage_one: set[tuple[str, str]] = set()
        """The roles and agent ids of the offers made toward a guarantee."""
        # Shared volumes leave this too once offered, which is why each is offered once a pass.
        self._free: dict[Agent, Resources] = {}
        self._offers: dict[tuple[Seat, Agent], Resources] = {}

    def run(self, agents: Iterable[Agent]) -> list[Offer]:
        self._free = {agent: agent.offerable() for agent in agents}
        self._meet_guarantees()
        self._share_the_rest()
        return [
            Offer(seat.path, seat.role.name, agent.id, resources)
            for (seat, agent), resources in self._offers.items()
        ]

    def _meet_guarantees(self) -> None:
        unmet = self.budget.unmet
        owed = self._order.rank_for_guarantees(r for r in self._appetites_in if r.name in unmet)
        if not owed:
            return
        stage = _Stage(self.budget.toward_guarantee, surplus=lambda: None)
        for agent in self._shuffled_agents():
            roles = self._claimants(agent, owed)
            for role in dict.fromkeys(seat.role for seat in self._serve(agent, roles, stage)):
                self.stage_one.add((role.name, agent.id))
                if role.name in unmet:
                    owed.reposition(role)
                else:
                    owed.remove(role)
            if not owed:
                return

    def _claimants(self, agent: Agent, owed: Iterable[Role]) -> Iterator[Role]:
        """The roles whose guarantee `agent` can still add to when their turn comes."""
        free, names = None, set()
        for role in owed:
            if free is not self._free[agent]:
                free = self._free[agent]
                names = {kind.name for kind, _ in free.items() if is_plain(kind)}
                if not names:
                    return
            if not names.isdisjoint(self.budget.unmet[role.name]):
                yield role

    def _share_the_rest(self) -> None:
        stage = _Stage(self.budget.beyond_guarantee, self.budget.surplus)
        for agent in self._shuffled_agents():
            roles = self._order.roles()
            if not self._rules.quota_roles_burst:
                roles = (role for role in roles if role.name not in self._cluster.quotas)
            self._serve(agent, roles, stage)

    def _shuffled_agents(self) -> list[Agent]:
        agents = [agent for agent, free in self._free.items() if free]
        self._rng.shuffle(agents)
        return agents

    def _serve(self, agent: Agent, roles: Iterable[Role], stage: _Stage) -> list[Seat]:
        """Offer one agent to `roles` in turn, and return the seats that got something."""
        served: list[Seat] = []
        exhausted = self.budget.exhausted
        prospects = self._prospects(agent, stage)
        for role in roles:
            if prospects is None:
                break
            if prospects.anyone.isdisjoint(self._appetites_in[role]):
                continue
            hopeful = prospects.appetites(role.lineage, exhausted.get(role.name, _NO_NAMES))
            if hopeful.isdisjoint(self._appetites_in[role]):
                continue
            if seats := self._serve_role(agent, role, hopeful & self._appetites_in[role], stage):
                served += seats
                prospects = self._prospects(agent, stage)
        # The order stands still for the length of an agent, as if it had been sorted for it.
        for seat in served:
            self._order.update(seat)
        return served

    def _prospects(self, agent: Agent, stage: _Stage) -> Prospects | None:
        """None if nobody could take anything that is left on `agent`."""
        if not self._free[agent]:
            return None
        appetites = self._gpu_appetites if agent.has_gpus else self._appetites
        prospects = Prospects(self._free[agent], appetites, stage.surplus(), self._lineages)
        return prospects if prospects.anyone else None

    def _serve_role(
        self, agent: Agent, role: Role, hopeful: set[Appetite], stage: _Stage
    ) -> list[Seat]:
        served = []
        visible = self._free[agent].select(lambda kind: kind.allocatable_to(role.name))
        portions: dict[Appetite, Portion] = {}
        for seat in self._order.seats(role):
            if not visible or not hopeful:
                break
            appetite = self._appetite_of[seat]
            if appetite not in hopeful:
                continue
            if appetite not in portions:
                portions[appetite] = stage.portion(role.name, visible.select(appetite.can_use))
                if not appetite.minimum.admits(portions[appetite].resources):
                    hopeful.remove(appetite)
                    continue
            portion = portions[appetite]
            if not seat.refuses(agent.id, portion.resources, self._now_seconds):
                self._grant(seat, agent, portion)
                served.append(seat)
                visible -= portion.resources
                portions.clear()
        return served

    def _grant(self, seat: Seat, agent: Agent, portion: Portion) -> None:
        resources = portion.resources
        self._cluster.grant(seat, agent, resources)
        self.budget.charge(seat.role.name, portion)
        self._free[agent] -= resources
        earlier = self._offers.get((seat, agent))
        self._offers[seat, agent] = resources if earlier is None else earlier + resources
