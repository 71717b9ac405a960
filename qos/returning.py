"""The memory that victims still hold, which counts as free for as long as it keeps falling."""

from collections.abc import Iterable
from dataclasses import dataclass

from qos.headroom import Headroom
from resources.snapshot import Container, State

DYING_PATIENCE_S = 10.0
DEAD_PATIENCE_S = 0.5
URGENT_PATIENCE_S = 0.05


@dataclass
class _Victim:
    container: Container
    mib: float
    fell_at_s: float
    kept_mib: float
    """What its death was not expected to free."""
    awaited_mib: float


class Returning:
    def __init__(self) -> None:
        self.victims: dict[str, _Victim] = {}

    def expect(self, victim: Container, freed_mib: float, now_s: float) -> None:
        mib = victim.used.mem or 0.0
        self.victims[victim.key] = _Victim(victim, mib, now_s, mib - freed_mib, freed_mib)

    def follow(self, revocable: Iterable[Container], now_s: float) -> None:
        """A cgroup lists no process while the last one's memory is still being freed.

        What stays after that is not coming back. Nor is the memory of a victim that cannot die.
        """
        known, self.victims = self.victims, {}
        for c in revocable if known else ():
            if (victim := known.get(c.key)) is None:
                continue
            mib = victim.mib if c.used.mem is None else c.used.mem
            if mib < victim.mib - 1:
                victim.mib, victim.fell_at_s = mib, now_s
            dying = c.state is State.TERMINATING
            restarted = not dying and c.populated and mib > victim.mib + 1
            patience_s = DYING_PATIENCE_S if dying else DEAD_PATIENCE_S
            awaited = now_s - victim.fell_at_s < patience_s and not restarted
            if awaited or dying:
                # It may have grown between the last reading and the signal.
                victim.mib = max(mib, victim.mib)
                victim.awaited_mib = max(0.0, mib - victim.kept_mib) if awaited else 0.0
                self.victims[c.key] = victim

    def mib(self, to: Headroom, now_s: float) -> float:
        """When memory is about to run out, only a victim that is falling right now counts."""
        return sum(
            victim.awaited_mib
            for victim in self.victims.values()
            if to.pool.holds(victim.container)
            and now_s - max(victim.fell_at_s, to.urgent_since_s) < URGENT_PATIENCE_S
        )
