"""Waiting for outcomes. `SUBLET_TEST_SLOWDOWN` multiplies every timeout, for slow machines."""

import os
import time

__all__ = ["SLOWDOWN", "consistently", "eventually", "rate"]

SLOWDOWN = float(os.environ.get("SUBLET_TEST_SLOWDOWN") or 1)
PAUSE_S = 0.05 * SLOWDOWN


def eventually(check, timeout_s=20):
    """Call `check` until it passes, and return its result; past the timeout, fail as it last did.

    A check fails by returning something false or by raising AssertionError. So a function made
    of assertions ends with `return True`, and a look-up that finds nothing is never a pass.
    """
    deadline_s = time.monotonic() + timeout_s * SLOWDOWN
    while time.monotonic() < deadline_s:
        try:
            if result := check():
                return result
        except AssertionError:
            pass
        time.sleep(PAUSE_S)
    return _require(check, f"still false after {timeout_s * SLOWDOWN:g} s")


def consistently(check, span_s=1):
    """Fail unless `check` passes throughout the span. For showing that something never happens."""
    deadline_s = time.monotonic() + span_s * SLOWDOWN
    while _require(check, "became false") and time.monotonic() < deadline_s:
        time.sleep(PAUSE_S)


def rate(counter, span_s=0.5):
    """By how much `counter()` rises in a second, over the span."""
    began_s, before = time.monotonic(), counter()
    time.sleep(span_s * SLOWDOWN)
    return (counter() - before) / (time.monotonic() - began_s)


def _require(check, complaint):
    result = check()
    assert result, f"{check.__qualname__}: {complaint}"
    return result
