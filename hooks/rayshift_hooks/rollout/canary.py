"""The step and hold phases: the candidate gets copies of requests, or a share of them, and its answers are judged."""

from dataclasses import replace

from rayshift_hooks.errors import ApiError, Failure
from rayshift_hooks.extensions import Context
from rayshift_hooks.model import transitions
from rayshift_hooks.model.phase import Phase
from rayshift_hooks.model.settings import Step
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.model.traffic import Tally
from rayshift_hooks.plan.canary import MIRROR_WARNING, steps_left
from rayshift_hooks.rollout import judging, overlapping
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.traffic import routes_of

# Nothing reports when every proxy has a change. Istio batches changes for a moment, and usually needs under a second.
_PROPAGATION_SECONDS = 2


async def walk(run: Rollout) -> None:
    rollout = run.settings.rollout
    record = run.store.read().generations[run.candidate.name]
    if record.verdict and rollout.weight:
        raise Failure(record.verdict)
    if (held := record.window) and held["phase"] == Phase.HOLD and 0 < record.cleared < rollout.weight:
        # The time that it was held counts as a pause.
        comparison = judging.comparison_in(run, held)
        judging.conclude(run, comparison, f"at {record.cleared}%", run.now() - held["began"])
        ask_extensions(run, run.context, record.cleared, comparison.tally)
    for step in steps_left(rollout, record):
        await _take(run, step)


async def hold(run: Rollout) -> None:
    """Leaves the candidate at rollout.weight, with a Job that takes its share away if it turns bad."""
    candidate, rollout = run.candidate, run.settings.rollout
    candidate.remember()
    if rollout.preview_header:
        await _prepare_routes(run)
    run.checkpoint(now=True)
    window = judging.window_for(run, Phase.HOLD)
    run.store.apply(transitions.hold, candidate.name, rollout, window, candidate.passed_with(), run.intent.rollback)
    record = run.store.latest.generations[candidate.name]
    run.route()
    if rollout.weight and record.window:
        judging.comparison_in(run, record.window).mark()
        try:
            run.intent.requester.watch_hold(record)
        except ApiError as error:
            if not error.refused:
                raise
            run.report.warning(f"nothing watches {candidate.name} while it is held, as its Job was refused: {error}")


def ask_extensions(run: Rollout, context: Context, weight: int, tally: Tally) -> None:
    run.hooks.run("after_step", replace(context, weight=weight, requests=tally.requests, errors=tally.errors))


async def _take(run: Rollout, step: Step) -> None:
    if step.mirror:
        run.report.warning(MIRROR_WARNING)
    await _prepare_routes(run)
    window = judging.window_for(run, Phase.STEP, [step.weight, step.mirror])
    comparison = judging.comparison_in(run, window)
    comparison.mark()
    run.checkpoint(now=True)
    run.store.apply(transitions.begin_step, run.candidate.name, step, window, run.settings.rollout.preview_header)
    run.route()
    if step.pause:
        when = f"with {step}" if step.mirror else f"at {step}"
        await judging.watch(run, comparison, when, run.now(), step.pause)
        judging.conclude(run, comparison, when, step.pause)
    ask_extensions(run, run.context, step.weight, comparison.tally)
    run.store.apply(transitions.pass_step, run.candidate.name, step)
    if step.mirror:
        run.route()
    if step.pause:
        run.report.phase(Phase.STEP, f"{step} for {step.pause:g}s: {comparison.tally}")


async def _prepare_routes(run: Rollout) -> None:
    """The Service must have endpoints, and the proxies know them, before a route sends anything there."""
    present = routes_of(run.store.read())
    if present.reaches_candidate:
        return
    while lagging := run.router.lagging(replace(present, weight=1)):
        await judging.wait(run, f"{', '.join(lagging)} has no endpoints")
    await Wait(_PROPAGATION_SECONDS)
    await overlapping.before_first_weight(run)
