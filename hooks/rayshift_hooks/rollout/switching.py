"""The switch: makes the candidate live and moves the traffic to it, or takes both back if the traffic will not move."""

import copy
from dataclasses import replace

from rayshift_hooks.analysis.extensions import load_hooks
from rayshift_hooks.errors import ApiError, Failure
from rayshift_hooks.generation.client import GenerationClient
from rayshift_hooks.generation.sources import Templates
from rayshift_hooks.model import transitions
from rayshift_hooks.model.phase import Phase
from rayshift_hooks.model.state import Role, State
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.rollout import overlapping
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.traffic import Routes, routes_of

_FOLLOW_SECONDS = 30
_POLL_SECONDS = 0.05


async def promote(run: Rollout) -> None:
    run.store.apply(
        transitions.promote,
        run.candidate.name,
        run.intent.id,
        run.now(),
        run.settings.rollout,
        run.candidate.passed_with(),
        rollback=run.intent.rollback,
        previous_runs=run.strategy.runs_beside_live,
    )
    await _move_traffic(run, run.store.latest)


async def resume(run: Rollout) -> None:
    """An earlier process passed the gate for this intent, and was killed. Its verdict stands."""
    state = run.store.latest
    run.templates, run.hooks = Templates.read(run.release), load_hooks(run.settings.extensions)
    previous = GenerationClient(run.release, state.switched_from).target() if state.switched_from else None
    candidate = GenerationClient(run.release, routes_of(state).live or "").target()
    run.context = replace(run.context, candidate=candidate, live=previous)
    await _move_traffic(run, state)


async def wait_for_endpoints(run: Rollout, routes: Routes) -> None:
    deadline = run.now() + _FOLLOW_SECONDS
    while lagging := run.router.lagging(routes):
        if run.now() > deadline:
            raise Failure(f"the endpoints of {', '.join(lagging)} did not follow in {_FOLLOW_SECONDS}s.")
        run.intent.lease.keep()
        await Wait(_POLL_SECONDS)


async def _move_traffic(run: Rollout, state: State) -> None:
    routes = routes_of(state)
    try:
        run.route(state)
        await wait_for_endpoints(run, routes)
    except (ApiError, Failure) as error:
        if _can_switch_back(run, state.switched_from):
            await _switch_back(run, routes.live or "", state.switched_from)
            raise
        if isinstance(error, Failure) or run.router.lagging(routes):
            raise
        run.report.warning(f"the traffic has moved, and the next Helm action will write the routes: {error}")
    run.report.phase(Phase.SWITCH, f"the Services select {routes.live}")


def _can_switch_back(run: Rollout, previous: str | None) -> bool:
    """A strategy that takes pods from live leaves no standby, but what it stopped is safe until it has a retire Job."""
    if previous is None:
        return True
    kept = run.store.read().generations.get(previous)
    if kept is None or kept.role != Role.RETIRING:
        return kept is not None
    return not run.strategy.keeps_live_whole and run.release.get("Job", kept.retire_job) is None


async def _switch_back(run: Rollout, name: str, previous: str | None) -> None:
    """The selectors first: while they may point at the candidate, the state must protect it."""
    intended = copy.deepcopy(run.store.read())
    transitions.demote(intended, name, previous)
    try:
        await overlapping.before_switch_back(run, intended, name)
        run.route(intended)
        run.store.apply(transitions.demote, name, previous)
    except ApiError as error:
        # No verdict while the state says that the new one is live: the next process tries the switch again.
        raise ApiError(503, f"cannot switch back: {error}") from error
