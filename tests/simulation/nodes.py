"""What the simulation knows of each Ray pod."""

from collections import Counter
from dataclasses import dataclass, field

from rayshift_hooks.conventions import HEAD


@dataclass
class Node:
    generation: str
    group: str
    address: str
    token: str
    cpus: int
    gpus: int = 0
    # Whether its pod is being deleted, and whether a replica has its GPU.
    draining: bool = False
    has_replica: bool = False
    # Serve's name of that replica's application.
    holder: str = ""
    shedding: bool = False
    retired: bool = False
    # What tests set, to put work in flight or to cut the agent or Ray's dashboard off.
    in_flight: int = 0
    requests: int = 0
    errors: int = 0
    connections: int = 0
    sessions: int = 0
    jobs: list = field(default_factory=list)
    job_copies: list = field(default_factory=list)
    silent: bool = False
    dashboard_down: bool = False
    free_memory: int | None = None
    has_actor: bool = False
    # Deployment name to the replicas that traffic has made the autoscaler want.
    demand: dict = field(default_factory=dict)
    # On a head.
    config: dict = field(default_factory=dict)
    submitted_at: float = 0
    resized_at: float = 0
    has_served: bool = False
    autoscaling: dict | None = None
    # By application: the import_path that `serve.run` has put in place, or None after `serve.delete`.
    by_code: dict = field(default_factory=dict)
    # Whether Serve has stopped its replicas in good order.
    has_shut_down: bool = False
    # The requests that did not fail, by the bucket of their time. And the counts at each mark.
    buckets: Counter = field(default_factory=Counter)
    marks: dict = field(default_factory=dict)
    # By Serve's name: the part of those that went to each twin, and the requests that have not ended.
    by_twin: dict = field(default_factory=dict)
    open: dict = field(default_factory=dict)
    # On a head that has had a swap: when each version was first submitted, and those that have had all their replicas.
    started: dict = field(default_factory=dict)
    whole: set = field(default_factory=set)
    # What main.py holds in its pod.
    mounted: str = ""
    # With several hosts to a replica: its name, their number, and whether this is the first.
    replica: str = ""
    hosts: int = 1
    is_first: bool = True


class Nodes(dict):
    """By address."""

    def of(self, generation):
        return [node for node in self.values() if node.generation == generation]

    def head(self, generation):
        return next((node for node in self.of(generation) if node.group == HEAD), None)

    def peers(self, node):
        return [each for each in self.of(node.generation) if each.replica == node.replica] if node.replica else [node]

    def serves(self, node):
        return any(each.has_replica for each in self.peers(node))

    def is_whole(self, node):
        return sum(not each.draining for each in self.peers(node)) == node.hosts
