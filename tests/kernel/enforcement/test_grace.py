"""Victims' grace comes out of one budget."""

from pytest import approx

from qos.grace import AMPLE_CPUS, SCARCE_CPUS
from tests.harness import eventually, loads, rate
from tests.kernel.scenes import heavy_parent, pin

DEAF_SPINNER = "trap '' TERM; echo; while :; do :; done"


def total_quota(jobs):
    return sum(job.cpus or 99 for job in jobs)


def test_a_service_keeps_its_cpu_while_eight_victims_ignore_sigterm(sandbox, script, scripted):
    web, batch = sandbox.make("web"), heavy_parent(sandbox)
    jobs = [batch.make(f"job-{number}") for number in range(8)]
    scripted.start()
    script.ask(*jobs, cpus=0.01)
    eventually(lambda: total_quota(jobs) < 1)
    spinners = [job.start("sh", "-c", DEAF_SPINNER) for job in jobs]
    for process in (loads.spin(web), *spinners):
        pin(process, -1)
    assert all(spinner.stdout.readline() for spinner in spinners)
    script.ask(*jobs, grace_s=3600)
    eventually(lambda: len(scripted.events(action="terminate")) == len(jobs))
    eventually(lambda: total_quota(jobs) == approx(SCARCE_CPUS, rel=0.1))

    # What the service gets depends on the rest of the machine. What the victims take does not.
    assert 0 < rate(lambda: batch.cpu_time_s, span_s=2) <= 0.2


def test_the_budget_is_ample_until_a_service_waits_and_passes_to_those_left(
    sandbox, script, scripted
):
    web, batch = sandbox.make("web"), heavy_parent(sandbox)
    jobs = [batch.make(name) for name in "ab"]
    first, second = (job.start("sh", "-c", DEAF_SPINNER) for job in jobs)
    assert first.stdout.readline() and second.stdout.readline()
    script.ask(*jobs, grace_s=3600)
    scripted.start()
    eventually(lambda: [job.cpus for job in jobs] == [AMPLE_CPUS / 2] * 2)
    first.kill()
    eventually(lambda: jobs[1].cpus == AMPLE_CPUS)
    for process in (loads.spin(web), second):
        pin(process, -1)
    eventually(lambda: jobs[1].cpus == SCARCE_CPUS)
