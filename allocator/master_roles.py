"""A Mesos master's saved `/roles` and quota, as weights and `Quota`."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from allocator.errors import AllocatorError
from allocator.master_state import shaped
from allocator.quantities import Quantities
from allocator.quota import Quota
from resources import Resources
from resources.values import to_milli


class _RoleQuota(Struct):
    guarantee: dict[str, float] = {}
    limit: dict[str, float] | None = None


class _Role(Struct):
    name: str
    weight: float = 1.0
    quota: _RoleQuota | None = None


class _Roles(Struct):
    roles: list[_Role]


class _Scalar(Struct):
    value: float = 0.0


class _Config(Struct):
    role: str
    guarantees: dict[str, _Scalar] = {}
    limits: dict[str, _Scalar] = {}


class _Info(Struct):
    role: str
    guarantee: list[object] = []


class _Status(Struct):
    configs: list[_Config] = []
    infos: list[_Info] = []


class _GetQuota(Struct):
    status: _Status


class _Response(Struct):
    get_quota: _GetQuota


class SavedRoles(NamedTuple):
    weights: dict[str, float]
    quotas: dict[str, Quota]


def read_roles(document: object) -> SavedRoles:
    """Read a decoded `/roles`."""
    roles = shaped(document, _Roles, "/roles").roles
    quotas = {}
    for role in roles:
        if role.quota is not None:
            guarantees, limit = _milli(role.quota.guarantee), role.quota.limit
            quotas[role.name] = (
                _legacy(guarantees) if limit is None else Quota(guarantees, _milli(limit))
            )
    return SavedRoles({role.name: role.weight for role in roles}, quotas)


def read_quota(document: object) -> dict[str, Quota]:
    """Read a decoded `/quota`, or the operator API's answer to `GET_QUOTA`."""
    if isinstance(document, dict) and "get_quota" in document:
        status = shaped(document, _Response, "quota").get_quota.status
    elif isinstance(document, dict) and document and not document.keys() & {"configs", "infos"}:
        raise AllocatorError("not a Mesos master's quota: no `get_quota`, `configs` or `infos`")
    else:
        status = shaped(document, _Status, "quota")
    quotas = {
        info.role: _legacy(Resources.from_json(info.guarantee).scalars_milli())
        for info in status.infos
    }
    for config in status.configs:
        quotas[config.role] = Quota(_scalars(config.guarantees), _scalars(config.limits))
    return quotas


def _legacy(guarantees: Quantities) -> Quota:
    """Before Mesos had limits, a guarantee was a limit too. Its zeros are only padding."""
    named = {name: milli for name, milli in guarantees.items() if milli}
    return Quota(named, named)


def _scalars(scalars: Mapping[str, _Scalar]) -> Quantities:
    return _milli({name: scalar.value for name, scalar in scalars.items()})


def _milli(amounts: Mapping[str, float]) -> Quantities:
    return {name: to_milli(amount) for name, amount in amounts.items()}
