"""Turns the oversubscription modules of a Mesos agent into a `sublet.toml` that behaves alike."""

import math
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from bridge.flags import CONTROLLER_MODULE, ESTIMATOR_MODULE
from bridge.manifest import ManifestError, Module
from resources import Resources
from resources.settings import nearest
from resources.units import Mebibytes


class Migration(NamedTuple):
    toml: str
    notes: list[str]
    """What the operator should know, or still has to do. These quote the manifest."""


class _Side(NamedTuple):
    table: str
    flag: str
    noop_effect: str


class _Equivalent(NamedTuple):
    """The built-in policy that stands in for a module, whose parameter names it shares."""

    side: _Side
    kind: str
    summary: str
    keys: tuple[str, ...]
    needs_one_of: tuple[str, ...] = ()
    """Without any of these, Mesos refuses to start."""
    defaults: Mapping[str, str] = {}
    unused: tuple[str, ...] = ()
    """What the module reads, and then does nothing with."""
    footnote: tuple[str, ...] = ()


_ESTIMATOR = _Side("estimator", "--resource_estimator", "nothing is lent")
_CONTROLLER = _Side("qos", "--qos_controller", "nothing is taken back")
_LONG_LOADS = ("load_threshold_5min", "load_threshold_15min")
_THRESHOLDS = ("load_threshold_1min", *_LONG_LOADS, "mem_threshold")

_EQUIVALENTS = {
    "org_apache_mesos_FixedResourceEstimator": _Equivalent(
        _ESTIMATOR,
        "fixed",
        "Lends this much, whatever the host is doing.",
        keys=("resources",),
        needs_one_of=("resources",),
    ),
    "org_apache_mesos_LoadQoSController": _Equivalent(
        _CONTROLLER,
        "load",
        "Evicts all revocable work while a load average is over its threshold.",
        keys=_LONG_LOADS,
        needs_one_of=_LONG_LOADS,
    ),
    "com_blue_yonder_ThresholdResourceEstimator": _Equivalent(
        _ESTIMATOR,
        "threshold",
        "Lends this much until a threshold is reached. Memory is in MiB.",
        keys=("resources", *_THRESHOLDS),
        defaults={"resources": ""},
    ),
    "com_blue_yonder_ThresholdQoSController": _Equivalent(
        _CONTROLLER,
        "threshold",
        "Evicts one container each round while a threshold is reached. Memory is in MiB.",
        keys=_THRESHOLDS,
        unused=("resources",),
        footnote=(
            "# To keep the module's pace, set this to the former --qos_correction_interval_min.",
            '# round = "5secs"',
        ),
    ),
}

_HEADER = """\
# Imported from a Mesos agent's --modules. `sublet mesos flags` prints the agent's new flags.
# Without a table below, Sublet uses its own default, which goes by measured use.
"""

# A manifest does not say what kind each module is, so its name is the only clue.
_POLICY_NAME = re.compile("estimator|qos", re.IGNORECASE)


def migrate(modules: Sequence[Module]) -> Migration:
    """Raises `ManifestError` where no equivalent can be told from the manifest."""
    notes = [_about_other(module.name) for module in modules if module.name not in _EQUIVALENTS]
    tables = []
    for side in (_ESTIMATOR, _CONTROLLER):
        if module := _candidate(modules, side):
            lines = _table(module)
            notes += _about_dropped(module)
        else:
            lines = [f"# Mesos's default: {side.noop_effect}.", 'kind = "noop"']
            notes.append(f"no module for {side.flag} was imported, so {side.noop_effect}")
        tables.append("\n".join([f"[{side.table}]", *lines, ""]))
    return Migration("\n".join([_HEADER, *tables]), notes)


def _about_other(name: str) -> str:
    if name in (ESTIMATOR_MODULE, CONTROLLER_MODULE):
        raise ManifestError(f"{name} is Sublet's own; import the --modules that it replaced")
    if _POLICY_NAME.search(name):
        return f"{name!r} may be an estimator or a QoS controller, and Sublet has no equivalent"
    return f"keep {name!r} in --modules: Sublet does not replace it"


def _about_dropped(module: Module) -> list[str]:
    keys = [key for key, _ in module.parameters]
    equivalent = _EQUIVALENTS[module.name]
    notes = [
        f"{module.name} sets {key} more than once; the last counts, as in Mesos"
        for key in equivalent.keys
        if keys.count(key) > 1
    ]
    notes += [
        f"{module.name} makes no use of {key}, so that is left out"
        for key in equivalent.unused
        if key in keys
    ]
    if equivalent.side is _ESTIMATOR:
        amount = Resources.parse(dict(module.parameters).get("resources", ""))
        if amount != amount.unreserve():
            notes.append(f"{module.name} reserves resources for a role; Sublet lends them to any")
    return notes


def _candidate(modules: Sequence[Module], side: _Side) -> Module | None:
    found = [m for m in modules if m.name in _EQUIVALENTS and _EQUIVALENTS[m.name].side is side]
    if len(found) < 2:
        return found[0] if found else None
    first, second = found[0].name, found[1].name
    if first == second:
        raise ManifestError(f"{first} is listed twice with different parameters")
    raise ManifestError(
        f"{first} and {second} could both be the agent's {side.flag}; "
        "remove the one that it does not use"
    )


def _table(module: Module) -> list[str]:
    equivalent = _EQUIVALENTS[module.name]
    given = {**equivalent.defaults, **dict(module.parameters)}
    if unknown := given.keys() - {*equivalent.keys, *equivalent.unused}:
        # Mesos passes over these in silence, so a misspelt threshold has never been in force.
        key = min(unknown)
        raise ManifestError(
            f"{module.name} has no parameter {reprlib.repr(key)}, and Mesos ignores it; "
            f"remove it, or did you mean {nearest(key, equivalent.keys)!r}?"
        )
    if equivalent.needs_one_of and given.keys().isdisjoint(equivalent.needs_one_of):
        needed = " or ".join(equivalent.needs_one_of)
        raise ManifestError(f"{module.name} needs the parameter {needed}")
    return [
        f"# In place of {module.name}.",
        f"# {equivalent.summary}",
        f'kind = "{equivalent.kind}"',
        *(_setting(module.name, key, given[key]) for key in equivalent.keys if key in given),
        *equivalent.footnote,
    ]


def _setting(module_name: str, key: str, text: str) -> str:
    try:
        return f"{key} = {_TO_TOML[key](text)}"
    except ValueError as error:
        raise ManifestError(f"{module_name}: {key}: {error}") from None


def _resources(text: str) -> str:
    Resources.parse(text)
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    """As it stands in a TOML string, where it can neither end the string nor steer a terminal."""
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable():
        return character
    character.encode()  # refuses half a surrogate pair, which JSON can spell and TOML cannot
    code = ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def _load(text: str) -> str:
    try:
        load = float(text)
    except ValueError:
        load = math.nan
    if not 0 <= load < math.inf:
        raise ValueError(f'{reprlib.repr(text)} is not a load average such as "6" or "1.5"')
    return _number(load)


def _memory(text: str) -> str:
    return _number(Mebibytes.parse(text))


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


_TO_TOML: Mapping[str, Callable[[str], str]] = {
    "resources": _resources,
    "load_threshold_1min": _load,
    "load_threshold_5min": _load,
    "load_threshold_15min": _load,
    "mem_threshold": _memory,
}
