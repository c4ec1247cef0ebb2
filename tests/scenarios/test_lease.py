"""A cutover works only while it holds the Lease, Helm still wants it, and its time has not run out."""

import pytest

from tests.scenarios.generations import assert_only, await_candidate
from tests.simulation.calls import crash
from tests.simulation.chart import serving


def hold_lease(sim, phase):
    sim.api.create({"kind": "Pod", "metadata": {"name": "other"}, "status": {"phase": phase}})
    sim.api.patch("Lease", "demo-cutover", {"spec": {"holderIdentity": "other"}})


@pytest.mark.parametrize(("phase", "least", "most"), [("Running", 30, 36), ("Failed", 0, 6)])
def test_lease_is_taken_from_a_holder_that_is_silent_or_has_ended(sim, phase, least, most):
    hold_lease(sim, phase)
    upgrade = sim.helm.upgrade(image="v2")
    assert upgrade.ok
    assert least < upgrade.seconds < most


def test_cutover_waits_while_the_lease_is_renewed(sim):
    hold_lease(sim, "Running")
    upgrade = sim.helm.upgrade(image="v2", wait=False)
    for renewal in range(4):
        sim.run_for(10)
        sim.api.patch("Lease", "demo-cutover", {"spec": {"renewTime": str(renewal)}})
    assert sim.generations == {sim.live}
    sim.api.patch("Lease", "demo-cutover", {"spec": {"holderIdentity": None}})
    assert sim.helm.finish(upgrade).ok


def test_cutover_that_lost_the_lease_writes_nothing_more(sim):
    upgrade = sim.helm.upgrade(serve=serving("slow:app"), wait=False)
    await_candidate(sim)
    hold_lease(sim, "Running")
    before = len(sim.wire.calls)
    sim.run_for(25)
    assert upgrade.exit_codes[0] == 1
    assert [call for call in sim.wire.calls[before:] if call.writes] == []


def test_later_action_replaces_a_running_cutover(sim):
    first = sim.helm.upgrade(image="v2", serve=serving("slow:app"), wait=False)
    await_candidate(sim)
    assert sim.helm.upgrade(image="v3").ok
    assert "a later Helm action" in first.log
    assert not first.ok
    assert len(sim.templates) == 4
    assert_only(sim, "v3")


def test_cutover_never_switches_after_helm_has_given_up(sim):
    upgrade = sim.helm.upgrade(image="v2", serve=serving("slow:app"), timeout=5)
    assert_only(sim, "v1")
    assert "Helm stopped waiting" in upgrade.log


def test_deadline_runs_from_the_creation_of_the_job(sim):
    sim.jobs.backoff = 15
    sim.inject(crash, command="cutover", nth=1)
    upgrade = sim.helm.upgrade(serve=serving("slow:app"), rollout={"timeout": 25})
    assert upgrade.exit_codes == [137, 3]
    assert upgrade.seconds < 28


def test_a_cutover_that_lost_its_lease_while_it_made_a_retire_job_writes_no_more(sim):
    since = []

    def freeze():
        sim.scheduler.sleep(45)
        sim.api.patch("Lease", "demo-cutover", {"spec": {"holderIdentity": "thief"}})
        since.append(len(sim.wire.calls))

    sim.inject(freeze, nth=1, command="cutover", verb="create", name=f"{sim.live}-retire-1")
    assert sim.helm.upgrade(image="v2").ok
    frozen = next(call.pod for call in sim.wire.calls if call.name.endswith("-retire-1") and call.writes)
    later = [call for call in sim.wire.calls[since[0] :] if call.writes and call.pod == frozen]
    assert [call for call in later if "retire" in call.name and call.kind != "Event"] == []
