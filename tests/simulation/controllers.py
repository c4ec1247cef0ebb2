"""The garbage collector, Deployments, the kubelet and EndpointSlices.

A pod whose image is `missing` is never pulled, and `crashing` exits at once. One with a nodeSelector is Pending until
its `pool` is in `Controllers.pools`, and one with a GPU until one of `Controllers.gpus` is free.
"""

import math

from rayshift_hooks.conventions import GENERATION, annotation_of, is_going, name_of, timestamp
from rayshift_hooks.kube.release import owner_reference
from rayshift_hooks.plan.blueprint import ray_container
from tests.simulation.chart import GPU, RELEASE

_START_SECONDS = 0.5
_STOP_SECONDS = 0.5


def owned_by(api, owner):
    uid = owner["metadata"]["uid"]
    return [
        pod
        for pod in api.objects["Pod"].values()
        for each in pod["metadata"].get("ownerReferences", ())
        if each["uid"] == uid
    ]


def new_pod(api, owner, name):
    template = owner["spec"]["template"]
    metadata = {**template["metadata"], "name": name, "ownerReferences": [owner_reference("v1", owner)]}
    return api.create({"kind": "Pod", "metadata": metadata, "spec": template["spec"], "status": {"phase": "Pending"}})


def endpoints(api):
    """The pods that get the Serve Service's requests."""
    listed = api.objects["EndpointSlice"].get(f"{RELEASE}-serve", {}).get("endpoints", [])
    names = [each["targetRef"]["name"] for each in listed if each["conditions"]["ready"]]
    return [api.objects["Pod"][name] for name in names if name in api.objects["Pod"]]


class Controllers:
    def __init__(self, api, ray, clock):
        self._api, self._ray, self._clock = api, ray, clock
        self._pods_made = 0
        self._due = {}
        self._seen = {}
        self._all_ready = False
        self.pools = set()
        self.gpus = 100
        # The most GPUs that pods have asked for at once.
        self.peak_gpus = 0
        self.collects_garbage = True
        self.updates_endpoints = True

    def reconcile(self):
        if self.collects_garbage and self._is_behind("garbage", self._api.arrivals_and_departures):
            self._collect_garbage()
        if self._is_behind("deployments", self._versions("Deployment", "Pod")):
            for deployment in self._api.all("Deployment"):
                self._scale(deployment)
        if self._ray.serve.place() | self._is_behind("kubelet", self._versions("Pod")) or not self._all_ready:
            pods = self._api.all("Pod", GENERATION)
            self._all_ready = all(map(_is_ready, pods))
            self.peak_gpus = max(self.peak_gpus, sum(map(_has_gpu, pods)))
            for pod in pods:
                self._run(pod)
        if self.updates_endpoints and self._is_behind("endpoints", self._versions("Service", "Pod", "EndpointSlice")):
            for service in self._api.all("Service"):
                self._list_endpoints(service)

    def stop(self, pod):
        """Deletes a Ray pod, which takes a moment to end."""
        if node := self._ray.nodes.get(pod["status"].get("podIP")):
            node.draining = True
        if not is_going(pod):
            self._due[name_of(pod)] = self._clock.time() + _STOP_SECONDS
            self._api.patch("Pod", name_of(pod), {"metadata": {"deletionTimestamp": timestamp(self._clock.time())}})

    def lose(self, pod):
        """Its node is gone. Kubernetes evicts it, and no kubelet ever confirms that."""
        self._ray.nodes.pop(pod["status"]["podIP"])
        self.stop(pod)
        self._due[name_of(pod)] = math.inf
        evicted = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
        self._api.patch(
            "Pod", name_of(pod), {"status": {"conditions": [{"type": "Ready", "status": "False"}, evicted]}}
        )

    def _is_behind(self, controller, version):
        seen, self._seen[controller] = self._seen.get(controller), version
        return seen != version

    def _versions(self, *kinds):
        return [self._api.versions[kind] for kind in kinds]

    def _collect_garbage(self):
        items = [item for kind, named in self._api.objects.items() if kind != "Event" for item in named.values()]
        uids = {item["metadata"]["uid"] for item in items}
        for item in items:
            owners = item["metadata"].get("ownerReferences")
            if owners and owners[0]["uid"] not in uids and uids.isdisjoint(each["uid"] for each in owners):
                if item["kind"] == "Pod" and GENERATION in item["metadata"]["labels"]:
                    self.stop(item)
                else:
                    self._api.delete(item["kind"], name_of(item))

    def _scale(self, deployment):
        pods = [pod for pod in owned_by(self._api, deployment) if not is_going(pod)]
        size = deployment["spec"]["replicas"]
        for pod in sorted(pods, key=_worth, reverse=True)[size:]:
            self.stop(pod)
        for _ in range(size - len(pods)):
            self._pods_made += 1
            pod = new_pod(self._api, deployment, f"{name_of(deployment)}-{self._pods_made}")
            self._due[name_of(pod)] = self._clock.time() + _START_SECONDS

    def _run(self, pod):
        if self._clock.time() < self._due[name_of(pod)]:
            return
        node = self._ray.nodes.get(pod["status"].get("podIP"))
        if not is_going(pod):
            if _has_gpu(pod) and "nodeName" not in pod["spec"] and self._gpus_held() < self.gpus:
                pod = self._api.patch("Pod", name_of(pod), {"spec": {"nodeName": "node"}})
            if (status := self._status(pod, node)) != pod["status"]:
                self._api.update({**pod, "status": status})
        elif not node or node.retired or not node.in_flight:
            self._ray.nodes.pop(pod["status"].get("podIP"), None)
            self._api.delete("Pod", name_of(pod))

    def _gpus_held(self):
        return sum(_has_gpu(pod) and "nodeName" in pod["spec"] for pod in self._api.all("Pod", GENERATION))

    def _status(self, pod, node):
        pool, image = pod["spec"].get("nodeSelector", {}).get("pool"), ray_container(pod["spec"])["image"]
        container = {"name": "ray", "image": image, "restartCount": 0}
        if (pool and pool not in self.pools) or (_has_gpu(pod) and "nodeName" not in pod["spec"]):
            message = f"0/1 nodes are available: 1 Insufficient {'cpu' if pool else GPU}."
            return {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}
        if image == "missing":
            state = {"waiting": {"reason": "ErrImagePull", "message": "not found"}}
            return {"phase": "Pending", "containerStatuses": [{**container, "state": state}]}
        # Not an address, so that nothing can connect to it by mistake.
        address = f"{name_of(pod)}.invalid"
        if image == "crashing":
            self._api.logs.setdefault(name_of(pod), "Segmentation fault")
            state = {"terminated": {"exitCode": 139, "finishedAt": pod["metadata"]["creationTimestamp"]}}
            again = {**container, "state": state, "restartCount": 1}
            return {"phase": "Running", "podIP": address, "containerStatuses": [again]}
        if (node := node or self._ray.start(pod, address)) is None:
            return {"phase": "Pending"}
        ready = {"type": "Ready", "status": str(self._ray.is_ready(node))}
        running = {**container, "state": {"running": {}}, "containerID": name_of(pod)}
        return {"phase": "Running", "podIP": address, "conditions": [ready], "containerStatuses": [running]}

    def _list_endpoints(self, service):
        selector, name = service["spec"].get("selector"), name_of(service)
        if not selector:
            return
        endpoints = [
            {"targetRef": {"name": name_of(pod)}, "conditions": {"ready": _is_ready(pod)}}
            for pod in self._api.all("Pod", ",".join(f"{key}={value}" for key, value in selector.items()))
        ]
        if (old := self._api.objects["EndpointSlice"].get(name)) is None:
            labels, owners = {"kubernetes.io/service-name": name}, [owner_reference("v1", service)]
            metadata = {"name": name, "labels": labels, "ownerReferences": owners}
            self._api.create({"kind": "EndpointSlice", "metadata": metadata, "endpoints": endpoints})
        elif old["endpoints"] != endpoints:
            self._api.update({**old, "endpoints": endpoints})


def _is_ready(pod):
    return not is_going(pod) and {"type": "Ready", "status": "True"} in pod["status"].get("conditions", [])


def _has_gpu(pod):
    return GPU in ray_container(pod["spec"])["resources"]["limits"]


def _worth(pod):
    """A ReplicaSet removes the pods of least worth, and of equal ones the newest."""
    cost = int(annotation_of(pod, "controller.kubernetes.io/pod-deletion-cost") or 0)
    return pod["status"]["phase"] == "Running", _is_ready(pod), cost
