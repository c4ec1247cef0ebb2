"""Removes what a swap has left in the live generation: first its spares, then its extra pods and groups.

Live's retire Job does it when rollout.keepPrevious is over. A rollout that needs the room does it before it starts.
Every move works from what the cluster shows, so either can take over from the other.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, cast

from rayshift_hooks.conventions import DELETION_COST, GROUP, Json, count, counts_in_words, label_of, name_of
from rayshift_hooks.generation.client import ANSWER_SECONDS, GenerationClient
from rayshift_hooks.generation.objects import GATE_KEY
from rayshift_hooks.kube.release import Release
from rayshift_hooks.kube.store import Store
from rayshift_hooks.model import transitions
from rayshift_hooks.model.observation import Observation, has_ended, head_of, holds
from rayshift_hooks.model.records import PassedWith, Surplus
from rayshift_hooks.model.state import Generation
from rayshift_hooks.model.steps import Wait
from rayshift_hooks.plan import autoscaling, capacity, offers, room, surplus, twins
from rayshift_hooks.rollout.context import Rollout
from rayshift_node.contract import AUTOSCALING_FILE, SERVE_FILE, SPARES_KEY, TRAFFIC_PATH, TrafficReport

POLL_SECONDS = 0.5
_SHRINK_SECONDS = 10
# For a spare's replicas to stop.
_STOP_SECONDS = 10


class SurplusRemoval:
    """For one reading of live's record. `move` needs the Lease, and `obstacle` only reads."""

    def __init__(self, release: Release, store: Store, live: Generation) -> None:
        assert live.surplus is not None
        self._release = release
        self._store = store
        self._live = live
        self._surplus = live.surplus
        self._cluster = GenerationClient(release, live.name)
        self._version = self._cluster.objects.version()
        self._config = self._cluster.objects.stored(SERVE_FILE)
        self._seen = seen = self._cluster.observe(serve=True)
        self.head_is_silent = seen.serve is None
        # Serve's names. A head that has missed an order still runs those that the stored config no longer has.
        self.spares = twins.names_of(twins.spares_of(self._config))
        if seen.submitted and seen.config_id != self._config.get("config_id"):
            self.spares = list(dict.fromkeys([*self.spares, *(seen.serve or {}).get(SPARES_KEY, {})]))

    def obstacle(self) -> str:
        """What the next move would cut, in words."""
        seen = self._seen
        if self.spares:
            return ", ".join(work_on(self._cluster, self.spares).values())
        if seen.serve is None or not (head := head_of(seen.pods)) or self._cluster.ray.actors(head) is None:
            return "a head that does not say where its replicas are"
        if seen.serve.get(SPARES_KEY):
            return "replicas that are stopping"
        if not (going := self._going(seen)):
            return ""
        if room.removable(going, seen) != going:
            return "a pod that is to go and is Ready, beside one that is to stay and is not"
        # A pod that holds a replica gets requests until it is deleted, and drains as in an eviction.
        statuses = self._cluster.agents.statuses([pod for pod in going if not holds(pod, "Ready")])
        requests, jobs = sum(each["inFlight"] for each in statuses.values()), self._cluster.running_jobs(seen.pods)
        return counts_in_words({"request": requests, "Ray job": len(jobs or [])})

    async def move(self) -> None:
        seen = await self._cluster.observe_patiently()
        if self.spares:
            self._drop_spares(seen)
            self._release.report.event("retired", f"deleted the application {', '.join(self.spares)}")
        else:
            await self._give_up_pods(seen)

    def _drop_spares(self, seen: Observation) -> None:
        config = twins.with_spares(capacity.keeping(self._config, capacity.carried(seen.serve)), [])
        self._cluster.objects.store({SERVE_FILE: config}, self._version)
        if head := head_of(seen.pods):
            self._cluster.agents.order({"serve": config, "replaces": seen.config_id}, [head])

    async def _give_up_pods(self, seen: Observation) -> None:
        live, cluster, declared = self._live, self._cluster, surplus.declared(self._live)
        going = room.removable(self._going(seen), seen) if seen.serve is not None else []
        gone = Counter(label_of(pod, GROUP) for pod in going)
        staying = {group: len(seen.group(group)) - gone[group] for group in self._surplus["pods"]}
        left = {group: min(pods, self._surplus["pods"][group]) for group, pods in declared.short_of(staying).items()}
        left = {group: pods for group, pods in left.items() if pods}
        sizes, config = declared.grown(left, live.limits), cluster.objects.stored(AUTOSCALING_FILE)
        removed = [group for group in self._surplus["groups"] if group not in left]

        for pod in going:
            self._release.kube.patch("Pod", name_of(pod), {"metadata": {"annotations": {DELETION_COST: "-1000"}}})
        head = head_of(seen.pods)
        if config and head:  # Ray would end a pod over the new limit at once, with its requests
            cluster.agents.order({"autoscaling": autoscaling.paused(config)}, [head])
        cluster.workloads.shrink_to(sizes.most)
        if removed:
            cluster.objects.remove_groups(removed)
        config = surplus.autoscaling(config, sizes, {})
        if config and head:
            await self._wait_until_within({**dict.fromkeys(removed, 0), **sizes.most})
            cluster.agents.order({"autoscaling": config}, [head])

        groups = {group: pods for group, pods in self._surplus["groups"].items() if group in left}
        rest: Surplus | None = {**self._surplus, "pods": left, "groups": groups, "until": None} if left else None
        fields = {"sizes": sizes.fixed, "limits": sizes.limits, "surplus": rest}
        record(cluster, self._store, fields, {AUTOSCALING_FILE: config} if config else {})
        self._mention(len(going), left)

    def _going(self, seen: Observation) -> list[Json]:
        head, nodes = head_of(seen.pods), seen.nodes or []
        if head is None or (actors := self._cluster.ray.actors(head)) is None:
            return []
        pieces = room.pieces_of(twins.reports_of(seen.serve), self._cluster.placement_groups(seen), nodes)
        pieces += room.other_actors(actors, nodes)
        found = room.Room(seen, seen.sizes, offers.of_workloads(seen.workloads), pieces)
        declared = surplus.declared(self._live).most
        most = {**seen.sizes, **{group: declared.get(group, 0) for group in self._surplus["pods"]}}
        return found.spare_pods(most, self._surplus["movable"])

    async def _wait_until_within(self, most: dict[str, int]) -> None:
        deadline = self._release.clock.time() + _SHRINK_SECONDS
        while self._release.clock.time() < deadline:
            seen = Observation(self._cluster.pods(), [])
            if all(len(seen.group(group)) <= size for group, size in most.items()):
                return
            await Wait(POLL_SECONDS)

    def _mention(self, given_up: int, left: dict[str, int]) -> None:
        if given_up:
            self._release.report.event("retired", f"{self._live.name} gives up {count(given_up, 'pod')}")
        for group, pods in left.items():
            self._release.report.warning(
                f"group {group} keeps {count(pods, 'pod')} beyond its size, as what runs there cannot move safely. "
                "The next swap can use the room. To get it back, change rollout.restartToken"
            )


async def remove_early(run: Rollout) -> None:
    """Before a change that may need the room. What is still busy stays, for the retire Job."""
    rollout, mentioned, heard_at = run.settings.rollout, False, run.now()
    deadline = run.intent.began + min(rollout.drain_timeout + _STOP_SECONDS, rollout.timeout / 2)
    while (live := run.store.latest.live) and live.surplus and live.has_surplus_to_retire:
        if run.strategy.keeps_live_whole and not any(live.surplus["pods"].values()):
            return
        removal = SurplusRemoval(run.release, run.store, live)
        heard_at = heard_at if removal.head_is_silent else run.now()
        if run.now() >= min(deadline, heard_at + ANSWER_SECONDS):
            return
        if not (obstacle := removal.obstacle()):
            await removal.move()
        elif not mentioned:
            run.report.event("wait", f"for what the last swap has left in {live.name}, which has {obstacle}")
            mentioned = True
        if obstacle or removal.spares:
            await Wait(POLL_SECONDS)
            run.checkpoint()


def work_on(cluster: GenerationClient, spares: list[str]) -> dict[str, str]:
    """By Serve's name, what deleting a spare would cut. Those with nothing are left out."""
    pods = [pod for pod in cluster.pods() if not has_ended(pod)]
    # In this order: a proxy that has no route to it by now can begin no request for it.
    statuses = cluster.agents.statuses(pods)
    reports: dict[str, TrafficReport] = cluster.agents.get_all(pods, TRAFFIC_PATH + "-")
    silent = sum(holds(pod, "Ready") and name_of(pod) not in statuses.keys() & reports.keys() for pod in pods)
    found = {}
    for name in spares:
        series = (each for report in reports.values() for each in report["total"] if each.get("serveName") == name)
        counts = {
            "request": sum(each.get("open", 0) for each in series),
            "route": sum(name in (each.get("routed") or ()) for each in statuses.values()),
            "silent pod": silent,
        }
        if work := counts_in_words(counts):
            found[name] = f"{work} for {name}"
    return found


def record(cluster: GenerationClient, store: Store, fields: Mapping[str, Any], files: dict[str, Json]) -> None:
    """Changes live's record with no gate. Its ConfigMap comes first, as that has the last word."""
    version, gate = cluster.objects.version(), cluster.objects.gate_record()
    passed = cast(PassedWith, {**gate.get("with", {}), **fields})
    groups = {*passed["sizes"], *passed["limits"]}
    pods = {group: digest for group, digest in gate.get("pods", {}).items() if group in groups}
    cluster.objects.store({**files, GATE_KEY: {**gate, "with": passed, "pods": pods}}, version)
    store.apply(transitions.note_surplus, cluster.name, passed)
