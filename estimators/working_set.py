"""How much page cache services rely on. Cache is lent only once it has shown itself cold.

The kernel's active list does not age without pressure, so it is only the most that may be relied
on. Cache shows itself cold in one of two ways: its service reads too little to have touched it, or
borrowers take it bit by bit and the service does not read it in again.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from estimators.window import RecentPeak

NOTABLE_MIB = 16.0
REFAULTING_MIB_PER_S, SURELY_MIB_PER_S = 1.0, 10.0
"""The lower rate counts only if it is seen twice within `TWICE_WITHIN_S`."""
TWICE_WITHIN_S = 5.0
STALLING = 0.01
EPISODE_S = 60.0
"""A service's active cache is remembered this long, and refaults this close are one episode."""
MOST_GROWTH = 0.1
"""Of the host's memory: how much more than it has ever had a service is taken to want."""
LONGEST_PROOF_FACTOR = 32
TRIAL_STEP, TRIAL_STEPS = 0.03, 20
"""A share of the host's memory, and how many such steps are taken in `cold_after`."""
TAKEN_UP = 0.88
"""Of the host's memory. While use and relied cache are less, no loan puts cache to the test."""


class Reading(NamedTuple):
    """One service's page cache, in MiB."""

    size: float
    active: float
    refault_mib_per_s: float = 0.0
    touched: float = math.inf
    """The most that it can have used within `cold_after`."""
    crowded: bool = False
    """Whether it competes for memory with other work, and not just with its own limit."""
    stall: float = 0.0
    """The share of time that it has stalled on memory."""


class WorkingSet(NamedTuple):
    relied: float = 0.0
    needed: float = 0.0


class _Service:
    def __init__(self, cold_after_s: float) -> None:
        self._cold_after_s = cold_after_s
        self._episode_s = min(EPISODE_S, cold_after_s)
        self._high = RecentPeak(self._episode_s)
        self._wanted_mib, self._proof_factor = 0.0, 1
        self._crowded_s = self._refaulted_s = self._struck_s = self._proven_until_s = -math.inf

    def follow(self, now_s: float, cache: Reading, host_mib: float) -> WorkingSet:
        high_mib = self._high.add(now_s, cache.active)
        self._crowded_s = now_s if cache.crowded else self._crowded_s
        if cache.refault_mib_per_s >= REFAULTING_MIB_PER_S:
            self._refaulted_s = now_s
            if self._thrashes(now_s, cache, high_mib):
                self._prove(now_s, cache, high_mib, host_mib)
        elif now_s - self._refaulted_s > self._episode_s:
            self._wanted_mib = 0.0
        if now_s < self._proven_until_s:
            return WorkingSet(mib := max(self._wanted_mib, cache.active), mib)
        self._wanted_mib = 0.0
        # What it has just lost on a full host was pushed out, and has yet to show itself cold.
        pushed = now_s - self._crowded_s <= self._episode_s
        return WorkingSet(min(high_mib if pushed else cache.active, cache.touched))

    def _thrashes(self, now_s: float, cache: Reading, high_mib: float) -> bool:
        """A backup refaults too, but has no active cache, and does not stall on memory."""
        if not (cache.crowded and (high_mib >= NOTABLE_MIB or cache.stall >= STALLING)):
            return False
        again, self._struck_s = now_s - self._struck_s <= TWICE_WITHIN_S, now_s
        return again or cache.refault_mib_per_s >= SURELY_MIB_PER_S

    def _prove(self, now_s: float, cache: Reading, high_mib: float, host_mib: float) -> None:
        """It wants what it had, or else more than it has. Each new proof lasts twice as long."""
        if now_s >= self._proven_until_s:
            self._proof_factor = min(2 * self._proof_factor, LONGEST_PROOF_FACTOR)
        self._proven_until_s = now_s + self._proof_factor * self._cold_after_s
        more_mib = min(cache.refault_mib_per_s, MOST_GROWTH * host_mib)
        wanted_mib = high_mib if high_mib > cache.size + NOTABLE_MIB else cache.size + more_mib
        self._wanted_mib = max(self._wanted_mib, wanted_mib)


class WorkingSets:
    def __init__(self, cold_after_s: float) -> None:
        self._cold_after_s = cold_after_s
        self._services: dict[str, _Service] = {}
        self._trial_mib, self._stepped_s = 0.0, math.inf

    def follow(
        self,
        now_s: float,
        readings: Mapping[str, Reading],
        host_mib: float,
        used_mib: float,
        borrowed_mib: float,
    ) -> dict[str, WorkingSet]:
        """By the same keys. A service that is left out is forgotten."""
        known, cold_after_s = self._services, self._cold_after_s
        self._services = {key: known.get(key) or _Service(cold_after_s) for key in readings}
        sets = {k: each.follow(now_s, readings[k], host_mib) for k, each in self._services.items()}
        doubtful_mib = sum(each.relied - each.needed for each in sets.values())
        held_mib = used_mib + sum(each.relied for each in sets.values()) - self._trial_mib
        if any(r.crowded and r.refault_mib_per_s >= SURELY_MIB_PER_S for r in readings.values()):
            self._trial_mib, self._stepped_s = 0.0, now_s
        elif borrowed_mib < NOTABLE_MIB or held_mib < TAKEN_UP * host_mib:
            self._stepped_s = now_s
        elif now_s - self._stepped_s >= cold_after_s / TRIAL_STEPS:
            self._trial_mib, self._stepped_s = self._trial_mib + TRIAL_STEP * host_mib, now_s
        self._stepped_s = min(self._stepped_s, now_s)
        self._trial_mib = min(self._trial_mib, doubtful_mib)
        kept = 1 - self._trial_mib / doubtful_mib if doubtful_mib else 1.0
        return {
            k: each if each.needed else WorkingSet(each.relied * kept) for k, each in sets.items()
        }
