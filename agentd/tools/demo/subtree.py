"""The demo's private cgroups: a small host, with `web` and `batch` side by side in it."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import UNIFIED, Layout, memberships
from agentd.cgroups.limits import root_size
from agentd.errors import SubletError
from agentd.jobs.cgroups import remove
from agentd.server.locks import subtree_lock
from agentd.tools.demo.processes import child
from agentd.tools.demo.script import HOST_MIB, UnavailableError
from resources.units import MIB

CONTROLLERS = "+cpu +memory"
REMOVAL_PATIENCE_S = 10


class Subtree(NamedTuple):
    name: str
    cgroup_root: str
    """The setting that gives it to an agent which this process starts."""
    web: Cgroup
    batch: Cgroup


@contextmanager
def private_subtree() -> Iterator[Subtree]:
    """Raises `UnavailableError` where it cannot, or must not, be made."""
    if os.geteuid() != 0:
        raise UnavailableError("it needs root, to make cgroups")
    name = cgroup_root = f"sublet-demo-{os.getpid()}-{secrets.token_hex(2)}"
    with ExitStack() as undo:
        try:
            layout = Layout.find(name)
            _refuse_if_managed(layout)
            _refuse_if_cramped(layout)
            if layout.roots.keys() == {UNIFIED} and os.path.isdir("/run/systemd/system"):
                cgroup_root = f"{undo.enter_context(_delegated_scope(name))}/host"
            web, batch = _make(Layout.find(cgroup_root), undo)
        except (OSError, SubletError) as error:
            raise UnavailableError(f"it cannot make cgroups here ({error})") from None
        yield Subtree(name, cgroup_root, web, batch)


def _refuse_if_managed(layout: Layout) -> None:
    """That agent would count the demo's load, and might correct real jobs because of it."""
    try:
        with subtree_lock(layout):
            pass
    except SubletError:
        raise UnavailableError(
            "an agent already manages this host, and might evict real jobs to make room for the "
            "demo's load. Stop that agent first, or use another host"
        ) from None


def _refuse_if_cramped(layout: Layout) -> None:
    free_mib = min(psutil.virtual_memory().available / MIB, root_size(layout).mem)
    if free_mib < (needed_mib := 1.5 * HOST_MIB):
        raise UnavailableError(f"it needs {needed_mib:.0f} MiB of memory, and has {free_mib:.0f}")


@contextmanager
def _delegated_scope(name: str) -> Iterator[str]:
    """A v2 cgroup that hands controllers down, which the shell's own cannot while it is in there.

    An idle process keeps the scope alive. Once that has gone, systemd removes the scope.
    """
    scope = ["systemd-run", "--quiet", "--scope", "--collect", f"--unit={name}", "-pDelegate=yes"]
    with child("systemd-run", [*scope, "sh", "-c", "echo ready; exec cat"]) as keeper:
        if (answer := keeper.answer()) != "ready":
            raise SubletError(f"systemd-run: {answer}")
        cgroup = memberships(Path(f"/proc/{keeper.pid}/cgroup").read_text())[UNIFIED]
        directory = Path(Layout.find(cgroup).roots[UNIFIED].directory)
        (directory / "keeper").mkdir()
        (directory / "keeper/cgroup.procs").write_text(str(keeper.pid))
        (directory / "cgroup.subtree_control").write_text(CONTROLLERS)
        yield cgroup


def _make(layout: Layout, undo: ExitStack) -> tuple[Cgroup, Cgroup]:
    # A new v1 cpuset admits nobody, and affinity does the same job on every layout.
    directories = {root.directory for name, root in layout.roots.items() if name != "cpuset"}
    undo.callback(_remove, layout)
    for directory in directories:
        os.mkdir(directory)
    host = Cgroup.at(layout).directories
    if {"cpu", "memory"} <= host.keys():
        host["memory"].write("memory.limit_in_bytes", str(HOST_MIB * MIB))
    elif UNIFIED in host and {"cpu", "memory"} <= _controllers(host[UNIFIED].path):
        host[UNIFIED].write("memory.max", str(HOST_MIB * MIB))
        host[UNIFIED].write("cgroup.subtree_control", CONTROLLERS)
    else:
        raise SubletError("they would lack the cpu or the memory controller")
    for directory in directories:
        os.mkdir(f"{directory}/web")
        os.mkdir(f"{directory}/batch")
    return Cgroup.at(layout, "web"), Cgroup.at(layout, "batch")


def _controllers(directory: str) -> set[str]:
    return set(Path(directory, "cgroup.controllers").read_text().split())


def _remove(layout: Layout) -> None:
    deadline_s = time.monotonic() + REMOVAL_PATIENCE_S
    while not remove(host := Cgroup.at(layout)):
        if time.monotonic() > deadline_s:
            raise SubletError(f"could not remove the cgroup {host.roster().path}")
        time.sleep(0.05)
