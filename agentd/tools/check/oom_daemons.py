"""Other daemons that kill for memory, and whether they can reach Sublet's containers."""

import posixpath
import re
import subprocess
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

import msgspec
import psutil

from agentd.cgroups.layout import UNIFIED
from agentd.tools.check.findings import Finding, note, ok, problem, some
from agentd.tools.check.tree import Tree, names

TIMEOUT_S = 10.0
OOMD_CONFIG = "/etc/oomd/oomd.json"
COST = "it knows nothing of tiers, and may kill a service for a shortage that lending caused"


class _Action(msgspec.Struct):
    name: str
    args: dict[str, object] = {}


class _Ruleset(msgspec.Struct):
    actions: list[_Action] = []


class _OomdConfig(msgspec.Struct):
    rulesets: list[_Ruleset]


def check(tree: Tree) -> Iterator[Finding]:
    running = {
        process.info["name"]: process.info["cmdline"] or []
        for process in psutil.process_iter(["name", "cmdline"])
        if process.info["name"] in ("systemd-oomd", "oomd", "earlyoom", "nohang")
    }
    if not running:
        yield ok("none of systemd-oomd, oomd, earlyoom and nohang is seen running")
    if "systemd-oomd" in running:
        yield _check_systemd_oomd(tree)
    if "oomd" in running:
        yield _check_oomd(tree, running["oomd"])
    for name in sorted(running.keys() & {"earlyoom", "nohang"}):
        yield note(
            f"{name} may kill any process. It goes by oom_score, which puts revocable work first, "
            "but if it acts before Sublet it ignores priorities and leaves no event",
            f"have {name} act at less free memory than qos.memory_limit leaves, or disable it",
        )


def _check_systemd_oomd(tree: Tree) -> Finding:
    """`oomctl` lists the units with ManagedOOM*=kill, those of users' managers included."""
    try:
        dump = subprocess.check_output(
            ["oomctl", "--no-pager", "dump"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            errors="surrogateescape",
            timeout=TIMEOUT_S,
        )
    except (OSError, subprocess.SubprocessError):
        return note(
            "systemd-oomd is running, and `oomctl` did not say what it watches",
            "run this check as root, and see that no watched cgroup holds a container",
        )
    watched = re.findall(r"^\s*Path: (/.*)$", dump, re.MULTILINE)
    reach = {path: _within_reach(tree, re.sub(r"[*?\[]", r"[\g<0>]", path)) for path in watched}
    if not (reached := {name for each in reach.values() for name in each}):
        return ok("systemd-oomd is running, and watches no container")
    return problem(
        f"systemd-oomd can kill in {some(reached)}: {COST}",
        "set ManagedOOMSwap=auto and ManagedOOMMemoryPressure=auto on the units of "
        + some([path for path in reach if reach[path]]),
    )


def _check_oomd(tree: Tree, argv: list[str]) -> Finding:
    words = [word for argument in argv for word in argument.split("=", 1)]
    given = (value for flag, value in pairwise(words) if flag in ("--config", "-C"))
    path = Path(next(given, OOMD_CONFIG))
    try:
        text = re.sub(rb"(?m)^\s*//.*", b"", path.read_bytes())  # oomd allows comments
        rulesets = msgspec.json.decode(text, type=_OomdConfig).rulesets
    except (OSError, ValueError) as error:
        return note(
            f"oomd is running, and {path} does not say where it kills: {error}",
            "see that no kill action's cgroup holds a container",
        )
    reached = {
        name
        for ruleset in rulesets
        for action in ruleset.actions
        if action.name.startswith("kill") and "cgroup" in action.args
        for glob in str(action.args["cgroup"]).split(",")
        for name in _within_reach(tree, glob)
    }
    if not reached:
        return ok("oomd is running, and kills in no container")
    return problem(
        f"oomd can kill in {some(reached)}: {COST}",
        f"take their cgroups out of the kill actions in {path}, or disable oomd",
    )


def _within_reach(tree: Tree, glob: str) -> list[str]:
    """The containers above, at or beneath the v2 cgroups that a glob names."""
    if (root := tree.layout.roots.get(UNIFIED)) is None:
        return []

    def levels(path: str) -> list[str]:
        return [level for level in path.split("/") if level]

    def overlaps(path: str) -> bool:
        return all(map(fnmatchcase, levels(posixpath.join(root.cgroup, path)), levels(glob)))

    return names([each for each in tree.found if overlaps(each.cgroup.path)])
