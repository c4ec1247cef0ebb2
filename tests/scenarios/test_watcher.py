"""The watcher puts back what is deleted or edited, writes nothing while all is well, and gives way to Helm."""

import pytest

from rayshift_hooks.conventions import JOB, name_of
from rayshift_hooks.entry.watcher.last_seen import guarded

VALUES = {"watch": True, "routers": ("istio", "httpRoute")}
OTHER_PORT = {"spec": {"ports": [{"name": "serve", "port": 1}]}}
OTHER_IMAGE = {
    "spec": {
        "template": {
            "spec": {"containers": [{"name": "ray", "image": "missing", "args": [], "resources": {"limits": {}}}]}
        }
    }
}


@pytest.fixture
def watched(empty):
    assert empty.helm.install(**VALUES).ok
    empty.wire.interceptors.remove(empty.gateway.guard)  # the damage itself breaks its rules
    empty.run_for(5)
    return empty


def writes(sim):
    return [call for call in sim.wire.calls if call.command == "watch" and call.writes]


def test_it_writes_nothing_through_an_upgrade_and_calls_nothing_while_nothing_changes(watched):
    assert watched.helm.upgrade(image="v2", **VALUES).ok
    assert not watched.helm.upgrade(image="crashing", **VALUES).ok
    watched.settle()
    watched.run_for(5)
    assert writes(watched) == []
    watched.wire.calls.clear()
    watched.run_for(120)
    assert watched.wire.calls == []


@pytest.mark.parametrize(
    ("kind", "name", "edit"),
    [
        ("Service", "demo-serve", None),
        ("Service", "demo-serve", OTHER_PORT),
        ("Service", "demo-serve", {"metadata": {"labels": {"rayshift/cluster": None}}}),
        ("Service", "{live}-head", None),
        ("ConfigMap", "demo-state", None),
        ("ConfigMap", "demo-state", {"data": {"state.json": "{"}}),
        ("ConfigMap", "demo-state", {"data": {"state.json": '{"generations": {}}'}}),
        ("ConfigMap", "{live}", None),
        ("Secret", "{live}", None),
        ("PodDisruptionBudget", "{live}", None),
        ("Deployment", "{live}-cpu", None),
        ("Deployment", "{live}-cpu", OTHER_IMAGE),
        # The watcher's own undoing of these only removes a field, as a stranger's edit might.
        ("Deployment", "{live}-cpu", {"spec": {"template": {"spec": {"nodeSelector": {"pool": "none"}}}}}),
        ("ConfigMap", "{live}", {"data": {"more": "x"}}),
        ("HTTPRoute", "demo-serve-template", {"spec": {"more": "x"}}),
        ("VirtualService", "demo-serve-routes", None),
        ("VirtualService", "demo-serve-template", None),
        ("HTTPRoute", "demo-serve", {"spec": {"hostnames": ["other"]}}),
    ],
)
def test_what_is_deleted_or_edited_is_back_within_10_seconds(watched, kind, name, edit):
    live, name = watched.live, name.format(live=watched.live)
    before, objects = guarded(watched.api.get(kind, name)), names(watched)
    watched.api.edit(kind, name, edit) if edit else watched.api.delete(kind, name)
    watched.run_for(10)
    assert guarded(watched.api.get(kind, name)) == before
    assert (watched.live, watched.serving(), names(watched)) == (live, {"v1"}, objects)
    watched.wire.calls.clear()
    watched.run_for(20)
    assert writes(watched) == []


def names(sim):
    """Without DestinationRules, of which live keeps one that it needed only as a candidate."""
    kinds = sim.api.objects.keys() - {"Event", "Pod", "DestinationRule"}
    return {(kind, name) for kind in kinds for name in sim.api.objects[kind]}


def test_a_selector_and_a_size_are_set_right(watched):
    watched.api.edit("Service", "demo-serve", {"spec": {"selector": {"more": "x"}}})
    watched.api.edit("Deployment", f"{watched.live}-cpu", {"spec": {"replicas": 3}})
    watched.run_for(10)
    assert (watched.serving(), len(watched.pods(watched.live))) == ({"v1"}, 2)


def test_an_edit_of_the_state_cannot_make_the_standby_live(watched):
    earlier = watched.api.get("ConfigMap", "demo-state")["data"]
    assert watched.helm.upgrade(image="v2", rollout={"keepPrevious": 60}, **VALUES).ok
    watched.api.edit("ConfigMap", "demo-state", {"data": earlier})
    watched.run_for(10)
    assert (watched.serving(), sorted(watched.roles.values())) == ({"v2"}, ["live", "standby"])


def test_it_finishes_a_retirement_whose_job_was_lost(watched):
    assert watched.helm.upgrade(image="v2", **VALUES).ok
    watched.api.delete("Job", name_of(watched.api.all("Job", f"{JOB}=retire")[0]))
    watched.run_for(30)
    assert watched.generations == {watched.live}


def test_what_the_installer_changes_is_left_alone(watched):
    watched.api.edit("ConfigMap", "demo-anchor", {}, manager="argocd")
    watched.api.edit("Service", "demo-serve", OTHER_PORT, manager="argocd")
    watched.run_for(10)
    assert writes(watched) == []


def test_it_waits_for_a_helm_action_to_end(watched):
    action = watched.helm.upgrade(wait=False, image="v2", rollout={"bake": 20}, **VALUES)
    watched.run_for(5)
    watched.api.delete("Service", "demo-preview")
    assert watched.helm.finish(action).ok
    assert writes(watched) == []
    watched.run_for(10)
    assert watched.selected("preview") == watched.live


def test_an_uninstall_leaves_nothing(watched):
    watched.helm.uninstall()
    watched.run_for(10)
    assert (names(watched), watched.scheduler.programs) == (set(), [])


def test_metrics_tell_the_phase_the_live_generation_the_last_result_and_the_drift(watched):
    assert not watched.helm.upgrade(image="crashing", **VALUES).ok
    watched.api.delete("ConfigMap", "demo-anchor")
    watched.run_for(10)
    lines = watched.jobs.watches.metrics.splitlines()
    expected = [
        'rayshift_phase{phase="steady"} 1.0',
        f'rayshift_generation_info{{generation="{watched.live}",role="live"}} 1.0',
        "rayshift_last_action_succeeded{} 0.0",
        'rayshift_drift{kind="needs_helm"} 1.0',
    ]
    assert [each for each in expected if each not in lines] == []
