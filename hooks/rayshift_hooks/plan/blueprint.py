"""From the templates to what the pods will run, and its hash. A blueprint has no name yet: see manifests.py."""

import copy
import hashlib
import hmac
import json
import math
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from rayshift_hooks import conventions
from rayshift_hooks.conventions import HEAD, RAY_CONTAINER, Json, annotation_of, digest
from rayshift_hooks.errors import Failure, refuse
from rayshift_hooks.model.common_metadata import without_common
from rayshift_hooks.model.records import Makeup
from rayshift_hooks.plan import gang, hopeless, llm_sizes, mesh, modules, ray_flags, resources, serve_config, tpu
from rayshift_hooks.plan.references import references
from rayshift_node import versions
from rayshift_node.contract import AUTOSCALING_ENV, HOSTS_ENV, REDIS_ADDRESS_ENV, SPEC_ENV, NodeSpec

RESTART_ON = "rollout.restartOn"
EXCLUDE_HEAD = "serve.excludeHead"

# What deployment tools stamp on objects. It changes with no change to the pods, and a tool that found its own mark
# on a generation would prune it.
_TOOLS_MARKS = (
    "helm.sh/",
    "meta.helm.sh/",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
    "argocd.argoproj.io/",
    "pulumi.com/",
    "deployment.kubernetes.io/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/version",
    conventions.TEMPLATE,
    conventions.RAY_START_PARAMS,
    conventions.GRACE,
    conventions.DIGEST,
    conventions.ROUTE,
    conventions.CLONE,
    conventions.PARENT_REFS,
)
# The fields of the Ray container that the plan names.
_NAMED_PARTS = {"image": "image", "env": "env", "resources": "resources", "args": "Ray flags"}
# Time for Ray's drain beyond the requests themselves, and for the pod beyond the drain.
_DRAIN_MARGIN = 50
_GRACE_MARGIN = 60


@dataclass(frozen=True)
class Sources:
    """Everything that a generation is made from, as the API server holds it."""

    # Group to template Deployment.
    templates: dict[str, Json]
    serve_text: str
    # This release's ConfigMaps and Secrets that the pods use, by kind and name. A generation gets copies.
    copied: dict[tuple[str, str], Json]
    # The objects that rollout.restartOn names.
    watched: dict[tuple[str, str], Json]
    auth_token: str | None
    restart_token: str
    # Keeps the digests in the state from confirming a guess at a Secret.
    digest_key: bytes
    queue: str = ""
    # Of all groups together, at their least.
    pods: int = 0
    pod_group: Json = field(default_factory=dict)


@dataclass(frozen=True)
class GroupBlueprint:
    """One group's pod template, and the metadata of its workload."""

    metadata: Json
    pod: Json

    @property
    def hosts(self) -> int:
        return hosts_of(self.pod["spec"])


@dataclass(frozen=True)
class Blueprint:
    """All that a generation is made from. Its hash tells whether one that runs will do."""

    groups: dict[str, GroupBlueprint]
    serve: Json
    copied: dict[tuple[str, str], Json]
    auth_token: str | None
    parts: dict[str, str]
    notes: list[str]
    # Seconds that a pod still answers after it has left the Service. Not in the hash: an Ingress may come and go.
    linger: float = 0
    files: modules.Modules = field(default_factory=dict)
    makeup: Makeup | None = None
    pod_group: Json = field(default_factory=dict)

    @property
    def hash(self) -> str:
        return digest(self.parts)

    @property
    def uses_redis(self) -> bool:
        return REDIS_ADDRESS_ENV in variables(self.groups[HEAD].pod["spec"])

    @property
    def autoscales(self) -> bool:
        return AUTOSCALING_ENV in variables(self.groups[HEAD].pod["spec"])

    def changed_since(self, parts: dict[str, str]) -> list[str]:
        """The names of the parts that were changed, added or removed."""
        return sorted(name for name in self.parts.keys() | parts.keys() if self.parts.get(name) != parts.get(name))

    def requests(self, sizes: dict[str, int]) -> resources.Amounts:
        return resources.total(
            (resources.requests(container.get("resources", {})), sizes.get(name, 0))
            for name, group in self.groups.items()
            for container in group.pod["spec"]["containers"]
        )


def build_blueprint(sources: Sources) -> Blueprint:
    serve, notes = serve_config.parse(sources.serve_text)
    if _has_named_llms(sources):
        llm_sizes.move_sizes(serve, not _may_stream_directly(sources.templates[HEAD]["spec"]["template"]["spec"]))
    has_workers = len(sources.templates) > 1
    flags = {group: _flags(group, template, has_workers) for group, template in sources.templates.items()}
    groups = {
        group: GroupBlueprint(_workload_metadata(template), _pod(group, template, flags, serve, sources))
        for group, template in sources.templates.items()
    }
    for each in groups.values():
        gang.join(each.metadata, each.pod["metadata"], ray_container(each.pod["spec"]), sources.queue, sources.pods)
    _refuse_hopeless(groups, flags, serve)
    copied = {key: content(item) for key, item in sources.copied.items()}

    parts: dict[str, Any] = {f"{kind} {name}": each for (kind, name), each in copied.items()}
    for group, blueprint in groups.items():
        parts.update(_parts_of(group, blueprint.pod))
    parts["serve.config"] = serve_config.structure(serve)
    parts[EXCLUDE_HEAD] = any(conventions.TAKES_REQUESTS in each.pod["metadata"]["labels"] for each in groups.values())
    parts["queue.podGroup"] = pod_group = gang.pod_group(sources.pod_group, sources.pods)
    parts["auth token"] = sources.auth_token
    parts["rollout.restartToken"] = sources.restart_token
    parts[RESTART_ON] = {f"{kind} {name}": content(item) for (kind, name), item in sources.watched.items()}
    digests = {name: _keyed_digest(sources.digest_key, part) for name, part in parts.items() if part}
    mounted = modules.source_of(groups[HEAD].pod["spec"])
    files = modules.of_config_map(copied.get(("ConfigMap", mounted.get("name", "")), {}), mounted.get("items"))
    makeup = _makeup(sources.digest_key, groups, serve, copied, files)
    return Blueprint(
        groups, serve, copied, sources.auth_token, digests, notes, files=files, makeup=makeup, pod_group=pod_group
    )


def part_names(group: str) -> list[str]:
    return [f"{group} {shown}" for shown in (*_NAMED_PARTS.values(), "pod")]


def content(item: Json) -> Json:
    return {key: item[key] for key in ("type", "data", "binaryData") if item.get(key)}


def ray_container(pod_spec: Json) -> Json:
    for container in pod_spec["containers"]:
        if container["name"] == RAY_CONTAINER:
            found: Json = container
            return found
    raise Failure(f"a template has no container named {RAY_CONTAINER}. Remove the patch that renames it.")


def variables(pod_spec: Json) -> dict[str, Json]:
    return {each["name"]: each for each in ray_container(pod_spec).get("env", [])}


def hosts_of(pod_spec: Json) -> int:
    """The pods of one replica."""
    return int(variables(pod_spec).get(HOSTS_ENV, {}).get("value", 1))


def node_spec(pod_spec: Json) -> NodeSpec:
    return NodeSpec.loads(variables(pod_spec)[SPEC_ENV]["value"])


def _has_named_llms(sources: Sources) -> bool:
    """Whether `llm_sizes` is sure to know this Ray's LLM builder. The agent refuses auth on an older Ray."""
    version = hopeless.ray_version(ray_container(sources.templates[HEAD]["spec"]["template"]["spec"]))
    return versions.at_least(version, versions.TOKENS) if version else sources.auth_token is not None


def _may_stream_directly(head: Json) -> bool:
    given = variables(head).get("RAY_SERVE_LLM_ENABLE_DIRECT_STREAMING")
    return given.get("value") != "0" if given else bool(ray_container(head).get("envFrom"))


def _refuse_hopeless(groups: dict[str, GroupBlueprint], flags: dict[str, Json], serve: Json) -> None:
    containers = {name: ray_container(group.pod["spec"]) for name, group in groups.items()}
    reasons = [*hopeless.of_serve(serve), *hopeless.of_images(containers)]
    for name, group in groups.items():
        reasons += hopeless.of_group(name, containers[name], node_spec(group.pod["spec"]), flags[name])
        reasons += tpu.wrong_hosts(name, group.pod["spec"], group.hosts)
    refuse(reasons)


def _flags(group: str, template: Json, has_workers: bool) -> Json:
    pod_spec = template["spec"]["template"]["spec"]
    params = json.loads(annotation_of(template, conventions.RAY_START_PARAMS) or "{}")
    container = ray_container(pod_spec)
    return ray_flags.derive(group, params, container.get("resources", {}), _shm_limit(pod_spec), has_workers)


def _shm_limit(pod_spec: Json) -> Decimal | None:
    mounts = [
        each["name"] for each in ray_container(pod_spec).get("volumeMounts", []) if each["mountPath"] == "/dev/shm"
    ]
    sizes = [
        each.get("emptyDir", {}).get("sizeLimit") for each in pod_spec.get("volumes", []) if each["name"] in mounts
    ]
    return resources.amount(sizes[0]) if sizes and sizes[0] else None


def _pod(group: str, template: Json, flags: dict[str, Json], serve: Json, sources: Sources) -> Json:
    pod: Json = copy.deepcopy(template["spec"]["template"])
    pod["metadata"] = _without_marks(without_common(pod["metadata"]))
    pod_spec, container = pod["spec"], ray_container(pod["spec"])

    # A stream that began before shedding keeps its connection for one more request: twice the longest.
    drain = math.ceil(2 * serve_config.longest_request(serve)) + _DRAIN_MARGIN
    grace = pod_spec.get("terminationGracePeriodSeconds", 30)
    if annotation_of(template, conventions.GRACE) or grace != 30:  # 30 is the API server's default
        drain = max(grace - 10, grace // 2)
    else:
        pod_spec["terminationGracePeriodSeconds"] = drain + _GRACE_MARGIN

    spec = NodeSpec(
        head=group == HEAD,
        serves=bool(serve),
        drain_seconds=drain,
        serve_port=int(serve.get("http_options", {}).get("port", NodeSpec.serve_port)),
        serve_tls=bool(serve.get("http_options", {}).get("ssl_certfile")),
        grpc_port=int(serve.get("grpc_options", {}).get("port", NodeSpec.grpc_port)),
        gcs_port=ray_flags.port(flags[HEAD], "port", NodeSpec.gcs_port),
        dashboard_port=ray_flags.port(flags[HEAD], "dashboard-port", NodeSpec.dashboard_port),
        client_port=ray_flags.port(flags[HEAD], "ray-client-server-port", NodeSpec.client_port),
        raylet_health_port=ray_flags.port(flags[group], "dashboard-agent-listen-port", NodeSpec.raylet_health_port),
    )
    numbers = {
        "serve": spec.serve_port,
        "grpc": spec.grpc_port,
        "gcs": spec.gcs_port,
        "dashboard": spec.dashboard_port,
        "client": spec.client_port,
        "metrics": int(flags[group]["metrics-export-port"]),
    }
    _renumber(pod, container, numbers)
    mesh.keep_streams(pod["metadata"]["annotations"], ray_flags.values_key(group))
    if group != HEAD:
        spec = mesh.around_the_sidecar(spec, pod["metadata"]["annotations"], ray_flags.values_key(group))
    container["args"] = ray_flags.arguments(flags[group])

    # Ray's default differs between versions, so the mode is always said.
    ours = {SPEC_ENV: spec.dumps(), "RAY_AUTH_MODE": "token" if sources.auth_token else "disabled"}
    users = container.get("env", [])
    if clash := [each["name"] for each in users if each["name"] in (*ours, "RAY_AUTH_TOKEN")]:
        raise Failure(f"group {group} sets {clash[0]}, which rayshift sets. Use auth.enabled and auth.existingSecret.")
    container["env"] = [*({"name": name, "value": value} for name, value in ours.items()), *users]
    return pod


def _renumber(pod: Json, container: Json, numbers: dict[str, int]) -> None:
    """The chart writes the usual port numbers, also in the lists that tell a sidecar what to intercept."""
    changed = {}
    for port in container.get("ports", []):
        usual, port["containerPort"] = port["containerPort"], numbers.get(port.get("name"), port["containerPort"])
        changed[str(usual)] = str(port["containerPort"])
    changed.setdefault(str(NodeSpec.gcs_port), str(numbers["gcs"]))  # a worker has no such port, but dials it
    mesh.renumber(pod["metadata"]["annotations"], changed)


def copyable_metadata(template: Json) -> Json:
    metadata = _without_marks(template["metadata"])
    metadata["labels"].pop("app.kubernetes.io/instance", None)  # Argo CD's mark
    return metadata


def _workload_metadata(template: Json) -> Json:
    """`Release` adds the common labels and annotations, as they are when it creates the workload."""
    return copyable_metadata({"metadata": without_common(template["metadata"])})


def _without_marks(metadata: Json) -> Json:
    return {
        field: {key: value for key, value in (metadata.get(field) or {}).items() if not key.startswith(_TOOLS_MARKS)}
        for field in ("labels", "annotations")
    }


def _parts_of(group: str, pod: Json) -> Json:
    rest = copy.deepcopy(pod)
    container = ray_container(rest["spec"])
    parts = {f"{group} {shown}": container.pop(field, None) for field, shown in _NAMED_PARTS.items()}
    return {**parts, f"{group} pod": rest}


def _makeup(
    key: bytes,
    groups: dict[str, GroupBlueprint],
    serve: Json,
    copied: dict[tuple[str, str], Json],
    files: modules.Modules,
) -> Makeup:
    options = serve_config.structure(serve)
    by_module = {name: _keyed_digest(key, modules.as_text(each)) for name, each in files.items()}
    by_object = {name: _keyed_digest(key, each) for name, each in copied.items()}
    applications = {
        each["name"]: _keyed_digest(key, [each, by_module.get(modules.of_application(each))])
        for each in options.pop("applications", [])
    }
    pods = {}
    for name, group in groups.items():
        spec = group.pod["spec"]
        spec = {**spec, "volumes": [each for each in spec.get("volumes", []) if each["name"] != modules.VOLUME]}
        used = [by_object.get((each.kind, each.name)) for each in references(spec)]
        pods[name] = _keyed_digest(key, [group.pod["metadata"], spec, used])
    options_digest = _keyed_digest(key, options)
    return Makeup(
        options=options_digest, applications=applications, groups=pods, modules=by_module, twins=0, renamed=[]
    )


def _keyed_digest(key: bytes, value: Any) -> str:
    return hmac.new(key, json.dumps(value, sort_keys=True).encode(), hashlib.sha256).hexdigest()[:16]
