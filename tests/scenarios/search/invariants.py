"""The promise, as assertions. They look at the cluster, and trust the hooks' own state as little as they can."""

from rayshift_hooks.conventions import (
    GENERATION,
    GROUP,
    HEAD,
    HELM_RELEASE,
    deployment_name,
    is_going,
    label_of,
    name_of,
)
from rayshift_hooks.plan import surplus
from rayshift_hooks.plan.references import references
from rayshift_node.contract import SPARES_KEY
from tests.scenarios.search.actions import DEMAND, FAILING, Version
from tests.simulation.calls import AGENT
from tests.simulation.chart import RELEASE
from tests.simulation.controllers import endpoints


def selected(sim, role):
    """None if the Service selects no generation, as with the empty name, which no pod has."""
    service = sim.api.objects["Service"].get(f"{RELEASE}-{role}")
    return (service and service["spec"].get("selector", {}).get(GENERATION)) or None


def version_of(sim, generation):
    """What its pods run, or None if it has no head."""
    head = sim.ray.nodes.head(generation)
    pods = [pod for pod in sim.pods(generation) if not is_going(pod)]
    if head is None or not pods:
        return None
    workers = sum(label_of(pod, GROUP) == "cpu" for pod in pods)
    groups = {label_of(each, GROUP) for each in sim.api.all("Deployment", f"{GENERATION}={generation}")} - {HEAD}
    # `nothing_is_leaked` sees to it that what a swap has added goes again.
    if (record := sim.state.generations.get(generation)) and record.surplus:
        declared = surplus.declared(record).most["cpu"]
        workers = declared if 0 <= workers - declared <= record.surplus["pods"].get("cpu", 0) else workers
        groups -= record.surplus["groups"].keys()
    workers = DEMAND if head.autoscaling else workers  # `Watch` counts an autoscaled group
    image = pods[0]["spec"]["containers"][0]["image"]
    return Version.of(image, workers, head.config, sim.ray.serve.code(generation), len(groups))


class Watch:
    """What holds at every write, beyond the simulation's own guards. An interceptor of its wire."""

    def __init__(self, sim):
        self._sim = sim
        # The images, and the texts of main.py, that some revision has asked for with sound values.
        self.approved = set()
        # The generations that were broken by hand.
        self.damaged = set()
        # Whether a revision has asked for `recreate`.
        self.may_stop = False
        # The one limit that no fencing closes: a write that was under way when its cutover froze arrives after the
        # Lease has passed on. The state and the routes refuse it. A size, an order or a new object cannot.
        self.late_writes = []
        # The pods that have held the Lease, in order.
        self._holders = {}
        # How many replicas on GPUs must get requests at all times.
        self.least_replicas = 0
        # By generation: the replicas that live had when it was last seen loading.
        self._owed = {}
        # By generation that runs a Ray job: its pods before the write that is under way.
        self._pods_before = {}
        self._live_before = None

    def __call__(self, call, after):
        if call.kind == AGENT and after and self.least_replicas and self._sim.autoscaler.demand > DEMAND:
            self._note_the_load()
        if not call.writes or call.kind == "Event":
            return
        if after and self._is_late(call):
            self.late_writes.append(call)
        if call.command in ("watch", "hold") and call.name == f"{RELEASE}-state":
            self._live_stays(call, after)
        routed = {selected(self._sim, "serve"), selected(self._sim, "head")} - {None}
        if call.verb == "delete" and not after:
            self._nothing_live_is_deleted(call, routed)
        if call.kind == "Deployment":
            self._no_job_ends_unannounced(call, after)
        if after and call.kind in ("Service", "Deployment", AGENT):
            for generation in routed - self.damaged:
                self._is_gated_and_exists(call, generation)
        assert not self._sim.ray.serve.harm or self.late_writes, f"at {call}, {self._sim.ray.serve.harm}"
        if self.least_replicas and not self.may_stop and not self.late_writes and not self._fell_back():
            self._has_capacity(call)

    def the_balancer_lost_nothing(self):
        if not (self.may_stop or self.late_writes or self._fell_back()):
            assert not self._sim.balancer.failures, f"the balancer fails requests: {self._sim.balancer.failures[:3]}"

    def _live_stays(self, call, after):
        live = self._sim.state.live
        if after and self._live_before:
            assert live.name == self._live_before, f"{call} changes which version is live"
        self._live_before = live and live.name

    def _fell_back(self):
        """Kubernetes refused a step of a walk back, so live gets the traffic before it has grown."""
        lines = (line for log in self._sim.jobs.logs.values() for line in log)
        return any("all traffic goes back at once" in line and "injected 403" in line for line in lines)

    def _has_capacity(self, call):
        pods, ray = endpoints(self._sim.api), self._sim.ray
        images = {pod["spec"]["containers"][0]["image"] for pod in pods}
        assert images <= self.approved, f"at {call}, {images} get requests, and one cannot have passed the gate"
        replicas = {name: len(ray.serve.replicas(name)) for name in {label_of(pod, GENERATION) for pod in pods}}
        assert all(replicas.values()), f"at {call}, a generation with no replica gets requests: {replicas}"
        assert sum(replicas.values()) >= self.least_replicas, f"at {call}, too few replicas get requests: {replicas}"
        owed = max((self._owed.get(name, 0) for name in replicas), default=0)
        assert sum(replicas.values()) >= owed, f"at {call}, {replicas} serve, and the traffic had risen to {owed}"

    def _note_the_load(self):
        ray = self._sim.ray
        for head in (node for node in ray.nodes.values() if node.config and not node.has_served):
            self._owed[head.generation] = len(ray.serve.replicas(selected(self._sim, "serve")))

    def _no_job_ends_unannounced(self, call, after):
        """Only a change in place may take pods from under a Ray job with no warning: the values ask for just that."""
        sim = self._sim
        for name in (node.generation for node in sim.ray.nodes.values() if node.jobs):
            pods = sum(each["spec"]["replicas"] for each in sim.api.all("Deployment", f"{GENERATION}={name}"))
            before, self._pods_before[name] = self._pods_before.get(name, pods), pods
            if after and pods < before and (not pods or sim.roles.get(name) != "live" or sim.state.rolling):
                lines = (line for log in sim.jobs.logs.values() for line in log if "warning" in line)
                assert any(name in line and "anyway" in line for line in lines), f"{call} ends a job with no warning"

    def _is_late(self, call):
        if call.command not in ("cutover", "rollback", "hold", "watch"):
            return False
        lease = self._sim.api.objects["Lease"].get(f"{RELEASE}-cutover")
        if lease and lease["spec"]["holderIdentity"] == call.pod:
            self._holders[call.pod] = self._holders.pop(call.pod, None)
        # A Job that has succeeded removes its own mark after it has let the Lease go.
        needs_lease = call.kind != "Lease" and call.name != f"{call.pod.rpartition('-')[0]}-did-not-finish"
        return needs_lease and call.pod in self._holders and call.pod != list(self._holders)[-1]

    def _nothing_live_is_deleted(self, call, routed):
        item = self._sim.api.objects[call.kind].get(call.name)
        generation = item and label_of(item, GENERATION)
        record = self._sim.state.generations.get(generation) if generation else None
        if record and record.surplus and label_of(item, GROUP) in record.surplus["groups"]:
            return  # the values do not have this group, and `_has_capacity` counts the replicas
        if generation:
            assert generation not in routed, f"{call} deletes part of what the Services select"
            assert generation not in self._sim.gateway.shares(), f"{call} deletes part of what a route leads to"
            if call.kind == "Deployment":
                assert self._sim.roles.get(generation) != "live", f"{call} deletes part of the live generation"

    def _is_gated_and_exists(self, call, generation):
        head = self._sim.api.objects["Deployment"].get(deployment_name(generation, HEAD))
        assert head, f"after {call}, the Services select {generation}, which has no head"
        image = head["spec"]["template"]["spec"]["containers"][0]["image"]
        assert image in self.approved, f"after {call}, the Services select {image}, which cannot have passed the gate"
        code = self._sim.ray.serve.code(generation)
        assert code in (None, *self.approved), f"after {call}, {code} has the route, and cannot have passed the gate"
        assert head["spec"]["replicas"] or self.may_stop, f"after {call}, the Services select the stopped {generation}"
        needed = [node for node in self._sim.ray.nodes.of(generation) if node.has_replica or not node.draining]
        assert not any(node.retired for node in needed), f"{call} retires {generation}"


def one_late_write_each(late_writes):
    assert len({call.pod for call in late_writes}) == len(late_writes), f"written with no Lease: {late_writes}"


def serves_one_of(sim, versions):
    """Whole, through both Services. None among `versions` stands for nothing at all."""
    generation = selected(sim, "serve")
    assert generation == selected(sim, "head"), "the Services select different generations"
    found = version_of(sim, generation) if generation else None
    assert found in versions, f"{found} serves, and not one of {list(versions)}"
    assert not generation or "target_capacity" not in sim.ray.nodes.head(generation).config, (
        f"{generation} is not at full size"
    )
    assert not generation or sim.serving() == {found.image}, f"{generation} is selected, and has no endpoints"
    for pod in sim.pods(generation) if generation else ():
        _helm_cannot_change_what_it_uses(sim, pod)


def _helm_cannot_change_what_it_uses(sim, pod):
    """Helm changes and deletes its own objects at once, before any gate."""
    for each in references(pod["spec"]):
        used = sim.api.objects[each.kind].get(each.name)
        text = f"{name_of(pod)} uses the {each.kind} {each.name}"
        assert used, f"{text}, which is gone"
        assert HELM_RELEASE not in used["metadata"].get("annotations", {}), f"{text}, which Helm changes at once"


def is_held(sim, version, weight):
    candidate = selected(sim, "preview")
    assert candidate != selected(sim, "serve"), "no candidate is held"
    assert version_of(sim, candidate) == version, f"{version_of(sim, candidate)} is held, and not {version}"
    # The hold's Job may have recorded its verdict, and be about to write the routes.
    is_sent_back = sim.state.generations[candidate].verdict and version.image.startswith(FAILING)
    assert sim.gateway.shares().get(candidate, 0) in (weight, 0 if is_sent_back else weight), (
        f"the shares are {sim.gateway.shares()}"
    )


def nothing_is_leaked(sim, may_hold):
    state, live = sim.state, selected(sim, "serve")
    held = {each.name for each in state.with_role("candidate") if each.held and may_hold}
    wanted = {**dict.fromkeys(held, "candidate"), **({live: "live"} if live else {})}
    assert sim.roles == wanted, f"the state has {sim.roles}, and should have {wanted}"
    assert sim.generations == set(wanted), f"objects of {sim.generations - set(wanted)} are left"
    assert selected(sim, "preview") == next(iter(held), live), "the preview Service selects a generation that is gone"
    assert set(sim.gateway.shares()) <= {live, *held}, f"the routes lead to {sim.gateway.shares()}"
    assert not any(node.config.get(SPARES_KEY) for node in sim.ray.nodes.of(live)), "a spare still runs"
    assert not state.live or state.live.surplus is None, f"a swap has left {state.live.surplus}"
    assert not any(node.by_code for node in sim.ray.nodes.of(live)), "a hotfix still serves"
    assert not any(node.shedding for name in wanted for node in sim.ray.nodes.of(name)), "what serves is still shedding"
    for kind, named in sim.api.objects.items():
        for item in named.values() if kind != "Event" else ():
            helms = HELM_RELEASE in item["metadata"].get("annotations", {}) or label_of(item, "owner") == "helm"
            assert helms or item["metadata"].get("ownerReferences"), f"an uninstall would leave {name_of(item)}"
