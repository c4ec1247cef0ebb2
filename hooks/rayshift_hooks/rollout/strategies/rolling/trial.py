"""Starts once what is at zero, at a roll's first step, before the candidate has had a request.

It has only the room of that step's pods, and of one pod for each group at zero that may surge. What needs more is left
to the gate after the last step, in `rollout/waking.py`.
"""

from dataclasses import replace

from rayshift_hooks.analysis import readiness
from rayshift_hooks.model.observation import Observation
from rayshift_hooks.plan import capacity, idle
from rayshift_hooks.rollout import waking
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.rollout.strategies.rolling.member import RollingMember


async def start_idle(run: Rollout, member: RollingMember, index: int, seen: Observation) -> Observation:
    """By the schedule, and not by what runs: an earlier process may have been killed in the middle of this."""
    if waking.has_passed_before(run) or not run.settings.rollout.test_idle:
        return seen
    candidate, full = run.candidate, member.schedule.steps[-1].pods
    groups = waking.changed_groups(run, [group for group in full if not full[group] and run.settings.pace.spare(group)])
    if groups:
        await waking.start_groups(run, groups)
        seen = candidate.cluster.observe(serve=bool(candidate.config))

    at_zero = capacity.configured(candidate.config) - member.schedule.counts().keys()
    needs = {key: readiness.per_replica(each) for key, each in capacity.deployed(seen.serve) if key in at_zero}
    in_ray = {group: sum(bool(seen.node_of(pod)) for pod in seen.group(group)) for group in full}
    room = readiness.free_resources(seen, replace(candidate.expectation(), sizes=in_ray, most={}, carried={}))
    more = {group: in_ray[group] for group in groups}
    tried: capacity.Counts = {}
    for batch in idle.batches(dict(needs), room)[0]:
        await member.grow(index, {**tried, **dict.fromkeys(batch, 1)}, more)
        tried |= dict.fromkeys(batch, 0)
        waking.note_started(run, batch)
    if not tried and not groups:
        return seen
    await member.grow(index, tried, more)
    await candidate.shrink(dict.fromkeys(groups, 0), candidate.cluster.observe(serve=False))
    return await member.grow(index, tried)
