"""Has Kubernetes itself delete a run's cluster at a given time, so that none is left whatever becomes of the run's pod.

The timer is a Job with no pods, which belongs to the run's Job and owns the cluster. When its deadline passes it fails,
is deleted at once, and takes the cluster with it. The run keeps moving that deadline.
"""

import math

from rayshift_hooks.batch.record import started_at
from rayshift_hooks.conventions import JOB, Json, name_of
from rayshift_hooks.kube.release import Release, owner_reference

TIMER = "timer"


class Timer:
    """The Job with no pod that owns one cluster of a run."""

    def __init__(self, release: Release, cluster: str) -> None:
        self._release = release
        self._name = f"{cluster}-{TIMER}"

    def create(self, job: Json, seconds: float) -> Json:
        """Returns the reference by which it owns objects."""
        # Never run. It is the run's own, because admission policies judge every template.
        pod = {"metadata": {"labels": {JOB: TIMER}}, "spec": job["spec"]["template"]["spec"]}
        spec = {"parallelism": 0, "activeDeadlineSeconds": _whole(seconds), "ttlSecondsAfterFinished": 0}
        # Kueue puts no Job that another Job controls into a namespace's default queue.
        owner = {**owner_reference("batch/v1", job), "controller": True}
        metadata = {"name": self._name, "labels": {JOB: TIMER}, "ownerReferences": [owner]}
        item = self._release.ensure({"kind": "Job", "metadata": metadata, "spec": {**spec, "template": pod}})
        return owner_reference("batch/v1", item)

    def set(self, at: float) -> None:
        if item := self._release.get("Job", self._name):
            began = started_at(item)
            self._release.kube.patch("Job", name_of(item), {"spec": {"activeDeadlineSeconds": _whole(at - began)}})

    def delete(self) -> None:
        self._release.kube.delete("Job", self._name)


def _whole(seconds: float) -> int:
    return max(math.ceil(seconds), 1)
