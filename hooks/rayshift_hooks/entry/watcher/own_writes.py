"""Tells `LastSeen` which versions the watcher has written itself. `program` wraps the release in it.

A write that only removes a field names no writer. The watcher would take its own undoing of an added field for a
stranger's edit, and put that field back.
"""

from dataclasses import replace
from typing import Any, cast

from rayshift_hooks.conventions import Json, name_of
from rayshift_hooks.entry.watcher.last_seen import LastSeen
from rayshift_hooks.kube.protocols import Kube
from rayshift_hooks.kube.release import Release


def noting_writes(release: Release, memory: LastSeen) -> Release:
    return replace(release, kube=cast(Kube, _NotingKube(release.kube, memory))).with_owners(release.owners)


class _NotingKube:
    """Implements `Kube`."""

    def __init__(self, kube: Kube, memory: LastSeen) -> None:
        self._kube = kube
        self._memory = memory

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kube, name)

    def update(self, item: Json) -> Json:
        written = self._kube.update(item)
        self._memory.note_own_write((item["kind"], name_of(item)), written)
        return written

    def patch(self, kind: str, name: str, patch: Json | list[Json]) -> Json | None:
        if written := self._kube.patch(kind, name, patch):
            self._memory.note_own_write((kind, name), written)
        return written
