"""What live's users and its Ray do during an action. To teach the search another, add a line to MEANWHILE."""

from collections.abc import Callable
from typing import NamedTuple

from tests.scenarios.search.actions import MOST_DEMAND
from tests.simulation.ray import Node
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


RISE = "traffic rises"
MEANWHILE = {
    RISE: Happening(_rise),
    "short job": Happening(_for_a_time("jobs", ["RUNNING"], 6)),
    "long job": Happening(_for_a_time("jobs", ["RUNNING"], 40)),
    "short silence": Happening(_for_a_time("dashboard_down", True, 5)),
    "long silence": Happening(_for_a_time("dashboard_down", True, 35), survivable=False),
}
