"""The format of `sublet allocator simulate`: named lists of steps, with the offers they expect."""

import difflib
from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta, Struct

from allocator.errors import AllocatorError

_Seconds: TypeAlias = Annotated[float, Meta(ge=0, le=1e12)]


class OfferText(Struct, frozen=True, forbid_unknown_fields=True):
    """An offer whose regular and revocable parts are each resource text."""

    framework: str
    role: str
    agent: str
    resources: str = ""
    revocable: str = ""


class _Step(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="op"):
    note: str = ""


class AddAgent(_Step, frozen=True, tag="add_agent"):
    id: str
    total: str
    used: dict[str, dict[str, str]] = {}


class AddFramework(_Step, frozen=True, tag="add_framework"):
    id: str
    roles: list[str]
    capabilities: list[str] = []


class RemoveAgent(_Step, frozen=True, tag="remove_agent"):
    id: str


class RemoveFramework(_Step, frozen=True, tag="remove_framework"):
    id: str


class SetQuota(_Step, frozen=True, tag="set_quota"):
    role: str
    guarantees: str = ""
    limits: str = ""


class SetWeight(_Step, frozen=True, tag="set_weight"):
    role: str
    weight: float


class UpdateOversubscribed(_Step, frozen=True, tag="update_oversubscribed"):
    agent: str
    resources: str


class Recover(_Step, frozen=True, tag="recover"):
    framework: str
    role: str
    agent: str
    resources: str = ""
    revocable: str = ""
    refuse_seconds: float | None = None


class Suppress(_Step, frozen=True, tag="suppress"):
    framework: str
    roles: list[str] = []


class Revive(_Step, frozen=True, tag="revive"):
    framework: str
    roles: list[str] = []


class Advance(_Step, frozen=True, tag="advance"):
    seconds: _Seconds


class Allocate(_Step, frozen=True, tag="allocate"):
    expect: list[OfferText] | None = None


AgentStep: TypeAlias = AddAgent | RemoveAgent | UpdateOversubscribed
FrameworkStep: TypeAlias = AddFramework | RemoveFramework | Suppress | Revive
Step: TypeAlias = AgentStep | FrameworkStep | SetQuota | SetWeight | Recover | Advance | Allocate


class CaseOptions(Struct, frozen=True, forbid_unknown_fields=True):
    rules: str = "default"
    min_allocatable_resources: str | None = None
    allocation_interval: float = 1.0
    fair_sharing_excluded_resource_names: frozenset[str] = frozenset()
    filter_gpu_resources: bool = True


class Case(Struct, frozen=True):
    name: str
    steps: list[Step]
    options: CaseOptions = CaseOptions()


def read_cases(document: object) -> list[Case]:
    """Check the shape of a decoded JSON list of cases. An error names the case and the step."""
    if not isinstance(document, list):
        raise AllocatorError("expected a list of cases, in [ and ]")
    return [_read_case(number, case) for number, case in enumerate(document, 1)]


def place(case_number: int, name: object, step_number: int | None = None) -> str:
    """How messages point into a file. Both numbers count from 1."""
    case = f"case {case_number}" + (f" {name!r}" if isinstance(name, str) else "")
    return case if step_number is None else f"{case}, step {step_number}"


def _read_case(number: int, fields: object) -> Case:
    if not isinstance(fields, dict) or not isinstance(fields.get("steps"), list):
        name = fields.get("name") if isinstance(fields, dict) else None
        raise AllocatorError(f"{place(number, name)}: expected an object with a list of `steps`")
    where = place(number, fields.get("name"))
    # Other keys, such as `origin`, are remarks. A misspelt `options` must not pass for one.
    for key in difflib.get_close_matches("options", fields.keys() - {"options"}, cutoff=0.75):
        raise AllocatorError(f"{where}: unknown key {key!r}; did you mean 'options'?")
    try:
        case = msgspec.convert({**fields, "steps": []}, Case)
        for step_number, step in enumerate(fields["steps"], 1):
            where = place(number, case.name, step_number)
            case.steps.append(msgspec.convert(step, Step))
    except ValueError as error:
        raise AllocatorError(f"{where}: {error}") from None
    return case
