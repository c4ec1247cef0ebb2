"""The Job that runs after an install, an upgrade or a rollback. It turns that action into an intent for the engine."""

import contextlib
from dataclasses import dataclass, replace

from rayshift_hooks.entry.failed_templates import discard
from rayshift_hooks.entry.helm_action import NO_RECORD, HelmAction
from rayshift_hooks.entry.invocation import Invocation
from rayshift_hooks.entry.job_mode import wait_for_manifest
from rayshift_hooks.entry.own_job import OwnJob
from rayshift_hooks.entry.siblings import moved_on
from rayshift_hooks.entry.unfinished import marked_unfinished
from rayshift_hooks.errors import ApiError, Failure, Unwanted
from rayshift_hooks.generation.sources import Templates
from rayshift_hooks.kube.fence import fenced
from rayshift_hooks.kube.lease import Lease
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.state import Generation
from rayshift_hooks.model.steps import Done, Failed, Wait
from rayshift_hooks.rollout.engine import step
from rayshift_hooks.rollout.eviction import CandidateProtection
from rayshift_hooks.rollout.intent import Intent
from rayshift_hooks.rollout.relabelling import relabel


@dataclass(frozen=True)
class HelmRequester:
    """Implements `Requester` for a Helm action and the Job that runs for it."""

    release: Release
    helm: HelmAction
    job: OwnJob

    def check(self) -> None:
        self.helm.check()

    def is_latest(self) -> bool:
        return self.helm.is_latest()

    def accept(self) -> None:
        self.job.supersede()
        if self.helm.on_record:
            self.job.dismiss_guard()

    def after_failure(self, templates: Templates) -> None:
        if self.helm.is_latest():
            discard(self.release, templates, watched=not self.job.is_hook)

    def start_retirement(self, generation: Generation) -> None:
        self.job.background.start_retirement(generation)

    def watch_hold(self, generation: Generation) -> None:
        self.job.background.watch_hold(generation)


def cutover(release: Release, call: Invocation) -> None:
    """Its first argument is `cutover` or `rollback` as a Helm hook, and `apply` in job mode."""
    command, digest = call.arguments[0], call.environment["RAYSHIFT_DIGEST"]
    if command == "apply":
        call.finish(wait_for_manifest(release, digest))
    release.report.subject = release.anchor
    job = OwnJob.of(release, call.pod, call.read("hooks.pyz"))
    release, intent = intent_of(job, call, digest, call.environment["RAYSHIFT_REVISION"])
    with marked_unfinished(job), call.holding(intent.lease, while_waiting=intent.requester.check):
        roll_out(release, call, intent)
        try:
            relabel(release)
        except ApiError as error:
            release.report.warning(f"the next Helm action will finish applying commonLabels: {error}")


def roll_out(release: Release, call: Invocation, intent: Intent) -> None:
    protection = CandidateProtection(release, intent)

    def protected_step() -> Wait | Done | Failed:
        outcome = step(release, intent)
        if isinstance(outcome, Wait):
            protection.extend()
        else:
            protection.lift()
        if isinstance(outcome, Failed) and not isinstance(outcome.failure, Unwanted):
            with contextlib.suppress(ApiError):
                return Failed(Failure(f"{outcome.failure}{moved_on(release, intent)}"))
        return outcome

    call.loop(protected_step)


def intent_of(job: OwnJob, call: Invocation, digest: str, revision: str) -> tuple[Release, Intent]:
    """Also returns the release to use for it, which writes only while this pod has the Lease."""
    job.tidy()
    release = job.release
    settings, lease = release.read_settings(), Lease(release, call.pod)
    helm = HelmAction(release, settings.release, digest, revision, rollback=call.arguments[0] == "rollback")
    if not helm.on_record and job.is_hook:
        release.report.line("note", NO_RECORD)
    release = fenced(release, lease.keep)
    requester = HelmRequester(release, helm, replace(job, release=release))
    # The time counts from the Job's creation, so that a crash and a retry do not outlast Helm.
    return release, Intent(job.uid, settings, job.created, helm.rollback, helm.revision, requester, lease)
