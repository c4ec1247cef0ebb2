"""Istio. The chart's VirtualServices own the hosts, and delegate to the ones written here."""

import copy

from rayshift_hooks.conventions import CLONE, GENERATION_HEADER, Json, annotation_of, name_of
from rayshift_hooks.errors import ApiError
from rayshift_hooks.kube.release import Release
from rayshift_hooks.traffic import Routes, shared
from rayshift_hooks.traffic.shared import CLIENT, SERVE

_KIND = "VirtualService"


class IstioRouter:
    def __init__(self, release: Release) -> None:
        self._release = release

    def route(self, routes: Routes) -> list[str]:
        written = []
        for template in shared.templates(self._release, _KIND, SERVE):
            written += self._write(template, self._weighted(template, routes))
        for template in shared.templates(self._release, _KIND, CLIENT):
            written += self._write(template, self._pinned(template, routes))
        return written

    def lagging(self, routes: Routes) -> list[str]:
        found = [each for side in (SERVE, CLIENT) for each in shared.templates(self._release, _KIND, side)]
        return shared.lagging(self._release, found, routes)

    def routed(self) -> set[str]:
        clones = shared.clones(self._release, shared.templates(self._release, _KIND, SERVE))
        rules = [rule for clone in clones for rule in clone["spec"]["http"]]
        return {_service_of(backend).removesuffix(f"-{SERVE}") for rule in rules for backend in rule.get("route", [])}

    def forget(self, generation: str, live: str | None) -> None:
        for template in shared.templates(self._release, _KIND, CLIENT):
            while clone := shared.clone_of(self._release, template):
                clone["spec"]["http"] = [rule for rule in clone["spec"]["http"] if rule.get("name") != generation]
                try:
                    self._release.kube.update(clone)
                    break
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise

    def _weighted(self, template: Json, routes: Routes) -> list[Json]:
        """Live is reached through the stable Service, so with no canary a switch changes only endpoints."""
        rules: list[Json] = copy.deepcopy(template["spec"]["http"])
        stable = shared.stable_services(self._release, SERVE)
        host = self._host(routes, routes.candidate, SERVE, stable)
        own = self._host(routes, routes.live, SERVE, stable) if routes.rolling else None
        if host is None:
            return rules
        names = {name_of(service) for service in stable}
        previews = []
        for rule in rules:
            ours = [_aimed_at(each, host) for each in rule.get("route", []) if _service_of(each) in names]
            if ours and routes.preview_header:
                previews.append(_preview(rule, ours[0]["destination"], *shared.header_of(routes)))
            if ours and routes.mirror:
                _add_mirror(rule, ours[0]["destination"], routes.mirror)
        if routes.weight:
            for rule in (rule for rule in rules if "route" in rule):
                twins = [_aimed_at(backend, host) for backend in rule["route"]]
                is_stable = [_service_of(backend) in names for backend in rule["route"]]
                pairs = zip(rule["route"], is_stable, strict=True)
                backends = [_aimed_at(backend, own) if own and ours else backend for backend, ours in pairs]
                rule["route"] = shared.split(backends, is_stable, twins, routes.weight)
        return [*previews, *rules]

    def _pinned(self, template: Json, routes: Routes) -> list[Json]:
        """A Ray Client session is many calls, which Envoy routes one by one, and it lives on one head.

        So each answer names its generation, and a call that repeats the name goes there, whatever is live by then.
        """
        stable, rules = shared.stable_services(self._release, CLIENT), template["spec"]["http"]
        self._host(routes, routes.candidate, CLIENT, stable)  # now, so that Envoy knows it by the switch
        hosts = {name: self._host(routes, name, CLIENT, stable) for name in (routes.live, *routes.leaving) if name}
        to = {name: [_to_generation(rule, name, host) for rule in rules] for name, host in hosts.items() if host}
        pinned = [_only_for(rule, name) for name, own in to.items() for rule in own]
        return [*pinned, *to.get(routes.live or "", rules)]

    def _host(self, routes: Routes, generation: str | None, side: str, stable: list[Json]) -> str | None:
        """One generation's Service, with the traffic policy of the stable one."""
        service = shared.generation_service(self._release, routes, generation, side, stable)
        if service is None:
            return None
        for rule in shared.templates(self._release, "DestinationRule", side)[:1]:
            shared.put(self._release, rule, name_of(service), {**rule["spec"], "host": name_of(service)}, owner=service)
        return name_of(service)

    def _write(self, template: Json, rules: list[Json]) -> list[str]:
        spec = {**template["spec"], "http": rules}
        return shared.put(self._release, template, annotation_of(template, CLONE), spec, owner=template)


def _service_of(backend: Json) -> str:
    return str(backend["destination"]["host"]).partition(".")[0]


def _aimed_at(backend: Json, host: str) -> Json:
    return {**backend, "destination": {**backend["destination"], "host": host}}


def _to_generation(template_rule: Json, generation: str, host: str) -> Json:
    rule = copy.deepcopy(template_rule)
    rule["route"] = [_aimed_at(backend, host) for backend in rule["route"]]
    rule.setdefault("headers", {}).setdefault("response", {}).setdefault("set", {})[GENERATION_HEADER] = generation
    return rule


def _only_for(rule: Json, generation: str) -> Json:
    return {**_with_header(rule, GENERATION_HEADER, {"exact": generation}), "name": generation}


def _preview(rule: Json, destination: Json, header: str, value: str) -> Json:
    narrowed = _with_header(copy.deepcopy(rule), header, {"exact": value} if value else {"regex": ".*"})
    return {**narrowed, "route": [{"destination": destination}]}


def _with_header(rule: Json, header: str, test: Json) -> Json:
    matches = [{**match, "headers": {**match.get("headers", {}), header: test}} for match in rule.get("match", [{}])]
    return {**rule, "match": matches}


def _add_mirror(rule: Json, destination: Json, percent: int) -> None:
    """Istio takes either `mirror` or `mirrors`, and a patch may have set one."""
    mirrors = rule.setdefault("mirrors", [])
    if "mirror" in rule:
        mirrors.append({"destination": rule.pop("mirror"), "percentage": rule.pop("mirrorPercentage", {"value": 100})})
    mirrors.append({"destination": destination, "percentage": {"value": percent}})
