"""Which cgroups are containers, and what they are allocated."""

import itertools
from collections import deque
from contextlib import closing
from pathlib import Path

import psutil
from pytest import approx

from agentd.cgroups.layout import Layout
from agentd.config import Config
from agentd.discovery.claims import Claims
from agentd.discovery.discovery import Discovery
from tests.harness import consistently, eventually, loads
from tests.kernel.scenes import BATCH, WEB


def test_arrivals_and_departures_are_noticed(sandbox, make_agent):
    agent = make_agent(BATCH).start()
    assert agent.containers() == {}
    first, second = sandbox.make("batch/first"), sandbox.make("batch/second")
    loads.sleep(first)
    loads.hold(second, 20)
    eventually(lambda: agent.containers().keys() == {"batch/first", "batch/second"})
    first.remove()
    eventually(lambda: agent.containers().keys() == {"batch/second"})
    eventually(lambda: agent.container("batch/second")["used"]["mem"] == approx(25, abs=5))


def test_cgroups_that_vanish_during_scans_cost_no_reading_and_no_descriptor(sandbox, make_agent):
    loads.hold(sandbox.make("batch/steady"), 20)
    agent = make_agent(BATCH).start()
    descriptors = psutil.Process(agent.process.pid).num_fds
    before, recent, names = descriptors(), deque(), itertools.count()

    def churn():
        recent.extend(sandbox.make(f"batch/{next(names)}") for _ in range(8))
        while len(recent) > 16:
            recent.popleft().remove()
        return agent.container("batch/steady")["used"]["mem"] == approx(25, abs=5)

    consistently(churn, span_s=2)
    for cgroup in recent:
        cgroup.remove()
    eventually(lambda: agent.containers().keys() == {"batch/steady"})
    eventually(lambda: descriptors() <= before + 1)  # a connection may be closing


def test_the_first_rule_and_the_outermost_cgroup_win(sandbox, make_agent):
    for path in ("batch/precious/inner", "batch/job/inner", "elsewhere/batch/job"):
        loads.sleep(sandbox.make(path))
    inner = BATCH | {"match": "batch/job/*"}
    agent = make_agent(WEB | {"match": "batch/precious"}, inner, BATCH).start()
    tiers = {"batch/precious": "guaranteed", "batch/job": "revocable"}
    eventually(lambda: {c["cgroup"]: c["tier"] for c in agent.containers().values()} == tiers)


def test_an_allocation_left_out_follows_the_cgroups_limits(sandbox, make_agent):
    web = sandbox.make("web", cpus=0.5, mem_mib=256)
    loads.sleep(web)
    agent = make_agent({"match": "web", "tier": "guaranteed"}).start()
    eventually(lambda: agent.container("web")["allocated"] == {"cpus": 0.5, "mem": 256})
    web.cpus, web.mem_mib = 0.25, 128
    eventually(lambda: agent.container("web")["allocated"] == {"cpus": 0.25, "mem": 128})


def test_without_rules_services_and_containers_are_guaranteed(sandbox, make_agent):
    limits = {
        "system.slice/db.service": {"cpus": 0.5, "mem": 256},
        "system.slice/cache.service": {"cpus": 0, "mem": 64},
        f"system.slice/docker-{'a1' * 32}.scope": {"cpus": 0.25, "mem": 128},
        f"docker/{'b2' * 32}": {"cpus": 0.25, "mem": 0},
        "system.slice/unlimited.service": {"cpus": 0, "mem": 0},
        f"user.slice/user-1.slice/user@1.service/libpod-{'c3' * 32}.scope": {"cpus": 0, "mem": 0},
    }
    for path, limit in limits.items():
        loads.sleep(sandbox.make(path, cpus=limit["cpus"] or None, mem_mib=limit["mem"] or None))
    for login in ("session-4.scope", "user@1.service/app.slice/editor.service"):
        loads.sleep(sandbox.make(f"user.slice/user-1.slice/{login}"))
    agent = make_agent().start()
    eventually(lambda: {name: c["allocated"] for name, c in agent.containers().items()} == limits)
    assert {c["tier"] for c in agent.containers().values()} == {"guaranteed"}


def test_a_recreated_cgroup_is_a_new_container(sandbox, make_agent):
    old = sandbox.make("web")
    loads.spin(old)
    loads.hold(old, 64)
    agent = make_agent(WEB).start()
    eventually(lambda: agent.container("web")["used"]["cpus"] and old.cpu_time_s > 0.5)

    with agent.suspended():  # so that no tick sees the path missing
        old.remove()
        loads.hold(sandbox.make("web"), 16)

    def plausible():
        status = agent.status()
        assert all((c["used"]["cpus"] or 0) >= 0 for c in status["containers"])
        return status["usage_slack"]["cpus"] <= 1 and status["usage_slack"]["mem"] <= 128

    consistently(plausible)
    eventually(lambda: agent.container("web")["used"]["mem"] == approx(21, abs=5))


def test_a_name_with_odd_characters_stays_text(sandbox, make_agent):
    name = 'batch/a "b" \\x2d[red]é'
    loads.sleep(sandbox.make(name))
    agent = make_agent(BATCH).start()
    eventually(lambda: agent.container(name))
    assert agent.request("GET", "/metrics")[0] == 200
    assert "[red]" in agent.run("status").stdout


def test_no_watch_is_kept_on_a_cgroup_that_is_no_longer_surveyed(sandbox):
    def watches():
        return Path(f"/proc/self/fdinfo/{discovery._watch._fd}").read_text().count("inotify wd:")

    with closing(Discovery(Layout.find(sandbox.cgroup_root), Config(engines=()))) as discovery:
        discovery.scan(0, Claims(), {})
        before = watches()
        removed, limited = sandbox.make("removed.scope"), sandbox.make("limited.scope")
        discovery.scan(0, Claims(), {})
        assert watches() > before
        removed.remove()
        limited.mem_mib = 64
        for _ in range(2):  # a change is followed by one more look
            discovery.scan(0, Claims(), {})
        assert watches() == before and discovery.scan(0, Claims(), {}) is None
