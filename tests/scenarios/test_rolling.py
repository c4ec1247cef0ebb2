"""rollout.strategy=rolling and autoscaled groups, on the simulation."""

import re

import pytest

from tests.simulation.calls import api_error, crash
from tests.simulation.chart import extension, serving

ONE_GPU = {"ray_actor_options": {"num_gpus": 1}}


def fleet(replicas=3, model=None, **rollout):
    serve = serving(num_replicas=replicas, **ONE_GPU, **(model or {}))
    return {"serve": serve, "workers": replicas, "gpus": True, "rollout": {"strategy": "rolling", **rollout}}


def autoscaled(**rollout):
    serve = serving(autoscaling_config={"min_replicas": 1, "max_replicas": 4}, **ONE_GPU)
    return {"serve": serve, "gpus": True, "limits": (0, 4), "rollout": rollout}


def install(sim, gpus, values):
    """Returns a list that gets, at every later call, the number of replicas behind the Service."""
    sim.controllers.gpus, seen = gpus, []
    assert sim.helm.install(**values).ok
    sim.run_for(5)
    sim.wire.interceptors.append(lambda call, after: seen.append(sim.replicas_serving()))
    return seen


@pytest.mark.parametrize(
    ("pace", "gpus", "fewest"),
    [({}, 4, 3), ({"maxUnavailable": 1}, 3, 2), ({"maxSurge": 2}, 5, 3), ({"maxSurge": 0, "maxUnavailable": 2}, 3, 1)],
)
def test_a_roll_stays_within_its_gpus_and_its_capacity(empty, pace, gpus, fewest):
    seen = install(empty, gpus, fleet())
    upgrade = empty.helm.upgrade(image="v2", **fleet(**pace))
    assert upgrade.ok, upgrade.log
    assert f"extra GPUs: blueGreen 3, rolling {gpus - 3}, recreate 0" in upgrade.log
    assert (empty.controllers.peak_gpus, min(seen), empty.serving()) == (gpus, fewest, {"v2"})
    empty.settle()
    assert empty.generations == {empty.live}


@pytest.mark.parametrize("router", ["istio", "httpRoute"])
def test_weights_follow_capacity(empty, router):
    install(empty, 4, {**fleet(), "routers": (router,)})
    assert empty.helm.upgrade(image="v2", routers=(router,), **fleet()).ok
    weights = [split.get("v2", 0) for split in empty.gateway.splits if None not in split]
    assert weights == [0, 25, 33, 50, 67, 75, 100]


def test_a_candidate_that_answers_with_errors_is_walked_back(empty):
    values = {**fleet(), "routers": ("istio",)}
    install(empty, 4, values)
    empty.gateway.busy, empty.gateway.error_rates = True, {"v2": 0.5}
    upgrade = empty.helm.upgrade(image="v2", **values)
    assert not upgrade.ok
    assert "maxErrorRate" in upgrade.log
    assert (empty.gateway.images(), empty.replicas_serving()) == ({"v1": 100}, 3)


@pytest.mark.parametrize(("pace", "gpus", "fewest"), [({}, 4, 3), ({"maxUnavailable": 1}, 3, 2)])
def test_a_failure_at_the_end_walks_all_the_way_back(empty, pace, gpus, fewest):
    seen = install(empty, gpus, fleet())
    late = extension("before_switch", "raise Veto('too late')")
    assert not empty.helm.upgrade(image="v2", extensions=late, **fleet(**pace)).ok
    assert (empty.controllers.peak_gpus, min(seen)) == (gpus, fewest)
    assert (empty.serving(), empty.replicas_serving()) == ({"v1"}, 3)


def test_a_roll_that_is_killed_after_its_moves_resumes(empty):
    seen, writes = install(empty, 4, fleet()), []

    def kill(call, after):
        if after and call.command == "cutover" and call.kind == "Deployment" and call.verb == "patch":
            writes.append(call)
            if len(writes) in (1, 2, 4, 5):
                crash()

    empty.wire.interceptors.append(kill)
    upgrade = empty.helm.upgrade(image="v2", **fleet())
    assert upgrade.exit_codes == [137] * 4 + [0]
    assert (empty.controllers.peak_gpus, min(seen), empty.serving()) == (4, 3, {"v2"})


def test_blue_green_that_cannot_fit_names_rolling(empty):
    install(empty, 4, fleet())
    upgrade = empty.helm.upgrade(image="v2", **fleet(strategy="blueGreen"))
    assert "Free 2 GPUs, or set rollout.strategy=rolling" in upgrade.log
    assert not upgrade.ok


def test_a_roll_with_no_gpu_to_spare_says_how_to_go_on(empty):
    seen = install(empty, 3, fleet())
    upgrade = empty.helm.upgrade(image="v2", **fleet())
    assert "rollout.maxUnavailable=1" in upgrade.log
    assert (upgrade.ok, min(seen)) == (False, 3)


@pytest.mark.parametrize("rollout", [{"maxUnavailable": 1}, {"strategy": "recreate"}])
def test_no_gpu_is_given_up_before_the_image_is_there(empty, rollout):
    seen = install(empty, 3, fleet())
    upgrade = empty.helm.upgrade(image="missing", **fleet(**rollout))
    assert "cannot pull the image missing" in upgrade.log
    assert (upgrade.ok, min(seen)) == (False, 3)
    assert empty.api.all("Job", "rayshift/job=pull") == []


def test_a_wait_says_what_it_is_for_and_a_retry_resumes_a_kept_candidate(empty):
    install(empty, 4, fleet())
    empty.controllers.gpus = 3
    slow = fleet(timeout=30, schedulingTimeout=100, keepFailed=600)
    first = empty.helm.upgrade(image="v2", **slow)
    assert re.search(r"for a node \(\d+s so far, \d+s left\)", first.log)
    (kept,) = empty.state.with_role("failed")
    pods = [pod["metadata"]["name"] for pod in empty.pods(kept.name)]
    empty.controllers.gpus = 4
    assert empty.helm.upgrade(image="v2", **fleet(keepFailed=600)).ok
    assert len(pods) == 2
    assert set(pods) < {pod["metadata"]["name"] for pod in empty.pods(empty.live)}


@pytest.mark.parametrize(("strategy", "gpus"), [("blueGreen", 6), ("rolling", 4)])
def test_a_candidate_takes_over_at_lives_present_size(empty, strategy, gpus):
    empty.autoscaler.demand = 3
    seen = install(empty, gpus, autoscaled())
    assert empty.helm.upgrade(image="v2", **autoscaled(strategy=strategy)).ok
    assert (min(seen), empty.controllers.peak_gpus) == (3, gpus)
    empty.autoscaler.demand = 1
    empty.run_for(30)
    assert len(empty.pods(empty.live)) == 2, "the autoscalers should be free again"


def test_a_no_op_upgrade_leaves_an_autoscaled_group_alone(empty):
    install(empty, 4, autoscaled())
    before = empty.pods(empty.live)
    assert "no change" in empty.helm.upgrade(**autoscaled()).log
    assert (len(before), empty.pods(empty.live)) == (3, before)


def test_limits_change_in_place(empty):
    install(empty, 4, autoscaled())
    live = empty.live
    assert "in place (cpu limits)" in empty.helm.upgrade(**{**autoscaled(), "limits": (3, 4)}).log
    empty.run_for(30)
    assert len(empty.pods(live)) == 4


def test_pods_that_hold_no_replica_also_move_within_the_surge(empty):
    values = {**fleet(replicas=1), "workers": 3}
    seen = install(empty, 4, values)
    assert empty.helm.upgrade(image="v2", **values).ok
    assert (empty.controllers.peak_gpus, min(seen), len(empty.pods(empty.live))) == (4, 1, 4)


def test_a_target_capacity_of_the_users_is_refused_by_name(empty):
    install(empty, 4, values := fleet())
    upgrade = empty.helm.upgrade(image="v2", **{**values, "serve": {**values["serve"], "target_capacity": 50}})
    assert "sets Serve's target_capacity itself" in upgrade.log
    assert (upgrade.ok, empty.replicas_serving()) == (False, 3)


@pytest.mark.parametrize(("status", "image"), [(403, "v1"), (500, "v2")])
def test_a_switch_that_fails_after_a_roll_never_sends_all_traffic_to_the_few_old_pods(empty, status, image):
    seen = install(empty, 4, fleet())
    fault = empty.inject(api_error(status), nth=1, verb="patch", name="demo-head")
    upgrade = empty.helm.upgrade(image="v2", **fleet())
    assert (fault.fired, upgrade.ok, empty.serving(), min(seen)) == (1, image == "v2", {image}, 3), upgrade.log


@pytest.mark.parametrize("strategy", ["blueGreen", "rolling"])
def test_a_few_missed_answers_of_live_are_not_taken_for_no_replicas(empty, strategy):
    seen = install(empty, 4, autoscaled())
    head, upgrade = (
        empty.ray.nodes.head(empty.live),
        empty.helm.upgrade(False, image="v2", **autoscaled(strategy=strategy)),
    )
    head.dashboard_down = True
    empty.run_for(5)
    head.dashboard_down = False
    assert (empty.helm.finish(upgrade).ok, min(seen)) == (True, 2), upgrade.log


def test_a_walk_back_that_is_frozen_past_its_time_still_goes_in_steps(empty):
    seen = install(empty, 4, fleet())
    late = extension("before_switch", "raise Veto('no')")
    upgrade = empty.helm.upgrade(False, image="v2", extensions=late, **fleet())
    empty.run_until(lambda: "walking back" in upgrade.log)
    fault = empty.inject(empty.stall(70), nth=1, verb="patch", kind="Deployment")
    assert (empty.helm.finish(upgrade).ok, fault.fired, min(seen), empty.serving()) == (False, 1, 3, {"v1"})
    assert "at once" not in upgrade.log


def test_a_walk_back_that_is_stuck_gives_live_the_traffic_at_once(empty):
    install(empty, 4, fleet())
    late = extension("before_switch", "raise Veto('no')")
    upgrade = empty.helm.upgrade(False, image="v2", extensions=late, **fleet(schedulingTimeout=500))
    empty.run_until(lambda: "walking back" in upgrade.log)
    empty.controllers.gpus, began = 0, empty.scheduler.now
    empty.run_until(lambda: "at once: out of time" in upgrade.log)
    assert 60 <= empty.scheduler.now - began < 62


@pytest.mark.parametrize(("overlap", "seconds"), [(2, 4), (45, 32.5)])
def test_a_pod_that_is_given_up_outlasts_two_health_checks_and_no_more(empty, overlap, seconds):
    install(empty, 4, fleet(2))
    upgrade = empty.helm.upgrade(False, image="v2", **fleet(2, overlap=overlap, timeout=300))
    workers = [node for node in empty.ray.nodes.of(empty.live) if node.has_replica]
    empty.run_until(lambda: not all(node.has_replica for node in workers))
    began = empty.scheduler.now
    empty.run_until(lambda: any(node.draining for node in workers))
    assert (seconds <= empty.scheduler.now - began < seconds + 1, empty.helm.finish(upgrade).ok) == (True, True)


@pytest.mark.parametrize(("strategy", "gpus"), [("blueGreen", 6), ("rolling", 4)])
def test_a_rollback_from_a_silent_head_takes_its_size_from_the_ready_workers(empty, strategy, gpus):
    empty.autoscaler.demand, values = 3, autoscaled(strategy=strategy, keepPrevious=0, timeout=200)
    seen = install(empty, gpus, values)
    assert empty.helm.upgrade(image="v2", **values).ok
    empty.settle()
    empty.ray.nodes.head(empty.live).dashboard_down = True
    rollback = empty.helm.rollback(1)
    assert (rollback.ok, empty.serving(), min(seen)) == (True, {"v1"}, 3), rollback.log


def test_an_action_with_a_short_timeout_walks_an_earlier_roll_back_at_that_rolls_pace(empty):
    seen = install(empty, 4, fleet())
    first = empty.helm.upgrade(False, image="v2", **fleet(timeout=200))
    empty.run_until(lambda: "75% of the traffic" in first.log)
    empty.api.delete("Job", first.job)
    empty.helm.finish(first)
    empty.controllers.gpus = 3
    second = empty.helm.upgrade(False, image="v3", **fleet(timeout=3, schedulingTimeout=200))
    empty.run_for(90)
    empty.controllers.gpus = 4
    assert (empty.helm.finish(second).ok, empty.serving(), min(seen)) == (False, {"v1"}, 3), second.log


def test_a_roll_waits_for_a_silent_live_head_and_so_can_be_walked_back(empty):
    values = fleet(timeout=200)
    seen = install(empty, 4, values)
    head = empty.ray.nodes.head(empty.live)
    head.dashboard_down = True
    veto = extension("before_switch", "raise Veto('too late')")
    upgrade = empty.helm.upgrade(wait=False, image="v2", extensions=veto, **values)
    empty.run_for(65)
    head.dashboard_down = False
    assert "vetoed by mine" in empty.helm.finish(upgrade).log
    assert ("cannot walk back" in upgrade.log, min(seen)) == (False, 3)


def test_a_clear_failure_does_not_wait_for_the_end_of_a_move(empty):
    values = fleet(overlap=20, timeout=200)
    seen = install(empty, 4, values)
    empty.gateway.busy, empty.gateway.error_rates = True, {"v2": 1}
    upgrade = empty.helm.upgrade(image="v2", **values)
    assert "in the roll, " in upgrade.log
    assert (upgrade.seconds < 20, min(seen)) == (True, 3)


def test_a_resumed_roll_keeps_to_the_replicas_that_it_planned(empty):
    values = autoscaled(strategy="rolling")
    install(empty, 3, values)
    empty.api.delete("Deployment", f"{empty.live}-cpu")  # so that live has more replicas later than at the start
    empty.inject(crash, nth=1, verb="create", kind="PodDisruptionBudget")
    upgrade = empty.helm.upgrade(image="v2", **values)
    assert (upgrade.ok, len(upgrade.exit_codes)) == (True, 2)


@pytest.mark.parametrize(
    ("pace", "moves", "gpus"),
    [({"maxSurge": "25%"}, 4, 15), ({"maxSurge": "0%", "maxUnavailable": "50%"}, 2, 12), ({"maxSurge": 1}, 12, 13)],
)
def test_a_percentage_makes_the_steps_larger(empty, pace, moves, gpus):
    serve = serving(num_replicas=12, ray_actor_options={"num_gpus": 1})
    values = {"serve": serve, "workers": 12, "gpus": True, "rollout": {"strategy": "rolling", "timeout": 280, **pace}}
    assert empty.helm.install(**values).ok
    upgrade = empty.helm.upgrade(image="v2", **values)
    sizes = {line.split(" has ")[1].split()[0] for line in upgrade.lines if " roll " in line and " has " in line}
    assert (upgrade.ok, len(sizes - {"0"}), empty.controllers.peak_gpus) == (True, moves, gpus)
