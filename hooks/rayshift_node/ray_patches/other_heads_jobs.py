"""Lets the dashboard answer for the Ray jobs of the release's other heads, present and gone.

The head Service moves to a new cluster while a job runs on the old one, and the job's client goes on asking for it.
`ray_start` calls `apply`, so that Ray starts its dashboard through `run_dashboard`. That adds `job_lookup`'s middleware
behind Ray's own, and so behind the check of the token.
"""

from __future__ import annotations

import runpy
import sys
from pathlib import Path
from typing import Any

from rayshift_node import contract
from rayshift_node.common.patch_reports import Patch, report


def apply() -> None:
    try:
        from ray._private import services

        start_process = services.start_ray_process
    except (ImportError, AttributeError):
        report(Patch.OTHER_HEADS_JOBS, False)
        return

    def start(command: list[str], *args: Any, **options: Any) -> Any:
        found = [index for index, each in enumerate(command) if str(each).endswith("/dashboard/dashboard.py")]
        if found:
            command = [*command[: found[0]], contract.CODE_PATH, "dashboard", *command[found[0] :]]
        elif "dashboard" in args[:1]:
            report(Patch.OTHER_HEADS_JOBS, False)
        return start_process(command, *args, **options)

    services.start_ray_process = start


def run_dashboard(script: str) -> None:
    sys.path[0] = str(Path(script).parent)  # as Python sets it for a script
    try:
        _add_middleware()
    except (ImportError, AttributeError):
        report(Patch.OTHER_HEADS_JOBS, False)
    runpy.run_path(script, run_name="__main__")


def _add_middleware() -> None:
    from aiohttp import web

    from rayshift_node.common import job_lookup

    class Runner(web.AppRunner):
        def __init__(self, app: web.Application, **options: Any) -> None:
            has_jobs = not app.pre_frozen and any("/api/jobs/" in each.canonical for each in app.router.resources())
            if has_jobs:
                app.middlewares.append(job_lookup.middleware)
            report(Patch.OTHER_HEADS_JOBS, has_jobs)
            super().__init__(app, **options)

    web.AppRunner = Runner  # type: ignore[misc]
