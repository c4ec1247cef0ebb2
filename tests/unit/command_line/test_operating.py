"""`rayshift status`, `logs` and `repair`, on the simulation."""

import json

import pytest

from rayshift.commands import status
from rayshift.release import job_logs
from rayshift.release.lookup import find_release
from rayshift.release.overview import overview
from rayshift.release.repairing import POD_KEY, repair
from rayshift_hooks.conventions import JOB, name_of
from rayshift_hooks.errors import Unwanted
from rayshift_postrender.errors import InputError
from tests.chart.rendering import Helm
from tests.lab import tools
from tests.simulation import chart
from tests.unit.command_line import laptop
from tests.unit.command_line.laptop import mend


def look(sim):
    return overview(laptop.release(sim))


def delete_jobs(sim, kind):
    for job in sim.api.all("Job", f"{JOB}={kind}"):
        sim.api.delete("Job", name_of(job))


def test_an_unknown_release_is_told_which_there_are(sim):
    with pytest.raises(InputError, match=r"no rayshift release named demi \(it has demo\)"):
        find_release(laptop.access(sim), "demi")


def test_a_well_release_has_no_problem(sim):
    found = look(sim)
    assert (found.phase, found.problems) == ("steady", [])
    assert f"{sim.live} live 100% 2/2 0 app RUNNING 1/1" in " ".join(" ".join(status.lines(found)).split())


def test_a_hold_shows_its_weight(empty):
    assert empty.helm.install(routers=("istio",)).ok
    assert empty.helm.upgrade(image="v2", routers=("istio",), rollout={"weight": 20}).ok
    found = look(empty)
    assert (found.phase, found.problems) == ("held", [])
    assert [(each.held, each.traffic) for each in found.generations] == [(True, 20), (False, 80)]


@pytest.mark.parametrize("strategy", ["blueGreen", "rolling", "recreate"])
def test_a_rollout_is_shown_as_it_goes_and_is_no_problem(empty, strategy):
    empty.controllers.gpus = 6
    assert empty.helm.install(**laptop.fleet()).ok
    upgrade, seen = empty.helm.upgrade(wait=False, image="v2", **laptop.fleet(strategy=strategy)), []
    while upgrade.ok is None:
        empty.run_for(0.5)
        seen.append(look(empty))
    assert upgrade.ok
    assert [each.problems for each in seen if each.problems] == []
    assert any(each.phase == "cutover" and each.progress.startswith("start ") for each in seen)
    assert any(view.rolled for each in seen for view in each.generations) == (strategy == "rolling")


def test_a_failure_is_a_problem_until_it_is_rolled_back(sim):
    assert not sim.helm.upgrade(image="crashing").ok
    assert "did not go live" in look(sim).problems[0]
    assert look(sim).failure["message"] in job_logs.kept_evidence(laptop.release(sim))
    assert sim.helm.rollback(1).ok
    assert (look(sim).problems, look(sim).failure["revision"]) == ([], "2")


def test_watch_prints_only_changes_and_ends_with_the_release(sim, capsys):
    def later():
        sim.scheduler.sleep(10)
        sim.helm.uninstall()

    sim.scheduler.spawn("user", "user", later)
    with pytest.raises(Unwanted, match="uninstalled"):
        status.watch(laptop.release(sim), look(sim), as_json=True)
    assert [json.loads(line)["phase"] for line in capsys.readouterr().out.splitlines()] == ["steady"]


def test_logs_follow_a_cutover_to_its_end(sim):
    upgrade, release = sim.helm.upgrade(wait=False, image="v2"), laptop.release(sim)
    sim.run_until(lambda: len(job_logs.cutovers(release)) == 2)
    assert [line for _, line in job_logs.follow(release, job_logs.last_cutover(release))] == sim.helm.finish(
        upgrade
    ).lines


def test_logs_say_when_there_are_none(sim):
    delete_jobs(sim, "cutover")
    with pytest.raises(InputError, match="they stay for a day"):
        job_logs.last_cutover(laptop.release(sim))
    with pytest.raises(InputError, match="no evidence"):
        job_logs.kept_evidence(laptop.release(sim))


@pytest.mark.parametrize(
    ("harm", "change"),
    [
        (lambda sim: sim.api.delete("ConfigMap", "demo-state"), "created the ConfigMap demo-state"),
        (lambda sim: sim.api.delete("Deployment", f"{sim.live}-cpu"), "created the Deployment"),
        (lambda sim: sim.api.patch("Service", "demo-serve", {"spec": {"selector": None}}), "restored the selector"),
        (lambda sim: sim.api.patch("Secret", sim.live, {"metadata": {"ownerReferences": None}}), "restored the owner"),
        (lambda sim: sim.api.patch("Deployment", f"{sim.live}-cpu", {"spec": {"replicas": 0}}), "restored 1 replica"),
    ],
)
def test_status_finds_what_repair_mends(sim, harm, change):
    live = sim.live
    delete_jobs(sim, "cutover")
    harm(sim)
    sim.run_for(3)
    assert look(sim).problems
    outcome = mend(sim)
    assert outcome.error is None
    assert any(each.startswith(change) for each in outcome.changes), outcome
    sim.run_for(15)
    assert (look(sim).problems, sim.live, mend(sim).changes) == ([], live, [])


def test_repair_starts_a_retire_job_that_is_missing(sim):
    assert sim.helm.upgrade(image="v2").ok
    delete_jobs(sim, "retire")
    assert "no retire Job" in look(sim).problems[0]
    assert any("created the Job" in each for each in mend(sim).changes)
    sim.settle()
    assert sim.generations == {sim.live}


def test_repair_rolls_out_nothing_of_a_failed_revision(sim):
    live, failed = sim.live, {"image": "crashing", "workers": 3}
    assert not sim.helm.upgrade(**failed).ok
    for item in chart.manifest(chart.Values(**failed)):  # as server-side apply leaves them
        if sim.api.get(item["kind"], name_of(item)) is None:
            sim.api.create(item)
    sim.api.delete("Deployment", f"{live}-cpu")
    assert mend(sim).changes == [f"created the Deployment {live}-cpu"]
    sim.run_for(15)
    assert (sim.generations, sim.serving(), len(sim.pods(live))) == ({live}, {"v1"}, 2)
    assert sim.state.failure


def test_repair_waits_for_a_cutover(sim):
    upgrade = sim.helm.upgrade(wait=False, image="v2")
    sim.run_until(lambda: len(sim.roles) == 2)
    outcome = mend(sim)
    assert "wait    for the cutover" in sim.jobs.logs[outcome.job][0]
    assert (outcome.error, outcome.changes, sim.helm.finish(upgrade).ok) == (None, [], True)


def test_repair_keeps_a_hold(sim):
    assert sim.helm.upgrade(image="v2", rollout={"weight": 0}).ok
    assert (mend(sim).changes, look(sim).phase) == ([], "held")


def test_repair_starts_no_first_generation(empty):
    assert not empty.helm.install(image="crashing").ok
    assert "no generation is live" in mend(empty).error
    assert empty.generations == set()


def test_repair_refuses_an_older_chart(sim):
    with pytest.raises(InputError, match="too old"):
        repair(laptop.release(sim), print)
    assert sim.api.all("Job", f"{JOB}=repair") == []


def test_the_chart_keeps_the_pod_of_a_repair():
    item = Helm(tools.path("helm3")).render({}).get("ConfigMap", "-hooks")
    assert json.loads(item["data"][POD_KEY])["spec"]["serviceAccountName"] == name_of(item)


def test_a_bake_shows_both_versions_side_by_side(sim):
    sim.gateway.busy, sim.gateway.seconds["v2"], old = True, 0.2, sim.live
    sim.helm.upgrade(wait=False, image="v2", rollout={"bake": 20})
    sim.run_for(10)
    found = look(sim)
    assert (found.rollout_phase, found.problems) == ("bake", [])
    assert [each.traffic for each in found.generations] == [100, 0]
    rows = [line.split() for line in status.lines(found) if line.startswith("app (http)")]
    assert [(row[2], row[-2]) for row in rows] == [(sim.selected(), "215"), (old, "108")]


def test_status_says_who_judges_a_hold_and_why_it_lost_its_traffic(empty):
    assert empty.helm.install(routers=("istio",)).ok
    assert empty.helm.upgrade(image="v2", routers=("istio",), rollout={"weight": 20}).ok
    assert look(empty).hold_watched_by == "job"
    delete_jobs(empty, "hold")
    assert "nothing judges the candidate" in "".join(status.lines(look(empty)))
    assert empty.helm.upgrade(image="v2", routers=("istio",), rollout={"weight": 20}).ok
    empty.gateway.busy, empty.gateway.error_rates["v2"] = True, 1
    empty.run_for(10)
    assert "above rollout.maxErrorRate" in look(empty).problems[0]
