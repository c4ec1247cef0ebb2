"""Looks for a secret wherever someone without the right to read Secrets might see it."""

import json

COMMAND_LINES = "for each in /proc/[0-9]*/cmdline; do cat $each 2>/dev/null; echo; done"
# The secret comes on stdin, and goes to no program's arguments.
RAYS_LOGS = """
import pathlib, sys
secret = sys.stdin.buffer.read()
logs = pathlib.Path("/tmp/ray").glob("*/logs/**/*")
print(*[path for path in logs if path.is_file() and secret in path.read_bytes()])
"""


def exposed(release, secret):
    """The places that show it."""
    namespace, own = release.namespace, f"rayshift/cluster={release.fullname}"
    places = {
        "objects": json.dumps(namespace.get("configmaps,deployments,jobs,pods,services", selector=own)),
        "Events": json.dumps(namespace.get("events")),
        "notes": release.start("get", "notes", release.name).wait().output,
    }
    for pod in namespace.get("pods", selector=own):
        places[f"log of {pod['metadata']['name']}"] = namespace.logs(pod, "--all-containers", check=False)
    found = []
    for name in (pod["metadata"]["name"] for pod in release.pods()):
        places[f"command lines in {name}"] = lines = namespace.exec(name, "sh", "-c", COMMAND_LINES)
        assert "raylet" in lines
        found += namespace.kubectl("exec", "--stdin", name, "--", "python3", "-c", RAYS_LOGS, stdin=secret).split()
    return found + [place for place, text in places.items() if secret in text]
