"""Users' work is never ended without warning: their Ray jobs, and their replicas' shutdown code."""

import pytest

from rayshift.release.overview import overview
from tests.unit.command_line import laptop

TAKES_PODS = pytest.mark.parametrize("strategy", ["rolling", "recreate"])


@pytest.fixture
def head(empty):
    assert empty.helm.install(**laptop.fleet()).ok
    found = empty.ray.nodes.head(empty.live)
    found.jobs = ["SUCCEEDED", "RUNNING"]
    return found


def workers(sim, head):
    return sum(not node.draining for node in sim.ray.nodes.of(head.generation)) - 1


@TAKES_PODS
def test_live_keeps_its_pods_until_its_job_ends(empty, head, strategy):
    upgrade = empty.helm.upgrade(False, image="v2", **laptop.fleet(strategy=strategy, timeout=120, drainTimeout=900))
    empty.run_for(30)
    assert (workers(empty, head), "runs 1 Ray job (job-1)" in upgrade.log) == (3, True)
    head.jobs = []
    assert (empty.helm.finish(upgrade).ok, empty.serving()) == (True, {"v2"})


@TAKES_PODS
@pytest.mark.parametrize("drain", [{"drainTimeout": 900}, {"drainTimeout": 1, "onDrainTimeout": "keep"}])
def test_a_job_that_goes_on_is_named_in_a_refusal(empty, head, strategy, drain):
    upgrade = empty.helm.upgrade(image="v2", **laptop.fleet(strategy=strategy, **drain))
    assert (upgrade.ok, workers(empty, head), empty.serving()) == (False, 3, {"v1"})
    assert "runs 1 Ray job (job-1), and this strategy would take" in upgrade.log


@TAKES_PODS
def test_a_job_is_cut_after_the_drain_timeout_with_a_warning(empty, head, strategy):
    upgrade = empty.helm.upgrade(image="v2", **laptop.fleet(strategy=strategy, drainTimeout=0))
    assert (upgrade.ok, "runs 1 Ray job (job-1). Taking its pods anyway" in upgrade.log) == (True, True)


def test_a_job_that_begins_during_a_roll_keeps_the_pods_that_are_left(empty, head):
    head.jobs = []
    upgrade = empty.helm.upgrade(False, image="v2", **laptop.fleet(strategy="rolling", drainTimeout=900))
    empty.run_until(lambda: workers(empty, head) == 2)
    head.jobs, fewest = ["RUNNING"], []
    empty.wire.interceptors.append(lambda call, after: fewest.append(workers(empty, head)))
    assert (empty.helm.finish(upgrade).ok, min(fewest), empty.serving()) == (False, 2, {"v1"})


def test_plan_and_status_list_the_jobs(empty, head):
    assert overview(laptop.release(empty)).generations[0].jobs == ["job-1"]
    notes = laptop.plan(empty, image="v2", **laptop.fleet(strategy="rolling")).notes
    assert "live runs 1 Ray job (job-1), and this upgrade waits for them" in notes


@pytest.mark.parametrize("strategy", ["blueGreen", "rolling", "recreate"])
def test_serve_stops_the_replicas_before_their_pods_go(empty, head, strategy):
    head.jobs, cut, nodes = [], [], empty.ray.nodes.of(head.generation)
    empty.wire.interceptors.append(lambda call, after: cut.extend(n for n in nodes if n.draining and n.has_replica))
    assert empty.helm.upgrade(image="v2", **laptop.fleet(strategy=strategy)).ok
    empty.settle()
    assert (head.has_shut_down, cut, empty.generations) == (True, [], {empty.live})


@pytest.mark.parametrize("strategy", ["blueGreen", "rolling", "recreate"])
def test_the_records_of_jobs_follow_the_head_service(empty, head, strategy):
    head.jobs = ["SUCCEEDED"]
    for image in ("v2", "v3"):
        assert empty.helm.upgrade(image=image, **laptop.fleet(strategy=strategy, keepPrevious=0)).ok
        empty.run_for(60)
    assert [each["record"]["submission_id"] for each in empty.ray.nodes.head(empty.live).job_copies] == ["job-0"]
