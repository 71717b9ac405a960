"""The containers of Docker, Podman, Kubernetes and Nomad. tests/systemd/ has the real engines."""

import socket
import tomllib

import pytest

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import Layout
from agentd.discovery.cgroup_names import size_of
from tests.harness import consistently, eventually, loads
from tests.harness.agent import CHECKOUT
from tests.harness.engine import Engine
from tests.kernel import scenes

LABELLED = {"label": "sublet.tier=revocable", "tier": "revocable"}
UID = "5f32d849-6210-4886-a48d-e0d90e1d0206"


@pytest.fixture
def engine(tmp_path):
    with Engine(tmp_path) as engine:
        yield engine


def tiers(agent):
    return {name: container["tier"] for name, container in agent.containers().items()}


def example(name):
    return tomllib.loads((CHECKOUT / f"examples/{name}.toml").read_text())["workloads"]


def test_containers_are_chosen_by_name_or_label_and_shown_by_name(sandbox, make_agent, engine):
    engine.run(sandbox, "web", {"sublet.tier": "guaranteed"}, cpus=0.5, mem_mib=256)
    engine.run(sandbox, "unlimited")
    cache = engine.run(sandbox, "cache", cpus=0.25)
    knob = "memory.low" if sandbox.v2 else "memory.soft_limit_in_bytes"
    cache.write(knob, 96 << 20)
    reserved_mib = 96 if cache.read(knob) == str(96 << 20) else 0  # new kernels drop v1's
    engine.run(sandbox, "ci-7")
    by_name = {"name": "ci-*", "tier": "revocable"}
    agent = make_agent(LABELLED, by_name, engines=[engine.socket]).start()
    late = engine.run(sandbox, "encode", {"sublet.tier": "revocable"})

    expected = {"web": "guaranteed", "cache": "guaranteed", "unlimited": "guaranteed"}
    eventually(lambda: tiers(agent) == expected | {"ci-7": "revocable", "encode": "revocable"})
    assert agent.container("web")["allocated"] == {"cpus": 0.5, "mem": 256}
    assert agent.container("cache")["allocated"] == {"cpus": 0.25, "mem": reserved_mib}
    assert agent.container("encode")["cgroup"] == late.path and late.weight == 1


def test_a_quadlet_container_is_found_inside_its_unit(sandbox, make_agent, engine):
    unit = sandbox.make("system.slice/encode.service", mem_mib=256)
    loads.sleep(conmon := unit.make("runtime"))
    labels = {"sublet.tier": "revocable"}
    payload = engine.run(sandbox, "encode", labels, under=f"{unit.path}/libpod-payload-")
    agent = make_agent(LABELLED, engines=[engine.socket]).start()
    eventually(lambda: tiers(agent) == {"encode": "revocable"} and payload.weight == 1)
    assert conmon.weight == 100


def test_the_manuals_rule_finds_debians_postgresql(sandbox, make_agent):
    page = (CHECKOUT / "docs/getting-started.md").read_text()
    rules = tomllib.loads(page.split("```toml")[1].split("```")[0])["workloads"]
    path = "system.slice/system-postgresql.slice/postgresql@15-main.service"
    loads.sleep(sandbox.make(path))
    assert tiers(make_agent(*rules).start()) == {path: "guaranteed"}


def test_a_container_that_may_be_protected_by_name_is_untouched_while_its_engine_hangs(
    sandbox, make_agent, engine, tmp_path
):
    database, other = engine.run(sandbox, "db"), engine.run(sandbox, "other")
    rules = {"name": "db", "tier": "guaranteed"}, {"match": "docker/*", "tier": "revocable"}
    with socket.socket(socket.AF_UNIX) as deaf:
        deaf.bind(str(tmp_path / "deaf.sock"))
        deaf.listen()
        agent = make_agent(*rules, scenes.BATCH, engines=[deaf.getsockname()]).start()
        job = sandbox.make("batch/job")
        loads.sleep(job)
        eventually(lambda: job.weight == 1)
        consistently(lambda: database.weight == other.weight == 100)
    eventually(lambda: any("no engine knows" in line for line in agent.status()["warnings"]))

    agent.configure(engines=[engine.socket])
    agent.reload()
    eventually(lambda: other.weight == 1 and not agent.status()["warnings"], timeout_s=40)
    assert database.weight == 100 and tiers(agent)["db"] == "guaranteed"


def test_pods_and_nomad_tasks_are_recognised_under_the_example_rules(sandbox, make_agent):
    def pod(qos, digit):
        uid = (digit + UID[1:]).replace("-", "_")
        return f"kubepods.slice/kubepods-{qos}.slice/kubepods-{qos}-pod{uid}.slice"

    sandbox.make(pod("burstable", "1"), weight=20).make("cri-containerd-a.scope", mem_mib=64)
    if not sandbox.v2:
        (sandbox / pod("burstable", "1")).write("cpu.shares", 512)  # as 20 is on v2
    sandbox.make(f"kubepods/pod2{UID[1:]}", cpus=1, mem_mib=128)
    sandbox.make(pod("besteffort", "3"), weight=1)
    sandbox.make(f"nomad.slice/share.slice/{UID}.web.scope", mem_mib=300, weight=500)
    sandbox.make(f"nomad.slice/share.slice/{UID}.batch-1.scope", mem_mib=100)
    agent = make_agent(*example("kubernetes"), *example("nomad")).start()
    found = {name: (c["tier"], *c["allocated"].values()) for name, c in agent.containers().items()}
    assert found.pop(f"pod:3{UID[1:]}")[0] == "revocable"
    assert found == {
        f"pod:1{UID[1:]}": ("guaranteed", 0.5, 0),
        f"pod:2{UID[1:]}": ("guaranteed", 1, 128),
        "nomad:5f32d849.web": ("guaranteed", 0, 300),
        "nomad:5f32d849.batch-1": ("revocable", 0, 100),
    }


@pytest.mark.parametrize("millis", [25, 100, 250, 1000, 4000])
def test_a_pods_request_is_read_back_from_its_weight(sandbox, millis):
    pod, shares = sandbox.make(f"kubepods/burstable/pod{UID}"), millis * 1024 // 1000
    as_the_kubelet_does = 1 + (shares - 2) * 9999 // 262142
    pod.write(*(("cpu.weight", as_the_kubelet_does) if sandbox.v2 else ("cpu.shares", shares)))
    found = size_of(Cgroup.at(Layout.find(sandbox.cgroup_root), pod.path))
    assert found.allocation.cpus == millis / 1000


def test_a_restart_keeps_a_containers_low_priority_until_its_engine_has_named_it(
    sandbox, make_agent, tmp_path
):
    with Engine(tmp_path) as engine:
        job = engine.run(sandbox, "ci-1")
        rule = {"name": "ci-*", "tier": "revocable"}
        agent = make_agent(rule, engines=[engine.socket]).start()
        eventually(lambda: job.weight == 1)
        agent.stop()
        listing = engine.listings.pop()
        agent.start()
        consistently(lambda: job.weight == 1)
        engine.listings.append(listing | {"Names": ["/db"]})
        eventually(lambda: job.weight == 100, timeout_s=40)
