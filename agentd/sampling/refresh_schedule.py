"""Whose turn it is to have its limits read again. They change seldom, and are dear to read."""

from collections import deque
from collections.abc import Mapping

from agentd.sampling.tracked import Tracked

REFRESH_S = 30.0
"""Each container's limits are read this often, a few containers a tick."""
LEAST_TURNS_PER_S = 5
"""So that a small host follows its owners closely."""
SETTLING_S = 2.0
"""A new container's limits are read every tick for this long, while its owner sets them."""


class RefreshSchedule:
    def __init__(self) -> None:
        self._queue: deque[Tracked] = deque()
        self._settling: list[Tracked] = []
        self._turned_s = self._turns_owed = 0.0

    def add(self, newcomer: Tracked) -> None:
        self._queue.append(newcomer)
        self._settling.append(newcomer)

    def keep_only(self, by_path: Mapping[str, Tracked]) -> None:
        self._queue = deque(t for t in self._queue if by_path.get(t.cgroup.path) is t)
        self._settling = [t for t in self._settling if by_path.get(t.cgroup.path) is t]

    def skip(self, now_s: float) -> None:
        self._turned_s = now_s

    def turn(self, now_s: float) -> list[Tracked]:
        """The containers that have fallen due since the last call."""
        due = self._settling
        self._settling = [t for t in due if now_s - t.started_s < SETTLING_S]
        count, elapsed_s, self._turned_s = len(self._queue), now_s - self._turned_s, now_s
        share = max(count, LEAST_TURNS_PER_S * REFRESH_S) * elapsed_s / REFRESH_S
        turns, self._turns_owed = divmod(min(count, self._turns_owed + share), 1)
        for _ in range(int(turns)):
            due.append(self._queue[0])
            self._queue.rotate(-1)
        return due
