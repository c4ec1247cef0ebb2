"""Tells `LastSeen` which versions the watcher has written itself. `program` wraps the release in it.

A write that only removes a field names no writer. The watcher would take its own undoing of an added field for a
stranger's edit, and put that field back.
"""

from rayshift_hooks.entry.watcher.last_seen import LastSeen
from rayshift_hooks.kube.release import Release
from rayshift_hooks.kube.writes import Write, telling_writes


def noting_writes(release: Release, memory: LastSeen) -> Release:
    def note(write: Write) -> None:
        if write.method in ("update", "patch"):
            memory.note_own_write((write.kind, write.name), write.stored)

    return telling_writes(release, note).with_owners(release.owners)
