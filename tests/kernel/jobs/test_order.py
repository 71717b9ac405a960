"""The queue keeps its order, and loses nothing, whatever becomes of the agent."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.harness import consistently, eventually
from tests.harness.agent import CHECKOUT
from tests.kernel.jobs.users import FIXED, finish, jobs, ledger

pytestmark = pytest.mark.any_layout

WHOLE = ("--cpus", "3", "--mem", "64M")
MANY = """
import os, sys
from agentd import cli

cli.application(["run"])
for number in range(int(sys.argv[1])):
    if os.fork() == 0:
        sys.argv = ["sublet", "run", "--detach", *sys.argv[2:], str(number)]
        cli.main()
    assert os.wait()[1] == 0
"""


def queue_many(agent, count, *arguments):
    """Each with its number as its last argument. Forking spares them the imports."""
    command = [sys.executable, "-c", MANY, str(count), "--config", agent.config, *arguments]
    environment = os.environ | {"XDG_STATE_HOME": str(agent.directory)}
    done = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.time_limit_s(400)
def test_waiting_jobs_drain_in_order_and_once_each_across_crashes(agent):
    count, ran = 200, agent.directory / "ran"
    ran.touch()
    agent.post("/v1/pause", None)
    ids = queue_many(agent, count, *WHOLE, "sh", "-c", f"echo $0 >> {ran}")
    assert "190 more waiting jobs" in agent.run("status").stdout
    agent.kill()
    agent.start().post("/v1/resume", None)
    for share in (0.2, 0.5):
        eventually(lambda share=share: len(ran.read_text().split()) >= share * count, 100)
        agent.kill()
        agent.start()

    eventually(lambda: all(job["exit_status"] is not None for job in ledger(agent)), 100)
    assert ran.read_text().split() == [str(number) for number in range(count)]
    agent.restart()
    assert [(job["id"], job["state"]) for job in ledger(agent)] == [(i, "succeeded") for i in ids]


def test_a_job_that_gave_a_stalled_agent_up_keeps_its_place(agent, submit):
    agent.post("/v1/pause", None)
    first = submit(agent, *WHOLE, "true")
    assert "an operator has paused" in first.stderr.readline()
    second = submit(agent, *WHOLE, "true")
    assert "an operator has paused" in second.stderr.readline()
    (waiter,) = psutil.Process(first.pid).children()
    with agent.suspended():
        assert "the agent has stopped" in first.stderr.readline()
        waiter.suspend()
    try:
        agent.post("/v1/resume", None)
        consistently(lambda: len(jobs(agent, "waiting")) == 2, span_s=1.5)
    finally:
        waiter.resume()
    assert (finish(first)[0], finish(second)[0]) == (0, 0)


def test_a_job_that_may_wait_is_submitted_during_a_restart(make_agent, submit):
    agent = make_agent(estimator=FIXED)
    patient, hasty = submit(agent, "--wait", "5m", "true"), submit(agent, "true")
    assert "waiting: no agent is running" in patient.stderr.readline()
    assert finish(hasty)[0] == 1
    agent.start()
    assert finish(patient)[0] == 0


def test_a_job_that_gives_up_or_is_killed_leaves_the_queue(agent, submit):
    agent.post("/v1/pause", None)
    killed = submit(agent, "true")
    assert "an operator has paused" in killed.stderr.readline()
    assert finish(submit(agent, "--wait", "1s", "true"))[0] == 75
    killed.kill()
    eventually(lambda: [job["state"] for job in ledger(agent)] == ["cancelled", "timed_out"])
    assert not jobs(agent, "waiting")


def test_the_process_that_posts_a_request_still_becomes_the_job(sandbox, agent):
    request = "POST /v1/jobs HTTP/1.0\\r\\nContent-Length: 19\\r\\n\\r\\n" + '{"cpus":1,"mem":64}'
    program = f"""
import socket
for _ in range(2):
    (s := socket.socket(socket.AF_UNIX)).connect({str(agent.socket)!r})
    s.sendall(b'{request}')
    print(s.makefile().readlines()[-1], end="")
print(open("/proc/self/cgroup").read())
"""
    out = subprocess.check_output([sys.executable, "-Sc", program], text=True)
    first, second, *_ = out.splitlines()
    job = json.loads(first)
    assert (job["state"], first) == ("started", second) and f"sublet-jobs/{job['job']}" in out
    eventually(lambda: not agent.status()["jobs"])
    assert json.loads(agent.request("GET", f"/v1/jobs/{job['job']}")[1])["evicted"] is False
