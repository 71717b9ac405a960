"""Rules that match nothing, never get their turn, or are refused as unsafe."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import PurePath

from agentd.cgroups.layout import lineage
from agentd.config import Workload
from agentd.discovery.discovery import holding
from agentd.tools.check.findings import Finding, Level, note, ok, problem, some
from agentd.tools.check.tree import Tree, names
from resources.snapshot import Tier

WILDCARD = re.compile(r"[*?\[]")
REORDER = "put the narrower rule first, and let no rule match a cgroup above another rule's"


def check(tree: Tree) -> Iterator[Finding]:
    for rule in tree.rules:
        yield _check_rule(tree, rule)
    for warning in tree.warnings:
        yield problem(warning, "narrow the rule, so that it matches only work that may be killed")
    if tree.nameless:
        yield Finding(
            "note" if os.geteuid() else "problem",
            f"no engine names the containers {some([each[:12] for each in tree.nameless])}, so "
            f"no name or label rule applies to them ({tree.engines.problems or 'none lists them'})",
            "list their engine's socket in `engines` and start it (for Podman, podman.socket)"
            + ("; its socket may be for root only" if os.geteuid() else ""),
        )
    own = frozenset() if tree.agent_runs else holding(tree.layout, os.getpid())
    for path in own.intersection(each.cgroup.path for each in tree.of_tier(Tier.REVOCABLE)):
        yield note(
            f"{path} holds this command, so it is not revocable to an agent started from here",
            "run the agent as a service of its own",
        )


def _check_rule(tree: Tree, rule: Workload) -> Finding:
    title = _title(tree, rule)
    if won := [each for each in tree.found if each.rule is rule]:
        return ok(f"{title} matches {some(names(won))}")
    for other in tree.rules:
        if _always_beats(other, rule, earlier=_number(tree, other) < _number(tree, rule)):
            return problem(f"{title} never applies: {_title(tree, other)} shadows it", REORDER)
    if lost := tree.matches_alone(rule):
        above = set(lineage(lost[0].cgroup.path))
        winner = next((each.rule for each in tree.found if each.cgroup.path in above), rule)
        # A rule may be a catch-all for what is not running now, unless a path takes it all away.
        level: Level = "problem" if winner.match and not rule.match else "note"
        message = f"{title} is shadowed: {_title(tree, winner)} takes {names(lost)[0]}"
        return Finding(level, message, REORDER)
    return _unmatched(tree, rule)


def _unmatched(tree: Tree, rule: Workload) -> Finding:
    """Revocable work comes and goes. A service that is not found has no protection."""
    certain = rule.tier is Tier.GUARANTEED and (rule.match or not tree.nameless)
    if not rule.match:
        remedy = "compare it with the names and labels in `docker ps` or `podman ps`"
    elif guess := _nearest_glob(tree, rule.glob):
        remedy = f'check the spelling: the nearest glob is "{guess}"'
    else:
        remedy = "compare it with `systemd-cgls`: a glob starts at cgroup_root, and * stops at /"
    return Finding(
        "problem" if certain else "note",
        f"{_title(tree, rule)} matches nothing now",
        f"if that work is running, {remedy}",
    )


def _nearest_glob(tree: Tree, glob: list[str]) -> str | None:
    """The glob with its first fruitless level respelt, or with a forgotten parent put in."""
    parents = [tree.root]
    for depth, level in enumerate(glob):
        children = [child for parent in parents for child in parent.children()]
        parents = [c for c in children if fnmatchcase(os.path.basename(c.path), level)]
        if parents:
            continue
        for child in children:
            if any(fnmatchcase(os.path.basename(c.path), level) for c in child.children()):
                return "/".join([child.path, *glob[depth:]]) if level != "*" else None
        # Every unit's name ends alike, which must not pass for a likeness.
        by_stem = {PurePath(c.path).stem: PurePath(c.path).name for c in children}
        for stem in get_close_matches(PurePath(level).stem, by_stem, n=1, cutoff=0.75):
            return "/".join([*glob[:depth], by_stem[stem], *glob[depth + 1 :]])
        break
    return None


def _always_beats(other: Workload, rule: Workload, *, earlier: bool) -> bool:
    """The outermost match wins, and among equals the first."""
    if not (other.match and rule.match):
        return earlier and other.selector == rule.selector
    first = len(other.glob) < len(rule.glob) or (earlier and len(other.glob) == len(rule.glob))
    return first and all(map(_covers, other.glob, rule.glob))


def _covers(wide: str, narrow: str) -> bool:
    """Whether one level of a glob is sure to match every name that another does."""
    if wide in ("*", narrow):
        return True
    comparable = not WILDCARD.search(narrow) or not re.search(r"[?\[]", wide + narrow)
    return comparable and fnmatchcase(narrow, wide)


def _number(tree: Tree, rule: Workload) -> int:
    """By identity, as two rules can be equal. 0 for one that is not the operator's."""
    return next((n for n, each in enumerate(tree.rules, 1) if each is rule), 0)


def _title(tree: Tree, rule: Workload) -> str:
    number = _number(tree, rule)
    return f"rule {number} ({rule.selector}, {rule.tier})" if number else "the default rule"
