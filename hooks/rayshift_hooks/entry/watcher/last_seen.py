"""Remembers each object of the release as its rightful writer left it, and notices a deletion or a stranger's edit.

Kubernetes says who wrote what in `metadata.managedFields`. The hooks write as FIELD_MANAGER. Whatever applies the
chart, such as Helm or Argo CD, is known by the ConfigMaps that only it writes.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rayshift_hooks.conventions import FIELD_MANAGER, SERVICE, Json, is_going, label_of, name_of
from rayshift_hooks.kube.protocols import Change

ROUTE_KINDS = ("VirtualService", "DestinationRule", "HTTPRoute")
# By kind, the paths of what is guarded. The rest belongs to controllers, or to `repair`, as a Deployment's size does.
GUARDED: dict[str, list[tuple[str, ...]]] = {
    "ConfigMap": [("data",), ("binaryData",)],
    "Secret": [("data",)],
    "Service": [("spec", "type"), ("spec", "ports"), ("spec", "selector")],
    "Deployment": [("spec", "template", "spec")],
    "PodDisruptionBudget": [("spec",)],
    "Role": [("rules",)],
    "RoleBinding": [("subjects",)],
    **{kind: [("spec",)] for kind in (*ROUTE_KINDS, "Ingress")},
}
Key = tuple[str, str]
# Far more than one repair makes before the watches show them.
_OWN_WRITES_KEPT = 1000


@dataclass(frozen=True)
class Loss:
    """An object that was deleted or edited."""

    original: Json
    # The managers that edited it. None after a deletion.
    editors: set[str] | None


class LastSeen:
    """Fed with every change, in order for each kind."""

    def __init__(self) -> None:
        self.present: dict[Key, Json] = {}
        self.losses: dict[Key, Loss] = {}
        self._own_versions: deque[tuple[Key, str]] = deque(maxlen=_OWN_WRITES_KEPT)

    def note_own_write(self, key: Key, written: Json) -> None:
        self._own_versions.append((key, written["metadata"]["resourceVersion"]))

    def note(self, change: Change) -> bool:
        """Returns whether it may matter, which a Deployment's new status does not."""
        if change.type == "LISTED":
            # Changes may have been missed, so what is remembered may be older than what was lost.
            self.present = {key: item for key, item in self.present.items() if key[0] != change.kind}
            self.losses = {key: loss for key, loss in self.losses.items() if key[0] != change.kind}
            self.present.update({(change.kind, name_of(item)): item for item in change.items})
            return True
        (item,) = change.items
        key = change.kind, name_of(item)
        before = self.present.pop(key, None)
        if change.type != "DELETED":
            self.present[key] = item
        if change.kind in GUARDED:
            self._judge(key, before, self.present.get(key))
        return (
            before is None
            or change.kind != "Deployment"
            or _without_status(before) != _without_status(item)
            or key not in self.present
        )

    def of_kind(self, kind: str) -> list[Json]:
        return [item for key, item in self.present.items() if key[0] == kind]

    def installers(self, release: str) -> set[str]:
        found = [self.present.get(("ConfigMap", f"{release}-{name}")) for name in ("anchor", "settings")]
        return {manager for item in found if item for manager, _ in _writes(item)}

    def _judge(self, key: Key, before: Json | None, item: Json | None) -> None:
        loss = self.losses.get(key)
        original = loss.original if loss else before
        if original is None:
            return
        if item is None:
            self.losses[key] = Loss(original, None)
        elif before is None or is_going(item) or guarded(item) == guarded(original):
            self.losses.pop(key, None)
        elif guarded(item) != guarded(before):
            writers = {manager for manager, _ in _writes(item) - _writes(before)}
            # Removing a field leaves no writer, and neither does a second write within one second.
            has_shrunk = not set(_paths(guarded(before), key[0])) <= set(_paths(guarded(item), key[0]))
            is_own = (key, item["metadata"]["resourceVersion"]) in self._own_versions
            if not is_own and (writers - {FIELD_MANAGER} or (not writers and has_shrunk)):
                self.losses[key] = Loss(original, writers - {FIELD_MANAGER})
            else:
                self.losses.pop(key, None)


def guarded(item: Json) -> dict[tuple[str, ...], Any]:
    """By path. The selector of one of Helm's Services is left out, as the state says what it must be."""
    ours = [key for key in item["metadata"].get("labels") or {} if key.startswith("rayshift/")]
    paths: list[tuple[str, ...]] = [*GUARDED[item["kind"]], *(("metadata", "labels", key) for key in ours)]
    found = {}
    for path in (each for each in paths if not (each == ("spec", "selector") and label_of(item, SERVICE))):
        value: Any = item
        for key in path:
            value = (value or {}).get(key)
        found[path] = value
    return found


def _writes(item: Json) -> set[tuple[str, str]]:
    entries = item["metadata"].get("managedFields") or []
    return {(each["manager"], each.get("time", "")) for each in entries if each.get("subresource") != "status"}


def _without_status(item: Json) -> tuple[Any, ...]:
    return item["spec"], item["metadata"].get("labels"), item["metadata"].get("ownerReferences")


def _paths(value: Any, kind: str, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """A route's lists are written whole, so every change in one has a writer."""
    if isinstance(value, dict) or (isinstance(value, list) and kind not in ROUTE_KINDS):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(each, kind, (*path, key))
    elif value is not None:
        yield path
