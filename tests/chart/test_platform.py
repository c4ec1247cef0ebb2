"""What a platform team sets on every chart."""

import json
from pathlib import Path

import pytest
import yaml

from rayshift_hooks.entry.rights import RIGHTS_ENV
from rayshift_hooks.entry.sidecars import ALLOWED_ENV
from rayshift_hooks.plan.blueprint import build_blueprint
from rayshift_hooks.rollout.eviction import REQUESTS
from tests.chart.looking_up import chart_that_finds
from tests.chart.manual import blocks
from tests.chart.rendering import APP, Helm, Manifests, Object, by_name
from tests.unit.samples import sources

EVERYTHING = {
    "serve": {"config": APP},
    "workerGroups": {"cpu": {}},
    "autoscaling": {"enabled": True},
    "istio": {"enabled": True},
    "httpRoute": {"enabled": True, "parentRefs": [{"name": "gateway"}]},
    "ingress": {"enabled": True, "hosts": ["example.com"]},
    "networkPolicy": {"enabled": True, "ambient": {"enabled": True}},
    "podMonitor": {"enabled": True},
    "watch": {"enabled": True},
    "extraObjects": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}}],
}
OWN = {"rbac": {"create": False, "serviceAccountName": "mine"}}
COMMON = {"commonLabels": {"cost-centre": 42}, "commonAnnotations": {"example.com/owner": "ML team"}}


def pods(manifests: Manifests) -> list[Object]:
    return [*manifests.hook_pods(), *(each["spec"]["template"] for each in manifests.all("Deployment"))]


@pytest.mark.parametrize("mode", ["helm", "job"])
def test_common_labels_and_annotations_are_on_every_object(helm: Helm, mode: str) -> None:
    manifests = helm.render(EVERYTHING | COMMON | {"hooks": {"mode": mode}})
    for item in manifests.objects:
        assert item["metadata"]["annotations"]["example.com/owner"] == "ML team"
    for item in manifests.objects + pods(manifests):
        assert item["metadata"]["labels"]["cost-centre"] == "42"
    assert manifests.loaded.common.labels == {"cost-centre": "42"}


def test_a_common_label_makes_no_new_generation_and_a_pods_own_label_wins(helm: Helm) -> None:
    own = {"workerGroups": {"cpu": {"podLabels": {"cost-centre": "7"}}}}
    before, after = helm.render(own), helm.render(own | COMMON)
    old, new = (build_blueprint(sources(*each.all("Deployment"))) for each in (before, after))
    assert (new, after.settings["podsDigest"]) == (old, before.settings["podsDigest"])
    assert new.groups["cpu"].pod["metadata"]["labels"]["cost-centre"] == "7"
    assert after.settings["digest"] != before.settings["digest"]


def test_common_keys_that_cannot_work_are_refused(helm: Helm) -> None:
    labels = {"a b": "c", "owner": "ml@example.com", "rayshift/group": "x", "app.kubernetes.io/instance": "x"}
    said = helm.refusal({"commonLabels": labels, "commonAnnotations": {"helm.sh/hook": "test"}})
    for words in (
        'commonLabels: Kubernetes refuses the key "a b"',
        'commonLabels.owner: "ml@example.com" cannot be',
        "commonLabels: the chart or Helm sets rayshift/group",
        "commonLabels: the chart or Helm sets app.kubernetes.io/instance",
        "commonAnnotations: the chart or Helm sets helm.sh/hook",
    ):
        assert words in said


def test_globals_are_read_only_when_asked_for(helm: Helm) -> None:
    given = {"global": {"imageRegistry": "mirror.example.com/hub/", "imagePullSecrets": ["all", {"name": "own"}]}}
    groups = {
        "a": {"image": {"repository": "old.example.com:5000/ranker"}},
        "b": {"image": {"repository": "mirror.example.com/hub/ranker"}},
    }
    values = {"workerGroups": groups, "imagePullSecrets": ["own"]}
    assert helm.render(values | given).objects == helm.render(values).objects
    found = [pod["spec"] for pod in pods(helm.render(values | given | {"useGlobals": True}))]
    assert {pod["containers"][0]["image"].rpartition(":")[0] for pod in found} == {
        f"mirror.example.com/hub/{path}" for path in ("library/python", "rayproject/ray", "ranker")
    }
    assert all(pod["imagePullSecrets"] == [{"name": "all"}, {"name": "own"}] for pod in found)


def test_malformed_globals_are_refused_only_when_they_are_read(helm: Helm) -> None:
    given = {"global": {"imageRegistry": "https://example.com", "imagePullSecrets": "one"}}
    helm.render(given)
    said = helm.refusal(given | {"useGlobals": True})
    assert "global.imageRegistry: it is not" in said
    assert "global.imagePullSecrets: it is not" in said


def test_hook_pods_opt_out_of_injectors_unless_the_user_opts_in(helm: Helm) -> None:
    hooks = {"podAnnotations": {"vault.hashicorp.com/agent-inject": True}, "allowedSidecars": ["a", "b"]}
    manifests = helm.render({"hooks": hooks})
    for pod in manifests.hook_pods():
        assert pod["metadata"]["labels"]["kuma.io/sidecar-injection"] == "disabled"
        assert pod["metadata"]["annotations"]["linkerd.io/inject"] == "disabled"
        assert pod["metadata"]["annotations"]["vault.hashicorp.com/agent-inject"] == "true"
    assert {"name": ALLOWED_ENV, "value": "a b"} in manifests.get("Pod", "-test")["spec"]["containers"][0]["env"]


def rights(rules: list[Object]) -> set[tuple[str, ...]]:
    return {
        (group, resource, name, verb)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
        for verb in rule["verbs"]
    }


def test_with_the_users_account_every_hook_runs_as_it_and_no_rbac_is_rendered(helm: Helm) -> None:
    manifests = helm.render(EVERYTHING | OWN | {"serviceAccount": {"create": False, "name": "ray"}})
    assert not {"ServiceAccount", "Role", "RoleBinding"} & {kind for kind, _ in manifests.names()}
    assert {pod["spec"]["serviceAccountName"] for pod in manifests.hook_pods()} == {"mine"}
    assert "*/ns/ml/sa/mine" in json.dumps(manifests.all("AuthorizationPolicy"))


@pytest.mark.parametrize("feature", ["", "autoscaling", "istio", "httpRoute", "watch"])
def test_the_manual_lists_exactly_the_rights_that_are_granted_and_checked(helm: Helm, feature: str) -> None:
    page = blocks("guides/platform.md")
    (role,) = (yaml.safe_load(block.text) for block in page if block.mark == "role")
    listed = role["rules"] + [
        rule for block in page if block.mark == feature != "" for rule in yaml.safe_load(block.text)
    ]
    values = {feature: EVERYTHING[feature]} if feature else {}
    granted = [rule for each in helm.render(values, release="shop").all("Role") for rule in each["rules"]]
    job = helm.render(values | OWN, release="shop").get("Job", "-preflight-1")
    checked = json.loads(by_name(job["spec"]["template"]["spec"]["containers"][0]["env"])[RIGHTS_ENV]["value"])
    assert rights(listed) == rights(granted) == rights(checked)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"rbac": {"create": False}}, "the hooks need an account of yours"),
        ({"rbac": {"serviceAccountName": "mine"}}, "Set rbac.create=false"),
        ({"rbac": {"create": False, "serviceAccountName": "A b"}}, "cannot name a ServiceAccount"),
        (OWN | {"autoscaling": {"enabled": True}, "serviceAccount": {"name": "mine"}}, "would get the hooks' rights"),
    ],
)
def test_an_account_that_cannot_work_is_refused(helm: Helm, values: Object, words: str) -> None:
    assert words in helm.refusal(values)


def test_an_account_that_does_not_exist_is_refused(helm: Helm, tmp_path: Path) -> None:
    present = {"ConfigMap/kube-root-ca.crt": {"data": {}}, "ServiceAccount/mine": {"metadata": {}}}
    chart = chart_that_finds(tmp_path, present)
    helm.render(OWN, chart=chart)
    other = {"rbac": {"create": False, "serviceAccountName": "other"}}
    assert "has no ServiceAccount other" in helm.refusal(other, chart=chart)
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "other"}}
    helm.render(other | {"extraObjects": [account]}, chart=chart)


def test_the_users_account_costs_a_preflight_job_only_when_it_needs_other_rights(helm: Helm, tmp_path: Path) -> None:
    settings = helm.render(OWN).settings
    state = {"format": 1, "live": "one", "generations": {"one": {"digest": settings["digest"]}}}
    stored = {"settings": settings, "state": state}
    chart = chart_that_finds(
        tmp_path,
        {f"ConfigMap/demo-rayshift-{key}": {"data": {f"{key}.json": json.dumps(stored[key])}} for key in stored},
    )
    for change, expected in (({}, False), (COMMON, False), ({"httpRoute": EVERYTHING["httpRoute"]}, True)):
        names = helm.render(OWN | change, "--is-upgrade", chart=chart).names()
        assert (("Job", "demo-rayshift-preflight-1") in names) is expected


def test_node_autoscalers_are_asked_to_spare_the_head_and_the_hooks(helm: Helm) -> None:
    def asked(values: Object) -> set[str]:
        found = [pod["metadata"] for pod in pods(helm.render({"workerGroups": {"cpu": {}}} | values))]
        labels = [each["labels"] for each in found if REQUESTS.items() <= each.get("annotations", {}).items()]
        return {each.get("rayshift/job") or each["rayshift/group"] for each in labels}

    hooks = {"preflight", "cutover", "guard", "test"}
    assert asked({}) == {"head", *hooks}
    assert asked({"head": {"podAnnotations": {"karpenter.sh/do-not-disrupt": False}}}) == hooks
    assert asked({"evictionProtection": {"enabled": False}}) == set()
