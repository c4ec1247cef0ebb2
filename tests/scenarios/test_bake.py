"""The bake: a version that fails or slows on real requests loses them, fails Helm, and leaves the old one serving."""

import copy
import itertools

import pytest

from tests.simulation.calls import crash
from tests.simulation.chart import serving
from tests.simulation.system import Simulation

BAKE = {"bake": 15, "maxLatencyRatio": 2}
GPUS = {"serve": serving(num_replicas=2, ray_actor_options={"num_gpus": 1}), "workers": 2, "gpus": True}


def start(sim, **values):
    assert sim.helm.install(**values).ok
    sim.gateway.busy = True
    sim.run_for(3)
    return sim


@pytest.fixture
def busy(empty):
    return start(empty)


def upgrade(sim, wait=True, timeout=300, values=None, **rollout):
    return sim.helm.upgrade(wait, timeout, **{"image": "v2", **(values or {})}, rollout={**BAKE, **rollout})


def in_the_bake(sim, **options):
    action = upgrade(sim, wait=False, **options)
    sim.run_until(lambda: sim.serving() == {"v2"})
    return action


def assert_back_on_v1(sim):
    assert sim.serving() == {"v1"}
    sim.settle()
    assert (sim.serving(), sim.generations, sim.state.history) == ({"v1"}, {sim.live}, [])
    assert not any(node.shedding for node in sim.ray.nodes.of(sim.live))


def test_a_good_version_has_all_requests_for_the_bake_and_the_old_one_stands_ready(busy):
    old, action = busy.live, in_the_bake(busy, keepPrevious=0)
    busy.run_for(13)
    assert action.ok is None
    assert (busy.live, busy.selected("head")) == (old, old)
    assert [node.shedding for node in busy.ray.nodes.of(old)] == [True, True]
    assert busy.helm.finish(action).ok
    assert "passed, with 0 errors in 1500 requests, p95 108 ms" in action.log
    assert "warning" not in action.log
    busy.settle()
    assert (busy.serving(), busy.generations) == ({"v2"}, {busy.selected("head")})


@pytest.mark.parametrize("rate", [1, 10, 1000])
def test_a_version_that_fails_every_request_is_out_within_5_seconds(busy, rate):
    busy.gateway.requests_a_second, busy.gateway.error_rates["v2"] = rate, 1
    old, action = busy.live, in_the_bake(busy)
    busy.run_for(5)
    assert busy.serving() == {"v1"}
    assert not busy.helm.finish(action).ok
    assert "above rollout.maxErrorRate (1%) in app (HTTP), with " in action.log
    assert f"(100.0%). {old} had 0 errors in " in action.log
    assert_back_on_v1(busy)


def test_a_version_that_is_five_times_slower_is_sent_back(busy):
    busy.gateway.seconds["v2"] = 0.5
    action = upgrade(busy)
    assert "above rollout.maxLatencyRatio (2)" in action.log
    assert "p95 512 ms" in action.log
    assert_back_on_v1(busy)
    assert upgrade(busy, maxLatencyRatio=0).ok


@pytest.mark.parametrize(("new", "ok"), [(0.02, True), (0.1, False)])
def test_an_application_that_always_fails_2_percent_is_judged_against_that(empty, new, ok):
    empty.gateway.error_rates = {"v1": 0.02, "v2": new}
    start(empty).run_for(5)
    assert upgrade(empty).ok is ok


def test_an_outage_that_began_before_the_bake_is_not_blamed_on_the_new_version(busy):
    busy.run_for(100)
    busy.gateway.error_rates = {"v1": 0.5, "v2": 0.5}
    assert upgrade(busy).ok


def test_the_time_counts_from_when_the_traffic_has_moved(busy):
    busy.gateway.error_rates["v2"] = 1
    busy.inject(busy.stall(16), nth=1, command="cutover", verb="patch", name="demo-serve")
    assert "above rollout.maxErrorRate" in upgrade(busy).log


def test_no_traffic_is_said(sim):
    action = upgrade(sim)
    assert action.ok
    assert "in the bake, so that has shown nothing" in action.log


def test_the_rollback_of_atomic_is_not_baked_and_the_next_try_is(busy):
    busy.gateway.error_rates["v2"] = 1
    assert not upgrade(busy).ok
    assert busy.helm.rollback(1).ok
    assert not upgrade(busy).ok
    assert_back_on_v1(busy)


def test_an_install_a_no_op_and_a_rollback_have_no_bake(empty):
    actions = [empty.helm.install(rollout=BAKE), upgrade(empty, values={"image": "v1"})]
    assert upgrade(empty).ok
    actions.append(empty.helm.rollback(2))
    assert [(each.ok, "bake" in each.log) for each in actions] == [(True, False)] * 3


def test_behind_a_balancer_judging_starts_in_the_overlap(busy):
    busy.balancer.follow(registration=5, lag=1)
    busy.gateway.error_rates["v2"] = 1
    action = upgrade(busy, overlap=10)
    assert "in the overlap, " in action.log
    assert action.seconds < 10
    assert_back_on_v1(busy)
    assert busy.balancer.failures == []


def test_behind_a_balancer_the_way_back_overlaps_too(busy):
    busy.balancer.follow(registration=5, lag=1)
    action = in_the_bake(busy, overlap=10)
    busy.run_for(3)
    busy.gateway.error_rates["v2"] = 1
    assert not busy.helm.finish(action).ok
    assert action.log.count("both answer for 10s") == 2
    assert_back_on_v1(busy)
    assert busy.balancer.failures == []


@pytest.mark.parametrize(("rollout", "pods"), [({"bake": 30, "overlap": 15}, 0), ({"bake": 59.5}, 1)])
def test_a_bake_that_cannot_fit_fails_before_any_traffic_moves(busy, rollout, pods):
    action = upgrade(busy, **rollout)
    assert "a shorter rollout.bake" in action.log
    assert (action.log.count(" start "), "answers all" in action.log) == (pods, False)
    assert_back_on_v1(busy)


def test_helms_timeout_in_the_bake_sends_traffic_back(busy):
    assert not upgrade(busy, timeout=8).ok
    busy.settle()
    assert_back_on_v1(busy)


def test_the_next_action_ends_a_bake_whose_job_was_deleted(busy):
    busy.balancer.follow(registration=2, lag=1)
    action = in_the_bake(busy, overlap=4)
    busy.api.delete("Job", action.job)
    assert not busy.helm.finish(action).ok
    assert busy.helm.upgrade(rollout={"overlap": 4}).ok
    assert_back_on_v1(busy)
    assert busy.balancer.failures == []


def test_the_old_version_keeps_its_replicas_until_the_bake_is_over(empty):
    values = {"serve": serving(autoscaling_config={"min_replicas": 1, "max_replicas": 5})}
    head = start(empty, **values).ray.nodes.head(empty.live)
    head.demand["Model"] = 4
    action = in_the_bake(empty, values=values)
    head.demand["Model"] = 0
    empty.run_for(1)
    assert empty.ray.serve.report(head)["applications"]["app"]["deployments"]["Model"]["target_num_replicas"] == 4
    empty.gateway.error_rates["v2"] = 1
    assert not empty.helm.finish(action).ok
    assert [empty.model()["autoscaling_config"][key] for key in ("min_replicas", "initial_replicas")] == [1, 4]


@pytest.mark.parametrize(("strategy", "values"), [("rolling", GPUS), ("recreate", {})])
@pytest.mark.parametrize("is_good", [True, False])
def test_other_strategies_bake_at_their_end(empty, strategy, values, is_good):
    action = upgrade(start(empty, **values), wait=False, values=values, strategy=strategy)
    empty.run_until(lambda: "answers all" in action.log)
    empty.gateway.error_rates["v2"] = 0 if is_good else 1
    assert empty.helm.finish(action).ok is is_good
    empty.settle()
    assert (empty.serving(), empty.generations) == ({"v2" if is_good else "v1"}, {empty.live})


def test_a_change_in_place_is_judged_against_the_time_before_it(empty):
    start(empty, serve=serving(user_config={"a": 1}))
    action = upgrade(empty, wait=False, values={"image": "v1", "serve": serving(user_config={"a": 2})})
    empty.run_until(lambda: "answers all" in action.log)
    empty.gateway.error_rates["v1"] = 0.5
    assert not empty.helm.finish(action).ok
    assert "Before the change it had 0 errors" in action.log
    assert empty.model()["user_config"] == {"a": 1}


@pytest.mark.parametrize("error_rate", [0, 1])
def test_a_crash_after_any_write_changes_no_verdict(error_rate):
    with Simulation() as installed:
        start(installed).gateway.error_rates["v2"] = error_rate
    for nth in itertools.count(1):
        with copy.deepcopy(installed) as sim:
            writes = itertools.count(1)

            def crash_once(call, after, writes=writes, nth=nth):
                if after and call.writes and call.command == "cutover" and next(writes) == nth:
                    crash()

            sim.wire.interceptors.append(crash_once)
            action = upgrade(sim, bake=4, keepPrevious=0)
            sim.settle()
            said = f"write {nth}:\n{action.log}"
            assert (action.ok, sim.serving()) == (not error_rate, {"v1" if error_rate else "v2"}), said
            assert [node.shedding for node in sim.ray.nodes.values()] == [False, False], said
            if next(writes) <= nth:
                assert nth > 20
                return
