"""Finds out, before anything starts, whether a Gateway API gateway can mirror requests.

Mirroring is optional there, and a gateway without it may answer 500 to every request of a rule that asks for it. So the
plan phase first makes a route that no request matches, and that mirrors to a Service which does not exist. A gateway
that mirrors must then report the missing Service in that route's status.
"""

from rayshift_hooks.conventions import Json, name_of
from rayshift_hooks.errors import Failure
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.traffic.gateway_api import GatewayApiRouter

_ANSWER_SECONDS = 30
_POLL_SECONDS = 0.5
_ADVICE = "Remove the mirror step from rollout.steps, and use rollout.previewHeader or a small weight."


async def check_gateway(run: Rollout) -> None:
    percents = [step.mirror for step in run.settings.rollout.steps if step.mirror]
    if not percents or "httpRoute" not in run.settings.routers:
        return
    for wanted in GatewayApiRouter(run.release).mirror_probes(min(percents)):
        run.release.kube.delete("HTTPRoute", name_of(wanted))  # an earlier action's
        probe = await _with_status(run, run.release.ensure(wanted))
        run.release.kube.delete("HTTPRoute", name_of(wanted))
        if _mirror(probe).get("percent") != _mirror(wanted).get("percent"):
            raise Failure("this cluster's HTTPRoute can mirror only all requests. Use mirror: 100, or Gateway API 1.3.")
        if not (parents := _parents(probe)):
            raise Failure(f"no gateway has said in {_ANSWER_SECONDS}s whether it can mirror requests. {_ADVICE}")
        for parent in parents:
            if not any(each["reason"] == "BackendNotFound" for each in parent["conditions"]):
                gateway = f"{parent['parentRef']['name']} ({parent['controllerName']})"
                raise Failure(f"the gateway {gateway} cannot mirror requests. {_ADVICE}")


async def _with_status(run: Rollout, probe: Json) -> Json:
    deadline = run.now() + _ANSWER_SECONDS
    while len(_parents(probe)) < len(probe["spec"]["parentRefs"]) and run.now() < deadline:
        run.checkpoint()
        await Wait(_POLL_SECONDS)
        probe = run.release.get("HTTPRoute", name_of(probe)) or probe
    return probe


def _parents(probe: Json) -> list[Json]:
    return probe.get("status", {}).get("parents") or []


def _mirror(probe: Json) -> Json:
    found: Json = probe["spec"]["rules"][0]["filters"][0]["requestMirror"]
    return found
