"""Scores for a predictor, pooled over the scored times of any number of hosts."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from estimators.replay.oracle import Truth
from estimators.replay.run import Forecast
from estimators.replay.trace import DAY_S, HOUR_S
from estimators.slack import Name

SECONDS_PER_UNIT_HOUR: dict[Name, float] = {"cpus": HOUR_S, "mem": 1024 * HOUR_S}


class Score(Struct, frozen=True, kw_only=True):
    """Rates and shares are fractions. Hours are core-hours or GiB-hours."""

    predictor: str
    resource: Name
    samples: int
    violation_rate: float
    worst_host_violation_rate: float
    mean_severity: float
    worst_severity: float
    savings: float
    share_of_oracle: float | None
    saved_hours: float
    lent_hours: float | None
    offer_changes_per_day: float | None


@dataclass
class Tally:
    """Running sums for one predictor and resource."""

    predictor: str
    resource: Name
    samples: int = 0
    violations: int = 0
    worst_rate: float = 0.0
    severity: float = 0.0
    worst_severity: float = 0.0
    savings: float = 0.0
    oracle_savings: float = 0.0
    duration_s: float = 0.0
    saved_s: float = 0.0
    lent_s: float | None = None
    changes: int = 0

    def add(self, truth: Truth, forecast: Forecast) -> None:
        """Count one more host, which must have some scored time."""
        scored, violated = truth.scored, truth.violated(forecast.peak)
        allocated, durations_s = truth.allocated[scored], truth.durations_s[scored]
        saved = np.maximum(0.0, allocated - forecast.peak[scored])
        shortfalls = 1 - forecast.peak[violated] / truth.oracle[violated]
        self.samples += len(saved)
        self.violations += len(shortfalls)
        self.worst_rate = max(self.worst_rate, len(shortfalls) / len(saved))
        self.severity += float(shortfalls.sum())
        self.worst_severity = float(shortfalls.max(initial=self.worst_severity))
        self.savings += float((saved / allocated).sum())
        self.oracle_savings += float((1 - truth.oracle[scored] / allocated).sum())
        self.duration_s += float(durations_s.sum())
        self.saved_s += float((saved * durations_s).sum())
        if forecast.lent is not None:
            lent = forecast.lent[scored]
            self.lent_s = (self.lent_s or 0.0) + float((lent * durations_s).sum())
            self.changes += int(np.count_nonzero(np.diff(lent)))

    def score(self) -> Score:
        hour, lent_s = SECONDS_PER_UNIT_HOUR[self.resource], self.lent_s
        changes_per_day = self.changes * DAY_S / self.duration_s
        return Score(
            predictor=self.predictor,
            resource=self.resource,
            samples=self.samples,
            violation_rate=self.violations / self.samples,
            worst_host_violation_rate=self.worst_rate,
            mean_severity=self.severity / max(1, self.violations),
            worst_severity=self.worst_severity,
            savings=self.savings / self.samples,
            share_of_oracle=self.savings / self.oracle_savings if self.oracle_savings else None,
            saved_hours=self.saved_s / hour,
            lent_hours=None if lent_s is None else lent_s / hour,
            offer_changes_per_day=None if lent_s is None else changes_per_day,
        )
