import contextlib
import json
import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentd.server.connection_limit import MOST_PER_CLIENT
from resources import Resources
from tests.bridge.messages import BATCH, MIXED, recorded
from tests.harness import eventually
from tests.harness.agent import SUBLET

FIXED = {"kind": "fixed", "resources": "cpus:4;mem:1024"}
ESTIMATE, CORRECTIONS = "/mesos/v1/oversubscribable", "/mesos/v1/corrections"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root's agent corrects")


def test_mesos_is_answered_with_the_remainder(make_agent):
    agent = make_agent(estimator=FIXED).start()
    answer = agent.post(ESTIMATE, recorded("usage-running-1"))
    assert Resources.from_json(answer) == Resources.of(cpus=3.25, mem=896).as_revocable()
    assert all(resource.keys() == {"name", "type", "scalar", "revocable"} for resource in answer)
    assert agent.status()["capacity"] == {"cpus": 8, "mem": 8192}


def test_usage_that_has_gone_stale_lends_nothing(make_agent):
    agent = make_agent(estimator=FIXED, interval="50ms", mesos={"stale_after": "500ms"}).start()
    assert agent.post(ESTIMATE, recorded("usage-idle"))
    eventually(lambda: agent.status()["oversubscribable"] == {"cpus": 0, "mem": 0})


def test_with_nothing_to_correct_the_answer_is_empty(make_agent):
    assert make_agent().start().post(CORRECTIONS, recorded("usage-running-1")) == []


@needs_root
def test_revocable_executors_are_evicted_through_mesos(make_agent):
    agent = make_agent(qos={"kind": "threshold", "mem_threshold": 1, "round": "0s"}).start()
    named = set()

    def both_are_named():
        answer = agent.post(CORRECTIONS, recorded("usage-running-1"))
        named.update(correction["kill"]["container_id"]["value"] for correction in answer)
        return named == {BATCH, MIXED}

    eventually(both_are_named)
    assert sorted(event["container"] for event in agent.events(action="kill")) == [BATCH, MIXED]


def test_a_dry_run_tells_mesos_to_kill_nothing(make_agent):
    agent = make_agent(qos={"kind": "threshold", "mem_threshold": 1}).start("--dry-run")
    assert agent.post(CORRECTIONS, recorded("usage-running-1")) == []
    assert agent.events(action="kill", dry_run=True)


@needs_root
@pytest.mark.parametrize(("users", "code"), [([], 403), ([65534], 200)])
def test_only_trusted_users_may_speak_for_mesos(make_agent, users, code):
    agent = make_agent(mesos={"users": users}).start()
    agent.directory.chmod(0o755)
    with socket.socket(socket.AF_UNIX) as connection:
        os.seteuid(65534)
        try:
            connection.connect(str(agent.socket))
        finally:
            os.seteuid(0)
        # As libprocess sends it: an empty Host, and no Content-Type.
        connection.sendall(f"POST {ESTIMATE} HTTP/1.1\r\nHost: \r\n".encode())
        connection.sendall(b"Content-Length: 2\r\n\r\n{}")
        assert int(connection.recv(4096).split()[1]) == code


def test_bad_requests_are_refused_with_the_cause_and_change_nothing(make_agent):
    agent = make_agent(estimator=FIXED).start()
    code, body = agent.request("POST", ESTIMATE, '{"executors": 3}')
    assert (code, "executors" in json.loads(body)["error"]) == (400, True)
    assert agent.request("POST", ESTIMATE, " " * (9 << 20))[0] == 413
    assert agent.request("GET", "/v1/events?after=x")[0] == 400
    assert agent.status()["oversubscribable"] == {"cpus": 4, "mem": 1024}
    assert "Traceback" not in agent.log


def test_the_tcp_listener_serves_only_health_and_metrics(make_agent):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        address = f"127.0.0.1:{placeholder.getsockname()[1]}"
    make_agent(estimator=FIXED, metrics={"listen": address}).start()
    get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    assert get(f"http://{address}/healthz").status == 200
    families = text_string_to_metric_families(get(f"http://{address}/metrics").read().decode())
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["sublet_oversubscribable_cpu_cores"] == 4
    assert values["sublet_oversubscribable_memory_bytes"] == 1 << 30
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(f"http://{address}/v1/status")


def test_a_missing_root_is_a_warning_and_lends_nothing(make_agent):
    status = make_agent().start().status()
    assert "cgroup_root does not exist" in status["warnings"][0]
    assert status["oversubscribable"] == {"cpus": 0, "mem": 0}


def test_names_stay_text_in_the_terminal_and_in_metrics(make_agent):
    agent, usage = make_agent().start(), recorded("usage-running-1")
    name = usage["executors"][0]["container_id"]["value"] = '[red]\x1b[2J"\n'
    agent.post(ESTIMATE, usage)
    assert '[red]\\x1b[2J"\\n' in agent.run("status").stdout
    families = text_string_to_metric_families(agent.request("GET", "/metrics")[1])
    assert name in {s.labels.get("container") for family in families for s in family.samples}


def test_events_are_followed_live_and_outlive_the_agent(make_agent):
    agent = make_agent(qos={"kind": "threshold", "mem_threshold": 1}).start()
    command = [*SUBLET, "events", "--json", "--follow", "--config", agent.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        agent.post(ESTIMATE, recorded("usage-running-1"))
        event = json.loads(follower.stdout.readline())
        follower.terminate()
    assert agent.stop() == 0
    assert (event["action"], event["signal"]) == ("kill", "host_memory")
    assert event["reason"] in agent.run("events").stdout


def test_idle_connections_cannot_pile_up(make_agent):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        address = placeholder.getsockname()
    make_agent(metrics={"listen": f"127.0.0.1:{address[1]}"}).start()
    with contextlib.ExitStack() as stack:
        first, *_, last = (
            stack.enter_context(socket.create_connection(address, timeout=20))
            for _ in range(MOST_PER_CLIENT + 1)
        )
        last.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b"200" in last.recv(99)
        assert first.recv(1) == b""


def test_a_job_that_was_never_heard_of_is_not_found(make_agent):
    code, body = make_agent().start().request("GET", "/v1/jobs/nonsense")
    assert (code, json.loads(body)) == (404, {"error": "there is no job 'nonsense'"})


@pytest.mark.parametrize("route", [ESTIMATE, CORRECTIONS, "/v1/jobs"])
@pytest.mark.parametrize(
    ("header", "body"), [("Content-Encoding: gzip", b"not gzip"), ("X: y", b'{"x":' + b"[" * 4000)]
)
def test_a_body_that_cannot_be_read_is_a_bad_request(make_agent, route, header, body):
    agent = make_agent().start()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(agent.socket))
        head = (
            f"POST {route} HTTP/1.1\r\nHost: x\r\n{header}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        connection.sendall(head.encode() + body)
        assert int(connection.recv(4096).split()[1]) == 400


def test_hundreds_who_call_at_once_are_not_turned_away(make_agent):
    agent = make_agent().start()
    with contextlib.ExitStack() as stack:
        agent.process.send_signal(signal.SIGSTOP)
        stack.callback(agent.process.send_signal, signal.SIGCONT)
        callers = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(300)]
        for each in callers:
            each.setblocking(False)
        assert {each.connect_ex(str(agent.socket)) for each in callers} == {0}
