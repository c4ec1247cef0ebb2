"""Objects that relied on KubeRay's labels, ports or kinds still work, or a note names each one."""

import json

import pytest

from rayshift_postrender import Manifests
from rayshift_postrender.builtin.ray_objects import replace_ray_objects
from rayshift_postrender.kuberay.files import convert_file
from rayshift_postrender.options import Options
from tests.lab import tools
from tests.unit.postrender.kuberay.samples import INPUTS, from_file, group, render, service

HEAD = {"ray.io/node-type": "head"}
HOOKS = {"podSelector": {"matchExpressions": [{"key": "rayshift/job", "operator": "Exists"}]}}


def post_rendered(name):
    manifests = Manifests.parse((INPUTS / name).read_bytes(), Options(helm=str(tools.path("helm3"))))
    replace_ray_objects(manifests)
    return manifests


def notes_on(kind, spec):
    head = group({"ports": [{"name": "gcs-server", "containerPort": 6379}, {"name": "mine", "containerPort": 7000}]})
    head["template"]["metadata"] = {"labels": {"app.kubernetes.io/name": "shop", "team": "ml"}}
    other = {"apiVersion": "networking.k8s.io/v1", "kind": kind, "metadata": {"name": "x"}, "spec": spec}
    notes = convert_file(json.dumps([other, service(head)]).encode(), "in.yaml").notes
    return "\n".join(each for each in notes[1:] if each.startswith(f"{kind}/x: "))


def test_a_service_and_a_networkpolicy_still_select_the_pods_and_the_hooks_get_in():
    manifests = post_rendered("selectors-stream.yaml")
    labels = manifests.select(group="head").one()["spec"]["template"]["metadata"]["labels"].items()
    assert manifests.select(name="public").one()["spec"]["selector"].items() <= labels
    assert manifests.select(name="lock-ray").one()["spec"]["podSelector"]["matchLabels"].items() <= labels
    added = manifests.select(name="lock-ray-tiny-rayshift").one()
    assert added["spec"]["podSelector"] == {
        "matchExpressions": [{"key": "ray.io/cluster", "operator": "In", "values": ["tiny"]}]
    }
    assert {"from": [HOOKS], "ports": [{"port": "agent"}, {"port": "serve"}]} in added["spec"]["ingress"]
    assert render(from_file("selectors-stream.yaml").values).get("NetworkPolicy", "-rayshift")["spec"] == added["spec"]
    assert "Service/public: it selects the pods of every generation" in "\n".join(manifests.notes)


@pytest.mark.parametrize(
    ("kind", "spec", "note"),
    [
        ("Service", {"selector": {"ray.io/serve": "true"}}, "by ray.io/serve, and so NO LONGER MATCHES"),
        ("Service", {"selector": {"ray.io/cluster": "shop-x7k2p"}}, "by ray.io/cluster, and so NO LONGER"),
        ("Service", {"selector": {"app.kubernetes.io/name": "shop"}}, "by app.kubernetes.io/name, and so NO LONGER"),
        ("Service", {"selector": HEAD, "ports": [{"targetPort": "gcs-server"}]}, "names the port gcs-server"),
        ("PodDisruptionBudget", {"selector": {"matchLabels": {"team": "ml"}}}, "two budgets"),
        ("NetworkPolicy", {"podSelector": {}, "policyTypes": ["Egress"]}, "reach port 8266"),
        (
            "NetworkPolicy",
            {
                "podSelector": {"matchLabels": {"app": "database"}},
                "ingress": [
                    {"from": [{"podSelector": {"matchLabels": {"app.kubernetes.io/created-by": "kuberay-operator"}}}]}
                ],
            },
            "by app.kubernetes.io/created-by, and so NO LONGER",
        ),
        ("RayJob", {"clusterSelector": {"ray.io/cluster": "shop"}}, "NO LONGER EXISTS"),
        ("ScaledObject", {"scaleTargetRef": {"kind": "RayService", "name": "shop"}}, "NO LONGER EXISTS"),
    ],
)
def test_an_object_that_no_longer_works_as_it_did_is_named(kind, spec, note):
    assert note in notes_on(kind, spec)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (
            "PodMonitor",
            {"selector": {"matchLabels": HEAD}, "podMetricsEndpoints": [{"port": "metrics"}, {"port": "mine"}]},
        ),
        ("ServiceMonitor", {"selector": {"matchLabels": HEAD}}),
        ("Service", {"selector": {"app": "database"}}),
        ("NetworkPolicy", {"podSelector": {"matchLabels": {"ray.io/cluster": "another"}}}),
    ],
)
def test_an_object_that_works_as_before_gets_no_note(kind, spec):
    assert notes_on(kind, spec) == ""
