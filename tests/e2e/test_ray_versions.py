"""The promise on older Rays. Each class is one release under load, and its tests run in order."""

import re

import pytest

from tests.e2e import shop
from tests.e2e.serving import Serving
from tests.lab.clients.load import Load
from tests.lab.process import wait_for
from tests.lab.release import Release

pytestmark = pytest.mark.matrix

GRPC = {"grpc_servicer_functions": ["ray.serve.generated.serve_pb2_grpc.add_UserDefinedServiceServicer_to_server"]}
# Prints the states of a channel that stays open for 8 s.
WATCH_A_CHANNEL = """
import grpc, json, time
states = []
channel = grpc.insecure_channel("127.0.0.1:9000")
channel.subscribe(lambda state: states.append(state.name), try_to_connect=True)
time.sleep(8)
print(json.dumps(states))
"""


class OldServing(Serving):
    def __init__(self, namespace, image, source):
        super().__init__(Release(namespace), load=None, version="v1")
        self.source = source
        self.image = namespace.cluster.image(image)

    def values(self, version, *overrides, **options):
        old = {"image": self.image.values, "auth": {"enabled": False}, "serve": {"config": {"grpc_options": GRPC}}}
        return shop.on_workers(version, 1, old, {"files": {"shop.py": self.source}}, *overrides, **options)

    def assert_moves_to(self, version, values):
        self.release.upgrade(values)
        self.assert_settles_on(version)

    def assert_fails_matching(self, values, cause):
        before = shop.live(self.release)
        result = self.release.upgrade(values, check=False)
        print(result.output)
        assert result.code != 0
        assert re.search(cause, result.output)
        assert "out of time" not in result.output
        assert shop.live(self.release) == before
        self.assert_undisturbed()


class OldRay:
    source = shop.SOURCE

    @pytest.fixture(scope="class")
    @classmethod
    def serving(cls, class_namespace):
        serving = OldServing(class_namespace, f"ray-{cls.ray.rpartition('.')[0]}", cls.source)
        serving.release.install(serving.values("v1"))
        # The slow client pauses for longer than these Rays keep a connection by themselves.
        with Load(class_namespace, serving.release.url, stream_seconds=4, slow_pause=6) as serving.load:
            yield serving
            report = serving.load.stop()
        print(report)
        assert report.failures == []

    def test_an_upgrade_fails_no_request(self, serving):
        serving.assert_moves_to("v2", serving.values("v2", user_config={"greeting": "hello"}))

    def test_every_patch_took_hold_and_requests_are_counted_and_logged(self, serving):
        release, head = serving.release, shop.live_pods(serving.release, "head")[0]
        (worker,) = shop.live_pods(release, "cpu")
        assert release.http("/raise").status == 500
        pages = [release.namespace.http(f"http://{pod['status']['podIP']}:8266/metrics").text for pod in (head, worker)]
        assert 'rayshift_errors_total{application="shop",protocol="http"} 1.0' in "".join(pages)
        wait_for(lambda: "about to raise" in release.namespace.logs(worker), "the application's line")
        assert [line for line in release.namespace.logs(head).splitlines() if "did not take hold" in line] == []
        assert [line for line in release.namespace.logs(worker).splitlines() if " OK " in line or " 200 " in line] == []

    def test_a_user_config_changes_in_place(self, serving):
        pods = shop.names(serving.release.pods())
        serving.assert_moves_to("v2", serving.values("v2", user_config={"greeting": "hi"}))
        assert serving.release.http().json()["greeting"] == "hi"
        assert shop.names(serving.release.pods()) == pods

    def test_a_grpc_connection_has_an_age_limit(self, serving):
        states = shop.run_python(serving.release, shop.live_pods(serving.release, "head")[0], WATCH_A_CHANNEL)
        assert "IDLE" in states[states.index("READY") :]

    def test_auth_is_refused(self, serving):
        serving.assert_fails_matching(
            serving.values("bad", {"auth": {"enabled": True}}),
            rf"auth.enabled needs Ray 2\.52 or later, and this image has {self.ray}",
        )

    def test_a_bad_import_fails_with_its_cause(self, serving):
        serving.assert_fails_matching(serving.values("bad", import_path="shoq:app"), "No module named 'shoq'")

    def test_an_upgrade_to_the_newest_ray_turns_auth_on(self, serving):
        release = serving.release
        serving.assert_moves_to("v3", shop.on_workers("v3", 1))
        assert release.namespace.http(f"http://{release.fullname}-head:8265/api/jobs/").status == 401


class TestRay29(OldRay):
    ray = "2.9.3"
    source = shop.SOURCE.replace("max_ongoing_requests", "max_concurrent_queries")


class TestRay240(OldRay):
    ray = "2.40.0"

    @pytest.mark.parametrize(
        ("image", "theirs"),
        [
            ("ray-2.9", r"Ray 2\.9\.3 on Python 3\.8\.\d+"),
            ("ray-2.40-other-python", r"Ray 2\.40\.0 on Python 3\.10\.\d+"),
            ("ray-2.40-other-patch", r"Ray 2\.40\.0 on Python 3\.9\.19"),
        ],
        ids=["ray", "python", "patch"],
    )
    def test_a_group_with_other_versions_fails_naming_both(self, serving, cluster, image, theirs):
        if image.endswith("patch") and not cluster.is_lab:
            pytest.skip("no public image differs only in Python's patch release")
        serving.assert_fails_matching(
            serving.values("bad", {"workerGroups": {"cpu": {"image": cluster.image(image).values}}}),
            # An official image's tag tells its Ray version before any pod starts.
            rf"group cpu has {theirs}, and the head has Ray 2\.40\.0 on Python 3\.9\.\d+|cpu\.image has Ray 2\.9\.3,",
        )
