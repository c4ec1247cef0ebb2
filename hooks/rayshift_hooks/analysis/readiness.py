"""What Ray and Serve must show before a generation gets traffic."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rayshift_hooks.analysis import diagnosis, proxy_mode
from rayshift_hooks.conventions import GROUP, HEAD, TAKES_REQUESTS, Json, count, label_of, name_of, without_colours
from rayshift_hooks.model.observation import Finding, Observation, address, holds, staying
from rayshift_hooks.plan import capacity, offers, packing, schedule, serve_config, serve_report

_SAYS_NOTHING = re.compile(r"Traceback \(most recent|ray::.*\(pid=|^The above exception|^During handling")
_LINES_SHOWN = 6
_PROXY_START_SECONDS = 30
_NOT_COUNTED = ("memory", "object_store_memory")


@dataclass(frozen=True)
class Expectation:
    """What a generation is to run. The gate compares each observation with it."""

    sizes: dict[str, int]
    # The Serve config with its id. Empty for a plain Ray cluster.
    config: Json
    # When the wait began.
    since: float
    scheduling_timeout: float
    # The replicas that live runs now.
    carried: capacity.Counts = field(default_factory=dict)
    # Pod name to the kills that its agent had counted when the wait began.
    earlier_oom_kills: dict[str, int] = field(default_factory=dict)
    # While it has traffic, the first replica that fails on the new config is one too many.
    has_traffic: bool = False
    # How far autoscaled groups may grow beyond their sizes.
    most: dict[str, int] = field(default_factory=dict)
    # Replicas that must run. A change of Serve's target_capacity leaves an application RUNNING while they start.
    at_least: capacity.Counts = field(default_factory=dict)
    # In a generation that has traffic, the applications that have none yet.
    without_traffic: frozenset[str] = frozenset()
    # Whether swaps have added pods or groups beyond `sizes` and `most`. The replicas must fit without them.
    has_surplus: bool = False


def judge(seen: Observation, wanted: Expectation) -> list[Finding]:
    """Causes come before their effects. No finding means that the generation passes."""
    if wanted.has_surplus:
        seen = replace(seen, pods=[pod for pod in seen.pods if label_of(pod, GROUP) in wanted.sizes])
    findings = [
        *_memory(seen, wanted),
        *diagnosis.other_versions(seen),
        *proxy_mode.faults(seen),
        *diagnosis.pod_findings(seen, wanted.sizes, wanted.since, wanted.scheduling_timeout),
    ]
    lacking = [*_joined(seen, wanted), *(_serve(seen, wanted) if wanted.config else ())]
    if (wanted.most or wanted.has_surplus) and not lacking:  # pods beyond the need may take their time
        findings = [finding for finding in findings if finding.patience == 0]
    return [*findings, *lacking] or [*_endpoints(seen, wanted), *proxy_mode.unconfirmed(seen)]


def pods_that_must_stay(seen: Observation, sizes: dict[str, int], placed: list[Json] | None = None) -> int | None:
    """A PodDisruptionBudget's minAvailable, or None for "one at a time".

    A worker with no replica is not Ready, and would freeze "one at a time". Serve may also pack replicas closer after
    an eviction. So count the fewest pods that can hold the replicas, the head included, and let one of them go.
    Its replica's other hosts then stop being Ready, and so may go too. `placed`: the generation's placement groups.
    """
    workers = [node for group in sizes if group != HEAD for pod in seen.group(group) if (node := seen.node_of(pod))]
    head = next((seen.node_of(pod) for pod in seen.group(HEAD)), None)
    if not seen.serve or len(sizes) == 1 or not head:
        return None
    fewest = 0
    for name, need in _demand(seen.serve, {}).items():
        largest = max((node["resources_total"].get(name, 0) for node in workers), default=0)
        if largest:
            fewest = max(fewest, math.ceil(round((need - head["resources_total"].get(name, 0)) / largest, 6)))
    for _, deployment in capacity.deployed(seen.serve):
        if most := deployment["deployment_config"].get("max_replicas_per_node"):
            on_head = all(
                head["resources_total"].get(name, 0) >= need for name, need in per_replica(deployment).items()
            )
            fewest = max(fewest, math.ceil(_least_replicas(deployment, 0) / most) - on_head)
    if any(each.hosts > 1 for each in seen.workloads):
        demands, offered = schedule.demands(seen.serve, {}, placed or []), offers.of_workloads(seen.workloads)
        packed = packing.pack(demands, 100, sizes, offered)
        fewest = max(fewest, (packed or Counter(sizes)).total() - 1)
    return fewest


def _memory(seen: Observation, wanted: Expectation) -> Iterator[Finding]:
    oom_kills = seen.oom_kills
    for pod in staying(seen.pods):
        if oom_kills.get(name_of(pod), 0) > wanted.earlier_oom_kills.get(name_of(pod), 0):
            yield diagnosis.out_of_memory(pod)


def _joined(seen: Observation, wanted: Expectation) -> Iterator[Finding]:
    """Counts Ray's nodes, not Ready pods: a worker with no replica is never Ready."""
    for group, size in wanted.sizes.items():
        pods = seen.group(group)
        if (joined := sum(seen.node_of(pod) is not None for pod in pods)) < size:
            yield Finding(f"{group} joining", f"group {group}: {joined} of {count(size, 'pod')} in Ray")


def _serve(seen: Observation, wanted: Expectation) -> Iterator[Finding]:
    submitted = seen.submitted
    if submitted and submitted["configId"] == wanted.config["config_id"] and submitted["error"]:
        yield Finding("config", f"Serve refuses serve.config: {_gist(submitted['error'])}", 0)
        return
    if submitted and submitted["configId"] != wanted.config["config_id"] and wanted.has_traffic:
        yield Finding("config", "the head does not have this Serve config, as after a restart")
        return
    if not runs_config(seen, wanted.config) or seen.serve is None:
        yield Finding("config", "Serve has not yet accepted its config")
        return
    declared, reported = serve_config.names(wanted.config), seen.serve["applications"]
    for name in serve_report.replaced(seen.serve, declared):
        if name in reported:
            yield Finding(f"app {name}", f"application {name} has been replaced by `serve.run`")
    by_code = [name for name in serve_report.started_by_code(seen.serve) if name not in declared]
    for name in sorted(reported.keys() - {*declared, *by_code}):
        yield Finding(f"app {name}", f"application {name} is not in serve.config, and is {reported[name]['status']}")
    yield from _room(seen, wanted)
    # A change in place leaves what code has started as it is.
    for name in declared if wanted.has_traffic else [*declared, *by_code]:
        yield from _application(name, reported.get(name), wanted)
    yield from _replicas(seen, wanted)


def _replicas(seen: Observation, wanted: Expectation) -> Iterator[Finding]:
    floors = capacity.floors(wanted.carried, seen.serve)
    for (application, name), deployment in capacity.deployed(seen.serve):
        key, have = f"floor {application} {name}", capacity.running(deployment)
        if have < (least := wanted.at_least.get((application, name), 0)):
            if "failed to start" in deployment["message"]:
                yield Finding(key, f"deployment {name} of {application} failed: {_gist(deployment['message'])}", 0)
            text = f"deployment {name} of {application} has {have} of {count(least, 'replica')}"
            yield Finding(key, text, advice=_gist(deployment["message"]), awaits="a replica")
        elif have < (floor := floors.get((application, name), 0)):
            text = f"deployment {name} of {application} has {have} of the {count(floor, 'replica')} that live needs"
            yield Finding(key, text, advice="Add capacity, or lower rollout.minCapacity.", awaits="a replica")


def runs_config(seen: Observation, config: Json) -> bool:
    """Whether what Serve reports is about this config, and not the one before it."""
    submitted = seen.submitted
    accepted = submitted and submitted["accepted"] and submitted["configId"] == config["config_id"]
    # Before 2.61 Serve does not echo the id.
    echoed = seen.serve is not None and seen.serve.get("applied_config_id", config["config_id"]) == config["config_id"]
    return bool(accepted and echoed)


def _application(name: str, report: Json | None, wanted: Expectation) -> Iterator[Finding]:
    if report is None:
        yield Finding(f"app {name}", f"application {name} has not started")
        return
    if report["status"] == "RUNNING":
        return
    unhealthy = {key: each for key, each in report["deployments"].items() if each["status"] != "HEALTHY"}
    failed = {key: each for key, each in unhealthy.items() if each["status"] == "DEPLOY_FAILED"}
    if wanted.has_traffic and name not in wanted.without_traffic:
        failed |= {key: each for key, each in unhealthy.items() if "failed to start" in each["message"]}
    for key, deployment in failed.items():
        yield Finding(f"app {name}", f"deployment {key} of {name} failed: {_gist(deployment['message'])}", 0)
    if report["status"] == "DEPLOY_FAILED":
        yield Finding(f"app {name}", f"application {name} failed: {_gist(report['message'])}", 0)
    progress = [
        f"{key} has {capacity.running(each)} of {count(each['target_num_replicas'], 'replica')}"
        for key, each in unhealthy.items()
    ]
    said = next((each["message"] for each in unhealthy.values() if each["message"]), report["message"])
    text = f"application {name} is {report['status']}" + (f" ({', '.join(progress)})" if progress else "")
    yield Finding(f"app {name}", text, advice=f"Serve says: {_gist(said)}" if said else "", awaits="a replica")


def _room(seen: Observation, wanted: Expectation) -> Iterator[Finding]:
    """Serve waits for ever for resources that the groups will never have. Say so as soon as that is certain."""
    if (found := _offered(seen, wanted)) is None:
        return
    offered, largest = found
    floors = capacity.floors(wanted.carried, seen.serve)
    for name, need in _demand(seen.serve, floors).items():
        if round(need - offered[name], 4) > 0:
            hint = (
                " The head offers no CPU once there is a worker group."
                if name == "CPU" and len(wanted.sizes) > 1
                else ""
            )
            text = f"too few {name}s: the Serve replicas need {need:g}, and the groups offer {offered[name]:g}"
            yield Finding(f"room {name}", text, 0, f"Add them to a group, or ask for fewer in serve.config.{hint}")
    for (_, key), deployment in capacity.deployed(seen.serve):
        for name, need in per_replica(deployment).items():
            if deployment["target_num_replicas"] and need > largest[name] > 0:
                text = f"too few {name}s: a replica of {key} needs {need:g}, and the largest pod has {largest[name]:g}"
                yield Finding(f"room {name}", text, 0, "Give a group larger pods.")


def free_resources(seen: Observation, wanted: Expectation) -> Counter[str]:
    """What the groups offer at their largest, beyond the replicas that must run."""
    offered, _ = _offered(seen, wanted) or (Counter(), None)
    return offered - _demand(seen.serve, capacity.floors(wanted.carried, seen.serve))


def _offered(seen: Observation, wanted: Expectation) -> tuple[Counter[str], Counter[str]] | None:
    """By all pods together, and by the largest. None while a group's offer is not known."""
    offered: Counter[str] = Counter()
    largest: Counter[str] = Counter()
    declared = offers.of_workloads([each for each in seen.workloads if each.group in wanted.most])
    for group, size in {**wanted.sizes, **wanted.most}.items():
        node = next((node for pod in seen.group(group) if (node := seen.node_of(pod))), None)
        if size and node is None and group not in declared:
            return None
        each: Json = (node["resources_total"] if node else declared[group].resources) if size else {}
        for name, value in each.items():
            offered[name] += value * size
            largest[name] = max(largest[name], value)
    return offered, largest


def _demand(serve: Json | None, floors: capacity.Counts) -> Counter[str]:
    """Autoscaled deployments count at the least that they must have, not at their present target."""
    demand: Counter[str] = Counter()
    for key, deployment in capacity.deployed(serve):
        for name, need in whole_replica(serve or {}, key).items():
            demand[name] += need * _least_replicas(deployment, floors.get(key, 0))
    return demand


def _least_replicas(deployment: Json, floor: int) -> int:
    scaling, replicas = capacity.autoscaling(deployment), deployment["target_num_replicas"]
    return int(max(min(replicas, scaling["min_replicas"]), floor) if scaling else replicas)


def whole_replica(report: Json, key: tuple[str, str]) -> Json:
    """With the bundles of its placement group on other pods, as far as the config tells them."""
    bundles = sum(map(Counter, schedule.bundles_of(report, key, [])[0]), Counter[str]())
    return {**per_replica(report["applications"][key[0]]["deployments"][key[1]]), **_counted(bundles)}


def per_replica(deployment: Json) -> Json:
    """What it needs of one pod."""
    return _counted(deployment.get("required_resources") or {})


def _counted(needs: Json) -> Json:
    return {name: need for name, need in needs.items() if name not in _NOT_COUNTED and not name.startswith("node:")}


def _endpoints(seen: Observation, wanted: Expectation) -> Iterator[Finding]:
    proxies = (seen.serve or {}).get("proxies", {}).values()
    serving = {proxy["node_ip"] for proxy in proxies if proxy["status"] in ("STARTING", "HEALTHY")}
    for pod in staying(seen.pods):
        should_be_ready = not wanted.config or label_of(pod, GROUP) == HEAD or address(pod) in serving
        if should_be_ready and seen.node_of(pod) and not holds(pod, "Ready"):
            yield Finding(f"ready {name_of(pod)}", f"pod {name_of(pod)} is not Ready")
    chosen = [pod for pod in staying(seen.pods) if label_of(pod, TAKES_REQUESTS)]
    if chosen and not any(address(pod) in serving for pod in chosen):
        advice = "Keep a replica on a worker, or turn serve.excludeHead off."
        yield Finding("no proxy", "serve.excludeHead is set, and no worker has a proxy", _PROXY_START_SECONDS, advice)


def _gist(message: str) -> str:
    """The end of a traceback, without Ray's own frames. Helm prints this, so it must be short."""
    kept, skipping = [], False
    for line in without_colours(message).splitlines():
        if line.lstrip().startswith('File "'):
            skipping = bool(re.search(r'/ray/|/importlib/|"<frozen|/concurrent/|/asyncio/|/anyio/|"python/ray', line))
        elif not line.startswith("    "):
            skipping = False
        if line.strip(" ^~") and not skipping and not _SAYS_NOTHING.search(line):
            kept.append(line[:400])
    return "\n".join(kept if len(kept) <= _LINES_SHOWN else [kept[0], *kept[1 - _LINES_SHOWN :]])
