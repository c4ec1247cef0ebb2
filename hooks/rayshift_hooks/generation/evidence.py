"""Quotes a generation's logs and Events: while it starts, and as what it leaves behind when it has failed."""

import re

from rayshift_hooks.conventions import GROUP, HEAD, RAY_CONTAINER, Json, label_of, name_of, without_colours
from rayshift_hooks.kube.release import Release, encoded
from rayshift_hooks.model.observation import address, holds, staying
from rayshift_hooks.plan.references import containers

KEY = "evidence.txt"
_PODS_KEPT = 8
_LARGEST = 500_000
_LINES_SHOWN = 5
_PODS_READ = 4
# The title and the percent of a progress bar, as tqdm draws it. No more of a line is quoted, as it may hold a secret.
_PROGRESS = re.compile(r"(?m)(?:^|\r|[\])] )([A-Za-z][\w .,()/-]{0,70}): +(\d{1,3})%(?:\|| Completed)")


def warnings(release: Release, generation: str) -> list[str]:
    """Kubernetes' own Warning Events about a generation's objects, the oldest first."""
    return [
        f"{event['involvedObject']['name']}: {event.get('reason')}: {event.get('message', '')}"
        for event in _events(release, generation)
        # A worker with no replica fails its readiness probe by design.
        if event.get("type") == "Warning" and event.get("reason") != "Unhealthy"
    ]


def from_kueue(release: Release, generation: str, reason: str) -> str:
    """Its latest Event of that reason about the generation's Workload, or nothing."""
    own = [each for each in _events(release, generation) if each["involvedObject"].get("kind") == "Workload"]
    return next((each.get("message", "") for each in reversed(own) if each.get("reason", "").startswith(reason)), "")


def _events(release: Release, generation: str) -> list[Json]:
    """Kueue's Workload has the generation's own name."""
    events = release.kube.find("Event")
    own = [each for each in events if f"{each['involvedObject'].get('name', '')}-".startswith(f"{generation}-")]
    return sorted(own, key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")


def progress(release: Release, pods: list[Json]) -> str:
    """The latest progress bar in the log of a pod that does not serve yet, or nothing."""
    starting = [pod for pod in staying(pods) if not holds(pod, "Ready") and address(pod)]
    for pod in sorted(starting, key=lambda pod: label_of(pod, GROUP) == HEAD)[:_PODS_READ]:
        if bars := _PROGRESS.findall(without_colours(release.kube.log(name_of(pod), RAY_CONTAINER))):
            return f"{name_of(pod)} says: {bars[-1][0]}: {bars[-1][1]}%"
    return ""


def last_words(release: Release, pod: str, container: str) -> str:
    log = release.kube.log(pod, container, previous=True)
    if not log or log.startswith("unable to retrieve"):
        log = release.kube.log(pod, container)
    lines = [line[:300] for line in without_colours(log).splitlines() if line.strip(" ^~")]
    return "\n".join(lines[-_LINES_SHOWN:])


def save(release: Release, generation: str, pods: list[Json], error: str) -> None:
    """In a Secret, because a log may hold secrets that the report cannot know to hide."""
    sections = [error, "== Events", *warnings(release, generation)]
    for pod in sorted(pods, key=lambda pod: label_of(pod, GROUP) != HEAD)[:_PODS_KEPT]:
        for container in containers(pod["spec"]):
            for previous in (True, False):
                if log := release.kube.log(name_of(pod), container["name"], previous):
                    sections += [f"== {name_of(pod)} {container['name']}{' (before its restart)' * previous}", log]
    text = release.report.redact(without_colours("\n".join(sections)))
    kept = text.encode()[:_LARGEST].decode(errors="ignore")  # the cut may fall inside a character
    name, data = f"{release.name}-evidence", encoded({KEY: kept.encode()})
    if release.ensure({"kind": "Secret", "metadata": {"name": name}, "data": data}).get("data") != data:
        release.kube.patch("Secret", name, {"data": data})
