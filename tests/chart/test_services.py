"""The Services, and the notes that point at them."""

import shutil
from pathlib import Path

from tests.chart.rendering import APP, CHART, Helm, Object


def ports(service: Object) -> dict[str, int]:
    return {port["name"]: port["port"] for port in service["spec"]["ports"]}


def test_services_leave_their_selectors_to_the_cutover(helm: Helm) -> None:
    manifests = helm.render()
    for role in ("serve", "head", "preview"):
        service = manifests.get("Service", f"demo-rayshift-{role}")
        assert "selector" not in service["spec"]
        assert service["metadata"]["labels"]["rayshift/service"] == role
        assert service["metadata"]["annotations"] == {"pulumi.com/skipAwait": "true"}
        assert all(port["targetPort"] == port["name"] for port in service["spec"]["ports"])
        assert service["spec"].get("publishNotReadyAddresses", False) is (role == "head")
    assert ports(manifests.get("Service", "-serve")) == {"serve": 8000}
    assert ports(manifests.get("Service", "-head")) == {
        "dashboard": 8265,
        "client": 10001,
        "gcs": 6379,
        "metrics": 8080,
    }


def test_grpc_is_exposed_once_it_has_a_servicer(helm: Helm) -> None:
    config = "grpc_options: {grpc_servicer_functions: [a.add]}\napplications: []"
    manifests = helm.render({"serve": {"config": config}})
    for name in ("-serve", "-preview"):
        assert ports(manifests.get("Service", name)) == {"serve": 8000, "grpc": 9000}


def test_behind_an_http_route_the_grpc_port_has_the_protocol_name_that_gateways_know(helm: Helm) -> None:
    config = APP | {"grpc_options": {"grpc_servicer_functions": ["a.add"]}}
    route = {"enabled": True, "parentRefs": [{"name": "public"}]}
    for values, protocol in (({}, "grpc"), ({"httpRoute": route}, "kubernetes.io/h2c")):
        service = helm.render({"serve": {"config": config}, **values}).get("Service", "-serve")
        assert [port["appProtocol"] for port in service["spec"]["ports"] if port["name"] == "grpc"] == [protocol]


def test_an_alias_follows_its_service_but_is_no_second_load_balancer(helm: Helm) -> None:
    manifests = helm.render("""
        services:
          serve:
            name: api
            aliases: [old-serve-svc]
            type: LoadBalancer
            port: "80"
            nodePort: 30080
            allocateLoadBalancerNodePorts: false
            annotations: {example.com/internal: true}
            labels: {team: ml}
          head: {exposeServe: true, ports: {dashboard: 80}, aliases: [old-head-svc]}
    """)
    service, alias = manifests.get("Service", "api"), manifests.get("Service", "old-serve-svc")
    port = {"name": "serve", "port": 80, "targetPort": "serve", "protocol": "TCP", "appProtocol": "http"}
    assert service["spec"] == {
        "type": "LoadBalancer",
        "allocateLoadBalancerNodePorts": False,
        "ports": [port | {"nodePort": 30080}],
    }
    assert service["metadata"]["annotations"]["example.com/internal"] == "true"
    assert alias["spec"] == {"type": "ClusterIP", "ports": [port]}
    assert alias["metadata"]["labels"] == service["metadata"]["labels"]
    assert "example.com/internal" not in alias["metadata"]["annotations"]
    assert {"dashboard": 80, "serve": 8000}.items() <= ports(manifests.get("Service", "old-head-svc")).items()


def test_the_notes_name_what_the_release_has(helm: Helm, tmp_path: Path) -> None:
    # Helm 3 prints notes only with a cluster, so render their template into a manifest.
    chart = shutil.copytree(CHART, tmp_path / "rayshift")
    (chart / "templates" / "notes.yaml").write_text(
        'kind: Notes\ntext: {{ include "rayshift/templates/NOTES.txt" . | toJson }}'
    )
    values = {"serve": {"config": APP}, "services": {"serve": {"name": "api", "port": 80}}}
    (notes,) = helm.render(values, chart=chart).all("Notes")
    assert "http://api.ml.svc:80\n" in notes["text"]
    assert "port-forward service/demo-rayshift-head 8265:8265" in notes["text"]
    assert "get secret demo-rayshift-auth" in notes["text"]
    assert "logs -f job/demo-rayshift-cutover-1" in notes["text"]


def test_a_head_finds_the_others_through_a_service_that_istio_ignores(helm: Helm) -> None:
    manifests = helm.render()
    variables = {each["name"]: each.get("value") for each in manifests.pod("head")["containers"][0]["env"]}
    service = manifests.get("Service", variables["RAYSHIFT_HEADS"])
    assert service["spec"]["selector"] == {"rayshift/cluster": "demo-rayshift", "rayshift/group": "head"}
    assert (service["spec"]["clusterIP"], service["spec"]["publishNotReadyAddresses"]) == ("None", True)
    assert service["metadata"]["annotations"]["networking.istio.io/exportTo"] == "~"
    assert "rayshift/service" not in service["metadata"]["labels"]  # or the cutover would set its selector
