"""Races that tests/scenarios/search has found, each reduced to the one order that shows it."""

from tests.simulation.calls import api_error, crash
from tests.simulation.chart import VETO, serving

FREEZE = 45


def overtake(sim, values, later, **where):
    """Freezes a cutover at one call, for so long that the next takes the Lease. Returns once that one has succeeded."""
    frozen = sim.inject(sim.stall(FREEZE), command="cutover", nth=1, **where)
    first = sim.helm.upgrade(**values, wait=False)
    sim.run_until(lambda: frozen.fired)
    assert sim.helm.upgrade(**later).ok
    return first


def test_cutover_that_wakes_without_the_lease_leaves_live_alone(sim):
    in_place = {"workers": 3, "serve": serving(num_replicas=3)}
    first = overtake(sim, in_place, {}, verb="create", kind="Secret", name=sim.live, after=False)
    before = len(sim.wire.calls)
    sim.run_until(lambda: first.exit_codes[0] == 1)
    assert [call for call in sim.wire.calls[before:] if call.writes] == []


def test_selector_patch_that_arrives_late_does_not_undo_a_later_switch(sim):
    first = overtake(sim, {"image": "v2"}, {"image": "v3"}, verb="patch", name="demo-serve")
    sim.run_until(lambda: first.exit_codes[0] == 1)
    assert sim.selected() == sim.live


def test_retry_of_a_replaced_cutover_leaves_a_later_hold_alone(sim):
    overtake(sim, {"image": "v2"}, {"image": "v3", "rollout": {"weight": 0}}, verb="create", kind="Deployment")
    held = sim.selected("preview")
    sim.settle()
    assert (sim.roles[held], sim.selected("preview"), sim.state.failure) == ("candidate", held, None)


def test_what_a_frozen_cutover_creates_for_a_deleted_generation_is_swept_up(sim):
    overtake(sim, {"image": "v2"}, {"image": "v3"}, verb="create", kind="Deployment")
    sim.settle()
    assert sim.generations == {sim.live}


def test_service_made_for_a_generation_that_is_being_deleted_goes_with_it(empty):
    sim, values = empty, {"routers": ("istio",), "rollout": {"keepPrevious": 0}}
    assert sim.helm.install(**values).ok
    last = sim.inject(sim.stall(10), command="retire", verb="delete", kind="ConfigMap", name=sim.live)
    assert sim.helm.upgrade(image="v2", **values).ok
    sim.run_until(lambda: last.fired)
    assert sim.helm.upgrade(image="v2", **values).ok
    sim.settle()
    assert sim.generations == {sim.live}


def test_cutover_that_wakes_to_a_state_without_its_generation_reports_the_lost_lease(sim):
    where = {"verb": "patch", "kind": "ConfigMap", "name": sim.live}
    first = overtake(sim, {}, {"image": "v2", "rollout": {"keepPrevious": 0}}, **where)
    sim.settle()
    assert "LeaseLost" in first.log


def test_deleted_lease_counts_as_lost(sim):
    first = overtake(sim, {"image": "v2"}, {"image": "v3"}, verb="create", kind="Deployment", after=True)
    sim.api.delete("Lease", "demo-cutover")
    sim.settle()
    assert first.exit_codes[0] == 1
    assert sim.generations == {sim.live}


def test_retry_of_a_failed_recreate_waits_until_the_old_generation_serves(sim):
    sim.inject(crash, command="cutover", verb="delete", kind="Secret", nth=1)
    assert sim.helm.upgrade(image="crashing", rollout={"strategy": "recreate"}).exit_codes == [137, 3]
    assert sim.serving() == {"v1"}


def test_cutover_that_wakes_after_its_gate_reports_the_lost_lease(sim):
    first = overtake(sim, {"image": "v2"}, {"image": "v3"}, verb="create", kind="PodDisruptionBudget")
    sim.settle()
    assert "LeaseLost" in first.log


def test_order_that_takes_a_failed_change_back_is_repeated(empty):
    sim = empty
    assert sim.helm.install(serve=serving(user_config={})).ok
    head, lost = sim.ray.nodes.head(sim.live), []
    obey = sim.ray.order

    def lose_the_first(address, token, orders):
        if "serve" in orders and "error" in str(head.config) and not lost:
            return lost.append(orders)
        return obey(address, token, orders)

    sim.ray.order = lose_the_first
    assert not sim.helm.upgrade(serve=serving(user_config={"error": "no"})).ok
    assert lost
    assert sim.model()["user_config"] == {}


def test_in_place_change_that_is_cut_short_at_its_last_writes_stays_whole(sim):
    sim.jobs.backoff = 10
    sim.inject(crash, command="cutover", verb="patch", kind="ConfigMap", name=sim.live, nth=1, after=True)
    assert not sim.helm.upgrade(workers=2, serve=serving(num_replicas=2), timeout=8).ok
    sim.settle()
    assert (len(sim.pods(sim.live)) - 1, sim.model()["num_replicas"]) == (2, 2)


def test_in_place_change_that_cannot_be_noted_in_the_state_stays_whole(sim):
    def refuse_the_state():
        sim.inject(api_error(403), verb="update", name="demo-state", nth=1)

    sim.inject(refuse_the_state, verb="patch", kind="ConfigMap", name=sim.live, nth=1)
    assert sim.helm.upgrade(workers=2, serve=serving(num_replicas=2)).ok
    assert not sim.helm.upgrade(image="missing").ok
    assert (len(sim.pods(sim.live)) - 1, sim.model()["num_replicas"]) == (2, 2)


def test_switch_that_cannot_be_taken_back_is_finished(sim):
    sim.inject(api_error(500), verb="patch", name="demo-serve", nth=1)
    sim.inject(api_error(403), verb="patch", name="demo-head", nth=2)
    assert sim.helm.upgrade(image="v2").exit_codes == [1, 0]
    assert sim.serving() == {"v2"}


def test_retry_does_not_switch_back_to_a_generation_that_is_being_deleted(empty):
    sim, values = empty, {"routers": ("httpRoute",), "rollout": {"strategy": "recreate"}}

    def crash_and_refuse_the_route():
        sim.inject(api_error(403), verb="update", kind="HTTPRoute", nth=1)
        crash()

    assert sim.helm.install(**values).ok
    sim.inject(
        crash_and_refuse_the_route, verb="create", name=f"{sim.live}-retire-1", kind="ConfigMap", nth=1, after=True
    )
    assert sim.helm.upgrade(image="v2", **values).ok
    sim.settle()
    assert sim.serving() == {"v2"}


def test_cutover_does_not_switch_in_the_seconds_after_losing_the_lease(sim):
    def steal():
        sim.api.create({"kind": "Pod", "metadata": {"name": "other"}, "status": {"phase": "Running"}})
        sim.api.patch("Lease", "demo-cutover", {"spec": {"holderIdentity": "other"}})

    old = sim.live
    sim.inject(steal, verb="create", kind="Deployment", nth=1)
    sim.helm.upgrade(image="v2", wait=False)
    sim.run_for(10)
    assert sim.live == sim.selected() == old


def test_preview_is_not_given_back_to_a_kept_candidate_that_has_retired_meanwhile(sim):
    assert not sim.helm.upgrade(image="v2", extensions=VETO, rollout={"keepFailed": 4}).ok
    sim.inject(sim.stall(20), command="rollback", verb="list", kind="Service", nth=1)
    assert sim.helm.rollback(1).ok
    assert sim.selected("preview") == sim.live


def test_create_that_arrives_just_before_a_retirement_ends_is_deleted_too(sim):
    old = sim.api.get("Deployment", f"{sim.live}-cpu")
    sim.inject(lambda: sim.api.create(old), command="retire", verb="update", name="demo-state", nth=2)
    assert sim.helm.upgrade(image="v2").ok
    sim.settle()
    assert sim.generations == {sim.live}


def test_unwanted_retry_tidies_up_in_spite_of_a_conflict_on_the_free_lease(sim):
    sim.jobs.backoff = 6
    crashed = sim.inject(crash, command="cutover", verb="create", kind="Deployment", nth=2, after=True)
    action = sim.helm.upgrade(image="v2", timeout=4, wait=False)
    sim.run_until(lambda: crashed.fired)
    sim.inject(api_error(409), verb="update", kind="Lease", nth=1)
    assert not sim.helm.finish(action).ok
    sim.settle()
    assert sim.generations == set(sim.roles) == {sim.live}


def test_failure_starts_what_an_interrupted_recreate_had_stopped(sim):
    sim.jobs.backoff = 100
    crashed = sim.inject(crash, command="cutover", verb="create", kind="Deployment", nth=1)
    sim.helm.upgrade(image="v2", rollout={"strategy": "recreate"}, wait=False)
    sim.run_until(lambda: crashed.fired)
    sim.inject(api_error(403), verb="patch", name=f"{sim.live}-head", nth=1)
    assert "serves again" in sim.helm.upgrade(image="v3").log
    sim.run_for(1)
    assert sim.serving() == {"v1"}


def test_rollback_does_not_pass_while_a_canary_that_it_should_drop_has_traffic(empty):
    assert empty.helm.install(routers=("istio",)).ok
    assert empty.helm.upgrade(image="v2", routers=("istio",), rollout={"weight": 20}).ok
    dropping = empty.inject(
        lambda: empty.inject(api_error(403), kind="VirtualService", verb="update"),
        verb="update",
        name="demo-state",
        nth=1,
    )
    assert not empty.helm.rollback(1).ok
    assert dropping.fired


def test_idle_rollback_that_meets_a_refusal_still_drops_a_candidate(sim):
    assert sim.helm.upgrade(image="v2", rollout={"weight": 0}).ok
    sim.api.patch("Service", "demo-preview", {"spec": {"selector": None}})
    sim.inject(api_error(403), verb="patch", name="demo-preview", nth=1)
    assert "nothing to roll back" in sim.helm.rollback(1).log
    sim.settle()
    assert sim.generations == {sim.live}
