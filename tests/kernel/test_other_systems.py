"""Older kernels, other Pythons and stricter filters, as far as this host can pass for them."""

import os
import subprocess

import psutil
import pytest

from agentd.enforcement.systemd import systemctl
from agentd.tools.check import versions
from tests.harness import loads
from tests.harness.agent import CHECKOUT, SUBLET
from tests.kernel import scenes
from tests.kernel.scenes import BATCH, EVICT_PAST_HALF, WEB

pytestmark = pytest.mark.any_layout

NO_PIDFD_CALLS = """
import os, signal
vars(os).pop("pidfd_open", None), vars(signal).pop("pidfd_send_signal", None)
"""
REFUSE_PIDFD_SEND_SIGNAL = """
import ctypes, struct
steps = (0x20, 0, 0, 0), (0x15, 0, 1, 424), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
"""
"""A seccomp filter that answers call 424 with EPERM, as systemd's do for one they omit."""


@pytest.fixture
def python_that_first_runs(tmp_path):
    def launcher(source):
        (tmp_path / "sitecustomize.py").write_text(source)
        return "env", f"PYTHONPATH={tmp_path}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"

    return launcher


def test_a_python_with_no_pidfd_calls_runs_jobs_and_evicts(
    sandbox, make_agent, python_that_first_runs
):
    sandbox.mem_mib = scenes.ROOT_MIB
    agent = make_agent(WEB, BATCH, qos=EVICT_PAST_HALF)
    agent.start(launcher=python_that_first_runs(NO_PIDFD_CALLS))
    assert agent.run("run", "--cpus", "0.1", "--mem", "16M", "--", "true").returncode == 0
    scenes.await_kill(loads.grow(sandbox.make("batch/hog"), scenes.HOG_MIB, 1000))
    assert not agent.status()["warnings"]


def test_check_tells_of_a_filter_that_only_the_agent_is_under(make_agent, python_that_first_runs):
    agent = make_agent().start(launcher=python_that_first_runs(REFUSE_PIDFD_SEND_SIGNAL))
    assert "pidfd_send_signal is refused" in " ".join(agent.run("check").stdout.split())


def test_an_old_kernels_cpu_pressure_gives_way_to_scheduler_delay(sandbox, make_agent):
    scene = scenes.cpu_contention(sandbox)
    agent = make_agent(WEB, BATCH).start(launcher=("setarch", "--uname-2.6"))
    scenes.await_throttle(scene.job)
    held = [file.path for file in psutil.Process(agent.process.pid).open_files()]
    assert any(path.endswith("web/memory.stat") for path in held)
    assert not any(path.endswith("cpu.pressure") for path in held)


def test_check_warns_of_a_kernel_that_is_too_old(make_agent):
    def said(*launcher):
        command = [*launcher, *SUBLET, "check", "--json", "--config", make_agent().config]
        return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True).stdout

    assert "Linux 2.6 is older than any that Sublet is tested on" in said("setarch", "--uname-2.6")
    assert "is older than" not in said()


@pytest.mark.parametrize(("line", "level"), [("239 (239-82.el8)", "note"), ("1000 (1000)", "ok")])
def test_check_compares_systemds_version_as_a_number(tmp_path, monkeypatch, line, level):
    (tmp_path / "system").mkdir()
    (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho 'systemd {line}'\n")
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(systemctl, "RUNTIME", tmp_path)
    _, systemd = versions.check()
    assert (systemd.level, systemd.message.split()[1]) == (level, line.split()[0])
