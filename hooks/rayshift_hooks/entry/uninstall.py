"""The Job that runs before `helm uninstall` of a release that uses Redis. It removes every generation's keys.

The garbage collector deletes all else. A failed hook would block the uninstall, so trouble here is only a warning.
"""

import contextlib
from collections.abc import Iterator

from rayshift_hooks.conventions import GENERATION, GROUP, HEAD, STORAGE_KEY, Json, label_of, name_of
from rayshift_hooks.entry import sidecars
from rayshift_hooks.entry.invocation import Invocation
from rayshift_hooks.entry.own_job import OwnJob
from rayshift_hooks.errors import ApiError, Failure, TimedOut
from rayshift_hooks.generation import gcs_storage
from rayshift_hooks.generation.client import GenerationClient
from rayshift_hooks.generation.objects import kept_head
from rayshift_hooks.kube.lease import Lease
from rayshift_hooks.kube.release import Release, texts
from rayshift_hooks.model.observation import has_ended
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.rollout import users_work

# Together well within the limit in templates/hooks/uninstall.yaml.
_CUTOVER_SECONDS = 20
_REQUESTS_SECONDS = 30
_HEADS_SECONDS = 50


def uninstall(release: Release, call: Invocation) -> None:
    keys = call.environment["RAYSHIFT_KEYS"]
    with _mentioning_trouble(release, f"If Redis has keys that match {keys}, delete them by hand."):
        release.report.subject = release.anchor
        with _mentioning_trouble(release, f"Going on. Afterwards, look in Redis for keys that match {keys}."):
            call.finish(_stop_cutovers(release, Lease(release, call.pod)))
        call.finish(_remove_keys(release))
    with contextlib.suppress(ApiError, Failure):
        OwnJob.of(release, call.pod, b"").tidy()  # a cutover that was refused at its start has no owner yet
    with contextlib.suppress(ApiError, Failure):
        _end_despite_sidecars(release, call)


async def _stop_cutovers(release: Release, lease: Lease) -> None:
    """With no settings, a cutover takes the release for uninstalled. It gives up, and no later one begins."""
    if len(release.owners) > 1:  # the last owner would take the generations' Secrets along
        release.kube.delete("ConfigMap", f"{release.name}-settings")
    deadline = release.clock.time() + _CUTOVER_SECONDS

    def check_time() -> None:
        if release.clock.time() >= deadline:
            raise TimedOut(f"a cutover has not stopped in {_CUTOVER_SECONDS}s")

    await lease.acquire(check_time)


async def _remove_keys(release: Release) -> None:
    secrets = [each for each in release.find("Secret", GENERATION) if name_of(each) == label_of(each, GENERATION)]
    stored: dict[GenerationClient, Json] = {}
    for secret in secrets:
        cluster = GenerationClient(release, name_of(secret))
        if jobs := cluster.running_jobs():
            release.report.warning(f"the uninstall ends {users_work.describe(jobs)} in {cluster.name}")
        if STORAGE_KEY in texts(secret):
            stored[cluster] = secret
    await _stop_heads(release, list(stored))
    for cluster, secret in stored.items():
        namespace = texts(secret)[STORAGE_KEY]
        with _mentioning_trouble(release, f"Delete the keys that match *{namespace}* by hand."):
            if gcs_storage.remove(release, kept_head(secret), namespace):
                release.report.event("removed", f"the keys of {cluster.name} from Redis")
            if _heads(cluster):
                raise TimedOut(f"the head of {cluster.name} has not stopped, and may write to Redis again")
            # A cutover that is still tidying up would start the pods again from this Secret.
            release.kube.delete("Secret", cluster.name)


async def _stop_heads(release: Release, clusters: list[GenerationClient]) -> None:
    """A GCS that still ran would write its keys again. As in any uninstall, requests first get time to finish."""
    began = release.clock.time()
    for cluster in clusters:
        with _mentioning_trouble(release, f"{cluster.name} runs on."):
            cluster.workloads.delete(f"{GENERATION}={cluster.name}")
    while any(map(_heads, clusters)) and (waited := release.clock.time() - began) < _HEADS_SECONDS:
        for cluster in clusters if waited >= _REQUESTS_SECONDS else []:
            cluster.agents.order({"retired": True}, _heads(cluster))
        await Wait(0.5)


def _heads(cluster: GenerationClient) -> list[Json]:
    return [pod for pod in cluster.pods() if label_of(pod, GROUP) == HEAD and not has_ended(pod)]


def _end_despite_sidecars(release: Release, call: Invocation) -> None:
    """An injected sidecar keeps this pod running. An Indexed Job that is scaled to nothing is complete all the same."""
    pod, allowed = release.kube.get("Pod", call.pod), call.environment.get(sidecars.ALLOWED_ENV, "").split()
    if pod and any(each["name"] not in ("hook", *allowed) for each in pod["spec"]["containers"]):
        job = OwnJob.of(release, call.pod, b"")
        release.kube.patch("Job", name_of(job.item), {"spec": {"completions": 0, "parallelism": 0}})


@contextlib.contextmanager
def _mentioning_trouble(release: Release, advice: str) -> Iterator[None]:
    try:
        yield
    except (ApiError, Failure) as error:
        release.report.warning(f"{error}. {advice}")
