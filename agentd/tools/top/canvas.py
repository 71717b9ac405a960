"""Fitting anyone's text into terminal cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len, chop_cells, set_cell_size

from agentd.text import printable


@dataclass(frozen=True)
class Canvas:
    width: int
    height: int
    ascii_only: bool = False

    def cut(self, text: str, cells: int) -> str:
        """Text that is safe to print, without its end if that does not fit."""
        text = self._safe(text)
        if cell_len(text) <= cells:
            return text
        return set_cell_size(text, max(0, cells - 1)) + self._ellipsis

    def name(self, text: str, cells: int) -> str:
        """Like `cut`, but the middle goes: the names of siblings differ at their ends."""
        text = self._safe(text)
        if cell_len(text) <= cells:
            return text
        tail = text[len(text) - cells // 2 :]
        while cell_len(tail) > cells // 2:
            tail = tail[1:]
        return set_cell_size(text, cells - 1 - cell_len(tail)) + self._ellipsis + tail

    def wrap(self, text: str, cells: int) -> list[str]:
        """At most two lines."""
        text = self._safe(text)
        if cell_len(text) <= cells:
            return [text]
        first = chop_cells(text, cells)[0]
        first = first.rpartition(" ")[0] or first
        return [first, self.cut(text.removeprefix(first).lstrip(), cells)]

    def sparkline(self, values: Sequence[float | None], full: float, cells: int) -> str:
        """The latest values, ending at the right. Only zero is flat, and no reading is blank."""
        marks = "_.:-=+*#" if self.ascii_only else "_▁▂▃▄▅▆▇"
        steps = (len(marks) - 1) / (full or 1)
        return "".join(
            " " if value is None else marks[min(len(marks) - 1, math.ceil(value * steps))]
            for value in values[max(0, len(values) - cells) :]
        ).rjust(cells)

    @property
    def _ellipsis(self) -> str:
        return "~" if self.ascii_only else "…"

    def _safe(self, text: str) -> str:
        text = printable(text)
        return text.encode("ascii", "backslashreplace").decode() if self.ascii_only else text
