"""A trace from the saved answers to Prometheus range queries over cAdvisor's metrics."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from estimators.replay.sheet import opened
from estimators.replay.trace import (
    MAX_AMOUNT,
    READINGS,
    Floats,
    Rows,
    Trace,
    TraceError,
    assemble,
)
from resources.units import MIB

MAX_JSON_CHARS = 128 << 20
CPU_SECONDS = "container_cpu_usage_seconds_total"
CPU_QUOTA, CPU_PERIOD = "container_spec_cpu_quota", "container_spec_cpu_period"
MEM_USED, MEM_LIMIT = "container_memory_working_set_bytes", "container_spec_memory_limit_bytes"
METRICS = (CPU_SECONDS, CPU_QUOTA, CPU_PERIOD, MEM_USED, MEM_LIMIT)

Points = dict[float, float]
_Key = tuple[str, str, frozenset[tuple[str, str]]]
"""A container, a metric, and all the labels."""


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]]


class _Matrix(msgspec.Struct):
    result: list[_Series] = []


class _Answer(msgspec.Struct):
    status: str
    data: _Matrix = msgspec.field(default_factory=_Matrix)
    error: str = ""


def read_prometheus(name: str, files: Sequence[Path]) -> Trace:
    """The files may hold different metrics, different spans of time, or both."""
    series: dict[_Key, Points] = defaultdict(dict)
    hosts = set()
    for file in files:
        for each in _answer(file):
            if container := _container(file, each.metric):
                key = container, _kind(file, each.metric), frozenset(each.metric.items())
                series[key] |= _points(file, container, each)
                if key[1] in (CPU_SECONDS, MEM_USED) and "instance" in each.metric:
                    hosts.add(each.metric["instance"])
    if len(hosts) > 1:
        raise TraceError(f"{name}: holds {len(hosts)} instances; query one host at a time")
    containers = _merged(series)
    if not containers:
        raise TraceError(f"{name}: the query matched no container")
    parts = [_rows(index, kinds) for index, kinds in enumerate(containers.values())]
    rows = Rows(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    if (rows.readings > MAX_AMOUNT).any():
        raise TraceError(f"{name}: a reading is above {MAX_AMOUNT:,.0f}; use cores and MiB")
    return assemble(name, list(containers), rows)


def _merged(series: dict[_Key, Points]) -> dict[str, dict[str, Points]]:
    """A container counts once, however many series it has. Only its cores' CPU times add up."""
    parts: dict[tuple[str, str, str], Points] = defaultdict(dict)
    for (container, kind, labels), points in series.items():
        core = dict(labels).get("cpu", "total") if kind == CPU_SECONDS else "total"
        highest = parts[container, kind, core]
        for time_s, value in (_rates(points) if kind == CPU_SECONDS else points).items():
            highest[time_s] = max(value, highest.get(time_s, 0.0))
    containers: dict[str, dict[str, Points]] = defaultdict(lambda: defaultdict(dict))
    for (container, kind, core), points in parts.items():
        if core == "total" or (container, kind, "total") not in parts:
            summed = containers[container][kind]
            summed |= {time_s: summed.get(time_s, 0.0) + v for time_s, v in points.items()}
    return containers


def _answer(path: Path) -> list[_Series]:
    with opened(path) as file:
        text = file.read(MAX_JSON_CHARS + 1)
    if len(text) > MAX_JSON_CHARS:
        raise TraceError(f"{path}: larger than the limit of {MAX_JSON_CHARS >> 20} MiB")
    try:
        answer = msgspec.json.decode(text, type=_Answer)
    except (msgspec.DecodeError, RecursionError) as error:
        raise TraceError(f"{path}: not the answer to a Prometheus range query: {error}") from None
    if answer.status != "success":
        raise TraceError(f"{path}: the query had failed: {answer.error}")
    return answer.data.result


def _container(path: Path, labels: dict[str, str]) -> str | None:
    """None for a pod's sandbox, and for the cgroups above containers, which repeat their use."""
    if labels.get("container") == "POD":
        return None
    if labels.get("container"):
        return "/".join(labels[key] for key in ("namespace", "pod", "container") if key in labels)
    if "id" in labels and ("pod" in labels or "name" not in labels):
        return None
    if name := labels.get("name") or labels.get("pod"):
        return name
    raise TraceError(f"{path}: a series has none of the labels container, name and pod")


def _kind(path: Path, labels: dict[str, str]) -> str:
    """Arithmetic drops a metric's name, so then the file's name says what it holds."""
    if labels.get("__name__") in METRICS:
        return labels["__name__"]
    if column := next((each for each in READINGS if path.name.lower().startswith(each)), None):
        return column
    series = repr(labels["__name__"]) if "__name__" in labels else "a series with no name"
    raise TraceError(
        f"{path}: cannot tell what {series} measures; "
        f"query {', '.join(METRICS)}, or name the file after one of {', '.join(READINGS)}"
    )


def _points(path: Path, container: str, series: _Series) -> Points:
    try:
        points = {time_s: float(text) for time_s, text in series.values}
    except ValueError as error:
        raise TraceError(f"{path}: {container}: {error}") from None
    return {time_s: value for time_s, value in points.items() if 0 <= value < np.inf}


def _rates(counter: Points) -> Points:
    """A counter that falls has started again from zero."""
    ordered = sorted(counter.items())
    return {
        time_s: (value - before if value >= before else value) / (time_s - before_s)
        for (before_s, before), (time_s, value) in pairwise(ordered)
    }


def _rows(index: int, kinds: dict[str, Points]) -> Rows:
    times_s = sorted({time_s for points in kinds.values() for time_s in points})

    def column(kind: str) -> Floats:
        points = kinds.get(kind, {})
        return np.array([points.get(time_s, np.nan) for time_s in times_s])

    period, limit_mib = column(CPU_PERIOD), column(MEM_LIMIT) / MIB
    derived = [
        column(CPU_QUOTA) / np.where(period > 0, period, np.nan),
        column(CPU_SECONDS),
        np.where(limit_mib < MAX_AMOUNT, limit_mib, np.nan),  # v1's "no limit" is a huge number
        column(MEM_USED) / MIB,
    ]
    given = np.column_stack([column(name) for name in READINGS])
    readings = np.where(np.isnan(given), np.column_stack(derived), given)
    return Rows(np.array(times_s), np.full(len(times_s), index), readings)
