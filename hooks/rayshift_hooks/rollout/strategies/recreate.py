"""rollout.strategy=recreate: the old pods stop before the new ones start, so no spare capacity is needed.

The old generation's objects stay until the switch, so that a failed upgrade can start its pods again.
"""

from rayshift_hooks.conventions import HEAD, is_going, name_of
from rayshift_hooks.errors import TimedOut
from rayshift_hooks.model.observation import has_ended, head_of
from rayshift_hooks.model.state import Generation, State
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.plan import autoscaling
from rayshift_hooks.plan.overlap import Overlap
from rayshift_hooks.rollout import job_records, pulling, starting, switching, users_work
from rayshift_hooks.rollout.candidate import Candidate
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.rollout.strategies.protocol import GpuNeed, Strategy
from rayshift_hooks.rollout.waiting import POLL_SECONDS
from rayshift_node.contract import AUTOSCALING_FILE

# `ray job submit` asks for the result when the job's log has ended, a second or two after the job.
_RESULT_SECONDS = 5


class Recreate(Strategy):
    """The one strategy during which requests fail."""

    runs_beside_live = False
    keeps_live_whole = False

    def extra_gpus(self, need: GpuNeed) -> int:
        held = need.old.gpus_at(need.old.top) + need.old.gpus.get(HEAD, 0)
        return max(need.whole - held, 0)

    def notes(self, state: State, overlap: Overlap | None) -> list[str]:
        text = "rollout.strategy=recreate stops live first, so requests fail until the new one serves"
        return [text] if state.live else []

    async def start(self, run: Rollout) -> Candidate:
        candidate = await starting.enlist(run)
        if live := run.store.read().live:
            await pulling.pull(run, candidate.name, run.cluster(live).pods())
            await _finish_jobs(run, live)
            await _stop(run, live)
        starting.create(run, candidate)
        return candidate

    async def commit(self, run: Rollout) -> None:
        if not job_records.give(run.candidate.cluster, run.job_copies):
            job_records.mention_loss(run.release, run.job_copies)
        await switching.promote(run)


async def _finish_jobs(run: Rollout, live: Generation) -> None:
    await users_work.wait_for_jobs(run, live)
    run.job_copies = job_records.read(run.cluster(live))
    if any(run.now() - (each["record"].get("end_time") or 0) / 1000 < _RESULT_SECONDS for each in run.job_copies):
        await Wait(_RESULT_SECONDS)
        if run.cluster(live).running_jobs():  # submitted meanwhile
            await users_work.wait_for_jobs(run, live)
        run.job_copies = job_records.read(run.cluster(live))


async def _stop(run: Rollout, live: Generation) -> None:
    cluster = run.cluster(live)
    if config := cluster.objects.stored(AUTOSCALING_FILE):
        head = head_of(cluster.pods())
        cluster.agents.order({"autoscaling": autoscaling.paused(config)}, [head] if head else [])
    stopped_well = await users_work.stop_replicas(run.release, cluster)  # each finishes its requests first
    cluster.workloads.resize(dict.fromkeys(live.least, 0))
    while left := [pod for pod in cluster.pods() if not has_ended(pod)]:
        if stopped_well:  # a request that has come since would wait for a replica for ever
            cluster.agents.order({"retired": True}, [pod for pod in left if is_going(pod)])
        run.checkpoint()
        if run.now() > run.intent.deadline:
            raise TimedOut(f"out of time: {name_of(left[0])} is still finishing its requests. Raise rollout.timeout.")
        await Wait(POLL_SECONDS)
    run.report.event("stop", f"{live.name} has stopped: nothing serves until the switch")
