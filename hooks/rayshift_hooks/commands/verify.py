"""`helm test`: the gate, run on what is live. It changes nothing."""

from dataclasses import replace

from rayshift_hooks.cluster import sources
from rayshift_hooks.cluster.generation import GATE_KEY, RayCluster
from rayshift_hooks.cluster.store import Store
from rayshift_hooks.cluster.world import World
from rayshift_hooks.commands.run import load_hooks, new_context
from rayshift_hooks.commands.waiting import Limit, wait_until_fit
from rayshift_hooks.conventions import GENERATION, Json, name_of
from rayshift_hooks.decide.gate import Expectation
from rayshift_hooks.errors import Failure
from rayshift_hooks.routers import Router, Routes
from rayshift_hooks.routers.services import ServiceRouter
from rayshift_node.contract import SERVE_FILE

_PATIENCE_SECONDS = 20
_FIX = "Run `helm upgrade` to repair it."


def verify(world: World, router: Router, release: str) -> None:
    live = Store(world).read().live
    if live is None:
        raise Failure(f"the ConfigMap {world.name}-state is missing, or names no live generation. {_FIX}")
    if orphans := ownerless(world, live.name):
        raise Failure(f"{', '.join(orphans)}: no ownerReference, so an uninstall would leave them running. {_FIX}")
    cluster, now = RayCluster(world, live.name), world.clock.time()
    wanted = Expectation(live.least, cluster.stored(SERVE_FILE), now, _PATIENCE_SECONDS, most=live.most)
    seen = wait_until_fit(world, cluster, wanted, Limit(now + _PATIENCE_SECONDS, _FIX))
    if unrouted := ServiceRouter(world).astray(Routes(live.name)):
        raise Failure(f"the Service {', '.join(unrouted)} does not select the live generation, {live.name}. {_FIX}")
    if lagging := router.lagging(Routes(live.name)):
        raise Failure(f"the Service {', '.join(lagging)} does not lead to the live generation, {live.name}. {_FIX}")

    # The checks that live passed, which after a failed upgrade are not those of the settings.
    passed, target = cluster.stored(GATE_KEY), cluster.target(seen.pods)
    checks = sources.with_secret_headers(world, passed.get("checks", []))
    context = replace(new_context(world, release, "test"), candidate=target, live=target, checks=checks)
    load_hooks(passed.get("extensions", {})).run("gate", context)
    world.report.line("gate", f"{live.name} is live and passes")


def ownerless(world: World, generation: str) -> list[str]:
    return [f"{item['kind']} {name_of(item)}" for item in _made_for(world, generation) if not _is_owned(item)]


def _made_for(world: World, generation: str) -> list[Json]:
    kinds = ("Deployment", "Service", "ConfigMap", "Secret")
    return [item for kind in kinds for item in world.find(kind, f"{GENERATION}={generation}", metadata_only=True)]


def _is_owned(item: Json) -> bool:
    return bool(item["metadata"].get("ownerReferences"))
