"""The threads of the real watcher: one for each watch, and one for the metrics' port. `entry/main.py` supplies it."""

import queue
import socket
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler
from typing import Any

from rayshift_hooks.errors import ApiError
from rayshift_hooks.kube.client import Api
from rayshift_hooks.kube.protocols import Change
from rayshift_node.common.exposition import CONTENT_TYPE

METRICS_PORT = 8080
_AGAIN_SECONDS = 5


class Host:
    """Implements `Watches`."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._changes: queue.SimpleQueue[Change] = queue.SimpleQueue()
        self._server = _Server()
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def follow(self, kind: str, labels: str) -> None:
        threading.Thread(target=self._follow, args=(kind, labels), daemon=True).start()

    def changes(self) -> list[Change]:
        return [self._changes.get() for _ in range(self._changes.qsize())]

    def publish(self, metrics: str) -> None:
        self._server.body = metrics.encode()

    def _follow(self, kind: str, labels: str) -> None:
        while True:
            try:
                for change in self._api.watch(kind, labels):
                    self._changes.put(change)
            except ApiError as error:
                print(f"cannot watch each {kind}, and will try again: {error}", flush=True)
                time.sleep(_AGAIN_SECONDS)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    body = b""

    def __init__(self) -> None:
        both = socket.has_dualstack_ipv6()
        super().__init__(("", METRICS_PORT), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = socket.create_server(
            self.server_address, family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both
        )


class _Handler(BaseHTTPRequestHandler):
    """Answers any path. It is the readiness probe too, and fails until a watch has listed its objects."""

    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        body = self.server.body
        self.send_response_only(200 if body else 503)
        self.send_header("Content-Type", CONTENT_TYPE)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes come all day."""
