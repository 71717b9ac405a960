"""The shaped interface: taken only when it is free, and journalled before it is."""

import errno
import os
import socket

from agentd.config import Network
from agentd.enforcement.journal import RetriedFile
from agentd.enforcement.network.classifier import classifier
from agentd.enforcement.network.htb import HANDLE, REVOCABLE, Htb, htb_on
from agentd.enforcement.network.journals import Claim
from agentd.errors import SubletError


def namespace_of(process: int | str = "self") -> int:
    return os.stat(f"/proc/{process}/ns/net").st_ino


class Link:
    def __init__(self, journal: RetriedFile[Claim]) -> None:
        self._journal = journal
        self._claims = self._journal.load()
        self._in_force: tuple[Claim, frozenset[int]] | None = None

    def shape(self, network: Network, inodes: frozenset[int]) -> None:
        """Put these v2 cgroups, and those marked through `net_cls`, behind all other traffic.

        Raises `SubletError` if the interface is missing or is another's, and `OSError` otherwise.
        """
        claim = Claim(namespace_of(), _index_of(network.interface), network.interface)
        self.release(keep=claim)
        with htb_on(claim.index) as htb:
            standing = self._in_force is not None and htb.classifying()
            if standing and self._in_force == (claim, inodes):
                return
            with classifier(inodes, REVOCABLE) as program:
                if not standing:
                    self._take(claim, htb)
                    htb.share(network.rate)
                htb.classify(program)
            self._in_force = claim, inodes

    def release(self, keep: Claim | None = None) -> list[str]:
        """Give each interface its default back. Returns a line for each. Raises `OSError`."""
        lifted = []
        self._journal.catch_up(self._claims)
        for claim in [each for each in self._claims if each != keep]:
            if claim.namespace == namespace_of():
                self._in_force = None
                if _remove_from(claim.index):
                    lifted.append(f"{claim.name}: egress is not shaped any more")
                self._record([each for each in self._claims if each != claim])
        return lifted

    def out_of_reach(self) -> list[str]:
        """No error, as the namespace may be long gone. The claim stays in case it is not."""
        return [
            f"{claim.name} was shaped in network namespace {claim.namespace}; "
            "run `sublet restore` in there"
            for claim in self._claims
            if claim.namespace != namespace_of()
        ]

    def _take(self, claim: Claim, htb: Htb) -> None:
        """Our handle alone does not make a discipline ours: another agent uses the same."""
        self._in_force = None
        others = [each for each in self._claims if each != claim]
        found = htb.configured()
        if not found:
            self._record([*others, claim])
            htb.add()
        elif claim not in self._claims or found.get(HANDLE) != "htb":
            self._record(others)
            names = ", ".join(sorted(set(found.values())))
            raise SubletError(f"its queueing set-up ({names}) is not ours, and is left alone")

    def _record(self, claims: list[Claim]) -> None:
        if claims != self._claims:
            self._journal.save(claims)
            self._claims = claims


def _index_of(interface: str) -> int:
    try:
        return socket.if_nametoindex(interface)
    except OSError:
        raise SubletError("there is no such interface") from None


def _remove_from(index: int) -> bool:
    try:
        with htb_on(index) as htb:
            return htb.remove()
    except OSError as error:
        if error.errno != errno.ENODEV:
            raise
        return False
