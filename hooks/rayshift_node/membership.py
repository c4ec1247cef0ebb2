"""On a worker: reports to the head's roster, and acts on the answer."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from rayshift_node.health import Health

log = logging.getLogger(__name__)


class Membership:
    def __init__(
        self, pod: str, address: str, health: Health, report: Callable[[dict[str, Any]], dict[str, Any] | None]
    ) -> None:
        self._who = {"pod": pod, "address": address}
        self._health = health
        # Returns the roster's answer, or None while the head is away.
        self._report = report
        self._session: str | None = None
        self._has_served = False

    def enrol(self) -> bool:
        """Learns which cluster Ray is about to join. False until there is one."""
        self._session = (self._ask() or {}).get("session")
        return self._session is not None

    def run(self) -> None:
        health, quiet_until, reported = self._health, 0.0, None
        while True:
            seen = (health.raylet_healthy, health.has_proxy)
            if seen != reported or time.monotonic() >= quiet_until:
                self.step()
                hurried = health.orphaned or (health.has_proxy and not health.vouched_for)
                reported, quiet_until = seen, time.monotonic() + (0.2 if hurried else 3)
            time.sleep(0.1)

    def step(self) -> None:
        health, answer = self._health, self._ask()
        health.head_is_away = not (answer and answer["session"])
        if not answer or health.head_is_away:
            health.vouched_for |= self._has_served  # with the head away, its own proxy is all that it can go by
        elif "rejoin" in answer:
            if not health.orphaned:
                log.info("the head has restarted: serving on until it is this pod's turn to join it")
            health.orphaned = True
            if answer["rejoin"]:
                health.withdraw()
        elif answer["serves"]:
            health.vouched_for = self._has_served = True

    def _ask(self) -> dict[str, Any] | None:
        health = self._health
        state = {"joined": health.raylet_healthy, "proxy": health.has_proxy, "ready": health.vouched_for}
        return self._report({**self._who, "session": self._session, **state})
