"""Hosts on which a service suddenly takes memory back, for the tests and the benchmark alike."""

from typing import NamedTuple

from tests.harness import loads

RULES = [{"match": "batch/*", "tier": "revocable"}]
PLACES = ["{}.service", "svc/{}.service", "svc/a/{}.service", "kubepods/burstable/pod/{}.scope"]
"""For a service, by depth."""
INTERPRETER_MIB = 3


class Spike(NamedTuple):
    root_mib: int
    service_mib: int
    heaps_mib: tuple[int, ...]
    most_victims: int
    tmpfs_mib: int = 0
    """What one more job has in a tmpfs."""
    workers: int = 1

    def start_jobs(self, sandbox, prefix=""):
        """Returns the process of each, by its cgroup."""
        sizes = [(loads.hold, mib - INTERPRETER_MIB) for mib in self.heaps_mib]
        sizes += [(loads.fill_tmpfs, self.tmpfs_mib)] if self.tmpfs_mib else []
        cgroups = [sandbox.make(f"batch/{prefix}{number}") for number in range(len(sizes))]
        return {
            cgroup: load(cgroup, mib) for cgroup, (load, mib) in zip(cgroups, sizes, strict=True)
        }


SPIKES = {
    "large": Spike(4096, 3000, (2500, 100), most_victims=1),
    "tmpfs": Spike(1024, 450, (300,), most_victims=1, tmpfs_mib=400),
    "crumbs": Spike(2048, 1000, (7,) * 200, most_victims=130, workers=8),
    "ten": Spike(2048, 1000, (140,) * 10, most_victims=5),
    "step": Spike(2048, 300, (140,) * 10, most_victims=0),
}
