"""Brings one generation to the config and the sizes that are wanted, and waits until it shows them."""

from dataclasses import replace

from rayshift_hooks.commands.run import Run
from rayshift_hooks.commands.waiting import Limit, wait_until_fit
from rayshift_hooks.conventions import Json, count, digest
from rayshift_hooks.decide import capacity, serve_config
from rayshift_hooks.decide.blueprint import Blueprint
from rayshift_hooks.decide.findings import Observation, head_of
from rayshift_hooks.decide.gate import Expectation, runs_config
from rayshift_hooks.state import LIVE, Generation
from rayshift_node import versions
from rayshift_node.contract import SERVE_FILE


class Gate:
    def __init__(self, run: Run, generation: Generation, blueprint: Blueprint, carried: capacity.Counts) -> None:
        self._run = run
        self._has_traffic = generation.role == LIVE
        self._carried = carried
        self._sizes_before = generation.sizes
        self._ordered = False
        self._held = False
        self.cluster = run.cluster(generation)
        self.blueprint = blueprint
        self.pinned = dict(generation.pinned)
        self.overrides = generation.overrides
        self.deadline = run.deadline
        # The config that it will keep. Submitting an equal one anew would reset its autoscaled deployments.
        unchanged = self._has_traffic and generation.serve_digest == digest(blueprint.serve)
        self.config: Json = (self.cluster.stored(SERVE_FILE) if unchanged else {}) or self._sized()

    def grown(self, sizes: dict[str, int]) -> dict[str, int]:
        """Groups grow before the gate, and shrink only once the replicas are known to fit."""
        return {group: max(size, sizes.get(group, 0)) for group, size in self._run.settings.sizes.items()}

    def expectation(self) -> Expectation:
        return Expectation(
            sizes=self._run.settings.sizes,
            config=self.config,
            since=self._run.job.created,
            scheduling_timeout=self._run.settings.rollout.scheduling_timeout,
            carried={} if self._has_traffic else self._carried,
            has_traffic=self._has_traffic,
        )

    @property
    def running(self) -> Json:
        """The config that it runs until the switch."""
        return self._sized(hold=True) if self._held else self.config

    def wait(self) -> Observation:
        run, rollout = self._run, self._run.settings.rollout
        advice = f"If it is only slow, raise rollout.timeout (now {rollout.timeout:g}s) and Helm's --timeout together."
        limit = Limit(self.deadline, advice, run.checkpoint)
        seen = wait_until_fit(run.world, self.cluster, self.expectation(), limit, self._adjust)
        if not versions.at_least(seen.head_agent["ray"], versions.FORGETS_OVERRIDES):
            self.overrides = serve_config.overrides(self.blueprint.serve)
        if self.grown(self._sizes_before) != run.settings.sizes:
            self.cluster.resize(run.settings.sizes)
        return seen

    def summary(self, seen: Observation, checks: int) -> str:
        parts = [f"{count(sum(self._run.settings.sizes.values()), 'node')} in Ray"]
        if seen.serve:
            replicas = sum(capacity.carried(seen.serve).values())
            parts += [f"{', '.join(seen.serve['applications'])} RUNNING on {count(replicas, 'replica')}"]
        return ", ".join(parts + ([f"{count(checks, 'check')} passed"] if checks else []))

    def _sized(self, hold: bool = False) -> Json:
        return capacity.sized(self.blueprint.serve, self.pinned, self._carried, hold)

    def _adjust(self, seen: Observation, wanted: Expectation) -> Expectation:
        head, keeper = head_of(seen.pods), seen.head_agent.get("serve")
        if not wanted.config or head is None or keeper is None:
            return wanted
        floors = capacity.floors(wanted.carried, seen.serve) if runs_config(seen, wanted.config) else {}
        if not self._held and capacity.lagging(floors, seen.serve):
            for application, found in capacity.to_pin(self.config, floors, seen.serve).items():
                self.pinned[application] = {**self.pinned.get(application, {}), **found}
            self.config, self._held = self._sized(), True
            wanted = replace(wanted, config=self.running)
        # Someone may have run `serve deploy` by hand, which the agent cannot see.
        overwritten = seen.serve is not None and not runs_config(seen, wanted.config) and not self._ordered
        if keeper["configId"] != wanted.config["config_id"] or overwritten:
            self._ordered = not self.cluster.order({"serve": wanted.config}, [head])
        return wanted
