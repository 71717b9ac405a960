"""Traces from files: Sublet's CSV, a folder of Bitbrains files, or Prometheus's JSON."""

from pathlib import Path

import numpy as np

from estimators.replay.prometheus import read_prometheus
from estimators.replay.sheet import check_length, has_columns, read_sheet
from estimators.replay.trace import READINGS, Rows, Trace, TraceError, assemble

BITBRAINS_TIME = "Timestamp [ms]"
BITBRAINS_AMOUNTS = (
    "CPU cores",
    "CPU usage [%]",
    "Memory capacity provisioned [KB]",
    "Memory usage [KB]",
)


def read_trace(path: Path) -> Trace:
    """One host, from a file or a folder. Raises `TraceError`."""
    if not path.is_dir():
        return read_prometheus(str(path), [path]) if format_of(path) == "json" else _own(path)
    files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    if answers := [file for file in files if format_of(file) == "json"]:
        return read_prometheus(str(path), answers)
    if machines := [file for file in files if format_of(file) == "csv"]:
        return _bitbrains(path, machines)
    raise TraceError(f"{path}: the folder holds no .csv or .json files")


def is_one_host(folder: Path) -> bool:
    """Whether its files are parts of a host, as opposed to a host each."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    if first := next((file for file in files if format_of(file) == "csv"), None):
        return has_columns(first, [BITBRAINS_TIME, *BITBRAINS_AMOUNTS])
    return any(format_of(file) == "json" for file in files)


def format_of(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def _own(path: Path) -> Trace:
    sheet = read_sheet(path, "timestamp", READINGS, label="container")
    rows = Rows(sheet.times_s, sheet.labels, sheet.amounts)
    return assemble(str(path), sheet.names, rows, sheet.lines)


def _bitbrains(folder: Path, files: list[Path]) -> Trace:
    """Each file is a virtual machine, and together they are the host."""
    check_length(folder, files)
    parts = []
    for index, file in enumerate(files):
        try:
            sheet = read_sheet(file, BITBRAINS_TIME, BITBRAINS_AMOUNTS)
        except TraceError as error:
            hint = "a folder is read as Bitbrains files, so name other traces one by one"
            raise TraceError(f"{error} ({hint})") from None
        cores, percent, provisioned_kb, used_kb = sheet.amounts.T
        readings = np.column_stack(
            [cores, cores * percent / 100, provisioned_kb / 1024, used_kb / 1024]
        )
        parts.append(Rows(sheet.times_s, sheet.labels + index, readings))
    rows = Rows(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    return assemble(str(folder), [file.stem for file in files], rows)
