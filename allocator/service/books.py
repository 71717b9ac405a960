"""Keeps the allocator in step with the master's records, from which it can be made anew."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from allocator.core import Allocator
from allocator.quota import Quota
from allocator.service.records import Framework, Host
from allocator.service.settings import Role, ServiceSettings
from resources import Resources


class Books(Allocator):
    def __init__(
        self,
        settings: ServiceSettings,
        seed: int,
        hosts: Iterable[Host],
        frameworks: Mapping[str, Framework],
    ) -> None:
        super().__init__(settings.options(), seed=seed)
        self._roles: Mapping[str, Role] = {}
        self.set_roles(settings.roles)
        for host in hosts:
            self.enter_host(host)
        for framework_id, framework in frameworks.items():
            self.enter_framework(framework_id, framework)

    def set_roles(self, roles: Mapping[str, Role]) -> None:
        for name in {*self._roles, *roles}:
            self.set_weight(name, roles[name].weight if name in roles else 1.0)
            if "/" not in name:
                self.set_quota(name, roles[name].quota() if name in roles else Quota())
        self._roles = roles

    def enter_framework(self, framework_id: str, framework: Framework) -> None:
        registration = framework.registration
        self.add_framework(framework_id, registration.roles, registration.capabilities)
        if framework.suppressed:
            self.suppress(framework_id, framework.suppressed)

    def enter_host(self, host: Host) -> None:
        used: dict[str, dict[str, Resources]] = defaultdict(lambda: defaultdict(Resources))
        for holding in host.holdings():
            used[holding.share.framework_id][holding.share.role] += holding.share.resources
        self.add_agent(host.id, _total(host), used)

    def reenter_host(self, host: Host) -> None:
        """The way to book what the allocator never offered. It costs the filters on that host."""
        self.remove_agent(host.id)
        self.enter_host(host)

    def resize_host(self, host: Host) -> None:
        total = _total(host)
        self.update_agent(host.id, total.non_revocable())
        self.update_oversubscribed(host.id, total.revocable())


def _total(host: Host) -> Resources:
    """Never less than its jobs hold: the excess would come off other hosts' quota headroom."""
    total = host.total.resources()
    return total + (host.running() - total)
