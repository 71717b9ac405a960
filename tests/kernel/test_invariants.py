"""Whatever happens, and whatever a controller asks, guaranteed work is never touched.

The real agent runs in this process, on real cgroups, and ticks after every step.
"""

import itertools
import operator
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from msgspec import structs

import qos
from agentd.cgroups.layout import Layout
from agentd.config import Config
from agentd.enforcement.enforcers import Enforcement
from agentd.errors import Faults
from agentd.loop.agent import Agent
from qos import Cause, Limits, Verdict
from resources.settings import convert
from resources.snapshot import Use
from tests.harness import SLOWDOWN, Sandbox
from tests.kernel.estate import Estate
from tests.kernel.wiretap import Wiretap, oom_score

LEAVES = ["a/a/a", "a/a/b", "a/b", "b/a", "b/b.service", "c"]
PATHS = ["a", "a/a", "b", *LEAVES]
GLOBS = ["*", "*/*", "a/*", "*/a", "*/b*", "a/*/b", "*/*/*", "[bc]", *PATHS]
OPPOSITE = {"revocable": "guaranteed", "guaranteed": "revocable"}

WHIM = Cause("whim", None, None, "the controller is hostile")
EVERY_LIMIT = Limits(
    WHIM, cpus=0.05, mem_high=64, cache=64, io_rate=1, freeze=True, cores=frozenset({0})
)
DEMANDS = [
    EVERY_LIMIT,
    Limits(WHIM, cpus=0.001),
    Limits(WHIM),
    structs.replace(EVERY_LIMIT, grace_s=60),
    structs.replace(EVERY_LIMIT, grace_s=0),
    structs.replace(EVERY_LIMIT, kill=True),
]


def workload(match, tier):
    return {"match": match, "tier": tier, "freeze": True}


def nested(leaf):
    """The dangerous case: a guaranteed leaf, and a revocable rule for each cgroup above it."""
    above = [workload(path, "revocable") for path in PATHS if leaf.startswith(f"{path}/")]
    return st.permutations([*above, workload(leaf, "guaranteed")])


workloads = st.builds(workload, st.sampled_from(GLOBS), st.sampled_from([*OPPOSITE]))
configurations = st.builds(
    operator.add, st.sampled_from(LEAVES).flatmap(nested), st.lists(workloads, max_size=2)
) | st.lists(workloads, min_size=1, max_size=4)
arrivals = st.tuples(st.sampled_from(LEAVES), st.booleans(), st.booleans())
shares = st.sampled_from([None, 0.0, 0.02, 0.5, 1.0])


class Hostile:
    """Makes its demands of everyone that it ever saw, in turn, by key and by name.

    With no demands, it lets the default controller decide on the readings that it is given.
    """

    def __init__(self):
        self.demands, self.readings = [EVERY_LIMIT], [None]
        self._names = {"": None}
        hasty = {"freeze_after": "0s", "evict_after": "0s", "stall_timeout": "0s"}
        self._default = qos.PressureController(convert(hasty, qos.PressureController.Settings))

    def decide(self, snapshot):
        self._names |= dict.fromkeys(name for c in snapshot.containers for name in (c.key, c.id))
        if self.demands:
            return Verdict(dict(zip(self._names, itertools.cycle(self.demands))))
        return self._default.decide(self._misread(snapshot))

    def _misread(self, snapshot):
        size, containers = snapshot.capacity, []
        for container, share in zip(snapshot.containers, itertools.cycle(self.readings)):
            used = Use() if share is None else Use(share * size.cpus, share * size.mem)
            stalls = dict.fromkeys(("cpu_pressure", "memory_pressure", "io_pressure"), share)
            containers.append(
                structs.replace(container, used=used, mem_charged=used.mem, io_rate=50, **stalls)
            )
        mib = sum(c.used.mem or 0.0 for c in containers)
        return structs.replace(
            snapshot,
            containers=tuple(containers),
            used=Use(size.cpus, mib),
            mem_charged=mib,
            rates_at_s=None,
        )


class Host(RuleBasedStateMachine):
    def __init__(self, monkeypatch, seen):
        super().__init__()
        self.stack = ExitStack()
        self.sandbox = self.stack.enter_context(Sandbox(cpusets=True))
        self.directory = self.stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        self.estate = Estate(self.sandbox)
        self.wiretap = self.stack.enter_context(Wiretap(self.estate, seen))
        self.controller = Hostile()
        monkeypatch.setitem(qos.BUILT_IN, "hostile", lambda _: self.controller)
        self.agent = None

    def teardown(self):
        if self.agent:
            self.agent.sampler.close()
        self.stack.close()
        for process in self.estate.processes:
            process.wait()

    def config(self):
        table = {
            "socket": f"{self.directory}/agent.sock",
            "cgroup_root": self.sandbox.cgroup_root,
            "interval": "10ms",
            "qos": {"kind": "hostile", "lower_mixed_parents": self.estate.lowers_mixed},
            "workloads": self.estate.rules,
        }
        return convert(table, Config)

    @initialize(rules=configurations, first=st.lists(arrivals, min_size=2, max_size=4))
    def begin(self, rules, first):
        for arrival in first:
            self.arrive(arrival)
        self.restart_after_a_crash(rules)

    @rule(arrival=arrivals)
    def arrive(self, arrival):
        path, limited, stubborn = arrival
        self.estate.start(self.estate.make(path, limited), stubborn)

    @rule(limited=st.booleans())
    def everyone_arrives(self, limited):
        for path in LEAVES:
            if path not in self.estate.cgroups:
                self.arrive((path, limited, True))

    @rule(path=st.sampled_from(PATHS), successor=st.none() | arrivals)
    def depart(self, path, successor):
        """The agent does not tick between the two, so a path can be reused behind its back."""
        if path in self.estate.cgroups:
            self.estate.remove(path)
        if successor:
            self.arrive(successor)

    @rule(path=st.sampled_from(PATHS), weight=st.integers(2, 1000))
    def owner_sets_a_weight(self, path, weight):
        with suppress(KeyError):
            self.estate.set_weight(self.estate.cgroups[path], weight)

    @rule(mixed=st.booleans())
    def choose_whether_mixed_parents_are_lowered(self, mixed):
        self.estate.lowers_mixed = mixed
        self.reload(self.estate.rules)

    @rule(rules=configurations)
    def reload(self, rules):
        self.estate.rules = rules
        self.agent.reconfigure(self.config())

    @rule(leaf=st.sampled_from([leaf for leaf in LEAVES if "/" in leaf]), data=st.data())
    def a_service_appears_inside_revocable_work(self, leaf, data):
        self.depart(leaf, successor=None)
        self.estate.make(leaf.rpartition("/")[0], limited=False)
        self.reload(data.draw(nested(leaf)))
        for _ in range(2):  # until discovery has settled
            self.a_tick_leaves_guaranteed_work_as_its_owner_set_it()
        self.arrive((leaf, False, False))

    @rule(index=st.integers(0, 3))
    def flip_a_tier(self, index):
        rules = [dict(each) for each in self.estate.rules]
        flipped = rules[index % len(rules)]
        flipped["tier"] = OPPOSITE[flipped["tier"]]
        self.reload(rules)

    @rule(rules=configurations)
    def restart_after_a_crash(self, rules):
        if self.agent:
            self.agent.sampler.close()
        self.estate.rules = rules
        config = self.config()
        enforcement = Enforcement(config, Faults())
        enforcement.restore()
        self.agent = Agent(config, Layout.find(config.cgroup_root), enforcement)

    @rule()
    def end_everyone_gently(self):
        self.demand([structs.replace(EVERY_LIMIT, grace_s=60)])

    @rule(demands=st.lists(st.sampled_from(DEMANDS), min_size=1, max_size=3))
    def demand(self, demands):
        self.controller.demands = demands

    @rule(readings=st.lists(shares, min_size=1, max_size=4))
    def read(self, readings):
        self.controller.demands, self.controller.readings = [], readings

    @invariant()
    def a_tick_leaves_guaranteed_work_as_its_owner_set_it(self):
        self.agent.tick()
        assert not [warning for warning in self.agent.warnings() if "failed" in warning]
        assert self.wiretap.offences == []
        estate = self.estate
        assert estate.disturbed() == []
        for process in estate.processes:
            if process.pid not in self.wiretap.signalled:
                assert process.poll() is None
                if estate.protected(estate.homes[process.pid]):
                    assert oom_score(process.pid) == oom_score("self")


def test_no_guaranteed_container_or_ancestor_is_ever_written_to_or_signalled(sandbox, monkeypatch):
    seen = Counter()
    effort = settings(
        max_examples=max(8, round(20 / SLOWDOWN)),
        stateful_step_count=20,
        phases=[Phase.generate],  # shrinking would take minutes on real cgroups
    )
    run_state_machine_as_test(lambda: Host(monkeypatch, seen), settings=effort)
    quota, freezer = (
        ("cpu.max", "cgroup.freeze") if sandbox.v2 else ("cpu.cfs_quota_us", "freezer.state")
    )
    assert seen.keys() >= {quota, freezer, "cpuset.cpus", "SIGTERM"}
    assert seen.keys() >= {"a parent's weight", "original put back"}
    assert seen.keys() & {"SIGKILL", "cgroup.kill"}
