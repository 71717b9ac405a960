"""The peak of a series over a sliding span of time."""

from collections import deque


class RecentPeak:
    def __init__(self, span_s: float) -> None:
        self._span_s = span_s
        self._falling: deque[tuple[float, float]] = deque()

    def add(self, time_s: float, value: float) -> float:
        """Record a value, and return the highest within the span."""
        falling = self._falling
        while falling and falling[-1][1] <= value:
            falling.pop()
        falling.append((time_s, value))
        while falling[0][0] < time_s - self._span_s:
            falling.popleft()
        return falling[0][1]
