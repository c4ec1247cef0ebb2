"""Brings `commonLabels` and `commonAnnotations` up to date on what the hooks made earlier.

The cutover calls it once it has succeeded. It never changes a pod template, which would restart the pods, and so it
labels the running pods themselves. The routes need nothing here, as every cutover copies their templates anew.
"""

from rayshift_hooks.conventions import CLUSTER, GENERATION, HELM_HOOK, Json, annotation_of, label_of, name_of
from rayshift_hooks.generation.objects import KINDS
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.common_metadata import RECORD, CommonMetadata


def relabel(release: Release) -> None:
    """The state comes last. So if it has no such key, and none is wanted, nothing else has one either."""
    state = release.get("ConfigMap", f"{release.name}-state")
    if release.common == CommonMetadata() and not (state and annotation_of(state, RECORD)):
        return
    for kind in ("Pod", *KINDS):
        common = release.common.for_pods if kind == "Pod" else release.common
        items = release.kube.find(kind, f"{CLUSTER}={release.name}", metadata_only=True)
        for item in sorted(items, key=lambda each: name_of(each) == f"{release.name}-state"):
            if _is_made_by_hooks(release, item) and (patch := common.patch_for(item["metadata"])):
                release.kube.patch(kind, name_of(item), {"metadata": patch})


def _is_made_by_hooks(release: Release, item: Json) -> bool:
    return bool(label_of(item, GENERATION)) or (release.is_anchored(item) and not annotation_of(item, HELM_HOOK))
