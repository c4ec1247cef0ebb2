"""Changes that are made in the live generation, and reverted if they fail."""

import pytest

from tests.scenarios.generations import assert_only
from tests.simulation.chart import VETO, serving


def test_sizes_and_replicas_change_under_the_same_head(sim):
    head = sim.ray.nodes.head(sim.live)
    assert sim.helm.upgrade(workers=3, serve=serving(num_replicas=4)).ok
    assert sim.ray.nodes.head(sim.live) is head
    assert (len(sim.pods(sim.live)), sim.model()["num_replicas"]) == (4, 4)


@pytest.mark.parametrize(("version", "in_place"), [("2.59.0", False), ("2.60.0", True)])
def test_an_option_comes_or_goes_in_place_only_if_ray_can_take_it_back(empty, version, in_place):
    sim, stayed = empty, []
    sim.ray.version = version
    assert sim.helm.install(serve=serving(num_replicas=2)).ok
    for options in ({"num_replicas": 3}, {}, {"num_replicas": 2}):
        before = sim.live
        assert sim.helm.upgrade(serve=serving(**options)).ok
        stayed.append(sim.live == before)
    assert stayed == [True, in_place, in_place]


def test_restarted_head_remembers_an_in_place_change(sim):
    assert sim.helm.upgrade(serve=serving(num_replicas=4)).ok
    for pod in sim.pods(sim.live):
        sim.controllers.stop(pod)
    sim.run_for(3)
    assert sim.model()["num_replicas"] == 4


@pytest.mark.parametrize(
    "values",
    [
        {"serve": serving(user_config={"error": "no"})},
        {"serve": serving(num_replicas=2, user_config={}), "extensions": VETO},
    ],
)
def test_failed_in_place_change_is_undone(empty, values):
    sim = empty
    assert sim.helm.install(serve=serving(user_config={})).ok
    failed = sim.helm.upgrade(workers=3, **values)
    assert not failed.ok
    assert "in place" in failed.log
    assert_only(sim, "v1")
    assert (len(sim.pods(sim.live)), sim.model()) == (2, {"name": "Model", "user_config": {}})
