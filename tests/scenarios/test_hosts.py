"""Replicas of two hosts with a GPU each, on the simulation."""

import copy
from collections import Counter

import pytest

from rayshift_hooks.conventions import GROUP, HOST_OF, label_of, name_of
from rayshift_node.contract import REPLICA_INDEX_LABEL
from tests.scenarios.test_rolling import install
from tests.simulation.calls import crash
from tests.simulation.chart import VETO, extension, serving
from tests.simulation.system import Simulation

SPLIT = {"ray_actor_options": {"num_gpus": 1}, "placement_group_bundles": [{"GPU": 1}, {"GPU": 1}]}


def fleet(replicas=3, **rollout):
    serve = serving(num_replicas=replicas, **SPLIT)
    return {
        "serve": serve,
        "workers": replicas,
        "hosts": 2,
        "gpus": True,
        "rollout": {"strategy": "rolling", **rollout},
    }


def hosts_by_replica(sim):
    return Counter(label_of(pod, REPLICA_INDEX_LABEL) for pod in sim.pods(sim.live) if label_of(pod, GROUP) == "cpu")


@pytest.mark.parametrize(
    ("pace", "gpus", "fewest"), [({}, 8, 3), ({"maxUnavailable": 1}, 6, 2), ({"maxSurge": "50%"}, 10, 3)]
)
def test_a_roll_and_its_plan_count_in_replicas(empty, pace, gpus, fewest):
    seen = install(empty, gpus, fleet())
    upgrade = empty.helm.upgrade(image="v2", **fleet(**pace))
    assert upgrade.ok, upgrade.log
    assert f"extra GPUs: blueGreen 6, rolling {gpus - 6}, recreate 0" in upgrade.log
    assert (empty.controllers.peak_gpus, min(seen), empty.serving()) == (gpus, fewest, {"v2"})
    empty.settle()
    assert (empty.generations, sorted(hosts_by_replica(empty).values())) == ({empty.live}, [2, 2, 2])
    assert empty.api.get("PodDisruptionBudget", empty.live)["spec"]["minAvailable"] == 6


@pytest.mark.parametrize("extensions", [{}, VETO, extension("before_switch", "raise Veto('late')")], ids=range(3))
def test_a_crash_at_any_write_to_a_host_leaves_no_half_replica(extensions):
    with Simulation() as installed:
        installed.controllers.gpus = 6
        assert installed.helm.install(**fleet(2)).ok
        installed.settle()
    for nth in range(1, 100):
        with copy.deepcopy(installed) as sim:
            fault = sim.inject(crash, nth=nth, after=True, command="cutover", kind="Deployment", verb="patch")
            upgrade = sim.helm.upgrade(image="v2", extensions=extensions, **fleet(2))
            sim.settle()
            assert (upgrade.ok, sim.serving()) == ((False, {"v1"}) if extensions else (True, {"v2"})), upgrade.log
            assert (sorted(hosts_by_replica(sim).values()), sim.replicas_serving()) == ([2, 2], 2)
            assert sim.controllers.peak_gpus == 6
        if not fault.fired:
            break
    assert 2 < nth < 99


def test_a_resize_is_in_place_and_stops_the_replica_that_serve_has_emptied(empty):
    install(empty, 8, fleet())
    live, kept = empty.live, {node.replica for node in empty.ray.serve.replicas(empty.live)[1:]}
    assert "in place (cpu 3 to 2, serve.config)" in empty.helm.upgrade(**fleet(2)).log
    empty.settle()
    assert {node.replica for node in empty.ray.nodes.of(live)} == {"", *kept}
    assert empty.helm.upgrade(**fleet(4)).ok
    assert (empty.live, hosts_by_replica(empty)) == (live, dict.fromkeys("0123", 2))


def test_a_quota_is_judged_by_pods(empty):
    install(empty, 8, fleet())
    status = {"hard": {"requests.cpu": "5"}, "used": {}}
    empty.api.create({"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {}, "status": status})
    assert "leaves 5 of requests.cpu, and the new generation needs 6" in empty.helm.upgrade(image="v2", **fleet()).log


@pytest.mark.parametrize("watch", [False, True])
def test_a_deleted_host_comes_back(empty, watch):
    install(empty, 6, {**fleet(), "watch": watch})
    live = empty.live
    empty.api.delete("Deployment", f"{live}-cpu--1-0")
    if not watch:
        assert not empty.helm.test().ok
        assert empty.helm.upgrade(**fleet()).ok
    empty.run_for(20)
    assert (empty.live, hosts_by_replica(empty), empty.replicas_serving()) == (live, dict.fromkeys("012", 2), 3)


def test_an_edit_of_any_host_is_named_and_takes_a_new_generation(empty):
    install(empty, 12, fleet())
    item = empty.api.get("Deployment", f"{empty.live}-cpu--2-1")
    item["spec"]["template"]["spec"]["containers"][0]["image"] = "hotfix"
    empty.api.update(item)
    assert f"new generation (the Deployment {name_of(item)} was edited)" in empty.helm.upgrade(**fleet()).log


def test_the_autoscaler_may_scale_every_host_up_to_a_limit_that_rises_in_place(empty):
    empty.autoscaler.reconcile = lambda: None
    values = {**fleet(1), "limits": (1, 2)}
    install(empty, 6, values)
    live = empty.live
    assert empty.helm.upgrade(**{**values, "limits": (1, 3)}).ok
    hosts = {name_of(item): item["spec"]["replicas"] for item in empty.api.all("Deployment", HOST_OF)}
    rules = [rule for role in empty.api.all("Role") for rule in role["rules"] if rule["verbs"] == ["patch"]]
    assert {name for rule in rules for name in rule["resourceNames"]} == hosts.keys()
    group = empty.ray.nodes.head(live).autoscaling["available_node_types"]["cpu"]
    assert (empty.live, len(hosts), sum(hosts.values()), group["max_workers"]) == (live, 6, 2, 6)
    assert group["node_config"]["idleSeconds"] < 60 < 10**6 < group["idle_timeout_s"]
