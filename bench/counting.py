"""Measures what rayshift's counting adds to a request in Serve's proxy, alone: with no Ray and no socket."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from rayshift_node.common.request_counts import RequestCounts
from rayshift_node.common.shared_counters import open_counters
from rayshift_node.ingress.shedder import Shedder
from rayshift_node.ray_patches.request_outcomes import counting

_REQUESTS = 50_000
_REQUEST = SimpleNamespace(request_type="http")
_METADATA = SimpleNamespace(application_name="app")
_MESSAGES = (
    {"type": "http.response.start", "status": 200},
    {"type": "http.response.body", "body": b"{}"},
    SimpleNamespace(code="200", is_error=False),
)


@dataclass(frozen=True)
class _Info:
    response_generator: AsyncIterator[Any]
    metadata: Any = None


def table(rounds: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        bare = _proxy(_handler_info)
        counted = Shedder(_proxy(counting(_handler_info, RequestCounts(folder))), open_counters(folder))
        pairs = [[asyncio.run(_microseconds(each)) for each in (bare, counted)] for _ in range(rounds)]
    without, with_it = (statistics.median(each) for each in zip(*pairs, strict=True))
    return f"Counting and shedding add {with_it - without:.1f} µs to a request, which takes {without:.1f} µs without."


def _handler_info(proxy: object, request: object) -> _Info:
    async def messages() -> AsyncIterator[Any]:
        for message in _MESSAGES:
            yield message

    return _Info(messages(), _METADATA)


def _proxy(handler_info: Any) -> Any:
    async def application(scope: object, receive: object, send: Any) -> None:
        async for message in handler_info(None, _REQUEST).response_generator:
            if isinstance(message, dict):
                await send(message)

    return application


async def _microseconds(application: Any) -> float:
    async def send(message: object) -> None:
        pass

    scope, began = {"type": "http", "path": "/"}, time.process_time()
    for _ in range(_REQUESTS):
        await application(scope, None, send)
    return 1e6 * (time.process_time() - began) / _REQUESTS
