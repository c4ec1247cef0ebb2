"""What the hooks write for Istio and Gateway API. The simulation's gateway checks every write for a broken route."""

import pytest

from rayshift_hooks.conventions import GENERATION, HELM_RELEASE, ROUTE, name_of
from tests.simulation import chart
from tests.simulation.calls import api_error

BOTH = ("istio", "httpRoute")
ROUTE_KINDS = ("VirtualService", "DestinationRule", "HTTPRoute")


@pytest.fixture
def mesh(empty):
    assert empty.helm.install(routers=BOTH).ok
    return empty


def hold(sim, **values):
    assert sim.helm.upgrade(image="v2", rollout={"weight": 20}, **{"routers": BOTH, **values}).ok
    return sim.state.with_role("candidate")[0].name


def names(sim):
    return {(kind, name_of(item)) for kind in ROUTE_KINDS for item in sim.api.all(kind)}


@pytest.mark.parametrize("router", BOTH)
def test_each_router_splits_by_itself(empty, router):
    assert empty.helm.install(routers=(router,)).ok
    assert empty.gateway.images(router) == {"v1": 100}
    hold(empty, routers=(router,))
    assert empty.gateway.images(router) == {"v1": 80, "v2": 20}


@pytest.mark.parametrize("router", BOTH)
def test_a_users_other_backend_keeps_its_share(mesh, router):
    hold(mesh, legacy=50)
    assert mesh.gateway.images(router) == {"legacy": 50, "v1": 40, "v2": 10}


def test_grpc_is_split_too_and_rules_keep_their_other_fields(mesh):
    hold(mesh)
    grpc, http = mesh.api.get("VirtualService", "demo-serve-routes")["spec"]["http"]
    assert mesh.gateway.images("istio", rule=0) == {"v1": 80, "v2": 20}
    assert {each["destination"]["port"]["number"] for each in grpc["route"]} == {9000}
    assert "match" in grpc
    assert http["retries"] == {"attempts": 0}


def test_only_the_clone_of_an_http_route_has_a_parent(mesh):
    clone, template = (mesh.api.get("HTTPRoute", name)["spec"] for name in ("demo-serve", "demo-serve-template"))
    assert clone == {**template, "parentRefs": chart.PARENTS}
    assert "parentRefs" not in template


def test_the_hooks_write_nothing_of_helms_and_their_clones_are_not_templates(mesh):
    hold(mesh)
    helms = {(item["kind"], name_of(item)) for item in chart.manifest(chart.Values(routers=BOTH))}
    written = {(call.kind, call.name) for call in mesh.wire.calls if call.writes and call.kind in ROUTE_KINDS}
    assert written == names(mesh) - helms
    for kind, name in written:
        metadata = mesh.api.get(kind, name)["metadata"]
        assert ROUTE not in metadata["labels"]
        assert HELM_RELEASE not in metadata["annotations"]


def test_a_generations_service_has_the_stable_ones_ports_and_policy(mesh):
    name = f"{hold(mesh)}-serve"
    stable = mesh.api.get("DestinationRule", "demo-serve")["spec"]
    assert mesh.api.get("DestinationRule", name)["spec"] == {**stable, "host": name}
    assert mesh.api.get("Service", name)["spec"]["ports"] == mesh.api.get("Service", "demo-serve")["spec"]["ports"]


def test_no_weight_is_given_while_the_candidates_service_has_no_endpoints(mesh):
    mesh.controllers.updates_endpoints = False
    action = mesh.helm.upgrade(image="v2", routers=BOTH, rollout={"weight": 20, "timeout": 15})
    assert "has no endpoints" in action.log
    assert not any("v2" in split for split in mesh.gateway.splits)


def test_ray_client_is_never_weighted(mesh):
    hold(mesh)
    assert mesh.gateway.client() == (mesh.live, mesh.live)


def test_a_session_keeps_its_head_until_that_retires(mesh):
    old = mesh.live
    mesh.ray.nodes.head(old).sessions = 1
    assert mesh.helm.upgrade(image="v2", routers=BOTH).ok
    mesh.run_for(25)
    new = mesh.live
    assert [mesh.gateway.client(pin) for pin in (None, old, new)] == [(new, new), (old, old), (new, new)]
    mesh.ray.nodes.head(old).sessions = 0
    mesh.settle()
    assert mesh.gateway.client(old) == (new, new)
    assert not [name for _, name in names(mesh) if old in name]
    assert not mesh.api.all("Service", f"{GENERATION}={old}")


def test_sessions_on_both_heads_outlast_a_rollback(mesh):
    old = mesh.live
    assert mesh.helm.upgrade(image="v2", routers=BOTH).ok
    new, reached = mesh.live, set()
    mesh.wire.interceptors.append(lambda *_: reached.add((mesh.gateway.client(old)[0], mesh.gateway.client(new)[0])))
    assert mesh.helm.rollback(1).ok
    assert reached == {(old, new)}
    assert mesh.gateway.client() == (old, old)


def test_the_preview_goes_back_to_live_when_a_kept_candidate_retires(mesh):
    assert not mesh.helm.upgrade(image="v2", routers=BOTH, extensions=chart.VETO, rollout={"keepFailed": 10}).ok
    assert mesh.selected("preview") != mesh.live
    mesh.settle()
    assert mesh.selected("preview") == mesh.live


def test_turning_the_routers_off_removes_the_clones_without_touching_them(mesh):
    mesh.wire.calls.clear()
    assert mesh.helm.upgrade(image="v2").ok
    mesh.settle()
    assert names(mesh) == set()
    assert not [call for call in mesh.wire.calls if call.kind in ROUTE_KINDS]


def test_turning_a_router_on_starts_no_pod(sim):
    live = sim.live
    assert sim.helm.upgrade(routers=BOTH).ok
    assert (sim.gateway.shares(), sim.gateway.client()) == ({live: 100}, (live, live))


def test_a_deleted_clone_fails_helm_test_and_comes_back_with_its_weights(mesh):
    hold(mesh)
    mesh.api.delete("VirtualService", "demo-serve-routes")
    assert "demo-serve-routes" in mesh.helm.test().log
    hold(mesh)
    assert mesh.gateway.images("istio") == {"v1": 80, "v2": 20}


def test_a_conflict_on_a_clone_is_retried(mesh):
    fault = mesh.inject(api_error(409), nth=1, verb="update", kind="VirtualService")
    hold(mesh)
    assert fault.fired


def test_a_refused_route_fails_the_upgrade_and_names_it(mesh):
    mesh.inject(api_error(403), verb="update", kind="HTTPRoute")
    action = mesh.helm.upgrade(image="v2", routers=BOTH, rollout={"weight": 20})
    assert not action.ok
    assert "cannot write the HTTPRoute demo-serve" in action.log
    assert mesh.gateway.images() == {"v1": 100}
