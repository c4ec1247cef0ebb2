"""Which revisions get the Job that runs while Helm waits."""

import json

import pytest

from tests.chart.looking_up import chart_that_finds
from tests.chart.parent import parent_chart
from tests.chart.rendering import APP

CLAIMED = {"common": {"volumes": [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}]}}
NEIGHBOUR = {"extraObjects": [{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "front"}}]}
SERVING = {"serve": {"config": APP}}
TWO_ROUTES = {"applications": [*APP["applications"], {"name": "b", "import_path": "b:app", "route_prefix": "/b"}]}
LIVE = {
    "ConfigMap/demo-rayshift-state": {"data": {"state.json": json.dumps({"live": "g", "generations": {"g": {}}})}},
    "ConfigMap/g": {"data": {"serve.json": json.dumps(APP)}},
}


def names(manifests):
    return [name for kind, name in manifests.names() if kind == "Job" and "-unblock-" in name]


@pytest.mark.parametrize(
    ("values", "phase", "jobs"),
    [
        ({"serve": {"config": TWO_ROUTES}}, "", 0),
        (CLAIMED, "Bound", 0),
        (CLAIMED, "Pending", 1),
        (CLAIMED, "", 1),
        ({**NEIGHBOUR, **SERVING, "image": {"tag": "2.61.1"}}, "", 0),
        ({**NEIGHBOUR, "serve": {"config": TWO_ROUTES}}, "", 1),
        ({"hooks": {"unblock": "always"}}, "", 1),
        ({**CLAIMED, "hooks": {"unblock": "never"}}, "", 0),
        ({**CLAIMED, "hooks": {"mode": "job"}}, "", 0),
    ],
)
def test_only_an_upgrade_that_may_deadlock_gets_the_job(helm, tmp_path, values, phase, jobs):
    claim = {"PersistentVolumeClaim/models": {"status": {"phase": phase}}} if phase else {}
    chart = chart_that_finds(tmp_path, {**LIVE, **claim})
    assert len(names(helm.render(values, "--is-upgrade", chart=chart))) == jobs


def test_a_subchart_that_serves_gets_it_at_its_install(helm, tmp_path):
    assert len(names(helm.render({"chat": SERVING}, chart=parent_chart(tmp_path, ("chat", "idle"))))) == 1


def test_a_tool_that_renders_every_sync_as_an_install_runs_it_again_only_for_a_new_need(helm):
    first = names(helm.render({**NEIGHBOUR, **SERVING}))
    assert names(helm.render({**NEIGHBOUR, **SERVING, "image": {"tag": "2.61.1"}})) == first
    assert names(helm.render({**NEIGHBOUR, "serve": {"config": TWO_ROUTES}})) != first
