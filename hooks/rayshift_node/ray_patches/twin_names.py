"""Makes Serve's proxy know a twin by the user's name for the application, and a spare by none.

`ingress.callback` applies it in the proxy. gRPC chooses an application by its name, or needs none while there is only
one, and `/-/routes` lists them all. Without this, a twin would break the first and be open to both. The patch also
tells the agent which versions have routes, so that a switch can wait for every proxy. No swap is planned without it.
"""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

from rayshift_node import versions
from rayshift_node.common import twins
from rayshift_node.common.patch_reports import Patch, report
from rayshift_node.contract import users_name


def apply() -> None:
    try:
        import ray

        if not versions.at_least(ray.__version__, versions.TWINS):
            return  # such a Ray is supported without swaps, so there is nothing to warn of

        from ray.serve._private.common import DeploymentID, EndpointInfo
        from ray.serve._private.proxy_router import ProxyRouter

        # Checked now, since an AttributeError later would fail users' requests.
        fields = {*DeploymentID.__dataclass_fields__, *EndpointInfo.__dataclass_fields__}
        took_hold = {"app_name", "route", "app_is_cross_language"} <= fields
        took_hold &= {"handles", "endpoints"} <= set(ProxyRouter.update_routes.__code__.co_names)
        if took_hold:
            patch(ProxyRouter)
    except (ImportError, AttributeError):
        took_hold = False
    report(Patch.TWIN_NAMES, took_hold)


def patch(router_class: Any) -> None:
    update_routes, by_serves_name = router_class.update_routes, router_class.get_handle_for_endpoint
    match_route = router_class.match_route

    def update_with_twins(router: Any, endpoints: dict[Any, Any]) -> None:
        update_routes(router, endpoints)
        routed = {key: info for key, info in endpoints.items() if not info.route.startswith(twins.SPARE_PATH)}
        shown = {dataclasses.replace(key, app_name=users_name(key.app_name)): info for key, info in routed.items()}
        router.by_users_name = None
        if shown != endpoints:
            router.endpoints = shown
            router.by_users_name = {
                users_name(key.app_name): (info.route, router.handles[key], info.app_is_cross_language)
                for key, info in routed.items()
            }
        with contextlib.suppress(OSError):  # a full disk is no reason to stop the proxy
            twins.note_routed([key.app_name for key in routed])

    def get_handle(router: Any, name: str) -> Any:
        if (named := router.by_users_name) is None:
            return by_serves_name(router, name)
        return next(iter(named.values())) if len(named) == 1 else named.get(name)

    def match_with_root(router: Any, path: str) -> Any:
        if not (root := twins.asked_root.get()):
            return match_route(router, path)
        route, *rest = match_route(router, root + path) or ("",)
        return (route[len(root) :] or "/", *rest) if route.startswith(root) else None

    router_class.by_users_name, router_class.match_route = None, match_with_root
    router_class.update_routes, router_class.get_handle_for_endpoint = update_with_twins, get_handle
