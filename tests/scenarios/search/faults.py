"""What goes wrong. To teach the search another fault, add a line to FAULTS."""

from collections.abc import Callable
from typing import NamedTuple

from rayshift_hooks.errors import ApiError
from rayshift_hooks.kube import lease
from tests.simulation.calls import AGENT, STEP, crash
from tests.simulation.chart import RELEASE

_LEASE = f"{RELEASE}-cutover"


class Kind(NamedTuple):
    # Takes the simulation and the call.
    effect: Callable
    # Whether it strikes once the call has been served.
    after: bool = False
    # The calls that it can strike.
    fits: Callable = lambda call: call.writes
    # Whether a sound upgrade must succeed in spite of it.
    survivable: bool = True
    # Whether it strikes the Job's later pods too, at their first call.
    lasting: bool = False


def _error(status):
    def effect(sim, call):
        raise ApiError(status, f"injected {status}")

    return effect


def _crash(sim, call):
    crash()


def _stall(seconds):
    return lambda sim, call: sim.scheduler.sleep(seconds)


def _write_first(sim, call):
    sim.api.patch(call.kind, call.name, {"metadata": {"annotations": {"touched": str(sim.api.changes)}}})


def _delete_lease(sim, call):
    sim.api.delete("Lease", _LEASE)


def _steal_lease(sim, call):
    sim.api.patch("Lease", _LEASE, {"spec": {"holderIdentity": "thief"}})


def _delete_job(sim, call):
    sim.api.delete("Job", call.pod.rpartition("-")[0])


def _once_marked(call):
    """Before its pod has made its mark, Helm takes a deleted Job for a success."""
    return (
        call.writes
        and call.command in ("cutover", "rollback")
        and "did-not-finish" not in call.name
        and call.kind != "Job"
    )


def _reads(call):
    return not call.writes and call.verb != STEP


FAULTS = {
    "crash before": Kind(_crash),
    "crash after": Kind(_crash, after=True),
    "crash between steps": Kind(_crash, fits=lambda call: call.verb == STEP),
    "crash for good": Kind(_crash, after=True, survivable=False, lasting=True),
    "500 before": Kind(_error(500)),
    "500 after": Kind(_error(500), after=True),
    "500 on a read": Kind(_error(500), fits=_reads),
    "403": Kind(_error(403), fits=lambda call: call.writes and call.kind != AGENT, survivable=False),
    "conflict": Kind(_write_first, fits=lambda call: call.verb == "update"),
    # The client sends a write again when the answer is lost, and meets its own first try.
    "sent twice": Kind(_error(409), after=True, fits=lambda call: call.verb in ("create", "update")),
    "pause": Kind(_stall(6)),
    "freeze at a write": Kind(_stall(lease.DURATION + 15), survivable=False),
    "freeze at a read": Kind(_stall(lease.DURATION + 15), after=True, fits=_reads, survivable=False),
    "job deleted": Kind(_delete_job, after=True, fits=_once_marked, survivable=False, lasting=True),
    "lease deleted": Kind(_delete_lease),
    "lease stolen": Kind(_steal_lease),
}
