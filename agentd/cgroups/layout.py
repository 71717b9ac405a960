"""Where the managed root lies in each mounted hierarchy."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

UNIFIED = "unified"
"""Stands for the v2 tree wherever a v1 controller's name is expected."""
HIERARCHIES = (UNIFIED, "memory", "cpu", "cpuacct", "freezer", "blkio", "cpuset")
SYSTEMD = "name=systemd"
"""The v1 hierarchy, with no controller, in which systemd keeps track of each unit's processes."""


@dataclass(frozen=True)
class Root:
    """The managed root in one hierarchy. Co-mounted controllers have equal roots."""

    mount_point: str
    directory: str
    cgroup: str
    """Its path as `/proc/PID/cgroup` spells it."""


@dataclass(frozen=True)
class Layout:
    roots: dict[str, Root]
    systemd: Root | None = None
    pids: Root | None = None
    """v1's hierarchy of that name. It bounds tasks, and says nothing of whose a process is."""

    @classmethod
    def find(cls, cgroup_root: str, proc: Path = Path("/proc/self")) -> "Layout":
        """A relative `cgroup_root` lies beneath this process's cgroup, in each hierarchy."""
        own = memberships(os.fsdecode((proc / "cgroup").read_bytes()))
        roots = {}
        for name, mounted, point in _mounts(os.fsdecode((proc / "mountinfo").read_bytes())):
            cgroup = posixpath.normpath(posixpath.join(own.get(name, "/"), cgroup_root))
            beneath = relative_to(cgroup, mounted)
            if beneath is not None and name not in roots and os.path.isdir(point):
                roots[name] = Root(point, posixpath.join(point, beneath).rstrip("/"), cgroup)
        measured = {name: roots[name] for name in HIERARCHIES if name in roots}
        return cls(measured, roots.get(SYSTEMD), roots.get("pids"))

    def for_moving(self) -> "Layout":
        """systemd takes a process back that has left its unit in every hierarchy but its own."""
        more = {SYSTEMD: self.systemd, "pids": self.pids}
        return Layout(self.roots | {name: root for name, root in more.items() if root})

    @property
    def whole_host(self) -> bool:
        return all(root.cgroup == "/" for root in self.roots.values())

    def cgroups_of(self, pid: int) -> set[str]:
        """Where a process is beneath the managed root. On v1 that may differ by hierarchy."""
        try:
            paths = memberships(os.fsdecode(Path(f"/proc/{pid}/cgroup").read_bytes()))
        except OSError:
            return set()
        found = (relative_to(paths.get(name, ""), root.cgroup) for name, root in self.roots.items())
        return {path for path in found if path is not None}


def relative_to(path: str, ancestor: str) -> str | None:
    if path == ancestor:
        return ""
    prefix = ancestor.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def lineage(path: str) -> Iterator[str]:
    """A relative path, then each of its ancestors short of the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def memberships(proc_cgroup: str) -> dict[str, str]:
    lines = (line.split(":", 2) for line in proc_cgroup.split("\n") if line)
    return {name or UNIFIED: path for _, names, path in lines for name in names.split(",")}


def _mounts(mountinfo: str) -> Iterator[tuple[str, str, str]]:
    """Yield (hierarchy, the cgroup that is mounted, mount point)."""
    for line in mountinfo.splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind in ("cgroup", "cgroup2"):
            mounted, point = map(_unescape, mount.split(" ")[3:5])
            for name in options.split(",") if kind == "cgroup" else [UNIFIED]:
                yield name, mounted, point


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
