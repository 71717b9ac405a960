"""From the first release as `sublet install` set it up, to the package, to nothing."""

import subprocess
from pathlib import Path

from agentd.client import Client
from agentd.config import DEFAULT_FILE, Config
from tests.harness import SLOWDOWN, eventually
from tests.systemd.units import cpu_quota, cpu_weight, run, unit_property

GIVEN = Path("/src/given")
RELEASE = Path("/opt/sublet/bin/sublet")
AS_PIP_WROTE_IT = f"""#!/opt/venv/bin/python
import sys
sys.path.insert(0, "{GIVEN}/release")
from agentd.cli import main
main()
"""
SETTINGS = """
estimator = { kind = "fixed", resources = "cpus:3;mem:1024" }
qos = { release_after = "1h", freeze_after = "1h", evict_after = "1h" }
workloads = [
    { match = "system.slice/web.service", tier = "guaranteed", resources = "cpus:2;mem:256" },
    { match = "system.slice/encode.service", tier = "revocable" },
]
"""
SPIN = ("sh", "-c", "for i in 1 2; do while :; do :; done & done; wait")
ENCODE, OWNERS_CPUS = "system.slice/encode.service", 1.9
AGENT = Client(Config())


def apt(*arguments):
    """With nobody there to answer a question."""
    subprocess.run(["apt-get", "--yes", *arguments], stdin=subprocess.DEVNULL, check=True)


def submit(sublet, cpus):
    """A job that ends well when its input does."""
    command = [sublet, "run", "--cpus", cpus, "--mem", "64M", "--", "cat"]
    return subprocess.Popen(command, stdin=subprocess.PIPE)


def finishes(job):
    job.stdin.close()
    return job.wait(30 * SLOWDOWN) == 0


def states():
    return [job["state"] for job in AGENT.get("/v1/status", dict)["jobs"]]


def throttle():
    """The load then stops, or it would slow the installation. The throttle stands for an hour."""
    run("systemctl", "kill", "--signal=CONT", "web", "encode")
    eventually(lambda: unit_property("CPUQuotaPerSecUSec", "encode") != "1.900000s")
    run("systemctl", "kill", "--signal=STOP", "web", "encode")
    assert cpu_quota(ENCODE) < OWNERS_CPUS


def test_no_job_is_lost_and_no_limit_is_left():
    (package,) = GIVEN.glob("dist/*.deb")
    RELEASE.parent.mkdir(parents=True)
    RELEASE.write_text(AS_PIP_WROTE_IT)
    RELEASE.chmod(0o755)
    run(RELEASE, "install")
    DEFAULT_FILE.write_text(SETTINGS)
    run("systemctl", "enable", "--now", "sublet")
    old_job = submit(RELEASE, "0.6")
    eventually(lambda: states() == ["running"])
    run("systemd-run", "--unit=encode", "-pCPUQuota=190%", "-pCPUWeight=300", *SPIN)
    run("systemd-run", "--unit=web", "-pCPUWeight=1", *SPIN)  # so that no weight can help it
    throttle()
    events = AGENT.get("/v1/events", list)

    apt("install", package)

    assert b"/usr/bin/sublet" in Path("/proc", unit_property("MainPID"), "cmdline").read_bytes()
    assert run("systemctl", "is-enabled", "sublet") == "enabled\n"
    assert unit_property("UnitFileState", "sublet-allocator") == "disabled"
    assert (DEFAULT_FILE.read_text(), cpu_quota(ENCODE)) == (SETTINGS, OWNERS_CPUS)
    assert AGENT.get("/v1/events", list)[: len(events)] == events
    assert (
        "apt remove" in subprocess.run(["sublet", "uninstall"], capture_output=True).stderr.decode()
    )
    waiting_job = submit("sublet", "0.6")
    eventually(lambda: states() == ["running", "waiting"])
    agent = unit_property("MainPID")

    apt("install", "--reinstall", package)

    assert unit_property("MainPID") not in (agent, "0")
    assert finishes(old_job)
    eventually(lambda: AGENT.get("/v1/jobs?all", list)[-1]["state"] == "running")
    throttle()

    apt("purge", "sublet")

    assert finishes(waiting_job)
    assert (cpu_quota(ENCODE), cpu_weight(ENCODE)) == (OWNERS_CPUS, 300)
    score = Path("/proc", unit_property("MainPID", "encode"), "oom_score_adj")
    assert score.read_text() == "0\n"
    assert not list(Path("/run/systemd").glob("*/*.d/zz-sublet.conf"))
    assert (
        run("find", "/etc", "/var/lib", "/run", "-name", "sublet*", "!", "-name", "*-tests*") == ""
    )
    run("systemctl", "stop", "web", "encode")
