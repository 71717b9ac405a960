"""Logging that never blocks: a stalled pipe or a full disk must not delay a correction."""

import logging
import os
import queue
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from threading import Lock, Thread
from time import monotonic

from agentd.text import printable

BACKLOG = 10_000
FLUSH_TIMEOUT_S = 2.0
SYSLOG_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}
MOST_REPEATS, REPEAT_SPAN_S = 3, 300.0
REMEMBERED_MESSAGES = 256


class _Formatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        stream = os.fstat(2)  # the variable is inherited, even where the stream is not
        self._to_journald = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return printable(record.message)

    def format(self, record: logging.LogRecord) -> str:
        """Every line of a traceback has the prefix, as journald makes an entry of each."""
        if self._to_journald:  # which adds the time, and reads the priority
            prefix = f"<{SYSLOG_PRIORITIES.get(record.levelname, SYSLOG_PRIORITIES['INFO'])}>"
        else:
            prefix = f"{self.formatTime(record, '%F %T')} {record.levelname.lower():7} "
        return "\n".join(prefix + printable(line) for line in super().format(record).split("\n"))


@dataclass
class _Run:
    since_s: float
    count: int = 0


class _Repeats(logging.Filter):
    """Passes the same warning or error a few times in each span, then says how many it held."""

    def __init__(self) -> None:
        super().__init__()
        self._runs: dict[str, _Run] = {}  # the longest unheard first
        self._lock = Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        message, now_s = record.getMessage(), monotonic()
        with self._lock:
            run = self._runs.pop(message, _Run(now_s))
            if now_s - run.since_s >= REPEAT_SPAN_S:
                if (held := run.count - MOST_REPEATS) > 0:
                    record.msg, record.args = "%s (and %d more times)", (message, held)
                run = _Run(now_s)
            run.count += 1
            self._runs[message] = run
            if len(self._runs) > REMEMBERED_MESSAGES:
                del self._runs[next(iter(self._runs))]
            return run.count <= MOST_REPEATS


class _DroppingHandler(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self.queue.put_nowait(record)


@contextmanager
def in_background(logger: logging.Logger, handler: logging.Handler) -> Iterator[None]:
    """Hand the logger's records to `handler` on a thread, dropping them if it falls far behind."""
    backlog: queue.Queue[logging.LogRecord | None] = queue.Queue(BACKLOG)

    def drain() -> None:
        while record := backlog.get():
            handler.emit(record)

    front, thread = _DroppingHandler(backlog), Thread(target=drain, daemon=True)
    front.setFormatter(handler.formatter)
    front.filters = handler.filters
    handler.setFormatter(None)
    thread.start()
    logger.addHandler(front)
    try:
        yield
    finally:
        logger.removeHandler(front)
        with suppress(queue.Full):
            backlog.put_nowait(None)
        thread.join(FLUSH_TIMEOUT_S)


class _StandardError(logging.Handler):
    """Unbuffered, so that a stalled reader holds no lock that exit would wait for."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            os.write(2, f"{self.format(record)}\n".encode(errors="backslashreplace"))


@contextmanager
def to_standard_error() -> Iterator[None]:
    handler = _StandardError()
    handler.setFormatter(_Formatter())
    handler.addFilter(_Repeats())
    logging.getLogger().setLevel(logging.INFO)
    with in_background(logging.getLogger(), handler):
        yield
