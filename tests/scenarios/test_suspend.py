"""`suspend` on the simulation."""

import copy
import itertools

from rayshift_hooks.conventions import GENERATION
from tests.simulation.calls import crash
from tests.simulation.chart import VETO
from tests.simulation.system import Simulation

SUSPENDED = {"more": {"suspend": True}}


def test_it_waits_for_requests_and_a_rollback_serves_again_with_the_same_token(sim):
    token, head = sim.api.get("Secret", "demo-auth"), sim.ray.nodes.head(sim.live)
    head.in_flight = 1
    action = sim.helm.upgrade(wait=False, **SUSPENDED)
    sim.run_for(20)
    assert (action.ok, head.shedding, sim.serving(), head.retired) == (None, True, set(), False)
    head.in_flight = 0
    assert (sim.helm.finish(action).ok, sim.api.all("Pod", GENERATION)) == (True, [])
    sim.settle()
    assert (sim.generations, sim.helm.test().ok) == (set(), True)
    assert sim.helm.rollback(1).ok
    assert (sim.serving(), sim.api.get("Secret", "demo-auth")) == ({"v1"}, token)


def test_a_drain_that_outlasts_the_timeout_goes_on_and_fails_nothing(sim):
    head = sim.ray.nodes.head(sim.live)
    head.in_flight = 1
    action = sim.helm.upgrade(rollout={"timeout": 10}, **SUSPENDED)
    assert (action.ok, "the drain goes on after Helm returns" in action.log, head.retired) == (True, True, False)


def test_a_held_candidate_goes_too(sim):
    assert sim.helm.upgrade(image="v2", rollout={"weight": 0}).ok
    assert sim.helm.upgrade(**SUSPENDED).ok
    sim.settle()
    assert (sim.generations, sim.roles) == (set(), {})


def test_a_version_that_fails_on_resuming_leaves_no_pod(sim):
    assert sim.helm.upgrade(**SUSPENDED).ok
    assert not sim.helm.upgrade(extensions=VETO).ok
    sim.settle()
    assert (sim.generations, sim.serving()) == (set(), set())


def test_a_crash_at_any_write_still_frees_every_pod():
    with Simulation() as sim:
        assert sim.helm.install().ok
        sim.settle()
    for nth in itertools.count(1):
        with copy.deepcopy(sim) as twin:
            fault = twin.inject(crash, nth=nth, after=True, command="cutover", writes=True)
            action = twin.helm.upgrade(**SUSPENDED)
            twin.settle()
            assert (action.ok, twin.generations) == (True, set()), action.log
        if not fault.fired:
            break
    assert nth > 8
