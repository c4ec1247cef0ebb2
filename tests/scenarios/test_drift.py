"""Drift is one list: `rayshift status` and `helm test` print each finding, and a repair mends it."""

import pytest

from rayshift.release.overview import overview
from rayshift_hooks.conventions import GENERATION, JOB, name_of
from rayshift_hooks.kube.store import Store
from rayshift_hooks.rollout import drift
from rayshift_hooks.rollout.drift import Kind
from tests.unit.command_line import laptop


def lose_a_record(sim):
    assert sim.helm.upgrade(image="v2", rollout={"keepPrevious": 100}).ok
    state = sim.state
    del state.generations[state.switched_from]
    sim.api.patch("ConfigMap", "demo-state", {"data": {"state.json": state.dumps()}})


def leave_a_stray(sim):
    metadata = sim.api.get("Secret", sim.live)["metadata"]
    labels = {**metadata["labels"], GENERATION: "demo-gone-9"}
    sim.api.create({"kind": "Secret", "metadata": {**metadata, "name": "demo-gone-9", "labels": labels}})


def lose_a_retire_job(sim):
    assert sim.helm.upgrade(image="v2").ok
    for job in sim.api.all("Job", f"{JOB}=retire"):
        sim.api.delete("Job", name_of(job))


def deploy_another_config(sim):
    live = sim.live

    def report(head, found):
        is_ours = len(sim.ray.serve.submitted) > submitted
        return found if is_ours or head.generation != live else {**found, "applied_config_id": None}

    submitted, sim.ray.distort = len(sim.ray.serve.submitted), report


def edit_the_image(sim):
    item = sim.api.get("Deployment", f"{sim.live}-cpu")
    item["spec"]["template"]["spec"]["containers"][0]["image"] = "hotfix"
    sim.api.update(item)


def disown(kind, name):
    return lambda sim: sim.api.patch(kind, name or sim.live, {"metadata": {"ownerReferences": None}})


def scale(replicas):
    return lambda sim: sim.api.patch("Deployment", f"{sim.live}-cpu", {"spec": {"replicas": replicas}})


# The harm, the finding, and whether `helm test` still passes.
HARMS = [
    (lose_a_record, Kind.LOST_RECORD, True),
    (lambda sim: sim.api.patch("Service", "demo-serve", {"spec": {"selector": None}}), Kind.WRONG_SELECTOR, False),
    (disown("Secret", ""), Kind.NO_OWNER, False),
    (disown("ConfigMap", "demo-state"), Kind.NO_OWNER, True),
    (leave_a_stray, Kind.STRAY, True),
    (lambda sim: sim.api.delete("Deployment", f"{sim.live}-cpu"), Kind.MISSING_OBJECT, False),
    (lambda sim: sim.api.delete("Service", f"{sim.live}-head"), Kind.MISSING_OBJECT, False),
    (scale(0), Kind.WRONG_SIZE, False),
    (lambda sim: sim.ray.nodes.head(sim.live).by_code.update(app="hotfix:app"), Kind.SERVE_CHANGED, False),
    (lambda sim: sim.ray.nodes.head(sim.live).by_code.update(app=None), Kind.SERVE_CHANGED, False),
    (deploy_another_config, Kind.SERVE_CHANGED, False),
    (lambda sim: sim.api.delete("Service", "demo-serve"), Kind.NEEDS_HELM, False),
    (lambda sim: sim.api.delete("Service", "demo-head"), Kind.NEEDS_HELM, False),
    (lambda sim: sim.api.delete("ConfigMap", sim.live), Kind.NEEDS_HELM, False),
    (lambda sim: sim.api.delete("ConfigMap", f"{sim.live}.demo-files"), Kind.NEEDS_HELM, False),
    (lambda sim: sim.api.delete("PodDisruptionBudget", sim.live), Kind.NEEDS_HELM, True),
    (lambda sim: sim.api.delete("ConfigMap", "demo-anchor"), Kind.NEEDS_HELM, False),
    (lose_a_retire_job, Kind.NO_RETIRE_JOB, True),
]


def findings(sim):
    release = laptop.release(sim)
    return drift.find(release, Store(release), release.read_settings(), ask_ray=True)


def test_every_kind_has_a_case():
    assert {kind for _, kind, _ in HARMS} == set(Kind)


@pytest.mark.parametrize(("harm", "kind", "passes"), HARMS, ids=[kind.name for _, kind, _ in HARMS])
def test_a_finding_is_printed_and_mended(sim, harm, kind, passes):
    assert findings(sim) == []
    harm(sim)
    sim.run_for(2)
    (finding,) = findings(sim)
    assert finding.kind is kind
    assert any(finding.text in problem for problem in overview(laptop.release(sim)).problems)
    test = sim.helm.test()
    assert (test.ok, finding.text in test.log) == (passes, True), test.log

    (image,) = {pod["spec"]["containers"][0]["image"] for pod in sim.pods(sim.live)}
    assert "no change" in sim.helm.upgrade(image=image).log
    assert findings(sim) == []


@pytest.mark.parametrize("harm", [edit_the_image, lambda sim: sim.api.delete("Secret", sim.live)])
def test_what_cannot_be_mended_in_place_gets_a_new_generation(sim, harm):
    live = sim.live
    harm(sim)
    (finding,) = findings(sim)
    assert (finding.kind, sim.helm.test().ok) == (Kind.NEEDS_HELM, False)
    assert f"new generation ({finding.text})" in sim.helm.upgrade().log
    assert (sim.live != live, sim.serving(), findings(sim)) == (True, {"v1"}, [])


def test_a_hotfix_serves_until_the_switch_and_after_a_failed_upgrade(sim):
    hotfixes = sim.ray.nodes.head(sim.live).by_code
    hotfixes["app"] = "hotfix:app"
    assert not sim.helm.upgrade(image="crashing").ok
    assert hotfixes == {"app": "hotfix:app"}


def test_repair_reverts_a_hotfix_and_says_what_only_helm_can_mend(sim):
    sim.ray.nodes.head(sim.live).by_code["app"] = "hotfix:app"
    sim.api.delete("Service", "demo-serve")
    outcome = laptop.mend(sim)
    assert (outcome.changes, sim.ray.nodes.head(sim.live).by_code) == (
        [f"gave Serve in {sim.live} its config again"],
        {},
    )
    assert "serve Service is gone. Run `helm upgrade`" in outcome.error


def test_no_single_deletion_takes_the_cluster_down(sim):
    pods, token = sim.pods(sim.live), sim.api.get("Secret", "demo-auth")["data"]
    for name in ("demo-anchor", "demo-settings", "demo-anchor"):
        sim.api.delete("ConfigMap", name)
        sim.run_for(5)
        assert "no change" in sim.helm.upgrade().log
        assert (sim.pods(sim.live), sim.api.get("Secret", "demo-auth")["data"]) == (pods, token)
    sim.helm.uninstall()
    sim.run_for(5)
    assert sim.generations == set()
