"""Plays one scenario on the simulation, and keeps track of what the promise allows to serve."""

import copy
import functools
import itertools
import random
import secrets
from collections import Counter
from dataclasses import dataclass, replace
from unittest import mock

from rayshift_hooks.conventions import JOB
from tests.scenarios.search import invariants
from tests.scenarios.search.actions import (
    DAMAGE,
    DEMAND,
    FLEETS,
    REINSTALL,
    ROLLBACKS,
    SWAPS,
    UPGRADES,
    Choices,
    Version,
    failing_part,
    is_hopeless,
    is_sound,
    passes_the_gate,
    plain,
)
from tests.scenarios.search.faults import FAULTS
from tests.scenarios.search.injection import Injector
from tests.scenarios.search.meanwhile import MEANWHILE, RESTARTS, RISE
from tests.scenarios.search.scenario import ROUTERS, simpler
from tests.simulation.chart import RELEASE, Values, manifest
from tests.simulation.helm import Action
from tests.simulation.system import Simulation

# How the hooks say that they have left work undone.
_LEFT_UNDONE = "next Helm action"
# For an autoscaled group to meet its demand.
_GROWTH_SECONDS = 5
# After damage. The watcher then begins its repair just as Helm begins.
_WATCHER_SECONDS = 2.25


@dataclass
class _Revision:
    values: Values
    # The number in the names of its hook Jobs.
    rendered: int
    action: Action | None = None
    rollback: bool = False

    @property
    def job(self):
        return f"{RELEASE}-{'rollback' if self.rollback else 'cutover'}-{self.rendered}"

    @property
    def version(self):
        return Version.asked_by(self.values)


def play(scenario):
    """Raises an AssertionError if the promise is broken. Returns counts of what happened."""
    with _repeatable(), copy.deepcopy(_beginning(scenario.fleet, scenario.routers, scenario.installed)) as sim:
        run = _Run(sim, scenario)
        try:
            for step in scenario.steps:
                run.take(step)
            run.end()
        except Exception as error:
            logs = [line for job, log in sim.jobs.logs.items() for line in (f"== {job}", *log)]
            error.add_note("\n".join([*logs, f"play({scenario})"]))
            raise
        return run.counts + Counter(sequences=1, faults=len(run.injector.fired), calls=len(sim.wire.calls))


def fails(scenario):
    try:
        play(scenario)
    except Exception:
        return True
    return False


def simplest(scenario):
    while found := next(filter(fails, simpler(scenario)), None):
        scenario = found
    return scenario


def _repeatable():
    """A generated key goes into the generations' names, and so into the order of lists."""
    return mock.patch.object(secrets, "token_hex", lambda size: "ab" * size)


def prepare(fleets):
    """Installs what scenarios start from, before a bug is planted."""
    for fleet, routers in itertools.product(fleets, ROUTERS):
        _beginning(fleet, routers, True)


@functools.cache
def _beginning(fleet, routers, installed):
    with _repeatable(), Simulation() as sim:
        sim.ray.serve.slow_seconds, sim.controllers.gpus = 3, FLEETS[fleet].gpus
        if installed:
            assert sim.helm.install(**vars(replace(FLEETS[fleet].first, routers=routers))).ok
            sim.run_for(_GROWTH_SECONDS if FLEETS[fleet].first.limits else 0)
    sim.wire.calls.clear()
    sim.jobs.logs.clear()
    return sim


class _Run:
    def __init__(self, sim, scenario):
        self.sim, self.counts = sim, Counter()
        self.first = replace(FLEETS[scenario.fleet].first, routers=scenario.routers, watch=scenario.watched)
        self.revisions = [_Revision(self.first, 1)] if scenario.installed else []
        # The versions that may serve, with their values. None is nothing at all.
        self.allowed = {Version.asked_by(self.first): self.first} if scenario.installed else {None: self.first}
        # The version and the weight that the last action left held.
        self.held = None
        # The last revision and its step, if the scenario went on before Helm had ended.
        self.unjudged = None
        # Whether hand damage awaits a cutover that repairs it.
        self.damaged = False
        # The revision that a bake has to send back.
        self.must_fail = None
        self.grows = FLEETS[scenario.fleet].grows
        # The keys of MEANWHILE that are happening, and those that have since the last action began.
        self.happening, self.happened = [], []
        # The actions since the last that was seen to succeed.
        self.since_success = []
        chance = random.Random(scenario.seed) if scenario.seed else None
        self.injector, self.watch = Injector(sim, chance), invariants.Watch(sim)
        self.watch.approved |= {self.first.image, self.first.code}
        if self.first.gpus and scenario.installed:
            self.watch.least_replicas = self.first.workers - self.first.pace.get("maxUnavailable", 0)
        if FLEETS[scenario.fleet].balanced and scenario.installed:
            sim.run_for(2)
            sim.balancer.follow(registration=1.5, lag=0.25)
        if scenario.watched and scenario.installed:
            sim.helm.apply(manifest(self.first))
            sim.run_for(1)
        sim.scheduler.choose = chance and chance.choice
        sim.wire.interceptors[:0] = [self.injector]
        sim.wire.step_interceptors.append(self.injector)
        sim.wire.interceptors.append(self.watch)

    def take(self, step):
        sim = self.sim
        if step.damage and self.revisions and not self._cutover_runs():
            self._damage(step.damage)
        if step.meanwhile and self.revisions and not self._cutover_runs():
            self._meanwhile(step.meanwhile)
        revision = self._begin(step)
        for fault in step.faults:
            self.injector.arm(fault, revision.job, "strategy" in revision.values.pace)
        action = revision.action
        if step.then < 0:
            # Helm refuses an upgrade while another is pending, so two never apply their manifests out of order.
            sim.run_until(lambda: action.job == revision.job or action.ok is not None)
            until = sim.scheduler.now - step.then
            sim.run_until(lambda: sim.scheduler.now >= until or action.ok is not None)
        if step.then >= 0 or action.ok is not None:
            self._judge(revision, step)
            sim.run_for(max(step.then, 0))
        else:
            self.counts["overlaps"] += 1
            self._may_have_switched(revision)
            self.unjudged = revision, step

    def end(self):
        sim = self.sim
        if self.unjudged:
            self._judge(*self.unjudged)
        sim.run_until(lambda: not self._cutover_runs())
        self._await_head()
        sim.run_for(2)
        # Until it next renews it or reads the state, a holder cannot know that someone has taken its Lease.
        if not {"lease deleted", "lease stolen"} & set(self.injector.fired):
            invariants.one_late_write_each(self.watch.late_writes)
        if not self._may_be_partial():
            invariants.serves_one_of(sim, self.allowed)
            if not self._needs_repair():
                sim.settle()
        if self._needs_repair():
            self._repair()
        invariants.serves_one_of(sim, self.allowed)
        if self.held:
            invariants.is_held(sim, *self.held)
        self.watch.the_balancer_lost_nothing()
        invariants.nothing_is_leaked(sim, may_hold=not self.counts["repairs"])

    def _begin(self, step):
        sim, revisions = self.sim, self.revisions
        self.counts["actions"] += 1
        self.held = self.unjudged = None
        self.happened = list(self.happening)
        if step.action == REINSTALL and revisions:
            sim.balancer.stop()
            sim.helm.uninstall()
            # The hooks' tokens end with their account, and the user has interrupted any Helm that still waited.
            for program in sim.scheduler.programs:
                sim.scheduler.kill(program)
            revisions.clear()
            self.happening, self.happened, sim.autoscaler.demand = [], [], DEMAND
            self.watch.least_replicas = 0
            self.allowed = {None: self.first}
        if step.action in ROLLBACKS and revisions:
            target = max(len(revisions) - ROLLBACKS[step.action], 1)
            revision = replace(revisions[target - 1], rollback=True)
            revision.action = sim.helm.rollback(target, wait=False, timeout=step.timeout)
        else:
            values = {**UPGRADES, **SWAPS}.get(step.action, UPGRADES["good"])(self._choices())
            begin = sim.helm.upgrade if revisions else sim.helm.install
            revision = _Revision(values, len(revisions) + 1, begin(wait=False, timeout=step.timeout, **vars(values)))
        revisions.append(revision)
        self.since_success.append(revision)
        if failing_part(revision.values):
            self._begin_traffic(revision)
        # A roll gives traffic to what has passed the gate, before any `before_switch` hook is asked.
        if passes_the_gate(revision.values) if "strategy" in revision.values.pace else is_sound(revision.values):
            self.watch.approved |= {revision.values.image, revision.values.code}
        recreates = revision.values.rollout.get("strategy") == "recreate"
        self.watch.may_stop |= recreates and not is_hopeless(revision.values)
        return revision

    def _begin_traffic(self, revision):
        """Only from here on, as it slows the search. The first image that fails has a baseline that does not."""
        gateway, has_live = self.sim.gateway, None not in self.allowed and not self.damaged
        if not gateway.error_rates and has_live and "bake" in revision.values.rollout:
            self.must_fail = revision
        if "strategy" in revision.values.pace:  # a roll sends traffic back at once, to whatever live has left
            self.watch.least_replicas = 0
            self.sim.balancer.stop()
        gateway.busy, gateway.error_rates[failing_part(revision.values)] = True, 1

    def _choices(self):
        serving = invariants.version_of(self.sim, invariants.selected(self.sim, "head"))
        live = plain(self.allowed.get(serving) or next(iter(self.allowed.values())))
        last = plain(self.revisions[-1].values) if self.revisions else live
        number = self.counts["actions"] + 1
        return Choices(live, replace(live, image=f"v{number}"), last, replace(live, code=f"c{number}"))

    def _judge(self, revision, step):
        sim, action = self.sim, self.sim.helm.finish(revision.action)
        self.counts["successes"] += action.ok
        self._await_head()
        assert not (action.ok and revision is self.must_fail), "a version that fails every request has passed its bake"
        if not action.ok:
            if action.job != revision.job or action.exit_codes[-1:] != [3] or _LEFT_UNDONE in action.log:
                self._may_have_switched(revision)
            elif not self._may_be_partial():
                sim.run_for(0.25)
                invariants.serves_one_of(sim, self.allowed)
            assert not self._had_to_succeed(revision, step), f"{step.action} failed for no reason"
        elif "HELD" in action.log:
            self.held = revision.version, revision.values.rollout["weight"]
            invariants.is_held(sim, *self.held)
        elif "this revision held a candidate that is gone" not in action.log:
            self.allowed = {revision.version: revision.values}
            if "nothing to roll back" in action.log:
                return
            self.since_success, self.damaged = [], False
            sim.run_for(0.25)
            if not self.watch.late_writes:
                invariants.serves_one_of(sim, self.allowed)

    def _had_to_succeed(self, revision, step):
        hurried = step.timeout < 300 or "timeout" in revision.values.rollout
        survivable = all(FAULTS[name].survivable for name in self.injector.fired)
        survivable = survivable and all(MEANWHILE[name].survivable for name in self.happened)
        if "bake" in revision.values.rollout and not set(RESTARTS).isdisjoint(self.happened):
            return False  # the head comes back with the old version, so the bake has shown nothing
        # Helm takes no lock, so a failing Job can delete a template just after the next action has applied it.
        follows_failure = any(not each.action.ok for each in self.since_success[:-1])
        robbed = follows_failure and "is missing. Run `helm upgrade` again" in revision.action.log
        judged = failing_part(revision.values) and "maxErrorRate" in revision.action.log
        return is_sound(revision.values) and not judged and survivable and not hurried and not robbed

    def _may_have_switched(self, revision):
        """Helm did not see the end of its Job, which may get as far as the switch."""
        if is_sound(revision.values):
            self.allowed[revision.version] = revision.values

    def _damage(self, name):
        self.counts["damages"] += 1
        self.damaged, self.watch.least_replicas = True, 0
        self.sim.balancer.stop()
        if name == "head":
            self.watch.damaged.add(invariants.selected(self.sim, "head"))
            self.sim.gateway.beheaded = self.watch.damaged
        DAMAGE[name](self.sim)
        if self.first.watch:
            self.sim.run_for(_WATCHER_SECONDS)

    def _meanwhile(self, name):
        """One at a time."""
        sim = self.sim
        head = sim.ray.nodes.head(invariants.selected(sim, "head"))
        if head is None or self.happening or (name == RISE and not self.grows):
            return
        self.counts["happenings"] += 1
        if name in RESTARTS:  # without Redis, requests fail meanwhile
            self.watch.least_replicas = 0
        happening = self.happening = [name]

        def work():
            MEANWHILE[name].work(sim, head)
            happening.clear()

        sim.scheduler.spawn(name, "users", work)

    def _await_head(self):
        self.sim.run_until(lambda: set(RESTARTS).isdisjoint(self.happening))

    def _cutover_runs(self):
        pending = any(each.action and each.action.ok is None for each in self.revisions)
        return pending or any("status" not in job for job in self.sim.api.all("Job", f"{JOB}=cutover"))

    def _may_be_partial(self):
        """Whether the design allows less than one whole version to serve, until the next Helm action."""
        jobs = self.sim.jobs
        cut_short = any(
            _LEFT_UNDONE in "".join(jobs.logs[each.job]) or jobs.exit_codes[each.job][-1:] not in ([], [0], [3])
            for each in self.since_success
        )
        return cut_short or self.damaged or self.watch.late_writes

    def _needs_repair(self):
        """With no operator, what a Job could not finish waits for the next Helm action."""
        said = any(_LEFT_UNDONE in line for log in self.sim.jobs.logs.values() for line in log)
        return said or bool({"crash for good", "job deleted"} & set(self.injector.fired)) or self._may_be_partial()

    def _repair(self):
        """One clean upgrade to the values that serve."""
        sim = self.sim
        self.counts.update(actions=1, repairs=1)
        self.injector.heal()
        sim.run_until(lambda: not self.happening)
        values = self._choices().live
        self.watch.approved |= {values.image, values.code}
        assert sim.helm.upgrade(**vars(values)).ok, "a clean upgrade fails"
        sim.settle()
        self.allowed, self.held = {Version.asked_by(values): values}, None
