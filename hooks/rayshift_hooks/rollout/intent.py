"""What the engine is asked to do, and by whom. An entry point builds an `Intent` and passes it to every `step`.

The engine knows nothing of Helm or of Jobs. What it needs of them is in the `Requester` protocol.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from rayshift_hooks.generation.sources import Templates
from rayshift_hooks.kube.lease import Lease
from rayshift_hooks.model.settings import Settings
from rayshift_hooks.model.state import Generation

if TYPE_CHECKING:
    from rayshift_hooks.rollout.context import Rollout


class Requester(Protocol):
    """Whoever asked for the rollout, such as a Helm action."""

    def check(self) -> None:
        """Raises Unwanted if it has given up, or has been replaced."""

    def is_latest(self) -> bool:
        """Whether the release's objects are still its own, even if it has given up."""

    def accept(self) -> None:
        """Called once, when the rollout is about to go ahead."""

    def after_failure(self, templates: Templates) -> None:
        """Called last of all after a failure, with the templates that the rollout read."""

    def start_retirement(self, generation: Generation) -> None:
        """Has a `Retirement` run for this generation, in a process that outlives the rollout. Safe to repeat."""

    def watch_hold(self, generation: Generation) -> None:
        """The same for a `HoldWatch`."""


@dataclass
class Intent:
    """One request to make these settings live."""

    # The same for every process that works on this request.
    id: str
    settings: Settings
    # When it was made. A process that takes over after a crash gets no more time.
    began: float
    rollback: bool
    # Only for the record of a failure.
    revision: str
    requester: Requester
    # The caller holds it while it takes steps.
    lease: Lease
    # What this process remembers between steps. Without it, the next step starts again from what the cluster shows.
    rollout: "Rollout | None" = field(default=None, repr=False)

    @property
    def deadline(self) -> float:
        return self.began + self.settings.rollout.timeout
