"""Answers for a Ray job that this head does not know: from the head that has it, or else from `job_copies`.

It runs in Ray's dashboard, where `ray_patches.other_heads_jobs` puts it, and acts only on a 404 of the Jobs API. The
agent must not import it, as it loads aiohttp.
"""

from __future__ import annotations

import asyncio
import os
import socket
from typing import Any
from urllib.parse import quote, unquote

import aiohttp
from aiohttp import web
from yarl import URL

from rayshift_node import contract
from rayshift_node.common import job_copies, job_relay, variables

# DNS lists a deleted pod for a while, and nothing answers at its address.
_CONNECT_SECONDS = 2
_ANSWER_SECONDS = 20


@web.middleware
async def middleware(request: web.Request, handler: Any) -> web.StreamResponse:
    own: web.StreamResponse = await handler(request)
    if own.status != 404 or own.prepared or not (asked := job_relay.PATH.fullmatch(request.rel_url.raw_path)):
        return own
    job, action = unquote(asked[1]), asked[2]
    copy = job_copies.read(job)
    timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout) as session:
        heads = [] if job_relay.HEADER in request.headers else await _other_heads()
        answers = dict(zip(heads, await asyncio.gather(*(_record(session, head, job) for head in heads))))
        records = {head: record for head, record in answers.items() if record}
        head = max(records, key=lambda each: job_copies.started(records[each]), default=None)
        if head and not (copy and job_copies.started(copy["record"]) >= job_copies.started(records[head])):
            if request.method == "GET" and not action:
                return web.json_response({**records[head], "runtime_env": None})  # Ray hides it from some callers
            try:
                return await _relay(request, session, head, job, action)
            except aiohttp.ClientError:
                answers[head] = None
    if copy := job_copies.read(job):  # again, as its head may have gone meanwhile
        return await _from_copy(request, copy, action)
    if None in answers.values():  # on a 404 a scheduler would run the job again
        return web.Response(status=503, text=f"Job {job} may be on another head, which did not answer. Try again.")
    return own


async def _other_heads() -> list[str]:
    name = os.environ.get(contract.HEADS_ENV)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM) if name else []
    except OSError:
        return []
    own = f"{os.environ.get(variables.POD_IP)},{os.environ.get(variables.POD_IPS)}".split(",")
    return [str(each[4][0]) for each in found if each[4][0] not in own]


def _addressed(method: str, head: str, job: str, action: str = "") -> dict[str, Any]:
    path = f"/api/jobs/{quote(job, safe='')}{action}"
    host = f"[{head}]" if ":" in head else head
    url = URL(f"http://{host}:{contract.AGENT_PORT}{path}", encoded=True)
    return {"url": url, "headers": {job_relay.HEADER: job_relay.signature(method, path)}}


async def _record(session: aiohttp.ClientSession, head: str, job: str) -> dict[str, Any] | None:
    """Empty if that head does not have the job, or is not there. None if it is there and does not say."""

    async def ask() -> dict[str, Any] | None:
        try:
            async with session.get(**_addressed("GET", head, job)) as response:
                if response.status == 500:
                    return None
                record = await response.json(content_type=None) if response.status == 200 else {}
        except (aiohttp.ClientError, ValueError):
            return {}
        # Ray also finds a job by its number, which every cluster counts from the start.
        return record if record.get("submission_id") == job else {}

    try:
        return await asyncio.wait_for(ask(), _ANSWER_SECONDS)
    except asyncio.TimeoutError:
        return None


async def _relay(
    request: web.Request, session: aiohttp.ClientSession, head: str, job: str, action: str
) -> web.StreamResponse:
    target = _addressed(request.method, head, job, action)
    if action != "/logs/tail":
        async with session.request(request.method, **target) as response:
            return web.Response(status=response.status, body=await response.read(), content_type=response.content_type)
    async with session.ws_connect(**target, max_msg_size=0) as source:
        client = web.WebSocketResponse()
        await client.prepare(request)
        async for message in source:
            if message.type == aiohttp.WSMsgType.TEXT:
                await client.send_str(message.data)
        # After a normal close, `ray job submit` exits with 0 for a job that still runs.
        if source.close_code != aiohttp.WSCloseCode.OK and request.transport:
            request.transport.close()
        return client


async def _from_copy(request: web.Request, copy: contract.JobCopy, action: str) -> web.StreamResponse:
    if action == "/logs/tail":
        client = web.WebSocketResponse()
        await client.prepare(request)
        await client.send_str(copy["logs"] or "")
        return client
    if request.method == "DELETE":
        job_copies.remove(copy["record"]["submission_id"])
        return web.json_response({"deleted": True})
    return web.json_response({"": copy["record"], "/logs": {"logs": copy["logs"]}, "/stop": {"stopped": False}}[action])
