"""The Job of `rayshift repair`: the repair with which a rollout begins, alone. It logs each write."""

from dataclasses import replace

from rayshift_hooks.conventions import count
from rayshift_hooks.entry.cutover import intent_of
from rayshift_hooks.entry.invocation import Invocation
from rayshift_hooks.entry.own_job import OwnJob
from rayshift_hooks.errors import ApiError, Failure, refuse
from rayshift_hooks.kube.release import Release
from rayshift_hooks.kube.writes import Write, telling_writes
from rayshift_hooks.model.state import Role
from rayshift_hooks.plan import refusals
from rayshift_hooks.rollout import drift, strategies
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.rollout.intent import Intent
from rayshift_hooks.rollout.repair import CHANGED, repair


def repair_alone(release: Release, call: Invocation) -> None:
    release.report.subject = release.anchor
    job = OwnJob.of(_logging_writes(release), call.pod, call.read("hooks.pyz"))
    release, intent = intent_of(job, call, digest="", revision="")
    with call.holding(intent.lease):
        try:
            call.finish(_repair(release, intent))
        except ApiError as error:
            if not error.refused:
                raise
            raise Failure(f"Kubernetes refused: {error}") from error


async def _repair(release: Release, intent: Intent) -> None:
    settings = release.read_settings()  # it may have waited for another revision's cutover
    run = Rollout(release, replace(intent, settings=settings), strategies.chosen_by(settings))
    refuse(refusals.newer_state(run.store.read()))
    state = await repair(run, ask_ray=True)
    for left in (each for each in state.with_role(Role.CANDIDATE) if not each.held):
        release.report.warning(f"a cutover left the candidate {left.name}. Upgrade to finish it, or roll back")
    if state.live is None:
        raise Failure("no generation is live, and a repair starts none. Run `helm upgrade`.")
    left_over = drift.find(release, run.store, settings)
    refuse([f"{each.text}. Run `helm upgrade`." for each in left_over if each.kind is drift.Kind.NEEDS_HELM])
    release.report.line("done", f"the cluster agrees with the state, in which {state.live.name} is live")


def _logging_writes(release: Release) -> Release:
    """The same release, in which each write to Kubernetes that holds is logged."""

    def log(write: Write) -> None:
        # Every cutover leaves the fourth-last cutover Job for the next to delete, which is no repair.
        if write.name and write.kind != "Lease" and (write.method, write.kind) != ("delete", "Job"):
            release.report.line(CHANGED, f"{_verb(write)} the {write.kind} {write.name}")

    return telling_writes(release, log)


def _verb(write: Write) -> str:
    if write.method != "patch":
        return {"create": "created", "update": "rewrote", "delete": "deleted"}[write.method]
    patch = write.sent
    if isinstance(patch, list):
        return "restored the selector of" if any(each["path"] == "/spec/selector" for each in patch) else "patched"
    if "replicas" in patch.get("spec", {}):
        return f"restored {count(patch['spec']['replicas'], 'replica')} in"
    return "restored the owner of" if "ownerReferences" in patch.get("metadata", {}) else "patched"
