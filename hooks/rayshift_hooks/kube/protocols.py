"""Everything outside the program, behind small protocols, so that tests can put a simulation in its place."""

from typing import Any, NamedTuple, Protocol

from rayshift_hooks.conventions import Json
from rayshift_node.contract import Orders


class Kube(Protocol):
    """One namespace. A refusal raises ApiError."""

    namespace: str

    def get(self, kind: str, name: str) -> Json | None: ...
    def find(self, kind: str, labels: str = "", metadata_only: bool = False) -> list[Json]: ...
    def create(self, item: Json) -> Json: ...
    def update(self, item: Json) -> Json: ...
    def patch(self, kind: str, name: str, patch: Json | list[Json]) -> Json | None: ...
    def delete(self, kind: str, name: str, preconditions: Json | None = None) -> None: ...
    def log(self, pod: str, container: str, previous: bool = False) -> str: ...


class Change(NamedTuple):
    """What a watch shows."""

    # ADDED, MODIFIED or DELETED, with one item. LISTED has every item, and comes first and after a gap.
    type: str
    kind: str
    items: list[Json]


class Watches(Protocol):
    """What only the watcher needs: changes as they happen, and a port for its metrics."""

    def follow(self, kind: str, labels: str) -> None: ...
    def changes(self) -> list[Change]: ...
    def publish(self, metrics: str) -> None: ...


class Agents(Protocol):
    """The node agents, by pod address. No answer is None."""

    def get(self, address: str, token: str, path: str) -> Any | None: ...
    def order(self, address: str, token: str, orders: Orders) -> bool: ...


class Clock(Protocol):
    """It cannot sleep. Code that has to wait says so with a `Wait`, and the entry point sleeps."""

    def time(self) -> float: ...
