import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from agentd import cli
from agentd.cli import daemon


@pytest.mark.parametrize("variable", ["", "/given.toml"])
@pytest.mark.parametrize(
    "line", ["", "--dry-run", "--config a", "--config a --dry-run", "--dry-run --config a"]
)
def test_the_short_way_reads_a_command_line_as_the_long_way_does(line, variable, monkeypatch):
    arguments, calls = ["agent", *line.split()], []
    monkeypatch.setenv("SUBLET_CONFIG", variable)
    monkeypatch.setattr(daemon, "run", lambda *options: calls.append(options))
    CliRunner().invoke(cli.application(), arguments)
    assert calls == [daemon.plain_options(arguments)]


@pytest.mark.parametrize("line", ["agent -h", "agent --config", "agent --config=a", "status", ""])
def test_any_other_goes_the_long_way(line):
    assert daemon.plain_options(line.split()) is None


def test_the_daemon_loads_no_command_line_library_and_keeps_its_environment():
    program = """
import os, sys
from agentd import cli
sys.argv = ["sublet", "agent", "--config", "/absent.toml"]
try:
    cli.main()
finally:
    print("aiohttp" in sys.modules, "typer" in sys.modules, os.environ["SSL_CERT_FILE"])
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"SSL_CERT_FILE": "/mine.pem"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (2, "True False /mine.pem\n")
