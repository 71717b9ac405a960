import itertools
from collections import Counter

from agentd.jobs.queue import PATIENCE_S, RETURN_S, JobQueue, Waiter
from agentd.jobs.table import Job
from resources import Resources
from resources.snapshot import Quantity


class Host:
    """A queue on a host with a fixed amount of slack."""

    def __init__(self, cpus, running=(), **weights):
        self.slack, self.running, self.ids = revocable(cpus), list(running), itertools.count()
        self.queue = JobQueue(self.running)
        self.queue.set_weights(weights)

    def submit(self, role, cpus, count=1):
        for _ in range(count):
            job = Job(str(next(self.ids)), role, role, role, revocable(cpus).to_json())
            launch = lambda job=job: self.running.append(job) or True  # noqa: E731
            self.queue.waiting.append(waiter := Waiter(job, job.resources, launch))
        return waiter

    def tick(self, at=0):
        held = sum((job.resources for job in self.running), Resources())
        self.queue.report(Quantity(16, 16384), self.slack - held)
        self.queue.schedule(at)
        return Counter(job.role for job in self.running)

    def finish_oldest(self):
        self.queue.finished(self.running.pop(0))


def revocable(cpus):
    return Resources.of(cpus=cpus, mem=100 * cpus).as_revocable()


def test_roles_converge_on_their_weights_whoever_came_first():
    host = Host(9, alice=1, bob=2)
    host.submit("alice", 1, count=50)
    assert host.tick() == {"alice": 9}
    host.submit("bob", 1, count=50)
    shares = []
    for _ in range(30):
        host.finish_oldest()
        shares.append(host.tick())
    assert all(share == {"alice": 3, "bob": 6} for share in shares[9:])


def test_small_jobs_pass_a_large_one_only_for_a_while():
    host = Host(4)
    host.submit("small", 1, count=2)
    host.tick()
    large = host.submit("large", 4)
    host.submit("small", 1, count=20)
    assert host.tick() == {"small": 4}
    for _ in range(3):
        host.finish_oldest()
        assert "large" not in host.tick(at=PATIENCE_S)
    assert large.reason == "it needs 4 cpus and 400 MiB, and 3 cpus and 300 MiB are free"
    host.finish_oldest()
    assert host.tick(at=PATIENCE_S) == {"large": 1}


def test_each_large_job_of_a_backlog_is_passed_for_a_while_when_its_turn_comes():
    host = Host(4)
    host.submit("alice", 3, count=3)
    host.submit("alice", 1, count=20)
    for turn in range(2):
        host.tick(at=turn * PATIENCE_S)
        assert [job.resources for job in host.running] == [revocable(3), revocable(1)]
        host.queue.finished(host.running.pop())
        assert host.tick(at=(turn + 1) * PATIENCE_S) == {"alice": 1}
        host.finish_oldest()


def test_a_job_that_no_ending_could_make_room_for_blocks_nobody():
    host = Host(2)
    huge = host.submit("alice", 3)
    host.submit("alice", 1)
    assert host.tick(at=10 * PATIENCE_S) == {"alice": 1}
    assert "can be lent" in huge.reason


def test_jobs_that_outlived_a_daemon_still_count_against_their_role():
    before = Host(2)
    before.submit("alice", 1, count=2)
    before.tick()
    after = Host(4, running=before.running)
    after.ids = itertools.count(100)
    after.submit("alice", 1, count=2)
    after.submit("bob", 1, count=3)
    assert after.tick() == {"alice": 2, "bob": 2}


def test_a_short_job_gets_slack_that_a_long_one_cannot_count_on():
    host = Host(2)
    long, usual, short = host.submit("long", 1.5), host.submit("usual", 3), host.submit("short", 3)
    long.duration_s, short.duration_s = 20_000, 500

    def tick(at=0):
        lent = sum((job.resources for job in host.running), Resources())
        totals = {600: revocable(3), 21600: revocable(1)}
        free = host.queue.look_ahead(host.slack - lent, lambda s: totals[s] - lent, at)
        host.queue.report(Quantity(16, 16384), free)
        host.queue.schedule(at)
        return [job.role for job in host.running]

    assert tick() == ["short"]
    host.finish_oldest()
    assert tick() == [] and "expected to last for 20000 s" in long.reason
    assert "2 cpus and 200 MiB can be lent" in usual.reason
    long.insists_until_s = 5  # as for a duration that was only learned
    assert (tick(at=4), tick(at=5)) == ([], ["long"])


def test_after_a_restart_a_job_keeps_its_place_until_it_has_had_time_to_connect():
    host = Host(9)
    absent = host.submit("alice", 1)
    absent.ready, absent.awaited_until_s = False, 10
    host.submit("alice", 1), host.submit("bob", 1)
    assert (host.tick(at=9), host.tick(at=10)) == ({"bob": 1}, {"alice": 1, "bob": 1})


def test_the_time_to_connect_lasts_while_the_users_other_jobs_are_coming_back():
    host = Host(9)
    _, *others = waiters = [host.submit(user, 1) for user in ("alice", "alice", "alice", "bob")]
    for waiter in waiters:
        waiter.ready, waiter.awaited_until_s = False, 10
    for waiter, at in zip(others, (15, 20, 25), strict=True):
        waiter.ready = True
        assert not host.tick(at)["alice"]
    assert host.tick(at=20 + RETURN_S) == {"alice": 2, "bob": 1}
