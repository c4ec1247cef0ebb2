"""Which weights a candidate passes through. The engine and `rayshift plan` ask."""

from rayshift_hooks.model.settings import RolloutSettings, Step
from rayshift_hooks.model.state import Generation, State

MIRROR_WARNING = "both versions run each mirrored request, so its side effects happen twice"


def is_gradual(rollout: RolloutSettings, state: State, pods_hash: str) -> bool:
    """Only for pods that were never live, so that going back goes all the way, and only beside a live generation."""
    return (rollout.weight < 100 or bool(rollout.steps)) and state.live is not None and pods_hash not in state.history


def steps_left(rollout: RolloutSettings, candidate: Generation) -> list[Step]:
    """Up to the weight where the rollout stops, which is a step too unless it is the switch itself."""
    mirrors = [step for step in rollout.steps if step.mirror > candidate.mirror_cleared and not candidate.cleared]
    steps = [step for step in rollout.steps if candidate.cleared < step.weight <= rollout.weight]
    reached = steps[-1].weight if steps else candidate.cleared
    return [*mirrors, *steps, *([Step(rollout.weight, 0)] if reached < rollout.weight < 100 else [])]
