"""The phases of a rollout, and the one function that says which a release is in.

The engine asks it what to do next, and `rayshift status` what to show. The names are also the words of the log and
the reasons of the Events. The phase is derived and never stored: after a rollback an older hook would write a stored
one back unchanged, and it would go stale.
"""

import enum
from dataclasses import dataclass, field

from rayshift_hooks.model.state import Role, State


class Phase(enum.StrEnum):
    """In the order in which a rollout passes through them. Most rollouts skip some."""

    # Drift is repaired, and what has changed decides between a new generation and a change in place.
    PLAN = "plan"
    # The candidate's objects are created.
    START = "start"
    # Capacity moves from live to the candidate in steps.
    ROLL = "roll"
    # The candidate must become ready, and pass the checks.
    GATE = "gate"
    # The candidate gets a growing share of the traffic, and its answers are judged.
    STEP = "step"
    # The candidate stays at rollout.weight until the next Helm action.
    HOLD = "hold"
    # Both generations answer, while a balancer takes up the new pods.
    OVERLAP = "overlap"
    # The candidate answers all of Serve's requests, and is judged, while the old generation stands ready.
    BAKE = "bake"
    # The candidate becomes live, and the Services select it.
    SWITCH = "switch"
    # The old generation moves its clients over, and a Job of its own retires it.
    SHED = "shed"
    # After a failure in any phase before, the previous version is put back.
    UNDO = "undo"
    # No rollout is under way.
    STEADY = "steady"


@dataclass
class Progress:
    """How far one process has got. A process that takes over begins again at PLAN, as every phase is safe to repeat."""

    # The id of its intent.
    id: str
    # The phases that it is to pass through. The plan adds the rest.
    path: tuple[Phase, ...] = (Phase.PLAN,)
    finished: set[Phase] = field(default_factory=set)
    failed: bool = False


def phase_of(state: State, progress: Progress | None = None) -> Phase:
    """Without `progress`, it is the phase that the state alone shows: that of a rollout which runs, or has stopped."""
    if progress is None:
        return _of_the_candidate(state)
    ahead = progress.path
    if progress.failed:
        ahead = (Phase.UNDO,)
    elif state.was_switched_by(progress.id):  # perhaps by an earlier process, whose verdict stands
        ahead = (Phase.SWITCH, Phase.SHED)
    return next((phase for phase in ahead if phase not in progress.finished), Phase.STEADY)


def phase_from_outside(state: State, running_id: str | None) -> Phase:
    """For `status` and the metrics. With no candidate, a rollout that runs is before its start or past its switch."""
    phase = phase_of(state)
    return phase_of(state, Progress(running_id)) if running_id and phase is Phase.STEADY else phase


def _of_the_candidate(state: State) -> Phase:
    candidate = next(iter(state.with_role(Role.CANDIDATE)), None)
    if candidate is None:
        return Phase.STEADY
    if candidate.window_phase == Phase.BAKE:
        return Phase.BAKE if candidate.baking or candidate.roll else Phase.UNDO
    if candidate.roll:
        return Phase.ROLL
    if candidate.held:
        return Phase.HOLD
    if candidate.weight or candidate.mirror:
        return Phase.STEP
    # A standby that is taken back was exposed long ago.
    return Phase.OVERLAP if candidate.exposed and candidate.live_since is None else Phase.GATE
