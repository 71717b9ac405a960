"""Learns from past errors how many spreads of margin keep violations at the stated risk."""

import math
from itertools import pairwise

from estimators.peak.saved import SavedCalibration

AIM = 0.95
"""Of the risk. Violations come in runs, so aiming at the risk itself would often overshoot it."""
BINS, BINS_BELOW_ONE, BIN_WIDTH = 96, 64, 0.1
"""Errors are counted by their natural logarithm."""
PRIOR_ERRORS = 1700
PRIOR_TAIL = 4.5
"""A host starts as if it had made that many errors: 1% over a spread, with this power of tail."""
KEPT = 1 - 1 / 4032
"""What each new error leaves of the old ones' weight: at five minutes apart, two weeks' memory."""
BATCH = 12
"""Errors are taken in this many at a time, as that is the dearest part of a step."""
COMMONER = 6.5
"""The odds of exceeding the commoner quantile, as a multiple of the risk."""
CORRECTION_STEP = 0.0055
CORRECTION_KEPT = 0.99995
CORRECTION_LIMIT = 3.0


class Calibration:
    """The margin is a quantile of the errors, times a correction that counts violations.

    The quantile learns a host's character, and the correction makes up for what it gets wrong or
    learns too late. This is adaptive conformal prediction, applied to the margin's logarithm.
    """

    def __init__(self, risk: float, horizon_s: float) -> None:
        self._risk = risk
        self._horizon_s = horizon_s
        # One surprise violates a whole horizon's predictions, and must not count more for that.
        self._step = CORRECTION_STEP * min(1.0, 3600 / horizon_s)
        self._errors = _prior()
        self._correction = self._settled = self._violated = 0.0
        self._quantile = self._find_quantile()
        self._new_errors: list[float] = []

    def margin(self) -> float:
        """In spreads."""
        return math.exp(self._quantile + self._correction)

    def violation_rate(self) -> float | None:
        return self._violated / self._settled if self._settled else None

    def note_violation(self) -> None:
        """A prediction was exceeded. That is known before its horizon ends, and acts at once."""
        self._correction = min(CORRECTION_LIMIT, self._correction + self._step)

    def settle(self, error: float, *, violated: bool) -> None:
        """A prediction's horizon ended, with the peak `error` spreads above the expected one."""
        self._settled = self._settled * KEPT + 1
        self._violated = self._violated * KEPT + violated
        eased = self._correction * CORRECTION_KEPT - self._step * AIM * self._risk
        self._correction = max(-CORRECTION_LIMIT, eased)
        self._new_errors.append(error)
        if len(self._new_errors) == BATCH:
            self._take_in_errors()

    def save(self) -> SavedCalibration:
        return SavedCalibration(
            self._risk,
            self._horizon_s,
            self._errors,
            self._correction,
            self._settled,
            self._violated,
        )

    def restore(self, saved: SavedCalibration) -> None:
        """Take what still holds: errors belong to a horizon, and violations to a risk too."""
        if len(saved.errors) != BINS:
            raise ValueError("the errors have the wrong length")
        if saved.horizon_s == self._horizon_s:
            self._errors = saved.errors
            self._quantile = self._find_quantile()
            if saved.risk == self._risk:
                self._correction = saved.correction
                self._settled, self._violated = saved.settled, saved.violated

    def _take_in_errors(self) -> None:
        kept = KEPT**BATCH
        self._errors = [weight * kept for weight in self._errors]
        while self._new_errors:
            self._errors[_bin(self._new_errors.pop())] += 1
        self._quantile = self._find_quantile()

    def _find_quantile(self) -> float:
        """A commoner quantile has an equal say, or one surprise would set the margin for weeks."""
        share = AIM * self._risk
        commoner = COMMONER * share / (1 + COMMONER * share)
        return (self._exceeded_by(share) + self._exceeded_by(commoner)) / 2

    def _exceeded_by(self, share: float) -> float:
        """The logarithm of the error that `share` of all errors exceed."""
        remaining = share * sum(self._errors)
        for index in range(BINS - 1, 0, -1):
            weight = self._errors[index]
            if weight > remaining:
                return _edge(index + 1 - remaining / weight)
            remaining -= weight
        return _edge(1)


def _edge(index: float) -> float:
    return (index - BINS_BELOW_ONE) * BIN_WIDTH


def _bin(error: float) -> int:
    if error <= 0:
        return 0
    return min(BINS - 1, max(0, math.floor(math.log(error) / BIN_WIDTH) + BINS_BELOW_ONE))


def _prior() -> list[float]:
    above = [1 / (1 + 99 * math.exp(PRIOR_TAIL * _edge(index))) for index in range(1, BINS)]
    return [PRIOR_ERRORS * (low - high) for low, high in pairwise([1.0, *above, 0.0])]
