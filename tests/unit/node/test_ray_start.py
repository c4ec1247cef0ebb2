import subprocess
import sys

from tests.lab import cache


def test_ray_starts_without_importing_serve():
    command = [sys.executable, "-X", "importtime", cache.ROOT / "charts/rayshift/files/node.pyz", "ray", "start", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--num-cpus" in result.stdout
    assert "ray.scripts.scripts" in imported
    assert not {"ray.serve", "fastapi", "aiohttp"} & imported
