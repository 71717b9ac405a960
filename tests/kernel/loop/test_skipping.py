"""A large host that stands still is sampled less often, and any change ends that."""

from itertools import pairwise

import pytest

from agentd.sampling.sampler import SMALL_HOST
from tests.harness import eventually, loads
from tests.kernel.scenes import BATCH

pytestmark = pytest.mark.any_layout

INTERVAL_S = 0.2
SERVICES = {"match": "services/*", "tier": "guaranteed", "resources": "cpus:0.01;mem:8"}


def intervals_between_samples(agent, count=4):
    """The least of several, since a busy machine only lengthens them."""
    times = [agent.status()["time"]]
    for _ in range(count):
        times.append(eventually(lambda: (at := agent.status()["time"]) > times[-1] and at))
    return round(min(b - a for a, b in pairwise(times)) / INTERVAL_S)


@pytest.fixture
def agent(sandbox, make_agent):
    sandbox.mem_mib = 1024
    for number in range(SMALL_HOST):
        loads.sleep(sandbox.make(f"services/{number}"))
    loads.sleep(sandbox.make("batch/job"))
    agent = make_agent(SERVICES, BATCH, interval=INTERVAL_S).start()
    eventually(lambda: intervals_between_samples(agent) == 4)
    return agent


def test_a_borrower_that_runs_at_all_is_watched_at_every_interval(sandbox, agent):
    loads.burn(sandbox / "batch/job", 0.01)
    eventually(lambda: intervals_between_samples(agent) == 1)


def test_so_is_a_host_whose_services_grow(sandbox, agent):
    loads.grow(sandbox / "services/0", 600, mib_per_s=40)
    eventually(lambda: intervals_between_samples(agent) == 1, timeout_s=12)


def test_and_one_where_cgroups_arrive(sandbox, agent):
    sandbox.make("services/late")
    assert intervals_between_samples(agent) < 4
