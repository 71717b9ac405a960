"""One walk of the tree: which cgroups are containers, and which of those may be touched."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import Layout, lineage
from agentd.config import Workload
from agentd.discovery.cgroup_names import (
    JOB_HOMES,
    container_id,
    is_pod,
    is_session,
    may_be_a_service,
    short_name,
    size_of,
)
from agentd.discovery.claims import Claims, Territory
from agentd.discovery.engines import Listing
from resources.snapshot import Tier, Use

SEARCH_DEPTH = 8
BY_DEFAULT = Workload(match="*", tier=Tier.GUARANTEED)


class Premises(NamedTuple):
    """All that a survey goes by, apart from the tree."""

    rules: Sequence[Workload] = ()
    discover: bool = True
    claims: Claims = Claims()
    vital: frozenset[str] = frozenset()
    """The cgroups that hold PID 1 or Sublet."""
    listings: Mapping[str, Listing] = {}
    jobs: Mapping[str, Workload] = {}
    """The rule for each of Sublet's own cgroups, which no other rule can match."""


class Found(NamedTuple):
    cgroup: Cgroup
    rule: Workload
    tier: Tier
    """The rule's, unless it would be unsafe to treat this cgroup as revocable."""
    claim: str | None = None
    """What its orchestrator knows it by."""
    name: str | None = None
    """What people know it by, if not by its path."""


class Survey:
    """Making one walks the tree. `watch` hears of each cgroup whose children matter."""

    def __init__(
        self, layout: Layout, premises: Premises, watch: Callable[[Cgroup], None] = lambda _: None
    ) -> None:
        self._layout = layout
        self._watch = watch
        self._listed: dict[str, list[Cgroup]] = {}
        self._reserved = set(JOB_HOMES.values())
        self._engine_cgroups: dict[str, Listing | None] = {}
        self._above_engine_cgroups: set[str] = set()
        self.may_come_to_hold_a_service: set[str] = set()
        """The revocable cgroups in which a guaranteed rule could match at any moment."""
        self.premises = premises
        self.root = Cgroup.at(layout)
        self.warnings: list[str] = []
        self.engine_ids: set[str] = set()
        """The containers that the engines should know."""
        self.sought: set[str] = set()
        """Those of them whose tier may depend on the answer."""
        self.parents = set(JOB_HOMES.values())
        """Where a rule or a job can make a container at any moment."""
        rules = premises.rules
        if premises.claims.by_engine_name or not all(rule.match for rule in rules):
            self._find_engine_cgroups(self.root, SEARCH_DEPTH)
        self.territory = self._territory()
        self._reserved |= self.territory.reserved
        found = [self._vet(*match) for match in self._matches(self.root, rules, depth=0)]
        if any(rule.tier is Tier.GUARANTEED and not rule.match for rule in rules):
            lent = (each.cgroup.path for each in found if each.tier is Tier.REVOCABLE)
            self.may_come_to_hold_a_service.update(path for path in lent if not container_id(path))
        if premises.discover:
            taken = {each.cgroup.path for each in found}
            above = {path for each in taken for path in lineage(each)} | self.territory.above
            found += self._services(self.root, taken, above, SEARCH_DEPTH)
        self.found = [*self._claimed(), *map(self._named, found), *self._own_jobs()]

    def cgroup(self, path: str) -> Cgroup:
        return Cgroup.at(self._layout, path)

    def children(self, parent: Cgroup) -> list[Cgroup]:
        """As they were when first asked for."""
        if parent.path not in self._listed:
            self._watch(parent)
            self._listed[parent.path] = parent.children()
        return self._listed[parent.path]

    def undecided(self, path: str) -> bool:
        """Whether an owner that has yet to be heard may call this cgroup revocable."""
        claims, engine_id = self.premises.claims, container_id(path)
        if engine_id is None or engine_id not in self.engine_ids:
            return self.territory.awaits_word(path)
        if any(f.cgroup.path == path and f.rule is not BY_DEFAULT for f in self.found):
            return False
        if (listing := self.premises.listings.get(engine_id)) is None:
            return True
        prefix = "" if claims.reported else claims.engine_prefix
        return bool(prefix) and listing.name.startswith(prefix)

    def admits_borrowers(self, path: str) -> bool:
        """Whether a rule or the orchestrator can put revocable work beneath this cgroup."""
        steps, claims = path.split("/"), self.premises.claims
        return (claims.reported and path in lineage(claims.home)) or any(
            len(rule.glob) > len(steps) and all(map(fnmatchcase, steps, rule.glob))
            if rule.glob
            else path in self._above_engine_cgroups
            for rule in self.premises.rules
            if rule.tier is Tier.REVOCABLE
        )

    def still_safe(self, now: Premises) -> list[Found]:
        """What to go by if no new survey can be made: nothing that may be a service by now."""
        unchanged = now._replace(jobs={}) == self.premises._replace(jobs={})
        return [
            each
            for each in self.found
            if each.tier is Tier.GUARANTEED
            or each.cgroup.path in now.jobs
            or (unchanged and each.cgroup.path not in self.may_come_to_hold_a_service)
        ]

    def _open_to_rules(self, parent: Cgroup) -> list[Cgroup]:
        return [child for child in self.children(parent) if child.path not in self._reserved]

    def _named(self, found: Found) -> Found:
        if engine_id := container_id(found.cgroup.path):
            self.engine_ids.add(engine_id)
            listing = self.premises.listings.get(engine_id)
            return found._replace(name=listing.name) if listing else found
        return found._replace(name=short_name(found.cgroup.path))

    def _own_jobs(self) -> Iterator[Found]:
        """One that is not on record still has its limits to go by."""
        self._watch(self.root)
        for tier, home in JOB_HOMES.items():
            for job in self.children(self.cgroup(home)):
                rule = self.premises.jobs.get(job.path)
                yield self._vet(job, rule or Workload(match=job.path, tier=tier, freeze=True), [])

    def _territory(self) -> Territory:
        claims, residents = self.premises.claims, None
        awaited = (path for each in (claims.home, *claims.by_path) for path in lineage(each))
        for parent in {path.rpartition("/")[0] for path in awaited}:
            self._watch(self.cgroup(parent))
        if claims.home and (home := self.cgroup(claims.home)).directories:
            residents = {child.path for child in self.children(home)}
            self.parents.add(claims.home)
        return Territory(claims, residents, self._engine_cgroups)

    def _claimed(self) -> Iterator[Found]:
        for path, claim in self.territory.claimed.items():
            if (cgroup := self.cgroup(path)).directories:
                rule = Workload(match="*", tier=claim.tier)
                yield self._vet(cgroup, rule, [])._replace(claim=claim.id)

    def _find_engine_cgroups(self, parent: Cgroup, depth: int) -> None:
        for child in self._open_to_rules(parent):
            if engine_id := container_id(child.path):
                self.engine_ids.add(engine_id)
                self.sought.add(engine_id)
                self._engine_cgroups[child.path] = self.premises.listings.get(engine_id)
                self._above_engine_cgroups.update(lineage(parent.path))
            elif depth and not is_pod(child.path):
                self._find_engine_cgroups(child, depth - 1)

    def _matches(
        self, parent: Cgroup, rules: Sequence[Workload], depth: int
    ) -> Iterator[tuple[Cgroup, Workload, list[Workload]]]:
        """Yield each outermost match, its first rule, and the rules that reach deeper."""
        if not rules:
            return
        self.parents.add(parent.path)
        for child in self._open_to_rules(parent):
            fits = [fit for rule in rules if (fit := self._fit(rule, child.path, depth))]
            deeper = [rule for rule, last in fits if not last]
            rule = next((rule for rule, last in fits if last), None)
            if rule and child.path in self.territory.above:
                owner = self.premises.claims.owner
                self.warnings.append(f"{child.path} holds {owner}'s containers, so no rule applies")
            elif rule:
                yield child, rule, deeper
                continue
            yield from self._matches(child, deeper, depth + 1)

    def _fit(self, rule: Workload, path: str, depth: int) -> tuple[Workload, bool] | None:
        """The rule that applies, and whether to this very cgroup rather than to one beneath it."""
        if glob := rule.glob:
            fits = fnmatchcase(path.rpartition("/")[2], glob[depth])
            return (rule, len(glob) == depth + 1) if fits else None
        if path not in self._engine_cgroups:
            return (rule, False) if path in self._above_engine_cgroups else None
        if listing := self._engine_cgroups[path]:
            return (rule, True) if rule.selects(listing.name, listing.labels or {}) else None
        # Until its name is known, it may be the one that this rule protects from a later rule.
        return (BY_DEFAULT, True) if rule.tier is Tier.GUARANTEED else None

    def _vet(self, cgroup: Cgroup, rule: Workload, deeper: list[Workload]) -> Found:
        if rule.tier is Tier.REVOCABLE:
            if cgroup.path in self.premises.vital:
                holds: str | None = "PID 1 or Sublet itself"
            elif self.territory.may_hold_a_service(cgroup.path):
                holds = f"a container that {self.premises.claims.owner} may have guaranteed"
            else:
                holds = self._guaranteed_within(cgroup, deeper)
            if holds:
                self.warnings.append(f"{cgroup.path} holds {holds}, so it is not revocable")
                return Found(cgroup, rule, Tier.GUARANTEED)
        return Found(cgroup, rule, rule.tier)

    def _guaranteed_within(self, cgroup: Cgroup, rules: list[Workload]) -> str | None:
        if not any(rule.tier is Tier.GUARANTEED for rule in rules):
            return None
        self.may_come_to_hold_a_service.add(cgroup.path)
        for inner, rule, deeper in self._matches(cgroup, rules, cgroup.path.count("/") + 1):
            if rule.tier is Tier.GUARANTEED:
                return f"the guaranteed {inner.path}"
            if holds := self._guaranteed_within(inner, deeper):
                return holds
        return None

    def _services(
        self, parent: Cgroup, taken: set[str], above: set[str], depth: int
    ) -> Iterator[Found]:
        """The units and containers outside what the rules have `taken`."""
        for child in self._open_to_rules(parent):
            if child.path in taken:
                continue
            named = child.path not in above and may_be_a_service(child.path)
            if named and has_limits(child):
                yield Found(child, BY_DEFAULT, Tier.GUARANTEED)
                continue
            within = list(self._services(child, taken, above, depth - 1)) if depth else []
            # One with no limits must not hide the containers within it, which may have some.
            plain = named and not (
                within or is_session(child.path) or child.path in self.premises.vital
            )
            yield from [Found(child, BY_DEFAULT, Tier.GUARANTEED)] if plain else within


def has_limits(cgroup: Cgroup) -> bool:
    try:
        return size_of(cgroup).allocation != Use()
    except ValueError:  # protecting it is the safe guess, and the sampler will name it
        return True
