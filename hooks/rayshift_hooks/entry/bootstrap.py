"""Installs the hooks' packages when the image lacks them, and then runs the hook.

hooks/launcher.py calls it, before any package is known to be there. So it imports only the standard library.
"""

import gc
import importlib
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

from rayshift_hooks.errors import VERDICT_EXIT_CODE

# With pip's own back-off, about a minute of an index that is away.
_RETRIES = "--retries=8"
# pip gives up at once on a 429, a 504 or a download that is cut, so it runs again after each of these pauses.
_PAUSES = (1, 2, 4, 8)
_PATIENCE_SECONDS = 45


def main(requirements: str) -> None:
    if not has_packages(requirements):
        install(requirements)
    gc.disable()  # imports leave next to no garbage, and frozen objects are not looked through at the exit
    from rayshift_hooks.entry.main import run

    gc.freeze()
    gc.enable()
    sys.exit(run(sys.argv[1:]))


def has_packages(requirements: str) -> bool:
    """The Kubernetes client changes its calling convention between major versions, so its version counts."""
    try:
        metadata.version("pyyaml")
        metadata.version("requests")
        return f"\nkubernetes=={metadata.version('kubernetes').partition('.')[0]}." in f"\n{requirements}"
    except metadata.PackageNotFoundError:
        return False


def install(requirements: str) -> None:
    started = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="rayshift-"))
    (folder / "requirements.txt").write_text(requirements)
    options = ["--require-hashes", "--no-deps", "--no-compile", "--no-cache-dir", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", "--quiet", _RETRIES, "--only-binary=:all:", *options]
    command += ["--target=packages", "--requirement=requirements.txt"]
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if not result.returncode or time.monotonic() - started > _PATIENCE_SECONDS:
            break
    if result.returncode:
        print(*result.stderr.strip().splitlines()[-3:], sep="\n")
        print(
            "error: the hook could not install its Python packages. Set PIP_INDEX_URL or a proxy in hooks.env, "
            "or set hooks.image to an image that has them (`make image`)."
        )
        sys.exit(VERDICT_EXIT_CODE)
    sys.path.insert(1, str(folder / "packages"))
    importlib.invalidate_caches()
    print(f"installed the hook's packages in {time.monotonic() - started:.1f}s", flush=True)
