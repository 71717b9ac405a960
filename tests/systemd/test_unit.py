"""The services as `sublet install` leaves them, on a whole host.

An agent is slow to start here, so each test follows one through several events.
"""

import os
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from agentd.client import Client
from agentd.config import Config
from tests.harness import SLOWDOWN, eventually
from tests.systemd.units import (
    LAYOUT,
    LEAST_WEIGHT,
    V2,
    cpu_quota,
    cpu_weight,
    knob,
    run,
    unit_property,
)

ENVIRONMENT = Path("/root/my 100% env")
"""Where only root may go, and with a name that a unit has to quote."""
SUBLET = (ENVIRONMENT / "bin/python", "-m", "agentd")
CONFIG = Path("/etc/sublet/sublet.toml")
NOBODY = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
SPIN = ("sh", "-c", "for i in 1 2; do while :; do :; done & done; wait")
# A slice that also runs unmanaged work keeps its weight, so a job there does take a service's CPU.
CONTENDED = """
estimator = { kind = "fixed", resources = "cpus:4;mem:1024" }
qos = { release_after = "1h", freeze_after = "1h", evict_after = "1h" }
run = { group = "nogroup" }
network = { interface = "shaped", rate = "100Mbit" }
workloads = [
    { match = "system.slice/web.service", tier = "guaranteed", resources = "cpus:2;mem:256" },
    { match = "batch.slice/job.service", tier = "revocable" },
]
"""


def status():
    return Client(Config()).get("/v1/status", dict)


def containers():
    return {container["cgroup"]: container for container in status()["containers"]}


@pytest.fixture(scope="module", autouse=True)
def installed():
    """The last test uninstalls it."""
    run("mount", "-o", "bind,X-mount.mkdir", sys.prefix, ENVIRONMENT)
    assert "systemctl enable --now sublet" in run(*SUBLET, "install")
    yield
    CONFIG.unlink()
    run("umount", ENVIRONMENT)


@pytest.fixture(autouse=True)
def log():
    """Reads the services' log. Afterwards, stops them and puts the configuration back."""
    since = f"@{time.time():.6f}"

    def read():
        return run("journalctl", "--unit=sublet", "--unit=sublet-allocator", "--since", since)

    shipped = CONFIG.read_text()
    yield read
    subprocess.run(["systemctl", "stop", "sublet", "sublet-allocator"])
    print(read())
    CONFIG.write_text(shipped)


@pytest.fixture
def start():
    """Starts other services, and stops them afterwards."""
    names = set()

    def start_service(name, *properties, command=("sleep", "infinity")):
        run("systemd-run", "--unit", name, *(f"--property={p}" for p in properties), *command)
        names.add(name)

    yield start_service
    subprocess.run(["systemctl", "stop", *names])


@pytest.fixture
def shaped():
    run("ip", "link", "add", "shaped", "up", "type", "veth")
    yield lambda: "sublet" in run("tc", "filter", "show", "dev", "shaped")
    run("ip", "link", "delete", "shaped")


def test_a_bad_configuration_fails_the_start_and_is_not_retried():
    CONFIG.write_text('intervall = "1s"\n')

    started = subprocess.run(["systemctl", "start", "sublet"], capture_output=True)

    assert started.returncode != 0
    assert unit_property("ExecMainStatus") == "2"
    assert unit_property("ActiveState") == "failed"
    run("systemctl", "reset-failed", "sublet")


def test_it_corrects_under_its_hardening_and_no_throttle_outlives_it(start, shaped, log):
    def throttled():
        return cpu_quota("batch.slice/job.service") is not None

    def contend():
        run("systemctl", "kill", "--signal=CONT", "job")
        start("web", command=SPIN)
        eventually(throttled)
        eventually(lambda: unit_property("CPUQuotaPerSecUSec", "job") != "infinity")

    def halt_the_agent():
        """And end the contention, so that the next agent has no reason to throttle."""
        pid = int(unit_property("MainPID"))
        os.kill(pid, signal.SIGSTOP)
        run("systemctl", "stop", "web")
        run("systemctl", "kill", "--signal=STOP", "job")  # or it would slow the restart
        assert throttled()
        return pid

    def await_the_restart(count):
        eventually(lambda: unit_property("NRestarts") == str(count), timeout_s=60)
        eventually(lambda: unit_property("SubState") == "running", timeout_s=60)
        assert not throttled() and unit_property("CPUQuotaPerSecUSec", "job") == "infinity"
        assert "an earlier agent left" not in log(), "`sublet restore` had not lifted everything"
        assert unit_property("ActiveState", "job") == "active" and users_job.poll() is None

    CONFIG.write_text(CONTENDED)
    run("systemctl", "start", "sublet")
    assert status()["mode"] == "acting", "ready before it answers"

    command = ("sh", "-c", "echo $(cat /proc/self/cgroup); exec sleep infinity")
    users_job = subprocess.Popen(
        [*NOBODY, "sublet", "run", "--cpus=0.1", "--mem=64M", "--wait=2m", "--", *command],
        stdout=subprocess.PIPE,
        text=True,
    )
    assert "/sublet-jobs/" in users_job.stdout.readline()
    start("shell", "Slice=batch.slice")
    start("job", "Slice=batch.slice", "CPUWeight=100", "User=nobody", command=SPIN)
    eventually(shaped)

    contend()
    run("systemctl", "daemon-reload")
    assert throttled() and unit_property("CPUQuotaPerSecUSec", "job") != "infinity"
    os.kill(halt_the_agent(), signal.SIGKILL)
    await_the_restart(1)

    contend()
    halt_the_agent()
    await_the_restart(2)
    assert log().count("Failed with result 'watchdog'") == 1

    Client(Config()).post("/v1/drain?grace=1", object)
    assert users_job.wait(30 * SLOWDOWN) == 75
    eventually(lambda: unit_property("ActiveState", "job") != "active")
    assert unit_property("NRestarts") == "2"
    unshapeable = "no net_cls cgroup" if LAYOUT == "v1" else None  # systemd makes none
    assert [w for w in status()["warnings"] if not (unshapeable and unshapeable in w)] == []
    Client(Config()).post("/v1/resume", object)
    run("systemctl", "stop", "sublet")
    assert unit_property("Result") == "success" and not shaped()


def test_it_works_as_installed_and_an_uninstall_undoes_it(start):
    def reload_with(text):
        CONFIG.write_text(text)
        run("systemctl", "reload", "sublet")

    settings = CONFIG.read_text() + '[allocator]\nurl = "http://localhost:9824"\nid = "this-host"\n'
    CONFIG.write_text(settings)
    start("limited", "CPUQuota=50%", "MemoryMax=256M")
    start("unlimited")
    start("low", "Slice=revocable.slice", "User=nobody", "OOMScoreAdjust=-500")
    score = Path("/proc", unit_property("MainPID", "low"), "oom_score_adj")

    run("systemctl", "enable", "--now", "sublet", "sublet-allocator")

    tiers = {path: each["tier"] for path, each in containers().items()}
    assert tiers.pop("revocable.slice/low.service") == "revocable"
    assert set(tiers.values()) == {"guaranteed"} and "sublet.service" not in tiers
    assert {"system.slice/limited.service", "system.slice/unlimited.service"} <= tiers.keys()
    eventually(lambda: score.read_text() == "1000\n")
    eventually(lambda: unit_property("CPUWeight", "low") == LEAST_WEIGHT)
    least = "idle" if list(Path("/sys/fs/cgroup").rglob("cpu.idle")) else 1
    assert (cpu_weight("revocable.slice"), cpu_weight("sublet.service")) == (least, 1000)
    assert unit_property("TasksMax", "revocable.slice") != "infinity"
    assert not V2 or knob("sublet.service", "memory.min") == str(128 << 20)
    assert Path("/proc", unit_property("MainPID", "sublet-allocator")).stat().st_uid != 0
    eventually(lambda: "this-host" in allocators_view())

    pid = unit_property("MainPID")
    reload_with("intervall = 1")
    eventually(lambda: "intervall" in unit_property("StatusText"))
    reload_with(settings.replace("revocable.slice/*", "other.slice/*"))
    eventually(lambda: score.read_text() == "-500\n")
    reload_with(settings)
    eventually(lambda: score.read_text() == "1000\n")
    eventually(lambda: unit_property("CPUWeight", "low") == LEAST_WEIGHT)
    assert (unit_property("MainPID"), unit_property("StatusText")) == (pid, "")

    assert f"kept {CONFIG}" in run(*SUBLET, "uninstall")

    assert (score.read_text(), unit_property("CPUWeight", "low")) == ("-500\n", "[not set]")
    assert not list(Path("/etc/systemd/system").glob("multi-user.target.wants/sublet*"))
    assert (unit_property("LoadState"), unit_property("ActiveState")) == ("not-found", "inactive")
    assert unit_property("ActiveState", "low") == "active"


def allocators_view():
    with urllib.request.urlopen("http://127.0.0.1:9824/v1/state") as response:
        return response.read().decode()
