"""Asks and orders the agents in one generation's pods, several at a time. rayshift_node/contract.py has the words."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from rayshift_hooks.conventions import AGENT_KEY, GENERATION, STORAGE_KEY, Json, name_of
from rayshift_hooks.kube.release import Release, texts
from rayshift_hooks.model.observation import address, has_ended
from rayshift_node.contract import AgentStatus, Orders

_PARALLEL_CALLS = 16


class GenerationAgents:
    """The agents of one generation, which share a token."""

    def __init__(self, release: Release, name: str) -> None:
        self._release = release
        self._name = name
        self._token = ""

    @property
    def token(self) -> str:
        if not self._token:
            private = texts(self._release.get("Secret", self._name))
            self._release.report.hide(value for key, value in private.items() if key != STORAGE_KEY)
            self._token = private.get(AGENT_KEY, "")
        return self._token

    def get(self, pod: Json, path: str) -> Any | None:
        return self._release.agents.get(address(pod), self.token, path)

    def statuses(self, pods: list[Json]) -> dict[str, AgentStatus]:
        return self.get_all(pods, "/status")

    def get_all(self, pods: list[Json], path: str) -> dict[str, Any]:
        """By pod name, for those that answer."""
        running = [pod for pod in pods if address(pod)]
        ask = partial(self._release.agents.get, token=self.token, path=path)
        with ThreadPoolExecutor(_PARALLEL_CALLS) as pool:
            answers = pool.map(ask, map(address, running))
            return {name_of(pod): answer for pod, answer in zip(running, answers, strict=True) if answer}

    def order(self, orders: Orders, pods: list[Json] | None = None) -> list[str]:
        """Orders these pods, or else all. Returns the running pods that did not take the order."""
        asked = self._release.find("Pod", f"{GENERATION}={self._name}") if pods is None else pods
        running = [pod for pod in asked if pod["status"].get("phase") == "Running" and not has_ended(pod)]
        send = partial(self._release.agents.order, token=self.token, orders=orders)
        with ThreadPoolExecutor(_PARALLEL_CALLS) as pool:
            answers = pool.map(send, map(address, running))
            return [name_of(pod) for pod, taken in zip(running, answers, strict=True) if not taken]
