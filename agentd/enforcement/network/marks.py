"""`net_cls` class IDs, for containers that have no cgroup in a v2 tree."""

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

import psutil
from cgroupspy.controllers import NetClsController
from cgroupspy.nodes import Node

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.directory import GONE, Directory
from agentd.cgroups.layout import memberships
from agentd.enforcement.journal import RetriedFile
from agentd.enforcement.knobs.renames import Search, ancestors_of
from agentd.enforcement.network.journals import Marked

UNMARKED = 0


class Marks:
    """Only a cgroup with no class ID is marked, so there is no owner's value to remember."""

    def __init__(self, journal: RetriedFile[Marked], cgroup_root: str, class_id: int) -> None:
        self._journal = journal
        self._tops = {Directory(os.fsdecode(m.path), m.inode): m for m in journal.load()}
        self._class_id = class_id
        self.root = _net_cls_directory(cgroup_root)
        """The managed root in the `net_cls` hierarchy, if that is mounted."""

    def directory_of(self, cgroup: Cgroup) -> Directory | None:
        """The container's `net_cls` cgroup, unless it has none or its owner gave it a class ID."""
        found = Directory.at(f"{self.root}/{cgroup.path}") if self.root else None
        # Were the container gone, the path might be a guaranteed successor's.
        if found and Directory.at(cgroup.roster().path) == cgroup.roster():
            return found if _class_id_of(found) in (UNMARKED, self._class_id) else None
        return None

    def converge(self, tops: Collection[Directory]) -> list[str]:
        """Mark just these subtrees. Returns a line for each that was cleared. Raises `OSError`."""
        search, known = Search(), self._tops
        left = (search.find(top, known[top].ancestors) for top in known.keys() - {*tops})
        cleared = [top for top in left if top and _change(top, self._class_id, UNMARKED)]
        if known.keys() != {*tops} or self._journal.behind:
            marked = {
                top: known.get(top) or Marked(os.fsencode(top.path), top.inode, ancestors_of(top))
                for top in tops
            }
            self._journal.save(marked.values())
            self._tops = marked
        for top in tops:
            _change(top, UNMARKED, self._class_id)
        return [f"{top.path}: net_cls.classid is {UNMARKED} again" for top in cleared]


def _change(top: Directory, old: int, new: int) -> bool:
    """Parents go first, and are listed afterwards, so that no child inherits `old` unseen."""
    changed = False
    pending = [top]
    for directory in pending:
        try:
            if _class_id_of(directory) == old:
                with directory.pinned() as fd:
                    NetClsController(Node(f"/proc/self/fd/{fd}")).class_id = new
                changed = True
        except OSError as error:
            if error.errno not in GONE:
                raise
        pending.extend(directory.children().values())
    return changed


def _class_id_of(directory: Directory) -> int | None:
    text = directory.read("net_cls.classid")
    return int(text) if text else None


def _net_cls_directory(cgroup_root: str) -> str | None:
    for mount in psutil.disk_partitions(all=True):
        if mount.fstype == "cgroup" and "net_cls" in mount.opts.split(","):
            own = memberships(os.fsdecode(Path("/proc/self/cgroup").read_bytes()))["net_cls"]
            return posixpath.normpath(f"{mount.mountpoint}/{posixpath.join(own, cgroup_root)}")
    return None
