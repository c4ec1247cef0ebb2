"""The node agents and Ray's dashboard. A worker with GPUs is Ready only while it has a replica."""

import json

from rayshift_hooks.conventions import AGENT_KEY, GENERATION, GROUP, HEAD, label_of
from rayshift_hooks.kube.release import texts
from rayshift_hooks.plan.blueprint import hosts_of, ray_container
from rayshift_node.contract import (
    AUTOSCALING_FILE,
    HOST_INDEX_LABEL,
    MEMORY_PATH,
    REPLICA_LABEL,
    SERVE_FILE,
    TRAFFIC_PATH,
)
from tests.simulation import twins
from tests.simulation.nodes import Node, Nodes
from tests.simulation.runs import Drivers
from tests.simulation.serve import Serve

REPLICA_MEMORY = 1 << 30


class Ray:
    def __init__(self, api, clock):
        self._api = api
        self.version = "2.61.0"
        self.direct_ingress = False
        self.nodes = Nodes()
        self.serve = Serve(self.nodes, clock)
        self.drivers = Drivers(clock)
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
        node.replica, node.hosts = label_of(pod, REPLICA_LABEL), hosts_of(pod["spec"])
        node.is_first = label_of(pod, HOST_INDEX_LABEL) in ("", "0")
        copy = self._api.get("ConfigMap", pod["spec"]["volumes"][0]["configMap"]["name"])
        node.mounted = copy["data"]["main.py"] if copy else ""
        if node.group == HEAD:
            node.autoscaling = json.loads(mounted["data"].get(AUTOSCALING_FILE, "{}")) or None
            self.serve.submit(node, json.loads(mounted["data"][SERVE_FILE]))
        return node

    def is_ready(self, node):
        head = self.nodes.head(node.generation)
        if head and not head.has_served:
            head.has_served = all(
                each["status"] == "RUNNING" for each in self.serve.report(head)["applications"].values()
            )
            self.proven |= {head.generation} if head.has_served else set()
        return bool(head and head.has_served and (self.nodes.serves(node) or not node.gpus))

    def get(self, address, token, path):
        if (node := self._reach(address, token)) is None:
            return None
        if path == "/status":
            return self._status(node)
        if path.startswith(TRAFFIC_PATH):
            return {"marked": node.marks.get(path.removeprefix(TRAFFIC_PATH), []), "total": self._counts(node)}
        if path.startswith("/driver"):
            return self.drivers.get(node, path)
        if path == MEMORY_PATH:
            return {"free": node.free_memory, "processes": {"1": REPLICA_MEMORY}}
        if path == "/jobs":
            own = [{"record": {"submission_id": f"job-{number}"}, "logs": ""} for number in range(len(node.jobs))]
            return [*own, *node.job_copies]
        return None if node.dashboard_down else self._dashboard(node, path)

    def _dashboard(self, node, path):
        if path.startswith("/ray/api/v0/nodes"):
            nodes = [
                {
                    "state": "ALIVE",
                    "node_id": each.address,
                    "node_ip": each.address,
                    "resources_total": {"CPU": each.cpus, "GPU": each.gpus},
                }
                for each in self.nodes.of(node.generation)
            ]
            return {"data": {"result": {"result": nodes}}}
        if path.startswith("/ray/api/v0/actors"):
            actors = [
                {"class_name": "Helper", "node_id": each.address}
                for each in self.nodes.of(node.generation)
                if each.has_actor
            ]
            return {"data": {"result": {"result": actors}}}
        if path.startswith("/ray/api/v0/placement_groups"):
            return {"data": {"result": {"result": []}}}
        if path == "/ray/api/jobs/":
            return [{"status": status, "submission_id": f"job-{number}"} for number, status in enumerate(node.jobs)]
        assert path == "/ray/api/serve/applications/"
        return self.distort(node, self.serve.report(node))

    def order(self, address, token, orders):
        if (node := self._reach(address, token)) is None:
            return False
        if "mark" in orders:
            node.marks.setdefault(orders["mark"], self._counts(node))
        if "submit" in orders:
            self.drivers.submit(node, orders["submit"])
        node.shedding = orders.get("shed", node.shedding)
        node.job_copies = [*node.job_copies, *orders.get("jobs", [])]
        node.retired |= orders.get("retired", False)
        node.autoscaling = orders.get("autoscaling", node.autoscaling)
        if "serve" in orders and node.config and orders.get("replaces") in (None, node.config["config_id"]):
            self.serve.submit(node, json.loads(json.dumps(orders["serve"])))
        return True

    def _reach(self, address, token):
        node = self.nodes.get(address)
        return node if node and node.token == token and not node.silent else None

    def _counts(self, node):
        head = self.nodes.head(node.generation)
        return twins.series(node, head.config if head else {})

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
            "patches": {"twinNames": True},
            "directIngress": self.direct_ingress,
            "routed": list(twins.routed(head.config)) if (head := self.nodes.head(node.generation)) else None,
        }
