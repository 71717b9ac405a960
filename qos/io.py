"""The ladder for I/O, which only ever throttles."""

import math

from qos.controller import Limits
from qos.harm import StallMeter
from qos.settings import PressureSettings
from qos.throttle import Throttle, User
from resources.snapshot import Container, Snapshot
from resources.thresholds import Cause

LEAST_MIB_PER_S = 1.0
"""Any slower, and services would wait behind a throttled job in the file system's journal."""


class IoLadder:
    def __init__(self, settings: PressureSettings) -> None:
        self.meter = StallMeter("io_pressure", "I/O", settings.io_pressure)
        self._throttle = Throttle(LEAST_MIB_PER_S, settings.release_after, "MiB/s")
        self._opaque: set[str] = set()
        self._was_hurt = False

    @property
    def releases(self) -> dict[str, Cause]:
        return self._throttle.releases

    def decide(
        self, snapshot: Snapshot, services: list[Container], victims: list[Container]
    ) -> dict[str, Limits]:
        users = [User(c.key, c.priority, c.io_rate or 0.0) for c in victims]
        # The first tick of a stall has no rates yet, and absent is not idle.
        unmeasured = {c.key for c in victims if c.io_rate is None}
        measured = unmeasured <= self._opaque
        harm = self.meter.assess(services, undisturbed=measured and self._throttle.harmless(users))
        # A job with no rate even in a lasting stall will never have one. Waiting for it would keep
        # the others throttled for good.
        hurt = harm.level > 1
        self._opaque = unmeasured if hurt and self._was_hurt else self._opaque & unmeasured
        self._was_hurt = hurt
        self._throttle.step(snapshot.time_s, harm, users, room=math.inf)
        return {key: Limits(c.cause, io_rate=c.rate) for key, c in self._throttle.caps.items()}
