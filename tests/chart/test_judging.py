"""The values of the bake, of mirror steps and of the preview header, and the watcher's objects."""

import json

import pytest

from rayshift_hooks.model.settings import Step
from tests.chart.rendering import APP
from tests.lab.release import merge

SERVES = {"serve": {"config": APP}}
ROUTE = {**SERVES, "httpRoute": {"enabled": True, "parentRefs": [{"name": "public"}]}}
WATCH = {"watch": {"enabled": True}}


def test_the_values_reach_the_hooks_as_typed(helm):
    steps = [{"mirror": "50", "pause": "10s"}, {"weight": 10, "pause": 5}]
    rollout = {"bake": "1m30s", "maxLatencyRatio": "1.5", "previewHeader": "X-Preview: a b", "steps": steps}
    manifests = helm.render({"rollout": rollout, **ROUTE})
    found = manifests.loaded.rollout
    assert [step["weight"] for step in manifests.settings["rollout"]["steps"]] == [0, 10], "0.1.0 reads every weight"
    assert (found.bake, found.max_latency_ratio, found.preview_header) == (90, 1.5, "X-Preview: a b")
    assert found.steps == (Step(0, 10, mirror=50), Step(10, 5))


@pytest.mark.parametrize(
    ("rollout", "routes", "error"),
    [
        ({"bake": "5m"}, {}, "rollout.bake: it takes 300s, and rollout.timeout allows 270s"),
        ({"bake": "3m", "overlap": "45s"}, {}, "the overlap before it and after it 90s"),
        ({"maxLatencyRatio": 0.5}, {}, "rollout.maxLatencyRatio: 0.5 is not a ratio above 1"),
        ({"maxLatencyRatio": "2x"}, {}, 'rollout.maxLatencyRatio: "2x" is not a ratio'),
        ({"previewHeader": "x-preview"}, {}, "a Service cannot route by a header"),
        ({"previewHeader": "x preview"}, ROUTE, "is not a header"),
        ({"previewHeader": "x: a\nb"}, ROUTE, "is not a header"),
        ({"previewHeader": "x", "strategy": "rolling"}, ROUTE, "rollout.strategy=rolling has none"),
        ({"steps": [{"mirror": 100, "pause": 1}]}, {}, "a Service cannot split its traffic"),
        ({"steps": [{"pause": 1}]}, ROUTE, "either weight or mirror"),
        ({"steps": [{"mirror": 5, "weight": 5, "pause": 1}]}, ROUTE, "either weight or mirror"),
        ({"steps": [{"mirror": 0, "pause": 1}]}, ROUTE, "Use 1 to 100"),
        ({"steps": [{"weight": 5, "pause": 1}, {"mirror": 5, "pause": 1}]}, ROUTE, "steps that mirror first"),
    ],
)
def test_what_cannot_work_is_refused_by_name(helm, rollout, routes, error):
    assert error in helm.refusal({"rollout": rollout, **routes})


def watcher(helm, *values):
    return helm.render(merge(SERVES, WATCH, *values)).get("Deployment", "watch")["spec"]["template"]


def test_the_watcher_is_told_the_services_and_routes_of_its_revision(helm):
    (container,) = watcher(helm, ROUTE, {"services": {"serve": {"aliases": ["old"]}}})["spec"]["containers"]
    told = json.loads(container["env"][-1]["value"])
    assert "HTTPRoute" in told["kinds"]
    assert ["Service", "old"] in told["objects"]
    assert [kind for kind, _ in told["objects"]] == [*["Service"] * 5, "HTTPRoute", "ConfigMap"]


def test_the_watcher_may_be_evicted_and_outlasts_an_ordinary_upgrade(helm):
    pod = watcher(helm)
    assert "karpenter.sh/do-not-disrupt" not in pod["metadata"]["annotations"]
    assert watcher(helm, {"image": {"tag": "2.60.0"}, "rollout": {"bake": 5}}) == pod
