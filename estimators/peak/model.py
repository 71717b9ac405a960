"""From what history shows to an expected peak and its spread.

The weights were fitted to real traces, as docs/estimators.md describes. Every term is in the
resource's own unit, so the same weights serve hosts of any size. CPU and memory differ by a scale.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from estimators.peak.history import Member, Rhythm
from estimators.slack import Name

HORIZON_POWER = 0.25
"""How the spread grows with the horizon."""
SCALES: dict[Name, float] = {"cpus": 0.8, "mem": 1.0}


class Headroom(NamedTuple):
    """How far the present containers could rise."""

    unused: float
    to_highs: float
    """Back to their own highs. They seldom go together, so this adds in quadrature."""
    unproven: float

    @classmethod
    def of(cls, members: Mapping[str, Member], uses: Mapping[str, float]) -> "Headroom":
        unused = squares = unproven = 0.0
        for name, member in members.items():
            use = uses[name]
            if member.size > use:
                unused += member.size - use
            if (gap := member.high - use) > 0:
                squares += gap * gap
            unproven += member.unproven
        return cls(unused, math.sqrt(squares), min(unproven, unused))


def expected_peak(level: float, swing: float, rhythm: Rhythm, headroom: Headroom) -> float:
    """`level` is the peak of the last few minutes, and `swing` its change in the last few steps."""
    return (
        level
        + 0.2 * max(0.0, rhythm.recent - level)
        + 0.14 * max(0.0, rhythm.this_time_last_week - level)
        + 0.043 * max(0.0, rhythm.this_time_any_day - level)
        + 0.26 * rhythm.climb
        + 0.38 * swing
        + headroom.unproven
    )


def least_peak(level: float, rhythm: Rhythm) -> float:
    """What has come at this time of day more than once is expected in full, whatever the margin."""
    return min(level + rhythm.repeated_climb, rhythm.this_time_any_day)


def spread(level: float, swing: float, rhythm: Rhythm, headroom: Headroom) -> float:
    """The scale of the error within an hour.

    Use cannot rise without bound, so a large spread levels off towards the room that there is:
    the unused allocation, or more if use has been seen to disregard that.
    """
    to_week = max(0.0, rhythm.week - level)
    unbounded = (
        0.6 * swing
        + 2.8 * headroom.to_highs
        + 0.23 * to_week
        + 0.016 * headroom.unused
        + 0.003 * level
    )
    room = max(headroom.unused, 3 * headroom.to_highs, 3 * to_week) + 0.2 * level
    return unbounded * room / (room + 3.1 * unbounded) if room else unbounded


@lru_cache(maxsize=64)
def scale(resource: Name, horizon_s: float) -> float:
    return SCALES[resource] * math.pow(horizon_s / 3600, HORIZON_POWER)
