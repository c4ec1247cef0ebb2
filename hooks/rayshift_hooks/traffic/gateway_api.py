"""Gateway API. An HTTPRoute cannot delegate, so the hooks own the whole of it, cloned from one that has no parent.

Argo CD does not apply that template, as it would wait for a status that never comes. It applies a copy in a ConfigMap.
"""

import copy
import json
import secrets

from rayshift_hooks.conventions import CLONE, HELM_RELEASE, PARENT_REFS, ROUTE_DIGEST, Json, annotation_of, name_of
from rayshift_hooks.kube.release import Release
from rayshift_hooks.traffic import Routes, shared
from rayshift_hooks.traffic.shared import SERVE

_KIND = "HTTPRoute"
_COPY_KEY = "route.json"


class GatewayApiRouter:
    def __init__(self, release: Release) -> None:
        self._release = release

    def route(self, routes: Routes) -> list[str]:
        written = []
        for template, owner in self._templates():
            parents = json.loads(annotation_of(template, PARENT_REFS))
            spec = {**template["spec"], "parentRefs": parents, "rules": self._weighted(template, routes)}
            written += shared.put(self._release, template, annotation_of(template, CLONE), spec, owner)
        return written

    def lagging(self, routes: Routes) -> list[str]:
        return shared.lagging(self._release, [template for template, _ in self._templates()], routes)

    def routed(self) -> set[str]:
        clones = shared.clones(self._release, [template for template, _ in self._templates()])
        rules = [rule for clone in clones for rule in clone["spec"]["rules"]]
        return {each["name"].removesuffix(f"-{SERVE}") for rule in rules for each in rule.get("backendRefs", [])}

    def forget(self, generation: str, live: str | None) -> None:
        """A route names a generation only while it has weight."""

    def mirror_probes(self, percent: int) -> list[Json]:
        """Routes that no request matches, and that mirror to a missing Service. See rollout/mirroring.py."""
        found = []
        for template, _ in self._templates():
            name, backend = f"{annotation_of(template, CLONE)}-probe", template["spec"]["rules"][0]["backendRefs"][0]
            rule = {
                "matches": [{"headers": [{"name": "rayshift-probe", "value": secrets.token_hex(16)}]}],
                "filters": [_mirror({**backend, "name": name}, percent)],
                "backendRefs": [backend],
            }
            parents = json.loads(annotation_of(template, PARENT_REFS))
            spec = {**template["spec"], "parentRefs": parents, "rules": [rule]}
            found.append({"kind": _KIND, "metadata": {"name": name}, "spec": spec})
        return found

    def _templates(self) -> list[tuple[Json, Json]]:
        """Each template, with the owner of its clone. One that was applied counts, since it may have been patched."""
        found = {name_of(each): (each, each) for each in shared.templates(self._release, _KIND, SERVE)}
        for holder in shared.templates(self._release, "ConfigMap", SERVE):
            name, stored = name_of(holder), json.loads(holder["data"][_COPY_KEY])
            if name not in found:
                # Helm applies both, so there someone has removed the template, and its patches with it.
                if not annotation_of(holder, HELM_RELEASE):
                    found[name] = stored, holder
            elif (digest := annotation_of(found[name][0], ROUTE_DIGEST)) != annotation_of(stored, ROUTE_DIGEST):
                # One with no digest is of a chart with no copy. Going back to that deletes the ConfigMap.
                found[name] = stored, holder if digest else found[name][0]
        return list(found.values())

    def _weighted(self, template: Json, routes: Routes) -> list[Json]:
        rules: list[Json] = copy.deepcopy(template["spec"]["rules"])
        stable = shared.stable_services(self._release, SERVE)
        service = shared.generation_service(self._release, routes, routes.candidate, SERVE, stable)
        own = shared.generation_service(self._release, routes, routes.live if routes.rolling else None, SERVE, stable)
        if service is None:
            return rules
        names = {name_of(each) for each in stable}
        previews = []
        for rule in rules:
            ours = [{**each, "name": name_of(service)} for each in rule.get("backendRefs", []) if each["name"] in names]
            if ours and routes.preview_header:
                previews.append(_preview(rule, ours[0], *shared.header_of(routes)))
            if ours and routes.mirror:
                rule["filters"] = [*rule.get("filters", []), _mirror(ours[0], routes.mirror)]
        if routes.weight or routes.announced:
            for rule in (rule for rule in rules if rule.get("backendRefs")):
                backends = rule["backendRefs"]
                twins = [{**backend, "name": name_of(service)} for backend in backends]
                is_stable = [each["name"] in names for each in backends]
                ours = [each for each in backends if own and each["name"] in names]
                if own and routes.weight:
                    # A cloud's gateway would drop a Service that no route names, and the roll ends on the stable one.
                    backends = [{**each, "name": name_of(own)} if each in ours else each for each in backends]
                    idle = [{**each, "weight": 0} for each in ours]
                else:
                    idle = [{**each, "name": name_of(own), "weight": 0} for each in ours if own]
                rule["backendRefs"] = [*shared.split(backends, is_stable, twins, routes.weight), *idle]
        return [*previews, *rules]


def _preview(rule: Json, backend: Json, header: str, value: str) -> Json:
    """The rule with more headers to match wins. Gateway API has no test for a header's mere presence."""
    test = {"name": header, "type": "Exact" if value else "RegularExpression", "value": value or ".+"}
    matches = [{**match, "headers": [*match.get("headers", []), test]} for match in rule.get("matches") or [{}]]
    unnamed = {key: copy.deepcopy(each) for key, each in rule.items() if key != "name"}
    return {**unnamed, "matches": matches, "backendRefs": [{**backend, "weight": 1}]}


def _mirror(backend: Json, percent: int) -> Json:
    target = {key: value for key, value in backend.items() if key in ("group", "kind", "name", "port")}
    share = {"percent": percent} if percent < 100 else {}  # older versions of the API have no such field
    return {"type": "RequestMirror", "requestMirror": {"backendRef": target, **share}}
