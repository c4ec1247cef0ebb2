"""A proxy that follows the hooks' routes at once, and the users who send requests through it or the Serve Service."""

from bisect import bisect_left
from collections import Counter

from rayshift_hooks.conventions import GENERATION, GENERATION_HEADER, HEAD, deployment_name, label_of
from rayshift_node.contract import BUCKET_EDGES
from tests.simulation import twins
from tests.simulation.chart import RELEASE
from tests.simulation.controllers import endpoints

_USUAL_SECONDS = 0.1
_CLONES = {"istio": ("VirtualService", f"{RELEASE}-serve-routes"), "httpRoute": ("HTTPRoute", f"{RELEASE}-serve")}


class Gateway:
    def __init__(self, api, ray, clock):
        self._api, self._ray, self._clock = api, ray, clock
        self._next_at = 0
        self.busy = False
        # The generations whose head was deleted by hand.
        self.beheaded = set()
        self.requests_a_second = 100
        # Image, or main.py's text, to the share of its answers that are 5xx, and to the seconds that the others take.
        self.error_rates, self.seconds = {}, {}
        # Whether it knows Gateway API's filter for mirroring. None: it writes no status.
        self.can_mirror = True
        # Each split that the routes have had, in order: {image: percent}.
        self.splits = []

    def shares(self, router=None, rule=-1):
        """Each generation's percent of one rule's requests. The last rule is HTTP's."""
        rules = next((found for name in ([router] if router else _CLONES) if (found := self._rules(name))), None)
        backends, shares = rules[rule] if rules else [], Counter()
        for service, weight in backends:
            shares[self._behind(service)] += 100 * weight / sum(weight for _, weight in backends)
        return dict(+shares)

    def images(self, router=None, rule=-1):
        found = Counter()
        for name, share in self.shares(router, rule).items():
            found[self._image(name)] += share
        return dict(found)

    def client(self, pin=None):
        """The generation that a Ray Client call reaches, and the one that the answer names."""
        for rule in self._api.objects["VirtualService"][f"{RELEASE}-client-routes"]["spec"]["http"]:
            if all(match["headers"][GENERATION_HEADER]["exact"] == pin for match in rule.get("match", [])):
                named = rule.get("headers", {}).get("response", {}).get("set", {}).get(GENERATION_HEADER)
                return self._behind(rule["route"][0]["destination"]["host"]), named
        return None, None

    def reconcile(self):
        self._answer_probe()
        if not self.busy or self._clock.time() < self._next_at:
            return
        self._next_at = self._clock.time() + 1
        for name, share in (Counter(self._reached()) + Counter(self.mirrors())).items():
            if head := self._ray.nodes.head(name):
                requests, image = round(self.requests_a_second * share / 100), self._image(name)
                errors = round(
                    requests * self.error_rates.get(image, self.error_rates.get(self._ray.serve.code(name), 0))
                )
                bucket = bisect_left(BUCKET_EDGES, self.seconds.get(image, _USUAL_SECONDS))
                twin = next(iter(twins.routed(head.config)), "app")
                for each in (head, *([head.by_twin.setdefault(twin, twins.Counts())] if "~" in twin else [])):
                    each.requests, each.errors = each.requests + requests, each.errors + errors
                    each.buckets[bucket] += requests - errors

    def mirrors(self):
        """The percent of HTTP requests of which each generation gets a copy."""
        istio, route = (self._api.objects[kind].get(name) for kind, name in _CLONES.values())
        if istio:
            copies = istio["spec"]["http"][-1].get("mirrors", [])
            return {self._behind(each["destination"]["host"]): each["percentage"]["value"] for each in copies}
        copies = [each["requestMirror"] for each in route["spec"]["rules"][-1].get("filters", [])] if route else []
        return {self._behind(each["backendRef"]["name"]): each.get("percent", 100) for each in copies}

    def _reached(self):
        if (shares := self.shares()) and None not in shares:
            return shares
        names = {label_of(pod, GENERATION) for pod in endpoints(self._api)}
        return {name: 100 / len(names) for name in names}

    def _answer_probe(self):
        probe = self._api.objects["HTTPRoute"].get(f"{RELEASE}-serve-probe")
        if probe and "status" not in probe and self.can_mirror is not None:
            condition = {"type": "ResolvedRefs", "reason": "BackendNotFound" if self.can_mirror else "ResolvedRefs"}
            parent = {"parentRef": probe["spec"]["parentRefs"][0], "controllerName": "lab", "conditions": [condition]}
            self._api.update({**probe, "status": {"parents": [parent]}})

    def guard(self, call, after):
        """No write may leave a route to a Service that is missing, or to a generation that cannot serve."""
        if not after or not call.writes:
            return
        for router in _CLONES:
            for service in (service for rule in self._rules(router) for service, weight in rule if weight):
                name = self._behind(service)
                if service not in ("legacy", f"{RELEASE}-serve"):
                    assert name in self._ray.proven, f"after {call}, {name} has traffic and has never served"
                    assert self._head(name) or name in self.beheaded, f"after {call}, {name} has traffic and no head"
        if f"{RELEASE}-client-routes" in self._api.objects["VirtualService"]:
            self.client()
        if (split := self.images()) and [split] != self.splits[-1:]:
            self.splits.append(split)

    def _rules(self, router):
        kind, name = _CLONES[router]
        if (clone := self._api.objects[kind].get(name)) is None:
            return []
        if router == "istio":
            rules = [rule["route"] for rule in clone["spec"]["http"]]
            return [[(each["destination"]["host"], each.get("weight", 1)) for each in rule] for rule in rules]
        rules = [rule["backendRefs"] for rule in clone["spec"]["rules"]]
        return [[(each["name"], each.get("weight", 1)) for each in rule] for rule in rules]

    def _behind(self, service):
        if service == "legacy":
            return service
        assert service in self._api.objects["Service"], f"a route names the Service {service}, which does not exist"
        return self._api.objects["Service"][service]["spec"].get("selector", {}).get(GENERATION)

    def _head(self, generation):
        return self._api.objects["Deployment"].get(deployment_name(generation, HEAD))

    def _image(self, generation):
        head = generation and self._head(generation)
        return head["spec"]["template"]["spec"]["containers"][0]["image"] if head else generation
