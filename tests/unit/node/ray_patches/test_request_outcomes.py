import asyncio
import sys
from types import SimpleNamespace

import pytest

from rayshift_node.common.request_counts import RequestCounts
from rayshift_node.ray_patches import request_outcomes


def start(status):
    return {"type": "http.response.start", "status": status}


def summary(code, is_error=False):
    return SimpleNamespace(code=code, is_error=is_error)


def grpc(name):
    return summary(SimpleNamespace(name=name), name != "OK")


BODY, CHUNK = {"type": "http.response.body"}, {"type": "http.response.body", "more_body": True}


def counted(folder, messages, kind="http", application="shop", hung_up=False, code=None):
    """Returns the requests, the errors and the number of times kept."""

    async def stream():
        for message in messages:
            yield message

    async def receive():
        await asyncio.sleep(0 if hung_up else 60)
        return {"type": "http.disconnect"}

    async def serve():
        info = type("Info", (), {})()
        info.response_generator, info.metadata = stream(), SimpleNamespace(application_name=application)
        request = SimpleNamespace(request_type=kind, receive=receive, context=SimpleNamespace(code=lambda: code))
        wrapped = request_outcomes.counting(lambda *_: info, RequestCounts(folder))(None, request)
        return [message async for message in wrapped.response_generator]

    assert asyncio.run(serve()) == messages
    return [(each["requests"], each["errors"], sum(each["buckets"].values())) for each in RequestCounts(folder).read()]


GOOD, FAILED, FAILED_LATER = [(1, 0, 1)], [(1, 1, 0)], [(1, 1, 1)]


@pytest.mark.parametrize(
    ("messages", "options", "expected"),
    [
        ([start(200), BODY, summary("200")], {}, GOOD),
        ([start(404), BODY, summary("404", True)], {}, GOOD),
        ([start(503), BODY, summary("503", True)], {}, FAILED),
        ([start(408), BODY, summary(408, True)], {}, FAILED),
        ([summary(499, True)], {"hung_up": True}, GOOD),
        ([start(200), CHUNK, CHUNK, BODY, summary("200")], {}, GOOD),
        ([start(200), CHUNK, summary("200")], {"hung_up": True}, GOOD),
        ([start(200), CHUNK, summary("200")], {}, FAILED_LATER),
        ([start(200), CHUNK, start(500)], {}, FAILED_LATER),
        ([start(200), BODY, summary("200")], {"application": ""}, []),
        ([{"type": "websocket.accept"}, summary("1006", True)], {"kind": "websocket"}, GOOD),
        ([{"type": "websocket.accept"}, {"type": "websocket.close", "code": 1011}, summary("1011")], {}, FAILED_LATER),
        ([b"answer", grpc("OK")], {"kind": "grpc"}, GOOD),
        ([grpc("INTERNAL")], {"kind": "grpc"}, FAILED),
        ([grpc("INVALID_ARGUMENT")], {"kind": "grpc"}, GOOD),
        ([b"one", grpc("CANCELLED")], {"kind": "grpc"}, GOOD),
        ([b"answer", grpc("OK")], {"kind": "grpc", "code": SimpleNamespace(name="INTERNAL")}, FAILED_LATER),
    ],
)
def test_only_the_versions_own_failures_are_errors(tmp_path, messages, options, expected):
    assert counted(tmp_path, messages, **options) == expected


def test_a_ray_without_that_proxy_is_reported(monkeypatch, patches):
    monkeypatch.setitem(sys.modules, "ray.serve._private.proxy", None)
    request_outcomes.apply()
    assert patches.status() == {"requestOutcomes": False}
