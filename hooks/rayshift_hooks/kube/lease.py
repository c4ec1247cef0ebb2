"""Lets one rollout run at a time. An entry point holds the Lease while it takes steps.

Helm does not see to that: its rollback takes no lock, and a Job outlives the Helm that started it.
"""

import threading
from collections.abc import Callable

from rayshift_hooks.conventions import Json, timestamp
from rayshift_hooks.errors import ApiError, LeaseLost
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.observation import has_ended
from rayshift_hooks.model.steps import Wait

DURATION = 30
RENEW_EVERY = 5


class Lease:
    """The release's Lease, as one pod sees it. The Kubernetes client's own election has no fencing and no release."""

    def __init__(self, release: Release, holder: str) -> None:
        self._release = release
        self._name = f"{release.name}-cutover"
        # A pod's name.
        self._holder = holder
        self._renewed_at: float | None = None
        self._lock = threading.Lock()

    async def acquire(self, while_waiting: Callable[[], None]) -> None:
        """Times the holder's silence on our own clock, so that the nodes' clocks need not agree."""
        clock, last_version, last_change = self._release.clock, None, 0.0
        while True:
            item = self._release.get("Lease", self._name)
            holder = item["spec"].get("holderIdentity") if item else None
            if item and item["metadata"]["resourceVersion"] != last_version:
                if last_version is None and holder and holder != self._holder and self._runs(holder):
                    self._release.report.line("wait", f"for the cutover in {holder} to end")
                last_version, last_change = item["metadata"]["resourceVersion"], clock.time()
            free = (
                not holder or holder == self._holder or clock.time() - last_change > DURATION or not self._runs(holder)
            )
            if free and self._write(item, self._holder):
                return
            if not free:  # with no other cutover to do it, even an unwanted one must tidy up
                while_waiting()
            await Wait(0.5)

    def keep(self) -> None:
        """Renews it when due. Raises LeaseLost unless it has been ours without a break."""
        with self._lock:
            if self._renewed_at is None:
                raise LeaseLost("this cutover does not hold the Lease")
            while self._release.clock.time() - self._renewed_at >= RENEW_EVERY:
                self._write(self._read_as_holder(), self._holder)

    def confirm(self) -> None:
        """As `keep`, but it always asks: a Lease that someone deletes is free at once, and not when it runs out."""
        self.keep()
        with self._lock:
            self._read_as_holder()

    def release(self) -> None:
        with self._lock:
            if self._renewed_at is not None:
                item = self._release.get("Lease", self._name)
                if item and item["spec"].get("holderIdentity") == self._holder:
                    self._write(item, None)
                self._renewed_at = None

    def abandon(self) -> None:
        """For a container that has restarted in the same pod. Others would wait until its Lease had run out."""
        self._renewed_at = self._release.clock.time()
        self.release()

    def _read_as_holder(self) -> Json:
        item = self._release.get("Lease", self._name)
        holder = item["spec"].get("holderIdentity") if item else None
        if item is None or holder != self._holder:
            self._renewed_at = None
            raise LeaseLost(f"{holder} took the Lease" if holder else "the Lease was released or deleted")
        return item

    def _runs(self, pod_name: str) -> bool:
        pod = self._release.kube.get("Pod", pod_name)
        return pod is not None and not has_ended(pod)

    def _write(self, item: Json | None, holder: str | None) -> bool:
        now = self._release.clock.time()
        spec = {"holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": timestamp(now)}
        try:
            if item:
                self._release.kube.update(self._release.owned({**item, "spec": spec}))
            else:
                self._release.create({"kind": "Lease", "metadata": {"name": self._name}, "spec": spec})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        self._renewed_at = now
        return True
