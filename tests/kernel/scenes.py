"""Rules and situations that several tests share."""

import os
import signal
from subprocess import Popen
from typing import NamedTuple

import pytest

from tests.harness import SLOWDOWN, Cgroup, eventually, loads
from tests.harness.hierarchies import mounts

IN_GUEST = os.environ.get("SUBLET_TEST_GUEST") == "1"

WEB = {"match": "web", "tier": "guaranteed", "resources": "cpus:1;mem:128"}
BATCH = {"match": "batch/[!_]*", "tier": "revocable"}

ROOT_MIB = 512
EVICT_PAST_HALF = {"kind": "pressure", "memory_limit": 0.5}
HOG_MIB = 300
"""Over half of ROOT_MIB, and so far under all of it that the kernel itself kills nobody."""

KEEP_THROTTLING = {"kind": "pressure", "release_after": "1h"}
OWNERS_CPUS = 0.9


class Scene(NamedTuple):
    """A container for WEB and one for BATCH, with a process in each."""

    web: Cgroup
    service: Popen
    job: Cgroup
    offender: Popen


def heavy_parent(sandbox, path="batch"):
    """It outweighs the services, and is not lowered, since it holds a process that BATCH omits."""
    parent = sandbox.make(path, weight=10_000)
    loads.sleep(parent.make("_shell"))
    return parent


def cpu_contention(sandbox, spinner_in="batch/job"):
    """A service starves on one core, where only a quota can help."""
    web = sandbox.make("web")
    job = heavy_parent(sandbox).make("job", cpus=OWNERS_CPUS)
    scene = Scene(web, loads.spin(web), job, loads.spin(sandbox.make(spinner_in)))
    for process in (scene.service, scene.offender):
        pin(process, -1)
    return scene


def memory_shortage(sandbox, hog_in="batch/job"):
    """A job takes the root past EVICT_PAST_HALF."""
    sandbox.mem_mib = ROOT_MIB
    web, job = sandbox.make("web"), sandbox.make("batch/job")
    return Scene(web, loads.hold(web, 32), job, loads.hold(sandbox.make(hog_in), HOG_MIB))


def without_hierarchies(sandbox, *names):
    """A launcher that hides these hierarchies from its command, in a private mount namespace."""
    if sandbox.v2:
        pytest.skip("needs a v1 or hybrid host")
    points = [point for name, (point, _) in mounts().items() if name in names]
    script = "".join(f"umount --lazy '{point}' && " for point in points) + 'exec "$@"'
    return ["unshare", "--mount", "--propagation=private", "sh", "-c", script, "sh"]


def pin(process, core):
    """To the first (0) or the last (-1) of the cores that the tests may use."""
    os.sched_setaffinity(process.pid, {sorted(os.sched_getaffinity(0))[core]})


def need_pressure(sandbox):
    if not sandbox.has_pressure:
        pytest.skip("this host reports no pressure for cgroups")


def await_throttle(job):
    eventually(lambda: (cpus := job.cpus) is not None and cpus < OWNERS_CPUS)


def await_spike(service, mib):
    """A service takes this much, and lives. At its pace, 10% of ROOT_MIB lasts 0.3 s."""
    before_mib = service.charged_mib
    process = loads.grow(service, mib, mib_per_s=150 / SLOWDOWN)
    eventually(lambda: process.poll() is not None or service.charged_mib > before_mib + mib, 30)
    assert process.poll() is None
    return process


def await_kill(process):
    assert eventually(process.poll) == -signal.SIGKILL


def oom_score_adj(process):
    with open(f"/proc/{process.pid}/oom_score_adj") as file:
        return int(file.read())


def settings_of(cgroup, process):
    """All that the agent could change about a container. A dead process has none, and fails."""
    assert process.poll() is None, f"the process in {cgroup.path} ended with {process.returncode}"
    return cgroup.knobs() | {"oom_score_adj": oom_score_adj(process)}
