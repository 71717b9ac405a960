"""Mesos's load controller."""

from qos.controller import Limits, Verdict
from resources import settings
from resources.snapshot import Load, Snapshot
from resources.thresholds import Cause, LoadThreshold


class LoadController:
    """Over the 5- or the 15-minute threshold, every revocable container goes."""

    class Settings(settings.Settings, frozen=True, kw_only=True):
        load_threshold_5min: LoadThreshold | None = None
        load_threshold_15min: LoadThreshold | None = None

        def __post_init__(self) -> None:
            if self.load_threshold_5min is None and self.load_threshold_15min is None:
                raise ValueError("set load_threshold_5min, load_threshold_15min or both")

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def decide(self, snapshot: Snapshot) -> Verdict:
        cause = snapshot.load and self._overload(snapshot.load)
        if not cause:
            return Verdict()
        kill = Limits(cause, kill=True)
        return Verdict({victim.key: kill for victim in snapshot.victims()}, correcting=True)

    def _overload(self, load: Load) -> Cause | None:
        for minutes, average, limit in (
            (5, load.five, self._settings.load_threshold_5min),
            (15, load.fifteen, self._settings.load_threshold_15min),
        ):
            if limit is not None and average > limit:
                reason = f"{minutes}-minute load of {average:.2f} is over {limit:g}"
                return Cause(f"load_{minutes}min", average, limit, reason)
        return None
