"""How one head asks another about a Ray job. The dashboard sends such a request, and the other head's agent takes it.

It goes to the agent's port, which is the same in every generation and passes no sidecar. It has the path of Ray's Jobs
API, and a signature in place of Ray's token: DNS may still list an address that is now a stranger's.
"""

from __future__ import annotations

import hmac
import os
import re

from rayshift_node import contract

# The groups are the job's id, and what is asked of the job.
PATH = re.compile(r"/api/jobs/([^/?]+)(|/stop|/logs|/logs/tail)")
# A dashboard does not pass on a request that has this header.
HEADER = "X-Rayshift-Head"


def signature(method: str, path: str) -> str:
    """With auth off anyone can sign, as anyone can call the dashboard."""
    request = f"{os.environ.get(contract.HEADS_ENV)} {method} {path}"
    return hmac.new(os.environ.get("RAY_AUTH_TOKEN", "").strip().encode(), request.encode(), "sha256").hexdigest()
