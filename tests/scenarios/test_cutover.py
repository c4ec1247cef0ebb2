"""The promise: after a success the version asked for serves, and after a failure the one before it does."""

import json

import pytest

from rayshift_hooks.kube.release import encoded, texts
from tests.scenarios.generations import assert_only, await_candidate
from tests.simulation.calls import api_error, crash
from tests.simulation.chart import VETO, extension, serving

RECREATE = {"strategy": "recreate"}
KEEP_FAILED = {"keepFailed": 40}


def test_install_serves_and_passes_helm_test(sim):
    assert_only(sim, "v1")
    assert sim.helm.test().ok


def test_plain_ray_cluster_installs_and_upgrades(empty):
    assert empty.helm.install(serve={}).ok
    assert empty.helm.upgrade(serve={}, image="v2").ok
    assert_only(empty, "v2")


def test_failed_install_leaves_nothing_and_can_be_corrected(empty):
    assert not empty.helm.install(image="missing").ok
    empty.settle()
    assert (empty.generations, empty.selected()) == (set(), None)
    assert empty.helm.upgrade().ok
    assert_only(empty, "v1")


def test_upgrade_switches_and_sheds_the_old_generation(sim):
    old, upgrade = sim.live, sim.helm.upgrade(image="v2")
    assert upgrade.ok
    assert [line.split()[1] for line in upgrade.lines] == ["plan", "start", "gate", "switch", "shed"]
    assert sim.serving() == {"v2"}
    assert sim.roles[old] == "standby"
    assert [node.shedding for node in sim.ray.nodes.of(old)] == [True, True]
    assert_only(sim, "v2")


def test_uninstall_leaves_no_object(sim):
    assert sim.helm.upgrade(image="v2").ok
    sim.helm.uninstall()
    sim.run_for(3)
    assert [kind for kind, named in sim.api.objects.items() if named] == ["Event"]


def test_unchanged_upgrade_touches_neither_pods_nor_serve(sim):
    pods, submitted = sim.pods(sim.live), len(sim.ray.serve.submitted)
    upgrade = sim.helm.upgrade()
    assert upgrade.ok
    assert "no change" in upgrade.log
    assert (sim.pods(sim.live), len(sim.ray.serve.submitted)) == (pods, submitted)


@pytest.mark.parametrize(
    ("values", "cause", "seconds"),
    [
        ({"serve": serving("bad:app")}, "No module named 'bad'", 5),
        ({"image": "v2", "serve": serving(user_config={"error": "no weights"})}, "no weights", 5),
        ({"image": "missing"}, "cannot pull the image", 5),
        ({"image": "crashing"}, "Segmentation fault", 5),
        ({"image": "v2", "extensions": VETO}, "ranks badly", 5),
        ({"image": "v2", "extensions": extension("before_switch", "1 / 0")}, "ZeroDivisionError", 5),
        ({"image": "v2", "serve": serving(num_replicas=20)}, "too few CPUs", 5),
        ({"pool": "gpu"}, "Insufficient cpu", 15),
    ],
)
def test_broken_upgrade_fails_early_with_its_cause(sim, values, cause, seconds):
    old, upgrade = sim.live, sim.helm.upgrade(**values)
    assert upgrade.exit_codes == [3]
    assert cause in upgrade.log
    assert cause in sim.state.failure["message"]
    assert upgrade.seconds < seconds
    assert_only(sim, "v1")
    assert sim.live == sim.selected("preview") == old
    assert sim.helm.upgrade(image="v2").ok
    assert sim.state.failure is None


def test_pending_pods_pass_once_a_node_comes(sim):
    upgrade = sim.helm.upgrade(pool="gpu", wait=False)
    sim.run_for(8)
    sim.controllers.pools.add("gpu")
    assert sim.helm.finish(upgrade).ok


def test_candidate_starts_with_the_replicas_that_live_has(empty):
    serve = serving(autoscaling_config={"min_replicas": 1, "max_replicas": 6})
    assert empty.helm.install(serve=serve).ok
    empty.ray.nodes.head(empty.live).demand["Model"] = 4
    upgrade = empty.helm.upgrade(serve=serve, image="v2", wait=False)
    empty.ray.nodes.head(await_candidate(empty)).demand["Model"] = 0
    assert "RUNNING on 4 replicas" in empty.helm.finish(upgrade).log
    assert empty.model()["autoscaling_config"]["min_replicas"] == 1


# What makes a new generation


def test_restart_token_makes_a_new_generation_once(sim):
    old = sim.live
    assert sim.helm.upgrade(rollout={"restartToken": "a"}).ok
    assert sim.live != old
    assert "no change" in sim.helm.upgrade(rollout={"restartToken": "a"}).log


def test_restart_on_follows_an_outside_object_except_in_a_rollback(empty):
    rollout = {"restartOn": {"configMaps": ["flags"]}}
    empty.api.create({"kind": "ConfigMap", "metadata": {"name": "flags"}, "data": {"a": "1"}})
    assert empty.helm.install(rollout=rollout).ok
    first = empty.live
    assert "no change" in empty.helm.upgrade(rollout=rollout).log
    empty.api.patch("ConfigMap", "flags", {"data": {"a": "2"}})
    assert "new generation (rollout.restartOn)" in empty.helm.upgrade(rollout=rollout).log
    second = empty.live
    empty.api.patch("ConfigMap", "flags", {"data": {"a": "3"}})
    assert empty.helm.rollback(1).ok
    assert empty.generations == {first, second}


def test_restart_on_names_a_missing_object(sim):
    assert "Secret absent, which does not exist" in sim.helm.upgrade(rollout={"restartOn": {"secrets": ["absent"]}}).log


# keepFailed


@pytest.mark.parametrize(
    ("values", "failing"),
    [
        ({"serve": serving("slow:app")}, {"rollout": {**KEEP_FAILED, "timeout": 15}}),
        ({"image": "v2"}, {"rollout": KEEP_FAILED, "extensions": VETO}),
    ],
    ids=["timeout", "veto"],
)
def test_retry_resumes_a_kept_candidate(sim, values, failing):
    assert not sim.helm.upgrade(**values, **failing).ok
    (kept,) = sim.state.with_role("failed")
    assert sim.selected("preview") == kept.name != sim.selected()
    assert sim.helm.upgrade(**values).ok
    assert_only(sim, values.get("image", "v1"))
    assert sim.live == kept.name


def test_retry_does_not_resume_a_candidate_with_a_permanent_fault(sim):
    for _ in range(2):
        assert "new generation" in sim.helm.upgrade(serve=serving("bad:app"), rollout=KEEP_FAILED).log
    sim.run_for(30)
    assert sorted(sim.roles.values()) == ["failed", "live"]
    assert_only(sim, "v1")


# recreate


def test_recreate_never_runs_two_generations(sim):
    upgrade = sim.helm.upgrade(image="v2", rollout=RECREATE, wait=False)
    while upgrade.ok is None:
        sim.run_for(0.25)
        assert sum(bool(sim.pods(name)) for name in sim.generations) <= 1
    assert upgrade.ok
    assert_only(sim, "v2")


def test_failed_recreate_starts_the_old_generation_again(sim):
    upgrade = sim.helm.upgrade(image="crashing", rollout={**RECREATE, **KEEP_FAILED})
    assert not upgrade.ok
    assert sim.serving() == {"v1"}
    assert_only(sim, "v1")


# The switch


@pytest.mark.parametrize("service", ["demo-serve", "demo-head", "demo-preview"])
def test_refused_selector_fails_the_release_and_keeps_the_old_generation(sim, service):
    sim.inject(api_error(403), verb="patch", name=service)
    upgrade = sim.helm.upgrade(image="v2")
    assert not upgrade.ok
    assert f"cannot switch the Service {service}" in upgrade.log
    assert_only(sim, "v1")


def test_switch_is_undone_when_the_endpoints_do_not_follow(sim):
    sim.controllers.updates_endpoints = False
    assert "did not follow" in sim.helm.upgrade(image="v2").log
    sim.controllers.updates_endpoints = True
    assert_only(sim, "v1")


@pytest.mark.parametrize(
    "distortion",
    [
        lambda report: {"applications": {}},
        lambda report: {"applications": dict(list(report["applications"].items())[:1])},
        lambda report: {"applied_config_id": "previous"},
    ],
    ids=["no apps", "some apps", "previous config"],
)
def test_no_switch_until_exactly_the_declared_applications_run(sim, distortion):
    old, serve = sim.live, serving()
    serve["applications"].append({"name": "second", "route_prefix": "/second", "import_path": "second:app"})
    sim.ray.distort = lambda head, report: report if head.generation == old else {**report, **distortion(report)}
    assert "out of time" in sim.helm.upgrade(image="v2", serve=serve, rollout={"timeout": 8}).log
    assert_only(sim, "v1")


def test_old_generation_never_gets_the_new_config_even_after_a_restart(sim):
    old = sim.live
    upgrade = sim.helm.upgrade(image="v2", serve=serving("slow:app"), wait=False)
    await_candidate(sim)
    for pod in sim.pods(old):
        sim.controllers.stop(pod)
    assert sim.helm.finish(upgrade).ok
    paths = [config["applications"][0]["import_path"] for name, config in sim.ray.serve.submitted if name == old]
    assert paths == ["main:app", "main:app"]


def test_trouble_after_the_switch_fails_neither_this_action_nor_the_next(sim):
    sim.inject(api_error(403), verb="create", kind="Job")
    assert sim.helm.upgrade(image="v2", extensions=extension("after_switch", "1 / 0")).ok
    assert sim.helm.rollback(1).ok
    sim.heal()
    assert sim.helm.upgrade().ok
    assert_only(sim, "v1")


def test_retry_after_the_switch_finishes_it_without_gating_again(sim):
    announce = {"a.py": "from rayshift_hooks import hook\nhook('after_switch')(say := lambda c: c.log('announced'))"}
    sim.inject(crash, command="cutover", verb="patch", kind="Service", name="demo-serve", nth=1)
    action = sim.helm.upgrade(image="v2", extensions=announce)
    assert action.ok
    assert len(action.exit_codes) == 2
    assert [action.log.count(word) for word in (" gate ", " switch ", "announced")] == [1, 1, 1]


# What a cutover leaves


def test_templates_are_deleted_only_by_a_failure(sim):
    assert sim.helm.upgrade(image="v2").ok
    assert len(sim.templates) == 4
    assert not sim.helm.upgrade(image="missing").ok
    assert sim.templates == []
    assert sim.helm.rollback(2).ok
    assert sim.state.failure


def test_templates_stay_when_a_later_revision_has_the_same_values(sim):
    values = {"image": "v2", "serve": serving("slow:app")}
    sim.inject(sim.stall(6), command="cutover", verb="create", kind="Deployment", nth=1)
    assert not sim.helm.upgrade(**values, timeout=3).ok
    assert sim.helm.upgrade(**values).ok
    assert len(sim.templates) == 4


def test_no_secret_reaches_a_log_an_event_or_a_config_map(sim):
    password = "correct-horse-battery"
    upgrade = sim.helm.upgrade(image="crashing", password=password, rollout=KEEP_FAILED, wait=False)
    sim.run_until(lambda: any(sim.pods(each.name) for each in sim.state.with_role("candidate")))
    secrets = {value for item in sim.api.all("Secret") for value in texts(item).values()}
    printed = secrets - {texts(sim.api.get("Secret", sim.live))["agent_token"]}
    for pod in sim.pods(sim.state.with_role("candidate")[0].name):
        sim.api.logs[pod["metadata"]["name"]] = " ".join(printed)
    assert "[hidden]" in sim.helm.finish(upgrade).log
    public = json.dumps([sim.jobs.logs, sim.api.all("Event"), sim.api.all("ConfigMap")])
    assert password in secrets
    assert [each for each in secrets if each in public or encoded({"": each.encode()})[""] in public] == []
