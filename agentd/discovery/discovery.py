"""Surveys the tree again whenever there is reason to think that its containers have changed."""

import os
from collections.abc import Mapping

from agentd.cgroups.cgroup import Cgroup
from agentd.cgroups.layout import Layout, lineage
from agentd.config import Config, Workload
from agentd.discovery.claims import Claims
from agentd.discovery.engines import Engines
from agentd.discovery.survey import Found, Premises, Survey
from agentd.linux.inotify import DirectoryWatch

RESCAN_S = 60.0
"""For what the watch cannot hear: new limits make a login session a container."""


class Discovery:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._layout = layout
        self._config = config
        self._watch = DirectoryWatch()
        self._due_s = 0.0
        self._premises = Premises()
        self._unknown: frozenset[str] = frozenset()
        self._stirred: set[str] = set()
        self.engines = Engines(config.engines)
        self.survey: Survey | None = None
        """The latest that succeeded."""

    def configure(self, config: Config) -> None:
        self._config = config
        self.engines.sockets = config.engines

    def fileno(self) -> int:
        """Readable from a change in the tree until the next scan."""
        return self._watch.fileno()

    def close(self) -> None:
        self._watch.close()

    def scan(self, now_s: float, claims: Claims, jobs: Mapping[str, Workload]) -> Survey | None:
        """A new survey, or `None` if there is no reason to think that anything has changed."""
        self.engines.poll()
        config, listings, unknown = self._config, self.engines.listings, self.engines.unknown
        vital = holding(self._layout, 1, os.getpid())
        premises = Premises(config.workloads, config.discover, claims, vital, listings, jobs)
        stirred = self._watch.changed()
        self._stirred |= stirred
        changed = (
            bool(stirred)
            or (premises, unknown) != (self._premises, self._unknown)
            or self.survey is None
            or self.survey.root != Cgroup.at(self._layout)
        )
        if not changed and now_s < self._due_s:
            return None
        self._premises, self._unknown = premises, unknown
        self._due_s = now_s  # if the survey fails, the next tick tries again
        survey = self.survey = Survey(self._layout, premises, self._listen_to)
        self._watch.prune()
        if nameless := unknown & survey.sought:
            why = self.engines.problems or "see the setting `engines`"
            survey.warnings.append(
                f"no engine knows the container {min(nameless)[:12]} by name or label ({why})"
            )
        self.engines.want(survey.engine_ids)
        self.engines.poll()
        if not changed:  # an owner sets limits just after making a cgroup, so look once more
            self._due_s = now_s + RESCAN_S
        return survey

    def last_safe_word(self) -> list[Found]:
        """What to go by after a scan has failed."""
        return self.survey.still_safe(self._premises) if self.survey else []

    def take_stirred(self) -> set[str]:
        """The cgroups that have gained or lost a child since the last call."""
        stirred, self._stirred = self._stirred, set()
        return stirred

    def _listen_to(self, cgroup: Cgroup) -> None:
        for directory in cgroup.distinct_directories():
            self._watch.add(directory.path, cgroup.path)


def holding(layout: Layout, *pids: int) -> frozenset[str]:
    """Every cgroup that has one of these processes in its subtree."""
    return frozenset(
        path for pid in pids for cgroup in layout.cgroups_of(pid) for path in lineage(cgroup)
    )
