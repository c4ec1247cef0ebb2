"""How counts of requests read in a verdict."""

from rayshift_hooks.conventions import count
from rayshift_hooks.model.traffic import Tally


def test_millions_of_requests_are_written_in_full():
    assert str(Tally(123_456_789, 1_234_567)) == "1234567 errors in 123456789 requests (1.0%)"


def test_a_sum_of_fractions_shows_no_rounding_error():
    assert count(0.1 + 0.2, "GPU") == "0.3 GPUs"
