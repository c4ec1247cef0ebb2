"""Restores a deleted or edited object from what the watcher last saw of it."""

import copy

from rayshift_hooks.conventions import SERVICE, Json, label_of, name_of
from rayshift_hooks.entry.watcher.last_seen import guarded
from rayshift_hooks.errors import ApiError
from rayshift_hooks.kube.release import Release

_KEPT_METADATA = ("name", "labels", "annotations")
# What Kubernetes allots to a Service, and allows only for some of its types.
_OF_A_TYPE = ("externalTrafficPolicy", "healthCheckNodePort", "allocateLoadBalancerNodePorts", "loadBalancerClass")


def put_back(release: Release, original: Json, present: Json | None) -> str:
    """Returns what it did, in words."""
    kind, name = original["kind"], name_of(original)
    if present:
        written, verb = release.kube.update(_with_guarded_fields(present, original)), "undid an edit of"
    else:
        written, verb = _create(release, original), "recreated"
    if managers := original["metadata"].get("managedFields"):
        # Otherwise the fields would now be ours, and Helm 4 would refuse to change them.
        release.kube.update({**written, "kind": kind, "metadata": {**written["metadata"], "managedFields": managers}})
    return f"{verb} the {kind} {name}"


def _with_guarded_fields(present: Json, original: Json) -> Json:
    fields = guarded(original)
    if original["kind"] == "Service":
        fields |= {("spec", key): original["spec"].get(key) for key in _OF_A_TYPE}
    for (*parents, last), value in fields.items():
        holder = present
        for key in parents:
            holder = holder.setdefault(key, {})
        holder.pop(last, None)
        holder.update({} if value is None else {last: value})
    return present


def _create(release: Release, original: Json) -> Json:
    item = {key: copy.deepcopy(value) for key, value in original.items() if key != "status"}
    item["metadata"] = {key: original["metadata"][key] for key in _KEPT_METADATA if key in original["metadata"]}
    if label_of(original, SERVICE):
        item["spec"].pop("selector", None)  # a switch may have come since, and the repair writes it next
    if owners := original["metadata"].get("ownerReferences"):
        # An owner may have been put back too, and has another uid then.
        found = [(each, release.kube.get(each["kind"], each["name"])) for each in owners]
        present = [{**each, "uid": owner["metadata"]["uid"]} for each, owner in found if owner]
        item["metadata"]["ownerReferences"] = present or release.owners
    try:
        return release.kube.create(item)
    except ApiError as error:
        if item["kind"] != "Service" or error.status != 422:
            raise
    # Another Service has taken its address or a node port.
    item["spec"] = {
        key: each for key, each in item["spec"].items() if key not in ("clusterIP", "clusterIPs", "healthCheckNodePort")
    }
    item["spec"]["ports"] = [
        {key: each for key, each in port.items() if key != "nodePort"} for port in item["spec"]["ports"]
    ]
    return release.kube.create(item)
