"""How close memory use is to one limit, and how long what is left will last."""

import math

from resources.snapshot import Pool

SHORTEST_SPAN_S = 0.02
"""Over less, the noise between two readings would pass for growth."""
RESERVE = 0.25
"""Of the margin beyond `memory_limit`. The kernel cannot drop every last page of cache."""
URGENT_S = 0.25
NOTABLE = 0.01
"""Of a pool's size: a change in use that is worth another look."""


class Headroom:
    def __init__(self, share: float) -> None:
        self._share = share
        self._earlier = self._recent = (-math.inf, 0.0)  # when, and how many MiB were in use
        self.pool = Pool("", 0.0, None)
        self.used_mib = self.growth_mib_per_s = 0.0
        """The last that were known."""
        self.urgent_since_s = math.inf

    @property
    def limit_mib(self) -> float:
        return self._share * self.pool.size

    @property
    def free_mib(self) -> float:
        return self.limit_mib - self.used_mib

    @property
    def short(self) -> bool:
        return self.pool.used is not None and self.free_mib < 0

    @property
    def notable_mib(self) -> float:
        return NOTABLE * self.pool.size

    def follow(self, pool: Pool, now_s: float, full_mib: float) -> None:
        """The kernel kills at `full_mib`, which an orchestrator's total may lie well below."""
        self.pool = pool
        if (used := pool.used) is not None:
            self.used_mib = used
            self.growth_mib_per_s = max(
                max(0.0, used - mib) / max(now_s - then_s, SHORTEST_SPAN_S)
                for then_s, mib in (self._earlier, self._recent)
            )
            if now_s - self._recent[0] >= SHORTEST_SPAN_S:
                self._earlier, self._recent = self._recent, (now_s, used)
        left_mib = full_mib * (1 - RESERVE * (1 - self._share)) - self.used_mib
        urgent = self.short and left_mib < URGENT_S * self.growth_mib_per_s
        self.urgent_since_s = min(self.urgent_since_s, now_s) if urgent else math.inf
