"""A bake that fails in an overlap, after a change in place, after a roll and after `recreate`."""

import pytest

from tests.e2e import shop
from tests.lab.clients.load import Load
from tests.lab.process import wait_for
from tests.lab.release import Release

pytestmark = pytest.mark.matrix
GREETS = {"greeting": "hi"}
OWN_ERROR = "BadAnswer: status 500: {}"


def baked(**rollout):
    return {"rollout": {"bake": "30s", **rollout}}


def sent_back(release, helm, load):
    """Returns what Helm said, and the errors that the clients saw."""
    result = helm.wait(check=False)
    print(shop.said(result))
    assert (result.code, "above rollout.maxErrorRate" in result.output) == (1, True)
    load.wait_until_all_on("v1")
    shop.wait_until_only_live_is_left(release)
    assert release.http().json()["version"] == "v1"
    print(report := load.stop())
    return shop.said(result), {each.error for each in report.failures}


class TestHeadOnly:
    @pytest.fixture(scope="class")
    @classmethod
    def release(cls, class_namespace):
        release = Release(class_namespace)
        release.install(shop.values("v1", user_config=GREETS))
        return release

    def upgrade(self, release, values):
        with Load(release.namespace, release.url, stream=0) as load:
            return sent_back(release, release.start_upgrade(values), load)

    def test_a_change_in_place_is_reverted(self, release):
        said, errors = self.upgrade(release, shop.values("v1", baked(), user_config={**GREETS, "broken": "/"}))
        assert ("Before the change it had 0 errors" in said, errors) == (True, {OWN_ERROR})

    def test_judging_starts_in_the_overlap(self, release):
        said, errors = self.upgrade(release, shop.values("bad", baked(overlap="20s"), env={"BROKEN_PATH": "/"}))
        assert ("in the overlap, " in said, errors) == (True, {OWN_ERROR})

    def test_recreate_starts_the_old_version_again(self, release):
        said, _ = self.upgrade(release, shop.values("bad", baked(strategy="recreate"), env={"BROKEN_PATH": "/"}))
        assert "in the bake, " in said
        assert "serves again" in said


def test_a_roll_is_walked_back(namespace):
    release = Release(namespace)
    release.install(shop.on_workers("v1", 1))
    with Load(namespace, release.url, stream=0, pause=0.5) as load:
        helm = release.start_upgrade(shop.on_workers("bad", 1, baked(strategy="rolling")), "--timeout=10m")
        wait_for(lambda: any(each["reason"] == "Bake" for each in namespace.get("events")), "the bake", 240, 2)
        namespace.http(f"http://{release.fullname}-preview:8000/break")
        said, errors = sent_back(release, helm, load)
    assert ("walking back, because: in the bake, " in said, errors) == (True, {OWN_ERROR})
