"""The containers that an agent with this configuration would find now."""

from collections.abc import Sequence
from contextlib import closing, suppress

from agentd.cgroups.layout import Layout
from agentd.config import Config, Workload
from agentd.discovery.claims import Claims
from agentd.discovery.discovery import Discovery, holding
from agentd.discovery.survey import Found, Premises, Survey
from agentd.errors import UsageError
from agentd.policies import WeightSettings, weight_settings
from resources.snapshot import Tier


class Tree:
    """What is never revocable is the agent's cgroup, not that of the shell which runs the check."""

    def __init__(
        self, layout: Layout, config: Config, claims: Claims, agent_pid: int | None
    ) -> None:
        self.layout = layout
        self.rules = config.workloads
        self.weights = WeightSettings()
        with suppress(UsageError):  # which the check of the settings reports
            self.weights = weight_settings(config.qos)
        self.agent_runs = agent_pid is not None
        with closing(Discovery(layout, config)) as discovery:
            discovery.scan(0.0, claims, {})  # which starts asking the engines
        self.engines = discovery.engines
        self.engines.wait()
        vital = holding(layout, *filter(None, (1, agent_pid)))
        premises = Premises(self.rules, config.discover, claims, vital, self.engines.listings)
        self.survey = survey = Survey(layout, premises)
        self.root, self.found, self.warnings = survey.root, survey.found, survey.warnings
        self.nameless = self.engines.unknown & survey.sought
        """The IDs of containers that a rule may be meant for, and that no engine named."""

    def of_tier(self, tier: Tier) -> list[Found]:
        return [each for each in self.found if each.tier is tier]

    def matches_alone(self, rule: Workload) -> list[Found]:
        """What the rule would match if there were no other."""
        alone = self.survey.premises._replace(rules=[rule], discover=False, claims=Claims())
        return [each for each in Survey(self.layout, alone).found if each.rule is rule]


def names(found: Sequence[Found]) -> list[str]:
    return [each.name or each.cgroup.path for each in found]
