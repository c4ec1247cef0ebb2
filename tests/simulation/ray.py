"""The node agents, with the Ray and Serve behind them.

What Serve does follows from its config. An application whose import_path is `bad:app` fails to import, and `slow:app`
takes `Ray.slow_seconds` to start. A deployment whose user_config has `error` fails with that text. One that asks
for GPUs has replicas only where a worker has one for it, and only such workers are Ready.
"""

import json
from collections import Counter
from dataclasses import dataclass, field

from rayshift_hooks.conventions import AGENT_KEY, GENERATION, GROUP, HEAD, label_of
from rayshift_hooks.kube.release import texts
from rayshift_hooks.plan.blueprint import ray_container
from rayshift_hooks.plan.serve_report import share_of
from rayshift_node.contract import AUTOSCALING_FILE, SERVE_FILE, TRAFFIC_PATH, undivided

_DEPLOY_SECONDS = 0.5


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

    def counts(self):
        buckets = {str(index): number for index, number in self.buckets.items()}
        return [{**undivided(self.requests, self.errors), "application": "app", "buckets": buckets}]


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
        self.nodes[address], node.gpus = node, int(flags.get("--num-gpus", 0))
        if node.group == HEAD:
            node.autoscaling = json.loads(mounted["data"].get(AUTOSCALING_FILE, "{}")) or None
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
        return bool(head and head.has_served and (node.has_replica or not node.gpus))

    def replicas(self, generation):
        return [node for node in self.of(generation) if node.has_replica]

    def wanted(self, head):
        """How many replicas Serve wants on GPUs."""
        entries = [entry for app in head.config.get("applications", []) for entry in app["deployments"]]
        return sum(_target(head, entry) for entry in entries if _needs_gpu(entry))

    def place(self):
        """Returns whether a replica has started or stopped. The oldest stop first, unlike a ReplicaSet's pods."""
        moved = False
        for head in [node for node in self.nodes.values() if node.group == HEAD and node.config]:
            workers = [node for node in self.of(head.generation) if node.gpus]
            if not workers or any(
                each["status"] == "DEPLOY_FAILED" for each in self.serve(head)["applications"].values()
            ):
                continue
            holders = [node for node in workers if node.has_replica and not node.draining]
            free = [node for node in workers if not node.has_replica and not node.draining]
            lacking = self.wanted(head) - len(holders)
            for node in free[:lacking] if lacking > 0 else holders[:-lacking]:
                node.has_replica, moved = lacking > 0, True
        return moved

    def get(self, address, token, path):
        if (node := self._reach(address, token)) is None:
            return None
        if path == "/status":
            return self._status(node)
        if path.startswith(TRAFFIC_PATH):
            return {"marked": node.marks.get(path.removeprefix(TRAFFIC_PATH), []), "total": node.counts()}
        if path == "/jobs":
            own = [{"record": {"submission_id": f"job-{number}"}, "logs": ""} for number in range(len(node.jobs))]
            return [*own, *node.job_copies]
        if node.dashboard_down:
            return None
        if path.startswith("/ray/api/v0/nodes"):
            nodes = [
                {"state": "ALIVE", "node_ip": each.address, "resources_total": {"CPU": each.cpus, "GPU": each.gpus}}
                for each in self.of(node.generation)
            ]
            return {"data": {"result": {"result": nodes}}}
        if path.startswith("/ray/api/v0/placement_groups"):
            return {"data": {"result": {"result": []}}}
        if path == "/ray/api/jobs/":
            return [{"status": status, "submission_id": f"job-{number}"} for number, status in enumerate(node.jobs)]
        assert path == "/ray/api/serve/applications/"
        return self.distort(node, self.serve(node))

    def order(self, address, token, orders):
        if (node := self._reach(address, token)) is None:
            return False
        if "mark" in orders:
            node.marks.setdefault(orders["mark"], node.counts())
        node.shedding = orders.get("shed", node.shedding)
        node.job_copies = [*node.job_copies, *orders.get("jobs", [])]
        node.retired |= orders.get("retired", False)
        node.autoscaling = orders.get("autoscaling", node.autoscaling)
        if "serve" in orders and node.config:
            self._submit(node, json.loads(json.dumps(orders["serve"])))
        return True

    def serve(self, head):
        proxies = [each.address for each in self.of(head.generation) if each.has_replica or not each.gpus]
        apps = {app["name"]: (app, "declarative") for app in head.config.get("applications", [])}
        for name, path in head.by_code.items():
            apps[name] = path and {"import_path": path, "route_prefix": f"/{name}", "deployments": []}, "imperative"
        applications = {
            name: {**self._application(head, app), "source": source, "route_prefix": app.get("route_prefix", "/")}
            for name, (app, source) in apps.items()
            if app
        }
        return {
            "applied_config_id": head.config.get("config_id"),
            "proxies": {address: {"node_ip": address, "status": "HEALTHY"} for address in proxies},
            "applications": applications,
        }

    def _reach(self, address, token):
        node = self.nodes.get(address)
        return node if node and node.token == token and not node.silent else None

    def _submit(self, head, config):
        if not (head.has_served and any(node.gpus for node in self.of(head.generation))):
            head.submitted_at = self._clock.time()
        head.config, head.resized_at = config, self._clock.time()
        head.has_shut_down = config.get("target_capacity") == 0
        for app in config.get("applications", []):
            head.by_code.pop(app["name"], None)
        if head.autoscaling:  # Serve starts again from initial_replicas
            head.demand.clear()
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
            "autoscaling": node.autoscaling,
            "serve": keeper,
        }

    def _application(self, head, app):
        delay = self.slow_seconds if app["import_path"] == "slow:app" else _DEPLOY_SECONDS
        if self._clock.time() < head.submitted_at + delay:
            return {"status": "DEPLOYING", "message": "", "deployments": {}}
        if app["import_path"] == "bad:app":
            message = "ModuleNotFoundError: No module named 'bad'"
            return {"status": "DEPLOY_FAILED", "message": message, "deployments": {}}
        if not app.get("route_prefix", "/").startswith("/"):
            return {"status": "DEPLOY_FAILED", "message": "Invalid route_prefix", "deployments": {}}
        deployments = {entry["name"]: self._deployment(head, entry) for entry in app["deployments"]}
        statuses = {each["status"] for each in deployments.values()}
        status = (
            "DEPLOY_FAILED" if "DEPLOY_FAILED" in statuses else "DEPLOYING" if "UPDATING" in statuses else "RUNNING"
        )
        return {"status": status, "message": "", "deployments": deployments}

    def _deployment(self, head, entry):
        target = _target(head, entry)
        error = entry.get("user_config", {}).get("error", "") if target else ""
        replicas, status = [] if error else [{"state": "RUNNING"}] * target, "HEALTHY"
        if _needs_gpu(entry):
            replicas = [{"state": "RUNNING", "node_ip": node.address} for node in self.replicas(head.generation)]
            # As in Serve, a deployment that has once been whole stays healthy while it is resized.
            status = "UPDATING" if len(replicas) < target and not head.has_served else status
        return {
            "status": "DEPLOY_FAILED" if error else status,
            "message": error,
            "target_num_replicas": target,
            "replicas": replicas,
            "deployment_config": {
                "autoscaling_config": entry.get("autoscaling_config"),
                "num_replicas": entry.get("num_replicas", 1),
            },
            "required_resources": {"GPU": 1} if _needs_gpu(entry) else {"CPU": 0.25},
        }


def _needs_gpu(entry):
    return "num_gpus" in entry.get("ray_actor_options", {})


def _target(head, entry):
    replicas = entry.get("num_replicas", 1)
    if scaling := entry.get("autoscaling_config"):
        wanted = head.demand.get(entry["name"], scaling.get("initial_replicas", 0))
        replicas = min(max(wanted, scaling["min_replicas"]), scaling["max_replicas"])
    return share_of(replicas, head.config.get("target_capacity"))
