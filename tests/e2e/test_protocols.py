"""gRPC and WebSocket through an upgrade, and the Serve mode that is refused."""

import subprocess

import pytest

from tests.e2e import shop
from tests.e2e.serving import VERSIONS, serve_under_load

pytestmark = pytest.mark.matrix
TALK_UNTIL_CLOSED = """
import sys, time
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

with connect(sys.argv[1]) as socket:
    try:
        for turn in range(600):
            socket.send("hello")
            print(socket.recv(30), flush=True) if turn == 0 else socket.recv(30)
            time.sleep(0.5)
    except ConnectionClosed as closed:
        print(closed.rcvd and closed.rcvd.code)
"""


@pytest.fixture(scope="module")
def serving(module_namespace):
    clients = {"busy": 1, "grpc": 2, "grpc_stream": 1, "websocket": 1, "stream_seconds": 7, "pause": 0.1}
    with serve_under_load(module_namespace, values=shop.with_chat, **clients) as serving:
        yield serving


def test_grpc_calls_grpc_streams_and_websockets_move_over_and_none_fails(serving):
    version = next(VERSIONS)
    serving.release.upgrade(shop.with_chat(version))
    serving.assert_settles_on(version)
    assert {"grpc-1", "grpc_stream-1", "websocket-1"} <= serving.load.snapshot().last_version.keys()


def test_a_websocket_that_outlasts_the_drain_gets_a_close_frame(cluster, serving):
    release, version = serving.release, next(VERSIONS)
    command = ["kubectl", "--namespace", release.namespace.name, "exec", serving.load.pod, "--", "python3", "-c"]
    url = release.url.replace("http", "ws") + "/chat/"
    with cluster.popen(*command, TALK_UNTIL_CLOSED, url, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == f"{serving.version} heard hello\n"
        release.upgrade(shop.with_chat(version, {"rollout": {"drainTimeout": "18s"}}))
        assert client.poll() is None
        assert client.communicate(timeout=60)[0] == "1012\n"
    serving.assert_settles_on(version)


def test_haproxy_mode_is_refused_by_name(serving):
    haproxy = shop.with_chat("bad", env={"RAY_SERVE_ENABLE_HA_PROXY": "1"})
    serving.assert_fails(haproxy, ["RAY_SERVE_ENABLE_HA_PROXY takes requests around the proxy"])
