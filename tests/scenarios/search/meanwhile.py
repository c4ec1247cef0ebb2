"""What live's users and its Ray do during an action. To teach the search another, add a line to MEANWHILE."""

from collections.abc import Callable
from typing import NamedTuple

from rayshift_hooks.conventions import GENERATION, GROUP, HEAD
from tests.scenarios.search.actions import MOST_DEMAND
from tests.simulation import twins
from tests.simulation.nodes import Node
from tests.simulation.system import Simulation


class Happening(NamedTuple):
    # Takes the simulation and live's head. It runs as a program, from when the action begins.
    work: Callable[[Simulation, Node], None]
    # Whether a sound upgrade must succeed in spite of it.
    survivable: bool = True


def _for_a_time(field: str, value: object, seconds: float) -> Callable[[Simulation, Node], None]:
    def work(sim: Simulation, head: Node) -> None:
        before = getattr(head, field)
        setattr(head, field, value)
        sim.scheduler.sleep(seconds)
        setattr(head, field, before)

    return work


def _rise(sim: Simulation, head: Node) -> None:
    """Once the candidate has its config, and so after the first reading of live."""
    for _ in range(40):
        if any(node.config and not node.has_served for node in sim.ray.nodes.values()):
            sim.autoscaler.demand = min(sim.autoscaler.demand + 1, MOST_DEMAND)
            return
        sim.scheduler.sleep(0.25)


def _stream(seconds: float) -> Callable[[Simulation, Node], None]:
    """On the version that has the route as the action begins. It is shorter than rollout.drainTimeout."""

    def work(sim: Simulation, head: Node) -> None:
        head.open = dict.fromkeys(twins.routed(head.config), 1)
        sim.scheduler.sleep(seconds)
        head.open = {}

    return work


def _restart(after_exchange: bool) -> Callable[[Simulation, Node], None]:
    """Once the head has a new twin, or once that has the route."""

    def work(sim: Simulation, head: Node) -> None:
        names = twins.routed if after_exchange else twins.running
        before = set(names(head.config))
        for _ in range(40):
            sim.scheduler.sleep(0.25)
            if set(names(head.config)) - before:
                for pod in sim.api.all("Pod", f"{GENERATION}={head.generation},{GROUP}={HEAD}"):
                    sim.controllers.stop(pod)
                sim.scheduler.sleep(8)
                return

    return work


RISE = "traffic rises"
RESTARTS = ("head restarts before the exchange", "head restarts after the exchange")
DURING_SWAPS = {
    "stream": Happening(_stream(7)),
    RESTARTS[0]: Happening(_restart(after_exchange=False)),
    RESTARTS[1]: Happening(_restart(after_exchange=True)),
}
MEANWHILE = {
    RISE: Happening(_rise),
    "short job": Happening(_for_a_time("jobs", ["RUNNING"], 6)),
    "long job": Happening(_for_a_time("jobs", ["RUNNING"], 40)),
    "short silence": Happening(_for_a_time("dashboard_down", True, 5)),
    "long silence": Happening(_for_a_time("dashboard_down", True, 35), survivable=False),
    **DURING_SWAPS,
}
