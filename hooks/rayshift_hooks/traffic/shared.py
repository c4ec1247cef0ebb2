"""What the routers that split traffic have in common.

Helm owns a route's template, which routes nothing, and the hooks own its clone: no field has two writers. A clone
belongs to its template, so turning the feature off removes both, though the hooks have then lost their rights.
"""

import copy
from collections.abc import Iterable

from rayshift_hooks.conventions import CLONE, HEAD, ROUTE, SERVICE, Json, annotation_of, name_of
from rayshift_hooks.errors import ApiError
from rayshift_hooks.kube.client import KINDS
from rayshift_hooks.kube.release import Release, owner_reference
from rayshift_hooks.plan import manifests
from rayshift_hooks.plan.blueprint import copyable_metadata
from rayshift_hooks.traffic import Routes
from rayshift_hooks.traffic.services import ready_pods

SERVE = "serve"
CLIENT = "client"
_PORT_FIELDS = ("name", "port", "targetPort", "protocol", "appProtocol")


def stable_services(release: Release, side: str) -> list[Json]:
    return release.find("Service", f"{SERVICE}={HEAD if side == CLIENT else SERVE}")


def generation_service(
    release: Release, routes: Routes, generation: str | None, side: str, stable: list[Json]
) -> Json | None:
    """A Service like the stable ones, for one generation. It is made long before a route names it."""
    if not generation or not stable:
        return None
    if (record := release.get("ConfigMap", generation)) is None:
        return None  # not created yet, or already deleted
    ports = [port for port in stable[0]["spec"]["ports"] if side == SERVE or port["name"] == CLIENT]
    spec: Json = {
        "selector": manifests.selector(generation, HEAD) if side == CLIENT else routes.serve_selector(generation),
        "ports": [{field: port[field] for field in _PORT_FIELDS if field in port} for port in ports],
    }
    if side == CLIENT:
        spec["publishNotReadyAddresses"] = True
    metadata = manifests.metadata(release.name, generation, f"{generation}-{side}")
    # A retire Job may be deleting this generation, and be past its Services.
    metadata["ownerReferences"] = [owner_reference("v1", record)]
    service = release.get("Service", metadata["name"]) or release.ensure(
        {"kind": "Service", "metadata": metadata, "spec": spec}
    )
    if service["spec"]["ports"] != spec["ports"]:
        release.kube.patch("Service", name_of(service), {"spec": {"ports": spec["ports"]}})
    return service


def split(backends: list[Json], is_stable: Iterable[bool], candidate: list[Json], weight: int) -> list[Json]:
    """Gives the candidate `weight` percent of what the stable Service gets. Other backends keep their share."""
    result = []
    for backend, stable, twin in zip(backends, is_stable, candidate, strict=True):
        share = backend.get("weight", 1 if len(backends) == 1 else 0)
        if stable:
            result += [{**backend, "weight": share * (100 - weight)}, {**twin, "weight": share * weight}]
        else:
            result.append({**backend, "weight": share * 100})
    return result


def header_of(routes: Routes) -> tuple[str, str]:
    """The preview header's name, and the value that it must have, or else nothing."""
    name, _, value = routes.preview_header.partition(":")
    return name.strip().lower(), value.strip()


def lagging(release: Release, found: list[Json], routes: Routes) -> list[str]:
    """The clones of these templates that are absent, and a routed candidate's Service while it has no endpoints."""
    absent = [annotation_of(each, CLONE) for each in found if clone_of(release, each) is None]
    name = f"{routes.candidate}-{SERVE}"
    return [*absent, name] if routes.reaches_candidate and not ready_pods(release, [name])[name] else absent


def clones(release: Release, found: list[Json]) -> list[Json]:
    return [clone for each in found if (clone := clone_of(release, each))]


def templates(release: Release, kind: str, side: str) -> list[Json]:
    return release.find(kind, f"{ROUTE}={side}")


def clone_of(release: Release, template: Json) -> Json | None:
    return release.kube.get(template["kind"], annotation_of(template, CLONE))


def put(release: Release, template: Json, name: str, spec: Json, owner: Json) -> list[str]:
    """Creates or rewrites a copy of `template`. Returns its name if that changed anything."""
    kind, metadata = template["kind"], copyable_metadata(template)
    metadata.update(name=name, ownerReferences=[owner_reference(KINDS[owner["kind"]][0], owner)])
    while True:
        present = release.kube.get(kind, name)
        try:
            if present is None:
                release.kube.create({"kind": kind, "metadata": metadata, "spec": spec})
                return [name]
            item = copy.deepcopy(present)
            item["metadata"].update(
                metadata, annotations={**item["metadata"].get("annotations", {}), **metadata["annotations"]}
            )
            written = release.kube.update({**item, "spec": spec})
            return [name] if written["spec"] != present["spec"] else []
        except ApiError as error:
            if error.status != 409 and (present is None or error.status != 404):
                raise ApiError(error.status, f"cannot write the {kind} {name}: {error}") from error
