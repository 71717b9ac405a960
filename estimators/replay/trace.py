"""One host's history as arrays, and how loose rows become that."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.replay.names import HOST
from estimators.slack import Name
from resources.snapshot import Quantity

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

HOUR_S, DAY_S = 3600.0, 86400.0
RESOURCES: tuple[Name, ...] = ("cpus", "mem")
READINGS = ("cpus_allocated", "cpus_used", "mem_allocated_mb", "mem_used_mb")
MAX_ROWS = 5_000_000
MAX_AMOUNT = 1e9


class TraceError(Exception):
    """A trace that cannot be used. The message names the file, and the line if there is one."""


class Rows(NamedTuple):
    """Readings in any order."""

    times_s: Floats
    containers: Indices
    readings: Floats
    """[row, one of `READINGS`], NaN where absent."""


class Trace(NamedTuple):
    """It has a row for each container at each time when it was there, in order of time."""

    name: str
    times_s: Floats
    containers: Sequence[str]
    samples: Indices
    """Each row's place in `times_s`."""
    owners: Indices
    """Each row's place in `containers`."""
    allocated: Mapping[Name, Floats]
    """By row, NaN where absent. So is `used`."""
    used: Mapping[Name, Floats]
    unmanaged: Mapping[Name, Floats]
    """By time, and zero if it is not known. So is `capacity`."""
    capacity: Mapping[Name, Floats]
    orchestrated: bool = False
    notes: Sequence[str] = ()

    @property
    def step_s(self) -> float:
        return float(np.median(np.diff(self.times_s)))

    @property
    def firsts(self) -> Indices:
        """Each time's first row, and lastly the end."""
        return np.searchsorted(self.samples, np.arange(len(self.times_s) + 1))

    @property
    def started_s(self) -> Floats:
        """By row, when its container was first seen."""
        first = np.full(len(self.containers), len(self.times_s) - 1)
        np.minimum.at(first, self.owners, self.samples)
        started_s: Floats = self.times_s[first][self.owners]
        return started_s

    def total(self, values: Floats | Flags) -> Floats:
        """The sum of a figure of each row, at each time."""
        sums = np.bincount(self.samples, np.nan_to_num(values), len(self.times_s))
        return sums.astype(np.float64)

    def total_allocated(self, resource: Name) -> Floats:
        return self.total(self.allocated[resource])

    def sized(self, given: Quantity) -> "Trace":
        sizes = {
            n: np.full_like(self.times_s, size) for n in RESOURCES if (size := getattr(given, n))
        }
        return self._replace(capacity={**self.capacity, **sizes})

    def between(self, since_s: float | None, until_s: float | None) -> "Trace":
        """Raises `TraceError` if too little is left."""
        times = (self.times_s >= (since_s or -np.inf)) & (self.times_s <= (until_s or np.inf))
        if times.sum() < 2:
            raise TraceError(f"{self.name}: it has no two samples in the span that was asked for")
        rows = times[self.samples]
        kept, owners = np.unique(self.owners[rows], return_inverse=True)
        return self._replace(
            times_s=self.times_s[times],
            containers=[self.containers[each] for each in kept.tolist()],
            samples=self.samples[rows] - times.argmax(),
            owners=owners,
            allocated={name: values[rows] for name, values in self.allocated.items()},
            used={name: values[rows] for name, values in self.used.items()},
            unmanaged={name: values[times] for name, values in self.unmanaged.items()},
            capacity={name: values[times] for name, values in self.capacity.items()},
        )

    def size(self, resource: Name) -> Floats:
        """At each time: the capacity or, if that is not known, the summed allocation."""
        capacity = self.capacity[resource]
        return capacity if capacity.any() else self.total_allocated(resource)


def assemble(
    name: str, containers: Sequence[str], rows: Rows, lines: Indices | None = None
) -> Trace:
    """Sort rows into samples. A recording that is restarted within a step repeats a time."""
    order = np.lexsort((rows.times_s, rows.containers))
    times_s, owners, readings = rows.times_s[order], rows.containers[order], rows.readings[order]
    gaps_s = np.where(np.diff(owners) == 0, np.diff(times_s), np.nan)
    if not (gaps_s > 0).any():
        raise TraceError(f"{name}: no container has readings at two different times")
    starts = np.flatnonzero(np.append(True, gaps_s != 0))
    clashes = order[1:][(gaps_s == 0) & (np.abs(np.diff(readings, axis=0)) > 0).any(axis=1)]
    notes = _lookalikes(containers)
    if len(clashes):
        where = f", first on line {lines[clashes.min()]}" if lines is not None else ""
        notes.append(f"a container has two rows for one time{where}; the higher readings count")
    step_s = float(np.median(gaps_s[gaps_s > 0]))
    times_s, samples = _samples(times_s[starts], owners[starts], step_s)
    owners, readings = owners[starts], np.fmax.reduceat(readings, starts)
    return _laid_out(name, times_s, containers, samples, owners, readings)._replace(notes=notes)


def _laid_out(
    name: str,
    times_s: Floats,
    containers: Sequence[str],
    samples: Indices,
    owners: Indices,
    readings: Floats,
) -> Trace:
    host = containers.index(HOST) if HOST in containers else len(containers)
    its_samples, its_readings = samples[owners == host], readings[owners == host]
    whole = [_held(its_samples, column, len(times_s)) for column in its_readings.T]
    kept = np.flatnonzero((owners != host) & ~np.isnan(readings).all(axis=1))
    kept = kept[np.argsort(samples[kept], kind="stable")]
    columns = np.ascontiguousarray(readings[kept].T)
    return Trace(
        name,
        times_s,
        [each for each in containers if each != HOST],
        samples[kept],
        (owners - (owners > host))[kept],
        # An allocation is a whole number of thousandths, as estimators will see it.
        allocated=dict(zip(RESOURCES, columns[0::2].round(3), strict=True)),
        used=dict(zip(RESOURCES, columns[1::2], strict=True)),
        unmanaged=dict(zip(RESOURCES, whole[1::2], strict=True)),
        capacity=dict(zip(RESOURCES, whole[0::2], strict=True)),
    )


def _held(samples: Indices, values: Floats, count: int) -> Floats:
    """A figure for every time: each reading stands until the next."""
    if not (read := ~np.isnan(values)).any():
        return np.zeros(count)
    latest = np.searchsorted(samples[read], np.arange(count), side="right") - 1
    held: Floats = values[read][np.maximum(0, latest)]
    return held


def from_grid(name: str, times_s: Floats, containers: Sequence[str], grid: Floats) -> Trace:
    """`grid` is [time, container, one of `READINGS`]."""
    samples, owners = np.indices(grid.shape[:2]).reshape(2, -1)
    return _laid_out(name, times_s, containers, samples, owners, grid.reshape(-1, len(READINGS)))


def _lookalikes(containers: Sequence[str]) -> list[str]:
    """Names are exact, as cgroups' are, but a spreadsheet may have respelled one."""
    first: dict[str, str] = {}
    for name in containers:
        other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(". "), name)
        if other != name:
            return [f"{other!a} and {name!a} count as different containers"]
    return []


def _samples(times_s: Floats, owners: Indices, step_s: float) -> tuple[Floats, Indices]:
    """The host's sampling times, and each row's place among them.

    Containers may be read one after another. Readings of different containers within a step are
    one sample, which has the time of its last reading so that it holds nothing from the future.
    """
    distinct_s, places, counts = np.unique(times_s, return_inverse=True, return_counts=True)
    if np.diff(distinct_s).min() >= step_s:
        return distinct_s, places
    in_order = iter(owners[np.argsort(places)].tolist())
    opens, opened_s, members = [], -np.inf, set[int]()
    for time_s, count in zip(distinct_s.tolist(), counts.tolist(), strict=True):
        read = {next(in_order) for _ in range(count)}
        opens.append(time_s - opened_s >= step_s or not members.isdisjoint(read))
        if opens[-1]:
            opened_s, members = time_s, set()
        members |= read
    return distinct_s[[*opens[1:], True]], (np.cumsum(opens) - 1)[places]
