"""Debian's Prometheus and promtool. The server is a process in the lab's network.

No Prometheus Operator runs. This module reads a release's PodMonitors as the operator would, for the pods that run now.
"""

import base64
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tests.lab import cache
from tests.lab.entrances.entrance import Entrance, run_entrance
from tests.lab.machine import debian
from tests.lab.machine.node import NODE_IP
from tests.lab.namespace import Namespace, Object

_ADDRESS = f"{NODE_IP}:19090"
_OPERATORS = {"Exists": "{key}", "In": "{key} in ({values})", "NotIn": "{key} notin ({values})"}


def program(name: str) -> Path:
    """`prometheus` or `promtool`."""
    folder = cache.folder(
        "tools/prometheus", cache.digest("prometheus"), lambda at: debian.extract(["prometheus"], at / "root")
    )
    return folder / "root/usr/bin" / name


@contextmanager
def scraping(namespace: Namespace, monitors: list[Object], rules: Object) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        endpoints = [
            (each["spec"]["selector"], one) for each in monitors for one in each["spec"]["podMetricsEndpoints"]
        ]
        jobs = [{"job_name": str(number), **_job(namespace, *each)} for number, each in enumerate(endpoints)]
        often = {"scrape_interval": "2s", "evaluation_interval": "2s"}
        (folder / "rules").write_text(json.dumps(rules))
        (folder / "config").write_text(json.dumps({"global": often, "scrape_configs": jobs, "rule_files": ["rules"]}))
        flags = [f"--config.file={folder}/config", f"--storage.tsdb.path={folder}/data", "--log.level=warn"]
        command = [str(program("prometheus")), *flags, f"--web.listen-address={_ADDRESS}"]
        with run_entrance(namespace, "Prometheus", command) as process:
            Entrance(namespace, process, f"http://{_ADDRESS}/-/ready").wait_until_it_serves()
            yield


def query(namespace: Namespace, expression: str) -> list[Any]:
    answer = namespace.http(f"http://{_ADDRESS}/api/v1/query?{urlencode({'query': expression})}").json()
    assert answer["status"] == "success", f"{expression}: {answer}"
    return list(answer["data"]["result"])


def _job(namespace: Namespace, selector: Object, endpoint: Object) -> Object:
    terms = [f"{key}={value}" for key, value in selector["matchLabels"].items()]
    for each in selector.get("matchExpressions", []):
        terms.append(_OPERATORS[each["operator"]].format(key=each["key"], values=",".join(each.get("values", []))))
    pods = namespace.get("pods", selector=",".join(terms))
    job: Object = {
        "metrics_path": endpoint["path"],
        "static_configs": [_target(pod, endpoint["port"]) for pod in pods],
        "relabel_configs": list(map(_rule, endpoint["relabelings"])),
        "metric_relabel_configs": list(map(_rule, endpoint.get("metricRelabelings", []))),
    }
    if credentials := endpoint.get("authorization", {}).get("credentials"):
        token = namespace.get("secret", credentials["name"])["data"][credentials["key"]]
        job["authorization"] = {"credentials": base64.b64decode(token).decode()}
    return job


def _target(pod: Object, port: str) -> Object:
    metadata, ports = pod["metadata"], [each for one in pod["spec"]["containers"] for each in one.get("ports", [])]
    labels = {
        "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key): text for key, text in metadata["labels"].items()
    }
    return {
        "targets": [f"{pod['status']['podIP']}:{each['containerPort']}" for each in ports if each["name"] == port],
        "labels": {**labels, "namespace": metadata["namespace"], "pod": metadata["name"]},
    }


def _rule(relabeling: Object) -> Object:
    return {re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key): value for key, value in relabeling.items()}
