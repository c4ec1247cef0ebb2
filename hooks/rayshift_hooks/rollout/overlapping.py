"""The overlap: gives a balancer time to take up new pods while the old ones still serve. See plan/overlap.py.

The state does not record an overlap. Live is behind the Service all through it, so the next repair or undo, by any
version of the hooks, ends an interrupted one safely just by writing the routes.
"""

from collections.abc import Callable
from dataclasses import replace

from rayshift_hooks.conventions import GENERATION, Json, duration, label_of, name_of
from rayshift_hooks.errors import ApiError, TimedOut
from rayshift_hooks.model import transitions
from rayshift_hooks.model.observation import Finding, holds
from rayshift_hooks.model.phase import Phase
from rayshift_hooks.model.state import State
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.rollout.waiting import Limit, Waiting
from rayshift_hooks.traffic import Routes, routes_of
from rayshift_hooks.traffic.pod_labels import label_both
from rayshift_hooks.traffic.services import ServiceRouter

_POLL_SECONDS = 1
_FOLLOW_SECONDS = 30


async def before_switch(run: Rollout, candidate: str, at_each_poll: Callable[[], None] = lambda: None) -> bool:
    """Puts the candidate behind the Serve Service beside live, and waits. False if there was no need."""
    state = run.store.read()
    # A roll has brought the candidate's pods in step by step, and what `recreate` stopped has none.
    if not run.overlap.seconds or state.live is None or state.rolling:
        return False
    if run.cluster(state.live).workloads.are_stopped():
        return False
    check_time_left(run)
    run.store.apply(transitions.expose, candidate)
    routes = replace(routes_of(run.store.latest), candidate=candidate, overlapping=True)
    await _overlap(run, routes, candidate, run.limit(), at_each_poll)
    return True


async def before_switch_back(run: Rollout, intended: State, candidate: str) -> None:
    """A balancer may have dropped the previous pods since the Service did. It goes on past the deadline."""
    previous = intended.live
    if not run.overlap.seconds or previous is None or not ServiceRouter(run.release).serves_only(candidate):
        return
    if run.cluster(previous).workloads.are_stopped():
        return
    routes = replace(routes_of(intended), candidate=candidate, overlapping=True)
    limit = Limit(run.now() + _FOLLOW_SECONDS, "", run.check_installed)
    try:
        await _overlap(run, routes, previous.name, limit)
    except (ApiError, TimedOut) as error:
        if isinstance(error, ApiError) and not error.refused:
            raise
        run.report.warning(f"traffic goes back with no overlap: {error}")


async def before_first_weight(run: Rollout) -> None:
    """A cloud's gateway begins to register a Service's pods only when a route names it. So name it at weight 0."""
    if run.overlap.seconds and "httpRoute" in run.settings.routers:
        check_time_left(run)
        routes = replace(routes_of(run.store.read()), announced=True)
        run.router.route(routes)
        text = f"the route names {routes.candidate} at weight 0 for {duration(run.overlap.seconds)}"
        run.report.phase(Phase.OVERLAP, text)
        await _pass_time(run, run.limit(), lambda: None)


def check_time_left(run: Rollout, times: int = 1) -> None:
    """Fails before any traffic has moved, and not half way."""
    left = max(run.intent.deadline - run.now(), 0)
    if run.overlap.seconds * times > left:
        often = f", at each of the roll's {times} steps," if times > 1 else ""
        raise TimedOut(
            f"out of time: the {run.overlap}{often} does not fit in the {duration(left)} left. "
            "Raise rollout.timeout and Helm's --timeout together, or set a shorter rollout.overlap."
        )


async def _overlap(
    run: Rollout, routes: Routes, joining: str, limit: Limit, at_each_poll: Callable[[], None] = lambda: None
) -> None:
    services, waiting = ServiceRouter(run.release), Waiting(run.release, limit)
    label_both(run.release, routes)
    run.router.route(routes)
    while lagging := services.not_listing(_ready_pods_of(joining, label_both(run.release, routes))):
        text = f"the endpoints of {', '.join(lagging)} do not list {joining}"
        await waiting.go_on([Finding("endpoints", text, awaits="the Service")])
    text = f"{routes.live} and {routes.candidate} both answer for {duration(run.overlap.seconds)}"
    run.report.phase(Phase.OVERLAP, text)

    def poll() -> None:
        label_both(run.release, routes)  # a pod that is replaced comes back with no label
        at_each_poll()

    await _pass_time(run, limit, poll)


def _ready_pods_of(generation: str, pods: list[Json]) -> set[str]:
    return {name_of(pod) for pod in pods if label_of(pod, GENERATION) == generation and holds(pod, "Ready")}


async def _pass_time(run: Rollout, limit: Limit, at_each_poll: Callable[[], object]) -> None:
    ends_at = run.now() + run.overlap.seconds
    while (left := ends_at - run.now()) > 0:
        await Wait(min(left, _POLL_SECONDS))
        limit.checkpoint()
        at_each_poll()
