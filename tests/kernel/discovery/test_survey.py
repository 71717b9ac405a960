"""One walk of a real tree."""

import pytest

from agentd.cgroups.layout import Layout
from agentd.config import Workload
from agentd.discovery.claims import Claim, Claims
from agentd.discovery.engines import Listing
from agentd.discovery.survey import Premises, Survey
from resources.snapshot import Tier

G, R = Tier.GUARANTEED, Tier.REVOCABLE
ID = "ab" * 32
SILENT = Claims("Owner", home="home", engine_prefix="owner-")


@pytest.fixture
def survey(sandbox):
    def make(*rules, **premises):
        rules = [r if isinstance(r, Workload) else Workload(match=r[0], tier=r[1]) for r in rules]
        return Survey(Layout.find(sandbox.cgroup_root), Premises(rules, **premises))

    return make


def tiers(survey):
    return {each.cgroup.path: each.tier for each in survey.found}


def test_rules_add_to_what_is_discovered_unless_that_is_off(sandbox, survey):
    for name in ("postgresql", "redis"):
        sandbox.make(f"system.slice/{name}.service", mem_mib=64)
    sandbox.make("system.slice/unlimited.service")
    rule = "system.slice/postgresql*", G
    named = {"system.slice/postgresql.service": G}
    found = {f"system.slice/{name}.service": G for name in ("redis", "unlimited")}
    assert tiers(survey(rule)) == named | found
    assert tiers(survey(rule, discover=False)) == named
    assert tiers(survey(discover=False)) == {}


def test_the_first_rule_and_the_outermost_cgroup_win(sandbox, survey):
    sandbox.make("a/inner.service", mem_mib=64), sandbox.make("b")
    assert tiers(survey(("a/*", R), ("b", G), ("*", R))) == {"a": R, "b": G}


def test_what_holds_a_service_or_the_daemon_is_not_revocable(sandbox, survey):
    for path in ("a/db", "b", "c"):
        sandbox.make(path)
    found = survey(("*", R), ("a/db", G), vital=frozenset({"b"}))
    assert tiers(found) == {"a": G, "b": G, "c": R}
    assert [warning.split()[0] for warning in found.warnings] == ["a", "b"]


def test_a_claim_goes_before_any_rule(sandbox, survey):
    for name in ("service", "job", "unknown"):
        sandbox.make(f"home/{name}")
    by_path = {"home/service": Claim("1", G), "home/job": Claim("2", R)}
    found = survey(("*", R), ("*/*", R), claims=SILENT._replace(reported=True, by_path=by_path))
    assert {each.claim: each.tier for each in found.found} == {"1": G, "2": R}
    assert found.territory.unclaimed == {"home/unknown"}


def test_a_cgroup_is_undecided_until_its_owner_has_spoken(sandbox, survey):
    sandbox.make("home/job"), sandbox.make(f"docker/{ID}", mem_mib=64)

    def undecided(*rules, name=None, claims=SILENT):
        listings = {ID: Listing(ID, (name,))} if name else {}
        found = survey(*rules, claims=claims, listings=listings)
        return [found.undecided(path) for path in ("home/job", f"docker/{ID}", "gone")]

    assert undecided() == undecided(name="owner-1") == [True, True, False]
    assert undecided(name="other") == undecided(("docker/*", G)) == [True, False, False]
    assert undecided(name="owner-1", claims=SILENT._replace(reported=True)) == [False] * 3


def test_an_old_survey_is_trusted_only_with_what_cannot_have_become_a_service(sandbox, survey):
    for path in ("web", "plain", "shared"):
        sandbox.make(path)
    old = survey(("web", G), ("*", R), ("shared/db", G))

    def trusted(premises):
        return {each.cgroup.path for each in old.still_safe(premises)}

    assert trusted(old.premises) == {"web", "plain"}
    assert trusted(old.premises._replace(rules=())) == {"web"}


def test_a_service_known_by_name_may_arrive_in_any_cgroup_but_a_container(sandbox, survey):
    sandbox.make("batch"), sandbox.make(container := f"docker/{ID}")
    lent, listings = [("batch", R), ("docker/*", R)], {ID: Listing("encode", {})}
    found = survey(Workload(name="db", tier=G), *lent, listings=listings)
    assert tiers(found) == {"batch": R, container: R}
    assert found.may_come_to_hold_a_service == {"batch"}
    assert not survey(*lent).may_come_to_hold_a_service
