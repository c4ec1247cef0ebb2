"""The head's copies of the Ray jobs of generations that have gone: a file for each, with its record and its log's end.

The agent writes them when the hooks order it to, and the dashboard reads them. They stay out of the GCS, where Ray
would take them for its own jobs and look for their nodes.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from rayshift_node import contract
from rayshift_node.contract import JobCopy

MOST = 200


def started(record: dict[str, Any]) -> int:
    """An id may be used again in another generation, and then means the job that was submitted last."""
    return record.get("start_time") or 0


def read(job: str) -> JobCopy | None:
    return _load(_path(job))


def remove(job: str) -> None:
    _path(job).unlink(missing_ok=True)


def latest(more: list[JobCopy]) -> list[JobCopy]:
    """Of these and the stored ones, the MOST that ended last, with the last first."""
    stored = [each for each in map(_load, _folder().glob("*.json")) if each]
    in_order = sorted([*stored, *more], key=lambda each: started(each["record"]))
    by_id = {each["record"]["submission_id"]: each for each in in_order}
    return sorted(by_id.values(), key=lambda each: -(each["record"].get("end_time") or 0))[:MOST]


def add(copies: list[JobCopy]) -> None:
    _folder().mkdir(exist_ok=True)
    kept = {_path(each["record"]["submission_id"]): each for each in latest(copies)}
    for path, each in kept.items():
        path.with_suffix(".new").write_text(json.dumps(each))
        path.with_suffix(".new").replace(path)
    for path in set(_folder().iterdir()) - kept.keys():
        path.unlink(missing_ok=True)


def _folder() -> Path:
    return Path(contract.RUN_DIR, "jobs")


def _path(job: str) -> Path:
    return _folder() / f"{hashlib.sha256(job.encode()).hexdigest()}.json"


def _load(path: Path) -> JobCopy | None:
    with contextlib.suppress(FileNotFoundError):
        copy: JobCopy = json.loads(path.read_text())
        return copy
    return None
