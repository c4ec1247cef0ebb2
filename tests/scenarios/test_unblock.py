"""The Job that runs while Helm waits for the release. Here Helm has applied the manifest, and has yet to run a hook."""

import pytest

from rayshift_hooks.conventions import HELM_RELEASE, JOB, name_of
from tests.simulation import chart
from tests.simulation.chart import GPU, RELEASE, Values

PROBE = {"readinessProbe": {"exec": {"command": ["curl", "http://demo-serve:8000/new"]}}}
VARIABLE = {"env": [{"name": "SERVE", "value": "http://demo-serve.ml:8000"}]}
PROBE_OF_VARIABLE = {**VARIABLE, "readinessProbe": {"exec": {"command": ["sh", "-c", "curl $SERVE"]}}}


def begin(sim, revision=2, **given):
    values = Values(**given)
    for item in chart.manifest(values):
        if sim.api.patch(item["kind"], name_of(item), item) is None:
            sim.api.create(item)
    labels = {"owner": "helm", "name": RELEASE, "version": str(revision), "status": "pending-upgrade"}
    sim.api.create({"kind": "Secret", "metadata": {"name": "record", "labels": labels}})
    job = chart.hook_job(values, "unblock", "")
    job["metadata"]["annotations"] = {HELM_RELEASE: RELEASE}
    job["metadata"]["labels"][JOB] = "guard"
    return name_of(sim.api.create(job))


def neighbour(sim, container, release=RELEASE, state="running", ready="False"):
    metadata = {"name": "front", "labels": {"app.kubernetes.io/instance": release}}
    status = {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": ready}],
        "containerStatuses": [{"state": {state: {}}}],
    }
    spec = {"containers": [{"name": "main", **container}]}
    sim.api.create({"kind": "Pod", "metadata": metadata, "spec": spec, "status": status})


@pytest.mark.parametrize("container", [PROBE, PROBE_OF_VARIABLE])
def test_a_probe_that_needs_the_new_version_gets_it(sim, container):
    neighbour(sim, container)
    job = begin(sim, image="v2")
    sim.settle()
    assert (sim.serving(), sim.jobs.exit_codes[job]) == ({"v2"}, [0])
    assert "Helm is waiting for the pod front" in "".join(sim.jobs.logs[job])


@pytest.mark.parametrize(
    "pod",
    [
        {"container": VARIABLE},
        {"container": PROBE, "ready": "True"},
        {"container": PROBE, "release": "other"},
        {"container": PROBE, "state": "waiting"},
        {"container": {"readinessProbe": {"exec": {"command": ["curl", "demo-serve-two"]}}}},
    ],
    ids=["it may have any other fault", "ready", "of another release", "crashing", "another Service"],
)
def test_live_is_left_alone_while_helm_waits_for_anything_else(sim, pod):
    neighbour(sim, **pod)
    job = begin(sim, image="v2")
    sim.settle()
    assert (sim.state.counter, sim.jobs.exit_codes[job]) == (1, [0])


def test_a_probe_that_the_live_version_satisfies_starts_nothing(sim):
    neighbour(sim, PROBE)
    begin(sim, image="v2")
    sim.run_for(12)
    sim.api.patch("Pod", "front", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    sim.settle()
    assert sim.state.counter == 1


def test_always_takes_any_unready_pod_of_the_release(sim):
    neighbour(sim, {})
    begin(sim, image="v2", hook_env={"RAYSHIFT_ANY_POD": "1"})
    sim.settle()
    assert sim.serving() == {"v2"}


def test_before_the_first_version_a_mention_in_a_configmap_is_enough(empty):
    empty.api.create({"kind": "ConfigMap", "metadata": {"name": "front"}, "data": {"url": "http://demo-serve:8000"}})
    neighbour(empty, {"envFrom": [{"configMapRef": {"name": "front"}}]})
    begin(empty, revision=1)
    empty.settle()
    assert empty.serving() == {"v1"}


@pytest.mark.parametrize(("container", "code"), [(PROBE, 3), (VARIABLE, 0)])
def test_a_failure_is_the_verdict_only_if_helm_cannot_go_on(empty, container, code):
    neighbour(empty, container)
    job = begin(empty, revision=1, image="crashing")
    empty.settle()
    assert empty.jobs.exit_codes[job] == [code]
    assert "Segmentation fault" in empty.state.failure["message"]
    assert len(empty.templates) == 4


def test_the_cutover_takes_over_the_candidate_when_the_wait_ends(sim):
    neighbour(sim, PROBE)
    values = {"image": "v2", "serve": chart.serving("slow:app")}
    job = begin(sim, **values)
    sim.run_until(lambda: "candidate" in sim.roles.values())
    cutover = name_of(sim.api.create(chart.hook_job(Values(**values), "cutover", 2)))
    sim.settle()
    assert (sim.jobs.exit_codes[job], sim.jobs.exit_codes[cutover]) == ([0], [0])
    assert (sim.serving(), sim.state.counter, sim.api.get("Job", job)) == ({"v2"}, 2, None)
    assert " switch " in "".join(sim.jobs.logs[cutover])


def waiting_claim(sim, **values):
    """Returns the unblock Job's name, and the spec of the pod that binds the claim."""
    claim = {"metadata": {"name": "models"}, "spec": {"accessModes": ["ReadWriteMany"]}, "status": {"phase": "Pending"}}
    sim.api.create({"kind": "PersistentVolumeClaim", **claim})
    job = begin(sim, claim="models", pool="gpus", gpus=True, **values)
    sim.run_until(lambda: sim.api.all("Job", f"{JOB}=bind"))
    return job, sim.api.all("Job", f"{JOB}=bind")[0]["spec"]["template"]["spec"]


def test_a_claim_is_bound_by_a_pod_that_is_placed_as_a_worker_and_ray_does_not_start(sim):
    job, pod = waiting_claim(sim)
    assert (pod["nodeSelector"], pod["containers"][0]["resources"]["limits"][GPU]) == ({"pool": "gpus"}, "1")
    assert pod["volumes"][-1]["persistentVolumeClaim"] == {"claimName": "models"}
    sim.api.patch("PersistentVolumeClaim", "models", {"status": {"phase": "Bound"}})
    sim.settle()
    assert (sim.jobs.exit_codes[job], sim.api.all("Job", f"{JOB}=bind"), sim.state.counter) == ([0], [], 1)


def test_where_live_must_give_up_its_gpu_first_the_claim_is_bound_on_lives_node(empty):
    assert empty.helm.install(gpus=True).ok
    _, pod = waiting_claim(empty, rollout={"strategy": "recreate"})
    (near,) = pod["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert (near["preference"]["matchFields"][0]["values"], "resources" in pod["containers"][0]) == (["node"], False)


def test_a_claim_that_never_binds_is_named(sim):
    job, _ = waiting_claim(sim)
    sim.run_until(lambda: "status" in sim.api.get("Job", job))
    assert sim.jobs.exit_codes[job] == [3]
    assert "the claim models is Pending" in sim.jobs.logs[job][-1]
    assert sim.api.all("Job", f"{JOB}=bind") == []
