"""Previews, weights and steps: a candidate gets the share asked for, and loses it first of all when it fails."""

import itertools
import json

import pytest

from tests.simulation.calls import api_error, crash
from tests.simulation.chart import extension
from tests.simulation.system import Simulation

ISTIO = ("istio",)
STEPS = [{"weight": 10, "pause": 5}, {"weight": 50, "pause": 5}]
ALL_V1, ALL_V2 = {"v1": 100}, {"v2": 100}


def start(sim):
    assert sim.helm.install(routers=ISTIO).ok
    sim.gateway.busy = True
    sim.gateway.splits = [ALL_V1]
    return sim


@pytest.fixture
def mesh(empty):
    return start(empty)


@pytest.fixture
def held(mesh):
    """v2 is held at 20%, by revision 2."""
    assert roll(mesh, weight=20).ok
    return mesh


def roll(sim, image="v2", extensions=None, wait=True, **rollout):
    return sim.helm.upgrade(wait, image=image, routers=ISTIO, rollout=rollout, extensions=extensions or {})


def split(weight):
    return {"v1": 100 - weight, "v2": weight}


def candidate(sim):
    return sim.state.with_role("candidate")[0].name


def hold_in_state(sim):
    return json.loads(sim.api.get("ConfigMap", "demo-state")["data"]["state.json"])["held"]


def pods(sim):
    return {pod["metadata"]["name"] for pod in sim.api.all("Pod", "rayshift/generation")}


def assert_only(sim, image):
    sim.settle()
    assert sim.gateway.images() == {image: 100}
    assert sim.generations == {sim.live} == {sim.selected("preview")}
    assert (sim.roles, hold_in_state(sim)) == ({sim.live: "live"}, None)


def test_weight_0_holds_a_preview_with_no_router(sim):
    action = sim.helm.upgrade(image="v2", rollout={"weight": 0})
    sim.run_for(60)
    assert action.ok
    assert "HELD at 0%" in action.log
    assert (sim.serving(), sim.selected("preview")) == ({"v1"}, candidate(sim))
    assert hold_in_state(sim) == {"generation": candidate(sim), "weight": 0}
    assert sim.helm.test().ok
    previewed = candidate(sim)
    assert sim.helm.upgrade(image="v2").ok
    assert (sim.live, sim.serving(), hold_in_state(sim)) == (previewed, {"v2"}, None)


def test_errors_in_a_preview_are_not_held_against_it(mesh):
    assert roll(mesh, weight=0).ok
    head = mesh.ray.nodes.head(candidate(mesh))
    head.requests = head.errors = 10
    assert roll(mesh).ok


def test_a_hold_lasts_and_says_so(mesh):
    action = roll(mesh, weight=20)
    mesh.run_for(60)
    assert "HELD at 20%" in action.log
    assert hold_in_state(mesh) == {"generation": candidate(mesh), "weight": 20}
    assert mesh.gateway.splits == [ALL_V1, split(20)]
    assert mesh.selected("head") == mesh.live


def test_changing_the_weight_starts_no_pod_and_takes_no_detour(held):
    before = pods(held)
    for weight in (20, 50, 5, 0, 30, 100):
        assert roll(held, weight=weight).ok
        assert pods(held) == before
    assert held.gateway.splits == [ALL_V1, split(20), split(50), split(5), ALL_V1, split(30), ALL_V2]
    assert_only(held, "v2")


def test_steps_are_walked_in_order_and_end_in_the_switch(mesh):
    told = extension("after_step", "context.log(f'saw {context.weight} {context.requests > 0} {context.errors}')")
    action = roll(mesh, steps=STEPS, extensions=told)
    assert mesh.gateway.splits == [ALL_V1, split(10), split(50), ALL_V2]
    assert [line.partition("saw ")[2] for line in action.lines if "saw " in line] == ["10 True 0", "50 True 0"]
    assert "10% for 5s: 0 errors in " in action.log
    assert_only(mesh, "v2")


def test_steps_stop_at_the_weight_and_go_on_from_there(mesh):
    assert roll(mesh, steps=STEPS, weight=20).ok
    assert mesh.gateway.splits == [ALL_V1, split(10), split(20)]
    assert roll(mesh, steps=STEPS).ok
    assert mesh.gateway.splits[3:] == [split(50), ALL_V2]


def test_a_step_with_no_request_passes_with_a_warning(mesh):
    mesh.gateway.busy = False
    action = roll(mesh, steps=STEPS)
    assert action.ok
    assert "has shown nothing" in action.log


@pytest.mark.parametrize("back", [lambda sim: roll(sim, "v1", weight=20), lambda sim: sim.helm.rollback(1)])
def test_the_old_values_drop_the_candidate_once_it_has_drained(held, back):
    dropped = candidate(held)
    held.ray.nodes.head(dropped).in_flight = 1
    assert back(held).ok
    assert held.gateway.images() == ALL_V1
    held.run_for(20)
    assert len(held.ray.nodes.of(dropped)) == 2
    held.ray.nodes.head(dropped).in_flight = 0
    assert_only(held, "v1")


def test_a_candidate_that_answers_500_is_sent_back_before_its_pause_ends(mesh):
    mesh.gateway.error_rates["v2"] = 1
    action = roll(mesh, steps=[{"weight": 10, "pause": 40}])
    assert not action.ok
    assert "above rollout.maxErrorRate" in action.log
    assert action.seconds < 20
    assert mesh.gateway.splits == [ALL_V1, split(10), ALL_V1]
    assert_only(mesh, "v1")


@pytest.mark.parametrize(("limit", "ok"), [(0.09, False), (0.1, True)])
def test_the_error_rate_may_reach_the_limit_and_not_pass_it(mesh, limit, ok):
    mesh.gateway.error_rates["v2"] = 0.1
    assert roll(mesh, steps=STEPS, maxErrorRate=limit).ok is ok


def test_lives_errors_are_not_the_candidates(mesh):
    mesh.gateway.error_rates["v1"] = 1
    assert roll(mesh, steps=STEPS).ok


@pytest.mark.parametrize("weight", [50, 100])
def test_errors_while_held_fail_the_next_raise(held, weight):
    held.gateway.error_rates["v2"] = 0.5
    held.run_for(5)
    action = roll(held, weight=weight)
    assert not action.ok
    assert "at 20%" in action.log
    assert held.gateway.splits == [ALL_V1, split(20), ALL_V1]
    assert_only(held, "v1")


@pytest.mark.parametrize("pause", [5, 40])
def test_a_candidate_that_dies_in_a_pause_never_goes_live(mesh, pause):
    action = roll(mesh, wait=False, steps=[{"weight": 10, "pause": pause}])
    mesh.run_until(lambda: mesh.gateway.images() == split(10))
    mesh.run_for(2)
    for node in mesh.ray.nodes.of(candidate(mesh)):
        node.silent = True
    assert not mesh.helm.finish(action).ok
    assert mesh.gateway.splits == [ALL_V1, split(10), ALL_V1]
    assert_only(mesh, "v1")


def test_a_candidate_that_recovers_just_after_its_pause_goes_on(mesh):
    action = roll(mesh, wait=False, steps=[{"weight": 10, "pause": 5}])
    mesh.run_until(lambda: mesh.gateway.images() == split(10))
    head = mesh.ray.nodes.head(candidate(mesh))
    head.silent = True
    mesh.run_for(8)
    assert mesh.gateway.images() == split(10)
    head.silent = False
    assert mesh.helm.finish(action).ok


def test_a_veto_sends_traffic_back_before_the_failed_hooks_run(mesh):
    source = extension("after_step", "raise Veto('too slow')")["mine.py"]
    source += "@hook('failed')\ndef tell(context):\n    context.log('told')\n"
    when_told = []

    def watch(call, after):
        if call.command == "cutover" and not any("told" in line for line in action.lines):
            when_told[:] = [mesh.gateway.images()]

    action = roll(mesh, wait=False, steps=STEPS, extensions={"mine.py": source})
    mesh.wire.interceptors.append(watch)
    assert not mesh.helm.finish(action).ok
    assert "vetoed by mine: too slow" in action.log
    assert when_told == [ALL_V1]
    assert mesh.gateway.splits == [ALL_V1, split(10), ALL_V1]
    assert_only(mesh, "v1")


def test_pauses_longer_than_the_timeout_send_traffic_back(mesh):
    action = roll(mesh, steps=[{"weight": 10, "pause": 100}], timeout=20)
    assert "out of time" in action.log
    assert_only(mesh, "v1")


def test_a_first_install_goes_live_whatever_the_weight(empty):
    assert empty.helm.install(routers=ISTIO, rollout={"weight": 20, "steps": STEPS}).ok
    assert_only(empty, "v1")


@pytest.mark.parametrize("standby_is_gone", [False, True])
def test_going_back_to_what_was_live_goes_all_the_way(mesh, standby_is_gone):
    assert roll(mesh).ok
    if standby_is_gone:
        mesh.settle()
    assert roll(mesh, "v1", weight=20, steps=STEPS).ok
    assert mesh.gateway.splits == [ALL_V1, ALL_V2, ALL_V1]


@pytest.mark.parametrize("keep_failed", [0, 20])
def test_atomics_rollback_does_not_bring_back_what_was_just_sent_away(held, keep_failed):
    veto = extension("after_step", "raise Veto('no')")
    assert not roll(held, weight=50, extensions=veto, keepFailed=keep_failed).ok
    assert held.helm.rollback(2).ok
    assert held.gateway.splits == [ALL_V1, split(20), ALL_V1]
    assert_only(held, "v1")


def test_a_rollback_to_a_lower_hold_lowers_the_weight(held):
    assert roll(held, weight=50).ok
    assert held.helm.rollback(2).ok
    assert held.gateway.images() == split(20)


def test_another_version_replaces_the_held_one_and_starts_from_nothing(held):
    first = candidate(held)
    assert roll(held, "v3", weight=20).ok
    assert held.gateway.splits == [ALL_V1, split(20), ALL_V1, {"v1": 80, "v3": 20}]
    held.settle()
    assert held.generations == {held.live, candidate(held)} != {held.live, first}


def _steps(sim):
    return lambda: roll(sim, steps=[{"weight": 10, "pause": 1}], weight=20, keepPrevious=0), True, split(20)


def _promotion(sim):
    assert roll(sim, weight=20).ok
    return lambda: roll(sim, keepPrevious=0), True, ALL_V2


def _drop(sim):
    assert roll(sim, weight=20).ok
    return lambda: roll(sim, "v1"), True, ALL_V1


def _errors_while_held(sim):
    assert roll(sim, weight=20).ok
    sim.gateway.error_rates["v2"] = 1
    sim.run_for(2)
    return lambda: roll(sim), False, ALL_V1


@pytest.mark.parametrize(
    "scene", [pytest.param(_steps, marks=pytest.mark.matrix), _promotion, _drop, _errors_while_held]
)
def test_a_crash_after_any_write_changes_no_outcome(scene):
    for nth in itertools.count(1):
        with Simulation() as sim:
            act, ok, images = scene(start(sim))
            writes = itertools.count(1)

            def crash_once(call, after, writes=writes, nth=nth):
                counts = after and call.writes and call.command == "cutover" and call.kind not in ("Event", "Lease")
                if counts and next(writes) == nth:
                    crash()

            sim.wire.interceptors.append(crash_once)
            action = act()
            sim.settle()
            assert (action.ok, sim.gateway.images()) == (ok, images), f"write {nth}:\n{action.log}"
            assert len(sim.generations) == len(images), f"write {nth}:\n{action.log}"
            if next(writes) <= nth:
                assert nth > 5
                return


def test_a_dropped_candidate_retires_though_the_write_that_drops_it_is_sent_twice(sim):
    assert sim.helm.upgrade(image="v2", rollout={"weight": 0}).ok
    fault = sim.inject(api_error(409), nth=1, after=True, verb="update", name="demo-state")
    assert sim.helm.rollback(1).ok
    sim.settle()
    assert (fault.fired, sim.generations, sim.selected("preview")) == (1, {sim.live}, sim.live)
