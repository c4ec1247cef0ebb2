"""Serve's autoscaler and Ray's, for GPU workers. Only a generation that gets requests has demand."""

from rayshift_hooks.conventions import GENERATION, GROUP, HEAD, is_going, label_of, name_of
from tests.simulation.controllers import endpoints

_ROUND_SECONDS = 1
_DOWNSCALE_SECONDS = 3


class Autoscaler:
    def __init__(self, api, ray, controllers, clock):
        self._api, self._ray, self._controllers, self._clock = api, ray, controllers, clock
        self._next_at = 0
        # By address: when a head last had traffic, and a worker a replica.
        self._used_at = {}
        # The replicas that users' traffic needs.
        self.demand = 2

    def reconcile(self):
        if self._clock.time() < self._next_at:
            return
        self._next_at = self._clock.time() + _ROUND_SECONDS
        for head in [node for node in self._ray.nodes.values() if node.group == HEAD and node.autoscaling]:
            if any(label_of(pod, GENERATION) == head.generation for pod in endpoints(self._api)):
                head.demand["Model"], self._used_at[head.address] = self.demand, self._clock.time()
            elif min(self._unused_for(head), self._clock.time() - head.resized_at) > _DOWNSCALE_SECONDS:
                head.demand["Model"] = 0
            group = head.autoscaling["available_node_types"]["cpu"]
            if not group["node_config"]["paused"]:
                self._resize(head, group)

    def _resize(self, head, group):
        pods = [pod for pod in self._api.all("Pod", f"{GENERATION}={head.generation},{GROUP}=cpu") if not is_going(pod)]
        size = len(pods)
        wanted = min(max(self._ray.serve.wanted(head), group["min_workers"]), group["node_config"]["most"])
        if size < wanted and not head.shedding:
            size = wanted
        for pod in pods:
            node = self._ray.nodes.get(pod["status"].get("podIP"))
            if node and node.has_replica:
                self._used_at[node.address] = self._clock.time()
            idle = node and self._unused_for(node) > group["idle_timeout_s"] and size > wanted
            # Ray ends a pod that is over the limit whatever runs on it.
            if idle or size > group["max_workers"]:
                self._controllers.stop(self._api.get("Pod", name_of(pod)))
                size -= 1
        if size != len(pods):
            self._api.patch("Deployment", group["node_config"]["deployment"], {"spec": {"replicas": size}})

    def _unused_for(self, node):
        return self._clock.time() - self._used_at.setdefault(node.address, self._clock.time())
