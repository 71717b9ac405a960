import json

import pytest

from bridge import Executors, UsageError, decode_usage
from resources.snapshot import Quantity, Tier, Use
from tests.bridge.messages import BATCH, MIXED, WEB, recorded


def fed(*messages):
    executors = Executors()
    for at, message in enumerate(messages):
        executors.update(decode_usage(json.dumps(message).encode()), at)
    return executors


def by_id(executors):
    return {container.id: container for container in executors.containers()}


def test_one_revocable_resource_makes_the_container_revocable():
    tiers = {name: c.tier for name, c in by_id(fed(recorded("usage-running-1"))).items()}
    assert tiers == {WEB: Tier.GUARANTEED, MIXED: Tier.REVOCABLE, BATCH: Tier.REVOCABLE}


def test_capacity_includes_reservations():
    assert fed(recorded("usage-idle")).capacity == Quantity(8, 8192)


def test_cpu_use_needs_two_reports_and_survives_a_repeated_one():
    first, second = recorded("usage-running-1"), recorded("usage-running-2")
    assert by_id(fed(first))[BATCH].used.cpus is None
    assert by_id(fed(first, second, second))[BATCH].used.cpus == pytest.approx(0.6, abs=0.05)
    assert by_id(fed(second, first))[BATCH].used.cpus is None


def test_missing_statistics_are_absent_readings():
    usage = recorded("usage-running-1")
    del usage["executors"][0]["statistics"]
    assert by_id(fed(usage))[WEB].used == Use(None, None)


def test_a_kill_is_in_the_form_that_mesos_carried_out_and_is_repeated_slowly():
    executors = fed(recorded("usage-running-1"))
    executors.evict(by_id(executors)[BATCH].key, 10)
    answers = [executors.corrections(at) for at in (10, 10.5, 11)]
    assert answers == [recorded("answer-corrections"), [], recorded("answer-corrections")]


def test_a_guaranteed_executor_is_never_named():
    executors = fed(recorded("usage-running-1"))
    executors.evict(by_id(executors)[WEB].key, 0)
    assert executors.corrections(1) == []


def test_a_kill_lapses_once_its_executor_holds_nothing_revocable():
    usage, demoted = recorded("usage-running-1"), recorded("usage-running-1")
    executors = fed(usage)
    executors.evict(by_id(executors)[BATCH].key, 0)
    regular = [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.1}}]
    demoted["executors"] = [each | {"allocated": regular} for each in demoted["executors"]]
    for at, message in enumerate((demoted, usage)):
        executors.update(decode_usage(json.dumps(message).encode()), at)
    assert executors.corrections(2) == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b"[]", "object"),
        (b'{"executors": [{}]}', "executor_info"),
        (b'{"total": 3}', "total"),
        (b'{"total": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": -1}}]}', "cpus"),
        (b'{"total": ' + b"[" * 100_000, "recursion|Stack overflow"),
    ],
    ids=range(6),
)
def test_a_malformed_message_names_its_fault(body, cause):
    with pytest.raises(UsageError, match=cause):
        decode_usage(body)
