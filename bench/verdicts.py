"""Measures the analysis by simulation: how often it blames a good version, and how many requests a bad one gets.

Each trial is a bake of 60 s, after 60 s of the old version, with maxErrorRate 0.01 and maxLatencyRatio 2. It runs the
hooks' own `verdict.judge` each second and at the end. Requests are independent, and their times are log-normal.
"""

import itertools
import math
import statistics
from collections import Counter
from random import Random
from typing import NamedTuple

from rayshift_hooks.analysis import verdict
from rayshift_hooks.analysis.error_rate import ErrorRate
from rayshift_hooks.analysis.latency import Latency
from rayshift_hooks.analysis.protocol import Analysis
from rayshift_hooks.model.traffic import Source, Tally
from rayshift_node.contract import BUCKET_EDGES

RATES = (1, 10, 1000)
_SECONDS = 60
_MEDIAN_SECONDS, _SIGMA = 0.1, 0.5
# Each second of a trial is drawn from this many that were simulated request by request, which is 1,000 times quicker.
_POOL = 2000
_ANALYSES: list[Analysis] = [ErrorRate(0.01), Latency(2)]


class Version(NamedTuple):
    error_rate: float = 0
    slowness: float = 1


class Case(NamedTuple):
    old: Version
    new: Version


class Outcome(NamedTuple):
    is_blamed: bool
    requests: int


ALWAYS_2_PERCENT = Case(Version(0.02), Version(0.02))
GOOD = {
    "Both fail 0.1%": Case(Version(0.001), Version(0.001)),
    "Both fail 2%": ALWAYS_2_PERCENT,
    "1.8 times slower": Case(Version(), Version(slowness=1.8)),
}
BAD = {
    "Fails every request": Case(Version(), Version(1)),
    "Fails 10%, and the old one 2%": Case(Version(0.02), Version(0.1)),
    "5 times slower": Case(Version(), Version(slowness=5)),
}
_pools: dict[tuple[int, Version], list[Tally]] = {}


def bake(chance: Random, rate: int, case: Case, seconds: int = _SECONDS) -> Outcome:
    old, new = sum(_seconds(chance, rate, case.old, _SECONDS), Tally()), Tally()
    for number, second in enumerate(_seconds(chance, rate, case.new, seconds), 1):
        new += second
        look = verdict.END if number == seconds else verdict.EACH_SECOND
        if verdict.judge(_ANALYSES, [verdict.Sample(Source("app", "http"), new, old)], number, look).blame:
            return Outcome(True, new.requests)
    return Outcome(False, new.requests)


def table(trials: int) -> str:
    rows = [["The new version", *(f"{rate:,} a second" for rate in RATES)], ["---"] * (1 + len(RATES))]
    for name, case in {**GOOD, **BAD}.items():
        number = trials if name in GOOD else max(trials // 10, 1)
        found = [[bake(Random(seed), rate, case) for seed in range(number)] for rate in RATES]
        rows.append([name, *map(_blames if name in GOOD else _catches, found)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _blames(outcomes: list[Outcome]) -> str:
    return f"blamed in {sum(each.is_blamed for each in outcomes)} of {len(outcomes):,}"


def _catches(outcomes: list[Outcome]) -> str:
    caught = [each.requests for each in outcomes if each.is_blamed]
    after = f", after {statistics.median(caught):,.0f} requests" if caught else ""
    return f"caught in {len(caught)} of {len(outcomes):,}{after}"


def _seconds(chance: Random, rate: int, version: Version, number: int) -> list[Tally]:
    if (rate, version) not in _pools:
        own = Random(f"{rate} {version}")
        _pools[rate, version] = [_second(own, rate, version) for _ in range(_POOL)]
    return chance.choices(_pools[rate, version], k=number)


def _second(chance: Random, rate: int, version: Version) -> Tally:
    arrivals = itertools.accumulate(chance.expovariate(rate) for _ in itertools.count())
    requests = sum(1 for _ in itertools.takewhile(lambda at: at < 1, arrivals))
    errors = sum(chance.random() < version.error_rate for _ in range(requests))
    times = statistics.NormalDist(math.log(_MEDIAN_SECONDS * version.slowness), _SIGMA)
    below = [*(times.cdf(math.log(edge)) for edge in BUCKET_EDGES), 1]
    return Tally(requests, errors, Counter(chance.choices(range(len(below)), cum_weights=below, k=requests - errors)))
