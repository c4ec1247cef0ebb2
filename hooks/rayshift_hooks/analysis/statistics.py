"""Two exact tests, by which the analyses tell a worse version from bad luck.

By hand, as SciPy would add 100 MB to what each hook Job installs. A test checks both against exact fractions.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Share(NamedTuple):
    """So many bad requests, of so many."""

    bad: int
    of: int


def chance_of_excess(new: Share, old: Share) -> float:
    """Fisher's one-sided test: the chance that `new` has this many of the bad ones, if the two are alike."""
    if new.bad * old.of <= old.bad * new.of:
        return 1
    bad, total = new.bad + old.bad, new.of + old.of
    numbers = range(new.bad, min(bad, new.of) + 1)
    return _tail(_log_ways(new.of, n) + _log_ways(old.of, bad - n) - _log_ways(total, bad) for n in numbers)


def chance_at_rate(new: Share, rate: float) -> float:
    """The binomial test: the chance of this many bad requests, if each is bad at this rate."""
    if new.bad <= rate * new.of:
        return 1
    if rate == 0:
        return 0
    numbers = range(new.bad, new.of + 1)
    return _tail(_log_ways(new.of, n) + n * math.log(rate) + (new.of - n) * math.log1p(-rate) for n in numbers)


def _tail(logarithms: Iterable[float]) -> float:
    """Adds terms that fall, until they no longer matter."""
    total = 0.0
    for term in map(math.exp, logarithms):
        total += term
        if term <= total * 1e-12:
            break
    return total


def _log_ways(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
