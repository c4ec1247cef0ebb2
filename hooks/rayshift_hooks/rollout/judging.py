"""Watches the candidate for the length of a step's pause, or of the bake, while real requests reach it."""

from dataclasses import replace

from rayshift_hooks.analysis import readiness, verdict
from rayshift_hooks.analysis.comparison import Comparison
from rayshift_hooks.conventions import digest
from rayshift_hooks.errors import Failure, TimedOut
from rayshift_hooks.generation.meter import Meter
from rayshift_hooks.model.observation import Finding, Observation
from rayshift_hooks.model.phase import Phase
from rayshift_hooks.model.records import Window
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.rollout.context import Rollout

_POLL_SECONDS = 1
# A pod that is gone answers nothing, so its errors are not counted: it fails the pause instead.
_UNWELL_SECONDS = 15


def window_for(run: Rollout, phase: Phase, detail: object = None) -> Window:
    """It has the same name in every process that works on this intent, so a retry counts on."""
    return {"name": digest([run.intent.id, phase, detail], 10), "phase": phase, "began": run.now()}


def comparison_in(run: Rollout, window: Window) -> Comparison:
    """Of the candidate with the live generation."""
    live = run.store.latest.live
    assert live is not None
    return Comparison(Meter(run.candidate.cluster, window["name"]), Meter(run.cluster(live), window["name"]))


async def watch(run: Rollout, comparison: Comparison, when: str, began: float, seconds: float) -> None:
    """Raises as soon as a failure is clear. It does not end on a candidate that is unwell: that recovers, or fails."""
    candidate = run.candidate
    kills = _observe(run).oom_kills
    wanted = replace(candidate.expectation(), carried={}, earlier_oom_kills=kills, config=candidate.running)
    well_at, findings = run.now(), list[Finding]()
    while run.now() < began + seconds or findings:
        await wait(run, f"the pause {when} has not ended")
        look(run, comparison, when, run.now() - began)
        if not (findings := readiness.judge(_observe(run), wanted)):
            well_at = run.now()
        elif findings[0].patience == 0 or run.now() - well_at >= _UNWELL_SECONDS:
            raise Failure(f"{when}, {findings[0].text}")


def look(run: Rollout, comparison: Comparison, when: str, seconds: float) -> None:
    comparison.read()
    comparison.judge(run.settings.rollout, when, seconds, verdict.EACH_SECOND)


def conclude(run: Rollout, comparison: Comparison, when: str, seconds: float) -> None:
    comparison.read()
    for warning in comparison.judge(run.settings.rollout, when, seconds, verdict.END):
        run.report.warning(warning)


async def wait(run: Rollout, why: str) -> None:
    run.checkpoint()
    if run.now() >= run.intent.deadline:
        raise TimedOut(f"out of time: {why}. Raise rollout.timeout and Helm's --timeout together.")
    await Wait(_POLL_SECONDS)


def _observe(run: Rollout) -> Observation:
    return run.candidate.cluster.observe(serve=bool(run.candidate.config), every_agent=True)
