"""The charts of earlier releases, from this checkout's history. The tests and the bench compare with them."""

import subprocess
from pathlib import Path

from tests.lab import cache
from tests.lab.process import LabError

# The first that wrote state format 1, and the latest that was released.
FIRST_RELEASE = "8f6516a"
LATEST_RELEASE = "12bf1bf"


def chart_at(commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", commit, "charts/rayshift"], cwd=cache.ROOT, capture_output=True)
    if archive.returncode:
        raise LabError(f"this checkout lacks the commit {commit}. Fetch its history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "charts/rayshift"
