"""Mirror steps, the preview header and a watched hold, through real Envoy and Traefik."""

import pytest

from tests.e2e import shop
from tests.lab.clients.load import Load
from tests.lab.entrances import istio, traefik
from tests.lab.process import wait_for
from tests.lab.release import Release

pytestmark = pytest.mark.matrix
HOST = "shop.ray.example.com"
MIRROR = {"steps": [{"mirror": 100, "pause": "10s"}]}
HEADER = {"previewHeader": "X-Preview"}
ASK = """
import json, ssl, sys, urllib.request as web

tls = ssl.create_default_context(cadata=sys.argv[2] or None)
for headers in ({}, {"x-preview": "1"}):
    print(json.load(web.urlopen(web.Request(sys.argv[1], headers=headers), context=tls))["version"])
"""


def versions(release, url, ca=None):
    """What answers without the header, and with it."""
    release.http()  # starts the pod that asks
    return release.namespace.exec("lab-requester", "python3", "-c", ASK, url, ca or "").split()


def test_through_istio_a_bad_version_fails_on_copies_and_a_good_one_answers_the_header(namespace):
    """Through the VirtualService, and through the HTTPRoute."""
    routes = {
        "istio": {"enabled": True, "gateways": [istio.NAME], "serve": {"hosts": [HOST]}},
        "httpRoute": {"enabled": True, "parentRefs": [{"name": istio.NAME}], "hostnames": [HOST]},
    }

    def upgrade(version, rollout, **options):
        result = release.upgrade(
            shop.values(version, routes, {"rollout": {"overlap": 0, **rollout}}, **options), check=False
        )
        print(shop.said(result))
        return result.code, shop.said(result)

    with istio.gateway(namespace, [HOST]) as gateway:
        release, urls = Release(namespace), [f"https://{HOST}", f"http://{HOST}:{istio.GATEWAY_API_PORT}"]
        release.install(shop.values("v1", routes))
        for url in urls:
            with Load(namespace, url, ca=gateway.ca, stream=0) as load:
                code, said = upgrade("bad", MIRROR, env={"BROKEN_PATH": "/"})
                assert (code, "with 100% mirrored, " in said, "above rollout.maxErrorRate" in said) == (1, True, True)
                report = load.stop()
            assert (report.failures, set(report.by_version)) == ([], {"v1"})
        assert upgrade("v2", {**HEADER, "weight": 0})[0] == 0
        for url in urls:
            wait_for(lambda url=url: versions(release, url, gateway.ca) == ["v1", "v2"], f"the header through {url}")
        assert set(gateway.stats(r"\.update_rejected$").values()) == {0}


def test_traefik_routes_the_header_is_known_not_to_mirror_and_a_hold_that_turns_bad_loses_its_traffic(namespace):
    route = {
        "httpRoute": {"enabled": True, "hostnames": [traefik.ROUTE_HOST], "parentRefs": [{"name": traefik.GATEWAY}]}
    }

    def values(version, **rollout):
        return shop.values(version, route, {"rollout": {"overlap": 0, **rollout}})

    with traefik.gateway(namespace) as entrance:
        release = Release(namespace)
        release.install(values("v1"))
        entrance.wait_until_it_serves()
        with Load(namespace, entrance.url, stream=0) as load:
            refused = release.upgrade(values("v2", **MIRROR), check=False)
            assert "cannot mirror requests" in refused.output
            assert len(release.pods()) == 1
            release.upgrade(values("v2", **HEADER, weight=0))
            wait_for(lambda: versions(release, entrance.url) == ["v1", "v2"], "the header's rule")
            release.upgrade(values("v2", **HEADER, weight=50))
            wait_for(lambda: load.snapshot().by_version["v2"] > 20, "the candidate's share")
            assert load.snapshot().failures == []

            namespace.http(f"http://{release.fullname}-preview:8000/break")
            wait_for(lambda: release.state()["held"]["weight"] == 0, "the hold's Job to act", interval=0.5)
            load.wait_until_all_on("v1")
            print(report := load.stop())
        assert {each.error for each in report.failures} == {"BadAnswer: status 500: {}"}
        again = release.upgrade(values("v2"), check=False)
        print(shop.said(again))
        assert (again.code, "held at 50%" in again.output) == (1, True)
