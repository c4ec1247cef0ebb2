"""rollout.swapApplications: what is swapped, what is not, and what stays behind."""

import pytest

from rayshift_hooks.conventions import JOB
from rayshift_hooks.plan import swap
from rayshift_node.contract import SPARES_KEY
from tests.simulation import twins
from tests.simulation.calls import api_error, crash
from tests.simulation.chart import RELEASE, VETO, extension, serving
from tests.simulation.ray import REPLICA_MEMORY

LISTED = {"swapApplications": ["app"]}
ONE_GPU = {"ray_actor_options": {"num_gpus": 1}}
ON_GPUS = {"serve": serving(num_replicas=2, **ONE_GPU), "workers": 2, "gpus": True}
SECOND = {"name": "second", "import_path": "second:app", "route_prefix": "/second", "deployments": []}


def with_second(**changes):
    return {"applications": [*serving()["applications"], {**SECOND, **changes}]}


@pytest.fixture
def listed(empty):
    assert empty.helm.install(pace=LISTED).ok
    return empty


def upgrade(sim, code, **values):
    return sim.helm.upgrade(**{"pace": LISTED, "code": code, **values})


def swapped(sim, code, **values):
    action = upgrade(sim, code, **values)
    assert (action.ok, " swap (" in action.log) == (True, True), action.log
    return action


def head(sim):
    return sim.ray.nodes.head(sim.live)


def running(sim):
    return list(twins.running(head(sim).config))


def test_the_old_version_stands_by_and_then_goes(listed):
    pods = listed.pods(listed.live)
    swapped(listed, "c2")
    assert (listed.ray.serve.code(listed.live), running(listed)) == ("c2", ["app~twin-1", "app"])
    listed.settle()
    assert (running(listed), listed.pods(listed.live), listed.state.live.surplus) == (["app~twin-1"], pods, None)
    assert listed.helm.test().ok
    assert "no change" in upgrade(listed, "c2").log


def test_a_rollback_takes_the_standby_or_else_starts_the_old_code_again(listed):
    swapped(listed, "c2")
    assert "app is there already" in listed.helm.rollback(1).log
    assert (listed.ray.serve.code(listed.live), running(listed)) == ("c1", ["app", "app~twin-1"])
    listed.settle()
    assert "app starts as a twin" in listed.helm.rollback(2).log
    assert listed.ray.serve.code(listed.live) == "c2"


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ({}, {"image": "v2"}, "the pods of the head change"),
        ({}, {"worker_image": "v2"}, "the pods of group cpu change"),
        ({}, {"rollout": {"restartToken": "x"}}, "rollout.restartToken changes"),
        ({"password": "a"}, {"password": "b"}, "Secret demo-password changes"),
        ({}, {"serve": {**serving(), "logging_config": {"encoding": "JSON"}}}, "changes outside its applications"),
        ({}, {"serve": with_second()}, "application second is not in rollout.swapApplications"),
        ({"files": {"a.txt": "1"}}, {"files": {"a.txt": "2"}}, "a.txt in files changes, and belongs to no application"),
        ({"serve": with_second(import_path="main:other")}, {}, "application second is not in"),
        ({"files": {"util.py": "import os, main"}}, {}, "util.py imports main, and would keep the old one"),
        ({"files": {"util.py": "open('/rayshift/files/main.py')"}}, {}, "util.py names the folder"),
        ({"files": {"util.py": "serve.get_app_handle('app')"}}, {}, "util.py calls application app by its name"),
        ({"serve": with_second(args={"model": "main:Model"})}, {}, "name main outside its application"),
        ({"files": {"paths.yaml": "model: /rayshift/files/main.py"}}, {}, "paths.yaml names the folder"),
        ({}, {"code": "env = {'PYTHONPATH': '.'}"}, "sets PYTHONPATH"),
        ({}, {"rollout": {"weight": 0}}, "share traffic between two generations"),
        (
            {"serve": {"applications": [{**SECOND, "name": "app", "import_path": "main:app"}]}},
            {"groups": 0},
            "the head",
        ),
    ],
)
def test_any_doubt_takes_a_new_generation_and_says_why(empty, before, after, why):
    assert empty.helm.install(pace=LISTED, **before).ok
    action = empty.helm.upgrade(**{"pace": LISTED, "code": "c2", **before, **after})
    (plan,) = (line for line in action.lines if " plan " in line)
    assert (action.ok, "new generation" in plan, why in plan.partition("no swap, as ")[2]) == (True, True, True), plan


def test_an_old_ray_and_a_silent_head_take_a_new_generation(listed):
    head(listed).dashboard_down = True
    assert "no swap, as live's head is not ready, or does not answer" in upgrade(listed, "c2").log
    listed.ray.version = "2.39.0"
    assert "no swap, as twins do not work with the proxy of Ray 2.39.0" in upgrade(listed, "c3").log


def test_haproxy_and_replicas_of_several_hosts_take_a_new_generation(listed):
    listed.ray.direct_ingress = True
    assert "no swap, as with HAProxy or direct ingress" in upgrade(listed, "c2").log
    listed.ray.direct_ingress = False
    assert upgrade(listed, "c2", hosts=2).ok
    assert "no swap, as group cpu has several hosts to a replica" in upgrade(listed, "c3", hosts=2).log


@pytest.mark.parametrize(("limit", "why"), [("MOST_TWINS", "has had 1 twins"), ("LARGEST_CONFIG", "packed files")])
def test_a_generation_has_room_for_only_so_many_twins(listed, monkeypatch, limit, why):
    swapped(listed, "c2")
    monkeypatch.setattr(swap, limit, 1)
    assert why in upgrade(listed, "c3").log
    assert listed.ray.serve.code(listed.live) == "c3"


def test_an_application_that_leaves_the_list_gets_its_name_back(listed):
    swapped(listed, "c2")
    assert "app runs as a twin, and has left rollout.swapApplications" in upgrade(listed, "c2", pace={}).log
    assert (running(listed), listed.ray.serve.code(listed.live)) == (["app"], "c2")


def test_a_misspelt_name_is_noted(sim):
    action = sim.helm.upgrade(pace={"swapApplications": ["ap"]})
    assert "rollout.swapApplications names ap, and serve.config has only app" in action.log


@pytest.mark.parametrize("lost", ["state", "generation", "files"])
def test_a_lost_config_map_never_brings_back_the_first_code(listed, lost):
    swapped(listed, "c2")
    listed.settle()
    names = {"state": f"{RELEASE}-state", "generation": listed.live, "files": f"{listed.live}.{RELEASE}-files"}
    listed.api.delete("ConfigMap", names[lost])
    action = upgrade(listed, "c2")
    assert (action.ok, "no change" in action.log, listed.ray.serve.code(listed.live)) == (True, lost == "state", "c2")


def test_a_change_in_place_and_a_standby_generation_keep_the_twin(listed):
    swapped(listed, "c2")
    assert "in place" in upgrade(listed, "c2", serve=serving(num_replicas=2)).log
    assert (running(listed), listed.model()["num_replicas"]) == (["app~twin-1"], 2)
    assert upgrade(listed, "c3", image="v2").ok
    assert "reuse the standby" in listed.helm.rollback(3).log
    assert listed.ray.serve.code(listed.live) == "c2"


def test_a_stream_on_the_standby_holds_up_its_removal_and_no_later_swap(listed):
    head(listed).open = {"app": 1}
    swapped(listed, "c2", rollout={"keepPrevious": 0})
    assert swapped(listed, "c3", rollout={"keepPrevious": 0}).seconds < 5
    listed.run_for(15)
    assert "app" in running(listed)
    head(listed).open = {}
    listed.settle()
    assert (running(listed), listed.ray.serve.harm) == (["app~twin-2"], [])


@pytest.mark.parametrize(("then", "stays"), [("delete", False), ("keep", True)])
def test_a_stream_that_outlasts_the_drain_timeout(listed, then, stays):
    head(listed).open = {"app": 1}
    swapped(listed, "c2", rollout={"keepPrevious": 0, "drainTimeout": 5, "onDrainTimeout": then})
    listed.run_for(15)
    said = "\n".join(line for log in listed.jobs.logs.values() for line in log)
    assert ("app" in running(listed), "1 request for app after rollout.drainTimeout" in said) == (stays, True)


def test_swaps_in_a_row_share_the_spare_gpus(empty):
    empty.controllers.gpus = 4
    assert empty.helm.install(pace=LISTED, **ON_GPUS).ok
    assert "group cpu grows by 2 pods" in swapped(empty, "c2", **ON_GPUS).log
    assert "grows" not in swapped(empty, "c3", **ON_GPUS).log
    assert upgrade(empty, "c4", image="v2", **ON_GPUS).ok
    empty.settle()
    assert (len(empty.pods(empty.live)), empty.ray.serve.harm) == (3, [])


def test_a_twin_with_no_gpu_to_be_had_fails_and_leaves_nothing(empty):
    empty.controllers.gpus = 2
    assert empty.helm.install(pace=LISTED, **ON_GPUS).ok
    action = upgrade(empty, "c2", **ON_GPUS)
    empty.settle()
    assert (action.ok, "Insufficient nvidia.com/gpu" in action.log) == (False, True)
    assert (len(empty.pods(empty.live)), running(empty), empty.replicas_serving()) == (3, ["app"], 2)


def test_a_twin_must_fit_the_values_without_the_borrowed_pods(empty):
    assert empty.helm.install(pace=LISTED, **ON_GPUS).ok
    action = upgrade(empty, "c2", **{**ON_GPUS, "serve": serving(num_replicas=3, **ONE_GPU)})
    assert (action.ok, "the Serve replicas need 3, and the groups offer 2" in action.log) == (False, True)


def test_a_twin_follows_a_load_that_rises_while_it_starts(empty):
    scaling = {"min_replicas": 1, "max_replicas": 4}
    values = {"serve": serving(autoscaling_config=scaling, **ONE_GPU), "gpus": True, "limits": (0, 4), "pace": LISTED}
    assert empty.helm.install(**values).ok
    empty.run_for(5)
    slow = serving("slow:app", autoscaling_config=scaling, **ONE_GPU)
    action = empty.helm.upgrade(wait=False, **{**values, "serve": slow})
    empty.run_until(lambda: head(empty).config.get(SPARES_KEY))
    empty.autoscaler.demand = 3
    empty.run_until(lambda: "app~twin-1" in twins.routed(head(empty).config))
    assert (empty.replicas_serving(), empty.helm.finish(action).ok) == (3, True)


def test_a_failed_twin_is_kept_for_a_look_and_resumed(listed):
    assert not upgrade(listed, "c2", extensions=VETO, rollout={"keepFailed": 60}).ok
    listed.run_for(20)
    assert (listed.ray.serve.code(listed.live), running(listed)) == ("c1", ["app", "app~twin-1"])
    assert "app is there already" in swapped(listed, "c2").log


def test_the_watcher_leaves_a_removed_group_removed(empty):
    assert empty.helm.install(pace=LISTED, groups=2, watch=True).ok
    assert "group cpu1 removed" in swapped(empty, "c1", watch=True, rollout={"keepPrevious": 0}).log
    empty.run_for(30)
    assert (len(empty.pods(empty.live)), empty.state.live.sizes) == (2, {"head": 1, "cpu": 1})


def test_the_extensions_hear_of_a_swap_whose_hook_is_killed_just_after_it(listed):
    listed.inject(crash, nth=1, kind="Job", verb="create")
    action = swapped(listed, "c2", extensions=extension("after_switch", "context.log('heard')"))
    assert (action.exit_codes, "heard" in action.log) == ([137, 0], True)


def test_one_missed_answer_does_not_take_a_second_cluster(listed):
    node, action = head(listed), listed.helm.upgrade(wait=False, pace=LISTED, code="c2")
    node.dashboard_down = True
    listed.run_for(4)
    node.dashboard_down = False
    assert " swap (" in listed.helm.finish(action).log


def test_a_twin_that_could_run_a_pod_out_of_memory_takes_a_new_generation(empty):
    values = {**ON_GPUS, "workers": 4}
    assert empty.helm.install(pace=LISTED, **values).ok
    for node in empty.ray.nodes.of(empty.live):
        node.free_memory = REPLICA_MEMORY // 2
    assert "has 512Mi free, and a twin may need 1Gi there" in upgrade(empty, "c2", **values).log


def test_a_pod_that_holds_someones_actor_stays_with_a_warning(empty):
    assert empty.helm.install(pace=LISTED, **ON_GPUS).ok
    holder = empty.ray.serve.replicas(empty.live)[0]
    holder.has_actor = True
    swapped(empty, "c2", **ON_GPUS)
    empty.settle()
    said = "\n".join(line for log in empty.jobs.logs.values() for line in log)
    assert (holder in empty.ray.nodes.of(empty.live), empty.replicas_serving()) == (True, 2)
    assert (len(empty.pods(empty.live)), "group cpu keeps 1 pod beyond its size" in said) == (4, True)


def test_the_pods_of_a_failed_swap_fail_no_later_action(empty):
    empty.controllers.gpus = 2
    assert empty.helm.install(pace=LISTED, **ON_GPUS).ok
    assert not upgrade(empty, "c2", rollout={"keepFailed": 600}, **ON_GPUS).ok
    assert upgrade(empty, "c1", **ON_GPUS).seconds < 5


def test_no_twin_starts_on_a_group_that_an_earlier_swap_has_dropped(empty):
    assert empty.helm.install(pace=LISTED, groups=2).ok
    swapped(empty, "c1")
    assert "group cpu1 is removed, and no label_selector keeps app off it" in upgrade(empty, "c2").log


def test_a_swap_that_helm_gives_up_on_after_its_switch_is_still_known(listed):
    def give_up():
        head(listed).silent = True
        listed.api.patch("Secret", f"sh.helm.release.v1.{RELEASE}.v2", {"metadata": {"labels": {"status": "failed"}}})

    def has_switched(call, after):
        if after and call.verb == "update" and listed.state.live.makeup["renamed"] and not fired:
            fired.append(give_up())

    fired = []
    listed.wire.interceptors.append(has_switched)
    upgrade(listed, "c2")
    head(listed).silent = False
    assert (upgrade(listed, "c1").ok, listed.ray.serve.code(listed.live)) == (True, "c1")


def test_a_name_that_is_no_text_is_refused(sim):
    action = sim.helm.upgrade(serve=with_second(name=2024))
    assert "serve.config.applications[1].name is 2024. Give a text, in quotes." in action.log


def test_a_retire_job_that_cannot_have_its_code_is_not_left_waiting(listed):
    listed.inject(api_error(403), nth=1, verb="create", kind="ConfigMap", name=f"{listed.live}-retire-1")
    assert "with no retire Job" in swapped(listed, "c2").log
    assert listed.api.all("Job", f"{JOB}=retire") == []


def test_a_twin_goes_though_the_state_refused_its_record(listed):
    listed.inject(api_error(403), nth=2, verb="update", name=f"{RELEASE}-state")
    assert not upgrade(listed, "c2").ok
    listed.settle()
    assert running(listed) == ["app"]
