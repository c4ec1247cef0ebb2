"""The post-renderer takes files as people keep them: a HelmRelease, an Application, a List, several documents."""

import json

import pytest

from rayshift_postrender import Manifests
from rayshift_postrender.builtin.ray_objects import replace_ray_objects
from rayshift_postrender.options import Options
from tests.lab import tools
from tests.unit.postrender.kuberay.samples import service

VALUES = {"image": {"tag": "2.52.0"}, "worker": {"replicas": 2}}
SOURCE = {"chart": "ray-cluster", "helm": {"valuesObject": VALUES}}
HERE = {"server": "https://kubernetes.default.svc", "namespace": "ml"}
SETTINGS = {"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"values.yaml": json.dumps(VALUES)}}
ELSEWHERE = {
    **SETTINGS,
    "metadata": {"name": "settings", "namespace": "staging"},
    "data": {"values.yaml": "{}"},
}
FROM_SETTINGS = [{"kind": "ConfigMap", "name": "settings"}]


def flux(chart="ray-cluster", namespace="ml", **spec):
    spec = {"chart": {"spec": {"chart": chart}}, "releaseName": "ray", "values": VALUES, **spec}
    return {"kind": "HelmRelease", "metadata": {"name": "x", "namespace": namespace}, "spec": spec}


def argo(**spec):
    spec = {"source": SOURCE, "destination": HERE, **spec}
    return {"kind": "Application", "metadata": {"name": "ray", "namespace": "argocd"}, "spec": spec}


def post_rendered(*documents):
    text = "\n---\n".join(map(json.dumps, documents))
    manifests = Manifests.parse(text.encode(), Options(helm=str(tools.path("helm3"))))
    replace_ray_objects(manifests)
    return manifests


@pytest.mark.parametrize(
    "documents",
    [
        [flux()],
        [flux(namespace="flux-system", targetNamespace="ml")],
        [ELSEWHERE, SETTINGS, flux(values=None, valuesFrom=FROM_SETTINGS)],
        [{"kind": "List", "items": [flux()]}],
        [argo()],
        [argo(source=None, sources=[SOURCE])],
    ],
)
def test_a_release_of_kuberays_chart_becomes_the_cluster_in_its_own_namespace(documents):
    manifests = post_rendered(*documents)
    assert not {"HelmRelease", "Application"} & {each["kind"] for each in manifests}
    assert {each["metadata"]["namespace"] for each in manifests.select(label="rayshift/cluster")} == {"ml"}
    assert manifests.select(kind="Service", name="ray-kuberay-head-svc").one()
    settings = json.loads(manifests.select(name="*-rayshift-settings").one()["data"]["settings.json"])
    assert [(each["name"], each["replicas"]) for each in settings["groups"][1:]] == [("workergroup", 2)]
    assert "pruning it deletes its Ray cluster" in manifests.notes[0]


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (flux(valuesFrom=FROM_SETTINGS), "spec.valuesFrom[0] cannot be applied here"),
        (flux(postRenderers=[{"kustomize": {}}]), "spec.postRenderers cannot be applied here"),
        (flux(kubeConfig={"secretRef": {"name": "far"}}), "another cluster"),
        (flux(suspend=True), "suspended"),
        (flux("shop", values={"ray-cluster": VALUES}), "may render more"),
        (flux("raw", values={"resources": [service()]}), "another chart renders it"),
        (argo(destination={"name": "production"}), "another cluster"),
        (argo(source=None, sources=[SOURCE, {"path": "more"}]), "other sources"),
        ({"kind": "ApplicationSet", "spec": {"template": argo()}}, "only a HelmRelease or an Application"),
    ],
)
def test_a_release_that_the_stream_does_not_tell_in_full_is_left_with_the_reason(document, reason):
    manifests = post_rendered(document)
    (note,) = manifests.notes
    assert (list(manifests), reason in note, "rayshift import" in note) == ([document], True, True)


def test_a_release_of_another_chart_passes_in_silence():
    manifests = post_rendered(flux("redis"))
    assert (list(manifests), manifests.notes) == ([flux("redis")], [])


def test_in_kubectls_list_the_cluster_that_a_service_owns_is_not_run_a_second_time():
    owner = service()
    metadata = {"name": "made", "ownerReferences": [{"kind": "RayService", "name": owner["metadata"]["name"]}]}
    made = {**owner, "kind": "RayCluster", "metadata": metadata, "spec": owner["spec"]["rayClusterConfig"]}
    manifests = post_rendered({"kind": "List", "items": [owner, made]})
    assert list(manifests) == list(post_rendered(owner))
    assert manifests.notes[-1].startswith("RayCluster made: dropped")
