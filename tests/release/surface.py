"""A version's public surface as a flat listing, and what a later version may change in it.

`python -m tests.release.surface CHECKOUT > tests/release/surface.json` lists a release, as root.
A key is a kind and a name, such as `flag sublet run --cpus`.
"""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.harness import Agent, Sandbox, eventually, loads
from tests.harness.agent import SUBLET, TIMEOUT_S
from tests.kernel.scenes import BATCH, WEB
from tests.kernel.scripted import Script
from tests.release.scenes import FIXED, PEAK, THROTTLE

OPEN_ENDED_LABELS = ("container", "le", "reason", "role", "version")
JSON_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "list",
    dict: "object",
}


def breaches(released, current):
    """A line for each thing that worked with the release, and now would not."""
    found = []
    for key, old in released.items():
        if (new := current.get(key)) is None:
            found.append(f"{key}: gone")
        elif not RULES.get(key.partition(" ")[0], str.__eq__)(old, new):
            found.append(f"{key}: was {old!r}, is {new!r}")
    return found


def takes_the_same_keys(old, new):
    (old_places, old_required), (places, required) = _parameters(old), _parameters(new)
    return (
        places[: len(old_places)] == old_places
        and old_required.keys() <= required.keys()
        and all(old_required.get(name) for name in required if required[name])
    )


def takes_the_same_arguments(old, new):
    """On a command line, an argument's name is not typed."""

    def numbered(text):
        arguments, _, flags = text.partition("*")
        words = (re.sub(r"\w+", str(n), each) for n, each in enumerate(arguments.split()))
        return " ".join([*words, "*", flags])

    return takes_the_same_keys(numbered(old), numbered(new))


def keeps_the_type(old, new):
    return old == new or "null" in (old, new)


RULES = {
    "table": takes_the_same_keys,
    "command": takes_the_same_arguments,
    "json": keeps_the_type,
}


def _parameters(signature):
    """The names that go by position, and for every name whether it is required."""
    places = [each.rstrip("=") for each in signature.partition("*")[0].split()]
    return places, {each.rstrip("="): each[-1] != "=" for each in signature.split() if each != "*"}


def declared(checkout):
    program = Path(__file__).with_name("declared.py")
    return json.loads(subprocess.check_output([sys.executable, program], cwd=checkout))


def json_fields(name, value):
    yield f"json {name}", JSON_TYPES.get(type(value), "null")
    if isinstance(value, dict):
        for key, each in value.items():
            yield from json_fields(f"{name}.{key}", each)
    elif isinstance(value, list) and not name.endswith("warnings"):  # a host may have none
        for each in value:
            yield from json_fields(f"{name}[]", each)


def metrics(owner, text):
    for family in text_string_to_metric_families(text):
        yield f"metric {owner} {family.name}", family.type
        for sample in family.samples:
            yield f"series {owner} {sample.name}", ""
            for label, value in sample.labels.items():
                known = "" if label in OPEN_ENDED_LABELS else f"={value}"
                yield f"label {owner} {sample.name} {label}{known}", ""


def of_a_busy_agent(checkout, sandbox, script):
    """Status, events, `check` and metrics, with something in every list."""
    job = sandbox.make("batch/job")
    loads.sleep(job)
    loads.hold(sandbox.make("web"), 16)
    script.ask(job, **THROTTLE)
    settings = {"workloads": [WEB, BATCH], "qos": script.qos, "interval": "200ms"}
    with Agent(sandbox.cgroup_root, checkout, estimator=FIXED, **settings) as agent:
        agent.start()
        request = ("--config", agent.config, "--cpus", "0.1", "--mem", "32M")
        with _running(checkout, "run", *request, "--", "sleep", "infinity"):
            eventually(lambda: len(agent.containers()) == 3 and agent.events())
            agent.configure(estimator=PEAK)  # which alone has a violation rate
            agent.reload()
            eventually(lambda: None not in agent.status()["violation_rate"].values())
            answers = {"/v1/status": agent.status(), "/v1/events": agent.events()}
            for command in ("status", "check"):
                answers[command] = json.loads(agent.run(command, "--json").stdout)
            answers["events"] = json.loads(agent.run("events", "--json").stdout.splitlines()[0])
            found = dict(metrics("agent", agent.request("GET", "/metrics")[1]))
    return found | {k: v for name, answer in answers.items() for k, v in json_fields(name, answer)}


def of_the_listeners(checkout, routes):
    """Which `routes`, each a method and a path, are served where; and the allocator's metrics."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with Agent("sublet-test-absent", checkout, metrics={"listen": f"127.0.0.1:{port}"}) as agent:
        agent.start()
        found = _served("socket", agent.request, routes)
        found |= _served("tcp", partial(_request, port), routes)
    serve = ("allocator", "serve", "--config", os.devnull, "--listen", "127.0.0.1:0")
    with _running(checkout, *serve, stderr=subprocess.PIPE, text=True) as allocator:
        listening = next(line for line in allocator.stderr if "listening on" in line)
        request = partial(_request, int(listening.rpartition(":")[2]))
        report = {"agent_id": "a", "hostname": "a", "instance": "first", "sequence": 1}
        total = {"revocable": {"cpus": 1, "mem": 64}}
        framework = {"roles": ["builds"], "capabilities": ["REVOCABLE_RESOURCES"]}
        for method, path, message in (
            ("PUT", "/v1/frameworks/f", framework),
            ("POST", "/v1/reports", report | {"total": total}),
        ):
            status, answer = request(method, path, json.dumps(message))
            assert status == 200, answer
        eventually(lambda: json.loads(request("GET", "/v1/frameworks/f/offers")[1])["offers"])
        found |= metrics("allocator", request("GET", "/metrics")[1])
        return found | _served("allocator", request, routes)


def _served(listener, request, routes):
    """A handler may answer 404 as well. Only a path that has a route refuses OPTIONS with 405."""
    return {
        f"route {listener} {method} {path}": ""
        for method, path in routes
        if request("OPTIONS", path)[0] == 405 and request(method, path)[0] != 405
    }


def _request(port, method, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT_S)) as connection:
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, response.read().decode()


@contextmanager
def _running(checkout, *arguments, **popen):
    argv = ["setpriv", "--pdeathsig=TERM", *SUBLET, *arguments]
    with subprocess.Popen(argv, cwd=checkout, **popen) as process:
        try:
            yield process
        finally:
            process.terminate()


def routes_in_source(checkout):
    for file in (*checkout.glob("agentd/**/*.py"), *checkout.glob("allocator/**/*.py")):
        for method, path in re.findall(r'web\.(get|post|put|delete)\("(/.*?)"', file.read_text()):
            stem, _, choices = path.replace("{id}", "ID").partition("{order:")
            yield from ((method.upper(), stem + each) for each in choices.rstrip("}").split("|"))


def main(checkout):
    listing = declared(checkout) | of_the_listeners(checkout, set(routes_in_source(checkout)))
    with Sandbox() as sandbox, tempfile.TemporaryDirectory() as plugins:
        os.environ["PYTHONPATH"] = plugins
        listing |= of_a_busy_agent(checkout, sandbox, Script(Path(plugins)))
    print(json.dumps(listing, indent=0, sort_keys=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
