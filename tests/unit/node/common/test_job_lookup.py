"""A dashboard with the middleware, and another head's agent and dashboard, all on loopback."""

import asyncio
import json
from http.client import HTTPConnection
from unittest.mock import AsyncMock, Mock

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from rayshift_node import contract
from rayshift_node.agent.server import Server
from rayshift_node.common import job_copies, job_lookup, job_relay
from rayshift_node.common.local_ray import LocalRay, ask
from tests.unit.loopback import running, site

RECORD = {"submission_id": "a b", "status": "RUNNING", "start_time": 5, "runtime_env": {"env_vars": {}}}
ANSWERS = {
    "/api/jobs/a%20b": (200, json.dumps(RECORD)),
    "/api/jobs/02000000": (200, json.dumps(RECORD)),
    "/api/jobs/a%20b/stop": (200, '{"stopped": true}'),
    "/api/jobs/broken": (500, ""),
}


@pytest.fixture
def other(patches, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "s3cret")
    with site(lambda request: ANSWERS.get(request.path, (404, ""))) as dashboard:
        spec = contract.NodeSpec(True, False, 1, dashboard_port=int(dashboard.url.rpartition(":")[2]))
        node = Mock(stream_from_ray=LocalRay(spec, "127.0.0.1").dashboard_stream)
        with running(Server(("127.0.0.1", 0), node, "its own")) as port:
            monkeypatch.setattr(contract, "AGENT_PORT", port)
            monkeypatch.setattr(job_lookup, "_other_heads", AsyncMock(return_value=["127.0.0.1"]))
            yield dashboard


def call(method, path, **headers):
    async def handle(request):
        return web.Response(status=200 if request.path.endswith("/own") else 404, text='"own"')

    async def run():
        app = web.Application(middlewares=[job_lookup.middleware])
        app.router.add_route("*", "/{path:.*}", handle)
        async with TestClient(TestServer(app)) as client:
            response = await client.request(method, f"/api/jobs/{path}", headers=headers)
            return response.status, response.status == 503 or json.loads(await response.text())

    return asyncio.run(run())


def test_the_head_that_has_the_job_answers(other) -> None:
    assert call("GET", "a b") == (200, {**RECORD, "runtime_env": None})
    assert call("POST", "a b/stop") == (200, {"stopped": True})
    assert other.requests[-1].headers["Authorization"] == "Bearer s3cret"


def test_no_other_head_is_asked_for_a_known_job_or_for_another_head(other) -> None:
    assert call("GET", "own") == (200, "own")
    assert call("GET", "a b", **{job_relay.HEADER: "1"}) == (404, "own")
    assert other.requests == []


@pytest.mark.parametrize(("job", "status"), [("unknown", 404), ("02000000", 404), ("broken", 503)])
def test_a_job_does_not_exist_only_if_the_other_heads_say_so(other, job, status) -> None:
    assert call("GET", job)[0] == status


def test_a_copy_answers_unless_a_later_job_has_its_id(other) -> None:
    job_copies.add([{"record": {**RECORD, "status": "FAILED", "start_time": 4}, "logs": "end"}])
    assert call("GET", "a b")[1]["status"] == "RUNNING"
    job_copies.add([{"record": {**RECORD, "status": "FAILED"}, "logs": "end"}])
    assert call("GET", "a b")[1]["status"] == "FAILED"
    assert (call("GET", "a b/logs")[1], call("POST", "a b/stop")[1]) == ({"logs": "end"}, {"stopped": False})
    assert (call("DELETE", "a b")[1], job_copies.read("a b")) == ({"deleted": True}, None)


def test_the_agent_passes_on_only_a_signed_request_about_one_job(other, monkeypatch) -> None:
    def status(method, path, signature):
        connection = HTTPConnection("127.0.0.1", contract.AGENT_PORT, timeout=5)
        return ask(connection, method, path, {job_relay.HEADER: signature}).status

    signed = job_relay.signature("GET", "/api/jobs/a")
    assert status("DELETE", "/api/jobs/a", signed) == 401
    assert status("POST", "/api/jobs/", job_relay.signature("POST", "/api/jobs/")) == 401
    monkeypatch.setenv("RAY_AUTH_TOKEN", "another")
    assert (status("GET", "/api/jobs/a", signed), other.requests) == (401, [])
