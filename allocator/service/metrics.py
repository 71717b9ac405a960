"""Prometheus metrics of the master. No series is by agent or framework, of which there are many."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import PROCESS_COLLECTOR, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from allocator.service.master import Master
from resources.units import MIB

PREFIX = "sublet_allocator"
UNITS = {"cpus": ("cpu_cores", 1), "mem": ("memory_bytes", MIB)}
EVENTS = ("report", "offer", "decline", "rescind", "grant", "redeem", "lapse")
MOST_ROLE_SERIES = 1000


@dataclass
class Metrics(Collector):
    master: Master
    last_pass_s: float = 0.0

    def collect(self) -> Iterator[Metric]:
        master = self.master
        agents = GaugeMetricFamily(f"{PREFIX}_agents", "Agents.", labels=["state"])
        silent = sum(host.silent for host in master.hosts.values())
        agents.add_metric(["reporting"], len(master.hosts) - silent)
        agents.add_metric(["silent"], silent)
        yield agents
        yield GaugeMetricFamily(f"{PREFIX}_frameworks", "Frameworks.", len(master.frameworks))
        yield GaugeMetricFamily(f"{PREFIX}_pass_seconds", "The last pass.", self.last_pass_s)
        events = CounterMetricFamily(f"{PREFIX}_events", "What has happened.", labels=["event"])
        for event in EVENTS:
            events.add_metric([event], master.counts[event])
        yield events
        yield from self._totals()
        yield from self._holdings()
        yield from PROCESS_COLLECTOR.collect()

    def _totals(self) -> Iterator[Metric]:
        for resource, (unit, scale) in UNITS.items():
            family = GaugeMetricFamily(f"{PREFIX}_{unit}", "The agents' totals.", labels=["kind"])
            for kind in ("regular", "revocable"):
                amounts = (getattr(host.total, kind) for host in self.master.hosts.values())
                family.add_metric([kind], scale * sum(getattr(each, resource) for each in amounts))
            yield family

    def _holdings(self) -> Iterator[Metric]:
        held: dict[str, Counter[tuple[str, str, str]]] = {name: Counter() for name in UNITS}
        for host in self.master.hosts.values():
            stages = {"offered": host.offers, "granted": host.grants, "running": host.jobs}
            for stage, holdings in stages.items():
                for share in (holding.share for holding in holdings.values()):
                    for kind, milli in share.resources.items():
                        if isinstance(milli, int):
                            tier = "revocable" if kind.revocable else "regular"
                            held[kind.name][share.role, tier, stage] += milli
        for resource, (unit, scale) in UNITS.items():
            name, labels = f"{PREFIX}_held_{unit}", ["role", "kind", "stage"]
            family = GaugeMetricFamily(name, "What roles hold.", labels=labels)
            for key, milli in held[resource].most_common(MOST_ROLE_SERIES):
                family.add_metric(key, scale * milli / 1000)
            yield family
