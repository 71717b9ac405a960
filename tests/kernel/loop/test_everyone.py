"""All that is not revocable is protected, with no rule and no limit, on CPU, disk and forks."""

import psutil
import pytest

from tests.harness import consistently, eventually, loads, rate
from tests.kernel import scenes
from tests.kernel.scenes import BATCH

PLACES = ["system.slice/db.service", "user.slice/user-0.slice/session-1.scope", "plain"]


@pytest.mark.parametrize("place", PLACES)
def test_work_that_waits_for_cpu_has_a_job_throttled(sandbox, make_agent, place):
    job = scenes.heavy_parent(sandbox).make("job")
    for cgroup in (sandbox.make(place), job):
        scenes.pin(loads.spin(cgroup), -1)
    agent = make_agent(BATCH).start()
    eventually(lambda: job.cpus)
    assert agent.events(action="throttle")[0]["reason"].startswith(place.split("/")[0])


def test_without_discovery_only_what_rules_name_is_watched(sandbox, make_agent):
    job = scenes.heavy_parent(sandbox).make("job")
    for place in (*PLACES, job.path):
        scenes.pin(loads.spin(sandbox.make(place)), -1)
    agent = make_agent(BATCH, discover=False).start()
    consistently(lambda: not agent.events(), span_s=2)


def test_a_borrower_that_stays_in_its_starters_unit_is_held_but_not_for_its_own_waiting(
    sandbox, make_agent
):
    """As Mesos's tasks do on a hybrid host."""
    if sandbox.v2 or not sandbox.has_pressure:
        pytest.skip("needs a hybrid host")
    starter, job = (
        sandbox.make("system.slice/mesos.service"),
        scenes.heavy_parent(sandbox).make("job"),
    )
    for process in (loads.spin(job), loads.spin(job)):
        scenes.pin(process, -1)
        starter.write("cgroup.procs", process.pid)
    agent = make_agent(BATCH).start()
    consistently(lambda: not agent.events(), span_s=2)
    scenes.pin(loads.spin(sandbox.make(PLACES[0])), -1)
    eventually(lambda: job.cpus)


def test_writes_through_the_page_cache_are_slowed_too(sandbox, make_agent):
    scenes.need_pressure(sandbox)
    writer = psutil.Process(loads.rewrite(job := sandbox.make("batch/job", mem_mib=96), 200).pid)
    free_rate = rate(lambda: writer.io_counters().write_chars, span_s=1)
    service = loads.commit(sandbox.make(PLACES[0]))
    qos = {"io_pressure": 0.01, "cpu_pressure": 1, "release_after": "1h"}
    agent = make_agent(BATCH, qos=qos).start()
    eventually(lambda: job.io_limits)
    eventually(lambda: rate(lambda: writer.io_counters().write_chars, span_s=1) < free_rate / 5)
    assert {event["signal"] for event in agent.events()} == {"io_pressure"}
    service.kill()
    agent.stop()
    assert (job.cpus, job.io_limits) == (None, [])


def test_the_forks_of_borrowers_fail_before_those_of_a_service(sandbox, make_agent):
    sandbox.write("pids.max", 120)
    service, jobs = sandbox.make(PLACES[0]), [sandbox.make(f"batch/{n}") for n in range(3)]
    agent = make_agent(BATCH).start()
    for job in jobs:
        eventually(lambda job=job: job.read("pids.max") != "max")
        loads.fork_until_refused(job)
    assert 30 < int((sandbox / "batch").read("pids.current")) <= 66
    loads.threads(service, 40)
    agent.stop()
    assert {job.read("pids.max") for job in jobs} == {"max"}


def test_sublets_own_slice_is_idle_while_it_holds_only_borrowers(sandbox, make_agent):
    parent = sandbox.make("revocable.slice", weight=1)
    if "cpu.idle" not in parent.knobs():
        pytest.skip("cpu.idle takes Linux 5.15")
    loads.sleep(sandbox.make(PLACES[0]))
    loads.sleep(parent.make("job.service"))
    before, other = parent.knobs(), sandbox.make("batch/job")
    agent = make_agent(BATCH, BATCH | {"match": "revocable.slice/*"}).start()
    eventually(lambda: parent.read("cpu.idle") == "1" and (sandbox / "batch").weight == 1)
    other.weight = (sandbox / "batch").weight = 50  # as an owner that Sublet does not know may do
    agent.kill()
    assert agent.run("restore").returncode == 0
    assert parent.knobs() == before
