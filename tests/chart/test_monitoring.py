"""The PodMonitor."""

import json
from pathlib import Path

import pytest

from tests.chart.looking_up import chart_that_finds
from tests.chart.rendering import Helm, Object


def endpoint(helm: Helm, values: Object) -> Object:
    (monitor,) = helm.render(values, "--set=podMonitor.enabled=true").all("PodMonitor")
    rays, agents, *heads = monitor["spec"]["podMetricsEndpoints"]
    assert (agents["port"], "authorization" in agents) == ("agent", False)
    assert [each["relabelings"][0]["replacement"] for each in heads] == ["$1:44217", "$1:44227"]
    return rays


def test_there_is_none_unless_asked_for(helm: Helm) -> None:
    assert helm.render().all("PodMonitor") == []


def test_it_selects_this_releases_ray_pods_and_carries_the_users_labels(helm: Helm) -> None:
    (monitor,) = helm.render({"podMonitor": {"enabled": True, "labels": {"release": 1}}}).all("PodMonitor")
    assert monitor["metadata"]["labels"]["release"] == "1"
    assert monitor["spec"]["selector"] == {
        "matchLabels": {"rayshift/cluster": "demo-rayshift"},
        "matchExpressions": [{"key": "rayshift/group", "operator": "Exists"}],
    }


def test_the_token_is_sent_only_when_auth_is_on(helm: Helm) -> None:
    for auth, secret in (({}, "demo-rayshift-auth"), ({"existingSecret": "mine"}, "mine")):
        credentials = {"name": secret, "key": "auth_token"}
        assert endpoint(helm, {"auth": auth})["authorization"] == {"type": "Bearer", "credentials": credentials}
    assert "authorization" not in endpoint(helm, {"auth": {"enabled": False}})


def test_the_grafana_label_names_the_generation_and_a_users_relabeling_has_the_last_word(helm: Helm) -> None:
    own = {"targetLabel": "ray_io_cluster", "replacement": "shop"}
    found = endpoint(helm, {"podMonitor": {"relabelings": [own], "interval": "1m", "scrapeTimeout": 5}})
    generation = ["__meta_kubernetes_pod_label_rayshift_generation"]
    assert found["relabelings"] == [
        {"action": "replace", "sourceLabels": generation, "targetLabel": "ray_io_cluster"},
        own,
    ]
    assert (found["port"], found["interval"], found["scrapeTimeout"]) == ("metrics", "60s", "5s")


def monitors(helm: Helm, folder: Path, live_has_auth: bool, auth: Object, **secrets: str) -> list[tuple[object, ...]]:
    """For an upgrade: what each PodMonitor asks of the generation, and the Secret of its token."""
    parts = {"head pod": "1", **({"auth token": "2"} if live_has_auth else {})}
    state = {"live": "two", "generations": {"one": {"parts": parts}, "two": {"parts": parts, "liveSince": 1}}}
    objects = {f"Secret/{name}": {"data": {"auth_token": token}} for name, token in secrets.items()}
    chart = chart_that_finds(
        folder, {"ConfigMap/demo-rayshift-state": {"data": {"state.json": json.dumps(state)}}, **objects}
    )
    rendered = helm.render({"auth": auth, "podMonitor": {"enabled": True}}, "--is-upgrade", chart=chart)
    return [
        (
            *((term["operator"], *term["values"]) for term in spec["selector"]["matchExpressions"][1:]),
            spec["podMetricsEndpoints"][0].get("authorization", {}).get("credentials", {}).get("name"),
        )
        for spec in (each["spec"] for each in rendered.all("PodMonitor"))
    ]


def test_live_is_still_scraped_with_no_token_by_an_upgrade_that_turns_auth_on(helm: Helm, tmp_path: Path) -> None:
    found = monitors(helm, tmp_path, False, {})
    assert found == [(("NotIn", "one", "two"), "demo-rayshift-auth"), (("In", "one", "two"), None)]


@pytest.mark.parametrize(("token", "secret"), [("live", "mine"), ("another", "two")])
def test_live_is_still_scraped_with_its_token_by_an_upgrade_that_turns_auth_off(
    helm: Helm, tmp_path: Path, token: str, secret: str
) -> None:
    found = monitors(helm, tmp_path, True, {"enabled": False, "existingSecret": "mine"}, two="live", mine=token)
    assert found == [(("NotIn", "one", "two"), None), (("In", "one", "two"), secret)]


@pytest.mark.parametrize(("auth", "secret"), [(True, "demo-rayshift-auth"), (False, None)])
def test_any_other_upgrade_has_one_monitor(helm: Helm, tmp_path: Path, auth: bool, secret: str | None) -> None:
    assert monitors(helm, tmp_path, auth, {"enabled": auth}) == [(secret,)]
