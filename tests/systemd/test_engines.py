"""The installed service finds real Docker and Podman containers by label, and corrects them."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import Layout
from agentd.client import Client
from agentd.config import DEFAULT_FILE, Config
from tests.harness import eventually
from tests.systemd.engines import engine_with_an_image
from tests.systemd.units import V2, cpu_quota, knob, run, unit_property

AGENT = Client(Config())
LABEL = "sublet.tier=revocable"
SETTINGS = f"""
qos = {{ release_after = "1h", evict_after = "1h" }}
workloads = [{{ label = "{LABEL}", tier = "revocable" }}]
"""
SPIN = ("/busybox", "sh", "-c", "while :; do :; done")


def container(name):
    named = [each for each in AGENT.get("/v1/status", dict)["containers"] if each["id"] == name]
    assert named, f"{name} is not in the status"
    return named[0]


def parent(name):
    """On v1 Docker makes cgroups by itself, and takes a relative path as beneath its own."""
    return f"--cgroup-parent={name}" if V2 else f"--cgroup-parent=/{name}"


@pytest.fixture(scope="module", autouse=True)
def service():
    run("sublet", "install")
    DEFAULT_FILE.write_text(SETTINGS)
    run("systemctl", "start", "sublet")
    yield
    run("sublet", "uninstall")
    DEFAULT_FILE.unlink()


@pytest.fixture(params=["docker", "podman"])
def engine(request, tmp_path):
    """Its command."""
    with engine_with_an_image(request.param, "tiny", tmp_path):
        yield request.param


def test_a_labelled_container_is_throttled_and_evicted_and_a_service_is_not(engine):
    def start(name, *options):
        common = ("--detach", "--network=none", "--cpuset-cpus=1", "--stop-signal=KILL")
        run(engine, "run", "--name", name, *common, *options, "tiny", *SPIN)

    def runs(name):
        return run(engine, "inspect", "--format={{.State.Running}}", name).strip() == "true"

    earlier = len(AGENT.get("/v1/events", list))
    # In this order, as an emulated start is so long that web's wait for it would be a baseline.
    start("encode", f"--label={LABEL}", "--cpus=0.9", "--memory=32m")
    eventually(lambda: container("encode")["used"]["cpus"], timeout_s=40)
    start("web", "--memory-reservation=64m", "--cpu-shares=2")  # so that no weight can help it
    eventually(lambda: container("encode")["state"] == "throttled", timeout_s=40)
    web, encode = eventually(lambda: container("web"), timeout_s=40), container("encode")
    assert (web["tier"], web["allocated"]["mem"]) == ("guaranteed", 64)
    assert encode["allocated"] == {"cpus": 0.9, "mem": 32}
    assert cpu_quota(encode["cgroup"]) < 0.9
    if encode["cgroup"].endswith(".scope"):  # a /dev with nothing unusual in it
        scope = Path(encode["cgroup"]).name
        eventually(lambda: unit_property("CPUWeight", scope) == "1")

    AGENT.post("/v1/drain?grace=1", object)
    try:
        eventually(lambda: not runs("encode"))
    finally:
        AGENT.post("/v1/resume", object)
    assert runs("web")
    assert {event["container"] for event in AGENT.get("/v1/events", list)[earlier:]} == {"encode"}


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_an_engine_starts_updates_and_stops_a_container_that_is_confined(engine):
    def cores():
        return knob(batch["cgroup"], "cpuset.cpus.effective" if V2 else "cpuset.effective_cpus")

    common = ("--detach", "--network=none", "--stop-signal=KILL")
    # Left to itself, the kernel may keep both spinners off the service's core.
    on_each_core = " & ".join(f"/busybox taskset {n} {shlex.join(SPIN)}" for n in (1, 2))
    among_services = (parent("system.slice"), f"--label={LABEL}")
    run(engine, "run", "--name=batch", *among_services, *common, "tiny", *SPIN[:-1], on_each_core)
    batch = eventually(lambda: container("batch"), timeout_s=40)
    pinned = ("--cpuset-cpus=0", parent("api.slice"), "--memory=32m")
    run(engine, "run", "--name=api", *pinned, *common, "tiny", *SPIN)
    api = eventually(lambda: container("api"), timeout_s=40)
    eventually(lambda: cores() == "1", timeout_s=20)
    # If they spun on, a quota of 0.01 cores would follow, and an emulated exec would take minutes.
    for spinning in (api, batch):
        for pid in Cgroup.at(Layout.find("/"), spinning["cgroup"]).pids():
            os.kill(pid, signal.SIGSTOP)

    run(engine, "exec", "batch", "/busybox", "true")
    run(engine, "update", "--memory=64m", "--memory-swap=64m", "batch")
    eventually(lambda: cores() == "1" and container("batch")["allocated"]["mem"] == 64, 20)
    run(engine, "run", "--rm", f"--label={LABEL}", "--network=none", "tiny", "/busybox", "true")
    run(engine, "stop", "batch")
