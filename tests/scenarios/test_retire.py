"""An old generation goes only when nothing is in flight, or when its time is up."""

import itertools

import pytest

from tests.simulation.calls import crash
from tests.simulation.system import Simulation


def replace_live(sim, **rollout):
    """Returns the old generation's head."""
    head = sim.ray.nodes.head(sim.live)
    assert sim.helm.upgrade(image="v2", rollout={"keepPrevious": 0, **rollout}).ok
    return head


def is_whole(sim, head):
    return len(sim.ray.nodes.of(head.generation)) == 2


def test_standby_stays_for_keep_previous(sim):
    head = replace_live(sim, keepPrevious=20)
    sim.run_for(18)
    assert sim.roles[head.generation] == "standby"
    sim.run_for(12)
    assert sim.generations == set(sim.roles) == {sim.live}


@pytest.mark.parametrize(
    ("field", "busy", "idle"),
    [
        ("in_flight", 1, 0),
        ("connections", 1, 0),
        ("sessions", 1, 0),
        ("jobs", ["RUNNING"], ["SUCCEEDED"]),
        ("jobs", ["PENDING"], ["FAILED"]),
        ("silent", True, False),
        ("dashboard_down", True, False),
    ],
)
def test_drain_waits_for_work_and_for_what_it_cannot_see(sim, field, busy, idle):
    head = replace_live(sim)
    setattr(head, field, busy)
    sim.run_for(15)
    assert is_whole(sim, head)
    setattr(head, field, idle)
    sim.run_until(lambda: sim.generations == {sim.live}, limit=10)


def test_drain_waits_for_short_requests_until_its_timeout(sim):
    head = replace_live(sim)
    for second in range(36):
        assert is_whole(sim, head) or second > 25
        head.requests += 1
        sim.run_for(1)
    assert sim.generations == {sim.live}


@pytest.mark.parametrize(("choice", "kept"), [("delete", False), ("keep", True)])
def test_drain_timeout_deletes_or_keeps(sim, choice, kept):
    head = replace_live(sim, drainTimeout=10, onDrainTimeout=choice)
    head.in_flight = 1
    sim.run_for(20)
    assert (head.generation in sim.generations) == kept
    assert sum("after rollout.drainTimeout" in event["message"] for event in sim.api.all("Event")) == 1
    head.in_flight = 0
    sim.settle()
    assert sim.generations == {sim.live}


def test_pod_that_missed_the_order_to_shed_is_told_again(sim):
    sim.ray.nodes.head(sim.live).silent = True
    head = replace_live(sim)
    assert not head.shedding
    head.silent = False
    sim.run_for(3)
    assert head.shedding


def test_head_goes_after_the_workers_have(sim):
    old, left = sim.live, []
    sim.inject(
        lambda: left.extend(node.group for node in sim.ray.nodes.of(old)),
        verb="delete",
        kind="Deployment",
        name=f"{old}-head",
    )
    replace_live(sim)
    sim.settle()
    assert left == ["head"]


def test_generation_that_a_service_selects_is_not_retired(sim):
    head = replace_live(sim, keepPrevious=3)
    sim.api.patch("Service", "demo-serve", {"spec": {"selector": {"rayshift/generation": head.generation}}})
    sim.run_for(20)
    assert is_whole(sim, head)


def test_retirement_interrupted_at_any_write_leaves_nothing():
    for nth in itertools.count(1):
        with Simulation() as sim:
            assert sim.helm.install().ok
            fault = sim.inject(crash, command="retire", writes=True, nth=nth, after=True)
            replace_live(sim)
            sim.settle()
            assert sim.generations == set(sim.roles) == {sim.live}
        if not fault.fired:
            break


def test_a_pod_on_a_lost_node_does_not_hold_up_the_retirement(sim):
    head = replace_live(sim, onDrainTimeout="keep")
    pod = next(pod for pod in sim.pods(head.generation) if pod["status"]["podIP"] != head.address)
    sim.controllers.lose(pod)
    sim.run_until(lambda: list(sim.roles) == [sim.live], limit=25)
