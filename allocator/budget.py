"""Quota during one pass: what each role is owed, what it may take, and what must stay free."""

from collections import defaultdict
from collections.abc import Hashable
from random import Random
from typing import NamedTuple

from allocator.cluster import Cluster
from allocator.quantities import Quantities, chop, decrease, difference, increase, is_plain
from resources import Resources

_NOTHING = Resources()


class Portion(NamedTuple):
    """A possible offer, and the part of it that goes toward a guarantee."""

    resources: Resources
    base: Resources = _NOTHING


class Budget:
    """Cuts offers to quota and headroom, and is charged for those that are made.

    Only a role's own quota is consulted. A child's holdings count against its top-level
    ancestor when the next Budget is drawn up.
    """

    def __init__(self, cluster: Cluster, rng: Random) -> None:
        self._rng = rng
        self.unmet: dict[str, Quantities] = {}
        """For each role that is owed something, its guarantees less what it consumes."""
        self.exhausted: dict[str, frozenset[str]] = {}
        """For each role with limits, the names of which it may take no more."""
        self._room: dict[str, Quantities] = {}
        self._required: Quantities = {}

        consumed = _consumed(cluster) if cluster.quotas else {}
        for role, quota in cluster.quotas.items():
            guarantees = {name: milli for name, milli in quota.guarantees_milli.items() if milli}
            if guarantees:
                self.unmet[role] = guarantees
            if quota.limits_milli:
                self._room[role] = dict(quota.limits_milli)
            self._consume(role, consumed.get(role, {}))
            increase(self._required, self.unmet.get(role, {}))
        self._available = _available(cluster) if self._required else {}

    def surplus(self) -> Quantities | None:
        """Every name's headroom beyond the unmet guarantees; None if all of them are met."""
        if not self._required:
            return None
        required = self._required
        return {
            name: max(0, milli - required.get(name, 0)) for name, milli in self._available.items()
        }

    def toward_guarantee(self, role: str, visible: Resources) -> Portion:
        """Stage one's offer: nothing, unless part of it goes toward the role's guarantee."""
        unmet = self.unmet.get(role, {})
        plain = visible.select(is_plain)
        base = chop(plain.select(lambda kind: kind.name in unmet), unmet, self._rng)
        if not base:
            return Portion(_NOTHING)
        return Portion(visible - self._withheld(role, plain - base, base), base)

    def beyond_guarantee(self, role: str, visible: Resources) -> Portion:
        """Stage two's offer."""
        if not self._required and role not in self._room:
            return Portion(visible)
        return Portion(visible - self._withheld(role, visible.select(is_plain), _NOTHING))

    def over_limit(self, role: str, visible: Resources) -> Resources:
        """The part of `visible` that the role's limits alone keep out of an offer."""
        plain = visible.select(is_plain)
        return plain - chop(plain, self._room.get(role, {}), self._rng)

    def terms(self, role: str, largest: Quantities) -> Hashable:
        """Equal for roles whose offers are cut alike on any agent no larger than `largest`."""
        return tuple(
            frozenset((name, min(milli, largest.get(name, 0))) for name, milli in amounts.items())
            for amounts in (self.unmet.get(role, {}), self._room.get(role, {}))
        )

    def charge(self, role: str, portion: Portion) -> None:
        if self._required or role in self._room:
            plain = portion.resources.select(is_plain).scalars_milli()
            self._consume(role, plain)
            _spend(self._available, plain)
            decrease(self._required, portion.base.scalars_milli())

    def _withheld(self, role: str, plain: Resources, base: Resources) -> Resources:
        """The part of `plain` that the role's limits, or the headroom, keep out of an offer."""
        caps = self.surplus() or {}
        if role in self._room:
            room = dict(self._room[role])
            _spend(room, base.scalars_milli())
            return plain - chop(chop(plain, room, self._rng), caps, self._rng)
        return plain - chop(plain, caps, self._rng)

    def _consume(self, role: str, amounts: Quantities) -> None:
        if role in self.unmet:
            decrease(self.unmet[role], amounts)
            if not self.unmet[role]:
                del self.unmet[role]
        if role in self._room:
            room = self._room[role]
            _spend(room, amounts)
            self.exhausted[role] = frozenset(name for name in room if not room[name])


def _spend(budget: Quantities, amounts: Quantities) -> None:
    """Subtract in place, keeping zeros: to `chop`, an absent name is unlimited."""
    for name, milli in amounts.items():
        if name in budget:
            budget[name] = max(0, budget[name] - milli)


def _consumed(cluster: Cluster) -> dict[str, Quantities]:
    """For each top-level role, its subtree's reservations, held or idle, and plain holdings."""
    consumed = defaultdict(
        dict, {path: node.plain() for path, node in cluster.tree.root.children.items()}
    )
    for agent in cluster.agents.values():
        for kind, value in agent.total.items():
            if kind.reservations:
                top = kind.reservations[-1].role.partition("/")[0]
                increase(consumed[top], Resources([(kind, value)]).scalars_milli())
    return consumed


def _available(cluster: Cluster) -> Quantities:
    """What could still go toward a guarantee, for every name in the cluster."""
    spoken_for = dict(cluster.tree.root.held)
    for agent in cluster.agents.values():
        for kind, value in agent.idle().items():
            # As in Mesos, what is both reserved and revocable comes off twice.
            times = bool(kind.reservations) + kind.revocable
            if times and isinstance(value, int):
                increase(spoken_for, {kind.name: value * times})
    return dict.fromkeys(cluster.total, 0) | difference(cluster.total, spoken_for)
