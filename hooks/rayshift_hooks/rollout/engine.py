"""The rollout. An entry point calls `step` until it returns Done or Failed, and sleeps when it returns a Wait.

Below `step` is one function for each phase, in the order of an upgrade:

    plan > start > (roll) > gate > (step) > (overlap) > (bake) > switch > shed
                                          > hold
    and after a failure in any of them: undo

Each records what it is about to do in the state before it does it. So a process may be killed at any line: the next
one begins at `plan`, and carries on from what the cluster shows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rayshift_hooks.analysis.extensions import load_hooks
from rayshift_hooks.analysis.readiness import pods_that_must_stay
from rayshift_hooks.conventions import HEAD
from rayshift_hooks.errors import ApiError, Failure, Unwanted, refuse
from rayshift_hooks.generation import gcs_storage, sources
from rayshift_hooks.generation.objects import RECORD_KEY
from rayshift_hooks.generation.sources import Templates
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.phase import Phase, phase_of
from rayshift_hooks.model.state import Role
from rayshift_hooks.model.steps import Done, Failed, Move, Wait, advance
from rayshift_hooks.plan import llm_room, refusals, swap, swap_cluster
from rayshift_hooks.plan.bake import is_due
from rayshift_hooks.plan.blueprint import build_blueprint
from rayshift_hooks.plan.canary import is_gradual
from rayshift_hooks.plan.decision import Action, Plan
from rayshift_hooks.plan.overlap import too_long
from rayshift_hooks.rollout import (
    abort,
    baking,
    canary,
    code_started,
    live_load,
    mirroring,
    overlapping,
    planning,
    repair,
    starting,
    strategies,
    surplus,
    suspending,
    switching,
    waking,
)
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.rollout.intent import Intent
from rayshift_hooks.rollout.obstacles import obstacles
from rayshift_hooks.traffic import routes_of


def step(release: Release, intent: Intent) -> Wait | Done | Failed:
    """Works on the present phase until it ends or has to wait. An exception is a crash, and may be retried."""
    run = intent.rollout = intent.rollout or Rollout(release, intent, strategies.chosen_by(intent.settings))
    try:
        return _go_on(run)
    except ApiError as error:
        if run.progress.failed or not error.refused:
            raise
        run.failure = Failure(f"Kubernetes refused: {error}")
    except Failure as failure:
        if run.progress.failed:
            return Failed(failure)
        run.failure = failure
    run.progress.failed, run.current = True, None
    return Wait(0)


async def plan(run: Rollout) -> None:
    """Repairs drift, works out what has changed, and chooses the phases that follow."""
    settings, rollback = run.settings, run.intent.rollback
    run.templates, state = Templates.read(run.release), run.store.latest
    run.nothing_to_do = state.live is not None and state.live.digest == settings.digest and not state.rolling
    if not rollback:
        refuse(refusals.newer_state(state))
    state = await repair.repair(run)
    run.checkpoint(now=True)
    run.was_accepted = True
    run.intent.requester.accept()
    if verdict := abort.recorded_verdict(run, state):
        raise Failure(verdict)
    await baking.settle_earlier(run)
    if settings.suspend:
        await suspending.suspend(run)
        return
    run.context = replace(run.context, live=run.cluster(state.live).target() if state.live else None)

    state = run.store.latest
    blueprint = build_blueprint(sources.read_sources(run.release, settings, run.templates))
    run.blueprint = replace(blueprint, linger=run.overlap.linger)
    decision = run.decision = await _decide(run)
    run.nothing_to_do = decision.action is Action.NOTHING
    run.report.phase(Phase.PLAN, str(decision))
    for note in (*blueprint.notes, *llm_room.notes(blueprint), *swap.unknown_names(settings, state, blueprint)):
        run.report.line("note", note)

    run.hooks = load_hooks(settings.extensions)
    run.context = replace(run.context, checks=sources.with_secret_headers(run.release, settings.checks))
    refuse(too_long(decision.overlap, settings.rollout))
    if not rollback:
        refuse(planning.refusals(settings, blueprint))
        if decision.action is Action.NEW:
            _refuse_obstacles(run)
        run.hooks.run("preflight", run.context)

    await abort.abort_stale_roll(run)
    run.strategy = strategies.for_decision(decision, settings)
    if decision.action not in (Action.NOTHING, Action.SWAP):
        await surplus.remove_early(run)
    run.progress.path += await _phases_ahead(run)
    if Phase.BAKE in run.progress.path:
        baking.plan(run)
    if run.is_gradual and decision.action is Action.NEW and not rollback:
        await mirroring.check_gateway(run)


async def start(run: Rollout) -> None:
    """Creates the candidate, or takes back a generation that was kept."""
    run.candidate = await run.strategy.start(run)


async def roll(run: Rollout) -> None:
    """Moves capacity from live to the candidate, where there is no room for both."""
    await run.strategy.advance(run)


async def gate(run: Rollout) -> None:
    """Waits until all of the candidate has run, and it is large enough. Then runs the checks against it."""
    candidate = run.candidate
    await candidate.wait()
    await waking.start_idle(run)
    await live_load.keep_up(run)
    await code_started.wait_for_applications(run)
    seen = candidate.seen
    run.context = replace(run.context, candidate=candidate.cluster.target(seen.pods))
    run.hooks.run("gate", run.context)
    placed = candidate.cluster.placement_groups(seen) if run.settings.pace.hosts else []
    # In a queue every pod is Ready, so "one at a time" works.
    budget = None if run.settings.queue else pods_that_must_stay(seen, candidate.sizes, placed)
    candidate.cluster.objects.set_disruption_budget(run.settings.disruption_budget, budget)
    run.report.phase(Phase.GATE, candidate.summary(seen, len(run.context.checks)))


async def take_steps(run: Rollout) -> None:
    """Gives the candidate each share of the traffic in rollout.steps, and judges its answers."""
    record = run.store.latest.generations[run.candidate.name]
    # Going from a hold straight to 100 is not gradual, but the time of the hold must still be judged.
    if run.is_gradual or record.cleared or (record.verdict and not run.intent.rollback):
        await canary.walk(run)


async def hold(run: Rollout) -> None:
    """Ends the rollout with the candidate at rollout.weight."""
    await canary.hold(run)
    routes = routes_of(run.store.latest)
    run.report.phase(
        Phase.HOLD,
        f"HELD at {routes.weight}%: {routes.candidate} is behind the preview Service, and {routes.live} is still live. "
        "Raise rollout.weight to go on, or upgrade to the previous values to drop it",
    )


async def overlap(run: Rollout) -> None:
    """Asks the extensions a last time. Then, if a balancer needs it, both generations answer for a while."""
    run.hooks.run("before_switch", run.context)
    await live_load.keep_up(run)
    run.candidate.remember()
    run.checkpoint(now=True)
    bakes = Phase.BAKE in run.progress.path
    if await (baking.overlap(run) if bakes else overlapping.before_switch(run, run.candidate.name)):
        await run.candidate.wait()  # it may have lost a pod meanwhile
        run.checkpoint(now=True)


async def bake(run: Rollout) -> None:
    """Lets the candidate answer all of Serve's requests for rollout.bake, and judges its answers."""
    await run.strategy.expose(run)
    await baking.judge(run)


async def switch(run: Rollout) -> None:
    """Makes the candidate live: in the state first, so that a retry or a repair finishes the switch."""
    if run.store.latest.was_switched_by(run.intent.id):
        await switching.resume(run)
    else:
        await run.strategy.commit(run)


async def shed(run: Rollout) -> None:
    """Hands the old generation to its retire Job. The new version serves, so trouble here fails nothing."""
    state = run.store.latest
    with run.only_mentioning_trouble():
        repair.ensure_retire_jobs(run)
        for live in state.with_role(Role.LIVE):
            run.cluster(live).objects.store({RECORD_KEY: live.dump()})
            await repair.restore_live(run, live)  # lets go of the replicas that the gate held
    for standby in state.with_role(Role.STANDBY):
        kept = run.settings.rollout.keep_previous
        run.report.phase(Phase.SHED, f"{standby.name} moves its clients over, and retires in {kept:g}s")
    for problem in run.hooks.notify("after_switch", run.context):
        run.report.warning(problem)


async def undo(run: Rollout) -> None:
    """Puts the previous version back, and raises the failure."""
    failure, unwanted = run.failure, isinstance(run.failure, Unwanted)
    if not unwanted and abort.has_changed_live(run):
        run.report.warning(f"the change is live, and the next Helm action will finish tidying up after it: {failure}")
        return
    # A failed rollback would leave the release stuck in pending-rollback, so one with nothing to do passes.
    if run.intent.rollback and run.nothing_to_do and not unwanted:
        with run.only_mentioning_trouble():
            await starting.dismiss_candidates(run)
            await repair.repair(run)
        if not abort.traffic_is_split(run):
            run.report.warning(f"nothing to roll back, but: {failure}")
            return
    if not unwanted or run.was_accepted or abort.has_loose_ends(run):
        await abort.clean_up(run, failure)
    raise failure


_MOVES: dict[Phase, Callable[[Rollout], Move]] = {
    Phase.PLAN: plan,
    Phase.START: start,
    Phase.ROLL: roll,
    Phase.GATE: gate,
    Phase.STEP: take_steps,
    Phase.HOLD: hold,
    Phase.OVERLAP: overlap,
    Phase.BAKE: bake,
    Phase.SWITCH: switch,
    Phase.SHED: shed,
    Phase.UNDO: undo,
}


def _go_on(run: Rollout) -> Wait | Done:
    if run.current is None:
        has_begun = run.progress.finished or run.progress.failed
        phase = phase_of(run.store.latest if has_begun else run.store.read(), run.progress)
        if phase is Phase.STEADY:
            return Done()
        run.current = phase, _MOVES[phase](run)
    phase, move = run.current
    if isinstance(wait := advance(move), Wait):
        return wait
    run.progress.finished.add(phase)
    run.current = None
    return Wait(0)


async def _decide(run: Rollout) -> Plan:
    """One missed answer must not turn a swap into a second cluster."""
    state = run.store.latest
    decide = partial(planning.decide, run.release, run.settings, state, run.blueprint, run.intent.rollback, run.overlap)
    if (decision := decide()).no_swap != swap_cluster.SILENT or state.live is None:
        return decision
    await run.cluster(state.live).observe_patiently()
    return decide()


def _refuse_obstacles(run: Rollout) -> None:
    refuse(obstacles(run.release, run.settings, run.store.latest))
    if run.blueprint.uses_redis:
        gcs_storage.check(run.release, run.blueprint.groups[HEAD].pod["spec"])


async def _phases_ahead(run: Rollout) -> tuple[Phase, ...]:
    """The strategy's phases, with the bake if one is due, unless rollout.weight stops them short of the switch."""
    phases, rollout, reused = run.strategy.phases, run.settings.rollout, run.decision.generation
    if run.nothing_to_do and reused and reused.surplus and abort.has_changed_live(run):
        return (*phases, Phase.SHED)  # an earlier process was killed just after its swap
    run.is_gradual = Phase.STEP in phases and is_gradual(rollout, run.store.latest, run.blueprint.hash)
    if not run.is_gradual or rollout.weight == 100:
        bakes = not run.intent.rollback and is_due(rollout, run.store.latest, run.blueprint, run.decision)
        at = phases.index(Phase.SWITCH)
        return (*phases[:at], Phase.BAKE, *phases[at:]) if bakes else phases
    if run.intent.rollback and not (reused and reused.role == Role.CANDIDATE and not reused.verdict):
        # As after --atomic: the candidate that this revision held has just been sent back, for a reason.
        await starting.dismiss_candidates(run)
        run.report.phase(Phase.HOLD, "this revision held a candidate that is gone. Live keeps all the traffic")
        return ()
    return (*phases[: phases.index(Phase.STEP) + 1], Phase.HOLD)
