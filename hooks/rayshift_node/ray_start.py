"""Ray's own command line, loaded only as far as `ray start` needs."""

from __future__ import annotations

import os
import sys

from rayshift_node.contract import REDIS_PASSWORD_ENV
from rayshift_node.redis_password import hide_password

# `ray serve`, `ray job` and `ray list` are two thirds of its import time. Ray does without one that fails to import.
_OTHER_COMMANDS = ("ray.serve.scripts", "ray.dashboard.modules.job.cli", "ray.util.state.state_cli")


def main() -> None:
    sys.modules.update(dict.fromkeys(_OTHER_COMMANDS))  # type: ignore[arg-type]
    from ray._private import services
    from ray.scripts.scripts import main as ray

    if REDIS_PASSWORD_ENV in os.environ:
        password = os.environ.pop(REDIS_PASSWORD_ENV).rstrip("\r\n")
        hide_password(services, password)
        sys.argv.append(f"--redis-password={password}")
    ray()
