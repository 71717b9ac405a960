"""The hosts' figures, taken together. Quantities add up, and rates are pooled."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from estimators.outlook.figures import (
    MONTH_HOURS,
    TYPICAL_PRICE,
    AtRisk,
    HostOutlook,
    Hour,
    Outlook,
    Price,
    Survival,
)
from estimators.outlook.host import largest
from resources.snapshot import Quantity, Use


def fleet_of(hosts: Sequence[HostOutlook], price: Price | None) -> Outlook:
    """There must be a host, and all must have been judged at the same risks."""
    ranking, weights = price or TYPICAL_PRICE, [host.scored_s for host in hosts]
    lendable = _sum(host.lendable for host in hosts)
    return Outlook(
        hosts=sorted(hosts, key=lambda host: (-ranking.of(host.lendable, 1), host.name)),
        start=min(host.start for host in hosts),
        end=max(host.end for host in hosts),
        scored_s=max(weights),
        containers=sum(host.containers for host in hosts),
        capacity=_sum(host.capacity for host in hosts),
        allocated=_sum(host.allocated for host in hosts),
        used=_sum(host.used for host in hosts),
        lendable=lendable,
        lendable_95=_sum(host.lendable_95 for host in hosts),
        miss_rate=pooled([host.miss_rate for host in hosts], weights),
        worth_per_month=price.of(lendable, MONTH_HOURS) if price else None,
        survival=_survival([host.survival for host in hosts]),
        by_risk=[
            AtRisk(
                rows[0].risk,
                _sum(row.lendable for row in rows),
                pooled([row.miss_rate for row in rows], weights),
                _survival([row.survival for row in rows]),
            )
            for rows in zip(*(host.by_risk for host in hosts), strict=True)
        ],
        slack_holders=largest([each for host in hosts for each in host.slack_holders], ranking),
        day=_day(hosts),
    )


def pooled(rates: Sequence[Use], weights: Sequence[float]) -> Use:
    def mean(values: Iterable[float | None]) -> float | None:
        known = [(v, weight) for v, weight in zip(values, weights, strict=True) if v is not None]
        total = sum(weight for _, weight in known)
        return sum(value * weight for value, weight in known) / total if total else None

    return Use(mean(rate.cpus for rate in rates), mean(rate.mem for rate in rates))


def _sum(parts: Iterable[Quantity]) -> Quantity:
    columns = zip(*((part.cpus, part.mem) for part in parts), strict=True)
    return Quantity(*(round(sum(column), 4) for column in columns))


def _survival(hosts: Sequence[Sequence[Survival]]) -> list[Survival]:
    return [
        Survival.of(alike[0].duration_s, sum(s.finished for s in alike), sum(s.jobs for s in alike))
        for alike in zip(*hosts, strict=True)
    ]


def _day(hosts: Sequence[HostOutlook]) -> list[Hour]:
    by_hour: dict[int, list[Hour]] = defaultdict(list)
    for each in (each for host in hosts for each in host.day):
        by_hour[each.hour].append(each)
    return [
        Hour(hour, *map(_sum, zip(*((h.capacity, h.used, h.lendable) for h in hours), strict=True)))
        for hour, hours in sorted(by_hour.items())
    ]
