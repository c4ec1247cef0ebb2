"""Decides whether the post-renderer may replace a Flux HelmRelease or an Argo CD Application, for `ray_objects`.

A user reads what `import` writes, but the post-renderer's output is applied unread. So it replaces only a release whose
objects the stream tells in full, and that goes to the stream's own cluster.
"""

import dataclasses
import re

from rayshift_postrender.kuberay.conversion import Conversion
from rayshift_postrender.kuberay.fields import as_text
from rayshift_postrender.kuberay.wrappers import Release
from rayshift_postrender.objects import namespace_of, section

_KUBERAYS_CHART = re.compile(r"(.*/)?ray-cluster/?")
_THIS_CLUSTER = ("in-cluster", "https://kubernetes.default.svc")


def obstacle(release: Release) -> str | None:
    """Returns why the release cannot be replaced, if it cannot."""
    kind, spec = release.document.get("kind"), section(release.document, "spec")
    destination = section(spec, "destination")
    cluster = as_text(destination.get("server") or destination.get("name")).rstrip("/")
    elsewhere = ", ".join([*(each.path for each in release.layers if each.values is None), *release.patches])
    reasons = {
        "only a HelmRelease or an Application is replaced": kind not in ("HelmRelease", "Application"),
        "its chart is not named ray-cluster, and may render more": not _KUBERAYS_CHART.fullmatch(release.chart),
        f"{elsewhere} cannot be applied here": elsewhere,
        "it has other sources too": isinstance(spec.get("sources"), list) and len(spec["sources"]) > 1,
        "it may be for another cluster": spec.get("kubeConfig") or cluster not in ("", *_THIS_CLUSTER),
        "it is suspended": spec.get("suspend"),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def convert(release: Release) -> Conversion:
    """Converts it for the namespace that its controller would install it in."""
    spec = section(release.document, "spec")
    if release.document["kind"] == "HelmRelease":
        namespace = as_text(spec.get("targetNamespace")) or namespace_of(release.document)
    else:
        namespace = as_text(section(spec, "destination").get("namespace"))
    conversion = release.convert()
    note = "replaced by the cluster's own objects. If it is applied now, pruning it deletes its Ray cluster at once."
    # The first note is for `import`.
    return dataclasses.replace(conversion, namespace=namespace or None, notes=[note, *conversion.notes[1:]])
