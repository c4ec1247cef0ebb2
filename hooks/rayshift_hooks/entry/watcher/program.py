"""The watcher's loop. It looks at the release when a watch shows a change, and takes the Lease only to mend it."""

import contextlib
import json
import math
from collections.abc import Iterator
from dataclasses import replace

from rayshift_hooks.conventions import CLUSTER, JOB, Json, label_of
from rayshift_hooks.entry.background_jobs import POD_KEY, BackgroundJobs
from rayshift_hooks.entry.invocation import Invocation
from rayshift_hooks.entry.watcher import metrics
from rayshift_hooks.entry.watcher.last_seen import LastSeen
from rayshift_hooks.entry.watcher.mending import BusyError, Mender
from rayshift_hooks.entry.watcher.own_writes import noting_writes
from rayshift_hooks.errors import ApiError, Failure, LeaseLost, Unwanted
from rayshift_hooks.kube.fence import fenced
from rayshift_hooks.kube.lease import Lease
from rayshift_hooks.kube.release import Release
from rayshift_hooks.kube.store import Store
from rayshift_hooks.model.observation import is_over
from rayshift_hooks.model.state import KEY, State
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.rollout import hold_watch
from rayshift_hooks.rollout.drift import Drift
from rayshift_hooks.rollout.hold_watch import HoldWatch

# JSON from the chart: the `kinds` to watch, and its `objects` that may be put back, as pairs of kind and name.
WATCH_ENV = "RAYSHIFT_WATCH"
_TICK_SECONDS = 0.5
# A tool that applies or deletes the whole release needs a moment, and half of that must not be taken for drift.
_SETTLE_SECONDS = 2
_BUSY_SECONDS = 2
_TROUBLE_SECONDS = 5


def watch(release: Release, call: Invocation) -> None:
    with contextlib.suppress(ApiError, Unwanted):
        Lease(release, call.pod).abandon()
    call.loop(Watcher(release, call).step)


class Watcher:
    """What it remembers is only a help: a new pod finds all drift again, except what a lost object held."""

    def __init__(self, release: Release, call: Invocation) -> None:
        wanted = json.loads(call.environment[WATCH_ENV])
        self._base = release
        self._call = call
        self._code = call.read("hooks.pyz")
        self._listed = {(kind, name) for kind, name in wanted["objects"]}
        self._watches = call.watches()
        self._memory = LastSeen()
        self._look_at = math.inf
        self._judge_at = 0.0
        self._state = State()
        self._hold: HoldWatch | None = None
        self._drift: list[Drift] = []
        self._repairs = 0
        self._is_suspended = False
        for kind in wanted["kinds"]:
            self._watches.follow(kind, f"{CLUSTER}={release.name}")

    def step(self) -> Wait:
        now = self._base.clock.time()
        if changed := sum(map(self._memory.note, self._watches.changes())):
            self._look_at = min(self._look_at, now + _SETTLE_SECONDS)
            self._read_state()
        if is_due := now >= self._look_at:
            self._look_at = math.inf
            with self._trying():
                self._look()
        if now >= self._judge_at:
            self._judge_at = now + hold_watch.POLL_SECONDS
            with self._trying():
                self._judge_hold()
        if changed or is_due:
            jobs = self._memory.of_kind("Job")
            self._watches.publish(metrics.text(self._state, jobs, self._drift, self._repairs, self._is_suspended))
        return Wait(_TICK_SECONDS)

    def _look(self) -> None:
        mender = self._mender()
        self._is_suspended = mender.settings.suspend
        mender.give_way()
        needs_repair, self._drift = mender.look()
        if needs_repair:
            with self._leased(mender) as (mender, lease):
                jobs = BackgroundJobs(mender.release, self._hook_template(mender.release), self._code)
                self._call.finish(mender.mend(lease, jobs))
            self._repairs += 1
            self._drift = mender.look()[1]

    def _judge_hold(self) -> None:
        """Once the hold's own Job has ended."""
        has_job = any(label_of(job, JOB) == "hold" and not is_over(job) for job in self._memory.of_kind("Job"))
        if has_job or hold_watch.watched(self._state) is None:
            self._hold = None
            return
        if self._hold is None or not self._hold.applies_to(self._state):
            self._hold = HoldWatch(replace(self._base), self._state)
        if why := self._hold.look():
            with self._leased(self._mender()) as (mender, lease):
                self._hold.send_back(mender.release, Store(mender.release, lease.confirm), why)

    def _mender(self) -> Mender:
        release = replace(self._base)  # without what it has cached, which a Helm action may have changed
        release.report.subject = release.anchor
        return Mender(release, release.read_settings(), self._memory, self._listed)

    @contextlib.contextmanager
    def _leased(self, mender: Mender) -> Iterator[tuple[Mender, Lease]]:
        """A step is short, and each of its writes renews the Lease, so no thread has to."""

        def give_way() -> None:
            raise BusyError

        mender.give_way()
        lease = Lease(mender.release, self._call.pod)
        with replace(self._call, keep_renewing=lambda lease: None).holding(lease, while_waiting=give_way):
            release = fenced(noting_writes(mender.release, self._memory), lease.keep)
            mender = replace(mender, release=release, settings=release.read_settings())
            mender.give_way()
            yield mender, lease

    @contextlib.contextmanager
    def _trying(self) -> Iterator[None]:
        """Nothing ends the watcher, as it would lose what it remembers."""
        try:
            yield
        except (BusyError, LeaseLost):
            self._look_at = self._base.clock.time() + _BUSY_SECONDS
        except Unwanted:
            pass  # being uninstalled, or not yet applied in full
        except (ApiError, Failure) as error:
            self._base.report.line("warning", f"cannot mend the release, and will try again: {error}")
            self._look_at = self._base.clock.time() + _TROUBLE_SECONDS

    def _read_state(self) -> None:
        key = "ConfigMap", f"{self._base.name}-state"
        if key not in self._memory.losses and (item := self._memory.present.get(key)):
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):  # `_look` reports it
                self._state = State.loads(item["data"][KEY])

    def _hook_template(self, release: Release) -> Json:
        """The one that the chart keeps for `rayshift repair`."""
        if (item := release.kube.get("ConfigMap", f"{release.name}-hooks")) is None:
            raise Failure(f"the ConfigMap {release.name}-hooks is gone. Run `helm upgrade`.")
        template: Json = json.loads(item["data"][POD_KEY])
        return template
