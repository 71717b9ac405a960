"""The real daemon, with the demo's subtree for its host and nothing shared with another."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentd.client import Client, NoAgentError
from agentd.config import load_config
from agentd.loop.status import Status
from agentd.tools.demo.processes import child
from agentd.tools.demo.script import MEMORY_LIMIT, WEB_ALLOCATED_MIB
from agentd.tools.demo.stops import pause
from agentd.tools.demo.subtree import Subtree

CONFIG = """
socket = "{home}/agent.sock"
state_dir = "{home}"
cgroup_root = {cgroup_root}
interval = "{interval_s:g}s"
engines = []
metrics.listen = ""
qos.memory_limit = {memory_limit}
workloads = [
    {{ match = "web", tier = "guaranteed", resources = "cpus:1;mem:{web_mib}" }},
    {{ match = "batch", tier = "revocable" }},
]

[estimator]  # one that needs no history
kind = "usage"
warm_up = "0s"
rise_after = "0s"
window = "{interval_s:g}s"
lend_unallocated = false
"""


@contextmanager
def private_agent(subtree: Subtree, interval_s: float) -> Iterator[Client]:
    """It needs no clean stop, as all that it changes is removed with the subtree."""
    # Not $TMPDIR: a socket's path has room for only 107 bytes.
    with tempfile.TemporaryDirectory(prefix=f"{subtree.name}-", dir="/tmp") as home:
        file = Path(home, "sublet.toml")
        settings = CONFIG.format(
            home=home,
            cgroup_root=json.dumps(subtree.cgroup_root),
            interval_s=interval_s,
            memory_limit=MEMORY_LIMIT,
            web_mib=WEB_ALLOCATED_MIB,
        )
        file.write_text(settings, encoding="utf-8")
        client = Client(load_config(file))
        # With -P, root imports nothing from whatever directory the demo was started in.
        command = [sys.executable, "-Pm", "agentd", "agent", "--config", file]
        with child("the demo's agent", command) as agent:
            while not _answers(client):
                agent.check()
                pause(0.1)
            yield client


def _answers(client: Client) -> bool:
    with suppress(NoAgentError):
        client.get("/v1/status", Status)
        return True
    return False
