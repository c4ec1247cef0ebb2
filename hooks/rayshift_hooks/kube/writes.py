"""Tells a listener of each write to Kubernetes that holds. The repair Job logs them, and the watcher notes its own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast

from rayshift_hooks.conventions import Json, name_of
from rayshift_hooks.kube.protocols import Kube
from rayshift_hooks.kube.release import Release


class Write(NamedTuple):
    method: Literal["create", "update", "patch", "delete"]
    kind: str
    name: str
    # The object or the patch, and the object as Kubernetes stored it. Both are empty for a deletion.
    sent: Json | list[Json]
    stored: Json


def telling_writes(release: Release, listener: Callable[[Write], None]) -> Release:
    """The same release, in which `listener` runs after each write."""
    return replace(release, kube=cast(Kube, _TellingKube(release.kube, listener)))


class _TellingKube:
    """Implements `Kube`."""

    def __init__(self, kube: Kube, listener: Callable[[Write], None]) -> None:
        self._kube = kube
        self._tell = listener

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kube, name)

    def create(self, item: Json) -> Json:
        stored = self._kube.create(item)
        self._tell(Write("create", item["kind"], name_of(item), item, stored))
        return stored

    def update(self, item: Json) -> Json:
        stored = self._kube.update(item)
        self._tell(Write("update", item["kind"], name_of(item), item, stored))
        return stored

    def patch(self, kind: str, name: str, patch: Json | list[Json]) -> Json | None:
        if stored := self._kube.patch(kind, name, patch):
            self._tell(Write("patch", kind, name, patch, stored))
        return stored

    def delete(self, kind: str, name: str, preconditions: Json | None = None) -> None:
        self._kube.delete(kind, name, preconditions)
        self._tell(Write("delete", kind, name, {}, {}))
