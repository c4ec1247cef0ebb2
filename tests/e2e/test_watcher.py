"""The watcher, and what a real Prometheus sees of the release. The tests share it, and run in order."""

import json
import re
import time
from functools import partial

import pytest
import yaml

from tests.chart.rendering import Helm
from tests.e2e import shop
from tests.lab import cache, tools
from tests.lab.clients.load import Load
from tests.lab.peers import crds, prometheus
from tests.lab.process import wait_for
from tests.lab.release import Release

pytestmark = pytest.mark.matrix
EXAMPLE = cache.ROOT / "examples/monitoring"
WATCH = {"watch": {"enabled": True}}
RAYS_BOARDS = """
import json
from ray.dashboard.modules.metrics import grafana_dashboard_factory as factory

boards = (factory.generate_default_grafana_dashboard, factory.generate_serve_grafana_dashboard)
print(json.dumps([json.loads(board()[0]) for board in boards]))
"""


@pytest.fixture(scope="module")
def release(module_namespace):
    release = Release(module_namespace, helm=4)
    release.install(shop.values("v1", WATCH), "--wait")
    return release


def watcher(release):
    (pod,) = release.namespace.get("pods", selector="rayshift/job=watch")
    return pod


def repairs(release):
    text = release.namespace.http(f"http://{watcher(release)['status']['podIP']}:8080/metrics").text
    return float(re.search(r"^rayshift_repairs_total\{\} (.*)", text, re.MULTILINE)[1])


@pytest.mark.parametrize(
    ("kind", "name", "field", "patch"),
    [
        ("service", "{release}-serve", "spec", None),
        ("service", "{release}-serve", "spec", [{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]),
        ("service", "{release}-serve", "spec", [{"op": "remove", "path": "/spec/selector"}]),
        ("service", "{release}-head", "spec", [{"op": "remove", "path": "/spec/ports/0"}]),
        ("configmap", "{release}-state", "data", None),
        ("configmap", "{release}-state", "data", [{"op": "replace", "path": "/data/state.json", "value": "{"}]),
        ("secret", "{live}", "data", None),
        ("configmap", "{live}", "data", None),
    ],
)
def test_what_is_deleted_or_edited_comes_back(release, kind, name, field, patch):
    namespace, name = release.namespace, name.format(release=release.fullname, live=shop.live(release))
    before, began = namespace.get(kind, name)[field], time.monotonic()
    namespace.kubectl(
        *(("patch", kind, name, "--type=json", "-p", json.dumps(patch)) if patch else ("delete", kind, name))
    )
    wait_for(lambda: (namespace.get(kind, name) or {}).get(field) == before, f"the {kind} {name}", interval=0.3)
    print(f"the {kind} {name} was back after {time.monotonic() - began:.1f} s")


def test_helm_4_can_change_a_service_that_was_put_back_and_a_lost_retire_job_is_replaced(release):
    namespace = release.namespace
    changed = {"services": {"head": {"ports": {"dashboard": 8264}}, "serve": {"appProtocols": {"serve": "tcp"}}}}
    with Load(namespace, release.url, stream_seconds=4, pause=0.5) as load:
        before = repairs(release)
        release.upgrade(shop.values("v2", WATCH, changed, {"rollout": {"keepPrevious": 10}}))
        assert repairs(release) == before
        namespace.kubectl("delete", "jobs", "--selector=rayshift/job=retire")
        shop.wait_until_only_live_is_left(release)
        assert load.stop().failures == []
    assert namespace.get("service", f"{release.fullname}-head")["spec"]["ports"][0]["port"] == 8264
    assert repairs(release) == before + 1


def test_prometheus_answers_every_query_of_our_board_and_rays_boards_have_data(release):
    namespace, live = release.namespace, shop.live(release)
    monitors = Helm(tools.path("helm4")).render({**WATCH, "podMonitor": {"enabled": True}}, release=release.name)
    rules = yaml.safe_load((EXAMPLE / "alerts.yaml").read_text())["spec"]
    known = {"namespace": namespace.name, "release": release.fullname, "Cluster": live, "__rate_interval": "1m"}

    def queries(board):
        panels = [each for panel in board["panels"] for each in (panel, *panel.get("panels", []))]
        found = [(each["title"], target["expr"]) for each in panels for target in each.get("targets", [])]
        return [(title, re.sub(r"\$(\w+)", lambda name: known.get(name[1], ".*"), text)) for title, text in found]

    with Load(namespace, release.url, stream=0), prometheus.scraping(namespace, monitors.all("PodMonitor"), rules):
        for title, expression in queries(json.loads((EXAMPLE / "dashboard.json").read_text())):
            wait_for(partial(prometheus.query, namespace, expression), f"data in {title}", interval=2)
        assert [each["value"][1] for each in prometheus.query(namespace, "up")] == ["1"] * 5
        assert prometheus.query(namespace, 'ALERTS{alertstate="firing"}') == []
        rays = {
            title: text
            for board in shop.run_python(release, shop.live_pods(release)[0], RAYS_BOARDS)
            for title, text in reversed(queries(board))
        }
        for title in ("Node Count", "Node CPU Usage", "QPS per application", "Replicas per deployment"):
            assert f'ray_io_cluster=~"{live}"' in rays[title], list(rays)
            wait_for(partial(prometheus.query, namespace, rays[title]), f"data in Ray's {title}", interval=2)
    for pod in (watcher(release), shop.live_pods(release)[0]):
        print(pod["metadata"]["name"], namespace.exec(pod, "grep", "VmHWM", "/proc/1/status"))


def test_a_deleted_or_edited_route_and_an_edited_deployment_come_back(release):
    """No gateway runs, as only the objects matter here."""
    namespace, name = release.namespace, f"{release.fullname}-serve"
    crds.install(namespace.cluster, "gateway-api.yaml")
    route = {"httpRoute": {"enabled": True, "parentRefs": [{"name": "public"}], "hostnames": ["shop.example.com"]}}
    release.upgrade(shop.values(release.http().json()["version"], WATCH, route), "--wait")
    head = f"{shop.live(release)}-head"
    for kind, own, damage in [
        ("httproute", name, ["delete"]),
        ("httproute", name, ["patch", "--type=merge", '--patch={"spec":{"hostnames":["other.example.com"]}}']),
        ("httproute", f"{name}-template", ["delete"]),
        ("deployment", head, ["patch", '--patch={"spec":{"template":{"spec":{"nodeSelector":{"pool":"none"}}}}}']),
    ]:
        before, began = namespace.get(kind, own)["spec"], time.monotonic()
        namespace.kubectl(*damage, kind, own)
        wait_for(lambda at=(kind, own), before=before: (namespace.get(*at) or {}).get("spec") == before, own)
        print(f"the {kind} {own} was back after {time.monotonic() - began:.1f} s")
    namespace.kubectl("rollout", "status", f"deployment/{head}", "--timeout=120s")
    assert namespace.get("deployment", head)["spec"] == before


def test_a_deleted_deployment_serves_again(release):
    release.namespace.kubectl("delete", "deployment", f"{shop.live(release)}-head")
    wait_for(lambda: any(map(shop.is_ready, shop.live_pods(release))), "a new head", timeout=120, interval=1)
    assert watcher(release)["status"]["containerStatuses"][0]["restartCount"] == 0


def test_uninstall_leaves_nothing(release):
    release.uninstall()
    wait_for(lambda: not release.namespace.objects(), "every object to go", timeout=120, interval=3)
