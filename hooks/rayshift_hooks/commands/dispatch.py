"""From a pod's arguments and environment to the program that it runs, and from its end to an exit code."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from rayshift_hooks import settings
from rayshift_hooks.cluster.helm import read_settings
from rayshift_hooks.cluster.jobs import OwnJob
from rayshift_hooks.cluster.lease import Lease
from rayshift_hooks.cluster.world import World, owner_reference
from rayshift_hooks.commands.cutover import Cutover
from rayshift_hooks.commands.job_mode import wait_for_manifest
from rayshift_hooks.commands.preflight import preflight
from rayshift_hooks.commands.repair_job import repair_alone, told
from rayshift_hooks.commands.retire import Retirement
from rayshift_hooks.commands.run import Identity, Run
from rayshift_hooks.commands.verify import verify
from rayshift_hooks.errors import VERDICT_EXIT_CODE, ApiError, Failure, Unwanted
from rayshift_hooks.routers.combined import Routers
from rayshift_hooks.settings import Settings


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    environment: Mapping[str, str]
    # Reads a file of the code's ConfigMap.
    read: Callable[[str], bytes]
    # Keeps a Lease renewed in the background.
    keep_renewing: Callable[[Lease], None]

    @property
    def pod(self) -> str:
        return self.environment["RAYSHIFT_POD"]


def dispatch(world: World, call: Invocation) -> int:
    try:
        _COMMANDS[call.arguments[0]](world, call)
    except Failure as failure:
        world.report.failure(str(failure))
        if call.arguments[0] == "apply" and isinstance(failure, Unwanted):
            with contextlib.suppress(Failure, ApiError):
                OwnJob.of(world, call.pod, b"").withdraw()
        return VERDICT_EXIT_CODE
    return 0


def _preflight(world: World, call: Invocation) -> None:
    pod = world.kube.get("Pod", call.pod) or {"metadata": {}}
    world.report.subject = owner_reference("v1", pod)
    preflight(world, Settings.loads(call.read(settings.KEY).decode()), pod)


def _cutover(world: World, call: Invocation) -> None:
    command, digest, revision = (
        call.arguments[0],
        call.environment["RAYSHIFT_DIGEST"],
        call.environment["RAYSHIFT_REVISION"],
    )
    if command == "apply":
        wait_for_manifest(world, digest)
    world.report.subject = world.anchor
    run = Run.begin(world, Identity(call.pod, digest, revision, command == "rollback", call.read("hooks.pyz")))
    call.keep_renewing(run.lease)
    Cutover(run)()


def _repair(world: World, call: Invocation) -> None:
    world.report.subject = world.anchor
    run = Run.begin(told(world), Identity(call.pod, "", "", False, call.read("hooks.pyz")))
    call.keep_renewing(run.lease)
    repair_alone(run)


def _retire(world: World, call: Invocation) -> None:
    world.report.subject = world.anchor
    Retirement(world, Routers(world), call.arguments[1], int(call.arguments[2]))()


def _test(world: World, call: Invocation) -> None:
    world.report.subject = world.anchor
    if pod := world.kube.get("Pod", call.pod):
        world.adopt(pod)
    verify(world, Routers(world), read_settings(world).release)


_COMMANDS = {
    "preflight": _preflight,
    "cutover": _cutover,
    "rollback": _cutover,
    "apply": _cutover,
    "repair": _repair,
    "retire": _retire,
    "test": _test,
}
