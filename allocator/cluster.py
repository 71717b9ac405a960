"""The allocator's books: agents, frameworks, and who holds what where."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from allocator.appetite import Appetite
from allocator.quantities import Quantities, decrease, increase
from allocator.quota import Quota
from allocator.tree import RoleTree, Seat
from resources import Resources


@dataclass(slots=True, eq=False)
class Agent:
    """`held` is kept apart from `total` because an estimate can shrink below what is held."""

    id: str
    total: Resources = field(default_factory=Resources)
    held: Resources = field(default_factory=Resources)
    shared: Resources = field(default_factory=Resources)
    has_gpus: bool = False
    holders: set[Seat] = field(default_factory=set)

    def idle(self) -> Resources:
        return self.total - self.held

    def offerable(self) -> Resources:
        """What is idle, and one copy of each shared volume, held or not."""
        if not self.shared:
            return self.idle()
        return self.idle().select(lambda kind: not kind.shared) + self.shared


@dataclass(slots=True, eq=False)
class Framework:
    """Not `registered` while it is known only from the usage that an agent reported."""

    id: str
    registered: bool = False
    active: bool = True
    seats: dict[str, Seat] = field(default_factory=dict)


class Cluster:
    """Keeps agents, seats and the role tree in step. Its callers have validated their input."""

    def __init__(self) -> None:
        self.agents: dict[str, Agent] = {}
        self.frameworks: dict[str, Framework] = {}
        self.tree = RoleTree()
        self.quotas: dict[str, Quota] = {}
        self.weights: dict[str, float] = {}
        self.total: Quantities = {}
        self.revocable_total: Quantities = {}

    def set_total(self, agent: Agent, total: Resources) -> None:
        decrease(self.total, agent.total.scalars_milli())
        increase(self.total, total.scalars_milli())
        decrease(self.revocable_total, agent.total.revocable().scalars_milli())
        increase(self.revocable_total, total.revocable().scalars_milli())
        agent.total = total
        agent.shared = Resources(
            (kind, kind.whole_milli) for kind, _ in total.items() if kind.shared
        )
        agent.has_gpus = total.scalar("gpus") > 0

    def seat(self, framework_id: str, role: str) -> Seat:
        """The framework's seat in `role`, made if need be."""
        framework = self.frameworks.setdefault(framework_id, Framework(framework_id))
        if role not in framework.seats:
            framework.seats[role] = self.tree.add_seat(framework_id, role)
        return framework.seats[role]

    def hungry_seats(self) -> Iterator[tuple[Seat, Appetite]]:
        """The seats that want offers now."""
        for framework in self.frameworks.values():
            for seat in framework.seats.values():
                if framework.active and seat.appetite is not None and not seat.suppressed:
                    yield seat, seat.appetite

    def grant(self, seat: Seat, agent: Agent, resources: Resources) -> None:
        before = seat.holdings.get(agent.id)
        seat.holdings[agent.id] = resources if before is None else before + resources
        agent.held += resources
        agent.holders.add(seat)
        seat.count(agent.id, resources, 1)
        for node in seat.up_to_root():
            node.grants += 1

    def release(self, seat: Seat, agent: Agent, resources: Resources) -> None:
        seat.holdings[agent.id] -= resources
        agent.held -= resources
        seat.count(agent.id, resources, -1)
        if not seat.holdings[agent.id]:
            del seat.holdings[agent.id]
            agent.holders.remove(seat)
        if seat.appetite is None and not seat.holdings:
            self._remove_seat(seat)

    def remove_agent(self, agent: Agent) -> None:
        for seat in sorted(agent.holders, key=lambda seat: (seat.role.name, seat.path)):
            self.release(seat, agent, seat.holdings[agent.id])
        self.clear_refusals_of(agent)
        self.set_total(agent, Resources())
        del self.agents[agent.id]

    def remove_framework(self, framework: Framework) -> None:
        for seat in list(framework.seats.values()):
            seat.appetite = None
            if not seat.holdings:
                self._remove_seat(seat)
            for agent_id, resources in list(seat.holdings.items()):
                self.release(seat, self.agents[agent_id], resources)
        self.frameworks.pop(framework.id, None)

    def clear_refusals_of(self, agent: Agent) -> None:
        for framework in self.frameworks.values():
            for seat in framework.seats.values():
                seat.refusals.pop(agent.id, None)

    def _remove_seat(self, seat: Seat) -> None:
        self.tree.remove_seat(seat)
        framework = self.frameworks[seat.path]
        del framework.seats[seat.role.name]
        if not framework.registered and not framework.seats:
            del self.frameworks[framework.id]
