"""How many replicas an autoscaled deployment must have before it takes over, and the config that gets it there."""

import copy
import math
from collections.abc import Iterator

from rayshift_hooks.conventions import Json
from rayshift_hooks.plan import serve_config

# Application and deployment, to replicas.
Counts = dict[tuple[str, str], int]
Pinned = dict[str, dict[str, Json]]
_SIZES = ("min_replicas", "initial_replicas", "max_replicas")


def deployed(details: Json | None) -> Iterator[tuple[tuple[str, str], Json]]:
    """Each deployment in Serve's report of itself."""
    for application, report in (details or {}).get("applications", {}).items():
        for name, deployment in report["deployments"].items():
            yield (application, name), deployment


def running(deployment: Json) -> int:
    return sum(replica["state"] == "RUNNING" for replica in deployment["replicas"])


def autoscaling(deployment: Json) -> Json | None:
    scaling: Json | None = deployment["deployment_config"].get("autoscaling_config")
    return scaling


def carried(live: Json | None, percent: int = 100) -> Counts:
    return {key: math.ceil(running(deployment) * percent / 100) for key, deployment in deployed(live)}


def floors(counts: Counts, candidate: Json | None) -> Counts:
    """For the candidate's autoscaled deployments only: a fixed num_replicas is what the user asked for."""
    return {
        key: min(counts[key], scaling["max_replicas"])
        for key, deployment in deployed(candidate)
        if key in counts and (scaling := autoscaling(deployment))
    }


def lagging(wanted: Counts, candidate: Json | None) -> bool:
    """Whether the autoscaler, which sees no traffic, aims below the floor."""
    return any(deployment["target_num_replicas"] < wanted.get(key, 0) for key, deployment in deployed(candidate))


def to_pin(config: Json, wanted: Counts, candidate: Json | None) -> Pinned:
    """The autoscaling configs that only the code declares. Serve replaces such a config whole, so copy it whole."""
    declared = configured(config)
    pinned: Pinned = {}
    for key, deployment in deployed(candidate):
        if key not in declared and deployment["target_num_replicas"] < wanted.get(key, 0):
            pinned.setdefault(key[0], {})[key[1]] = autoscaling(deployment) or {}
    return pinned


def fixes_a_pinned_size(config: Json, pinned: Pinned) -> bool:
    """Dropping a pinned config would restart the replicas, so that cannot be done in place."""
    return any(
        entry["name"] in pinned.get(application, {}) and isinstance(entry.get("num_replicas"), int)
        for application, entry in serve_config.deployments(config)
    )


def differs_in_size(config: Json, report: Json | None) -> bool:
    """Whether Serve runs a deployment with another num_replicas than this config gives it."""
    present = {key: each["deployment_config"].get("num_replicas") for key, each in deployed(report)}
    sizes = {
        (application, entry["name"]): entry.get("num_replicas")
        for application, entry in serve_config.deployments(config)
    }
    return any(isinstance(size, int) and present.get(key, size) != size for key, size in sizes.items())


def configured(config: Json) -> set[tuple[str, str]]:
    """The deployments whose autoscaling this config sets, and can so change without a restart."""
    return {key for key, _ in _autoscaled(config)}


def sized(config: Json, pinned: Pinned, counts: Counts, hold: bool = False, tried: Counts | None = None) -> Json:
    """The config to submit. Autoscaled deployments start at `counts`; with `hold` they cannot shrink below them.

    `tried`: 1 for a deployment that must have a replica for a trial, and 0 for one that goes back to its minimum.
    """
    result = copy.deepcopy(config)
    for application in result.get("applications", []):
        entries = {entry["name"]: entry for entry in application["deployments"]}
        for name, scaling in sorted(pinned.get(application["name"], {}).items()):
            # Always last: the order of autoscaling configs is part of Serve's code version.
            entries[name] = {**entries.pop(name, {"name": name}), "autoscaling_config": dict(scaling)}
        application["deployments"] = list(entries.values())
    for key, entry in _autoscaled(result):
        scaling, auto = entry["autoscaling_config"], entry.get("num_replicas") == "auto"
        least, most = scaling.get("min_replicas", 1), scaling.get("max_replicas", 100 if auto else 1)
        if not isinstance(least, int) or not isinstance(most, int):
            continue  # Serve refuses it, and says why
        if (start := min(counts.get(key, 0), most)) > least:
            scaling["initial_replicas"] = start
            if hold:
                scaling["min_replicas"] = start
        elif tried and key in tried:
            scaling["min_replicas"] = scaling["initial_replicas"] = max(least, tried[key])
    return serve_config.with_id(result)


def keeping(config: Json, counts: Counts) -> Json:
    """Whenever Serve gets a config, it starts autoscaled deployments again at their initial size."""
    initial = {key: entry["autoscaling_config"].get("initial_replicas") or 0 for key, entry in _autoscaled(config)}
    return (
        sized(config, {}, {key: max(counts.get(key, 0), size) for key, size in initial.items()}) if initial else config
    )


def at_percent(config: Json, counts: Counts, percent: float) -> Json:
    """For a roll. Autoscaled deployments are held at `counts`, as Serve would take a percent of their limits."""
    if not config:
        return {}
    result = copy.deepcopy(config)
    for key, entry in _autoscaled(result):
        if counts.get(key):
            entry["autoscaling_config"].update(dict.fromkeys(_SIZES, counts[key]))
    return serve_config.with_id({**result, "target_capacity": percent})


def _autoscaled(config: Json) -> Iterator[tuple[tuple[str, str], Json]]:
    for application, entry in serve_config.deployments(config):
        if isinstance(entry.get("autoscaling_config"), dict):
            yield (application, entry["name"]), entry
