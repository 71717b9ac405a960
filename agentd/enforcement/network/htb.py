"""Sublet's queueing discipline on one interface, over netlink. Every call blocks."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from pyroute2 import IPRoute, NetlinkError
from pyroute2.netlink.rtnl import TC_H_INGRESS, TC_H_ROOT

HANDLE = 0x5B1E_0000
"""`5b1e:` as tc prints it. The kernel's default disciplines all have the handle 0."""
LINK, GUARANTEED, REVOCABLE = HANDLE | 1, HANDLE | 2, HANDLE | 3

TRICKLE = 0.01
"""The share that revocable traffic always has, so that its connections do not time out."""
BURST_S = 0.005
"""How late the kernel's timer may be before the link loses capacity."""
FRAME_BYTES = 1600
QUANTUM_BYTES = 1 << 16


class Htb:
    def __init__(self, netlink: IPRoute, index: int) -> None:
        self._netlink = netlink
        self._index = index

    def configured(self) -> dict[int, str]:
        """The kind of each egress discipline that is not the kernel's default, by handle."""
        return {
            qdisc["handle"]: qdisc.get("TCA_KIND")
            for qdisc in self._netlink.get_qdiscs(self._index)
            if qdisc["handle"] and qdisc["parent"] != TC_H_INGRESS
        }

    def classifying(self) -> bool:
        """Whether our filter is there. Far cheaper than `configured`, which lists every link."""
        return any(f["handle"] for f in self._netlink.get_filters(self._index, parent=HANDLE))

    def add(self) -> None:
        """The kernel refuses this if anything but its default is there."""
        self._netlink.tc("add", "htb", self._index, HANDLE, default=GUARANTEED - HANDLE)

    def share(self, rate_bits: float) -> None:
        """Either class may borrow up to the whole link, and the guaranteed one borrows first."""
        ceiling = int(rate_bits / 8)
        for handle, parent, share, priority in (
            (LINK, HANDLE, 1, 0),
            (GUARANTEED, LINK, 1 - TRICKLE, 0),
            (REVOCABLE, LINK, TRICKLE, 7),
        ):
            rate = int(share * ceiling)
            self._netlink.tc(
                "replace-class",
                "htb",
                self._index,
                handle,
                parent=parent,
                prio=priority,
                rate=rate,
                ceil=ceiling,
                burst=rate * BURST_S + FRAME_BYTES,
                cburst=ceiling * BURST_S + FRAME_BYTES,
                quantum=QUANTUM_BYTES,
            )

    def classify(self, program: int) -> None:
        """Takes the place of the program before it, with no packet in between."""
        self._netlink.tc(
            "replace-filter",
            "bpf",
            self._index,
            1,
            parent=HANDLE,
            prio=1,
            fd=program,
            name="sublet",
        )

    def remove(self) -> bool:
        """Whether there was one of ours. Its classes and filter go too, and the default returns."""
        if ours := self.configured().get(HANDLE) == "htb":
            self._netlink.tc("del", index=self._index, handle=HANDLE, parent=TC_H_ROOT)
        return ours


@contextmanager
def htb_on(index: int) -> Iterator[Htb]:
    """Raises `OSError`. pyroute2 runs an event loop, so the thread must have none running."""
    try:
        with IPRoute() as netlink:
            yield Htb(netlink, index)
    except NetlinkError as error:
        lacking = error.code == errno.ENOENT
        reason = "the kernel lacks sch_htb or cls_bpf" if lacking else os.strerror(error.code)
        raise OSError(error.code, reason) from error
