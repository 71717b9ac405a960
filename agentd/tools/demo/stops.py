"""Signals end the demo only while it waits, so that none can cut a set-up or a clean-up short."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextmanager
def deferred() -> Iterator[None]:
    """Enter it before any thread starts, as that thread would be handed the signals."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        yield
    finally:
        pause(0)  # a signal to the whole process group is the real cause of any failure
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def pause(seconds: float = 0.05) -> None:
    """Sleep. Raises `SystemExit` if a signal has come."""
    if received := signal.sigtimedwait(STOPS, seconds):
        raise SystemExit(128 + received.si_signo)
