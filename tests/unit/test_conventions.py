import pytest

from rayshift_hooks.conventions import duration


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (59.4, "59s"), (59.6, "1m0s"), (3599, "59m59s"), (3600, "1h0m0s"), (12 * 3600 + 61, "12h1m1s")],
)
def test_a_duration_is_written_as_helm_writes_it(seconds, text):
    assert duration(seconds) == text
