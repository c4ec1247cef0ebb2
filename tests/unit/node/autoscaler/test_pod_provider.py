import importlib
import sys
from unittest.mock import Mock

from rayshift_node import contract
from rayshift_node.autoscaler import kube
from rayshift_node.common import variables


def test_after_a_restore_it_calls_its_own_namespace_and_not_the_configs(patches, tmp_path, monkeypatch) -> None:
    for name in ("ray", "ray.autoscaler", "ray.autoscaler._private", "ray.autoscaler.node_provider"):
        monkeypatch.setitem(
            sys.modules, name, Mock(NodeProvider=type("NodeProvider", (), {"__init__": lambda *_: None}))
        )
    for name, text in {"namespace": "restored", "token": "t"}.items():
        (tmp_path / name).write_text(text)
    for module in (contract, kube):
        monkeypatch.setattr(module, "KUBE_DIR", str(tmp_path))
    environment = {
        contract.SPEC_ENV: contract.NodeSpec(head=True, serves=False, drain_seconds=1).dumps(),
        variables.POD_IP: "127.0.0.1",
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": "1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    api = Mock(**{"getresponse.return_value": Mock(status=200, read=lambda: b'{"items": []}')})
    monkeypatch.setattr(kube.ssl, "create_default_context", lambda **_: Mock(verify_flags=0))
    monkeypatch.setattr(kube.http.client, "HTTPSConnection", lambda *_, **__: api)

    provider = importlib.import_module("rayshift_node.autoscaler.pod_provider")
    del sys.modules[provider.__name__]  # it has the stand-ins for Ray
    assert provider.PodProvider({"namespace": "original"}, "shop-1").non_terminated_nodes({}) == []
    assert api.request.call_args.args[1].startswith("/api/v1/namespaces/restored/pods?")
