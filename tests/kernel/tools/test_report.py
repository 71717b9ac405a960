"""Reports on a real host, before and after lending."""

import json

import pytest
from pytest import approx

from tests.harness import SLOWDOWN, eventually, loads
from tests.kernel import scenes
from tests.kernel.scenes import BATCH, EVICT_PAST_HALF, WEB

pytestmark = pytest.mark.any_layout


def report(agent, *arguments):
    result = agent.run("report", "--json", *map(str, arguments))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_host_with_no_limits_is_recorded_and_reported_on(sandbox, make_agent):
    sandbox.mem_mib = 1024
    loads.hold(sandbox.make("system.slice/plain.service"), 100)
    loads.hold(sandbox.make("shell"), 60)
    agent = make_agent()
    trace = agent.directory / "host.csv"
    recorded = agent.run("record", str(trace), "--step", "1s", "--duration", f"{3 * SLOWDOWN:g}s")
    assert recorded.returncode == 0, recorded.stderr

    (host,) = report(agent, trace)["hosts"]
    assert (host["containers"], host["capacity"]["mem"]) == (1, 1024)
    assert host["used"]["mem"] == approx(170, abs=15)
    assert host["lendable"]["mem"] == approx(0.85 * 1024 - 170, abs=40)


def test_a_dry_run_says_what_it_would_have_lent_and_taken_back(sandbox, make_agent):
    sandbox.mem_mib = scenes.ROOT_MIB
    loads.sleep(web := sandbox.make("web"))
    agent = make_agent(WEB).start("--dry-run")
    eventually(lambda: "would lend to an imagined job" in agent.run("events").stdout)
    loads.hold(web, 100)
    (kill, *_) = eventually(lambda: agent.events(action="kill", dry_run=True))
    assert kill["value"] > kill["threshold"] == round(0.9 * scenes.ROOT_MIB)


def test_what_was_gained_is_told_with_the_agent_and_after_it(sandbox, make_agent):
    scenes.need_pressure(sandbox)
    sandbox.mem_mib = scenes.ROOT_MIB
    loads.burn(sandbox.make("web"), 0.05)
    agent = make_agent(WEB, BATCH, qos=EVICT_PAST_HALF).start()
    eventually(lambda: agent.container("web")["cpu_pressure_alone"] is not None)
    work = ("sh", "-c", "timeout 1.5 sh -c 'while :; do :; done'; true")
    assert agent.run("run", "--cpus", "0.1", "--mem", "16M", "--", *work).returncode == 0
    scenes.await_kill(loads.grow(sandbox.make("batch/hog"), scenes.HOG_MIB, 1000))
    eventually(lambda: agent.status()["evictions"] == {"memory": 1})
    assert "alone/shared" in agent.run("status").stdout

    live = report(agent, "--price", "cpus:3600")["gains"]
    agent.stop()
    stored = report(agent)["gains"]

    for gains in (live, stored):
        assert (gains["finished"]["attempts"], gains["evictions"]) == (1, {"memory": 1})
        (service,) = gains["services"]
        assert service["alone"]["seconds"] and service["with_borrowers"]["seconds"]
    assert live["worth"] >= 3600 * live["finished"]["core_hours"] > 0
    assert "1 job finished" in " ".join(agent.run("report").stdout.split())
