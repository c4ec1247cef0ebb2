"""The small JSON records inside the state and inside a generation's ConfigMap.

They are TypedDicts, so that keys which a newer hook has added are written back unchanged. Keys are only ever added.
"""

from typing import NotRequired, TypedDict

from rayshift_hooks.conventions import Json


class Window(TypedDict):
    """A stretch of time in which a candidate's answers are judged. The agents keep the counts from its beginning."""

    # The name of the agents' mark.
    name: str
    # The Phase that it belongs to.
    phase: str
    began: float


class FailureRecord(TypedDict):
    """Why the last Helm action failed."""

    message: str
    generation: str | None
    revision: str
    # The id of the intent that failed.
    job: str
    time: str


class RollRecord(TypedDict):
    """A rolling upgrade that is under way. Each map is by generation name."""

    # A digest of the sizes that it is heading for.
    shape: str
    # The dump of each generation's CapacitySchedule.
    ladders: dict[str, Json]
    # The index of the step that each is moving to.
    at: dict[str, int]
    # The index of the highest step at which each is known to serve.
    serving: dict[str, int]
    # The rollout.timeout that it began with, which a later action with a shorter one needs for the walk back.
    timeout: NotRequired[float]


class EndedRoll(TypedDict):
    """The fields that a candidate had at the end of its roll."""

    roll: RollRecord
    weight: int
    level: float | None


# The last switch: the id of the intent that made it, and the generation that it went from. A switch that ended a roll
# keeps that too: the previous generation has few pods left, so a switch back must resume the roll to walk it back.
SwitchRecord = TypedDict("SwitchRecord", {"job": str, "from": str | None, "ended": NotRequired[EndedRoll]})


class PassedWith(TypedDict):
    """The fields of a Generation that are set when it passes the gate."""

    sizes: dict[str, int]
    limits: dict[str, list[int]]
    level: None
    pinned: dict[str, dict[str, Json]]
    overrides: list[str] | None
    digest: str
    pods_digest: str
    serve_digest: str


# What a generation last passed the gate with: for `helm test`, and for a repair of the state.
# `changedBy` is the id of the intent, if that was a change in place. `pods` has a digest of each group's pod.
GateRecord = TypedDict(
    "GateRecord",
    {
        "checks": list[Json],
        "extensions": dict[str, str],
        "with": PassedWith,
        "changedBy": str | None,
        "pods": dict[str, str],
    },
    total=False,
)
