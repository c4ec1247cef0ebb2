"""Both versions' answers to real requests during a step, a hold, a roll or the bake, for `rayshift status`."""

from dataclasses import dataclass

from rayshift_hooks.analysis.comparison import Comparison
from rayshift_hooks.generation.client import GenerationClient
from rayshift_hooks.generation.meter import Meter
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.state import Role, State


@dataclass(frozen=True)
class Figures:
    """One version's requests for one application and protocol."""

    application: str
    protocol: str
    generation: str
    requests: int
    errors: int
    # Of the time to the first byte. None if no request has been timed.
    p95_seconds: float | None


def side_by_side(release: Release, state: State) -> list[Figures]:
    """The figures that the rollout judges by: the candidate's, and then its baseline's."""
    candidate = next((each for each in state.with_role(Role.CANDIDATE) if each.window), None)
    if candidate is None or state.live is None:
        return []
    names = candidate.name, state.live.name
    comparison = Comparison(*(Meter(GenerationClient(release, name), candidate.window_name) for name in names))
    comparison.read()
    return [
        Figures(*sample.source, name, tally.requests, tally.errors, tally.p95)
        for sample in comparison.samples()
        for name, tally in zip(names, (sample.new, sample.old), strict=True)
    ]
