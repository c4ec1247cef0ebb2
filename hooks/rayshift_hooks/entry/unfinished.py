"""Makes Helm fail when someone deletes the running cutover Job, which Helm would otherwise take for its success.

The Job makes an immutable ConfigMap, and removes it only when it has succeeded. The chart's last hook is a ConfigMap of
the same name, which Helm cannot create while that one is there. So it costs no further Job.
"""

import contextlib
from collections.abc import Iterator

from rayshift_hooks.conventions import JOB, UNFINISHED, label_of, name_of, seconds_of
from rayshift_hooks.entry.own_job import OwnJob
from rayshift_hooks.errors import ApiError
from rayshift_hooks.model.observation import is_over


@contextlib.contextmanager
def marked_unfinished(job: OwnJob) -> Iterator[None]:
    if not job.is_hook:
        yield
        return
    release, own = job.release, name_of(job.item)
    marks = {label_of(each, UNFINISHED): each for each in release.find("ConfigMap", UNFINISHED, metadata_only=True)}
    metadata = {"name": f"{own}-did-not-finish", "labels": {UNFINISHED: own}}
    if marks.pop(own, None) is None:
        # It belongs to the anchor, as it must outlive the Job.
        release.ensure({"kind": "ConfigMap", "metadata": metadata, "immutable": True, "data": {"job": "running"}})
    if marks:
        running = {name_of(each) for each in release.find("Job", f"{JOB}=cutover") if not is_over(each)}
        with contextlib.suppress(ApiError):  # they do no harm
            for name in marks.keys() - running:
                # A later action's Helm may be about to look for its mark.
                if seconds_of(marks[name]["metadata"]["creationTimestamp"]) <= job.created:
                    release.delete_exactly(marks[name])
    yield
    release.kube.delete("ConfigMap", f"{own}-did-not-finish")
