"""Binds the release's `WaitForFirstConsumer` claims, by a pod that is scheduled as their Ray group is.

Ray does not start, so the live version is untouched, and a group at zero pods gets its volume too.
"""

from collections.abc import Callable

from rayshift_hooks.conventions import GENERATION, GROUP, JOB, Json, digest, name_of
from rayshift_hooks.entry.background_jobs import pod_for
from rayshift_hooks.entry.own_job import OwnJob
from rayshift_hooks.errors import Failure
from rayshift_hooks.generation.sources import Templates
from rayshift_hooks.kube.release import owner_reference
from rayshift_hooks.model.observation import Finding, condition
from rayshift_hooks.model.settings import Group, Settings
from rayshift_hooks.model.state import Generation
from rayshift_hooks.plan.blueprint import ray_container
from rayshift_hooks.rollout import strategies
from rayshift_hooks.rollout.waiting import Limit, Waiting

_BIND = "bind"
_PLACEMENT = ("nodeSelector", "tolerations", "priorityClassName", "runtimeClassName", "schedulerName")


async def bind_claims(job: OwnJob, settings: Settings, live: Generation | None, checkpoint: Callable[[], None]) -> None:
    """Each binding Job belongs to `job`, and so goes with it whatever happens here."""
    release = job.release

    def pending(names: list[str]) -> list[str]:
        claims = [release.kube.get("PersistentVolumeClaim", name) for name in names]
        return [name_of(each) for each in claims if each and each.get("status", {}).get("phase") == "Pending"]

    advice = "Check the claim's storage class, and that a node fits the group."
    waiting = Waiting(release, Limit(job.created + settings.rollout.timeout, advice, checkpoint))
    # Workers first: fewer nodes fit them than fit the head.
    for group in reversed(settings.groups):
        if not (claims := pending(group.outline["claims"] or [])):
            continue
        checkpoint()
        binder = release.ensure(_binder(job, settings, group, claims, live))
        try:
            while left := pending(claims):
                pods = release.find("Pod", f"{JOB}={_BIND}")
                why = next((f": {text}" for pod in pods if (text := condition(pod, "PodScheduled").get("message"))), "")
                await waiting.go_on([Finding("claim", f"the claim {left[0]} is Pending{why}", awaits="a volume")])
        except Failure:
            release.kube.delete("Job", name_of(binder))  # it may be asking for a GPU
            raise
        release.kube.delete("Job", name_of(binder))
        release.report.event("unblock", f"bound {', '.join(claims)} for group {group.name}")


def _binder(job: OwnJob, settings: Settings, group: Group, claims: list[str], live: Generation | None) -> Json:
    """The scheduler binds a pod's volumes before it starts, so this one need not mount them."""
    ray = Templates.read(job.release).named("Deployment", group.template)["spec"]["template"]["spec"]
    pod = pod_for(job.item["spec"]["template"], [], {JOB: _BIND})
    spec = pod["spec"] = {key: value for key, value in pod["spec"].items() if key not in _PLACEMENT}
    spec.update({key: ray[key] for key in _PLACEMENT if key in ray}, automountServiceAccountToken=False)
    spec["volumes"] += [
        {"name": f"claim-{number}", "persistentVolumeClaim": {"claimName": name}} for number, name in enumerate(claims)
    ]
    container = next(each for each in spec["containers"] if each["name"] == "hook")
    container["command"] = ["python3", "-c", ""]
    affinity = ray.get("affinity", {}).get("nodeAffinity", {})
    if live is None or strategies.chosen_by(settings).keeps_live_whole:
        container["resources"] = ray_container(ray).get("resources", {})
    else:  # There may be no room until live gives up a node, so that is where the volume must be.
        pods = job.release.find("Pod", f"{GENERATION}={live.name},{GROUP}={group.name}")
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] = [
            {
                "weight": 100,
                "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]},
            }
            for node in sorted({each["spec"].get("nodeName") for each in pods} - {None})
        ]
    spec["affinity"] = {"nodeAffinity": affinity}
    metadata = {
        "name": f"{settings.prefix}-{_BIND}-{digest([job.uid, group.name], 8)}",
        "labels": {JOB: _BIND},
        "ownerReferences": [owner_reference("batch/v1", job.item)],
    }
    return {"kind": "Job", "metadata": metadata, "spec": {"template": pod, "backoffLimit": 0}}
