import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from rayshift_node.common import twins
from rayshift_node.ray_patches import twin_names


@dataclass(frozen=True)
class Key:
    app_name: str


@pytest.fixture
def router(patches):
    class Router:
        def update_routes(self, endpoints):
            self.endpoints, self.handles = endpoints, {key: key.app_name for key in endpoints}

        def match_route(self, path):
            return None

        def get_handle_for_endpoint(self, name):
            return "", "Serve's own choice", False

    twin_names.patch(Router)
    return Router()


@pytest.mark.parametrize(
    ("routes", "asked", "answers"),
    [
        ({"chat": "/", "other": "/other"}, "chat", "Serve's own choice"),
        ({"chat": "/", "chat~twin-1": twins.SPARE_PATH}, "", "chat"),
        ({"chat": "/", "chat~twin-1": twins.SPARE_PATH, "other": "/other"}, "chat~twin-1", None),
        ({"chat": twins.SPARE_PATH, "chat~twin-1": "/", "other": "/other"}, "chat", "chat~twin-1"),
    ],
)
def test_grpc_reaches_the_version_that_has_the_route(router, routes, asked, answers):
    router.update_routes(
        {Key(name): SimpleNamespace(route=each, app_is_cross_language=False) for name, each in routes.items()}
    )
    found = router.get_handle_for_endpoint(asked)
    assert (found and found[1]) == answers
    assert not any("twin" in key.app_name or each.route == twins.SPARE_PATH for key, each in router.endpoints.items())
    assert twins.read_routed() == sorted(name for name, each in routes.items() if each != twins.SPARE_PATH)


@pytest.mark.parametrize(("version", "reported"), [("2.9.3", {}), ("2.40.0", {"twinNames": False})])
def test_a_missing_router_is_reported_only_on_a_ray_that_should_have_it(version, reported, monkeypatch, patches):
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(__version__=version))
    monkeypatch.setitem(sys.modules, "ray.serve._private.common", None)
    twin_names.apply()
    assert patches.status() == reported
