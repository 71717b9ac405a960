"""Sublet kills before the kernel does, whichever limit is short and whatever fills it."""

import itertools
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness import consistently, eventually, loads
from tests.kernel.scenes import BATCH, IN_GUEST, ROOT_MIB, WEB, await_kill, await_spike

FIRST = BATCH | {"match": "first/*", "priority": -1}


def offered_mib(agent):
    return agent.status()["oversubscribable"]["mem"]


def victims(agent):
    return [event["container"] for event in agent.events(action="kill")]


def test_a_limit_that_a_service_shares_bounds_the_offer_and_picks_the_victim(sandbox, make_agent):
    sandbox.mem_mib = 4 * ROOT_MIB
    pod = sandbox.make("pod", mem_mib=ROOT_MIB)
    web, job = pod.make("web"), pod.make("job")
    outsider = loads.hold(sandbox.make("first/job"), 100)
    agent = make_agent(WEB | {"match": "pod/web"}, BATCH | {"match": "pod/job"}, FIRST).start()
    eventually(lambda: 0 < offered_mib(agent) < ROOT_MIB)

    victim = loads.hold(job, 300)
    await_spike(web, 372)
    await_kill(victim)
    assert (victims(agent), outsider.poll(), job.oom_kills) == (["pod/job"], None, 0)
    assert " in pod " in agent.events(action="kill")[0]["reason"]


def test_what_a_neighbour_leaves_of_an_ancestors_limit_is_what_counts(sandbox, make_agent):
    sandbox.mem_mib = ROOT_MIB
    neighbour, root = sandbox.make("neighbour"), sandbox.make("root")
    web, job = root.make("web"), root.make("batch/job")
    other = loads.hold(neighbour, 252)
    agent = make_agent(WEB, BATCH, cgroup_root=f"{sandbox.cgroup_root}/root").start()
    eventually(lambda: 0 < offered_mib(agent) < ROOT_MIB - 252)

    victim = loads.hold(job, 152)
    await_spike(web, 160)
    await_kill(victim)
    assert (victims(agent), other.poll(), job.oom_kills) == (["batch/job"], None, 0)


@pytest.fixture
def tmpfs_file(sandbox):
    file = Path("/dev/shm", Path(sandbox.cgroup_root).name)
    yield file
    file.unlink(missing_ok=True)


def test_a_job_whose_death_would_free_nothing_is_passed_over(sandbox, make_agent, tmpfs_file):
    sandbox.mem_mib = ROOT_MIB
    hoarder, job = sandbox.make("first/job"), sandbox.make("batch/job")
    assert hoarder.start("fallocate", "--length", "200M", tmpfs_file).wait() == 0
    spared, victim = loads.sleep(hoarder), loads.hold(job, 150)
    agent = make_agent(WEB, BATCH, FIRST).start()
    service = await_spike(sandbox.make("web"), 224)
    await_kill(victim)
    assert (victims(agent), spared.poll(), job.oom_kills) == (["batch/job"], None, 0)

    service.kill()
    spared.kill()
    eventually(lambda: agent.status()["left_behind"] == {"first/job": pytest.approx(200, abs=4)})
    hoarder.remove()
    eventually(lambda: offered_mib(agent) > 0 and "first/job" not in agent.containers())
    consistently(lambda: offered_mib(agent) < ROOT_MIB - 200 and agent.status()["left_behind"])
    assert "first/job left 20" in str(agent.status()["warnings"])
    tmpfs_file.unlink()
    eventually(lambda: not agent.status()["left_behind"] and offered_mib(agent) > ROOT_MIB - 200)


@contextmanager
def undying(parent):
    """What `fill_pipes` runs beneath this cannot take a signal."""
    if not parent.v2:
        parent.frozen = True
        yield
        parent.frozen = False
        return
    if not IN_GUEST:
        pytest.skip("on v2 this freezes a file system, so it runs only in the guest")
    subprocess.run(["fsfreeze", "--freeze", "/var/tmp"], check=True)
    try:
        yield
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", "/var/tmp"], check=True)


def test_a_victim_that_cannot_die_is_named_and_the_next_one_goes(sandbox, make_agent):
    sandbox.mem_mib = ROOT_MIB
    stuck, job = loads.fill_pipes(sandbox.make("first/job"), 150), sandbox.make("batch/job")
    victim = loads.hold(job, 150)
    agent = make_agent(WEB, BATCH, FIRST).start()
    with undying(sandbox / "first"):
        service = await_spike(sandbox.make("web"), 260)
        await_kill(victim)
        assert (victims(agent), job.oom_kills) == (["first/job", "batch/job"], 0)
        eventually(lambda: "first/job did not die" in str(agent.status()["warnings"]))
        service.kill()
        eventually(lambda: offered_mib(agent) > 0)
    await_kill(stuck)
    eventually(lambda: not agent.status()["warnings"])


def test_a_services_kernel_memory_is_use(sandbox, make_agent):
    sandbox.mem_mib = ROOT_MIB
    web, job = sandbox.make("web"), sandbox.make("batch/job")
    loads.fill_pipes(web, 250)
    victim = loads.hold(job, 150)
    agent = make_agent(WEB, BATCH).start()
    eventually(lambda: agent.container("web")["used"]["mem"] >= 250)
    await_spike(web, 140)
    await_kill(victim)
    assert (victims(agent), job.oom_kills) == (["batch/job"], 0)


def test_cgroups_that_come_and_go_do_not_delay_a_kill(sandbox, make_agent):
    sandbox.mem_mib = ROOT_MIB
    victim, done = loads.hold(job := sandbox.make("batch/job"), 250), threading.Event()
    agent = make_agent(WEB, BATCH).start()

    def churn():
        for number in itertools.count():
            sandbox.make(f"batch/brief-{number}")
            (sandbox / f"batch/brief-{number - 20}").remove() if number >= 20 else None
            if done.wait(0.002):
                return

    with ThreadPoolExecutor() as pool:
        churning = pool.submit(churn)
        try:
            await_spike(sandbox.make("web"), 300)
        finally:
            done.set()
        churning.result()
    await_kill(victim)
    assert (victims(agent), job.oom_kills) == (["batch/job"], 0)


def test_a_large_victim_runs_again_once_it_fits(sandbox, make_agent):
    sandbox.mem_mib = ROOT_MIB
    victim = loads.hold(job := sandbox.make("batch/job"), 360)
    agent = make_agent(WEB, BATCH, qos={"hold_back": "1h"}).start()
    service = await_spike(sandbox.make("web"), 200)
    await_kill(victim)
    eventually(lambda: agent.container(job.path)["state"] == "running")
    loads.sleep(job)
    eventually(lambda: job.cpus)
    service.kill()
    eventually(lambda: job.cpus is None)


def test_a_service_is_not_swapped_out_to_make_room_for_a_job(swap, sandbox, make_agent):
    sandbox.mem_mib = ROOT_MIB
    web, job = sandbox.make("web"), sandbox.make("batch/job")
    loads.hold(web, 250)
    agent = make_agent(WEB, BATCH).start()
    await_kill(loads.grow(job, 500, mib_per_s=50))
    assert (victims(agent), job.oom_kills) == (["batch/job"], 0)
    assert web.swapped_mib == 0
