"""Sublet works once installed, away from its source.

`make test-install` names this file. It downloads dependencies, so a plain `pytest` leaves it out.
"""

import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from tests import manual

PROJECT = Path(__file__).parents[2]
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in {"PYTHONPATH", "SUBLET_CONFIG"}}


def run(*command, cwd):
    result = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_wheel(directory):
    """Builds by way of the source distribution, so a file missing from either shows."""
    run(sys.executable, "-m", "build", "--outdir", directory, PROJECT, cwd=directory)
    [wheel] = directory.glob("*.whl")
    return wheel


@pytest.fixture(scope="module", params=["wheel", "git"])
def prefix(request, tmp_path_factory):
    """A new environment that holds Sublet and its declared dependencies alone."""
    directory = tmp_path_factory.mktemp(request.param)
    source = build_wheel(directory) if request.param == "wheel" else f"git+{PROJECT.as_uri()}"
    venv.create(directory / "venv", with_pip=True, symlinks=True)
    run(directory / "venv/bin/pip", "install", source, cwd=directory)
    return directory / "venv"


@pytest.fixture
def directory(tmp_path_factory):
    """Holds a private configuration. Its name is short, as a socket's path must be."""
    directory = tmp_path_factory.mktemp("agent")
    (directory / "sublet.toml").write_text(
        f'socket = "{directory}/agent.sock"\nstate_dir = "{directory}/state"\n'
        '[metrics]\nlisten = ""\n'
    )
    return directory


def sublet(prefix, *arguments):
    return [prefix / "bin/sublet", *arguments, "--config", "sublet.toml"]


def test_status_measures_the_host_with_no_agent(prefix, directory):
    assert "cpus" in run(*sublet(prefix, "status"), cwd=directory).lower()
    status = json.loads(run(*sublet(prefix, "status", "--json"), cwd=directory))
    assert status["capacity"]["cpus"] > 0
    assert status["capacity"]["mem"] > 0


def test_the_agent_starts_answers_and_stops(prefix, directory):
    command = sublet(prefix, "agent", "--dry-run")
    with subprocess.Popen(command, cwd=directory, env=ENVIRONMENT) as agent:
        try:
            deadline = time.monotonic() + 30
            while not (directory / "agent.sock").exists():
                assert agent.poll() is None, "the agent exited"
                assert time.monotonic() < deadline, "the agent made no socket"
                time.sleep(0.1)
            status = json.loads(run(*sublet(prefix, "status", "--json"), cwd=directory))
            agent.terminate()
            assert agent.wait(timeout=30) == 0
        finally:
            agent.kill()
    assert status["capacity"]["cpus"] > 0


def test_the_unit_ships_as_data_and_not_as_a_package(prefix, directory):
    probe = "from importlib.util import find_spec; print(find_spec('systemd'), find_spec('tests'))"
    assert run(prefix / "bin/python", "-c", probe, cwd=directory).split() == ["None", "None"]
    shipped = {path.name for path in (prefix / "share/sublet/systemd").iterdir()}
    assert shipped >= {"sublet.service", "sublet.toml"}


def test_install_finds_the_units_and_points_them_at_this_environment(prefix, directory):
    run(prefix / "bin/sublet", "install", "--root", "staged", cwd=directory)
    units = directory / "staged/etc/systemd/system"
    assert f'ExecStart="{prefix}/bin/sublet" agent' in (units / "sublet.service").read_text()
    assert (units / "revocable.slice").is_file()


def test_the_manuals_way_with_pip(tmp_path):
    """Beneath a root of its own. tests/systemd/ starts what `sublet install` writes."""
    own = {
        "sudo python3": sys.executable,
        "sudo ": "",
        "/opt": tmp_path,
        "/usr/local/bin": tmp_path / "bin",
        "sublet install": f"sublet install --root {tmp_path}",
        "enable --now": f"--root {tmp_path} enable",
    }
    (tmp_path / "bin").mkdir()
    path = f"{tmp_path}/bin:{os.defpath}"
    manual.run_block("docs/systemd.md", "pip install", cwd=PROJECT, own=own, PATH=path)
    assert (tmp_path / "etc/systemd/system/multi-user.target.wants/sublet.service").is_symlink()
