"""What a Helm action has to do, and why."""

import enum
from dataclasses import dataclass, field

from rayshift_hooks.conventions import digest
from rayshift_hooks.model.state import Generation, Role, State
from rayshift_hooks.plan import capacity, resources, serve_config, surplus
from rayshift_hooks.plan.blueprint import RESTART_ON, Blueprint
from rayshift_hooks.plan.overlap import Overlap
from rayshift_hooks.plan.swap import Swap

_REASONS_SHOWN = 4


class Action(enum.Enum):
    """The kinds of change. The values are the words of the log."""

    NOTHING = "no change"
    IN_PLACE = "in place"
    SWAP = "swap"
    REUSE = "reuse"
    NEW = "new generation"


@dataclass(frozen=True)
class Plan:
    """The action, its causes and its cost, as the log and `rayshift plan` print them."""

    action: Action
    # None for a new one.
    generation: Generation | None
    changes: list[str]
    # What must be free beside what runs now.
    extra: resources.Amounts
    # By strategy, where GPUs are at stake.
    extra_gpus: dict[str, int] = field(default_factory=dict)
    # None unless traffic is to move between two generations that both run.
    overlap: Overlap | None = None
    swap: Swap | None = None
    # With rollout.swapApplications, why this is not a swap.
    no_swap: str = ""

    def __str__(self) -> str:
        what = self.action.value
        if self.action is Action.REUSE and self.generation:
            what = f"reuse the {self.generation.role} generation {self.generation.name}"
        more = len(self.changes) - _REASONS_SHOWN
        why = ", ".join(self.changes[:_REASONS_SHOWN] + ([f"and {more} more"] if more > 0 else []))
        needs = f"; needs {resources.describe(self.extra)}" if any(self.extra.values()) else ""
        if self.extra_gpus:
            needs += f"; extra GPUs: {', '.join(f'{name} {gpus}' for name, gpus in self.extra_gpus.items())}"
        needs += f"; {self.overlap}" if self.overlap else ""
        needs += f"; no swap, as {self.no_swap}" if self.no_swap else ""
        return f"{what} ({why}){needs}" if why else what + needs


def plan(
    blueprint: Blueprint,
    sizes: dict[str, int],
    state: State,
    rollback: bool = False,
    limits: dict[str, list[int]] | None = None,
) -> Plan:
    """`sizes`: those at which each group would start. `limits`: those of the groups that autoscale."""
    live = state.live
    reusable = [*state.with_role(Role.LIVE), *state.with_role(Role.STANDBY, Role.CANDIDATE)]
    reusable += [generation for generation in state.with_role(Role.FAILED) if generation.resumable]
    match = next((each for each in reusable if not _differences(blueprint, each, rollback)), None)
    changes = _differences(blueprint, live, rollback) if live else ["nothing is live"]
    if match is None:
        return Plan(Action.NEW, None, changes, blueprint.requests(sizes))

    sizes = {group: size for group, size in sizes.items() if group not in (limits or {})}
    declared = surplus.declared(match)
    extra = blueprint.requests({group: max(size - match.sizes.get(group, size), 0) for group, size in sizes.items()})
    if match is not live:
        return Plan(Action.REUSE, match, changes, extra)
    changes = [
        f"{name} {_replicas(blueprint, name, declared.fixed.get(name))} to {_replicas(blueprint, name, size)}"
        for name, size in sizes.items()
        if declared.fixed.get(name) != size
    ]
    changes += [f"{name} limits" for name, own in (limits or {}).items() if declared.limits.get(name) != own]
    changes += ["serve.config"] if match.serve_digest != digest(blueprint.serve) else []
    return Plan(Action.IN_PLACE if changes else Action.NOTHING, match, changes, extra)


def _replicas(blueprint: Blueprint, group: str, pods: int | None) -> int | None:
    return pods and pods // blueprint.groups[group].hosts


def _differences(blueprint: Blueprint, generation: Generation, rollback: bool) -> list[str]:
    changed = blueprint.changed_since(generation.parts)
    if rollback:
        # Helm does not roll outside objects back. If one broke the upgrade, a new generation would break the same way.
        changed = [name for name in changed if name != RESTART_ON]
    if not changed and capacity.fixes_a_pinned_size(blueprint.serve, generation.pinned):
        return ["serve.config"]
    if not changed and generation.overrides not in (None, serve_config.overrides(blueprint.serve)):
        return ["serve.config"]
    return changed
