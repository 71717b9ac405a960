"""Settings that hold for every test."""

import faulthandler
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.harness.polling import SLOWDOWN

# The same examples on every run, and no verdict that depends on how busy the machine is.
settings.register_profile(
    "sublet", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("sublet")

UNCAPTURED_STDERR = pytest.StashKey[int]()


def pytest_addoption(parser):
    summary = "seconds for each of a test's setup, call and teardown, before the slowdown"
    parser.addini("time_limit_s", summary, default="300")


def pytest_configure(config):
    config.addinivalue_line("markers", "time_limit_s(seconds): replaces the setting of that name")
    config.stash[UNCAPTURED_STDERR] = descriptor = os.dup(2)
    config.add_cleanup(lambda: os.close(descriptor))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fail a test at its time limit, with every thread's stack.

    One that does not give way, such as a loop in C, ends the run at twice the limit.
    pytest-timeout would not do: it leaves the teardown of a failed test without a limit.
    """
    __tracebackhide__ = True
    marker = item.get_closest_marker("time_limit_s")
    limit_s = float(marker.args[0] if marker else item.config.getini("time_limit_s")) * SLOWDOWN

    def expire(*_):
        faulthandler.dump_traceback(2)
        pytest.fail(f"still running after {limit_s:g} s (time_limit_s)")

    signal.signal(signal.SIGALRM, expire)
    # It repeats, because the clean-up that the failure sets off may wait for the same thing.
    signal.setitimer(signal.ITIMER_REAL, limit_s, limit_s / 4)
    stderr = item.config.stash[UNCAPTURED_STDERR]
    faulthandler.dump_traceback_later(2 * limit_s, exit=True, file=stderr)
    try:
        return (yield)
    finally:
        _lift_time_limit()


def _lift_time_limit():
    signal.setitimer(signal.ITIMER_REAL, 0)
    faulthandler.cancel_dump_traceback_later()


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call
pytest_enter_pdb = _lift_time_limit
