"""This program's own Job, and its dealings with the other cutover Jobs."""

from dataclasses import dataclass

from rayshift_hooks.conventions import HELM_HOOK, JOB, Json, annotation_of, name_of, seconds_of
from rayshift_hooks.entry.background_jobs import BackgroundJobs
from rayshift_hooks.errors import Unwanted
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.observation import is_over

_CUTOVERS_KEPT = 3


@dataclass(frozen=True)
class OwnJob:
    """The Job of this pod."""

    release: Release
    item: Json
    # hooks.pyz
    code: bytes

    @classmethod
    def of(cls, release: Release, pod_name: str, code: bytes) -> "OwnJob":
        pod = release.kube.get("Pod", pod_name) or {"metadata": {}}
        owners = [each["name"] for each in pod["metadata"].get("ownerReferences", []) if each["kind"] == "Job"]
        item = release.kube.get("Job", owners[0]) if owners else None
        if item is None:
            raise Unwanted("this cutover's Job has been deleted")
        return cls(release, item, code)

    @property
    def uid(self) -> str:
        return str(self.item["metadata"]["uid"])

    @property
    def created(self) -> float:
        return _created(self.item)

    @property
    def is_hook(self) -> bool:
        return _is_hook(self.item)

    def is_not_later_than(self, other: Json) -> bool:
        return self.created <= _created(other)

    def tidy(self) -> None:
        """Helm leaves hook Jobs for ever, and takes the deletion of a running one for its success."""
        cutovers = self.release.find("Job", f"{JOB}=cutover")
        ended = sorted((job for job in cutovers if _is_hook(job) and is_over(job)), key=_created)
        for job in cutovers:
            self.release.adopt(job)
        for job in ended[:-_CUTOVERS_KEPT]:
            self.release.delete_exactly(job)
        # The hook by which the guard Job knows that hooks run.
        if sign := self.release.get("ConfigMap", f"{self.release.name}-hooks-run"):
            self.release.adopt(sign)

    def supersede(self) -> None:
        """An ordinary Job runs once per name. Going back to earlier values must find their Job gone."""
        for job in self.release.find("Job", f"{JOB}=cutover"):
            earlier = is_over(job) or _created(job) < self.created
            if earlier and not _is_hook(job) and job["metadata"]["uid"] != self.uid:
                self.release.kube.delete("Job", name_of(job), {"uid": job["metadata"]["uid"]})

    def withdraw(self) -> None:
        """So that these values, which were replaced before their turn, run when they are applied again."""
        self.release.kube.delete("Job", name_of(self.item), {"uid": self.uid})

    def dismiss_guard(self) -> None:
        """The unblock Job too. Left in place, they would be dropped by the next revision, which trips --atomic."""
        for job in self.release.find("Job", f"{JOB}=guard", metadata_only=True):
            self.release.kube.delete("Job", name_of(job))

    @property
    def background(self) -> BackgroundJobs:
        return BackgroundJobs(self.release, self.item["spec"]["template"], self.code)


def _is_hook(job: Json) -> bool:
    return bool(annotation_of(job, HELM_HOOK))


def _created(job: Json) -> float:
    return seconds_of(job["metadata"]["creationTimestamp"])
