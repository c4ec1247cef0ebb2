"""Works out which of the candidate's deployments takes over the load of which of live's. `rollout/live_load.py` asks.

The load follows the route, so a renamed application or deployment inherits the replicas of the one that it replaces.
"""

import math

from rayshift_hooks.conventions import Json
from rayshift_hooks.plan import capacity, schedule
from rayshift_hooks.plan.offers import Offer


def needed(live: Json | None, candidate: Json | None, percent: int) -> capacity.Counts:
    """For each autoscaled deployment in the candidate's report, its share of the replicas in live's."""
    found = {}
    for (application, name), deployment in capacity.deployed(candidate):
        if scaling := capacity.autoscaling(deployment):
            own = (candidate or {})["applications"][application]
            replicas = max((_inherited(old, own, name) for old in _replaced(live, application, own)), default=0)
            found[application, name] = min(math.ceil(replicas * percent / 100), scaling["max_replicas"])
    return found


def estimated(workers: int, candidate: Json | None, sizes: dict[str, int], offers: dict[str, Offer]) -> capacity.Counts:
    """When live does not say: a replica for each of its Ready `workers`, as far as pods of these `sizes` hold them."""
    found: capacity.Counts = {}
    for size in range(1, workers + 1):
        for key, replicas in capacity.floors({key: size for key, _ in capacity.deployed(candidate)}, candidate).items():
            if schedule.has_room(sizes, offers, schedule.demands(candidate, {**found, key: replicas}, [])):
                found[key] = replicas
    return found


def _replaced(live: Json | None, name: str, new: Json) -> list[Json]:
    """Live's applications that have its name or its route."""
    route = new.get("route_prefix")
    applications = (live or {}).get("applications", {})
    return [old for own, old in applications.items() if own == name or (route and old.get("route_prefix") == route)]


def _inherited(old: Json, new: Json, name: str) -> int:
    """A deployment with a new name may replace any of those whose names are gone."""
    if name in old["deployments"]:
        return _placed(old["deployments"][name])
    return max((_placed(each) for key, each in old["deployments"].items() if key not in new["deployments"]), default=0)


def _placed(deployment: Json) -> int:
    """A replica that is still loading counts, as the traffic needs it. One with no node may never get one."""
    loading = sum(each["state"] == "STARTING" and bool(each.get("node_id")) for each in deployment["replicas"])
    return capacity.running(deployment) + loading
