"""Serve on the simulated nodes. What it does follows from its config.

An application whose import_path is `bad:app` fails to import, and `slow:app` takes `Serve.slow_seconds` to start. A
deployment whose user_config has `error` fails with that text. One that asks for GPUs has replicas only where a worker
has one for it.
"""

from rayshift_hooks.conventions import HEAD
from rayshift_hooks.plan.serve_report import share_of
from rayshift_node.contract import (
    SERVE_NAME_KEY,
    SPARES_KEY,
    serve_name,
)
from tests.simulation import twins

_DEPLOY_SECONDS = 0.5


class Serve:
    def __init__(self, nodes, clock):
        self._nodes, self._clock = nodes, clock
        self.slow_seconds = 20
        # Each (generation, config) that a head has submitted.
        self.submitted = []
        # What a config has done to users' requests.
        self.harm = []

    def replicas(self, generation):
        """Of the versions that have routes."""
        head = self._nodes.head(generation)
        spares = twins.running(head.config).keys() - twins.routed(head.config).keys() if head else ()
        return [node for node in self._nodes.of(generation) if node.has_replica and node.holder not in spares]

    def code(self, generation):
        """What main.py holds for the application that has the first route."""
        head = self._nodes.head(generation)
        return twins.code_of(head.config["applications"][0], head.mounted) if head and head.config else None

    def wanted(self, head, only=None):
        """How many replicas Serve wants on GPUs."""
        apps = [app for name, app in twins.running(head.config).items() if only in (None, name)]
        return sum(_target(head, app, entry) for app in apps for entry in app["deployments"] if _needs_gpu(entry))

    def place(self):
        """Returns whether a replica has started or stopped. The oldest stop first, unlike a ReplicaSet's pods."""
        moved = False
        for head in [node for node in self._nodes.values() if node.group == HEAD and node.config]:
            workers = [node for node in self._nodes.of(head.generation) if node.gpus and node.is_first]
            for node in (each for each in workers if each.has_replica and len(self._nodes.peers(each)) < each.hosts):
                node.has_replica, moved = False, True
            running = twins.running(head.config)
            for name in dict.fromkeys([*(node.holder for node in workers if node.holder not in running), *running]):
                if name in running and self._application(head, running[name])["status"] == "DEPLOY_FAILED":
                    continue
                holders = [
                    node for node in workers if node.has_replica and node.holder == name and self._nodes.is_whole(node)
                ]
                free = [node for node in workers if not node.has_replica and self._nodes.is_whole(node)]
                lacking = self.wanted(head, name) - len(holders)
                for node in free[:lacking] if lacking > 0 else holders[:-lacking]:
                    node.has_replica, node.holder, moved = lacking > 0, name, True
        return moved

    def report(self, head):
        proxies = [
            each.address for each in self._nodes.of(head.generation) if self._nodes.serves(each) or not each.gpus
        ]
        apps = {app["name"]: (app, "declarative") for app in head.config.get("applications", [])}
        for name, path in head.by_code.items():
            apps[name] = (
                path and {"name": name, "import_path": path, "route_prefix": f"/{name}", "deployments": []},
                "imperative",
            )
        applications = {
            name: {
                **self._application(head, app),
                "source": source,
                "deployed_app_config": app,
                "route_prefix": app.get("route_prefix", "/"),
            }
            for name, (app, source) in apps.items()
            if app
        }
        spares = {}
        if SPARES_KEY in head.config:
            for name, app in twins.running(head.config).items():
                if name in twins.routed(head.config):
                    applications.get(app["name"], {})[SERVE_NAME_KEY] = name
                else:
                    spares[name] = {**self._application(head, app), "source": "declarative"}
        return {
            **({SPARES_KEY: spares} if SPARES_KEY in head.config else {}),
            "applied_config_id": head.config.get("config_id"),
            "proxies": {address: {"node_ip": address, "status": "HEALTHY"} for address in proxies},
            "applications": applications,
        }

    def submit(self, head, config):
        if SPARES_KEY in config:
            if head.has_served:
                self._note_harm(head, config)
            head.whole |= twins.routed(head.config).keys() if head.has_served and not head.started else set()
            head.started = {**dict.fromkeys(twins.running(head.config), head.submitted_at), **head.started}
            head.started = {name: head.started.get(name, self._clock.time()) for name in twins.running(config)}
            head.whole &= head.started.keys()
        if not (head.has_served and any(node.gpus for node in self._nodes.of(head.generation))):
            head.submitted_at = self._clock.time()
        head.config, head.resized_at = config, self._clock.time()
        head.has_shut_down = config.get("target_capacity") == 0
        for app in config.get("applications", []):
            head.by_code.pop(app["name"], None)
        if head.autoscaling:  # Serve starts again from initial_replicas
            head.demand.clear()
        self.submitted.append((head.generation, config))

    def _note_harm(self, head, config):
        before, after = twins.running(head.config), twins.running(config)
        for name in before.keys() - after.keys():
            if any(node.open.get(name) for node in self._nodes.of(head.generation)):
                self.harm.append(f"{name} is deleted while it has requests")
            if name in twins.routed(head.config):
                self.harm.append(f"{name} is deleted while it has a route")
        for name in twins.routed(config).keys() - twins.routed(head.config).keys():
            if name not in before or self._application(head, before[name])["status"] != "RUNNING":
                self.harm.append(f"{name} gets a route before it runs")

    def _application(self, head, app):
        delay = self.slow_seconds if app["import_path"] == "slow:app" else _DEPLOY_SECONDS
        if self._clock.time() < head.started.get(serve_name(app), head.submitted_at) + delay:
            return {"status": "DEPLOYING", "message": "", "deployments": {}}
        if app["import_path"] == "bad:app":
            message = "ModuleNotFoundError: No module named 'bad'"
            return {"status": "DEPLOY_FAILED", "message": message, "deployments": {}}
        if not app.get("route_prefix", "/").startswith("/"):
            return {"status": "DEPLOY_FAILED", "message": "Invalid route_prefix", "deployments": {}}
        deployments = {entry["name"]: self._deployment(head, app, entry) for entry in app["deployments"]}
        statuses = {each["status"] for each in deployments.values()}
        status = (
            "DEPLOY_FAILED" if "DEPLOY_FAILED" in statuses else "DEPLOYING" if "UPDATING" in statuses else "RUNNING"
        )
        return {"status": status, "message": "", "deployments": deployments}

    def _deployment(self, head, app, entry):
        target, name = _target(head, app, entry), serve_name(app)
        error = entry.get("user_config", {}).get("error", "") if target else ""
        replicas, status = [] if error else [{"state": "RUNNING"}] * target, "HEALTHY"
        if _needs_gpu(entry):
            holders = [node for node in self._nodes.of(head.generation) if node.has_replica and node.holder == name]
            replicas = [{"state": "RUNNING", "node_ip": node.address, "pid": 1} for node in holders]
            head.whole |= {name} if len(replicas) >= target else set()
            # As in Serve, a deployment that has once been whole stays healthy while it is resized.
            was_whole = name in head.whole if head.started else head.has_served
            status = "UPDATING" if len(replicas) < target and not was_whole else status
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


def _target(head, app, entry):
    replicas = entry.get("num_replicas", 1)
    if scaling := entry.get("autoscaling_config"):
        demand = head.demand if serve_name(app) in twins.routed(head.config) else {}
        wanted = demand.get(entry["name"], scaling.get("initial_replicas", 0))
        replicas = min(max(wanted, scaling["min_replicas"]), scaling["max_replicas"])
    return share_of(replicas, head.config.get("target_capacity"))
