"""The examples for EKS, GKE and AKS hang together, and their annotations are ones that the controllers read."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.chart import cloud_examples
from tests.chart.rendering import APP, Helm, Manifests

each_example = pytest.mark.parametrize("name", cloud_examples.NAMES)
# An annotation's pattern, and the repository whose Go has each of the pattern's groups as a string.
READERS = {
    r"alb\.ingress\.kubernetes\.io/(.+)": "aws-load-balancer-controller",
    r"service\.beta\.kubernetes\.io/(aws-.+)": "aws-load-balancer-controller",
    r"(service\.beta\.kubernetes\.io/azure-.+)": "cloud-provider-azure",
    r"service\.beta\.kubernetes\.io/port_\d+_health-probe_(.+)": "cloud-provider-azure",
    r"(cloud\.google\.com/.+|kubernetes\.io/ingress\..+)": "ingress-gce",
}
NOT_FOR_A_CLOUD = {"pulumi.com/skipAwait", "networking.istio.io/exportTo"}


def annotations(manifests: Manifests) -> set[str]:
    items = manifests.all("Service") + manifests.all("Ingress")
    return {key for item in items for key in item["metadata"].get("annotations", {})} - NOT_FOR_A_CLOUD


def is_read(annotation: str, sources: Path) -> bool:
    for pattern, repository in READERS.items():
        if match := re.fullmatch(pattern, annotation):
            files = [file for file in (sources / repository / "pkg").rglob("*.go") if not file.stem.endswith("_test")]
            return any(f'= "{match[1]}"' in file.read_text() for file in files)
    return False


@pytest.fixture
def sources() -> Path:
    folder = os.environ.get("RAYSHIFT_CLOUD_SOURCES", "")
    if not (folder and all(Path(folder, name).is_dir() for name in READERS.values())):
        pytest.skip(f"set RAYSHIFT_CLOUD_SOURCES to a folder with {', '.join(sorted(set(READERS.values())))}")
    return Path(folder)


@each_example
def test_helm_outwaits_the_rollout_in_the_examples_command(helm: Helm, name: str) -> None:
    (minutes,) = re.findall(rf"-f examples/{name} --timeout (\d+)m", (cloud_examples.EXAMPLES / name).read_text())
    assert int(minutes) * 60 > cloud_examples.render(helm, name).settings["rollout"]["timeout"]


@pytest.mark.parametrize(
    ("name", "field"), [("eks/target-group.yaml", "serviceRef"), ("gke/gateway.yaml", "targetRef")]
)
def test_a_clouds_own_objects_name_the_serve_service(helm: Helm, name: str, field: str) -> None:
    manifests = cloud_examples.render(helm, name)
    (named,) = {item["spec"][field]["name"] for item in manifests.objects if field in item.get("spec", {})}
    assert manifests.get("Service", named)["metadata"]["labels"]["rayshift/service"] == "serve"


def test_gkes_ingress_finds_the_health_check_of_its_port(helm: Helm) -> None:
    manifests = cloud_examples.render(helm, "gke/values.yaml")
    backend = manifests.get("Ingress", "-serve")["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    own = manifests.get("Service", backend["name"])["metadata"]["annotations"]
    assert json.loads(own["cloud.google.com/neg"]) == {"ingress": True}
    config = json.loads(own["cloud.google.com/backend-config"])["ports"][backend["port"]["name"]]
    assert manifests.get("BackendConfig", config)["spec"]["healthCheck"]["requestPath"] == "/-/healthz"


@each_example
def test_a_controller_reads_each_annotation_of_an_example(sources: Path, helm: Helm, name: str) -> None:
    assert [key for key in annotations(cloud_examples.render(helm, name)) if not is_read(key, sources)] == []


def test_a_controller_reads_each_annotation_that_the_chart_adds(sources: Path, helm: Helm) -> None:
    values = {
        "serve": {"config": APP | {"http_options": {"ssl_certfile": "a", "ssl_keyfile": "b"}}},
        "services": {"head": {"type": "LoadBalancer", "exposeServe": True}},
        "ingress": {"enabled": True, "hosts": ["a.example.com"]},
    }
    added = annotations(helm.render(values))
    assert len(added) == 7
    assert [key for key in added if not is_read(key, sources)] == []
    assert [key for key in added if is_read(f"{key}s", sources)] == [], "a misspelt one should not pass"
