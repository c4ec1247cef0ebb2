"""Moves traffic. The rollout knows only `Routes` and the `Router` protocol, which each kind of router implements."""

from dataclasses import dataclass, replace
from typing import Protocol

from rayshift_hooks.conventions import GENERATION, TAKES_REQUESTS
from rayshift_hooks.model.state import Role, State
from rayshift_hooks.plan.blueprint import EXCLUDE_HEAD


@dataclass(frozen=True)
class Routes:
    """Where traffic should go, by generation name."""

    live: str | None
    candidate: str | None = None
    # The candidate's percent of Serve's requests.
    weight: int = 0
    # Generations that were live, and may still hold Ray Client sessions.
    leaving: tuple[str, ...] = ()
    # Generations whose head takes no Serve requests.
    workers_only: tuple[str, ...] = ()

    # In a roll, the stable Service leads to the pods of both, and weights to a Service of each.
    rolling: bool = False
    # In an overlap, the stable Service leads to the pods of both.
    overlapping: bool = False
    # The candidate is about to get a weight, so a route names its Service already.
    announced: bool = False
    # The percent of Serve's requests of which the candidate gets a copy.
    mirror: int = 0
    # Requests with this header go to the candidate. A name, or "name: value".
    preview_header: str = ""
    # In the bake, the stable Serve Service leads to the candidate alone.
    baking: bool = False

    @property
    def reaches_candidate(self) -> bool:
        """Whether a route sends anything to the candidate's own Service."""
        return bool(self.weight or self.mirror or self.preview_header)

    @property
    def serving(self) -> str | None:
        """The generation behind the stable Serve Service."""
        return self.candidate if self.baking else self.live

    def share_of(self, generation: str) -> int:
        """Its percent of Serve's new requests."""
        return {self.candidate: self.weight, self.serving: 100 - self.weight}.get(generation, 0)

    def serve_selector(self, generation: str) -> dict[str, str]:
        return {GENERATION: generation, **({TAKES_REQUESTS: "true"} if generation in self.workers_only else {})}


def routes_of(state: State) -> Routes:
    candidate = next(iter([*state.with_role(Role.CANDIDATE), *state.with_role(Role.FAILED)]), None)
    routes = Routes(
        live=state.live.name if state.live else None,
        candidate=candidate.name if candidate else None,
        weight=candidate.weight if candidate and state.live else 0,
        leaving=tuple(each.name for each in state.generations.values() if each.live_since and each is not state.live),
        workers_only=tuple(each.name for each in state.generations.values() if EXCLUDE_HEAD in each.parts),
        rolling=state.rolling is not None,
    )
    # By the role, as an older hook leaves these fields set when it sends a candidate away.
    if state.live is None or candidate is None or candidate.role != Role.CANDIDATE:
        return routes
    return replace(routes, mirror=candidate.mirror, preview_header=candidate.preview_header, baking=candidate.baking)


class Router(Protocol):
    """One kind of object that leads requests to a generation."""

    def route(self, routes: Routes) -> list[str]:
        """Writes what differs, and returns the names of those objects."""

    def lagging(self, routes: Routes) -> list[str]:
        """The objects whose traffic has not followed yet."""

    def routed(self) -> set[str]:
        """The generations that get users' new requests now."""

    def forget(self, generation: str, live: str | None) -> None:
        """Removes what still names a generation that is about to be deleted. Safe without the Lease."""
