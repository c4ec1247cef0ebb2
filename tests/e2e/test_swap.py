"""rollout.swapApplications in a cluster of one pod. The tests share one release, and run in order."""

import json

import pytest

from tests.chart.rendering import Helm
from tests.e2e import shop, swapping
from tests.e2e.swapping import values
from tests.lab import tools
from tests.lab.clients.load import Load
from tests.lab.peers import prometheus
from tests.lab.process import wait_for
from tests.lab.release import Release

pytestmark = pytest.mark.matrix
KEPT = {"rollout": {"keepPrevious": "5m"}}
CHECKS = [{"path": "/", "expectBody": "v2"}, {"path": "/a/b", "expectBody": '"root":" /a/b"'}]
EXTRA = {"name": "extra", "import_path": "extra:app", "route_prefix": "/extra"}


@pytest.fixture(scope="module")
def release(module_namespace):
    release = Release(module_namespace, helm=4)
    release.install(values("v1"))
    return release


def version(release):
    return release.http().json()["version"]


def untouched(release):
    return shop.names(release.pods()), release.http("/other").json()


def load_on(release, **clients):
    return Load(release.namespace, release.url, **{"stream_seconds": 4, **clients})


def start_held_at_the_gate(release, name):
    """An extension asks the twin, and then leaves time to look at it."""
    wait = "import time\nfrom rayshift_hooks import hook\n@hook('gate')\ndef wait(context):\n"
    wait += "    context.log('twin says ' + context.candidate.get('/').text)\n"
    wait += "    time.sleep(15 * (context.action == 'upgrade'))\n"
    helm = release.start_upgrade(values(name, {"hooks": {"extensions": {"wait.py": wait}}}))
    wait_for(lambda: f'"version":"{name}"' in cutover_log(release), "the twin to answer its check", 90, 0.5)
    return helm


def cutover_log(release):
    running = [each for each in cutover_pods(release) if each["status"]["phase"] == "Running"]
    return "".join(release.namespace.logs(pod, check=False) for pod in running)


def cutover_pods(release):
    return release.namespace.get("pods", selector="rayshift/job=cutover")


@pytest.mark.ci
def test_one_application_changes_and_nothing_else_does(release):
    before = untouched(release)
    # Longer than Serve's own patience with a replica that stops, and each line needs both deployments.
    with load_on(release, grpc=1, stream_seconds=30) as load:
        release.upgrade(values("v2", {"serve": {"checks": CHECKS}}))
        assert version(release) == "v2"
        assert "swap (application chat)" in swapping.log_of(release)
        assert set(swapping.in_serve(release)) == {"chat", "chat~twin-1", "other"}
        swapping.wait_until_tidy(release)
        swapping.assert_clean(load.stop(), "v1", "v2")
    assert untouched(release) == before
    assert before[1]["sees"] == "v1"
    assert (release.http().json()["root"], set(swapping.in_serve(release))) == (" /", {"chat~twin-1", "other"})


def test_prometheus_knows_a_twin_by_its_applications_name(release):
    def counted():
        found = prometheus.query(namespace, 'ray_serve_num_http_requests_total{twin!=""}')
        return {each["metric"]["application"] for each in found}

    namespace = release.namespace
    release.upgrade(values("v2"))
    rendered = Helm(tools.path("helm4")).render(values("v2", {"podMonitor": {"enabled": True}}), release=release.name)
    with load_on(release), prometheus.scraping(namespace, rendered.all("PodMonitor"), {"groups": []}):
        assert wait_for(counted, "a twin's requests in Prometheus", interval=2) == {"chat"}


@pytest.mark.ci
def test_a_rollback_takes_the_standby(release):
    standby = release.http().json()["pid"]
    with load_on(release, grpc=1) as load:
        release.upgrade(values("v3", KEPT))
        assert version(release) == "v3"
        release.rollback()
        swapping.log_of(release)
        assert (version(release), release.http().json()["pid"]) == ("v2", standby)
        load.wait_until_all_on("v2")
        swapping.assert_clean(load.stop(), "v2", "v3")
    release.test()


def test_outsiders_cannot_reach_a_twin(release):
    helm = start_held_at_the_gate(release, "v4")
    (name, twin), *_ = sorted(swapping.in_serve(release).items(), key=lambda each: each[0] in ("other", "chat~twin-1"))
    path = twin["route_prefix"]
    for asked in (path, f"{path}/", path.replace("spare", "sp%61re")):
        assert release.http(asked, headers={"x-rayshift-spare-key": "1"}).status == 404
    assert release.http("/-/routes").json() == {"/": "chat", "/other": "other"}
    call = (
        "import grpc, json; from ray.serve.generated import serve_pb2 as m, serve_pb2_grpc as g\n"
        "ask = g.UserDefinedServiceStub(grpc.insecure_channel('127.0.0.1:9000')).Method1\n"
        f"try: ask(m.UserDefinedMessage(), metadata=[('application', {name!r})])\n"
        "except grpc.RpcError as error: print(json.dumps(error.code().name))"
    )
    assert shop.run_python(release, swapping.head(release), call) == "NOT_FOUND"
    assert version(release) == "v2"
    helm.wait()
    assert version(release) == "v4"


def test_status_plan_and_the_metrics_use_the_users_name(release, tmp_path):
    status = json.loads(swapping.rayshift(release, "status", "--json").stdout)
    assert ([app["name"] for app in status["generations"][0]["apps"]], status["problems"]) == (["chat", "other"], [])
    metrics = release.namespace.http(f"http://{swapping.head(release)['status']['podIP']}:8266/metrics").text
    assert ('rayshift_requests_total{application="chat",protocol="http"}' in metrics, "twin" in metrics) == (
        True,
        False,
    )

    def plan(*given):
        (tmp_path / "values.json").write_text(json.dumps(values("v5", release.namespace.cluster.base_values, *given)))
        return swapping.rayshift(release, "plan", release.chart, "-f", tmp_path / "values.json").stdout

    assert "swap (application chat)" in plan()
    assert "no swap, as notes.txt in files changes, and belongs to no application" in plan({"files": {"notes.txt": ""}})


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (values("bad", more="import missing"), "No module named 'missing'"),
        (values("bad", {"files": {"chat/app.py": "def ("}}), "SyntaxError"),
        (values("bad", {"serve": {"checks": [{"path": "/", "expectBody": "good"}]}}), "answered without 'good'"),
    ],
    ids=["replica", "import", "check"],
)
def test_a_bad_twin_never_gets_a_request(release, given, said):
    with load_on(release) as load:
        result = release.upgrade(given, release.atomic_flag, check=False)
        print(shop.said(result), result.seconds)
        assert (result.code, said in shop.said(result)) == (1, True)
        swapping.wait_until_tidy(release)
        swapping.assert_clean(load.stop(), "v4")


def test_a_failed_bake_gives_the_route_back(release):
    standby = release.http().json()["pid"]
    with load_on(release) as load:
        result = release.upgrade(values("bad", {"rollout": {"bake": "30s"}}, more="BROKEN_PATH = '/'"), check=False)
        print(shop.said(result))
        assert (result.code, "above rollout.maxErrorRate" in result.output) == (1, True)
        assert release.http().json()["pid"] == standby
        swapping.wait_until_tidy(release)
        assert {each.error for each in load.stop().failures} == {"BadAnswer: status 500: {}"}


def test_a_hook_that_is_killed_in_the_bake_is_taken_over(release):
    with load_on(release) as load:
        helm = release.start_upgrade(values("v5", {"rollout": {"bake": "8s"}}))
        wait_for(lambda: version(release) == "v5", "the bake", 90, 0.5)
        twin = release.http().json()["pid"]
        (pod,) = (each for each in cutover_pods(release) if each["status"]["phase"] == "Running")
        release.namespace.cluster.node.kill_pod(pod["metadata"]["uid"])
        helm.wait()
        assert (version(release), release.http().json()["pid"]) == ("v5", twin)
        swapping.wait_until_tidy(release)
        swapping.assert_clean(load.stop(), "v4", "v5")


def test_an_application_comes_and_goes(release):
    before, listed = untouched(release), {"rollout": {"swapApplications": ["chat", "extra"]}}
    with load_on(release) as load:
        release.upgrade(values("v5", listed, {"files": {"extra.py": swapping.OTHER}}, applications=[EXTRA]))
        assert release.http("/extra").json()["version"] == "other"
        release.upgrade(values("v5", listed))
        assert "application extra removed" in swapping.log_of(release)
        assert release.http("/extra").json()["version"] == "v5"
        swapping.wait_until_tidy(release)
        swapping.assert_clean(load.stop(), "v5")
    assert untouched(release) == before


def answers(release, wanted):
    program = f"import urllib.request as r; print(r.urlopen({release.url!r}, timeout=2).read())"
    heads = shop.live_pods(release, "head")
    return heads and wanted in release.namespace.exec(heads[0], "python3", "-c", program, check=False)


def test_a_replica_and_a_head_that_restart_get_their_own_code(release):
    first = release.http().json()["pid"]
    release.namespace.exec(swapping.head(release), "python3", "-c", f"import os; os.kill({first}, 9)")
    wait_for(lambda: answers(release, '"v5"'), "a new replica", 60, 1)
    assert release.http().json()["pid"] != first
    shop.kill(release.namespace, swapping.head(release))
    wait_for(lambda: answers(release, '"v5"'), "a new head", 120, 2)
    assert release.http("/other").json()["sees"] == "v1"


def test_a_head_restarts_in_the_middle_of_a_swap(release):
    helm = release.start_upgrade(values("v6", more="LOAD_SECONDS = 8"))
    wait_for(lambda: len(swapping.in_serve(release)) == 3, "the twin to start", 60, 0.5)
    shop.kill(release.namespace, swapping.head(release))
    helm.wait()
    assert "swap (application chat)" in swapping.log_of(release)
    assert version(release) == "v6"


def test_any_other_file_takes_a_new_generation(release):
    before = shop.live(release)
    with load_on(release, grpc=1) as load:
        release.upgrade(values("v7", {"files": {"other.py": swapping.OTHER + "\n"}}))
        assert "no swap, as application other is not in rollout.swapApplications" in swapping.log_of(release)
        load.wait_until_all_on("v7")
        shop.wait_until_only_live_is_left(release)
        swapping.assert_clean(load.stop(), "v6", "v7")
    assert (shop.live(release) != before, set(swapping.in_serve(release))) == (True, {"chat", "other"})
