from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

import pytest

from rayshift_node.agent.server import Server
from rayshift_node.common.local_ray import REFUSED, Answer
from tests.unit.loopback import running


class Agent:
    def __init__(self) -> None:
        self.port, self.calls = 0, []

    def probe(self, name: str) -> bool:
        return name == "live"

    def status(self) -> dict:
        self.calls.append("status")
        return {"inFlight": 2}

    def apply_orders(self, orders: dict) -> None:
        self.calls.append(orders)

    def ask_ray(self, path: str) -> Answer:
        self.calls.append(path)
        return Answer(REFUSED)

    def ask(self, method: str, path: str, token: str | None = "right", body: str | None = None) -> tuple[int, bytes]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
            connection.request(method, path, body, {} if token is None else {"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            return response.status, response.read()


@pytest.fixture
def agent() -> Iterator[Agent]:
    agent = Agent()
    with running(Server(("127.0.0.1", 0), agent, "right")) as agent.port:
        yield agent


def test_the_kubelets_probes_need_no_token(agent: Agent) -> None:
    assert [agent.ask("GET", path, None)[0] for path in ("/live", "/ready")] == [200, 503]


@pytest.mark.parametrize("token", [None, "", "wrong", "righ", "rïght"])
def test_everything_else_needs_the_token(agent: Agent, token: str | None) -> None:
    for method, path in [("GET", "/status"), ("GET", "/traffic/a"), ("GET", "/ray/api/jobs/"), ("PUT", "/orders")]:
        assert agent.ask(method, path, token) == (401, b"")
    assert agent.calls == []


def test_the_hooks_can_read_and_give_orders(agent: Agent) -> None:
    assert agent.ask("GET", "/status") == (200, b'{"inFlight": 2}')
    assert agent.ask("PUT", "/orders", body='{"shed": true}')[0] == 200
    assert agent.ask("GET", "/ray/api/jobs/")[0] == 502
    assert agent.calls == ["status", {"shed": True}, "/api/jobs/"]


def test_ray_cannot_be_written_to_through_the_agent(agent: Agent) -> None:
    assert agent.ask("PUT", "/ray/api/serve/applications/")[0] == 404


@pytest.mark.parametrize("body", [None, "{", "[]"])
def test_a_garbled_order_is_refused(agent: Agent, body: str | None) -> None:
    assert (agent.ask("PUT", "/orders", body=body)[0], agent.calls) == (400, [])
