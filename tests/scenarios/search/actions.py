"""What users do. To teach the search another kind of upgrade, add a line to UPGRADES."""

from dataclasses import replace
from typing import NamedTuple

from tests.simulation.chart import RELEASE, VETO, Values, extension, serving

ROLLOUT = {"keepPrevious": 3, "drainTimeout": 8}
FIRST = Values(serve=serving(user_config={}), rollout=ROLLOUT)
# The replicas that users' traffic needs at first, and at most.
DEMAND, MOST_DEMAND = 2, 4
# An image or a main.py that begins with this passes the gate, and then fails every request.
FAILING = "failing"
_ONE_GPU = {"user_config": {}, "ray_actor_options": {"num_gpus": 1}}
# A sound upgrade must succeed, so it must fit. A roll takes up to 34 s with the injected latency. It may first wait as
# long again for another action's walk back.
_ROLLS = {"strategy": "rolling", "timeout": 90}
_ROLLING = Values(serve=serving(num_replicas=2, **_ONE_GPU), workers=2, gpus=True, rollout=ROLLOUT, pace=_ROLLS)
# Users' traffic keeps it at two workers.
_AUTOSCALED = replace(
    _ROLLING, serve=serving(autoscaling_config={"min_replicas": 1, "max_replicas": 3}, **_ONE_GPU), limits=(0, 3)
)
_SWAPS = {"swapApplications": ["app"]}


class Fleet(NamedTuple):
    first: Values
    gpus: int = 100
    # Whether a balancer that follows the Service late is in front of it.
    balanced: bool = False
    # Whether its traffic may rise. A roll holds the autoscalers still, so this is only for blueGreen.
    grows: bool = False


FLEETS = {
    "cpu": Fleet(FIRST),
    "one spare": Fleet(_ROLLING, 4),
    "no spare": Fleet(replace(_ROLLING, pace={**_ROLLS, "maxUnavailable": 1}), 3),
    "autoscaled": Fleet(replace(_AUTOSCALED, pace={})),
    "autoscaled and rolling": Fleet(_AUTOSCALED, 3),
    # With room for the traffic to rise.
    "growing": Fleet(
        replace(
            _AUTOSCALED,
            serve=serving(autoscaling_config={"min_replicas": 1, "max_replicas": MOST_DEMAND}, **_ONE_GPU),
            limits=(0, MOST_DEMAND),
            pace={},
        ),
        grows=True,
    ),
    "balanced": Fleet(replace(FIRST, pace={"overlap": 2}), balanced=True),
    "balanced and rolling": Fleet(replace(_ROLLING, pace={**_ROLLS, "overlap": 2}), 4, balanced=True),
}
SWAPPING_FLEETS = {
    "swapping": Fleet(replace(FIRST, pace=_SWAPS)),
    "swapping on GPUs": Fleet(replace(_ROLLING, pace=_SWAPS), 100),
    "swapping and rolling": Fleet(replace(_ROLLING, pace={**_ROLLS, **_SWAPS}), 100),
    "swapping and autoscaled": Fleet(replace(_AUTOSCALED, pace=_SWAPS)),
}
FLEETS |= SWAPPING_FLEETS


class Version(NamedTuple):
    """What users can tell apart."""

    image: str
    workers: int
    import_path: str
    replicas: int
    user_config: str
    code: str
    groups: int

    @classmethod
    def of(cls, image, workers, serve, code, groups):
        (application,) = serve["applications"]
        model = application["deployments"][0]
        replicas, user_config = model.get("num_replicas", 1), str(model["user_config"])
        return cls(image, workers, application["import_path"], replicas, user_config, code, groups)

    @classmethod
    def asked_by(cls, values):
        return cls.of(values.image, values.workers, values.serve, values.code, values.groups)


def failing_part(values):
    """The image or the code that fails every request, if either does."""
    return next((each for each in (values.image, values.code) if each.startswith(FAILING)), None)


def is_sound(values):
    """Whether these values deserve to go live."""
    return passes_the_gate(values) and not values.extensions


def _has_a_broken_idle_part(values):
    return len(values.serve["applications"][0]["deployments"]) > 1


def passes_the_gate(values):
    version = Version.asked_by(values)
    broken = version.image in ("crashing", "missing") or version.import_path == "bad:app"
    broken = broken or _has_a_broken_idle_part(values) or is_hopeless(values)
    return not (broken or "error" in version.user_config or values.extensions == VETO)


def is_hopeless(values):
    """Whether the values alone show that it cannot work."""
    return "route_prefix" in values.serve["applications"][0]


def plain(values):
    """The same version, rolled out in the ordinary way."""
    return replace(values, rollout=ROLLOUT, extensions={})


def _rolled(values, **rollout):
    return replace(values, rollout={**ROLLOUT, **rollout})


def _served(values, **changes):
    (application,) = values.serve["applications"]
    model = {key: value for key, value in application["deployments"][0].items() if key != "name"}
    return replace(values, serve=serving(**{"import_path": application["import_path"], **model, **changes}))


def _resized(values):
    if values.limits:
        return replace(values, limits=(0, values.limits[1] ^ 1))
    workers = (5 if values.gpus else 3) - values.workers
    return _served(replace(values, workers=workers), num_replicas=workers)


def _at_zero(values):
    """With one more deployment, which cannot start and has no replica."""
    (application,) = values.serve["applications"]
    idle = {
        "name": "Idle",
        "autoscaling_config": {"min_replicas": 0, "max_replicas": 1},
        "user_config": {"error": "no"},
    }
    deployments = [application["deployments"][0], idle]
    return replace(values, serve={"applications": [{**application, "deployments": deployments}]})


def _hopeless(values):
    return replace(values, serve={"applications": [{**values.serve["applications"][0], "route_prefix": "no-slash"}]})


def _weighted(values, weight):
    return _rolled(values, weight=weight if values.routers else 0)


def _stepped(values):
    return _rolled(values, steps=[{"weight": 30, "pause": 1}] if values.routers else [])


class Choices(NamedTuple):
    """What an upgrade may start from, all `plain`."""

    # What serves.
    live: Values
    # The same, with an image that is new.
    new: Values
    # The last revision's values, even if it failed or is held.
    last: Values
    # What serves, with a main.py that is new.
    edited: Values


UPGRADES = {
    "good": lambda it: it.new,
    "no standby": lambda it: _rolled(it.new, keepPrevious=0),
    "slow": lambda it: _served(it.new, import_path="slow:app"),
    "out of time": lambda it: _rolled(_served(it.new, import_path="slow:app"), timeout=3, keepFailed=4),
    "crashing": lambda it: replace(it.live, image="crashing"),
    "bad import": lambda it: _served(it.new, import_path="bad:app"),
    "vetoed": lambda it: replace(it.new, extensions=VETO),
    "vetoed and kept": lambda it: _rolled(replace(it.new, extensions=VETO), keepFailed=4),
    "broken replica": lambda it: _served(it.new, user_config={"error": "no"}),
    "vetoed late": lambda it: replace(it.new, extensions=extension("before_switch", "raise Veto('too late')")),
    "in place": lambda it: _resized(it.live),
    "broken in place": lambda it: _served(_resized(it.live), user_config={"error": "no"}),
    "broken at zero": lambda it: _at_zero(it.new),
    "no-op": lambda it: it.live,
    "again": lambda it: it.last,
    "again resized": lambda it: _resized(it.last),
    "hold": lambda it: _weighted(it.new, 20),
    "hold again": lambda it: _weighted(it.last, 50),
    "steps": lambda it: _stepped(it.new),
    "mirror": lambda it: _rolled(it.new, steps=[{"mirror": 50, "pause": 1}] if it.new.routers else []),
    "bake": lambda it: _rolled(it.new, bake=2),
    "bake in place": lambda it: _rolled(_resized(it.live), bake=2),
    "failing bake": lambda it: _rolled(replace(it.new, image=f"{FAILING}-{it.new.image}"), bake=4),
    "failing hold": lambda it: _weighted(replace(it.new, image=f"{FAILING}-{it.new.image}"), 20),
    "new password": lambda it: replace(it.new, password=it.new.image),
    "hopeless recreate": lambda it: _rolled(_hopeless(it.new), strategy="recreate"),
    "recreate": lambda it: _rolled(it.new, strategy="recreate"),
    "broken recreate": lambda it: _rolled(replace(it.live, image="crashing"), strategy="recreate"),
}
# For the fleets that list their application.
SWAPS = {
    "swap": lambda it: it.edited,
    "swap with no standby": lambda it: _rolled(it.edited, keepPrevious=0),
    "swap with a long standby": lambda it: _rolled(it.edited, keepPrevious=30),
    "slow swap": lambda it: _served(it.live, import_path="slow:app"),
    "swap out of time": lambda it: _rolled(_served(it.live, import_path="slow:app"), timeout=3, keepFailed=4),
    "swap with a bad import": lambda it: _served(it.live, import_path="bad:app"),
    "swap with a broken replica": lambda it: _served(it.edited, user_config={"error": "no"}),
    "swap broken at zero": lambda it: _at_zero(it.edited),
    "vetoed swap": lambda it: _rolled(replace(it.edited, extensions=VETO), keepFailed=4),
    "swap vetoed late": lambda it: replace(it.edited, extensions=extension("before_switch", "raise Veto('too late')")),
    "swap and resize": lambda it: _resized(it.edited),
    "swap and bake": lambda it: _rolled(it.edited, bake=2),
    "swap with a failing bake": lambda it: _rolled(replace(it.edited, code=f"{FAILING}-{it.edited.code}"), bake=4),
    "one group more or less": lambda it: replace(it.live, groups=3 - it.live.groups),
}
# How many revisions each goes back.
ROLLBACKS = {"rollback": 1, "rollback by two": 2}
REINSTALL = "reinstall"

# Done by hand, between two cutovers. Each takes the simulation.
DAMAGE = {
    "state": lambda sim: sim.api.delete("ConfigMap", f"{RELEASE}-state"),
    "selector": lambda sim: sim.api.patch("Service", f"{RELEASE}-serve", {"spec": {"selector": None}}),
    "workers": lambda sim: sim.api.delete("Deployment", f"{sim.selected('head')}-cpu"),
    "hotfix": lambda sim: (head := sim.ray.nodes.head(sim.selected("head"))) and head.by_code.update(app="hotfix:app"),
    "anchor": lambda sim: sim.api.delete("ConfigMap", f"{RELEASE}-anchor"),
    "head": lambda sim: sim.api.delete("Deployment", f"{sim.selected('head')}-head"),
}
