"""The Job that watches a held candidate. The cutover starts it, and Helm does not wait for it."""

from rayshift_hooks.entry.invocation import Invocation
from rayshift_hooks.kube.fence import fenced
from rayshift_hooks.kube.lease import Lease
from rayshift_hooks.kube.release import Release
from rayshift_hooks.kube.store import Store
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.rollout import hold_watch
from rayshift_hooks.rollout.hold_watch import HoldWatch

# Nothing of ours runs for good unless the user asks for the watcher.
_SECONDS = 3600


def watch_hold(release: Release, call: Invocation) -> None:
    """Its argument is the name of the hold's window."""
    release.report.subject = release.anchor
    store, lease = Store(release), Lease(release, call.pod)
    candidate = next(
        (each for each in store.read().generations.values() if each.window_name == call.arguments[1]), None
    )
    if candidate and candidate.verdict and candidate.held:
        # An earlier pod recorded the verdict, and may have been killed before it wrote the routes.
        with call.holding(lease):
            hold_watch.write_routes(fenced(release, lease.keep), Store(release, lease.confirm))
    elif candidate and candidate is hold_watch.watched(store.latest):
        call.finish(_judge(release, call, HoldWatch(release, store.latest), lease))


async def _judge(release: Release, call: Invocation, watch: HoldWatch, lease: Lease) -> None:
    ends_at, store = release.clock.time() + _SECONDS, Store(release)
    while watch.applies_to(store.read()):
        if why := watch.look():
            with call.holding(lease):
                watch.send_back(fenced(release, lease.keep), Store(release, lease.confirm), why)
            return
        if release.clock.time() >= ends_at:
            release.report.event("hold", "the hold has lasted an hour. From now on only watch.enabled judges it")
            return
        await Wait(hold_watch.POLL_SECONDS)
