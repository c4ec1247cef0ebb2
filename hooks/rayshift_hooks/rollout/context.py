"""What the phases of one rollout share. The engine makes one `Rollout`, and passes it to every move as `run`."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from rayshift_hooks.analysis.extensions import new_context
from rayshift_hooks.errors import ApiError, Failure
from rayshift_hooks.extensions import Hooks
from rayshift_hooks.generation.client import GenerationClient
from rayshift_hooks.generation.meter import Meter
from rayshift_hooks.generation.sources import Templates
from rayshift_hooks.kube.release import Release
from rayshift_hooks.kube.store import Store
from rayshift_hooks.model.phase import Phase, Progress
from rayshift_hooks.model.state import Generation, Role, State
from rayshift_hooks.model.steps import Move
from rayshift_hooks.plan.blueprint import Blueprint
from rayshift_hooks.plan.decision import Plan
from rayshift_hooks.plan.overlap import Overlap
from rayshift_hooks.rollout.intent import Intent
from rayshift_hooks.rollout.waiting import Limit
from rayshift_hooks.traffic import Router, routes_of
from rayshift_hooks.traffic.balancers import read_overlap
from rayshift_hooks.traffic.combined import Routers
from rayshift_node.contract import JobCopy

if TYPE_CHECKING:
    from rayshift_hooks.rollout.candidate import Candidate
    from rayshift_hooks.rollout.strategies.protocol import Strategy

_ASK_REQUESTER_EVERY = 1.0


class Rollout:
    """One process's work on one intent. Nothing here is needed after a crash: the state and the cluster have it."""

    # Set by the plan phase.
    blueprint: Blueprint
    decision: Plan
    # Only with a bake.
    baseline: Meter
    # Set by the start phase.
    candidate: "Candidate"
    # Set before the undo phase.
    failure: Failure

    def __init__(self, release: Release, intent: Intent, strategy: "Strategy") -> None:
        self.release = release
        self.report = release.report
        self.intent = intent
        self.settings = intent.settings
        self.strategy = strategy
        self.store = Store(release, intent.lease.confirm)
        self.router: Router = Routers(release)

        self.progress = Progress(intent.id)
        # The phase that is under way, and its move.
        self.current: tuple[Phase, Move] | None = None

        self.templates = Templates({})
        # Users' extensions and the built-in checks, and what they are told.
        self.hooks = Hooks([])
        self.context = new_context(release, self.settings.release, "rollback" if intent.rollback else "upgrade")
        # Whether live already is what the intent asks for.
        self.nothing_to_do = False
        # Whether the requester still wanted it when its turn came.
        self.was_accepted = False
        # Whether the candidate gets its traffic in steps.
        self.is_gradual = False
        # The Ray jobs of a head that stopped before the candidate's began. A crash loses them, and fails nothing.
        self.job_copies: list[JobCopy] = []
        self._asked_requester_at = 0.0
        self._clients: dict[str, GenerationClient] = {}

    @cached_property
    def overlap(self) -> Overlap:
        return read_overlap(self.release, self.settings)

    def now(self) -> float:
        return self.release.clock.time()

    def checkpoint(self, now: bool = False) -> None:
        """Raises unless this rollout may go on."""
        self.intent.lease.keep()
        if now or self.now() - self._asked_requester_at >= _ASK_REQUESTER_EVERY:
            self.intent.requester.check()
            self._asked_requester_at = self.now()

    def check_installed(self) -> None:
        """A checkpoint for work that goes on after the requester has given up."""
        self.intent.lease.keep()
        self.release.read_settings()

    def limit(self, deadline: float | None = None) -> Limit:
        timeout = self.settings.rollout.timeout
        advice = f"If it is only slow, raise rollout.timeout (now {timeout:g}s) and Helm's --timeout together."
        return Limit(deadline or self.intent.deadline, advice, self.checkpoint)

    def cluster(self, generation: Generation) -> GenerationClient:
        """One for each generation, so that its agents' token is read once."""
        return self._clients.setdefault(generation.name, GenerationClient(self.release, generation.name))

    def route(self, state: State | None = None) -> list[str]:
        """Makes the Services and the routes agree with `state`, by default as it was last read or written."""
        state = state or self.store.latest
        written = self.router.route(routes_of(state))
        # A kept candidate's retire Job may have cleared it from the routes between that reading and these writes.
        if written and state.with_role(Role.FAILED) and not (present := self.store.read()).with_role(Role.FAILED):
            self.router.route(routes_of(present))
        return written

    @contextlib.contextmanager
    def only_mentioning_trouble(self) -> Iterator[None]:
        """For tidying up, where an error must neither hide the verdict nor change it."""
        try:
            yield
        except (ApiError, Failure) as error:
            self.report.warning(f"could not finish tidying up, which the next Helm action will do: {error}")
