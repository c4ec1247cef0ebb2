"""The real Kubernetes client, against a server on loopback."""

import json
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest
import urllib3
from kubernetes import client

from rayshift_hooks.errors import ApiError
from rayshift_hooks.kube import client as kube
from tests.unit.loopback import Request, site


@pytest.fixture(autouse=True)
def _simulated_time(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(urllib3.Retry, "sleep", lambda *_: None)


@contextmanager
def server(*statuses: int, body: str = "{}") -> Iterator[tuple[kube.Api, list[Request]]]:
    """Answers with each status in turn, and then with the last."""
    left = list(statuses or [200])
    with site(lambda _: (left.pop(0) if len(left) > 1 else left[0], body)) as api:
        configuration = client.Configuration(host=api.url)
        configuration.proxy, configuration.retries = None, False
        yield kube.Api(client.ApiClient(configuration), "ml"), api.requests


def test_a_selector_arrives_whole_and_items_get_their_kind() -> None:
    with server(body='{"items": [{"metadata": {}}]}') as (api, requests):
        assert api.find("Job", "a/b=c,d in (e,f),g!=h", metadata_only=True) == [{"metadata": {}, "kind": "Job"}]
    url = urlsplit(requests[0].path)
    assert url.path == "/apis/batch/v1/namespaces/ml/jobs"
    assert parse_qs(url.query) == {"labelSelector": ["a/b=c,d in (e,f),g!=h"]}
    assert "PartialObjectMetadataList" in requests[0].headers["Accept"]


@pytest.mark.parametrize(
    ("patch", "kind"), [({"spec": {"gone": None}}, "merge"), ([{"op": "add", "path": "/a", "value": None}], "json")]
)
def test_a_patch_keeps_its_type_and_its_nulls(patch: dict | list, kind: str) -> None:
    with server() as (api, requests):
        api.patch("Service", "s", patch)
    assert requests[0].path == "/api/v1/namespaces/ml/services/s?fieldManager=rayshift"
    assert (requests[0].headers["Content-Type"], json.loads(requests[0].body)) == (
        f"application/{kind}-patch+json",
        patch,
    )


def test_a_deletion_takes_dependents_along_and_carries_its_preconditions() -> None:
    with server() as (api, requests):
        api.delete("Job", "j", {"uid": "1"})
    assert json.loads(requests[0].body) == {"propagationPolicy": "Background", "preconditions": {"uid": "1"}}


def test_what_is_absent_is_no_error() -> None:
    with server(404) as (api, _):
        assert [api.get("Pod", "p"), api.patch("Pod", "p", {"a": 1}), api.delete("Pod", "p")] == [None] * 3


def test_a_short_outage_is_waited_out() -> None:
    with server(503, 429, 200) as (api, _):
        assert api.get("Pod", "p") == {}


def test_a_server_that_hangs_gets_no_more_time_than_one_that_is_away() -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configuration = client.Configuration(host=f"http://127.0.0.1:{silent.getsockname()[1]}")
        configuration.proxy = None
        api, began = kube.Api(client.ApiClient(configuration), "ml"), time.monotonic()
        api.patience_seconds = 0.5
        with pytest.raises(ApiError, match="timed out"):
            api.get("Pod", "p")
    assert 0.4 < time.monotonic() - began < 5


@pytest.mark.parametrize(
    ("status", "refused", "retried"), [(403, True, False), (409, False, False), (500, False, True)]
)
def test_an_error_carries_the_servers_words(status: int, refused: bool, retried: bool) -> None:
    with (
        server(status, body='{"message": "why"}') as (api, requests),
        pytest.raises(ApiError, match=r"^why$") as raised,
    ):
        api.create({"kind": "Secret", "metadata": {"name": "s"}})
    assert (raised.value.refused, len(requests) > 1) == (refused, retried)


def test_a_log_that_cannot_be_read_does_not_delay_the_verdict() -> None:
    with server(500) as (api, requests):
        assert (api.log("p", "ray"), len(requests)) == ("", 1)
