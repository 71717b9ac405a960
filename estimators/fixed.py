"""Estimators that lend a set amount: Mesos's own two, and Blue Yonder's."""

from estimators.estimator import Estimate
from resources import Resources, settings
from resources.snapshot import Quantity, Snapshot
from resources.thresholds import Thresholds


class NoopEstimator:
    """Lends nothing."""

    Settings = settings.Settings

    def __init__(self, _: settings.Settings) -> None:
        self._estimate = Estimate(most=Quantity(), reason="the noop estimator lends nothing")

    def estimate(self, snapshot: Snapshot) -> Estimate:
        return self._estimate


class FixedEstimator:
    """Lends `resources`, whatever the host is doing."""

    class Settings(settings.Settings, frozen=True, kw_only=True):
        resources: Resources

        def __post_init__(self) -> None:
            settings.check_spelling(entry.name for entry in self.resources)

    def __init__(self, settings: Settings) -> None:
        self._estimate = Estimate(
            total=settings.resources, most=Quantity.of(settings.resources), reason="a fixed amount"
        )

    def estimate(self, snapshot: Snapshot) -> Estimate:
        return self._estimate


class ThresholdEstimator:
    """Lends `resources` while load and memory use stay under their thresholds."""

    class Settings(Thresholds, frozen=True, kw_only=True):
        resources: Resources

        def __post_init__(self) -> None:
            settings.check_spelling(entry.name for entry in self.resources)

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def estimate(self, snapshot: Snapshot) -> Estimate:
        amount = self._settings.resources
        obstacle = self._obstacle(snapshot)
        return Estimate(
            total=Resources() if obstacle else amount,
            most=Quantity.of(amount),
            reason=obstacle or "no threshold is reached",
        )

    def _obstacle(self, snapshot: Snapshot) -> str | None:
        if snapshot.load is None or snapshot.host_mem_used is None:
            return "the host's load or memory use cannot be read"
        cause = self._settings.load_reached(snapshot) or self._settings.memory_reached(snapshot)
        return cause.reason if cause else None
