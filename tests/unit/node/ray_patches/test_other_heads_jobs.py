import sys
from types import SimpleNamespace

import pytest
from aiohttp import web

from rayshift_node import contract
from rayshift_node.ray_patches import other_heads_jobs

DASHBOARD = """
from aiohttp import web
app = web.Application()
async def handle(request): ...
app.router.add_get("%s", handle)
web.AppRunner(app, access_log=None)
print(__name__, len(app.middlewares))
"""


def test_only_the_dashboards_command_changes(patches, monkeypatch) -> None:
    services = SimpleNamespace(start_ray_process=lambda command, kind: command)
    monkeypatch.setitem(sys.modules, "ray._private", SimpleNamespace(services=services))
    other_heads_jobs.apply()
    start, script = services.start_ray_process, "/ray/dashboard/dashboard.py"
    assert start(["python", script, "-x"], "dashboard") == ["python", contract.CODE_PATH, "dashboard", script, "-x"]
    assert (start(["raylet"], "raylet"), patches.status()) == (["raylet"], {})
    assert (start(["moved.py"], "dashboard"), patches.status()) == (["moved.py"], {"otherHeadsJobs": False})


@pytest.mark.parametrize(("route", "took_hold"), [("/api/jobs/{id}", True), ("/moved", False)])
def test_the_dashboard_runs_whether_or_not_it_takes_hold(patches, monkeypatch, tmp_path, capsys, route, took_hold):
    monkeypatch.setattr(web, "AppRunner", web.AppRunner)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (script := tmp_path / "dashboard.py").write_text(
        f"import asyncio\nasync def main(): exec({DASHBOARD % route!r})\nasyncio.run(main())"
    )
    other_heads_jobs.run_dashboard(str(script))
    assert (capsys.readouterr().out, patches.status()) == (f"__main__ {took_hold:d}\n", {"otherHeadsJobs": took_hold})
