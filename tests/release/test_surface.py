"""The release's commands, settings, routes, fields and metrics, as listed in surface.json."""

import json
import shutil
from pathlib import Path

import pytest

from tests.harness.agent import CHECKOUT
from tests.release import surface
from tests.release.surface import breaches

PACKAGES = ("agentd", "allocator", "bridge", "estimators", "qos", "resources")
RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())


def source_of(key):
    kind, name, *_ = key.split()
    if kind not in ("json", "route", "metric", "series", "label"):
        return "declared"
    return "listeners" if kind == "route" or name == "allocator" else "busy"


def released(source):
    listing = {key: value for key, value in RELEASED.items() if source_of(key) == source}
    assert listing
    return listing


def test_commands_and_settings_are_kept():
    assert breaches(released("declared"), surface.declared(CHECKOUT)) == []


def test_routes_and_the_allocators_metrics_are_kept():
    routes = {tuple(key.split()[2:]) for key in RELEASED if key.startswith("route ")}
    never = {("GET", "/v1/nonsense"), ("DELETE", "/healthz")}
    current = surface.of_the_listeners(CHECKOUT, routes | never)
    assert breaches(released("listeners"), current) == []
    assert not never & {tuple(key.split()[2:]) for key in current}


def test_the_fields_of_status_events_and_check_and_the_agents_metrics_are_kept(sandbox, script):
    expected = released("busy")
    if not sandbox.has_pressure:
        expected = {k: v for k, v in expected.items() if "pressure_ratio" not in k}
    assert breaches(expected, surface.of_a_busy_agent(CHECKOUT, sandbox, script)) == []


def test_a_checkout_that_breaks_its_promises_is_caught(tmp_path):
    for package in PACKAGES:
        shutil.copytree(CHECKOUT / package, tmp_path / package)
    project = (CHECKOUT / "pyproject.toml").read_text()
    (tmp_path / "pyproject.toml").write_text(project.replace("agentd.cli:main", "agentd.cli:app"))
    for name, addition in {
        "agentd/cli/__init__.py": "application = lambda whole=application: whole(['host'])",
        "estimators/__init__.py": "BUILT_IN = {k: v for k, v in BUILT_IN.items() if k != 'fixed'}",
    }.items():
        with (tmp_path / name).open("a") as file:
            print(addition, file=file)

    found = breaches(released("declared"), surface.declared(tmp_path))

    assert {
        "script sublet",
        "flag sublet run --cpus",
        "table sublet.toml.estimator(fixed)",
    } <= {line.partition(":")[0] for line in found}


@pytest.mark.parametrize(
    ("kind", "old", "new", "allowed"),
    [
        ("command", "file * --json=", "trace more= * --new= --json=", True),
        ("command", "files... *", "file *", False),
        ("command", "* --json=", "file * --json=", False),
        ("command", "* --json=", "* --json= --new", False),
        ("table", "* a=", "* b a=", False),
        ("json", "number", "null", True),
        ("json", "number", "string", False),
        ("flag", "switch", "value", False),
        ("metric", "gauge", "counter", False),
        ("label", "", None, False),
    ],
)
def test_only_additions_are_allowed(kind, old, new, allowed):
    current = {f"{kind} x": new, f"{kind} added": ""}
    assert (breaches({f"{kind} x": old}, current) == []) is allowed
