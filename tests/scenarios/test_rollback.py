"""Rollbacks, and the standby that makes them fast."""

import random

import pytest

from tests.scenarios.generations import assert_only
from tests.simulation.calls import api_error


def test_rollback_takes_the_warm_standby_back(sim):
    old, head = sim.live, sim.ray.nodes.head(sim.live)
    assert sim.helm.upgrade(image="v2").ok
    assert sim.helm.rollback(1).ok
    assert_only(sim, "v1")
    assert (sim.live, sim.ray.nodes.head(old)) == (old, head)


def test_rollback_starts_anew_when_the_retire_job_marks_the_standby_first(sim):
    old = sim.live
    assert sim.helm.upgrade(image="v2").ok
    sim.inject(sim.stall(12), command="rollback", verb="update", name="demo-state", nth=1)
    rollback = sim.helm.rollback(1)
    assert rollback.ok
    assert "reuse the standby" in rollback.log
    assert_only(sim, "v1")
    assert sim.live != old


def test_retire_job_lets_go_when_the_rollback_marks_the_standby_first(sim):
    old = sim.live
    assert sim.helm.upgrade(image="v2").ok
    marking = sim.inject(sim.stall(10), command="retire", verb="update", name="demo-state", nth=1)
    sim.run_until(lambda: marking.fired)
    assert sim.helm.rollback(1).ok
    assert_only(sim, "v1")
    assert sim.live == old


@pytest.mark.parametrize("seed", range(8))
def test_rollback_ends_right_however_it_interleaves_with_the_retire_job(sim, seed):
    assert sim.helm.upgrade(image="v2", rollout={"keepPrevious": 2}).ok
    sim.scheduler.choose = random.Random(seed).choice
    sim.run_for(seed / 4)
    assert sim.helm.rollback(1).ok
    sim.scheduler.choose = None
    assert_only(sim, "v1")


def test_standby_retires_when_a_new_generation_starts(sim):
    first, rollout = sim.live, {"keepPrevious": 600}
    assert sim.helm.upgrade(image="v2", rollout=rollout).ok
    assert sim.helm.upgrade(image="v3", rollout=rollout).ok
    sim.run_until(lambda: first not in sim.generations, limit=15)
    assert sorted(sim.roles.values()) == ["live", "standby"]


def test_no_op_upgrade_of_a_broken_live_fails_and_the_rollback_after_it_does_not(sim):
    sim.ray.nodes.head(sim.live).dashboard_down = True
    assert not sim.helm.upgrade(rollout={"timeout": 5}).ok
    rollback = sim.helm.rollback(1)
    assert rollback.ok
    assert "nothing to roll back" in rollback.log


def test_no_op_rollback_passes_when_its_repair_is_refused(sim):
    sim.api.delete("Deployment", f"{sim.live}-cpu")
    sim.inject(api_error(403), verb="create", kind="Deployment")
    assert not sim.helm.upgrade().ok
    assert sim.helm.rollback(1).ok
