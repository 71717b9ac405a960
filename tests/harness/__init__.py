"""Real cgroups, real loads and the real agent, for tests and benchmarks. Needs root, not pytest.

    with Sandbox() as sandbox, Agent(sandbox.cgroup_root, interval="200ms") as agent:
        web = sandbox.make("web.service", cpus=1, mem_mib=512)
        loads.burn(web, cpus=0.4)
        agent.start()
        eventually(lambda: agent.container("web.service"))

The same calls work on v1, hybrid and v2 hosts.
"""

from tests.harness import loads
from tests.harness.agent import Agent
from tests.harness.cgroup import Cgroup
from tests.harness.hierarchies import UnavailableError
from tests.harness.polling import SLOWDOWN, consistently, eventually, rate
from tests.harness.sandbox import Sandbox

__all__ = [
    "SLOWDOWN",
    "Agent",
    "Cgroup",
    "Sandbox",
    "UnavailableError",
    "consistently",
    "eventually",
    "loads",
    "rate",
]
