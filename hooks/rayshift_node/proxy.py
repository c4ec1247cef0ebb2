"""Runs inside Serve's proxy: counts requests, and moves clients away when the agent says so."""

from __future__ import annotations

import asyncio
import importlib
import os
from typing import TYPE_CHECKING, Any

from rayshift_node import board

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    Message = dict[str, Any]
    Send = Callable[[Message], Awaitable[None]]
    App = Callable[[Message, Any, Send], Awaitable[None]]

CALLBACK_ENV = "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH"
USER_CALLBACK_ENV = "RAYSHIFT_USER_PROXY_CALLBACK"
# "off" shows what shedding is for: keep-alive clients then stay on an old pod until it is deleted under them.
SHED_ENV = "RAYSHIFT_SHED"

_SERVES_OWN_PATHS = ("/-/healthz", "/-/routes")
_SERVICE_RESTART = 1012
_HANG_UP_POLL_SECONDS = 0.5
_GRPC_OPTIONS = {"grpc.max_connection_age_ms": 5_000, "grpc.max_connection_age_grace_ms": 24 * 3_600_000}


class Shedder:
    """ASGI middleware. `Connection: close` lets the client end the connection, which no request can race with."""

    def __init__(self, app: App, slots: memoryview, enabled: bool = True) -> None:
        self._app = app
        self._slots = slots
        self._enabled = enabled

    async def __call__(self, scope: Message, receive: Any, send: Send) -> None:
        slots = self._slots
        counted = int(scope["type"] != "lifespan" and not scope["path"].endswith(_SERVES_OWN_PATHS))

        async def send_and_shed(message: Message) -> None:
            if message["type"] == "http.response.start":
                if message["status"] >= 500:
                    slots[board.ERRORS] += counted
                if slots[board.SHED] and self._enabled:
                    kept = [header for header in message.get("headers", ()) if header[0].lower() != b"connection"]
                    message = {**message, "headers": [*kept, (b"connection", b"close")]}
            await send(message)

        slots[board.REQUESTS] += counted
        slots[board.IN_FLIGHT] += counted
        try:
            if scope["type"] == "websocket":
                await self._talk(scope, receive, send)
            else:
                await self._app(scope, receive, send_and_shed)
        finally:
            slots[board.IN_FLIGHT] -= counted

    async def _talk(self, scope: Message, receive: Any, send: Send) -> None:
        """A WebSocket cannot be shed. When time is up it gets a close frame, which tells its client to come back."""
        closed = False

        async def send_until_closed(message: Message) -> None:
            nonlocal closed
            if not closed:
                closed = message["type"] == "websocket.close"
                await send(message)

        async def hang_up() -> None:
            while not self._slots[board.HANG_UP]:
                await asyncio.sleep(_HANG_UP_POLL_SECONDS)
            await send_until_closed({"type": "websocket.close", "code": _SERVICE_RESTART, "reason": "reconnect"})

        watcher = asyncio.ensure_future(hang_up())
        try:
            await self._app(scope, receive, send_until_closed)
        finally:
            watcher.cancel()


def middlewares() -> list[Any]:
    """Serve calls this once as a proxy starts. It wraps the list from the inside out, so ours comes last."""
    from starlette.middleware import Middleware

    enabled = os.environ.get(SHED_ENV) != "off"
    if enabled:
        _age_grpc_connections()
    slots = board.open_board()
    slots[board.IN_FLIGHT] = 0
    return [*users_middlewares(), Middleware(Shedder, slots=slots, enabled=enabled)]


def users_middlewares() -> list[Any]:
    """Serve has one slot for a callback, so the user's own is called from ours."""
    path = os.environ.get(USER_CALLBACK_ENV)
    if not path:
        return []
    module, _, name = path.rpartition(":" if ":" in path else ".")
    return list(getattr(importlib.import_module(module), name)() or [])


def _age_grpc_connections() -> None:
    """gRPC has no `Connection: close`, and Ray no setting for a connection's age: extend the options that it gives."""
    from ray.serve._private import constants

    options = getattr(constants, "DEFAULT_GRPC_SERVER_OPTIONS", getattr(constants, "SERVE_GRPC_OPTIONS", None))
    if options is None:  # The oldest have no such list.
        from ray.serve._private import grpc_util

        if server := getattr(grpc_util, "gRPCServer", None):
            grpc_util.gRPCServer = lambda **given: server(
                **{**given, "options": [*_GRPC_OPTIONS.items(), *given.get("options", ())]}
            )
        return
    present = {name for name, _ in options}
    options.extend(option for option in _GRPC_OPTIONS.items() if option[0] not in present)
