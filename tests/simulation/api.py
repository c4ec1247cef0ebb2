"""The API server of one namespace, as the Kube protocol."""

import copy
import functools
import json
import marshal
import re
from collections import defaultdict

from rayshift_hooks.conventions import name_of, timestamp
from rayshift_hooks.errors import ApiError

_timestamp = functools.lru_cache(timestamp)


class ApiServer:
    namespace = "ml"

    def __init__(self, clock):
        # Kind, then name. A stored object is replaced, never edited. Controllers read it; others get copies.
        self.objects = defaultdict(dict)
        self.logs = {}
        # What the hooks' account is told that it may do: RBAC's rules, and verbs that another authorizer allows.
        self.rules, self.allowed_verbs = [], ()
        self.changes = 0
        # By kind, the number of its last change.
        self.versions = defaultdict(int)
        # Creations and deletions, which alone can leave an object without its owner.
        self.arrivals_and_departures = 0
        # While a watcher runs: each object before and after each change.
        self.journal = None
        self._clock = clock
        # By resourceVersion: the object, and its metadata alone, ready to be copied.
        self._packed = {}
        # By kind, then selector.
        self._selected = defaultdict(dict)

    def __deepcopy__(self, memo):
        twin = copy.copy(self)
        twin.objects = defaultdict(dict, {kind: dict(named) for kind, named in self.objects.items()})
        twin.logs, twin._packed, twin._selected = dict(self.logs), dict(self._packed), defaultdict(dict)
        twin.versions, twin.journal = self.versions.copy(), None
        memo[id(self)] = twin
        twin._clock = copy.deepcopy(self._clock, memo)
        return twin

    def all(self, kind, labels=""):
        named, selected = self.objects[kind], self._selected[kind]
        if labels not in selected:
            names = list(named)
            for test in _selector(labels):
                names = [name for name in names if test(named[name]["metadata"].get("labels") or {})]
            selected[labels] = names
        return [named[name] for name in selected[labels]]

    def get(self, kind, name):
        item = self.objects[kind].get(name)
        return item and self._copy(item)

    def find(self, kind, labels="", metadata_only=False):
        found = self.all(kind, labels)
        return [self._copy(item, metadata_only) for item in (sorted(found, key=name_of) if len(found) > 1 else found)]

    def create(self, item):
        if item["kind"].startswith("SelfSubject"):
            verb = item["spec"].get("resourceAttributes", {}).get("verb")
            return {**item, "status": {"resourceRules": self.rules, "allowed": verb in self.allowed_verbs}}
        if name_of(item) in self.objects[item["kind"]]:
            raise ApiError(409, f"{name_of(item)} already exists")
        born = {"uid": f"uid-{self.changes}", "creationTimestamp": _timestamp(int(self._clock.time()))}
        return self._store({**item, "metadata": {**item["metadata"], **born}})

    def update(self, item):
        old = self.objects[item["kind"]].get(name_of(item))
        if old is None:
            raise ApiError(404, f"{name_of(item)} not found")
        _require(old, {key: item["metadata"][key] for key in ("uid", "resourceVersion") if key in item["metadata"]})
        born = {key: old["metadata"][key] for key in ("uid", "creationTimestamp")}
        return self._store({**item, "metadata": {**item["metadata"], **born}})

    def patch(self, kind, name, patch):
        if (item := self.objects[kind].get(name)) is None:
            return None
        return self.update(_json_patched(self._copy(item), patch) if isinstance(patch, list) else _merged(item, patch))

    def delete(self, kind, name, preconditions=None):
        if item := self.objects[kind].get(name):
            _require(item, preconditions or {})
            del self.objects[kind][name]
            self._note(item, None)
            self._selected[kind].clear()
            self.changes += 1
            self.versions[kind] = self.changes
            self.arrivals_and_departures += 1

    def log(self, pod, container, previous=False):
        return self.logs.get(pod, "")

    def edit(self, kind, name, patch, manager="kubectl-edit"):
        """A patch that leaves its writer's name, as a real server does for every write."""
        entry = {"manager": manager, "time": str(self.changes)}
        return self.patch(kind, name, _merged(patch, {"metadata": {"managedFields": [entry]}}))

    def _note(self, old, new):
        if self.journal is not None:
            self.journal.append((old, new))

    def _store(self, item):
        old = self.objects[item["kind"]].get(name_of(item))
        # A write that changes nothing keeps its resourceVersion.
        if item != old and (item := json.loads(json.dumps(item))) != old:
            self.changes += 1
            self.versions[item["kind"]] = self.changes
            self.arrivals_and_departures += old is None
            item["metadata"]["resourceVersion"] = str(self.changes)
            self.objects[item["kind"]][name_of(item)] = item
            self._note(old, item)
            if old is None or old["metadata"].get("labels") != item["metadata"].get("labels"):
                self._selected[item["kind"]].clear()
            brief = {"kind": item["kind"], "metadata": item["metadata"]}
            self._packed[str(self.changes)] = marshal.dumps(item), marshal.dumps(brief)
        return self._copy(item)

    def _copy(self, item, metadata_only=False):
        return marshal.loads(self._packed[item["metadata"]["resourceVersion"]][metadata_only])


def _require(item, preconditions):
    if any(item["metadata"][key] != value for key, value in preconditions.items()):
        raise ApiError(409, f"{name_of(item)} has been modified")


def _merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value)
    return result


def _json_patched(item, operations):
    for operation in operations:
        *parents, key = (part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:])
        holder = functools.reduce(dict.__getitem__, parents, item)
        verb, value = operation["op"], operation.get("value")
        if (verb != "add" and key not in holder) or (verb == "test" and holder[key] != value):
            raise ApiError(422, f"cannot {verb} {operation['path']}")
        if value is None:
            holder.pop(key, None)
        else:
            holder[key] = value
    return item


@functools.cache
def _selector(text):
    return [_requirement(each) for each in re.findall(r"(?:[^,(]|\([^)]*\))+", text)]


def _requirement(text):
    if match := re.fullmatch(r"(\S+) in \((.*)\)", text):
        return lambda labels: labels.get(match[1]) in match[2].split(",")
    if match := re.fullmatch(r"([^!=]+)(!?=)(.*)", text):
        return lambda labels: (labels.get(match[1]) == match[3]) == (match[2] == "=")
    return lambda labels: text in labels
