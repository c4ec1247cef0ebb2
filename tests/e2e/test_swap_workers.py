"""rollout.swapApplications with worker groups, with Redis, on an older Ray, and back to the last release."""

import pytest

from tests.e2e import gpus, shop, swapping
from tests.e2e.swapping import values
from tests.e2e.test_head_failure import WITH_REDIS, Redis
from tests.lab.clients.load import Load
from tests.lab.process import wait_for
from tests.lab.release import Release
from tests.lab.releases import LATEST_RELEASE, chart_at

pytestmark = pytest.mark.matrix
ON_A_GPU = {"ray_actor_options": {"num_cpus": 0, "num_gpus": 1}}
ON_A_CPU = {"ray_actor_options": {"num_cpus": 1}}


def load_on(release, **clients):
    return Load(release.namespace, release.url, **{"stream_seconds": 4, "pause": 0.5, **clients})


def other(release):
    return release.http("/other").json()["process"]


def workers(release, group):
    return shop.names(shop.live_pods(release, group))


def settle(release, load, *versions):
    swapping.wait_until_tidy(release, 150)
    wait_for(lambda: len(release.pods()) == len(shop.live_pods(release)), "the extra pods to end", 150, 1)
    load.wait_until_all_on(versions[-1])
    swapping.assert_clean(load.stop(), *versions)


def on_gpus(version, *overrides, group=None, **options):
    """One GPU for each application. `chat` has its front on the head."""
    groups = {"workerGroups": {"gpu": {**gpus.ONE_GPU, **(group or {"replicas": 2})}}}
    return values(version, groups, *overrides, **{"model": ON_A_GPU, "other": ON_A_GPU, **options})


def test_one_model_needs_a_spare_gpu_for_itself_alone(namespace):
    release = Release(namespace)
    with gpus.only(namespace, 3):
        release.install(on_gpus("v1"))
        before = other(release)
        with load_on(release) as load, gpus.peak(namespace) as peak:
            release.upgrade(on_gpus("v2"))
            assert "group gpu grows by 1 pod" in swapping.log_of(release)
            settle(release, load, "v1", "v2")
    assert (peak.asked, len(workers(release, "gpu")), other(release)) == (3, 2, before)


def test_a_twin_moves_to_the_pod_that_it_shares_with_another_application(namespace):
    def shared(version):
        group = {"workerGroups": {"cpu": {"replicas": 1, "rayStartParams": {"num-cpus": 2}}}}
        return values(version, group, model=ON_A_CPU, other=ON_A_CPU)

    release = Release(namespace)
    release.install(shared("v1"))
    before = other(release), workers(release, "cpu")
    with load_on(release) as load:
        release.upgrade(shared("v2"))
        assert "group cpu grows by 1 pod" in swapping.log_of(release)
        settle(release, load, "v1", "v2")
    assert (other(release), workers(release, "cpu")) == before


def test_an_autoscaled_group_passes_its_limit_for_a_twin_of_lives_size(namespace):
    def scaled(version, initial):
        scaling = {"min_replicas": 1, "initial_replicas": initial, "max_replicas": 2, "downscale_delay_s": 3600}
        model = {**ON_A_GPU, "autoscaling_config": scaling}
        return on_gpus(version, {"autoscaling": {"enabled": True}}, group={"maxReplicas": 2}, model=model, other={})

    release = Release(namespace)
    release.install(scaled("v1", 2))
    with load_on(release) as load:
        release.upgrade(scaled("v2", 1))
        assert "group gpu grows by 2 pods" in swapping.log_of(release)
        replicas = swapping.in_serve(release)["chat~twin-1"]["deployments"]["Model"]["replicas"]
        assert [each["state"] for each in replicas] == ["RUNNING"] * 2
        settle(release, load, "v1", "v2")
    assert len(workers(release, "gpu")) == 2


def test_an_application_moves_to_a_group_of_its_own_and_the_old_one_goes(namespace):
    def placed(version, group):
        own = {"replicas": 1, "env": [{"name": "IMAGE", "value": group}], **shop.ONE_CPU}
        there = {"ray_actor_options": {"num_cpus": 0, "label_selector": {"ray.io/node-group": group}}}
        found = values(version, {"workerGroups": {group: own}}, {"files": {f"chat/{version}.txt": ""}}, model=there)
        found["serve"]["config"]["applications"][0]["deployments"].append({"name": "Front", **there})
        found["serve"]["config"]["applications"][1]["deployments"][0]["ray_actor_options"] = {
            "num_cpus": 0,
            "label_selector": {"ray.io/node-group": "head"},
        }
        return found

    release = Release(namespace)
    release.install(placed("v1", "old"))
    before = other(release), shop.live(release)
    with load_on(release) as load:
        release.upgrade(placed("v2", "new"))
        assert "swap (application chat, new group new, group old removed)" in swapping.log_of(release)
        settle(release, load, "v1", "v2")
    assert (other(release), shop.live(release)) == before
    assert (len(workers(release, "new")), workers(release, "old")) == (1, [])
    release.test()


def test_a_group_that_a_swap_adds_is_sized_by_the_autoscaler(namespace):
    def scaled(version, groups, **model):
        return values(version, {"autoscaling": {"enabled": True}, "workerGroups": groups}, model=model)

    spare = {"spare": {"maxReplicas": 1, **shop.ONE_CPU}}
    both = {**spare, "gpu": {**gpus.ONE_GPU, "maxReplicas": 2, "idleTimeout": "5s"}}
    release = Release(namespace)
    release.install(scaled("v1", spare))
    before = other(release), shop.live(release)
    with load_on(release) as load:
        release.upgrade(scaled("v2", both, **ON_A_GPU, num_replicas=1))
        assert "swap (application chat, new group gpu)" in swapping.log_of(release)
        load.wait_until_all_on("v2")
        release.upgrade(scaled("v2", both, **ON_A_GPU, num_replicas=2))
        assert len(workers(release, "gpu")) == 2
        release.upgrade(scaled("v2", both, **ON_A_GPU, num_replicas=1))
        wait_for(lambda: len(workers(release, "gpu")) == 1, "the idle worker to go", 120, 1)
        settle(release, load, "v1", "v2")
    assert (other(release), shop.live(release)) == before


def test_a_rollback_to_the_last_release_from_the_middle_of_a_standby(namespace, tmp_path):
    def plain(version, *overrides):
        return on_gpus(version, *overrides, group={"replicas": 1}, other={})

    release, first = Release(namespace), plain("v1")
    del first["rollout"]["swapApplications"]
    Release(namespace, chart=chart_at(LATEST_RELEASE, tmp_path)).install(first)
    with load_on(release) as load:
        release.upgrade(plain("v2"))
        shop.wait_until_only_live_is_left(release)
        release.upgrade(plain("v3", {"rollout": {"keepPrevious": "5m"}}))
        assert "swap (application chat)" in swapping.log_of(release)
        load.wait_until_all_on("v3")
        release.rollback(1)
        load.wait_until_all_on("v1")
        shop.wait_until_only_live_is_left(release)
        swapping.assert_clean(load.stop(), "v1", "v2", "v3")
    wait_for(lambda: not any(job["status"].get("active") for job in namespace.get("jobs")), "every Job to end")


def test_the_oldest_ray_that_swaps(namespace):
    old = {"image": namespace.cluster.image("ray-2.40").values, "auth": {"enabled": False}}
    release = Release(namespace)
    release.install(values("v1", old))
    before = other(release)
    with load_on(release, grpc=1) as load:
        release.upgrade(values("v2", old, {"rollout": {"keepPrevious": "5m"}}))
        assert "swap (application chat)" in swapping.log_of(release)
        load.wait_until_all_on("v2")
        release.rollback()
        settle(release, load, "v2", "v1")
    assert other(release) == before


def test_with_redis_a_new_head_and_a_new_worker_keep_the_twin(namespace):
    def kept(version):
        return on_gpus(version, WITH_REDIS, group={"replicas": 1}, other={})

    Redis(namespace)
    release = Release(namespace)
    release.install(kept("v1"))
    release.upgrade(kept("v2"))
    swapping.wait_until_tidy(release, 150)
    for group in ("head", "gpu"):
        (pod,) = shop.live_pods(release, group)
        shop.kill(namespace, pod)
        wait_for(lambda: list(map(shop.is_ready, shop.live_pods(release))) == [True, True], "a new pod", 180, 2)
        release.test()
        assert release.http().json()["version"] == "v2"
    assert set(swapping.in_serve(release)) == {"chat~twin-1", "other"}
