"""Fixtures for tests on real cgroups. They skip where none can be made, unless required."""

import contextlib
import os
import subprocess

import pytest

from tests.harness import SLOWDOWN, Agent, Sandbox, UnavailableError
from tests.kernel.scenes import BATCH, IN_GUEST, WEB
from tests.kernel.scripted import Script


@pytest.fixture
def sandbox(request):
    try:
        sandbox = Sandbox(cpusets=bool(request.node.get_closest_marker("cpusets")))
    except UnavailableError as error:
        required = os.environ.get("SUBLET_TEST_REQUIRE_KERNEL") == "1"
        (pytest.fail if required else pytest.skip)(str(error))
    with sandbox:
        yield sandbox


@pytest.fixture
def make_agent(sandbox):
    """Makes agents over the sandbox that react quickly. They are not yet started."""
    tick_s = min(0.2 * SLOWDOWN, 1)
    quick = {
        "cgroup_root": sandbox.cgroup_root,
        "interval": f"{tick_s:g}s",
        "estimator": {
            "kind": "usage",
            "warm_up": "0s",
            "window": f"{3 * tick_s:g}s",
            "rise_after": "0s",
        },
    }
    agents = []
    with contextlib.ExitStack() as stack:

        def make(*workloads, **settings):
            agent = Agent(workloads=list(workloads), **quick | settings)
            agents.append(stack.enter_context(agent))
            return agent

        yield make
        logs = "".join(agent.log for agent in agents)
    print(logs)  # pytest shows this beside a failure
    assert "Traceback" not in logs


@pytest.fixture
def script(tmp_path, monkeypatch):
    """The limits that the `scripted` agent's controller asks for."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return Script(tmp_path)


@pytest.fixture
def scripted(make_agent, script):
    """An agent over WEB and BATCH that follows the `script`. It is not yet started."""
    return make_agent(WEB, BATCH, qos=script.qos)


@pytest.fixture
def swap():
    if not IN_GUEST:
        pytest.skip("swap is the whole host's, so this runs only in the guest")
    make = "fallocate -l 512M $0 && chmod 600 $0 && mkswap $0 && swapon $0"
    subprocess.run(["sh", "-c", make, "/var/tmp/swap"], check=True)
    yield
    subprocess.run(["sh", "-c", "swapoff $0 && rm $0", "/var/tmp/swap"], check=True)
