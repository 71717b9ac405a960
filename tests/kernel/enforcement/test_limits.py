"""Each rung short of eviction takes effect in the kernel, and is undone."""

import time

import psutil
import pytest
from pytest import approx

from agentd.cgroups import disks
from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.directory import Directory
from tests.harness import consistently, eventually, loads, rate
from tests.kernel.scenes import BATCH, WEB, oom_score_adj, settings_of

FREEZABLE = BATCH | {"freeze": True}


@pytest.fixture
def job(sandbox):
    return sandbox.make("batch/job")


def test_low_priorities_reach_later_processes_and_restore_all_undoes_them(job, make_agent):
    inner = job.make("inner")
    first = loads.sleep(inner)
    before = settings_of(job, first)
    agent = make_agent(BATCH).start()
    eventually(lambda: oom_score_adj(first) == 1000 and job.weight == 1)
    if "io.weight" in before:
        assert job.read("io.weight") == "default 1"
    later = loads.sleep(job.make("later"))
    eventually(lambda: oom_score_adj(later) == 1000)
    agent.stop()
    assert oom_score_adj(first) == 1000
    assert agent.run("restore", "--all").returncode == 0
    assert settings_of(job, first) == settings_of(job, later) == before


def test_a_tiny_target_is_clamped_to_the_least_quota(job, script, scripted):
    loads.sleep(job)
    script.ask(job, cpus=0.001)
    scripted.start()
    assert 0.001 <= eventually(lambda: job.cpus) <= 0.01
    assert "cannot write" not in scripted.log
    script.ask()
    eventually(lambda: job.cpus is None)


def test_a_throttle_moves_both_ways_around_the_quotas_of_children(job, script, scripted):
    job.cpus = 0.9
    inner, small = job.make("inner", cpus=0.8), job.make("small", cpus=0.05)
    loads.sleep(inner)
    scripted.start()
    for cpus in (0.2, 0.6, 0.02, 0.85):
        script.ask(job, cpus=cpus)
        eventually(lambda: job.cpus == approx(cpus, rel=0.01))  # noqa: B023
    script.ask(job, cpus=1.5)
    eventually(lambda: (job.cpus, inner.cpus, small.cpus) == (0.9, 0.8, 0.05))


def test_reclaim_takes_the_page_cache_and_spares_the_job(job, script, scripted):
    reader = loads.fill_page_cache(job, 200)
    script.ask(job, mem_high=48)
    scripted.start()
    eventually(lambda: job.charged_mib <= 48)
    if job.v2:
        eventually(lambda: job.mem_high_mib == 48)
    script.ask()
    eventually(lambda: job.mem_high_mib is None)
    assert reader.poll() is None


def test_an_io_limit_slows_the_whole_subtree_until_it_is_lifted(job, script, scripted):
    inner = job.make("inner")
    reader = psutil.Process(loads.read_disk(inner).pid)

    def mib_per_s():
        return rate(lambda: reader.io_counters().read_bytes / 2**20)

    scripted.start()
    script.ask(job, io_rate=2)
    eventually(lambda: job.io_limits)
    eventually(lambda: 0 < mib_per_s() < 5)
    script.ask()
    eventually(lambda: not job.io_limits and not inner.io_limits)
    eventually(lambda: mib_per_s() > 10)


def test_io_that_v1_has_not_counted_is_still_measured_and_limited(job, tmp_path):
    """Its counters cannot be switched off again once they run, so a directory stands in."""
    (tmp_path / "cgroup.procs").write_text(str(loads.read_disk(job).pid))
    for name in ("io_service_bytes", "io_serviced"):
        (tmp_path / f"blkio.throttle.{name}_recursive").write_text("Total 0\n")
    uncounted = Cgroup(job.path, {"blkio": Directory.at(str(tmp_path))})
    meter = disks.TrafficMeter()
    eventually(lambda: meter.rates(uncounted, time.monotonic())[0])
    assert disks.throttle(uncounted, 1)


def test_only_a_workload_that_opted_in_is_frozen(sandbox, job, script, scripted):
    other, web = sandbox.make("batch/other"), sandbox.make("web")
    loads.burn(job, cpus=0.1)
    loads.sleep(other)
    service = loads.sleep(web)
    before = settings_of(web, service)
    scripted.configure(workloads=[WEB, FREEZABLE | {"match": job.path}, BATCH])
    script.ask(job, other, web, freeze=True, cpus=0.5)
    scripted.start()
    eventually(lambda: scripted.container(job.path)["state"] == "frozen")
    eventually(lambda: rate(lambda: job.cpu_time_s) == 0)
    assert (other.frozen, other.cpus) == (False, 0.5)
    assert settings_of(web, service) == before
    script.ask()
    eventually(lambda: not job.frozen and rate(lambda: job.cpu_time_s) > 0)


@pytest.mark.parametrize("way_out", ["sigterm", "restart", "restore", "restore-with-a-typo"])
def test_nothing_stays_frozen_or_limited_when_the_agent_ends(job, script, scripted, way_out):
    loads.sleep(job)
    scripted.configure(workloads=[FREEZABLE])
    script.ask(job, freeze=True, cpus=0.1, mem_high=64)
    scripted.start()
    eventually(lambda: job.frozen and job.cpus and (job.mem_high_mib or not job.v2))
    if way_out == "sigterm":
        assert scripted.stop() == 0
    else:
        scripted.kill()
        assert job.frozen
    if way_out == "restart":
        script.ask()
        scripted.start()
    elif way_out == "restore":
        assert scripted.run("restore").returncode == 0
    elif way_out == "restore-with-a-typo":
        scripted.configure(intervall="1s")
        result = scripted.run("restore")
        assert result.returncode == 0 and "intervall" in result.stderr
    assert (job.frozen, job.cpus, job.mem_high_mib) == (False, None, None)


def test_a_job_that_its_owner_froze_stays_frozen_after_a_release(job, script, scripted):
    loads.sleep(job)
    job.frozen = True
    scripted.configure(workloads=[FREEZABLE])
    script.ask(job, freeze=True)
    scripted.start()
    eventually(lambda: scripted.events(action="freeze"))
    script.ask()
    eventually(lambda: scripted.events(action="release"))
    consistently(lambda: job.frozen, span_s=0.4)


def test_a_journal_on_a_full_file_system_still_throttles_and_releases(job, script, scripted):
    loads.sleep(job)
    run = scripted.socket.parent
    run.mkdir()
    private = ["unshare", "--mount", "--propagation=private", "sh", "-c"]
    mount = f'mount -t tmpfs -o size=1M,mode=755 tmpfs {run} && exec "$@"'
    scripted.start(launcher=[*private, mount, "sh"])
    with pytest.raises(OSError, match="No space"):
        scripted.as_it_sees(run / "filler").write_bytes(bytes(2 << 20))
    for cpus in (0.5, 0.25):
        script.ask(job, cpus=cpus)
        eventually(lambda: job.cpus == cpus)  # noqa: B023
    assert b"cpu." + (b"max" if job.v2 else b"cfs_quota_us") in (
        scripted.as_it_sees(run / "agent.journal").read_bytes()
    )
    script.ask()
    eventually(lambda: job.cpus is None)
    assert "cannot write" not in scripted.log
