"""`pressure` past `memory_limit`, which is 9,000 MiB throughout."""

from hypothesis import given, settings
from hypothesis import strategies as st

from resources.snapshot import Quantity, State, Use
from tests.qos.scenes import ended, evicted, pressure, run, times
from tests.snapshots import host, job, service

DYING = {"state": State.TERMINATING}


def at(time_s, service_mib, *jobs, **fields):
    return host(service("db", mem=service_mib), *jobs, at=time_s, mem=10_000, **fields)


def db(mem, to, over="5s"):
    return {"name": "db", "mem": mem, "changes": [{"at": 5, "over": over, "mem": to}]}


def test_use_at_the_limit_kills_nobody():
    assert not pressure().decide(at(0, 5000, job("a", mem=4000))).limits


def test_page_cache_that_fills_the_host_kills_nobody():
    report = run([{"name": "db", "mem": 2000, "cache": 6000}], [{"name": "a", "mem": 2000}])
    assert not report.events


def test_a_slow_death_is_one_kill():
    jobs = [{"name": name, "mem": 2000, "dies_in": "8s"} for name in "ab"]
    assert len(ended(run([db(4000, 5500)], jobs))) == 1


def test_a_second_shortfall_takes_a_second_victim():
    jobs = [{"name": name, "mem": 2000} for name in "abc"]
    assert len(ended(run([db(2000, 6000)], jobs))) == 2


def test_a_small_job_is_spared_when_a_large_one_must_go_anyway():
    greedy = {"name": "small", "mem": 100}
    modest = {"name": "large", "mem": 5000, "resources": "mem:5000"}
    assert ended(run([db(2000, 7000)], [greedy, modest])) == ["large"]


def test_a_crumb_does_not_die_for_a_shortfall_that_nothing_can_cover():
    verdict = pressure().decide(at(0, 9300, job("crumb", mem=10), job("large", mem=400)))
    assert evicted(verdict) == {"large"}
    assert verdict.correcting


def test_a_job_that_would_leave_its_memory_behind_does_not_die_for_a_sliver():
    hoarder = job("hoarder", mem=2000.3, mem_kept=2000, priority=-1)
    assert evicted(pressure().decide(at(0, 5999.8, hoarder, job("a", mem=1000)))) == {"a"}


def test_many_crumbs_are_worth_taking():
    crumbs = [job(str(i), mem=10) for i in range(60)]
    assert len(evicted(pressure().decide(at(0, 9300, *crumbs)))) >= 50


def test_a_crumb_does_not_follow_the_victim_that_covers_all_but_a_moment():
    controller, crumb = pressure(), job("crumb", mem=5, priority=-1)
    assert evicted(controller.decide(at(0, 8900, crumb, job("a", mem=500)))) == {"a"}
    assert not evicted(controller.decide(at(0.05, 9010, crumb, job("a", mem=500, **DYING))))


def test_a_job_that_is_already_leaving_goes_before_one_that_is_not():
    leaving = job("leaving", mem=2000, priority=5, **DYING)
    assert evicted(pressure().decide(at(0, 5500, leaving, job("b", mem=2000)))) == {"leaving"}


def test_a_victim_that_becomes_unreadable_is_still_on_its_way_back():
    controller, other = pressure(), job("b", mem=2000, priority=1)
    assert evicted(controller.decide(at(0, 5500, job("a", mem=2000), other))) == {"a"}
    unreadable = at(0.05, 5500, job("a", mem=None, **DYING), other, unmanaged=(0, 2000))
    assert not evicted(controller.decide(unreadable))


def test_what_a_victim_takes_before_the_signal_lands_comes_back_too():
    controller, other = pressure(), job("b", mem=2000, priority=1)
    assert evicted(controller.decide(at(0, 6800, job("a", mem=300), other))) == {"a"}
    assert not evicted(controller.decide(at(0.05, 6800, job("a", mem=700, **DYING), other)))


def test_a_victim_that_cannot_die_is_not_waited_for_forever():
    controller, other = pressure(), job("b", mem=2000, priority=1)
    controller.decide(at(0, 5500, job("a", mem=2000), other))
    verdicts = [controller.decide(at(t, 5500, job("a", mem=2000, **DYING), other)) for t in (9, 11)]
    assert [evicted(verdict) for verdict in verdicts] == [set(), {"b"}]


def test_what_a_dead_victim_left_in_a_tmpfs_is_not_waited_for():
    controller, other = pressure(), job("b", mem=2000, priority=1)
    controller.decide(at(0, 5500, job("a", mem=2000), other))
    verdict = controller.decide(at(1, 5500, job("a", mem=2000, populated=False), other))
    assert evicted(verdict) == {"b"}


def test_absent_readings_kill_nobody():
    assert not pressure().decide(at(0, 9500, job("a", mem=400), used=Use())).limits
    assert not pressure().decide(at(0, 9500, job("a", mem=None))).limits


def test_one_absent_reading_does_not_thaw_a_successor():
    controller, successor = pressure(), job("a", mem=50, key="a2", freezable=True)
    controller.decide(at(0, 6500, job("a", mem=3000)))
    assert controller.decide(at(1, 6500, successor)).limits["a2"].freeze
    assert controller.decide(at(2, 6500, successor, used=Use())).limits["a2"].freeze


def test_a_restarted_victim_is_held_longer_each_time():
    worker = {"name": "a", "mem": 4000, "freeze": True, "restart_after": 0.1}
    first, second, third = times(run([db(2000, 7000)], [worker], duration=200), "kill")
    assert 60 < second - first < 65
    assert 120 < third - second < 125


def test_a_successor_that_arrives_between_ticks_rings_the_alarm():
    worker = {"name": "a", "cpus": 4, "mem": 4000, "restart_after": "3s"}
    report = run([db(2000, 8000, over="6s")], [worker], duration=20)
    assert times(report, "start")
    assert not times(report, "oom_kill")


def test_a_successor_runs_freely_once_there_is_room():
    controller = pressure()
    controller.decide(at(0, 6500, job("a", mem=3000)))
    assert not controller.decide(at(1, 1000, job("a", mem=50, key="a2"))).limits


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 1500), st.integers(0, 2), st.integers(0, 3)), max_size=4),
    st.integers(3000, 9900),
)
def test_a_growing_service_never_meets_the_oom_killer(specs, peak_mib):
    jobs = [
        {"name": str(i), "mem": mib, "priority": priority, "dies_in": tenths / 10}
        for i, (mib, priority, tenths) in enumerate(specs)
    ]
    report = run([db(2000, peak_mib, over=0)], jobs, duration=15)
    assert not times(report, "oom_kill")
    assert not ended(report) or peak_mib + sum(each["mem"] for each in jobs) > 9000


def test_a_mesos_total_that_names_no_memory_is_not_a_limit_of_zero():
    def victims(service_mib):
        containers = service("db", mem=service_mib), job("a", mem=2000)
        return evicted(pressure().decide(host(*containers, mem=0, installed=Quantity(8, 10_000))))

    assert (victims(1000), victims(7500)) == (set(), {"a"})
