"""rollout.overlap, behind a simulated balancer that needs 15 s for a new pod and 10 s to drop an old one."""

import pytest

from rayshift_hooks.conventions import GENERATION, HELM_RELEASE, ROLLING_TO, is_going, label_of, name_of
from rayshift_hooks.model.observation import holds
from rayshift_hooks.plan.blueprint import variables
from rayshift_node.contract import LINGER_ENV
from tests.simulation.calls import api_error, crash
from tests.simulation.chart import extension, serving
from tests.simulation.controllers import endpoints
from tests.unit.command_line import laptop

OUTSIDE = {"service_type": "LoadBalancer"}
ROLLING = {"serve": serving(num_replicas=2, ray_actor_options={"num_gpus": 1}), "workers": 2, "gpus": True}


def values(image="v1", **rollout):
    return {"image": image, **OUTSIDE, "rollout": {"overlap": None, "timeout": 270, "keepPrevious": 0, **rollout}}


def ingress(service, name="front"):
    paths = [{"backend": {"resource": {"name": "bucket"}}}, {"backend": {"service": {"name": service}}}]
    return {"kind": "Ingress", "metadata": {"name": name}, "spec": {"rules": [{}, {"http": {"paths": paths}}]}}


@pytest.fixture
def balanced(empty):
    assert empty.helm.install(**values()).ok
    empty.run_for(2)
    empty.balancer.follow(registration=15, lag=10)
    return empty


def begin_overlap(sim, **rollout):
    upgrade = sim.helm.upgrade(wait=False, **values("v2", **rollout))
    sim.run_until(lambda: sim.serving() == {"v1", "v2"})
    return upgrade


def test_no_request_fails_in_an_upgrade_or_a_rollback(balanced):
    upgrade = balanced.helm.upgrade(**values("v2", keepPrevious=200))
    assert "overlap 45s (the Service demo-serve is a LoadBalancer)" in upgrade.log
    assert (upgrade.ok, balanced.serving()) == (True, {"v2"})
    rollback = balanced.helm.rollback(1)
    assert "reuse the standby" in rollback.log
    assert (rollback.ok, balanced.serving()) == (True, {"v1"})
    balanced.settle()
    assert balanced.generations == {balanced.live}
    assert balanced.balancer.failures == []


def test_with_no_overlap_requests_fail(balanced):
    assert balanced.helm.upgrade(**values("v2", overlap=0)).ok
    balanced.settle()
    balanced.run_for(10)
    assert {why.rpartition(" ")[2] for _, why in balanced.balancer.failures} == {"target", "gone"}


def test_the_old_pods_shed_only_at_the_end_and_the_head_service_has_one_head(balanced):
    old, upgrade = balanced.live, begin_overlap(balanced)
    balanced.run_for(40)
    assert balanced.serving() == {"v1", "v2"}
    assert not any(node.shedding for node in balanced.ray.nodes.of(old))
    assert balanced.selected("head") == balanced.live == old
    assert balanced.helm.finish(upgrade).ok
    assert all(node.shedding for node in balanced.ray.nodes.of(old))


def test_behind_kube_proxy_alone_one_version_answers_at_a_time_and_nothing_waits(sim):
    seen = []
    sim.wire.interceptors.append(lambda call, after: seen.append(len(sim.serving())))
    upgrade = sim.helm.upgrade(image="v2", rollout={"overlap": None})
    assert "overlap 0s (no outside balancer was found)" in upgrade.log
    assert (upgrade.ok, max(seen)) == (True, 1)
    assert upgrade.seconds < 5
    assert all(LINGER_ENV not in variables(pod["spec"]) for pod in sim.pods(sim.live))


@pytest.mark.parametrize(
    ("given", "found", "reason"),
    [
        ({"service_type": "NodePort"}, None, "45s (the Service demo-serve is a NodePort)"),
        ({"routers": ("httpRoute",)}, None, "45s (httpRoute is enabled)"),
        ({"routers": ("istio",)}, None, "0s (no outside balancer was found)"),
        ({}, ingress("demo-serve"), "45s (the Ingress front leads to demo-serve)"),
        (
            {},
            {**ingress(""), "spec": {"defaultBackend": {"service": {"name": "demo-serve"}}}},
            "45s (the Ingress front leads to demo-serve)",
        ),
        ({}, ingress("demo-preview"), "0s (no outside balancer was found)"),
        ({}, ingress("another-serve"), "0s (no outside balancer was found)"),
        ({**OUTSIDE, "rollout": {"overlap": 70, "timeout": 270}}, None, "1m10s (set by rollout.overlap)"),
    ],
)
def test_plan_and_the_plan_line_name_the_overlap_and_its_reason(sim, given, found, reason):
    if found:
        sim.api.create(found)
    wanted = {"image": "v2", "rollout": {"overlap": None}, **given}
    forecast, upgrade = laptop.plan(sim, **wanted), sim.helm.upgrade(**wanted)
    assert forecast.summary.endswith(f"; overlap {reason}")
    assert f"plan    {forecast.summary}" in upgrade.log
    assert upgrade.ok


def test_a_neg_annotation_that_the_cloud_added_counts(sim):
    sim.api.patch("Service", "demo-serve", {"metadata": {"annotations": {"cloud.google.com/neg": '{"ingress":true}'}}})
    wanted = {"image": "v2", "rollout": {"overlap": None}}
    assert laptop.plan(sim, **wanted).overlap["seconds"] == 45
    assert "has the annotation cloud.google.com/neg" in sim.helm.upgrade(**wanted).log


def test_plan_does_not_count_an_ingress_that_the_upgrade_deletes(sim):
    ours = ingress("demo-serve")
    sim.api.create({**ours, "metadata": {"name": "demo-serve", "annotations": {HELM_RELEASE: "demo"}}})
    assert laptop.plan(sim, image="v2", rollout={"overlap": None}).overlap["seconds"] == 0


def test_ingresses_that_cannot_be_listed_are_taken_to_exist(sim):
    sim.inject(api_error(403), kind="Ingress")
    upgrade = sim.helm.upgrade(image="v2", rollout={"overlap": None})
    assert upgrade.ok
    assert "overlap 45s (the namespace's Ingresses cannot be listed)" in upgrade.log


@pytest.mark.parametrize("change", [{"workers": 2}, values("v2", strategy="recreate")], ids=["in place", "recreate"])
def test_nothing_overlaps_unless_two_generations_run(balanced, change):
    upgrade = balanced.helm.upgrade(**{**values(), **change})
    assert upgrade.ok
    assert "overlap" not in upgrade.log


def test_a_balancer_that_appears_starts_no_new_generation(sim):
    assert "no change" in sim.helm.upgrade(**values()).log


def test_new_pods_are_told_to_answer_for_half_the_overlap_when_they_leave(balanced):
    assert {variables(pod["spec"])[LINGER_ENV]["value"] for pod in balanced.pods(balanced.live)} == {"22.5"}


def test_an_overlap_longer_than_the_timeout_is_refused_before_any_pod_starts(balanced):
    wanted = values("v2", timeout=40)
    (refusal,) = laptop.plan(balanced, **wanted).refusals
    upgrade = balanced.helm.upgrade(**wanted)
    assert "does not fit in rollout.timeout (40s)" in refusal
    assert (upgrade.ok, refusal in upgrade.log, balanced.state.counter) == (False, True, 1)


def test_a_slow_start_that_leaves_no_time_for_it_moves_no_traffic(balanced):
    seen = set()
    balanced.wire.interceptors.append(lambda call, after: seen.update(balanced.serving()))
    upgrade = balanced.helm.upgrade(serve=serving("slow:app"), **values("v2", timeout=60))
    assert not upgrade.ok
    assert "out of time: the overlap 45s" in upgrade.log
    assert seen == {"v1"}


def test_when_helm_gives_up_in_the_overlap_the_candidate_is_drained(balanced):
    upgrade = balanced.helm.upgrade(timeout=30, **values("v2"))
    balanced.settle()
    assert (upgrade.ok, balanced.serving(), balanced.generations) == (False, {"v1"}, {balanced.live})
    assert "is draining" in upgrade.log
    assert balanced.balancer.failures == []


def test_a_candidate_that_breaks_in_the_overlap_does_not_go_live(balanced):
    old, upgrade = balanced.live, begin_overlap(balanced)

    def distort(head, report):
        if head.generation != old:
            report["applications"]["app"].update(status="DEPLOY_FAILED", message="out of memory")
        return report

    balanced.ray.distort = distort
    assert not balanced.helm.finish(upgrade).ok
    assert (balanced.live, "out of memory" in upgrade.log) == (old, True)


def test_a_job_that_is_killed_in_the_overlap_gives_the_balancer_the_whole_time_again(balanced):
    upgrade = begin_overlap(balanced)
    balanced.run_for(10)
    balanced.inject(crash, command="cutover", nth=1)
    assert balanced.helm.finish(upgrade).ok
    assert upgrade.log.count("both answer for 45s") == 2
    balanced.settle()
    assert balanced.balancer.failures == []


def test_a_pod_that_is_replaced_in_the_overlap_comes_back_into_the_service(balanced):
    old, upgrade = balanced.live, begin_overlap(balanced)
    balanced.controllers.stop(next(pod for pod in balanced.pods(old) if "-cpu-" in name_of(pod)))
    balanced.run_for(5)
    assert sum(label_of(pod, GENERATION) == old for pod in endpoints(balanced.api)) == 2
    assert balanced.helm.finish(upgrade).ok


def test_a_generation_that_still_drains_gets_no_traffic_from_a_later_overlap(balanced):
    first = balanced.live
    balanced.ray.nodes.head(first).in_flight = 1
    for image in ("v2", "v3"):
        assert balanced.helm.upgrade(**values(image, keepPrevious=200, drainTimeout=900)).ok
    second = balanced.state.switched_from
    assert {label_of(pod, ROLLING_TO) for pod in balanced.pods(first)} == {second}
    seen = set()
    balanced.wire.interceptors.append(lambda call, after: seen.update(balanced.serving()))
    assert balanced.helm.rollback(2).ok
    assert seen == {"v2", "v3"}


def test_a_switch_back_overlaps_too(balanced):
    """The endpoints of the head's Service never follow, so the switch is taken back 30 s after it was made."""
    old, upgrade = balanced.live, begin_overlap(balanced)
    stuck = balanced.api.get("EndpointSlice", "demo-head")["endpoints"]
    balanced.inject(
        lambda: balanced.api.patch("EndpointSlice", "demo-head", {"endpoints": stuck}), kind="EndpointSlice"
    )
    assert not balanced.helm.finish(upgrade).ok
    assert "did not follow" in upgrade.log
    assert upgrade.log.count("both answer for 45s") == 2
    balanced.settle()
    assert (balanced.live, balanced.serving(), balanced.balancer.failures) == (old, {"v1"}, [])


class TestRolling:
    @pytest.fixture
    def fleet(self, empty):
        assert empty.helm.install(**ROLLING, **values(strategy="rolling")).ok
        empty.run_for(5)
        empty.balancer.follow(registration=15, lag=10)
        return empty

    @pytest.mark.parametrize("pace", [{}, {"maxUnavailable": 1}, {"maxSurge": 2}])
    def test_no_request_fails(self, fleet, pace):
        assert fleet.helm.upgrade(**ROLLING, **values("v2", strategy="rolling", **pace)).ok
        fleet.settle()
        assert (fleet.serving(), fleet.balancer.failures) == ({"v2"}, [])

    def test_with_no_overlap_requests_fail(self, fleet):
        assert fleet.helm.upgrade(**ROLLING, **values("v2", strategy="rolling", overlap=0)).ok
        assert fleet.balancer.failures

    def test_a_worker_that_lost_its_replica_stays_for_two_health_checks(self, fleet):
        """GKE's balancer keeps a pod that is not ready, until two checks 15 s apart have failed."""
        old, unready = fleet.live, {}

        def look(call, after):
            for pod in fleet.pods(old):
                if not holds(pod, "Ready") and not is_going(pod):
                    unready.setdefault(name_of(pod), []).append(fleet.scheduler.now)

        fleet.wire.interceptors.append(look)
        assert fleet.helm.upgrade(**ROLLING, **values("v2", strategy="rolling")).ok
        first = next(iter(unready.values()))
        assert first[-1] - first[0] > 30

    def test_walking_back_fails_no_request(self, fleet):
        veto = extension("before_switch", "raise Veto('too late')")
        assert not fleet.helm.upgrade(timeout=900, extensions=veto, **ROLLING, **values("v2", strategy="rolling")).ok
        fleet.settle()
        assert (fleet.serving(), fleet.balancer.failures) == ({"v1"}, [])

    def test_one_that_cannot_fit_the_timeout_takes_no_pod_from_live(self, fleet):
        before = {name_of(pod) for pod in fleet.pods(fleet.live)}
        upgrade = fleet.helm.upgrade(**ROLLING, **values("v2", strategy="rolling", timeout=80))
        assert "at each of the roll's 2 steps, does not fit" in upgrade.log
        assert (upgrade.ok, {name_of(pod) for pod in fleet.pods(fleet.live)}) == (False, before)


@pytest.mark.parametrize(
    ("fleet", "rollout"), [({}, {"weight": 20}), (ROLLING, {"strategy": "rolling"})], ids=["weight", "roll"]
)
def test_a_route_names_each_service_for_the_overlap_before_it_sends_there(empty, fleet, rollout):
    route = {"routers": ("httpRoute",), **fleet}
    assert empty.helm.install(**route, **values()).ok
    named, early = {"demo-serve": -100}, []

    def look(call, after):
        backends = empty.api.get("HTTPRoute", "demo-serve")["spec"]["rules"][0]["backendRefs"]
        weights, now = {each["name"]: each.get("weight", 1) for each in backends}, empty.scheduler.now
        for name in named.keys() - weights.keys():
            del named[name]
        early.extend(name for name, weight in weights.items() if now < named.setdefault(name, now) + 45 and weight)

    empty.wire.interceptors.append(look)
    assert empty.helm.upgrade(timeout=600, **route, **values("v2", timeout=500, **rollout)).ok
    assert any("v2" in split for split in empty.gateway.splits)
    assert early == []
