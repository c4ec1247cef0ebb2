"""Ray pods with real sidecars, under STRICT mTLS and REGISTRY_ONLY, with no retries."""

import base64
import re
import time
from types import SimpleNamespace

import pytest
import yaml

from tests.e2e import shop
from tests.e2e.laptop import Laptop
from tests.e2e.test_earlier_release import LATEST_RELEASE, chart_of
from tests.lab import cache
from tests.lab.clients.load import Load
from tests.lab.entrances import sidecars
from tests.lab.machine.node import NETWORKS
from tests.lab.namespace import HARNESS_LABEL
from tests.lab.process import wait_for
from tests.lab.release import Release

pytestmark = pytest.mark.matrix

ISTIOS_DRAIN_SECONDS = 45
STREAM_SECONDS = 90
MESHED = {"istio": {"enabled": True}, "common": {"podLabels": sidecars.INJECT}}
PING = """
import socket, sys
try:
    with socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=10) as connection:
        connection.sendall(sys.argv[3].encode())
        print(connection.recv(100))
except ConnectionError:
    print(b"")
"""
HTTP2_GREETING = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def answers(namespace, pod, host, port, greeting=HTTP2_GREETING):
    """A sidecar accepts every connection, so only an answer shows that something is behind it."""
    return namespace.exec(pod, "python3", "-c", PING, host, str(port), greeting).strip() != "b''"


def require_mtls(namespace):
    spec = {"mtls": {"mode": "STRICT"}}
    policy = {"apiVersion": "security.istio.io/v1", "kind": "PeerAuthentication", "spec": spec}
    namespace.apply({**policy, "metadata": {"name": "strict"}})


def start_redis(mesh):
    spec = {"selector": {HARNESS_LABEL: "redis"}, "ports": [{"name": "tcp", "port": 6379}]}
    mesh.namespace.apply({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "redis"}, "spec": spec})
    command = ["redis-server", "--save", "", "--protected-mode", "no"]
    with mesh.injecting():
        mesh.namespace.start_pod("redis", command, image=mesh.namespace.cluster.image("redis"))


def laptop_of(release):
    secret = release.namespace.get("secret", f"{release.fullname}-auth")
    token = base64.b64decode(secret["data"]["auth_token"]).decode()
    return Laptop(SimpleNamespace(namespace=release.namespace, ca=""), token)


def chains(listener):
    """The filter chains of each meshed port."""
    ports = (8000, 9000, 8265, 10001)
    port_of = lambda chain: chain["filter_chain_match"].get("destination_port")  # noqa: E731
    return {port: [chain for chain in listener["filter_chains"] if port_of(chain) == port] for port in ports}


def beside_serve(listener):
    """Serve's chains change when the preview Service turns to a candidate. Any other change drains sessions too."""
    serves = chains(listener)[8000]
    return {**listener, "filter_chains": [chain for chain in listener["filter_chains"] if chain not in serves]}


def said_of(release, pattern):
    return any(re.search(pattern, event["message"]) for event in release.namespace.get("events"))


@pytest.fixture
def mesh(namespace):
    with sidecars.mesh(namespace, {"outboundTrafficPolicy": {"mode": "REGISTRY_ONLY"}}) as mesh:
        yield mesh


def test_workers_join_and_a_meshed_redis_answers(mesh):
    namespace, release = mesh.namespace, Release(mesh.namespace)
    require_mtls(namespace)
    start_redis(mesh)
    settings = {
        "istio": {"podCIDRs": [NETWORKS["IPv4"].pods]},
        "gcsFaultTolerance": {"enabled": True, "redisAddress": "redis:6379"},
    }
    print(release.install(shop.on_workers("v1", 1, MESHED, settings)).output)
    (worker,) = shop.live_pods(release, "cpu")
    assert "@" in namespace.exec("redis", "redis-cli", "--scan")
    assert answers(namespace, worker, "redis", 6379, "PING\r\n")
    with mesh.injecting(), Load(namespace, release.url, stream_seconds=2) as load:
        wait_for(lambda: load.snapshot().total > 100, "100 requests")
        # Both policies are in force: for a pod without the chart's annotations, and for one without a sidecar.
        gcs = shop.live_pods(release, "head")[0]["status"]["podIP"], 6379
        assert answers(namespace, worker, *gcs)
        assert not answers(namespace, load.pod, *gcs)
        assert load.stop().failures == []
    namespace.start_pod("outsider", ["sleep", "600"])
    assert not answers(namespace, "outsider", "redis", 6379, "PING\r\n")
    assert not answers(namespace, "outsider", f"{release.fullname}-serve", 8000, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")


def test_streams_and_a_session_outlive_a_switch_and_then_their_head_retires(mesh):
    namespace, release = mesh.namespace, Release(mesh.namespace)
    require_mtls(namespace)
    release.install(shop.with_chat("v1", MESHED))
    old, (head,) = shop.live(release), shop.live_pods(release, "head")
    release.upgrade(shop.with_chat("v2", MESHED, {"rollout": {"weight": 0}}))
    before = chains(mesh.inbound(head))
    with mesh.injecting():
        laptop = laptop_of(release)
        load = Load(namespace, release.url, grpc=1, grpc_stream=1, websocket=1, stream_seconds=STREAM_SECONDS)
        with laptop.session(f'ray.init("rayshift://{release.fullname}-head:10001?plaintext=1")') as ask:
            assert ask() == ("v1", 1)
            with load:
                release.upgrade(shop.with_chat("v2", MESHED))
                switched = time.time()
                assert chains(mesh.inbound(head))[8000] != before[8000], "this Istio no longer drains at a switch"
                report = load.stop()
            print(report, report.failures)
            assert report.failures == []
            late = [each for each in report.answers if each.time > switched + ISTIOS_DRAIN_SECONDS]
            assert {each.client for each in late if each.version == "v1"} == {
                "stream-1",
                "grpc_stream-1",
                "websocket-1",
            }
            # Nothing but the session is left, and the retirement needs 5 s of quiet.
            time.sleep(15)
            assert ask() == ("v1", 2)
    ended = time.monotonic()
    shop.wait_until_only_live_is_left(release, timeout=120)
    print(f"retired {time.monotonic() - ended:.0f} s after the session")
    assert said_of(release, f"{old} still has .*client session")


def test_no_request_fails_from_the_last_release_and_back_with_rays_traffic_in_the_sidecars(namespace, tmp_path):
    released = chart_of(LATEST_RELEASE, tmp_path)
    with sidecars.mesh(namespace, {}) as mesh:
        require_mtls(namespace)
        release = Release(namespace)
        Release(namespace, chart=released).install(shop.on_workers("v1", 1, MESHED))
        before = [beside_serve(mesh.inbound(pod)) for pod in shop.live_pods(release)]
        with mesh.injecting(), Load(namespace, release.url, stream_seconds=4, pause=0.5) as load:
            release.upgrade(shop.on_workers("v2", 1, MESHED, {"rollout": {"weight": 0}}))
            after = [beside_serve(mesh.inbound(pod)) for pod in shop.live_pods(release)]
            release.upgrade(shop.on_workers("v2", 1, MESHED, {"rollout": {"keepPrevious": "5m"}}))
            load.wait_until_all_on("v2")
            release.rollback(1)
            load.wait_until_all_on("v1")
            report = load.stop()
    print(report)
    assert report.failures == []
    assert after == before


def test_the_documented_sidecar_resource_keeps_the_listener_and_a_plain_session_through_a_switch(mesh):
    blocks = re.findall(r"```yaml\n(.*?)```", (cache.ROOT / "docs/guides/istio.md").read_text(), re.DOTALL)
    (documented,) = [yaml.safe_load(block) for block in blocks if "kind: Sidecar" in block]
    mesh.namespace.apply(documented)
    release = Release(mesh.namespace)
    release.install(shop.values("v1", MESHED))
    (head,) = shop.live_pods(release, "head")
    seen = [mesh.inbound(head)]
    with laptop_of(release).session(f'ray.init("rayshift://{release.fullname}-head:10001?plaintext=1")') as ask:
        assert ask() == ("v1", 1)
        upgrade = release.start_upgrade(shop.values("v2", MESHED))
        while upgrade.running:
            seen.append(mesh.inbound(head))
            time.sleep(2)
        upgrade.wait()
        time.sleep(15)
        assert ask() == ("v1", 2)
        seen.append(mesh.inbound(head))
    assert all(chains(seen[0]).values())
    assert [each for each in seen if each != seen[0]] == []


def test_ambient_mode_gets_a_rule_that_closes_rays_ports_also_for_the_pods_of_before(namespace):
    policy = {"networkPolicy": {"enabled": True, "ambient": {"enabled": True}}}
    moved = {"serve": {"config": {"http_options": {"port": 8001}}}, "serviceAccount": {"name": "new"}}
    with sidecars.mesh(namespace, {}, ambient=True) as mesh:
        release = Release(namespace)
        release.install(shop.values("v1", policy))
        release.upgrade(shop.values("v1", policy, moved), "--no-hooks")

        def rule():
            found = [each for each in mesh.debug("ambientz")["policies"] or [] if each["name"] == release.fullname]
            return found[0] if found and "8001" in str(found) else None

        found = wait_for(rule, "istiod to pass the policy on")
        workloads = mesh.debug("ambientz")["workloads"]
    print(found, workloads)
    assert found["action"] == "DENY"
    ((source, operation),) = [[rule["matches"][0] for rule in group["rules"]] for group in found["groups"]]
    match = source | operation
    assert set(match["notDestinationPorts"]) == {8000, 8001, 9000, 8080, 8265, 10001}
    accounts = {each["suffix"].rpartition("/")[2] for each in match["notPrincipals"]}
    assert accounts == {"new", *(release.fullname + suffix for suffix in ("", "-hooks", "-preflight"))}
    (head,) = [each for each in workloads if each["name"] == release.pods("head")[0]["metadata"]["name"]]
    assert f"{namespace.name}/{release.fullname}" in head["authorizationPolicies"]
