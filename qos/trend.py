"""Whether a figure is rising steadily, as opposed to having jumped."""

from collections import deque

SPAN_S = 2.9
LEAST_GAP_S = 0.15
STEADY = 0.3
"""Each half of the span must have risen at this share of the whole span's rate."""


class Trend:
    def __init__(self) -> None:
        self._points: deque[tuple[float, float]] = deque()

    def follow(self, now_s: float, value: float) -> float:
        """Returns the rise a second, or 0 if there is no steady one."""
        points = self._points
        if not points or now_s - points[-1][0] >= LEAST_GAP_S:
            points.append((now_s, value))
        while len(points) > 3 and now_s - points[1][0] >= SPAN_S:
            points.popleft()
        first, middle, last = points[0], points[len(points) // 2], points[-1]
        if len(points) < 3 or last[0] - first[0] < SPAN_S:
            return 0.0
        rate = _slope(first, last)
        steady = min(_slope(first, middle), _slope(middle, last)) > STEADY * rate > 0
        return rate if steady else 0.0


def _slope(earlier: tuple[float, float], later: tuple[float, float]) -> float:
    return (later[1] - earlier[1]) / (later[0] - earlier[0])
