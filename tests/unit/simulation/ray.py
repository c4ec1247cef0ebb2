"""The node agents, with the Ray and Serve behind them.

What Serve does follows from its config. An application whose import_path is `bad:app` fails to import, and `slow:app`
takes `Ray.slow_seconds` to start. A deployment whose user_config has `error` fails with that text.
"""

import json
from dataclasses import dataclass, field

from rayshift_hooks.cluster.world import texts
from rayshift_hooks.conventions import AGENT_KEY, GENERATION, GROUP, HEAD, label_of
from rayshift_hooks.decide.blueprint import ray_container
from rayshift_node.contract import SERVE_FILE

_DEPLOY_SECONDS = 0.5


@dataclass
class Node:
    generation: str
    group: str
    address: str
    token: str
    cpus: int
    shedding: bool = False
    retired: bool = False
    # What tests set, to put work in flight or to cut the agent or Ray's dashboard off.
    in_flight: int = 0
    requests: int = 0
    errors: int = 0
    connections: int = 0
    sessions: int = 0
    jobs: list = field(default_factory=list)
    silent: bool = False
    dashboard_down: bool = False
    # Deployment name to the replicas that traffic has made the autoscaler want.
    demand: dict = field(default_factory=dict)
    # On a head.
    config: dict = field(default_factory=dict)
    submitted_at: float = 0
    has_served: bool = False


class Ray:
    def __init__(self, api, clock):
        self._api, self._clock = api, clock
        self.version = "2.61.0"
        self.nodes = {}
        self.slow_seconds = 20
        # Each (generation, config) that a head has submitted.
        self.submitted = []
        # The generations that have run every application that they declare.
        self.proven = set()
        # Takes a head and Serve's report, and returns the report to give.
        self.distort = lambda head, report: report

    def start(self, pod, address):
        """None while the pod lacks what it mounts."""
        generation = label_of(pod, GENERATION)
        secret, mounted = self._api.get("Secret", generation), self._api.get("ConfigMap", generation)
        if not secret or not mounted:
            return None
        flags = dict(each.partition("=")[::2] for each in ray_container(pod["spec"])["args"])
        node = Node(generation, label_of(pod, GROUP), address, texts(secret)[AGENT_KEY], int(flags["--num-cpus"]))
        self.nodes[address] = node
        if node.group == HEAD:
            self._submit(node, json.loads(mounted["data"][SERVE_FILE]))
        return node

    def of(self, generation):
        return [node for node in self.nodes.values() if node.generation == generation]

    def head(self, generation):
        return next((node for node in self.of(generation) if node.group == HEAD), None)

    def is_ready(self, node):
        head = self.head(node.generation)
        if head and not head.has_served:
            head.has_served = all(each["status"] == "RUNNING" for each in self.serve(head)["applications"].values())
            self.proven |= {head.generation} if head.has_served else set()
        return bool(head and head.has_served)

    def get(self, address, token, path):
        if (node := self._reach(address, token)) is None:
            return None
        if path == "/status":
            return self._status(node)
        if node.dashboard_down:
            return None
        if path.startswith("/ray/api/v0/nodes"):
            nodes = [
                {"state": "ALIVE", "node_ip": each.address, "resources_total": {"CPU": each.cpus}}
                for each in self.of(node.generation)
            ]
            return {"data": {"result": {"result": nodes}}}
        if path == "/ray/api/jobs/":
            return [{"status": status} for status in node.jobs]
        assert path == "/ray/api/serve/applications/"
        return self.distort(node, self.serve(node))

    def order(self, address, token, orders):
        if (node := self._reach(address, token)) is None:
            return False
        node.shedding = orders.get("shed", node.shedding)
        node.retired |= orders.get("retired", False)
        if "serve" in orders and node.config:
            self._submit(node, json.loads(json.dumps(orders["serve"])))
        return True

    def serve(self, head):
        return {
            "applied_config_id": head.config.get("config_id"),
            "proxies": {
                each.address: {"node_ip": each.address, "status": "HEALTHY"} for each in self.of(head.generation)
            },
            "applications": {app["name"]: self._application(head, app) for app in head.config.get("applications", [])},
        }

    def _reach(self, address, token):
        node = self.nodes.get(address)
        return node if node and node.token == token and not node.silent else None

    def _submit(self, head, config):
        head.config, head.submitted_at = config, self._clock.time()
        self.submitted.append((head.generation, config))

    def _status(self, node):
        keeper = {"configId": node.config["config_id"], "accepted": True, "error": ""} if node.config else None
        return {
            "ray": self.version,
            "python": "3.12.11",
            "shedding": node.shedding,
            "inFlight": node.in_flight,
            "requests": node.requests,
            "errors": node.errors,
            "connections": node.connections,
            "sessions": node.sessions,
            "oomKills": 0,
            "serve": keeper,
        }

    def _application(self, head, app):
        delay = self.slow_seconds if app["import_path"] == "slow:app" else _DEPLOY_SECONDS
        if self._clock.time() < head.submitted_at + delay:
            return {"status": "DEPLOYING", "message": "", "deployments": {}}
        if app["import_path"] == "bad:app":
            message = "ModuleNotFoundError: No module named 'bad'"
            return {"status": "DEPLOY_FAILED", "message": message, "deployments": {}}
        deployments = {entry["name"]: _deployment(head, entry) for entry in app["deployments"]}
        healthy = all(each["status"] == "HEALTHY" for each in deployments.values())
        return {"status": "RUNNING" if healthy else "DEPLOY_FAILED", "message": "", "deployments": deployments}


def _deployment(head, entry):
    replicas, error = entry.get("num_replicas", 1), entry.get("user_config", {}).get("error", "")
    if scaling := entry.get("autoscaling_config"):
        wanted = head.demand.get(entry["name"], scaling.get("initial_replicas", 0))
        replicas = min(max(wanted, scaling["min_replicas"]), scaling["max_replicas"])
    return {
        "status": "DEPLOY_FAILED" if error else "HEALTHY",
        "message": error,
        "target_num_replicas": replicas,
        "replicas": [] if error else [{"state": "RUNNING"}] * replicas,
        "deployment_config": {"autoscaling_config": scaling},
        "required_resources": {"CPU": 0.25},
    }
