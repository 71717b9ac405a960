"""`kill -9` at random instants during corrections: is every limit the owner's again afterwards?

A restart and `sublet restore` take turns at recovering. The owner picks new quotas between crashes,
so that an original from an earlier round cannot pass for the right one.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from agentd.cgroups.directory import Directory
from agentd.cgroups.knobs import Knob
from benchmarks import churn, versions
from tests.harness import SLOWDOWN, Agent, Sandbox, eventually, limit_files, loads
from tests.harness.agent import CHECKOUT

JOBS = 4
KILLS_PER_TURN = 10
RULES = [
    {"match": "web", "tier": "guaranteed"},
    {"match": "batch/job-*", "tier": "revocable", "freeze": True},
]
LATEST_KILL_S = 0.05 * SLOWDOWN
IGNORED_BY_NEW_KERNELS = "memory.soft_limit_in_bytes"
MIB = 2**20


@dataclass
class Tally:
    left_limits: int = 0
    """Kills after which some limit was not the owner's."""
    mid_write: int = 0
    """Kills between a change to the journal and the last write that it announced."""
    files: Counter = field(default_factory=Counter)
    """How many kills left each kind of file changed."""
    recovery_s: dict = field(default_factory=lambda: defaultdict(list))
    """How long each recovery took, by its way."""
    failures: list = field(default_factory=list)


def disk_of(path):
    """The whole disk's numbers, or `None` if the path is on no block device."""
    number = os.stat(path).st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if (device / "partition").exists():
        device = device.parent
    return (device / "dev").read_text().strip() if device.exists() else None


def limit_and_use_a_disk(job, leaf):
    """The agent limits only the disks that a container has used."""
    disk = disk_of("/var/tmp")
    if not (disk and limit_files.read_all([job], ["io.max", "blkio.throttle.*_device"])):
        return
    if job.v2:
        job.write("io.max", f"{disk} rbps={50 * MIB}")
    else:
        job.write("blkio.throttle.read_bps_device", f"{disk} {50 * MIB}")
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as file:
        write = ("dd", "if=/dev/zero", f"of={file.name}", "bs=4k", "count=1", "oflag=direct")
        leaf.start(*write, "status=none").wait()


def make_job(sandbox, number):
    """A job and its child. Every other job has a memory limit of its own, and a child quota."""
    job = sandbox.make(f"batch/job-{number}", weight=200)
    child = job.make("worker")
    if number % 2:
        job.write("memory.high" if job.v2 else "memory.soft_limit_in_bytes", 128 * MIB)
        child.cpus = 0.4
    limit_and_use_a_disk(job, child)
    loads.sleep(child)
    return job, child


def differences(owners):
    """By file: what it holds, and what its owner set."""
    now = {file: limit_files.read(file) for file in owners}
    return {file: (now[file], owners[file]) for file in owners if now[file] != owners[file]}


def was_mid_write(agent):
    """Reads the journal as plain JSON, since another version may have written it."""
    entries = json.loads(agent.socket.with_suffix(".journal").read_bytes())["entries"]
    return any(
        [Knob(Directory(unquote(e["path"]), e["inode"]), e["name"]).read()] != e["ours"]
        for e in entries
        if not e["lasting"] and e["name"] != IGNORED_BY_NEW_KERNELS
    )


def start(agent):
    agent.start(launcher=("env", f"PYTHONPATH={agent.directory}"))


def crash(agent, owners, rng, tally):
    agent.configure(qos={"kind": "churn", "seed": rng.randrange(1 << 32)})
    if agent.running:
        agent.reload()
    else:
        start(agent)
    eventually(lambda: differences(owners))
    time.sleep(rng.uniform(0, LATEST_KILL_S))
    agent.kill()
    left = differences(owners)
    tally.left_limits += bool(left)
    tally.mid_write += was_mid_write(agent)
    tally.files.update({file.name for file in left})


def by_restart(agent):
    agent.configure(qos={"kind": "noop"})
    start(agent)


def by_restore(agent, *flags):
    result = agent.run("restore", *flags)
    assert result.returncode == 0, result.stderr


def survive(sandbox, kills, seed=0, checkout=CHECKOUT, tally=None):
    """Crash an agent `kills` times. Low priorities are meant to outlast it, until the very end."""
    rng, tally = random.Random(seed), tally or Tally()
    sandbox.make("web")
    parent = sandbox.make("batch", weight=300)
    jobs = [make_job(sandbox, number) for number in range(JOBS)]
    cgroups = [cgroup for pair in jobs for cgroup in pair]
    weights = limit_files.read_all(cgroups, limit_files.WEIGHTS)
    parents = limit_files.read_all([parent], limit_files.WEIGHTS)
    bounds = limit_files.read_all(cgroups, limit_files.BOUNDS)
    with Agent(sandbox.cgroup_root, checkout, interval="10ms", workloads=RULES) as agent:
        churn.install(agent.directory)
        for number in range(kills):
            for job, _ in jobs:
                job.cpus = rng.choice([None, rng.uniform(0.5, 1.5)])
            recover = (by_restart, by_restore)[number % 2]
            owners = limit_files.read_all(cgroups, limit_files.LIMITS)
            crash(agent, owners, rng, tally)
            tally.files["a parent's weight"] += bool(differences(parents))
            owners |= parents | bounds if recover is by_restore else {}  # a new agent sets these
            began_s = time.monotonic()
            recover(agent)
            tally.recovery_s[recover].append(time.monotonic() - began_s)
            if wrong := differences(owners):
                tally.failures.append(f"kill {number}, {recover.__name__}: {wrong}")
        agent.kill()
        by_restore(agent, "--all")
        if wrong := differences(weights):
            tally.failures.append(f"restore --all: {wrong}")
        if "Traceback" in agent.log:
            tally.failures.append(agent.log[agent.log.index("Traceback") :][:2000])
    return tally


def report(kills, tally):
    print(f"{kills} kills: {tally.left_limits} left limits, {tally.mid_write} fell inside a write")
    for name, count in sorted(tally.files.items()):
        print(f"{count:5} {name}")
    print(f"{len(tally.failures)} recoveries failed", *tally.failures, sep="\n")


def main(kills, seed, against):
    checkouts = versions.checkouts(against)
    tallies = {name: Tally() for name in checkouts}
    per_turn = KILLS_PER_TURN if against else max(kills, 1)
    for turn, done in enumerate(range(0, kills, per_turn)):
        for name in versions.in_turn(checkouts, turn):
            with Sandbox(cpusets=True) as sandbox:
                count = min(per_turn, kills - done)
                survive(sandbox, count, seed + turn, checkouts[name], tallies[name])
    report(kills, tallies[versions.THIS])
    if against:
        print(f"\n{versions.OTHER} {against}:")
        report(kills, tallies[versions.OTHER])
        ways = {"a restart, s": by_restart, "sublet restore, s": by_restore}
        versions.compare(
            {
                figure: {name: tally.recovery_s[way] for name, tally in tallies.items()}
                for figure, way in ways.items()
            }
        )
    return 1 if tallies[versions.THIS].failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", nargs="?", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    versions.add_option(parser)
    sys.exit(main(**vars(parser.parse_args())))
