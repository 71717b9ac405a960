import os
import re
import subprocess
import sys
from functools import partial

import pytest

from tests.harness import eventually
from tests.harness.agent import CHECKOUT
from tests.kernel.jobs.users import FIXED, GROUP, ledger
from tests.kernel.scenes import IN_GUEST

# The interpreter may lie where only root can read, so the user changes after the imports.
AS_USER = """
import concurrent.futures.thread, ctypes, os, sys
from agentd import cli
import agentd.render.jobs, agentd.tools.jobs, agentd.tools.run.supervisor, typer.main
import agentd.tools.run.pipe_watch, encodings.idna, rich.console

def load_as_user(path, load=sys.modules["agentd.config"].load_config, ids=sys.argv.pop(1)):
    config = load(path)
    uid, *groups = map(int, ids.split())
    os.setgroups(groups), os.setgid(uid), os.setuid(uid), os.chdir("/")
    ctypes.CDLL(None).prctl(4, 1)  # dumpable again, as it would be after an exec
    return config

sys.modules["agentd.config"].load_config = load_as_user
sys.modules["agentd.tools.run.plan"].hand_over = lambda *_: None
cli.main()
"""


IN_THE_GUEST = re.compile("test_run.py::(?!test_two_users)|with_swap|was_read|cancelling|may_grow")
"""There each command takes ten seconds to start, so only what depends on the kernel runs."""


@pytest.fixture(autouse=True)
def _worth_emulating(request):
    if IN_GUEST and not IN_THE_GUEST.search(request.node.nodeid):
        pytest.skip("it is the same on every kernel, and runs on the host")


@pytest.fixture
def sublet():
    """Starts a command for an agent. A `user` is a UID, then its groups."""
    started = []

    def sublet(verb, agent, *arguments, user=None, **popen):
        program = ("-c", AS_USER, user) if user else ("-m", "agentd")
        agent.directory.chmod(0o755)
        (homes := agent.directory / "homes").mkdir(exist_ok=True)
        homes.chmod(0o1777)
        usual = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        usual |= {"text": True, "env": os.environ | {"XDG_STATE_HOME": f"{homes}/{user}"}}
        command = [sys.executable, *program, verb, "--config", agent.config, *arguments]
        started.append(subprocess.Popen(command, cwd=CHECKOUT, **usual | popen))
        return started[-1]

    yield sublet
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def submit(sublet):
    return partial(sublet, "run")


@pytest.fixture
def agent(make_agent):
    """What is detached is cancelled in the end, as it would outlive the test."""
    agent = make_agent(estimator=FIXED, run={"group": GROUP}).start()
    yield agent
    if not agent.running:
        agent.start()
    for job in unfinished(agent):
        agent.post(f"/v1/jobs/{job['id']}/cancel", None)
    eventually(lambda: not any(job["log"] for job in unfinished(agent)))


def unfinished(agent):
    """The status leaves out most of a long queue, and jobs that have yet to report their end."""
    return [job for job in ledger(agent) if job["state"] in ("waiting", "running")]
