"""A slice that holds only revocable units is lowered through systemd."""

from pathlib import Path

import pytest

from tests.harness import Agent, eventually
from tests.systemd.units import LEAST_WEIGHT, cpu_weight, run, unit_property

SLICE = "batch.slice"
RULES = [
    {"match": f"{SLICE}/db.service", "tier": "guaranteed"},
    {"match": f"{SLICE}/job.service", "tier": "revocable"},
    {"match": "system.slice/web.service", "tier": "guaranteed"},
]


def start(name, *options):
    run("systemd-run", f"--unit={name}", *options, "sleep", "infinity")


def weights():
    """As systemd and as the kernel have it."""
    return {unit_property("CPUWeight", SLICE), str(cpu_weight(SLICE))}


@pytest.fixture
def units():
    file = Path("/etc/systemd/system", SLICE)
    file.write_text("[Slice]\nCPUWeight=500\n")
    run("systemctl", "daemon-reload")
    start("web")
    start("job", f"--slice={SLICE}")
    yield
    run("systemctl", "stop", SLICE, "web")
    file.unlink()


def test_a_slice_stays_low_through_a_reload_until_a_service_arrives_or_the_agent_stops(units):
    with Agent("/", workloads=RULES, discover=False) as agent:
        agent.start()
        eventually(lambda: weights() == {LEAST_WEIGHT})
        with agent.suspended():
            run("systemctl", "daemon-reload")
            assert weights() == {LEAST_WEIGHT}

        start("db", f"--slice={SLICE}")
        eventually(lambda: weights() == {"500"})
        run("systemctl", "stop", "db")
        eventually(lambda: weights() == {LEAST_WEIGHT})

        agent.stop()
        assert weights() == {"500"}
        assert not list(Path("/run/systemd").glob(f"*/{SLICE}.d/*"))
