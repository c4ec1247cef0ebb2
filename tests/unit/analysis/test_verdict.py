from bisect import bisect_left
from collections import Counter
from random import Random

import pytest

from bench import verdicts
from rayshift_hooks.analysis import verdict
from rayshift_hooks.analysis.error_rate import ErrorRate
from rayshift_hooks.analysis.latency import Latency
from rayshift_hooks.analysis.verdict import EACH_SECOND, END, Sample, judge
from rayshift_hooks.model.traffic import Source, Tally, of_source
from rayshift_node.contract import BUCKET_EDGES

SHOP, CHAT = Source("shop", "http"), Source("chat", "grpc")
ERRORS, LATENCY = [ErrorRate(0.01)], [Latency(2)]


def taking(**numbers):
    """taking(ms100=3) is three requests of 100 ms."""
    buckets = Counter({bisect_left(BUCKET_EDGES, int(key[2:]) / 1000): number for key, number in numbers.items()})
    return Tally(buckets.total(), 0, buckets)


def blamed(analyses, new, old, seconds=60):
    return [bool(judge(analyses, [Sample(SHOP, new, old)], seconds, look).blame) for look in (EACH_SECOND, END)]


@pytest.mark.parametrize(
    ("new", "old", "at_once", "at_the_end"),
    [
        (Tally(), Tally(1000), False, False),
        (Tally(100_000, 1000), Tally(100_000), False, False),
        (Tally(4, 4), Tally(1000), True, True),
        (Tally(4, 1), Tally(1000), False, False),
        (Tally(1000, 15), Tally(10_000), False, True),
        (Tally(1000, 25), Tally(1000, 20), False, False),
        (Tally(1000, 90), Tally(1000, 20), True, True),
        (Tally(100, 100), Tally(100, 100), False, False),
        (Tally(4, 4), Tally(), True, True),
        (Tally(100, 2), Tally(), False, False),
    ],
)
def test_errors_count_when_above_the_limit_and_clearly_above_the_old_versions(new, old, at_once, at_the_end):
    assert blamed(ERRORS, new, old) == [at_once, at_the_end]


@pytest.mark.parametrize(
    ("new", "seconds", "at_once", "at_the_end"),
    [
        (taking(ms500=100), 60, True, True),
        (taking(ms500=100), 3, False, True),
        (taking(ms190=10_000), 60, False, False),
        (taking(ms100=800, ms500=200), 60, False, True),
        (taking(ms100=960, ms5000=40), 60, False, False),
    ],
)
def test_latency_counts_when_the_p95_is_clearly_above_the_ratio(new, seconds, at_once, at_the_end):
    assert blamed(LATENCY, new, taking(ms50=500, ms100=460, ms900=40), seconds) == [at_once, at_the_end]


def test_a_busy_application_does_not_hide_a_quiet_ones_errors():
    samples = [Sample(SHOP, Tally(100_000), Tally(100_000)), Sample(CHAT, Tally(20, 20), Tally(20))]
    assert judge(ERRORS, samples, 60, END).blame.sample.source == CHAT


def test_too_little_traffic_is_said_for_each_thing_that_it_hides():
    samples = [Sample(SHOP, taking(ms100=5), Tally(200)), Sample(CHAT, Tally(), taking(ms100=200))]
    found = judge([*ERRORS, *LATENCY], samples, 60, END)
    assert (found.blame, found.unjudged) == (None, {"errors": [CHAT], "latency": [SHOP, CHAT]})


def test_errors_that_may_be_chance_are_mentioned():
    found = judge(ERRORS, [Sample(SHOP, Tally(4, 1), Tally(1000))], 60, END)
    assert (found.blame, len(found.suspects)) == (None, 1)


def test_totals_stand_in_for_a_version_that_does_not_count_by_application():
    everything = Source("", "http")
    assert of_source({everything: Tally(9, 1)}, SHOP) == Tally(9, 1)
    assert of_source({everything: Tally(9, 1)}, CHAT) == Tally()
    assert of_source({SHOP: Tally(9, 1), SHOP._replace(application="b"): Tally(1)}, everything) == Tally(10, 1)


def test_a_good_version_is_rarely_blamed_and_would_be_with_a_lax_test(monkeypatch):
    def blames():
        return sum(
            verdicts.bake(Random(seed), 10, verdicts.ALWAYS_2_PERCENT, seconds=20).is_blamed for seed in range(150)
        )

    assert blames() == 0
    monkeypatch.setattr(verdict, "END", END._replace(chance=0.5))
    assert blames() > 5
