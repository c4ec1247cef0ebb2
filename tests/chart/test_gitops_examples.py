"""What can be told about the Flux and Argo CD examples without a cluster."""

import json
import os
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.chart.rendering import APP, CHART
from tests.lab import cache
from tests.lab.peers import argocd, argocd_health

EXAMPLES = cache.ROOT / "examples"


def example(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


def closed(schema):
    """A CRD's schema that refuses the unknown fields which the API server would drop."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    shut = {"additionalProperties": False} if schema.get("type") == "object" and "properties" in schema else {}
    return shut | {key: closed(value) for key, value in schema.items()}


@pytest.fixture(scope="module")
def helm_release_schema():
    if not (folder := os.environ.get("RAYSHIFT_CRDS")):
        pytest.skip("set RAYSHIFT_CRDS to a folder with flux-helmrelease.yaml")
    (crd,) = filter(None, yaml.load_all(Path(folder, "flux-helmrelease.yaml").read_text(), yaml.CSafeLoader))
    versions = {f"{crd['spec']['group']}/{each['name']}": each for each in crd["spec"]["versions"] if each["served"]}
    return closed(versions[example("flux/release.yaml")["apiVersion"]]["schema"]["openAPIV3Schema"])


def test_the_helmrelease_fits_fluxs_crd(helm_release_schema):
    validator = jsonschema.Draft4Validator(helm_release_schema)
    release = example("flux/release.yaml")
    validator.validate(release)
    release["spec"]["upgrade"]["remediation"]["retrys"] = 1
    assert not validator.is_valid(release)


def test_flux_outwaits_the_rollout(helm):
    spec = example("flux/release.yaml")["spec"]
    files = [f"--values={cache.ROOT / name}" for name in spec["chart"]["spec"]["valuesFiles"]]
    values = yaml.safe_load(example("flux/values.yaml")["data"]["values.yaml"]) | spec["values"]
    manifests = helm.render(values, *files, chart=cache.ROOT / spec["chart"]["spec"]["chart"])
    assert int(spec["timeout"].removesuffix("m")) * 60 > manifests.settings["rollout"]["timeout"]


@pytest.fixture(scope="module")
def application_objects():
    return argocd.render(example("argocd/application.yaml"))


def test_argo_cd_renders_the_same_objects_every_time(application_objects):
    assert argocd.render(example("argocd/application.yaml")) == application_objects


def test_argo_cd_runs_preflight_and_cutover_but_not_the_rollback_hook(application_objects):
    def commands(phase):
        jobs = [item for item in argocd.in_phase(application_objects, phase) if item["kind"] == "Job"]
        return [job["spec"]["template"]["spec"]["containers"][0]["args"] for job in jobs]

    assert (commands("PreSync"), commands("PostSync")) == ([["preflight"]], [["cutover"]])


@pytest.fixture
def every_object(helm):
    sections = json.loads((CHART / "values.schema.json").read_text())["properties"]
    values = {name: {"enabled": True} for name, schema in sections.items() if "enabled" in schema.get("properties", {})}
    values["istio"] |= example("istio/values.yaml")["istio"]
    values["httpRoute"] |= {"parentRefs": [{"name": "edge"}]}
    values["ingress"] |= {"hosts": ["a.example.com"]}
    values["gcsFaultTolerance"] |= {"redisAddress": "redis:6379"}
    values |= {"serve": {"config": APP}, "workerGroups": {"cpu": {"maxReplicas": 2}}}
    return helm.render(values).objects


def test_argo_cds_health_rule_is_known_for_every_kind_of_the_chart(every_object):
    text = "\n".join(file.read_text() for file in CHART.glob("templates/**/*.*"))
    kinds = {item["kind"] for item in every_object} | set(re.findall(r"^kind: (\w+)$", text, re.MULTILINE))
    assert {"HTTPRoute", "VirtualService", "Pod"} <= kinds
    assert kinds - argocd_health.RULES.keys() == set()


def test_before_the_cutover_argo_cd_waits_only_for_what_needs_no_ray_pod(every_object):
    waiting = [item for item in argocd.in_phase(every_object, "Sync") if argocd_health.of(item) != "Healthy"]
    assert {item["kind"] for item in waiting} == {"Deployment", "Job", "Ingress"}
    running = [item for item in waiting if item["kind"] == "Deployment" and item["spec"]["replicas"]]
    assert [item["metadata"]["labels"]["rayshift/job"] for item in running] == ["watch"]
    assert [item["metadata"]["labels"]["rayshift/job"] for item in waiting if item["kind"] == "Job"] == ["guard"]


def test_every_object_fits_in_the_annotation_of_a_client_side_apply(application_objects):
    assert max(len(json.dumps(item)) for item in application_objects) < 256 * 1024


def test_hook_logs_are_asked_of_the_helm_cli_but_not_of_flux_which_would_crash(helm, tmp_path):
    def asking(chart):
        objects = helm.render(chart=chart).objects
        return [item for item in objects if "helm.sh/hook-output-log-policy" in item["metadata"].get("annotations", {})]

    # No flag sets Helm's version, so this copy has the one that helm-controller reports written in.
    as_in_flux = shutil.copytree(CHART, tmp_path / "rayshift")
    for template in as_in_flux.glob("templates/**/*.tpl"):
        template.write_text(template.read_text().replace("$chart.root.Capabilities.HelmVersion.Version", '"v4.2"'))
    assert asking(CHART) != []
    assert asking(as_in_flux) == []
