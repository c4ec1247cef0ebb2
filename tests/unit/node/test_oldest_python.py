"""The agent runs on the Python of the user's image, which may be as old as 3.8."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import pack
from rayshift_node.contract import REFUSED_EXIT_CODE

EXERCISE = """
import asyncio, http.client, pathlib, sys, threading
sys.path.insert(0, "node.pyz")
from rayshift_node import contract
from rayshift_node.agent import health, main, ray_settings, ray_support, server, system
from rayshift_node.agent.head import serve_config_writer
from rayshift_node.common import local_ray, shared_counters
from rayshift_node.ingress import shedder

spec = contract.NodeSpec.loads(contract.NodeSpec(True, True, 90).dumps())
assert ray_support.drains_by_itself("2.61.0") and ray_settings.ray_environment(spec, {})["PYTHONPATH"]
assert system.connections(pathlib.Path()) == {} and system.oom_kills(pathlib.Path()) == 0

pathlib.Path("serve.json").write_text("{}")
writer = serve_config_writer.ServeConfigWriter(None, "::", ".", ".")
writer.order({"config_id": "a"})
assert writer.status()["configId"] == "a"

counters, sent = shared_counters.open_counters("."), []
health.Health(spec, None, counters, lambda: True).order_shedding(True)
async def app(scope, receive, send): await send({"type": "http.response.start", "status": 200})
async def send(message): sent.append(message)
asyncio.run(shedder.Shedder(app, counters)({"type": "http", "path": "/"}, None, send))
assert sent[0]["headers"] == [(b"connection", b"close")]

port = server.Server(("127.0.0.1", 0), None, "token")
threading.Thread(target=port.serve_forever, daemon=True).start()
own = contract.NodeSpec(True, True, 90, dashboard_port=port.server_address[1])
assert local_ray.LocalRay(own, "127.0.0.1").dashboard("/status").status == 401
"""


def run(folder: Path, *arguments: str, version: str = "3.8") -> subprocess.CompletedProcess[str]:
    variable = f"RAYSHIFT_PYTHON{version.replace('.', '')}"
    python = os.environ.get(variable) or shutil.which(f"python{version}")
    # A version manager's shim is on PATH even when it leads nowhere.
    if not python or f"Python {version}." not in subprocess.run([python, "-V"], capture_output=True, text=True).stdout:
        pytest.skip(f"needs Python {version}: put python{version} on PATH, or set {variable}")
    (folder / "node.pyz").write_bytes(pack.pack(pack.applications()["node.pyz"]))
    command = [python, "-I", "-S", *arguments]
    return subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True, timeout=30)


def test_the_agents_modules_work_with_the_standard_library_alone(tmp_path: Path) -> None:
    result = run(tmp_path, "-c", EXERCISE)
    assert result.returncode == 0, result.stderr


def test_a_template_that_someone_scaled_up_says_why_it_does_not_run(tmp_path: Path) -> None:
    result = run(tmp_path, "node.pyz")
    assert result.returncode == REFUSED_EXIT_CODE
    assert "must stay at 0 replicas" in result.stderr


def test_every_module_imports_from_the_packed_agent(tmp_path: Path) -> None:
    (tmp_path / "ray/autoscaler").mkdir(parents=True)
    (tmp_path / "ray/autoscaler/tags.py").touch()
    (tmp_path / "ray/autoscaler/node_provider.py").write_text("class NodeProvider: pass")
    for name in ("aiohttp", "yarl"):  # Ray's dashboard needs them too
        (tmp_path / f"{name}.py").write_text("from unittest.mock import Mock\nweb = URL = Mock()")
    files = [name for name in pack.applications()["node.pyz"] if name.startswith("rayshift_node/")]
    modules = [name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in files]
    code = f"import sys; sys.path[:0] = ['node.pyz', '.']; import {', '.join(modules)}"
    # Running clusters have this name in their autoscaling config.
    result = run(tmp_path, "-c", f"{code}; rayshift_node.provider.PodProvider")
    assert result.returncode == 0, result.stderr


def test_the_agent_loads_no_code_of_the_other_processes(tmp_path: Path) -> None:
    code = "import sys; sys.path.insert(0, 'node.pyz'); import rayshift_node.agent.main; print(*sys.modules)"
    loaded = set(run(tmp_path, "-c", code).stdout.split())
    assert "rayshift_node.agent.main" in loaded
    assert not loaded & {"asyncio", "rayshift_node.ingress", "rayshift_node.autoscaler", "rayshift_node.ray_patches"}


def test_an_older_python_gets_far_enough_to_be_refused(tmp_path: Path) -> None:
    result = run(tmp_path, "node.pyz", version="3.7")
    assert result.returncode == REFUSED_EXIT_CODE
    assert "this image has Python 3.7" in result.stderr
