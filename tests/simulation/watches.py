"""The watcher's view of the API server: every change of the objects that it follows, in order."""

import copy

from rayshift_hooks.conventions import CLUSTER, label_of
from rayshift_hooks.kube.protocols import Change


class Watches:
    def __init__(self, api):
        self._api = api
        self._kinds, self._listed = set(), []
        # What Prometheus would get.
        self.metrics = ""

    def opened(self):
        """By a new process, which has missed all changes so far."""
        self._kinds, self._listed, self._api.journal = set(), [], []
        return self

    def follow(self, kind, labels):
        self._kinds.add(kind)
        self._listed.append(Change("LISTED", kind, self._api.find(kind, labels)))

    def changes(self):
        found, self._listed = self._listed, []
        for old, new in self._api.journal:
            old, new = (each if each and label_of(each, CLUSTER) else None for each in (old, new))
            if (item := new or old) and item["kind"] in self._kinds:
                kind = "DELETED" if new is None else "MODIFIED" if old else "ADDED"
                found.append(Change(kind, item["kind"], [copy.deepcopy(item)]))
        self._api.journal = []
        return found

    def publish(self, metrics):
        self.metrics = metrics
