"""The engine takes its phases in order, survives a crash between any two steps, and takes a new strategy."""

import copy
import itertools
from dataclasses import dataclass, field

import pytest

from rayshift_hooks.model.phase import Phase
from rayshift_hooks.rollout import strategies
from rayshift_hooks.rollout.strategies.protocol import Strategy
from tests.simulation.calls import crash
from tests.simulation.chart import extension, serving
from tests.simulation.system import Simulation

GPUS = {"serve": serving(num_replicas=2, ray_actor_options={"num_gpus": 1}), "workers": 2, "gpus": True}
MESH = {"routers": ("istio",)}
LATE_VETO = {"extensions": extension("before_switch", "raise Veto('too late')")}
STEPS = [{"weight": 30, "pause": 1}]


@dataclass
class Case:
    # The words of its log that are phases, without repeats.
    phases: str
    rollout: dict = field(default_factory=dict)
    # Values of both revisions, and of the second alone.
    both: dict = field(default_factory=dict)
    change: dict = field(default_factory=lambda: {"image": "v2"})
    serves: str = "v2"

    def install(self, sim):
        assert sim.helm.install(**self.both).ok

    def upgrade(self, sim):
        return sim.helm.upgrade(rollout={"keepPrevious": 1, **self.rollout}, **{**self.both, **self.change})


CASES = {
    "blueGreen": Case("plan start gate switch shed"),
    "overlap": Case("plan start gate overlap switch shed", {"overlap": 2}),
    "steps": Case("plan start gate step switch shed", {"steps": STEPS}, MESH),
    "bake": Case("plan start gate overlap bake switch shed", {"overlap": 1, "bake": 2}),
    "hold": Case("plan start gate hold", {"weight": 0}, serves="v1"),
    "rolling": Case("plan start roll gate switch", {"strategy": "rolling"}, GPUS),
    "recreate": Case("plan start gate switch", {"strategy": "recreate"}),
    "in place": Case("plan gate", change={"workers": 2}, serves="v1"),
    "failed blueGreen": Case("plan start undo", change={"image": "crashing"}, serves="v1"),
    "failed recreate": Case("plan start undo", {"strategy": "recreate"}, change={"image": "crashing"}, serves="v1"),
    "failed rolling": Case(
        "plan start roll gate undo roll undo", {"strategy": "rolling"}, GPUS, {"image": "v2", **LATE_VETO}, "v1"
    ),
}


def phases_in(words):
    return " ".join(word for word, _ in itertools.groupby(each for each in words if each in list(Phase)))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_log_and_the_events_name_the_phases_in_order(empty, case):
    case.install(empty)
    earlier = len(empty.api.all("Event"))
    action = case.upgrade(empty)
    assert phases_in(line.split()[1] for line in action.lines) == case.phases
    reasons = [event["reason"].lower() for event in empty.api.all("Event")[earlier:]]
    assert phases_in(reasons) == phases_in(word for word in case.phases.split() if word != "undo")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_crash_between_any_two_steps_changes_no_outcome(case):
    with Simulation() as installed:
        case.install(installed)
    for nth in itertools.count(1):
        with copy.deepcopy(installed) as sim:
            steps = itertools.count(1)

            def crash_once(call, after, steps=steps, nth=nth):
                if call.command == "cutover" and next(steps) == nth:
                    crash()

            sim.wire.step_interceptors.append(crash_once)
            action = case.upgrade(sim)
            sim.settle()
            said = f"step {nth}:\n{action.log}"
            assert (action.ok, sim.serving()) == ("undo" not in case.phases, {case.serves}), said
            assert len(sim.generations) == len(sim.roles) == 1 + ("hold" in case.phases), said
            if next(steps) <= nth:
                assert nth > len(case.phases.split())
                return
            assert len(action.exit_codes) == 2, said


def test_a_new_strategy_is_one_class_and_one_line(sim, monkeypatch):
    class Rehearsed(Strategy):
        phases = (Phase.START, Phase.ROLL, Phase.GATE, Phase.OVERLAP, Phase.SWITCH, Phase.SHED)
        runs_beside_live = keeps_live_whole = True

        async def advance(self, run):
            await run.candidate.wait()
            run.report.phase(Phase.ROLL, "rehearsed")

    monkeypatch.setitem(strategies.STRATEGIES, "rehearsed", Rehearsed())
    action = sim.helm.upgrade(image="v2", rollout={"strategy": "rehearsed"})
    assert (action.ok, sim.serving()) == (True, {"v2"})
    assert "roll    rehearsed" in action.log
