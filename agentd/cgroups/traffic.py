"""What processes have read and written, by their own counters, which see the page cache too."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from resources.units import MIB


class ProcessCounter:
    """One line of `/proc/PID/io`, added up. A child's count passes to its parent when it ends.

    `rchar` is all that was read, and `write_bytes` all that was dirtied or written directly.
    """

    def __init__(
        self, line: Literal["rchar", "read_bytes", "write_bytes"], *, anew: bool = False
    ) -> None:
        """If `anew`, even the first call has a growth: all that the processes have ever counted."""
        self._label = f"\n{line}: ".encode()
        self._bytes: dict[int, int] | None = {} if anew else None

    def growth_mib(self, pids: Iterable[int]) -> float | None:
        """Since the last call, if there was one. Infinite where a process may not be read."""
        before, self._bytes = self._bytes, {}
        for pid in pids:
            try:
                text = b"\n" + Path(f"/proc/{pid}/io").read_bytes()
            except PermissionError:
                return math.inf
            except OSError:  # it has ended
                continue
            self._bytes[pid] = int(text.partition(self._label)[2].split()[0])
        if before is None:
            return None
        return sum(max(0, now - before.get(pid, 0)) for pid, now in self._bytes.items()) / MIB
