"""The gate passes nothing that has never run: a deployment at zero, a group with no pod, an app that code starts."""

import pytest

from tests.simulation.chart import serving

ZERO = {"min_replicas": 0, "max_replicas": 2}
BROKEN = {"error": "weights.bin is missing"}


def at_zero(**user_config):
    return serving(autoscaling_config=ZERO, user_config=user_config)


def behind_the_ingress(**user_config):
    config = at_zero(**user_config)
    config["applications"][0]["deployments"].insert(0, {"name": "Ingress"})
    return config


def targets(sim):
    sim.run_for(1)
    deployments = sim.ray.serve.report(sim.ray.nodes.head(sim.live))["applications"]["app"]["deployments"]
    return {name: each["target_num_replicas"] for name, each in deployments.items()}


@pytest.mark.parametrize("config", [at_zero, behind_the_ingress])
@pytest.mark.parametrize("change", [{"image": "v2"}, {}], ids=["new generation", "in place"])
def test_a_deployment_at_zero_that_cannot_start_does_not_go_live(empty, config, change):
    assert empty.helm.install(serve=config()).ok
    live, upgrade = empty.live, empty.helm.upgrade(serve=config(**BROKEN), **change)
    assert (upgrade.ok, "weights.bin is missing" in upgrade.log, empty.live) == (False, True, live)
    assert empty.ray.nodes.head(live).config["applications"][0]["deployments"][-1]["user_config"] == {}
    assert targets(empty)["Model"] == 0


def test_one_that_starts_goes_back_to_zero_and_is_not_started_again_unless_it_changes(empty):
    assert "started once: deployment Model of app" in empty.helm.install(serve=at_zero()).log
    assert targets(empty) == {"Model": 0}
    assert empty.model()["autoscaling_config"]["min_replicas"] == 0
    assert "started once" not in empty.helm.upgrade(serve=at_zero(), workers=2).log
    assert "started once" in empty.helm.upgrade(serve=at_zero(), image="v2").log
    assert "started once" not in empty.helm.rollback(1).log


def test_the_log_names_what_went_untested(empty):
    install = empty.helm.install(serve=at_zero(**BROKEN), limits=(0, 2), rollout={"testIdle": False})
    assert install.ok
    for name in ("deployment Model of app", "group cpu"):
        assert f"{name} is at zero and was never started, as rollout.testIdle is off" in install.log


def test_models_that_share_too_little_hardware_start_in_turn(empty):
    config = at_zero()
    models = [{"name": f"M{number}", "autoscaling_config": ZERO} for number in range(12)]
    config["applications"][0]["deployments"] = models  # each needs a quarter of the two CPUs
    install = empty.helm.install(serve=config)
    started = [line.count("deployment M") for line in install.lines if "started once" in line]
    assert (install.ok, started, set(targets(empty).values())) == (True, [8, 4], {0}), install.log


@pytest.mark.parametrize(("image", "cause"), [("crashing", "exited with code 139"), ("missing", "cannot pull")])
def test_a_bad_image_on_a_group_with_no_pod_does_not_go_live(empty, image, cause):
    values = {"serve": {}, "limits": (0, 2)}
    assert "started once: group cpu" in empty.helm.install(**values).log
    empty.run_for(2)
    live = empty.live
    assert len(empty.pods(live)) == 1
    upgrade = empty.helm.upgrade(worker_image=image, **values)
    assert (upgrade.ok, cause in upgrade.log, empty.live) == (False, True, live)


def test_a_group_that_gets_no_node_is_named_and_fails_nothing(empty):
    empty.controllers.gpus = 0
    install = empty.helm.install(serve={}, limits=(0, 2), gpus=True)
    empty.run_for(2)
    assert (install.ok, len(empty.pods(empty.live))) == (True, 1), install.log
    assert "group cpu is at zero and was never started, as it got no node" in install.log


def start_by_code(sim, import_path, after=0):
    """Every candidate's code starts `model-a`, that many seconds after its head has its config."""

    def start(call, served):
        for head in (node for node in sim.ray.nodes.values() if node.config and node.generation != live):
            if sim.scheduler.now >= head.submitted_at + after:
                head.by_code["model-a"] = import_path

    live = sim.state.live and sim.live
    sim.wire.interceptors.append(start)


def test_an_application_that_code_starts_installs_and_passes_helm_test(empty):
    start_by_code(empty, "model:app")
    assert (empty.helm.install().ok, empty.helm.test().ok, empty.helm.upgrade(workers=2).ok) == (True, True, True)


@pytest.mark.parametrize(("import_path", "passes"), [("model:app", True), ("bad:app", False)])
def test_one_that_live_has_is_awaited_and_judged(sim, import_path, passes):
    sim.ray.nodes.head(sim.live).by_code["model-a"] = "model:app"
    start_by_code(sim, import_path, after=8)
    upgrade = sim.helm.upgrade(image="v2")
    assert (upgrade.ok, "application model-a failed" in upgrade.log, upgrade.seconds > 8) == (passes, not passes, True)


def test_one_that_the_new_version_does_not_start_is_named(sim):
    sim.ray.nodes.head(sim.live).by_code["model-a"] = "model:app"
    upgrade = sim.helm.upgrade(image="v2")
    assert (upgrade.ok, "live has model-a, which code started" in upgrade.log) == (True, True)


def rolled(**user_config):
    """Two replicas on GPUs, and a deployment at zero."""
    config = serving(num_replicas=2, ray_actor_options={"num_gpus": 1})
    idle = {"name": "Idle", "autoscaling_config": ZERO, "user_config": user_config}
    config["applications"][0]["deployments"].append(idle)
    return {"serve": config, "workers": 2, "gpus": True, "rollout": {"strategy": "rolling"}}


def test_a_roll_finds_a_broken_deployment_at_zero_before_any_traffic(empty):
    assert empty.helm.install(**rolled()).ok
    served = set()
    empty.wire.interceptors.append(lambda call, after: served.update(empty.serving()))
    upgrade = empty.helm.upgrade(image="v2", **rolled(**BROKEN))
    assert (upgrade.ok, "weights.bin is missing" in upgrade.log, served) == (False, True, {"v1"})


def test_a_roll_starts_a_deployment_at_zero_only_once(empty):
    assert empty.helm.install(**rolled()).ok
    upgrade = empty.helm.upgrade(image="v2", **rolled())
    assert (upgrade.ok, upgrade.log.count("started once"), targets(empty)) == (True, 1, {"Model": 2, "Idle": 0})
    assert upgrade.log.index("started once: deployment Idle") < upgrade.log.index("% of the traffic")


@pytest.mark.parametrize("image", ["v2", "crashing"])
def test_a_roll_starts_a_group_at_zero_before_any_traffic(empty, image):
    values = {"serve": at_zero(), "limits": (0, 2), "rollout": {"strategy": "rolling"}}
    empty.autoscaler.demand = 0
    assert empty.helm.install(**values).ok
    empty.run_for(2)
    upgrade = empty.helm.upgrade(worker_image=image, **values)
    empty.settle()
    before, _, after = upgrade.log.partition("% of the traffic")
    assert (upgrade.ok, len(empty.pods(empty.live)), "started once" in after) == (image == "v2", 1, False), upgrade.log
    for text in ["once: group cpu", "once: deployment Model"] if upgrade.ok else ["exited with code 139"]:
        assert text in before


@pytest.mark.parametrize("change", [{"image": "v2"}, {}], ids=["new generation", "in place"])
def test_a_rollback_to_a_revision_that_failed_at_zero_fails_too(empty, change):
    assert empty.helm.install(serve=at_zero()).ok
    assert not empty.helm.upgrade(serve=at_zero(**BROKEN), **change).ok
    rollback = empty.helm.rollback(2)
    assert (rollback.ok, "weights.bin is missing" in rollback.log, empty.model()["user_config"]) == (False, True, {})
