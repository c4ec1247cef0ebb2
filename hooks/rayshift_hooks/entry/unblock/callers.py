"""Finds a pod of the same Helm release that cannot become Ready until the new version serves."""

import json
import re
from collections.abc import Callable, Iterator

from rayshift_hooks.conventions import CLUSTER, HELM_RELEASE, Json, annotation_of, is_going, label_of, name_of
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.observation import has_ended, holds
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.plan.references import containers, references

# A probe that the live version satisfies passes within one period, which is 10 s unless it says otherwise.
_PERIOD_SECONDS = 10
_MARGIN_SECONDS = 5
_PROBES = ("readinessProbe", "startupProbe")


class Callers:
    """A pod counts if a probe or an init container names one of the chart's Services.

    Before the first version nothing can be harmed, so there a mention anywhere in the pod or its ConfigMaps is enough.
    """

    def __init__(self, release: Release, helm_release: str, first_version: bool, any_pod: bool) -> None:
        self._release = release
        self._helm_release = helm_release
        self._first_version = first_version
        self._any_pod = any_pod
        services = [name_of(each) for each in release.kube.find("Service", f"{CLUSTER}={release.name}", True)]
        self._names = re.compile(
            rf"(?<![\w-])({'|'.join(map(re.escape, [*services, f'{release.name}-serve']))})(?![\w-])"
        )
        # What `wait` has found: the pod, in words, and whether it is sure to be waiting for Ray.
        self.stuck = ""
        self.is_certain = False

    async def wait(self, deadline: float, checkpoint: Callable[[], None]) -> None:
        """Until such a pod has run unready for longer than its probes take, or no such pod can be unready."""
        since: dict[str, float] = {}
        while (now := self._release.clock.time()) < deadline:
            checkpoint()
            deployments = [each for each in self._release.kube.find("Deployment") if self._is_neighbour(each)]
            pods = [pod for pod in self._unready_pods(deployments) if self._counts(pod["spec"])]
            since = {name_of(pod): since.get(name_of(pod), now) for pod in pods if _has_started(pod)}
            for pod in (each for each in pods if name_of(each) in since):
                is_certain = self._waits_for_ray(pod["spec"])
                if (is_certain and self._first_version) or now - since[name_of(pod)] > _probe_seconds(pod["spec"]):
                    self.stuck, self.is_certain = f"the pod {name_of(pod)}", is_certain
                    return
            coming = [each["spec"]["template"]["spec"] for each in deployments if _lacks_pods(each)]
            if not pods and not any(map(self._counts, coming)):
                return
            await Wait(1)

    def _is_neighbour(self, item: Json) -> bool:
        """Argo CD sets no annotation, and Helm sets none on pods."""
        names = annotation_of(item, HELM_RELEASE), label_of(item, "app.kubernetes.io/instance")
        return self._helm_release in names and not label_of(item, CLUSTER)

    def _unready_pods(self, deployments: list[Json]) -> Iterator[Json]:
        selectors = [each["spec"]["selector"].get("matchLabels", {}).items() for each in deployments]
        for pod in self._release.kube.find("Pod"):
            labels = (pod["metadata"].get("labels") or {}).items()
            is_neighbour = self._is_neighbour(pod) or any(each and each <= labels for each in selectors)
            if is_neighbour and not (holds(pod, "Ready") or has_ended(pod) or is_going(pod)):
                yield pod

    def _counts(self, spec: Json) -> bool:
        if self._any_pod or self._waits_for_ray(spec):
            return True
        if not self._first_version:
            return False
        names = [each.name for each in references(spec) if each.kind == "ConfigMap"]
        texts = [(self._release.kube.get("ConfigMap", name) or {}).get("data") for name in names]
        return self._names_us([spec, texts])

    def _waits_for_ray(self, spec: Json) -> bool:
        for container in containers(spec):
            is_init = container not in spec["containers"]
            calls = json.dumps([container.get(key) for key in (*_PROBES, *(("command", "args") if is_init else ()))])
            used = [each.get("value") for each in container.get("env", []) if each["name"] in calls]
            if self._names_us([calls, used]):
                return True
        return False

    def _names_us(self, value: object) -> bool:
        return self._names.search(json.dumps(value)) is not None


def _has_started(pod: Json) -> bool:
    """A main container that keeps crashing has a fault of its own."""
    status = pod["status"]
    inits = status.get("initContainerStatuses", [])
    running = ["running" in each.get("state", {}) for each in [*inits, *status.get("containerStatuses", [])]]
    return any(running) or any(each["restartCount"] and not each.get("ready") for each in inits)


def _probe_seconds(spec: Json) -> float:
    probes = [container[key] for container in containers(spec) for key in _PROBES if key in container]
    periods = [each.get("initialDelaySeconds", 0) + each.get("periodSeconds", _PERIOD_SECONDS) for each in probes]
    return float(max(periods, default=_PERIOD_SECONDS) + _MARGIN_SECONDS)


def _lacks_pods(deployment: Json) -> bool:
    """Whether its controller has yet to make the pods of this revision."""
    status = deployment.get("status", {})
    is_behind = status.get("observedGeneration", 0) < deployment["metadata"].get("generation", 1)
    return bool(deployment["spec"]["replicas"] and (is_behind or not status.get("updatedReplicas")))
