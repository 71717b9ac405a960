"""Past `memory_limit`, straight to the top of the ladder: as few kills as cover the shortfall."""

import math
from collections.abc import Collection

from msgspec import structs

from qos.controller import Limits, Verdict
from qos.headroom import NOTABLE, Headroom
from qos.restarts import Restarts
from qos.returning import Returning
from qos.settings import PressureSettings
from qos.victims import MARGIN, by_what_death_frees, fewest, without_crumbs
from resources.snapshot import Container, Pool, Snapshot, Tier
from resources.thresholds import Cause

ROOT = ""
LOOKAHEAD_S = 1.0
WATCH_AFTER_KILL_S = 2.0
WATCH_INTERVAL_S = 0.05


class Emergency:
    def __init__(self, settings: PressureSettings) -> None:
        self._share = settings.memory_limit
        self._restarts = Restarts(settings.hold_back)
        self._returning = Returning()
        self._headrooms: dict[str, Headroom] = {}
        self._killed_at_s = self._judged_s = -math.inf
        self._standing = Verdict()

    @property
    def headrooms(self) -> list[Headroom]:
        return list(self._headrooms.values())

    def decide(self, snapshot: Snapshot, emptied: Collection[str] = ()) -> Verdict:
        """Those `emptied` into swap are no victims. An older snapshot changes nothing."""
        if (now_s := snapshot.time_s) < self._judged_s:
            return self._standing
        self._judged_s, headrooms = now_s, self._follow(snapshot)
        revocable = [c for c in snapshot.containers if c.tier is Tier.REVOCABLE]
        self._returning.follow(revocable, now_s)
        dying = self._returning.victims
        alive = [c for c in revocable if c.populated and c.key not in dying]
        holds = self._restarts.holds(snapshot, headrooms)
        holds = {key: limits for key, limits in holds.items() if key not in dying}
        kills: dict[str, Limits] = {}
        for headroom in headrooms:
            if headroom.short:
                others = [c for c in alive if c.key not in kills and c.key not in emptied]
                kills |= self._kills(headroom, others, holds)
        lending = bool(alive or dying or self._restarts.expected)
        alarms = {
            each.pool.name: each.used_mib + each.notable_mib if each.short else each.limit_mib
            for each in headrooms
            if each.pool.used is not None and (lending or not each.short)
        }
        watching = now_s - self._killed_at_s < WATCH_AFTER_KILL_S
        self._standing = Verdict(
            {key: limits for key, limits in holds.items() if key not in kills},
            correcting=any(each.short for each in headrooms) or any(c.key in holds for c in alive),
            memory_alarm=alarms.pop(ROOT, None),
            look_again_s=WATCH_INTERVAL_S if watching else None,
            releases=self._restarts.releases,
            pool_alarms=alarms,
            urgent=any(each.urgent_since_s <= now_s for each in headrooms),
        )
        return structs.replace(self._standing, limits=holds | kills)

    def _follow(self, snapshot: Snapshot) -> list[Headroom]:
        """The smallest come first, as their victims make room in the larger ones too."""
        root = Pool(ROOT, snapshot.room().mem, snapshot.used.mem)
        known, self._headrooms = self._headrooms, {}
        for pool in sorted((root, *snapshot.pools), key=lambda pool: pool.size):
            headroom = self._headrooms[pool.name] = known.get(pool.name) or Headroom(self._share)
            installed = snapshot.installed if pool is root else None
            headroom.follow(pool, snapshot.time_s, installed.mem if installed else pool.size)
        return self.headrooms

    def _kills(
        self, headroom: Headroom, alive: list[Container], holds: dict[str, Limits]
    ) -> dict[str, Limits]:
        pool, now_s = headroom.pool, self._judged_s
        if (shortfall := -headroom.free_mib - self._returning.mib(headroom, now_s)) <= 0:
            return {}
        # Killing a successor that is held back and still small would only start the loop.
        least = dict.fromkeys(holds, headroom.notable_mib)
        beneath = {
            c.key: c for c in alive if pool.holds(c) and (c.used.mem or 0.0) > least.get(c.key, 0.0)
        }
        candidates = by_what_death_frees(list(beneath.values()), shortfall)
        if sum(c.used.mem or 0.0 for c in candidates) < shortfall:
            candidates = without_crumbs(candidates, NOTABLE * headroom.limit_mib)
        soon_mib = MARGIN * pool.size + LOOKAHEAD_S * headroom.growth_mib_per_s
        victims = fewest(candidates, shortfall, soon_mib)
        for victim in victims:
            self._returning.expect(beneath[victim.key], victim.used.mem or 0.0, now_s)
            self._restarts.killed(beneath[victim.key], now_s)
            self._killed_at_s = now_s
        return dict.fromkeys((c.key for c in victims), Limits(_passed(headroom), kill=True))


def _passed(headroom: Headroom) -> Cause:
    used, limit, name = headroom.used_mib, headroom.limit_mib, headroom.pool.name
    where = f" in {name}" if name else ""
    reason = f"memory use of {used:.0f} MiB{where} passed the limit of {limit:.0f} MiB"
    return Cause("memory", round(used, 1), round(limit, 1), reason)
