"""Whether an action has a bake, and whether there is time for it. The engine and `rayshift plan` ask."""

from rayshift_hooks.conventions import duration
from rayshift_hooks.model.settings import RolloutSettings
from rayshift_hooks.model.state import State
from rayshift_hooks.plan.blueprint import Blueprint
from rayshift_hooks.plan.decision import Action, Plan
from rayshift_hooks.plan.overlap import Overlap

ADVICE = "Raise rollout.timeout and Helm's --timeout together, or set a shorter rollout.bake."


def is_due(rollout: RolloutSettings, state: State, blueprint: Blueprint, decision: Plan) -> bool:
    """An install has nothing to go back to. The caller leaves out rollbacks, whose failure would block the release."""
    return bool(rollout.bake and state.live and blueprint.serve) and decision.action is not Action.NOTHING


def seconds_needed(overlap: Overlap | None, rollout: RolloutSettings) -> float:
    """With the overlap of the way back, so that Helm is still waiting when a bake fails at its end."""
    return rollout.bake + 2 * (overlap.seconds if overlap else 0)


def too_long(overlap: Overlap | None, rollout: RolloutSettings) -> list[str]:
    """A refusal, if no start could be quick enough."""
    if seconds_needed(overlap, rollout) < rollout.timeout:
        return []
    beside = f", with the {overlap} before it and after it," if overlap and overlap.seconds else ""
    return [
        f"rollout.bake ({duration(rollout.bake)}){beside} does not fit in rollout.timeout "
        f"({duration(rollout.timeout)}). {ADVICE}"
    ]
