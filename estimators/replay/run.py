"""Shows a trace to an estimator, one snapshot at a time, as the daemon would."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from estimators.estimator import Estimate
from estimators.replay.trace import RESOURCES, Floats, Trace
from estimators.slack import Name
from resources import Resources
from resources.snapshot import Container, Quantity, Snapshot, Tier, Use

BATCH_SAMPLES = 256


class Forecast(NamedTuple):
    """What was said about one resource, at each of a trace's times."""

    peak: Floats
    lent: Floats | None = None
    """None for a predictor that is only there for comparison, and makes no offers."""


def snapshots(trace: Trace) -> Iterator[Snapshot]:
    allocation = lru_cache(4096)(lambda cpus, mem: Resources.of(cpus=cpus or 0, mem=mem or 0))
    tier = Tier.GUARANTEED
    started_s: dict[str, float] = {}
    for time_s, rows, (cpus, mem, cpus_used, mem_used, *unmanaged) in _samples(trace):
        containers = tuple(
            Container(
                name,
                name,
                tier,
                allocation(row[0], row[1]),
                Use(row[2], row[3]),
                started_s.setdefault(name, time_s),
            )
            for name, row in rows
        )
        yield Snapshot(
            time_s=time_s,
            unix_time_s=time_s,
            capacity=Quantity(cpus, mem),
            containers=containers,
            used=Use(cpus_used + unmanaged[0], mem_used + unmanaged[1]),
            unmanaged=Use(*unmanaged),
            orchestrated=trace.orchestrated,
        )


def _samples(
    trace: Trace,
) -> Iterator[tuple[float, list[tuple[str, list[float | None]]], list[float]]]:
    """Each time, the readings of the containers present, and the host's, as Python's own types."""
    columns = [side[name] for side in (trace.allocated, trace.used) for name in RESOURCES]
    figures = trace.size, lambda name: trace.total(trace.used[name]), trace.unmanaged.__getitem__
    sums = np.column_stack([figure(name) for figure in figures for name in RESOURCES])
    names, firsts = np.array(trace.containers, dtype=object), trace.firsts
    for start in range(0, len(trace.times_s), BATCH_SAMPLES):
        batch, edges = slice(start, start + BATCH_SAMPLES), firsts[start:][: BATCH_SAMPLES + 1]
        block = np.column_stack([column[edges[0] : edges[-1]] for column in columns])
        readings = block.astype(object)
        readings[np.isnan(block)] = None
        owners = names[trace.owners[edges[0] : edges[-1]]]
        rows = list(zip(owners.tolist(), readings.tolist(), strict=True))
        spans = pairwise((edges - edges[0]).tolist())
        for time_s, (first, end), summed in zip(
            trace.times_s[batch].tolist(), spans, sums[batch].tolist(), strict=True
        ):
            yield time_s, rows[first:end], summed


def run(trace: Trace, estimate: Callable[[Snapshot], Estimate]) -> dict[Name, Forecast]:
    """An estimate with no prediction, such as a fixed one, bets on all that it does not lend."""
    said, silent, nothing = [], [], Quantity()
    for snapshot in snapshots(trace):
        answer = estimate(snapshot)
        peak, lent = answer.predicted_peak, Quantity.of(answer.total)
        said.append(((peak.cpus, lent.cpus), (peak.mem, lent.mem)))
        silent.append(peak == answer.usage_slack == nothing)
    forecasts = {}
    for name, (peaks, offers) in zip(RESOURCES, np.array(said).transpose(1, 2, 0), strict=True):
        kept = np.maximum(0.0, trace.total_allocated(name) - offers)
        forecasts[name] = Forecast(np.where(silent, kept, peaks), offers)
    return forecasts
