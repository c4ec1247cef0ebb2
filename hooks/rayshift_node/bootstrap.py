"""The entry point of `node.pyz`. It starts the agent, the pod's preStop hook, `ray start`, or Ray's dashboard.

The pod's spec runs the first two, the agent the third, and Ray the last. Each imports its code only when it is chosen.
This module must also load on Python 3.7, so that it can tell the user that the image's Python is too old.
"""

import os
import signal
import sys
import time
from pathlib import Path

from rayshift_node import versions

_START_SECONDS = 10


def main() -> None:
    if tuple(sys.version_info[:2]) < versions.OLDEST_PYTHON:
        found = ".".join(map(str, sys.version_info[:3]))
        sys.stderr.write(f"this image has Python {found}, and {versions.SUPPORTED}. Use a newer image.\n")
        sys.exit(os.EX_CONFIG)  # contract.REFUSED_EXIT_CODE, but such a Python cannot import the contract
    if sys.argv[1:] == ["pre-stop"]:
        wait_for_sigterm_handler(1)
        return
    if sys.argv[1:2] == ["ray"]:
        from rayshift_node import ray_start

        del sys.argv[1]
        ray_start.main()
        return
    if sys.argv[1:2] == ["dashboard"]:
        from rayshift_node.ray_patches import other_heads_jobs

        del sys.argv[:2]
        other_heads_jobs.run_dashboard(sys.argv[0])
        return
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    from rayshift_node.agent import main as agent

    agent.main()


def wait_for_sigterm_handler(pid: int) -> None:
    """A container's first process loses a signal that comes before its handler.

    A pod that is deleted as it starts would then join Ray, and hold its GPU for the whole grace period.
    """
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
        if int(caught, 16) >> (signal.SIGTERM - 1) & 1:
            return
        time.sleep(0.02)
