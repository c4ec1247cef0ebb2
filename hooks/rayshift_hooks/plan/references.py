"""The places where a pod names a ConfigMap or a Secret."""

from collections.abc import Iterator
from dataclasses import dataclass

from rayshift_hooks.conventions import Json

_DRIVERS_WITH_A_SECRET = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")


@dataclass(frozen=True)
class Reference:
    """The field `key` of `holder`, which names an object of this kind."""

    kind: str
    holder: Json
    key: str = "name"

    @property
    def name(self) -> str:
        return str(self.holder[self.key])

    def point_at(self, name: str) -> None:
        self.holder[self.key] = name


def containers(pod_spec: Json) -> list[Json]:
    return [*pod_spec.get("initContainers", []), *pod_spec["containers"]]


def references(pod_spec: Json) -> list[Reference]:
    places = _places(pod_spec)
    return [Reference(kind, holder, key) for kind, holder, key in places if holder and holder.get(key)]


def _places(pod_spec: Json) -> Iterator[tuple[str, Json | None, str]]:
    for secret in pod_spec.get("imagePullSecrets", []):
        yield "Secret", secret, "name"
    for volume in pod_spec.get("volumes", []):
        yield "ConfigMap", volume.get("configMap"), "name"
        yield "Secret", volume.get("secret"), "secretName"
        yield "Secret", volume.get("csi", {}).get("nodePublishSecretRef"), "name"
        yield "Secret", volume.get("azureFile"), "secretName"
        for driver in _DRIVERS_WITH_A_SECRET:
            yield "Secret", volume.get(driver, {}).get("secretRef"), "name"
        for source in volume.get("projected", {}).get("sources") or []:
            yield "ConfigMap", source.get("configMap"), "name"
            yield "Secret", source.get("secret"), "name"
    for container in containers(pod_spec):
        for variable in container.get("env", []):
            yield "ConfigMap", variable.get("valueFrom", {}).get("configMapKeyRef"), "name"
            yield "Secret", variable.get("valueFrom", {}).get("secretKeyRef"), "name"
        for source in container.get("envFrom", []):
            yield "ConfigMap", source.get("configMapRef"), "name"
            yield "Secret", source.get("secretRef"), "name"
