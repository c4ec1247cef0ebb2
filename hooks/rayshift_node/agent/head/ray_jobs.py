"""What a head that is about to go does for its Ray jobs: it copies them for the hooks, and names those that it ends."""

from __future__ import annotations

import contextlib
import json
import logging
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from rayshift_node.common import job_copies
from rayshift_node.common.local_ray import LocalRay
from rayshift_node.contract import JobCopy

log = logging.getLogger(__name__)

_UNFINISHED = ("PENDING", "RUNNING")
_CUT = {"status": "FAILED", "message": "The job had not ended when a rollout deleted its Ray cluster."}
_TEXT_BYTES = 16_000
# All copies must fit in one order, and be made before the hooks stop waiting.
_ALL_LOGS_BYTES = 2_000_000
_ALL_LOGS_SECONDS = 5
_RECORD_BYTES = 20_000
_TERMINATION_LOG = Path("/dev/termination-log")


def copies(ray: LocalRay) -> list[JobCopy]:
    """Of its own jobs and of those that it was given. A runtime_env is left out, as it often holds secrets."""
    own: list[JobCopy] = []
    for job in _submitted(ray, timeout=4):
        cut = {**_CUT, "end_time": int(time.time() * 1000)} if job["status"] in _UNFINISHED else {}
        record: dict[str, Any] = {**job, "runtime_env": None, **cut}
        if len(json.dumps(record)) > _RECORD_BYTES:
            record.update({key: (record.get(key) or "")[-800:] for key in ("entrypoint", "message")}, metadata=None)
        own.append({"record": record, "logs": None})
    found, room, deadline = job_copies.latest(own), _ALL_LOGS_BYTES, time.monotonic() + _ALL_LOGS_SECONDS
    for each in found:
        if each["logs"] is None and room > 0 and time.monotonic() < deadline:
            each["logs"] = _end_of_log(ray, each["record"])
        each["logs"] = (each["logs"] or "") if room > 0 else ""
        room -= len(json.dumps(each["logs"]))
    return found


def name_running(ray: LocalRay) -> str:
    """In the log and the termination message, by their ids, as an entrypoint may hold a secret. Returns the text."""
    jobs = [job["submission_id"] for job in _submitted(ray, timeout=1) if job["status"] in _UNFINISHED]
    if not jobs:
        return ""
    text = f"the head is stopping, which ends {len(jobs)} Ray job{'s' * (len(jobs) > 1)}: {', '.join(jobs)}"
    log.warning("%s", text)
    with contextlib.suppress(OSError):
        _TERMINATION_LOG.write_bytes(text.encode()[:4000])
    return text[:800]


def _end_of_log(ray: LocalRay, job: dict[str, Any]) -> str:
    """Not through the Jobs API, which would load the whole log."""
    if not job.get("driver_node_id"):
        return ""
    query = {"node_id": job["driver_node_id"], "filename": f"job-driver-{job['submission_id']}.log", "lines": 200}
    answer = ray.dashboard(f"/api/v0/logs/file?{urlencode(query)}", timeout=2)
    return answer.body[-_TEXT_BYTES:].decode(errors="replace") if answer.status == 200 else ""


def _submitted(ray: LocalRay, timeout: float) -> list[dict[str, Any]]:
    answer = ray.dashboard("/api/jobs/", timeout=timeout)
    return [job for job in json.loads(answer.body) if job.get("submission_id")] if answer.status == 200 else []
