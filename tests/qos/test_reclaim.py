"""`pressure` when memory is tight, and a service is losing its page cache."""

from itertools import pairwise

from tests.qos.scenes import ended, evicted, pressure, run, times
from tests.snapshots import host, job, service

DB = {"name": "db", "mem": 3000, "cache": 4000}
STARVED_DB = DB | {"cache": 12_000}
GROWS = [{"at": 3, "over": 5, "mem": 2000}]


def tight(time_s, *jobs, stall=0.3, charged=9900, **fields):
    db = service("db", mem=3000, memory_pressure=stall, mem_charged=5000, **fields)
    return host(db, *jobs, at=time_s, mem=10_000, mem_charged=charged)


def hog(name="a", **fields):
    return job(name, mem=1000, mem_charged=3000, **fields)


def test_a_job_gives_up_its_page_cache_and_lives():
    report = run([DB], [{"name": "a", "mem": 1000, "cache": 8000}])
    assert report.events[0].limits.keys() == {"mem_high"}
    assert report.samples[2].containers["db"].memory_pressure == 0
    assert not ended(report)


def test_a_job_that_refills_the_cache_is_released_ever_more_seldom():
    report = run([DB], [{"name": "a", "mem": 1000, "cache": 8000}], duration=120)
    gaps = [later - earlier for earlier, later in pairwise(times(report, "release"))]
    assert 2 <= len(gaps) <= 5
    assert gaps == sorted(gaps)


def test_a_job_stalled_at_its_limit_is_released_once_services_are_well():
    grower = {"name": "a", "mem": 1000, "cache": 8000, "changes": [{"at": 30, "mem": 2000}]}
    report = run([DB], [grower], duration=45)
    assert not ended(report)
    assert report.samples[-1].containers["a"].mem == 2000


def test_a_job_stalled_at_its_limit_is_evicted_while_services_suffer():
    report = run([STARVED_DB], [{"name": "a", "mem": 1000, "changes": GROWS, "exits_after": 1}])
    assert ended(report) == ["a"]
    assert times(report, "terminate")[0] <= 15


def test_a_stall_that_flickers_is_not_left_to_go_on():
    controller = pressure()
    verdicts = [
        controller.decide(tight(t, hog(memory_pressure=0.9 if t % 3 else 0.4), stall=t % 2 * 0.3))
        for t in range(15)
    ]
    assert any(evicted(verdict) for verdict in verdicts)


def test_a_dip_in_a_services_stall_does_not_restart_the_timer():
    controller = pressure()
    stalls = [0.13, 0.01, 0.12, 0.02, 0.03] * 3
    assert any(evicted(controller.decide(tight(t, hog(), stall=s))) for t, s in enumerate(stalls))


def test_of_several_stalled_jobs_the_least_valued_goes_and_the_rest_get_room():
    jobs = [
        {"name": name, "mem": 1000, "changes": GROWS, "priority": priority}
        for priority, name in enumerate(["cheap", "valued"])
    ]
    report = run([STARVED_DB], jobs, duration=20)
    assert ended(report) == ["cheap"]
    assert report.samples[-1].containers["valued"].mem > 1100


def test_one_eviction_runs_its_course_before_the_next():
    controller = pressure(grace="60s")
    for t in range(11):
        verdict = controller.decide(tight(t, hog("a"), hog("b", priority=1)))
    assert evicted(verdict) == {"a"}
    for t in range(11, 60):
        assert not evicted(controller.decide(tight(t, hog("b"), stall=0 if t == 12 else 0.3)))


def test_a_service_at_its_own_memory_limit_is_not_helped_at_a_jobs_cost():
    assert not pressure().decide(tight(0, hog(), mem_limit=5000)).limits


def test_a_stall_on_a_host_with_free_memory_is_not_a_jobs_doing():
    assert not pressure().decide(tight(0, hog(), charged=6000)).limits


def test_a_job_that_holds_next_to_nothing_is_left_alone():
    assert not run([STARVED_DB], [{"name": "a", "mem": 50}]).events


def test_absent_readings_take_nothing():
    for snapshot in (
        tight(0, hog(), stall=None),
        tight(0, hog(), charged=None),
        tight(0, job("a", mem=None)),
    ):
        assert not pressure().decide(snapshot).limits
