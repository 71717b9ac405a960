"""The daemon's part: when the controller is asked, and what becomes of its verdict."""

from collections import defaultdict

from msgspec import structs

from qos.actions import action_of, amounts, asked_of, same_effect
from qos.controller import Controller, Limits, Verdict
from qos.simulation.cgroup import Cgroup, Rates, mean
from qos.simulation.expectations import judge
from qos.simulation.machine import Machine
from qos.simulation.record import Event, Reading, Report, Sample
from qos.simulation.scenario import STEP_S, Scenario
from resources.snapshot import Snapshot, State
from resources.thresholds import Cause

STEPS_PER_S = round(1 / STEP_S)


class ControllerError(Exception):
    """The controller raised, or returned something other than a verdict."""


def simulate(scenario: Scenario, controller: Controller) -> Report:
    """Runs a new controller to the end of the scenario. The same inputs give the same report."""
    machine, second, samples = Machine(scenario), _Second(), []
    verdict, asked_s = Verdict(), 0.0
    steps = round(scenario.duration * STEPS_PER_S)
    steps_per_interval = max(1, round(scenario.interval * STEPS_PER_S))
    for step in range(1, steps + 1):
        second.add(machine.step((step - 1) / STEPS_PER_S))
        now_s = step / STEPS_PER_S
        if step % STEPS_PER_S == 0 or step == steps:
            samples.append(second.sample(now_s))
            second = _Second()
        rates = step % steps_per_interval == 0
        if step < steps and (rates or step == 1 or _woken(machine, verdict, now_s - asked_s)):
            verdict, asked_s = _ask(controller, machine.snapshot(now_s, rates=rates)), now_s
            machine.events += filter(None, (_correct(c, verdict, now_s) for c in machine.cgroups))
    outcomes = judge(scenario, machine.events, samples)
    return Report(all(outcome.met for outcome in outcomes), outcomes, machine.events, samples)


def _woken(machine: Machine, verdict: Verdict, waited_s: float) -> bool:
    return (
        (verdict.memory_alarm is not None and machine.mem > verdict.memory_alarm)
        or (verdict.look_again_s is not None and round(waited_s, 6) >= verdict.look_again_s)
        or any(c.state is State.TERMINATING for c in machine.cgroups)
    )


def _ask(controller: Controller, snapshot: Snapshot) -> Verdict:
    try:
        verdict = controller.decide(snapshot)
        if not isinstance(verdict, Verdict):
            raise TypeError(f"it returned {type(verdict).__name__}, not Verdict")
    except Exception as error:
        raise ControllerError(
            f"the controller failed at {snapshot.time_s:g}s: {error!r}"
        ) from error
    return verdict


def _correct(cgroup: Cgroup, verdict: Verdict, now_s: float) -> Event | None:
    """As the daemon would: services are left alone, and an eviction can only be hastened."""
    if cgroup.job is None:
        return None
    standing, asked = cgroup.limits, asked_of(verdict, cgroup.key)
    if now_s >= cgroup.kill_due_s:
        reason = f"it was still running {standing.grace_s:g} s after SIGTERM"
        asked = Limits(Cause("grace_seconds", None, None, reason), kill=True)
    elif asked.kill:
        asked = Limits(asked.cause, kill=True)
    elif cgroup.state is State.TERMINATING:
        return None
    elif asked.grace_s is not None:
        asked = Limits(asked.cause, grace_s=asked.grace_s)
    else:
        asked = structs.replace(asked, freeze=asked.freeze and cgroup.job.freeze)
    if same_effect(asked, standing):
        return None
    cgroup.hold(asked, now_s)
    return Event(now_s, cgroup.job.name, action_of(asked), asked.cause.reason, amounts(asked))


class _Second:
    """Gathers steps into a sample, by name, as a successor carries on its forerunner's line."""

    def __init__(self) -> None:
        self._steps: list[dict[str, Rates]] = []
        self._states: dict[str, State] = {}
        self._peaks_mib: dict[str, float] = defaultdict(float)
        self._peak_mib = 0.0

    def add(self, fared: dict[Cgroup, Rates]) -> None:
        self._steps.append({c.workload.name: rates for c, rates in fared.items()})
        self._peak_mib = max(self._peak_mib, sum(c.mem for c in fared))
        for c in fared:
            name = c.workload.name
            self._states[name], self._peaks_mib[name] = c.state, max(self._peaks_mib[name], c.mem)

    def sample(self, now_s: float) -> Sample:
        return Sample(now_s, round(self._peak_mib, 1), {n: self._reading(n) for n in self._states})

    def _reading(self, name: str) -> Reading:
        rates = mean([step.get(name) or Rates() for step in self._steps])
        return Reading(
            cpus=round(rates.cpus, 4),
            cpu_pressure=round(rates.cpu_pressure, 4),
            memory_pressure=round(rates.memory_pressure, 4),
            held=round(rates.held, 4),
            mem=round(self._peaks_mib[name], 1),
            state=self._states[name],
        )
