"""A figure that falls at once and rises slowly, in steps, since each change rescinds offers."""

import math

RELATIVE_STEP = 0.02


class Steady:
    """Follows a noisy figure from below."""

    def __init__(self, quantum: float, rise_after_s: float) -> None:
        self._quantum = quantum
        self._rise_after_s = rise_after_s
        self._level = 0.0
        self._room: tuple[float, float] | None = None  # since when, and the least figure since

    def follow(self, time_s: float, figure: float) -> float:
        if figure < self._level or not self._level:  # at zero there is no offer to rescind
            self._level, self._room = self.level_for(figure), None
        elif figure < self._level + 3 * self._step(figure):
            self._room = None
        else:
            since_s, least = self._room or (time_s, figure)
            self._room = since_s, min(least, figure)
            if time_s - since_s >= self._rise_after_s:
                self._level, self._room = self.level_for(self._room[1]), None
        return self._level

    def level_for(self, figure: float) -> float:
        """Half a step short, so that the next wobble does not move the level again."""
        quanta = math.floor((figure - self._step(figure) / 2) / self._quantum)
        return max(0.0, round(quanta * self._quantum, 3))

    def _step(self, figure: float) -> float:
        return max(self._quantum, RELATIVE_STEP * figure)
