"""Decides, from both versions' figures, whether the new one must lose its traffic. It reads nothing.

Every step, roll, hold and bake is judged here. `bench/verdicts.py` measures how often it is wrong.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from rayshift_hooks.analysis.error_rate import ErrorRate
from rayshift_hooks.analysis.latency import Latency
from rayshift_hooks.analysis.protocol import Analysis
from rayshift_hooks.model.settings import RolloutSettings
from rayshift_hooks.model.traffic import Source, Tally

# An excess that is this unlikely, but not unlikely enough, is mentioned.
_SUSPECT_CHANCE = 0.01


class Look(NamedTuple):
    """One occasion of judging. The more often it comes, the less chance of blaming a good version it may take."""

    chance: float
    # Whether it acts only on a gross excess, because a later look can still judge the rest.
    is_early: bool


END = Look(1e-4, is_early=False)
EACH_SECOND = Look(1e-5, is_early=True)
EACH_MOVE = Look(1e-5, is_early=False)
FOR_HOURS = Look(1e-7, is_early=True)


class Sample(NamedTuple):
    """The two versions' requests for one application and protocol."""

    source: Source
    new: Tally
    old: Tally


class Blame(NamedTuple):
    """The figures of one application that are past a limit, and that limit."""

    sample: Sample
    limit: str


@dataclass(frozen=True)
class Verdict:
    """With no `blame`, the new version may go on."""

    blame: Blame | None
    # Past a limit, and worse than the old version, but chance could explain it.
    suspects: list[Blame]
    # By what could not be judged, the sources with too few requests for it.
    unjudged: dict[str, list[Source]]


def analyses_of(rollout: RolloutSettings) -> list[Analysis]:
    """Those that the values turn on."""
    found: list[Analysis] = [ErrorRate(rollout.max_error_rate)] if rollout.max_error_rate < 1 else []
    return [*found, Latency(rollout.max_latency_ratio)] if rollout.max_latency_ratio else found


def judge(analyses: list[Analysis], samples: list[Sample], seconds: float, look: Look) -> Verdict:
    """The chance is shared among the tests, so a release with many applications is blamed no more often."""
    chance = look.chance / max(len(analyses) * len(samples), 1)
    suspects: list[Blame] = []
    unjudged: dict[str, list[Source]] = {}
    for analysis in analyses:
        for sample in samples:
            excess = analysis.excess(sample.new, sample.old, seconds)
            if excess and excess.chance <= chance and (excess.is_gross or not look.is_early):
                return Verdict(Blame(sample, excess.limit), [], {})
            if look.is_early:
                continue
            worst = analysis.excess(analysis.clearly_bad(sample.new, sample.old), sample.old, math.inf)
            if excess and excess.chance <= _SUSPECT_CHANCE:
                suspects.append(Blame(sample, excess.limit))
            elif worst is None or worst.chance > chance:
                unjudged.setdefault(analysis.subject, []).append(sample.source)
    return Verdict(None, suspects, unjudged)
