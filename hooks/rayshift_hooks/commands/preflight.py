"""Refuses, before Helm changes anything, what is sure to fail or to harm the live generation. It only reads."""

from dataclasses import replace

from rayshift_hooks.cluster.generation import RayCluster
from rayshift_hooks.cluster.world import World
from rayshift_hooks.commands.run import load_hooks, new_context
from rayshift_hooks.conventions import CLUSTER, GENERATION, HEAD, JOB, MESHED_PORTS, Json, annotation_of, label_of
from rayshift_hooks.decide import refusals
from rayshift_hooks.decide.findings import has_ended
from rayshift_hooks.errors import Failure
from rayshift_hooks.settings import Settings
from rayshift_hooks.state import KEY, RETIRING, State

_NAME = "app.kubernetes.io/name"
_INSTANCE = "app.kubernetes.io/instance"


def preflight(world: World, settings: Settings, own_pod: Json) -> None:
    state = _read_state(world)
    if state.live is None:
        refuse(_renamed(world, settings, own_pod))
        world.report.line("check", "nothing is live")
        return
    live_pods = RayCluster(world, state.live.name).pods()
    found = refusals.newer_state(state) + _dropped_accounts(world, settings, live_pods)
    # Only the cutover knows the hash. Pods that the chart renders differently are sure to need a new generation.
    known = {each.pods_digest for each in state.generations.values() if each.role != RETIRING}
    if settings.pods_digest not in known and "" not in known:
        found += obstacles(world, settings, state)
    refuse(found)
    hooks = load_hooks(settings.extensions)
    # Asking a meshed head takes its agent's token, and this Job may read no Secret. The cutover runs them anyway.
    if not any(annotation_of(pod, MESHED_PORTS) for pod in live_pods):
        context = new_context(world, settings.release, "upgrade")
        hooks.run("preflight", replace(context, live=RayCluster(world, state.live.name).target(live_pods)))
    world.report.line("check", "nothing stands in the way")


def obstacles(world: World, settings: Settings, state: State) -> list[str]:
    """What stands in the way of a new generation. The cutover asks again, so preflight may be turned off."""
    found = refusals.too_little_memory(settings.groups)
    beside = state.live.name if state.live and settings.rollout.strategy != "recreate" else None
    pods = world.kube.find("Pod", f"{CLUSTER}={world.name}")
    running = [pod for pod in pods if not has_ended(pod)]
    leaving = [pod for pod in running if label_of(pod, JOB) or label_of(pod, GENERATION) != beside]
    groups = settings.groups
    if beside and settings.rollout.strategy == "rolling":
        surges = [each.replicas if each.name == HEAD else settings.pace.spare(each.name) for each in groups]
        groups = [replace(each, replicas=min(each.replicas, surge)) for each, surge in zip(groups, surges, strict=True)]
    found += refusals.small_quotas(world.kube.find("ResourceQuota"), groups, leaving)

    volumes = [volume for pod in running if pod not in leaving for volume in pod["spec"].get("volumes", [])]
    in_use = {volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume}
    wanted = {claim for group in settings.groups if group.replicas for claim in group.outline["claims"] or []}
    claims = [world.kube.get("PersistentVolumeClaim", name) for name in sorted(in_use & wanted)]
    return found + refusals.shared_claims(claim for claim in claims if claim)


def refuse(reasons: list[str]) -> None:
    if reasons:
        raise Failure("\n".join(reasons))


def _read_state(world: World) -> State:
    """Without the anchor, which the previous revision may not have had."""
    item = world.kube.get("ConfigMap", f"{world.name}-state")
    try:
        return State.loads(item["data"][KEY]) if item else State()
    except (ValueError, KeyError, TypeError, AttributeError):
        return State()  # not sure, so not ours to refuse: the cutover says what is wrong


def _dropped_accounts(world: World, settings: Settings, live_pods: list[Json]) -> list[str]:
    names = sorted({pod["spec"].get("serviceAccountName", "default") for pod in live_pods})
    accounts = [world.kube.get("ServiceAccount", name) for name in names]
    return [reason for account in accounts if account for reason in refusals.dropped_account(account, settings)]


def _renamed(world: World, settings: Settings, own_pod: Json) -> list[str]:
    """A new full name means a new anchor, and Helm would delete the old one with all that it owns."""
    same_chart = "" if settings.standalone else f",{_NAME}={label_of(own_pod, _NAME)}"
    pods = world.kube.find("Pod", f"{_INSTANCE}={settings.release},{GENERATION}{same_chart}")
    return [
        f"this release runs as {name}, and renaming it to {world.name} would delete the live pods at once. "
        f"Set fullnameOverride={name}, or install a second release."
        for name in sorted({label_of(pod, CLUSTER) for pod in pods} - {world.name})
    ]
