"""HTTP calls to the Ray processes of this pod: its dashboard, its Serve proxy and its raylet's health check.

The agent and the node provider use it. Ray is often starting or stopping, so a call that fails does not raise: its
`Answer` has the status REFUSED or TIMED_OUT.

It uses `http.client`. Importing `requests` would cost every agent time and memory, and `urllib` would follow redirects
and the image's proxy variables.
"""

from __future__ import annotations

import http.client
import os
import socket
from dataclasses import dataclass

from rayshift_node.contract import NodeSpec

APPLICATIONS = "/api/serve/applications/"
REFUSED = -1
TIMED_OUT = -2


@dataclass(frozen=True)
class Answer:
    """An HTTP response. A negative `status` says why there was none."""

    status: int
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()


class LocalRay:
    """Knows the addresses of this pod's Ray, and the dashboard's token."""

    def __init__(self, spec: NodeSpec, pod_ip: str) -> None:
        self._spec = spec
        self._pod_ip = pod_ip
        self._loopback = "::1" if ":" in pod_ip else "127.0.0.1"
        # With auth off, Ray refuses any Authorization header.
        token = os.environ.get("RAY_AUTH_TOKEN") if os.environ.get("RAY_AUTH_MODE") == "token" else None
        self._auth = {"Authorization": f"Bearer {token.strip()}"} if token else {}

    def dashboard(self, path: str, method: str = "GET", body: bytes | None = None, timeout: float = 10) -> Answer:
        connection = http.client.HTTPConnection(self._loopback, self._spec.dashboard_port, timeout=timeout)
        # The dashboard of Ray 2.40 answers 500 to any request that has no User-Agent.
        headers = {**self._auth, "Content-Type": "application/json", "User-Agent": "rayshift"}
        return ask(connection, method, path, headers, body)

    def dashboard_stream(self, method: str, path: str, headers: dict[str, str]) -> socket.socket:
        """Sends a request with no body, and leaves the answer's bytes to the caller. It may be a WebSocket."""
        connection = http.client.HTTPConnection(self._loopback, self._spec.dashboard_port)
        connection.request(
            method, path, None, {"Connection": "close", **headers, **self._auth, "User-Agent": "rayshift"}
        )
        stream: socket.socket = connection.sock
        return stream

    def proxy(self, method: str, path: str, headers: dict[str, str], body: bytes | None, timeout: float) -> Answer:
        address = (self._loopback, self._spec.serve_port)
        connection = http.client.HTTPConnection(*address, timeout=timeout)
        if self._spec.serve_tls:
            import ssl

            # The certificate is for the service's public name, and this call never leaves the pod.
            connection = http.client.HTTPSConnection(
                *address, timeout=timeout, context=ssl._create_unverified_context()
            )
        return ask(connection, method, path, headers, body)

    def proxy_health(self) -> int:
        return self.proxy("GET", "/-/healthz", {}, None, timeout=2).status

    def raylet_health(self) -> int:
        connection = http.client.HTTPConnection(self._pod_ip, self._spec.raylet_health_port, timeout=5)
        return ask(connection, "GET", "/api/local_raylet_healthz", {}).status


def ask(
    connection: http.client.HTTPConnection, method: str, path: str, headers: dict[str, str], body: bytes | None = None
) -> Answer:
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Answer(response.status, response.read(), tuple(response.getheaders()))
    except socket.timeout:
        return Answer(TIMED_OUT)
    except (OSError, http.client.HTTPException):
        return Answer(REFUSED)
    finally:
        connection.close()
