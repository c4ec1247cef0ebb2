"""Label keys and object names. Users and stored generations depend on them, so they never change."""

import hashlib
import json
import re
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

CLUSTER = "rayshift/cluster"
GENERATION = "rayshift/generation"
GROUP = "rayshift/group"
# In place of GROUP on the Deployment of one host, to which an older hook would give its whole group's size.
HOST_OF = "rayshift/host-of"
TEMPLATE = "rayshift/template"
JOB = "rayshift/job"
ROLLING_TO = "rayshift/rolling-to"
TAKES_REQUESTS = "rayshift/takes-requests"
SERVICE = "rayshift/service"
RETIRES = "rayshift/retires"
RAY_START_PARAMS = "rayshift/ray-start-params"
GRACE = "rayshift/grace"
ROUTE = "rayshift/route"
ROUTE_DIGEST = "rayshift/route-digest"
CLONE = "rayshift/clone"
PARENT_REFS = "rayshift/parent-refs"
DIGEST = "rayshift/digest"
UNFINISHED = "rayshift/unfinished"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
HELM_HOOK = "helm.sh/hook"
HELM_RELEASE = "meta.helm.sh/release-name"

MESHED_PORTS = "traffic.sidecar.istio.io/includeInboundPorts"
UNMESHED_PORTS = "traffic.sidecar.istio.io/excludeOutboundPorts"
UNMESHED_RANGES = "traffic.sidecar.istio.io/excludeOutboundIPRanges"
GENERATION_HEADER = "rayshift-generation"

FIELD_MANAGER = "rayshift"
HEAD = "head"
RAY_CONTAINER = "ray"
AUTH_KEY = "auth_token"
AGENT_KEY = "agent_token"
STORAGE_KEY = "storage_namespace"
STORAGE_ENV = "RAY_external_storage_namespace"


def digest(value: Any, length: int = 16) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def generation_name(prefix: str, pods_hash: str, counter: int) -> str:
    """The chart keeps `prefix` to 36 characters, so that every name made from this one fits in 63."""
    return f"{prefix}-{pods_hash[:6]}-{counter}"


def counter_of(generation: str) -> int:
    return int(generation.rpartition("-")[2])


def deployment_name(generation: str, group: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", group.lower()).strip("-")
    return f"{generation}-{slug}" if slug == group else f"{generation}-{slug}-{digest(group, 4)}"


def head_service(generation: str) -> str:
    return f"{generation}-head"


def copy_name(generation: str, original: str) -> str:
    return f"{generation}.{original if len(original) <= 190 else digest(original)}"


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def label_of(item: Json, key: str) -> str:
    return str((item["metadata"].get("labels") or {}).get(key, ""))


def group_of(workload: Json) -> str:
    return label_of(workload, HOST_OF) or label_of(workload, GROUP)


def whole_replicas(pods: int, hosts: int) -> int:
    """The fewest pods, and no fewer than these, that make whole replicas."""
    return pods + -pods % hosts


def annotation_of(item: Json, key: str) -> str:
    return str((item["metadata"].get("annotations") or {}).get(key, ""))


def is_going(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def seconds_of(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def count(number: float, noun: str) -> str:
    return f"{number:.12g} {noun}{'' if number == 1 else 's'}"


def counts_in_words(by_noun: dict[str, int]) -> str:
    """Such as "2 requests, 1 route". What there is none of is left out."""
    return ", ".join(count(number, noun) for noun, number in by_noun.items() if number)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60}m{rest}s"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
