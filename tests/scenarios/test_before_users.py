"""Mirror steps, the preview header, and the watch over a held candidate."""

import pytest

from tests.simulation.calls import crash

MIRROR = {"steps": [{"mirror": 50, "pause": 5}]}
ISTIO = ("istio",)
either_router = pytest.mark.parametrize("routers", [ISTIO, ("httpRoute",)], ids=str)


def start(sim, routers=ISTIO, **values):
    assert sim.helm.install(routers=routers, **values).ok
    sim.gateway.busy = True
    return lambda wait=True, **rollout: sim.helm.upgrade(wait, image="v2", routers=routers, rollout=rollout, **values)


@either_router
def test_a_bad_version_fails_on_copies_and_no_user_meets_it(empty, routers):
    empty.gateway.error_rates["v2"] = 1
    action = start(empty, routers)(**MIRROR)
    assert "side effects happen twice" in action.log
    assert "with 50% mirrored, " in action.log
    assert not action.ok
    assert [each for each in empty.gateway.splits if "v2" in each] == []
    assert empty.gateway.mirrors() == {}


@either_router
def test_the_copies_end_with_their_step_and_are_not_made_again(empty, routers):
    upgrade = start(empty, routers)
    assert "50% mirrored for 5s: 0 errors in 250 requests" in upgrade(**MIRROR, weight=0).log
    assert empty.gateway.mirrors() == {}
    promotion = upgrade(**MIRROR)
    assert (promotion.ok, "mirrored" in promotion.log) == (True, False)


@pytest.mark.parametrize(("can_mirror", "cause"), [(False, "cannot mirror requests"), (None, "no gateway has said")])
def test_a_gateway_that_cannot_mirror_is_found_before_any_pod_starts(empty, can_mirror, cause):
    empty.gateway.can_mirror = can_mirror
    action = start(empty, ("httpRoute",))(**MIRROR)
    assert (action.ok, cause in action.log, " start " in action.log) == (False, True, False)
    assert empty.api.get("HTTPRoute", "demo-serve-probe") is None


@either_router
def test_the_preview_header_has_a_rule_while_there_is_a_candidate(empty, routers):
    upgrade = start(empty, routers)
    assert upgrade(weight=0, previewHeader="X-Preview: yes").ok
    assert (empty.gateway.images(rule=0), empty.gateway.images()) == ({"v2": 100}, {"v1": 100})
    assert upgrade(previewHeader="X-Preview: yes").ok
    clones = [empty.api.get("VirtualService", "demo-serve-routes"), empty.api.get("HTTPRoute", "demo-serve")]
    assert "x-preview" not in str(clones)


def test_a_hold_that_turns_bad_after_good_minutes_loses_its_traffic_and_keeps_the_verdict(empty):
    upgrade = start(empty)
    assert upgrade(weight=20).ok
    live = empty.live
    empty.run_for(600)
    assert empty.gateway.images() == {"v1": 80, "v2": 20}
    empty.gateway.error_rates["v2"] = 0.3
    empty.run_for(10)
    assert (empty.gateway.images(), empty.live) == ({"v1": 100}, live)
    assert any("held at 20%" in each["message"] for each in empty.api.all("Event") if each["type"] == "Warning")
    again = upgrade(weight=20)
    assert (again.ok, "above rollout.maxErrorRate" in again.log) == (False, True)
    assert empty.gateway.splits[-1] == {"v1": 100}


def test_a_hold_whose_pods_are_gone_loses_its_traffic(empty):
    assert start(empty)(weight=20).ok
    empty.controllers.updates_endpoints = False
    empty.api.patch("EndpointSlice", f"{empty.selected('preview')}-serve", {"endpoints": []})
    empty.run_for(20)
    assert empty.gateway.images() == {"v1": 100}


def test_the_holds_job_may_die_between_its_verdict_and_the_routes(empty):
    assert start(empty)(weight=20).ok
    fault = empty.inject(crash, nth=1, after=True, command="hold", verb="update", name="demo-state")
    empty.gateway.error_rates["v2"] = 1
    empty.run_for(10)
    assert (fault.fired, empty.gateway.images()) == (1, {"v1": 100})


@pytest.mark.parametrize(("watch", "share"), [(False, 20), (True, 0)])
def test_after_an_hour_only_the_watcher_judges_a_hold(empty, monkeypatch, watch, share):
    monkeypatch.setattr("rayshift_hooks.entry.hold_job._SECONDS", 20)
    assert start(empty, watch=watch)(weight=20).ok
    empty.run_for(30)
    empty.gateway.error_rates["v2"] = 1
    empty.run_for(10)
    assert empty.gateway.images().get("v2", 0) == share
