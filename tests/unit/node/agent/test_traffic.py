import pytest

from rayshift_node.agent.traffic import Traffic
from rayshift_node.common import shared_counters
from rayshift_node.common.patch_reports import Patch, report
from rayshift_node.common.request_counts import MOST_ROWS, RequestCounts


@pytest.fixture
def agent(patches):
    return lambda: Traffic(shared_counters.open_counters(), patches)


def requests(series):
    return [each["requests"] for each in series]


def test_a_mark_is_made_once_and_outlives_the_proxy_and_the_agent(agent):
    RequestCounts().row("http", "shop").answered(0.1)
    agent().mark("a")
    RequestCounts().row("http", "shop").failed(after_first_byte=False)
    agent().mark("a")
    found = agent().report("a")
    assert (requests(found["marked"]), requests(found["total"]), agent().report("b")["marked"]) == ([1], [2], [])


def test_applications_beyond_the_table_are_still_counted(agent):
    counts = RequestCounts()
    for number in range(MOST_ROWS + 3):
        counts.row("http", f"{number}-{'é' * 100}").answered(1e9)
    assert requests(agent().report("")["total"]) == [*[1] * MOST_ROWS, 3]


def test_without_the_patch_the_totals_are_reported(agent):
    report(Patch.REQUEST_OUTCOMES, False)
    shared_counters.open_counters()[shared_counters.REQUESTS] = 7
    assert [(each["application"], each["requests"]) for each in agent().report("")["total"]] == [("", 7)]


def test_metrics_have_cumulative_buckets_and_keep_a_name_as_text(agent):
    row = RequestCounts().row("grpc", 'a"b\n')
    for seconds in (0.003, 0.1, 1e9):
        row.answered(seconds)
    text, labels = agent().metrics(), 'application="a\\"b\\n",protocol="grpc"'
    assert f"rayshift_requests_total{{{labels}}} 3.0\n" in text
    for edge, number in {"0.002": 0, "0.004": 1, "0.128": 2, "524.288": 2, "+Inf": 3}.items():
        assert f'rayshift_first_byte_seconds_bucket{{{labels},le="{edge}"}} {number}.0\n' in text
