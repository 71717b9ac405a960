"""`pressure` on CPU, and its ladders together."""

import pytest

from resources.snapshot import State
from tests.qos.scenes import ended, evicted, pressure, run, times
from tests.snapshots import host, job, service

SPINNER = {"name": "a", "cpus": 8, "mem": 100}
GREEDY = {"name": "web", "cpus": 1, "changes": [{"at": 5, "cpus": 4}]}
HASTY = {"freeze_after": "5s", "evict_after": "15s", "grace": "3s"}


def test_siblings_need_no_throttle():
    assert not run([{"name": "web", "cpus": 1.2}], [SPINNER]).events


def test_an_outweighed_service_is_relieved_within_seconds():
    report = run([{"name": "web", "cpus": 1.2}], [SPINNER], jobs_weight=1000)
    assert times(report, "throttle")[0] <= 2
    assert max(s.containers["web"].cpu_pressure for s in report.samples[10:]) < 0.1
    assert not ended(report)


def test_a_throttle_lifts_when_the_service_goes_quiet():
    web = {"name": "web", "cpus": 2, "changes": [{"at": 10, "cpus": 0}]}
    report = run([web], [SPINNER], jobs_weight=1000)
    assert report.events[-1].action == "release"


def test_a_service_at_its_own_quota_is_not_helped_at_a_jobs_cost():
    assert not run([{"name": "web", "cpus": 2, "cpu_limit": 0.5}], [SPINNER], qos=HASTY).events


@pytest.mark.parametrize("own_pressure", [0.1, 0.6])
def test_a_service_that_contends_with_itself_evicts_nobody(own_pressure):
    web = {"name": "web", "cpus": 1, "own_pressure": own_pressure}
    report = run([web], [SPINNER], qos=HASTY)
    assert not ended(report)
    assert report.samples[-1].containers["a"].cpus > 2.9


def test_work_that_is_found_to_be_revocable_only_later_is_still_blamed():
    controller, web = pressure(), service("web", "cpus:1", cpus=0.5, cpu_pressure=0.5)
    for t in range(10):
        assert not controller.decide(host(web, at=t)).limits
    rates = [None, 0.5, 0.5]
    verdicts = [
        controller.decide(host(web, job("a", cpus=cpus), at=10 + t)) for t, cpus in enumerate(rates)
    ]
    assert verdicts[-1].limits["a"].cpus < 0.5


@pytest.mark.parametrize(("waited_s", "blamed"), [(3, True), (300, False)])
def test_a_stir_just_before_a_job_starts_is_no_baseline_but_a_lasting_wait_is(waited_s, blamed):
    controller, web = pressure(), service("web", "cpus:1", cpus=0.5, cpu_pressure=0.5)
    calm = service("web", "cpus:1", cpus=0.5, cpu_pressure=0.0)
    for t in range(-600, 0):
        controller.decide(host(web if t >= -waited_s else calm, at=t))
    for t, cpus in enumerate([None, 0.5, 0.5]):
        verdict = controller.decide(host(web, job("a", cpus=cpus, started_s=0), at=t))
    assert bool(verdict.limits) == blamed


def test_a_new_agent_takes_what_it_first_sees_for_the_services_own_waiting():
    controller, web = pressure(), service("web", "cpus:1", cpus=0.5, cpu_pressure=0.4)
    for t in range(-3, 0):
        controller.decide(host(web, at=t))
    for t, cpus in enumerate([None, 0.5, 0.5, 0.5]):
        assert not controller.decide(host(web, job("a", cpus=cpus, started_s=0), at=t)).limits


def test_a_lasting_shortage_climbs_every_rung_in_order():
    report = run([GREEDY], [SPINNER | {"freeze": True}], qos=HASTY, jobs_weight=1000)
    rungs = list(dict.fromkeys(event.action for event in report.events))
    assert rungs == ["throttle", "freeze", "terminate", "kill", "exit"]
    assert times(report, "kill")[0] == pytest.approx(times(report, "terminate")[0] + 3)


def test_a_job_that_heeds_sigterm_is_not_killed():
    report = run([GREEDY], [SPINNER | {"exits_after": 1}], qos=HASTY, jobs_weight=1000)
    assert [event.action for event in report.events[-2:]] == ["terminate", "exit"]
    assert not times(report, "freeze")


def test_absent_readings_throttle_nobody():
    controller = pressure()
    for t in range(5):
        assert not controller.decide(host(service("web", cpus=None), job("a", cpus=7), at=t)).limits
        hurt = service("web", cpus=1, cpu_pressure=0.5)
        assert not pressure().decide(host(hurt, job("a", cpus=None), at=t)).limits


def test_the_same_rates_do_not_count_twice():
    controller = pressure()
    containers = service("web", cpus=1, cpu_pressure=0.5), job("a", cpus=7)
    first = controller.decide(host(*containers, at=1))
    assert first.limits
    assert controller.decide(host(*containers, at=1.05, rates_at_s=1)).limits == first.limits


def test_a_successor_in_the_same_cgroup_does_not_inherit_an_eviction():
    controller, cpus, t = pressure(**HASTY), 4.0, 0

    def decide(time_s, cpus, rates_at_s=None, **fields):
        web = service("web", cpus=8 - cpus, cpu_pressure=min(0.9, 5 * cpus))
        a = job("a", cpus=cpus, **fields)
        return controller.decide(host(web, a, at=time_s, rates_at_s=rates_at_s))

    while not evicted(verdict := decide(t, cpus)):
        cpus, t = verdict.limits["a"].cpus / 2, t + 1
        assert t < 60
    decide(t + 0.05, cpus, rates_at_s=t, state=State.TERMINATING)
    assert not evicted(decide(t + 0.5, cpus, rates_at_s=t))
    assert not evicted(decide(t + 1, cpus))


def evictions_after_a_spike(during, after, **readings):
    """Four seconds of trouble, then ten minutes in which the job uses all that it is allowed."""
    controller, cpus, gone = pressure(), 4.0, set()
    for t in range(600):
        web = service("web", cpus=1, **(during if t < 4 else after))
        verdict = controller.decide(host(web, job("a", cpus=cpus), at=t, **readings))
        cpus = verdict.limits["a"].cpus or cpus if verdict.limits else 4.0
        gone |= evicted(verdict)
    return gone


@pytest.mark.parametrize("latency", [0.8, 5])
def test_a_latency_signal_never_evicts(latency):
    during, after = ({"latency": value, "latency_target": 1} for value in (9, latency))
    assert not evictions_after_a_spike(during, after)


def test_a_host_that_unmanaged_work_fills_evicts_nobody():
    calm = {"cpu_pressure": 0.0}
    assert not evictions_after_a_spike({"cpu_pressure": 0.9}, calm, unmanaged=(7, 0))
