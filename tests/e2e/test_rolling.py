"""rollout.strategy=rolling, on advertised GPUs, behind a plain Service."""

import pytest

from tests.e2e import gpus, shop
from tests.e2e.serving import VERSIONS, serve_under_load
from tests.lab.process import wait_for

pytestmark = pytest.mark.matrix
LONG = "--timeout=20m"
NO_SPARE = {"rollout": {"maxUnavailable": 1}}


def cutover_log(release):
    revision = release.history()[-1]["revision"]
    return release.namespace.logs(f"job/{release.fullname}-cutover-{revision}", "--tail=-1")


def roll(serving, *overrides, **options):
    release, version = serving.release, next(VERSIONS)
    with gpus.peak(release.namespace) as peak:
        seconds = release.upgrade(gpus.on_gpus(version, *overrides, **options), LONG).seconds
        serving.assert_settles_on(version)
    print(f"{cutover_log(release)}\n{seconds:.0f} s, {peak}")
    return peak


def fail(serving, *overrides, **options):
    result = serving.release.upgrade(gpus.on_gpus("bad", *overrides, **options), LONG, check=False)
    print(shop.said(result))
    assert result.code != 0
    return shop.said(result)


def assert_at_full_size(serving, pods=3):
    release = serving.release
    assert [shop.is_ready(pod) for pod in shop.live_pods(release, "gpu")] == [True] * pods
    shop.wait_until_only_live_is_left(release)
    assert shop.endpoints(release, "serve") == shop.names(release.pods())
    serving.load.wait_until_all_on(serving.version)
    assert serving.load.snapshot().failures == []


class TestThreeReplicas:
    @pytest.fixture(scope="class")
    @classmethod
    def serving(cls, class_namespace):
        with gpus.only(class_namespace, 4), serve_under_load(class_namespace, values=gpus.on_gpus) as serving:
            yield serving

    @pytest.mark.ci
    def test_they_roll_on_four_gpus(self, serving):
        assert roll(serving) == gpus.Peak(held=4, asked=4)
        log = cutover_log(serving.release)
        assert "extra GPUs: blueGreen 3, rolling 1, recreate 0" in log
        mixed = [counts for counts in serving.load.snapshot().timeline.values() if len(counts) == 2]
        assert len(mixed) > 10, "both versions should have served for a while"

    def test_blue_green_that_cannot_fit_names_rolling(self, serving):
        said = fail(serving, {"rollout": {"strategy": "blueGreen", "schedulingTimeout": 5}})
        assert "2 of 3 pods Pending" in said
        assert "rollout.strategy=rolling" in said
        assert_at_full_size(serving)

    def test_they_roll_on_three_gpus(self, serving):
        with gpus.only(serving.release.namespace, 3):
            assert roll(serving, NO_SPARE) == gpus.Peak(held=3, asked=3)

    def test_a_broken_version_leaves_the_old_one_at_full_size(self, serving):
        with gpus.only(serving.release.namespace, 3):
            assert "cannot open the model" in fail(serving, NO_SPARE, env={"CRASH": "1"})
            assert_at_full_size(serving)

    def test_a_late_failure_is_walked_back_also_when_the_job_is_killed(self, serving):
        release, late = serving.release, "def mine(context):\n    raise Veto('ranks badly')\n"
        veto = {"hooks": {"extensions": {"late.py": f"from rayshift_hooks import *\n@hook('before_switch')\n{late}"}}}
        with gpus.peak(release.namespace) as peak:
            upgrade = release.start_upgrade(gpus.on_gpus("vetoed", veto, pods=3), LONG)
            wait_for(lambda: len(shop.live_pods(release, "gpu")) == 2, "live to give up a pod", 200)
            running = release.namespace.get("pods", selector="rayshift/job=cutover")
            shop.kill(release.namespace, next(pod for pod in running if pod["status"]["phase"] == "Running"))
            result = upgrade.wait(timeout=1200, check=False)
        print(shop.said(result), peak)
        assert result.code != 0
        assert "ranks badly" in shop.said(result)
        assert peak.asked == 4
        assert_at_full_size(serving)


def test_a_replica_that_spans_two_pods_moves_as_one(namespace):
    spanning = {
        "pods": 2,
        "replicas": 1,
        "ray_actor_options": {"num_cpus": 0, "num_gpus": 1},
        "placement_group_bundles": [{"GPU": 1}, {"GPU": 1}],
        "placement_group_strategy": "STRICT_SPREAD",
    }
    with gpus.only(namespace, 4), serve_under_load(namespace, values=lambda v: gpus.on_gpus(v, **spanning)) as serving:
        assert roll(serving, **spanning) == gpus.Peak(held=4, asked=4)
        assert "rolling 2" in cutover_log(serving.release)


@pytest.mark.parametrize("rollout", [NO_SPARE["rollout"], {"strategy": "recreate"}], ids=["rolling", "recreate"])
def test_no_gpu_is_given_up_for_an_image_that_cannot_be_pulled(namespace, rollout):
    one = {"pods": 1, "replicas": 1}
    with gpus.only(namespace, 1), serve_under_load(namespace, values=lambda v: gpus.on_gpus(v, **one)) as serving:
        before = shop.names(serving.release.pods())
        missing = {"workerGroups": {"gpu": {"image": {"tag": "missing", "pullPolicy": "Never"}}}, "rollout": rollout}
        assert "cannot pull the image" in fail(serving, missing, **one)
        assert shop.names(shop.live_pods(serving.release)) == before
        assert namespace.get("jobs", selector="rayshift/job=pull") == []


def test_replicas_whose_code_spreads_them_over_two_pods_roll_one_at_a_time(namespace):
    in_code = {"pods": 4, "replicas": 2, "import_path": "shop:on_two_gpus"}
    with gpus.only(namespace, 4), serve_under_load(namespace, values=lambda v: gpus.on_gpus(v, **in_code)) as serving:
        assert roll(serving, NO_SPARE, **in_code) == gpus.Peak(held=4, asked=4)
        assert "has 2 workers and 50% of the traffic" in cutover_log(serving.release)


def test_a_deployment_at_zero_is_tried_before_the_candidates_first_request(namespace):
    def values(version, **variables):
        result = gpus.on_gpus(version, pods=1, replicas=1)
        at_zero = {"name": "Shop", "autoscaling_config": {"min_replicas": 0, "max_replicas": 1}}
        idle = {"name": "idle", "route_prefix": "/idle", "import_path": "shop:app", "deployments": [at_zero]}
        result["serve"]["config"]["applications"].append({**idle, "runtime_env": {"env_vars": variables}})
        return result

    with serve_under_load(namespace, values=values) as serving:
        result = serving.release.upgrade(values("bad", CRASH="1"), LONG, check=False)
        assert (result.code != 0, "cannot open the model" in shop.said(result)) == (True, True), result.output
        assert "bad" not in {each.version for each in serving.load.snapshot().answers}
        serving.release.upgrade(values("good"), LONG)
        serving.assert_settles_on("good")
        log = cutover_log(serving.release)
        assert log.index("started once: deployment Shop") < log.index("% of the traffic")
