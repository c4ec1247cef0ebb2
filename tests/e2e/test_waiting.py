"""Helm's --wait, when something in a parent chart needs a Ray pod."""

import json

import pytest

from tests.chart.parent import parent_chart
from tests.e2e import shop
from tests.lab.clients.load import Load
from tests.lab.release import Release, merge

pytestmark = pytest.mark.matrix
OBJECTS = "{{- range .Values.objects }}\n---\n{{ toJson . }}\n{{- end }}\n"


@pytest.fixture
def claim(cluster, namespace):
    """Makes a claim, and a volume for it that binds only once a pod is scheduled."""
    if not cluster.is_lab:
        pytest.skip("it makes objects outside its namespace")
    metadata = {"name": namespace.name, "labels": {"for": namespace.name}}
    late = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    namespace.apply({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, **late})

    def make(name):
        spec = {"accessModes": ["ReadWriteMany"], "storageClassName": namespace.name}
        volume = {**spec, "capacity": {"storage": "1Mi"}, "hostPath": {"path": "/usr/share"}}
        named = {**metadata, "name": f"{namespace.name}-{name}"}
        namespace.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": named, "spec": volume})
        wanted = {**spec, "resources": {"requests": {"storage": "1Mi"}}}
        return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": wanted}

    yield make
    cluster.kubectl("delete", "persistentvolumes,storageclasses", f"--selector=for={namespace.name}", "--wait=false")


def caller(cluster, name, path):
    """A Deployment that is Ready once Serve answers at that path."""
    probe = "import os, urllib.request; urllib.request.urlopen(os.environ['SERVE'], timeout=3)"
    container = {
        "name": "main",
        "image": str(cluster.images.python),
        "command": ["sleep", "900"],
        "env": [{"name": "SERVE", "value": f"http://shop-chat-serve:8000{path}"}],
        "readinessProbe": {"exec": {"command": ["python3", "-c", probe]}, "periodSeconds": 3, "timeoutSeconds": 5},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    context = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    pod = {"containers": [container], "securityContext": context, "terminationGracePeriodSeconds": 1}
    labels = {"app": name}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def serving(version, routes, claims, **options):
    values = shop.values(version, **options)
    (application,) = values["serve"]["config"]["applications"]
    values["serve"]["config"]["applications"] = [
        {**application, "name": route.strip("/"), "route_prefix": route} for route in routes
    ]
    values["common"]["volumes"] = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    return values


@pytest.mark.parametrize(("helm", "flags"), [(3, ["--wait"]), (4, ["--wait", "--wait-for-jobs"])])
def test_a_claim_and_a_probe_that_need_ray_install_and_can_be_added(cluster, namespace, claim, tmp_path, helm, flags):
    release = Release(namespace, helm=helm, chart=parent_chart(tmp_path, ("chat",)))
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/objects.yaml").write_text(OBJECTS)

    def apply(values, objects):
        given = json.dumps({"chat": merge(cluster.base_values, values), "objects": objects})
        command = ("upgrade", "--install", "shop", release.chart, "--values=-", "--timeout=150s", *flags)
        return release.start(*command, stdin=given).wait()

    def early_rollouts():
        return sum("so the rollout begins now" in each["message"] for each in namespace.get("events"))

    objects = [claim("one"), caller(cluster, "front", "/a")]
    apply(serving("v1", ["/a"], ["one"]), objects)
    assert (release.http("/a").json()["version"], early_rollouts()) == ("v1", 1)

    with Load(namespace, f"{release.url}/a", stream=0, post=0) as load:
        objects += [claim("two"), caller(cluster, "search", "/b")]
        apply(serving("v2", ["/a", "/b"], ["one", "two"]), objects)
        load.wait_until_all_on("v2")
        assert load.stop().failures == []
    assert (release.http("/b").json()["version"], early_rollouts()) == ("v2", 2)
    assert namespace.get("jobs", selector="rayshift/job in (guard,bind)") == []

    apply(serving("v2", ["/a", "/b"], ["one", "two"]), objects)
    assert "-unblock-" not in release.start("get", "manifest", "shop").wait().stdout
    release.test()
