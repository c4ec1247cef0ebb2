import math
from fractions import Fraction
from random import Random

import pytest

from rayshift_hooks.analysis.statistics import Share, chance_at_rate, chance_of_excess


def shares(seed):
    chance = Random(seed)
    return [Share(chance.randint(0, of), of) for of in (chance.randint(1, 300), chance.randint(1, 300))]


@pytest.mark.parametrize("seed", range(40))
def test_both_agree_with_exact_fractions(seed):
    old, new = sorted(shares(seed), key=lambda share: share.bad / share.of)
    bad = new.bad + old.bad
    ways = sum(math.comb(new.of, n) * math.comb(old.of, bad - n) for n in range(new.bad, bad + 1))
    assert chance_of_excess(new, old) == pytest.approx(ways / math.comb(new.of + old.of, bad), rel=1e-8, abs=0)
    rate = Fraction(old.bad + 1, 2 * old.of + 2)
    exact = sum(math.comb(new.of, n) * rate**n * (1 - rate) ** (new.of - n) for n in range(new.bad, new.of + 1))
    assert chance_at_rate(new, float(rate)) == pytest.approx(float(exact), rel=1e-8, abs=1e-300)


def test_fishers_tea_taster_had_one_chance_in_70():
    assert chance_of_excess(Share(4, 4), Share(0, 4)) == pytest.approx(1 / 70)


def test_what_is_no_worse_is_never_surprising():
    assert chance_of_excess(Share(1, 10), Share(10, 100)) == chance_of_excess(Share(3, 3), Share(0, 0)) == 1
    assert (chance_at_rate(Share(0, 5), 0), chance_at_rate(Share(1, 5), 0)) == (1, 0)
