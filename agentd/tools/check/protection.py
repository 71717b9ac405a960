"""Which services are protected without a rule, and which are not protected at all."""

from collections.abc import Iterator

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import lineage
from agentd.discovery.cgroup_names import may_be_a_service
from agentd.discovery.survey import BY_DEFAULT, SEARCH_DEPTH
from agentd.tools.check.findings import Finding, note, ok, some
from agentd.tools.check.tree import Tree, names
from resources.snapshot import Tier

LISTED = 100
A_RULE = 'a [[workloads]] rule with tier = "guaranteed"'


def check(tree: Tree) -> Iterator[Finding]:
    if discovered := names([each for each in tree.found if each.rule is BY_DEFAULT]):
        yield ok(f"guaranteed without a rule: {some(discovered)}")
    if not tree.of_tier(Tier.GUARANTEED):
        yield note(
            "no container is guaranteed, so no allocation can be lent",
            f"run the services as units or containers, or give them {A_RULE}",
        )
    taken = {each.cgroup.path for each in tree.found}
    above = {path for each in taken for path in lineage(each)}
    passed_over = {each.path for each in _passed_over(tree, tree.root, taken, above, SEARCH_DEPTH)}
    if passed_over and not tree.survey.premises.discover:
        yield note(
            "unprotected, as discover is false and no rule names them: "
            + some(passed_over, LISTED),
            f"remove `discover = false`, or give them {A_RULE}",
        )


def _passed_over(
    tree: Tree, parent: Cgroup, taken: set[str], above: set[str], depth: int
) -> Iterator[Cgroup]:
    """The running services that are in no container, other than PID 1 and Sublet."""
    for child in tree.survey.children(parent):
        if child.path in taken:
            continue
        if child.path not in above and may_be_a_service(child.path):
            if child.path not in tree.survey.premises.vital and child.populated():
                yield child
        elif depth:
            yield from _passed_over(tree, child, taken, above, depth - 1)
