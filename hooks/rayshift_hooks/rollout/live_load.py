"""Keeps the candidate large enough for what live carries now. Traffic may rise while a model loads.

The gate asks, and so does the last step before traffic moves. A roll asks once, as it then pauses both autoscalers.
It also needs live's replicas of a fixed size, to know how many pods each step of a walk back takes.
"""

import math
from dataclasses import replace

from rayshift_hooks.conventions import GROUP, HEAD, label_of
from rayshift_hooks.model.observation import Finding, Observation, holds, staying
from rayshift_hooks.model.state import Generation
from rayshift_hooks.plan import capacity, carrying, offers
from rayshift_hooks.rollout import repair
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.rollout.waiting import Waiting

_SILENCE_SECONDS = 45


async def keep_up(run: Rollout) -> None:
    """Returns when a reading of live asks for no more replicas than the candidate has."""
    while await raise_floors(run, run.candidate.seen):
        await run.candidate.wait()


async def raise_floors(run: Rollout, seen: Observation) -> bool:
    """`seen`: the candidate. Returns whether it now needs more replicas than before."""
    candidate, state, percent = run.candidate, run.store.latest, run.settings.rollout.min_capacity
    autoscales = any(capacity.autoscaling(each) for _, each in capacity.deployed(seen.serve))
    if not autoscales or not percent or state.live is None or state.live.name == candidate.name:
        return False
    if state.rolling:
        return False  # its schedule has no room for more, whatever a process that resumes it has seen of live
    if not repair.is_live_reduced(run, state):
        await read(run, state.live)
    needed = carrying.needed(candidate.live_report, seen.serve, percent)
    if candidate.live_report is None and run.intent.rollback:
        # A worker is Ready only while it has a replica.
        pods = staying(run.cluster(state.live).pods())
        workers = math.ceil(sum(holds(pod, "Ready") and label_of(pod, GROUP) != HEAD for pod in pods) * percent / 100)
        needed = carrying.estimated(workers, seen.serve, candidate.sizes, offers.of_blueprint(run.blueprint))
    if state.generations[candidate.name].weight or state.generations[candidate.name].baking:
        # Its own autoscaler sees traffic, and a config for one that the code declares would restart the replicas.
        needed = {key: size for key, size in needed.items() if key in capacity.configured(candidate.config)}
    more = {key: size for key, size in needed.items() if size > candidate.carried.get(key, 0)}
    candidate.carry(more)
    return bool(more)


async def read(run: Rollout, live: Generation) -> Observation:
    """Waits for a head that is silent. If an earlier report of Serve has to do, that is in the result."""
    cluster, waiting = run.cluster(live), Waiting(run.release, run.limit())
    text = f"{live.name} serves, but its head does not say how many replicas it has"
    advice = "Wait until it does, or set rollout.minCapacity=0 to start the new version at its min_replicas."
    while _is_unknown(seen := await cluster.observe_patiently()):
        if run.candidate.live_report is not None or run.intent.rollback or not run.settings.rollout.min_capacity:
            run.report.warning(f"{text}. Going on with what is known")
            return replace(seen, serve=run.candidate.live_report)
        await waiting.go_on([Finding("live", text, _SILENCE_SECONDS, advice, awaits="the live head")])
    run.candidate.live_report = seen.serve
    return seen


def _is_unknown(live: Observation) -> bool:
    """A generation with no Ready pod carries nothing, and neither does one without Serve."""
    may_have_serve = live.head_agent is None or live.submitted is not None
    return live.serve is None and may_have_serve and any(holds(pod, "Ready") for pod in staying(live.pods))
