"""At the switch, the candidate can carry what live carries then. Not knowing is never taken for zero."""

import pytest

from tests.simulation.chart import serving

SCALING = {"min_replicas": 1, "max_replicas": 10}


def config(import_path="main:app", application="app", deployment="Model"):
    found = serving(import_path, autoscaling_config=SCALING, name=deployment)
    found["applications"][0]["name"] = application
    return found


def replicas_at_the_switch(sim, upgrade):
    found = []

    def count():
        (application,) = sim.ray.serve.report(sim.ray.nodes.head(sim.live))["applications"].values()
        found.append(sum(len(each["replicas"]) for each in application["deployments"].values()))

    sim.inject(count, verb="patch", name="demo-serve")
    assert sim.helm.finish(upgrade).ok, upgrade.log
    return found


@pytest.fixture
def head(empty):
    assert empty.helm.install(serve=config()).ok
    return empty.ray.nodes.head(empty.live)


def test_traffic_that_rises_while_the_model_loads_is_carried(empty, head):
    upgrade = empty.helm.upgrade(wait=False, serve=config("slow:app"), rollout={"timeout": 100})
    empty.run_for(10)
    head.demand["Model"] = 7
    assert replicas_at_the_switch(empty, upgrade) == [7]


def test_traffic_that_rises_after_the_gate_is_carried(empty, head):
    empty.inject(lambda: head.demand.update(Model=7), verb="create", kind="PodDisruptionBudget")
    assert replicas_at_the_switch(empty, empty.helm.upgrade(wait=False, image="v2", serve=config())) == [7]


@pytest.mark.parametrize("renamed", [{"application": "shop"}, {"deployment": "Ranker"}])
@pytest.mark.parametrize("strategy", ["blueGreen", "recreate"])
def test_the_load_follows_the_route_to_a_new_name(empty, head, renamed, strategy):
    head.demand["Model"] = 6
    upgrade = empty.helm.upgrade(wait=False, serve=config(**renamed), rollout={"strategy": strategy})
    assert replicas_at_the_switch(empty, upgrade) == [6]


def test_a_live_head_that_never_answers_fails_the_upgrade_with_a_way_out(empty, head):
    head.demand["Model"], head.dashboard_down = 10, True
    rollout = {"timeout": 200}
    upgrade = empty.helm.upgrade(image="v2", serve=config(), rollout=rollout)
    assert (upgrade.ok, empty.serving(), "set rollout.minCapacity=0" in upgrade.log) == (False, {"v1"}, True)
    assert empty.helm.upgrade(image="v2", serve=config(), rollout={**rollout, "minCapacity": 0}).ok


def test_a_silent_head_does_not_hold_up_a_version_of_a_fixed_size(sim):
    sim.ray.nodes.head(sim.live).dashboard_down = True
    assert sim.helm.upgrade(image="v2").ok
