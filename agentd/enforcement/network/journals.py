"""Where shaping is journalled. Finding out does not load pyroute2."""

import os

from msgspec import Struct

from agentd.cgroups.directory import check_path
from agentd.config import Config
from agentd.enforcement.journal import RetriedFile
from agentd.errors import Faults


class Claim(Struct, frozen=True):
    """An interface that may carry our discipline. Its index outlasts a change of name."""

    namespace: int
    index: int
    name: str

    def __post_init__(self) -> None:
        if not 0 < self.index < 1 << 31:
            raise ValueError(f"{self.index} is not the index of an interface")


class Marked(Struct):
    """The top of a subtree in which any cgroup may have our class ID, as children inherit it."""

    path: bytes
    inode: int
    ancestors: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        check_path(os.fsdecode(self.path))


def link_journal(config: Config, faults: Faults) -> RetriedFile[Claim]:
    loss = "an interface may still have Sublet's queueing discipline (htb 5b1e:)"
    return RetriedFile(config.beside_socket("link-journal"), Claim, faults, loss)


def marks_journal(config: Config, faults: Faults) -> RetriedFile[Marked]:
    loss = "cgroups may still have Sublet's net_cls.classid"
    return RetriedFile(config.beside_socket("marks-journal"), Marked, faults, loss)


def anything_journalled(config: Config, faults: Faults) -> bool:
    return bool(link_journal(config, faults).load() or marks_journal(config, faults).load())
