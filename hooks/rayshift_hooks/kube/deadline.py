"""Bounds a request and its retries by the clock, for `client`.

urllib3 counts tries, and gives each a timeout of its own. So a server that hangs would multiply the wait.
"""

import time
from typing import Any, Self

import urllib3


class Deadline(urllib3.Timeout):
    """A timeout for all tries together. urllib3 clones it for each."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._at = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return self._at - time.monotonic()

    def clone(self) -> urllib3.Timeout:
        return urllib3.Timeout(connect=3, read=30, total=max(self.seconds_left, 0.1))


class TimedRetry(urllib3.Retry):
    """Also ends at the deadline that `new(deadline=...)` gives it."""

    deadline: Deadline | None = None

    def new(self, **changes: Any) -> Self:
        deadline = changes.pop("deadline", self.deadline)
        twin = super().new(**changes)
        twin.deadline = deadline
        return twin

    def is_exhausted(self) -> bool:
        return super().is_exhausted() or (self.deadline is not None and self.deadline.seconds_left <= 0)
