"""The other tests can be trusted only if the harness does what it says."""

import signal

import pytest
from pytest import approx

from tests.harness import Sandbox, consistently, eventually, loads, rate


def test_limits_read_back_as_they_were_set(sandbox):
    job = sandbox.make("a/b", cpus=0.5, mem_mib=64, weight=300)
    assert (job.path, job.cpus, job.mem_mib, job.weight) == ("a/b", 0.5, 64, 300)
    job.cpus = job.mem_mib = None
    assert (job.cpus, job.mem_mib) == (None, None)


def test_a_burner_uses_the_cores_it_is_told_to(sandbox):
    sandbox.weight = 10_000
    job = sandbox.make("job")
    loads.burn(job, cpus=0.3)
    eventually(lambda: rate(lambda: job.cpu_time_s) == approx(0.3, abs=0.03))


@pytest.mark.usefixtures("sandbox")
def test_a_sandbox_leaves_nothing_behind_even_when_frozen_and_throttled():
    with Sandbox() as second:
        spinner = loads.spin(second.make("a/b", cpus=0.01))
        (second / "a").frozen = True
        assert (second / "a").frozen
    assert spinner.returncode == -signal.SIGKILL
    assert not any(directory.exists() for directory in second.directories.values())


def test_the_pollers_fail_on_a_check_that_does_not_pass():
    with pytest.raises(AssertionError, match="still false"):
        eventually(lambda: None, timeout_s=0.01)
    with pytest.raises(AssertionError, match="became false"):
        consistently(iter([True, False]).__next__)
