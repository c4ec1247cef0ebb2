"""An upgrade from an earlier commit of this chart, and a rollback to it. RAYSHIFT_FROM names another commit."""

import os

import pytest

from tests.e2e import gpus, shop
from tests.lab.clients.load import Load
from tests.lab.process import LabError, wait_for
from tests.lab.release import Release
from tests.lab.releases import FIRST_RELEASE, LATEST_RELEASE, chart_at

pytestmark = pytest.mark.matrix
LONG = "--timeout=20m"


@pytest.fixture(params=[FIRST_RELEASE, pytest.param(LATEST_RELEASE, marks=pytest.mark.ci)])
def earlier_chart(request, tmp_path):
    return chart_of(request.param, tmp_path)


@pytest.fixture
def released(tmp_path):
    return chart_of(LATEST_RELEASE, tmp_path)


def chart_of(commit, tmp_path):
    if commit == LATEST_RELEASE:
        commit = os.environ.get("RAYSHIFT_FROM", commit)
    try:
        return chart_at(commit, tmp_path)
    except LabError as error:
        if "RAYSHIFT_FROM" in os.environ:
            raise
        pytest.skip(f"{error}, or set RAYSHIFT_FROM")


def test_no_request_fails_on_the_way_to_this_chart_or_back(namespace, earlier_chart):
    release = Release(namespace)
    Release(namespace, chart=earlier_chart).install(shop.on_workers("v1", 1))
    first_pods = shop.names(release.pods())
    with Load(namespace, release.url, stream_seconds=4, pause=0.5) as load:
        release.upgrade(shop.on_workers("v2", 1, {"rollout": {"keepPrevious": "5m", "overlap": "5s"}}))
        load.wait_until_all_on("v2")
        release.test()
        release.rollback(1)
        load.wait_until_all_on("v1")
        assert shop.names(shop.live_pods(release)) == first_pods
        shop.wait_until_only_live_is_left(release)
        report = load.stop()
    print(f"{report.total} requests: {report}")
    assert report.failures == []


def test_a_held_candidate_passes_to_this_chart_and_back(namespace, released):
    ours, theirs, held = Release(namespace), Release(namespace, chart=released), {"rollout": {"weight": 0}}
    preview = "http://shop-rayshift-preview:8000"
    theirs.install(shop.values("v1"))
    with Load(namespace, ours.url, stream_seconds=4, pause=0.5) as load:
        assert "HELD at 0%" in theirs.upgrade(shop.values("v2", held)).output
        assert "HELD at 0%" in ours.upgrade(shop.values("v3", held)).output
        assert namespace.http(preview).json()["version"] == "v3"
        ours.rollback(1)
        assert ours.state()["held"] is None
        shop.wait_until_only_live_is_left(ours)
        assert set(load.snapshot().by_version) == {"v1"}

        assert "HELD at 0%" in theirs.upgrade(shop.values("v4", held)).output
        ours.upgrade(shop.values("v4"))
        load.wait_until_all_on("v4")
        shop.wait_until_only_live_is_left(ours)
        report = load.stop()
    print(f"{report.total} requests: {report}")
    assert report.failures == []


def test_a_roll_that_is_half_done_passes_to_this_chart_and_back(namespace, released):
    ours, theirs = Release(namespace), Release(namespace, chart=released)

    def values(version):
        return gpus.on_gpus(version, pods=2, replicas=2)

    def leave_half_done(release, version):
        upgrade = release.start_upgrade(values(version), LONG)
        wait_for(lambda: version in load.snapshot().by_version, f"{version} to get requests", 400)
        wait_for(lambda: len(shop.live_pods(release, "gpu")) == 1, "live to give up a pod", 200)
        job = f"job/{release.fullname}-cutover-{release.history()[-1]['revision']}"
        namespace.kubectl("patch", job, '--patch={"spec":{"activeDeadlineSeconds":1}}')
        assert upgrade.wait(check=False).code != 0
        assert any(each["roll"] for each in release.state()["generations"].values())

    def assert_whole(version):
        load.wait_until_all_on(version)
        shop.wait_until_only_live_is_left(ours)
        assert [shop.is_ready(pod) for pod in shop.live_pods(ours, "gpu")] == [True, True]

    with gpus.only(namespace, 3):
        theirs.install(values("v1"))
        with Load(namespace, ours.url, stream_seconds=4, pause=0.5) as load:
            leave_half_done(ours, "v2")
            ours.rollback(1, LONG)
            assert_whole("v1")
            leave_half_done(theirs, "v3")
            ours.upgrade(values("v3"), LONG)
            assert_whole("v3")
            report = load.stop()
    print(f"{report.total} requests: {report}")
    assert report.failures == []
