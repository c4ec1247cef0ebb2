"""Finds the values of KubeRay's ray-cluster chart in the files of tools that run Helm, for `files`.

Each reader lists a release's values in the order in which its tool lays them over each other. Values that are kept
elsewhere are an error or a note, as the import would otherwise fill the gap with the chart's defaults.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rayshift_postrender import scalars
from rayshift_postrender.errors import InputError
from rayshift_postrender.kuberay.chart_values import convert_values, merge_values
from rayshift_postrender.kuberay.conversion import Conversion
from rayshift_postrender.kuberay.fields import Json, as_text
from rayshift_postrender.objects import may_share_namespace, name_of, section
from rayshift_postrender.reading import load_documents

_THE_CHART = re.compile(r"(^|[-/])ray-?cluster(-[\d.]+\.tgz|:[\w.]+|/)?$")
_WHOLE_VALUES = "Import the output of `helm get values RELEASE` instead, with --name RELEASE."


@dataclass(frozen=True)
class Layer:
    """One source of values: its path in the file, and a map, YAML text, or None if it is kept elsewhere."""

    path: str
    values: Any


@dataclass(frozen=True)
class Release:
    """One Helm release that a document describes."""

    document: Json
    name: str
    chart: str
    layers: list[Layer]
    # The paths of patches to the rendered objects.
    patches: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.document.get('kind') or 'release'}/{name_of(self.document) or self.name}"

    @property
    def is_ray_cluster(self) -> bool:
        """A copy of the chart may have any name, and so may a parent chart. They are known by their values."""
        if _THE_CHART.search(self.chart):
            return True
        try:
            keys = self.values().keys()
        except InputError:
            return False
        return "ray-cluster" in keys or ("head" in keys and bool(keys & {"worker", "additionalWorkerGroups"}))

    def values(self) -> Json:
        return dict(functools.reduce(merge_values, map(self._parsed, self.layers), {}))

    def convert(self) -> Conversion:
        values, missing = self.values(), ", ".join(each.path for each in self.layers if each.values is None)
        if missing and not values:
            raise InputError(f"{self.title} keeps its values in {missing}, outside this file. {_WHOLE_VALUES}")
        notes = [f"{self.title}: only its values are imported. The paths below are those of the values."]
        if missing:
            notes.append(f"{missing}: NOT READ, so the chart's defaults stand in for them. {_WHOLE_VALUES}")
        if self.patches:
            notes.append(f"{', '.join(self.patches)}: NOT APPLIED. Import the output of `helm get manifest` instead.")
        try:
            conversion = convert_values(values, self.name)
        except InputError as error:
            raise InputError(f"the values of {self.title}: {error}") from None
        return dataclasses.replace(conversion, notes=[*notes, *conversion.notes])

    def _parsed(self, layer: Layer) -> Json:
        where, values = f"{self.title}: {layer.path}", layer.values
        if isinstance(values, str):
            values = next(iter(load_documents(values.encode(), where)), None)
        if values is not None and not isinstance(values, dict):
            raise InputError(f"{where} must be a map of Helm values. Check its indentation.")
        return values or {}


def releases(items: list[Any]) -> list[Release]:
    """Returns the releases of any chart that the documents describe."""
    documents = [item for item in items if isinstance(item, dict)]
    return [each for item in documents for each in _READERS.get(as_text(item.get("kind")), _other)(item, documents)]


def _flux(item: Json, documents: list[Json]) -> Iterator[Release]:
    spec = section(item, "spec")
    layers, targeted = [], []
    for path, source in _entries(spec, "valuesFrom", "spec."):
        wanted = (source.get("kind"), source.get("name"))
        holders = [each for each in documents if (each.get("kind"), name_of(each)) == wanted]
        holders = [each for each in holders if may_share_namespace(each, item)]
        data = section(next(iter(holders), {}), "data" if source.get("kind") == "ConfigMap" else "stringData")
        text = data.get(as_text(source.get("valuesKey")) or "values.yaml")
        if source.get("targetPath"):
            targeted.append(_setting(path, source["targetPath"], text) if text is not None else Layer(path, None))
        else:
            layers.append(Layer(path, text))
    chart = section(spec, "chart", "spec")
    files = [Layer("spec.chart.spec.valuesFiles", None)] if chart.get("valuesFiles") else []
    name = spec.get("releaseName") or "-".join(filter(None, [as_text(spec.get("targetNamespace")), name_of(item)]))
    yield Release(
        item,
        as_text(name),
        as_text(chart.get("chart") or section(spec, "chartRef").get("name")),
        [*files, *layers, *_inline(spec, "values", "spec."), *targeted],
        ("spec.postRenderers",) if spec.get("postRenderers") else (),
    )


def _argo(item: Json, _: list[Json]) -> Iterator[Release]:
    at = "spec.template." if item["kind"] == "ApplicationSet" else ""
    application = section(item, "spec", "template") if at else item
    spec = section(application, "spec")
    for path, source in list(_entries(spec, "sources", f"{at}spec.")) or [
        (f"{at}spec.source", section(spec, "source"))
    ]:
        helm, prefix = section(source, "helm"), f"{path}.helm."
        layers = [Layer(prefix + key, None) for key in ("valueFiles", "fileParameters") if helm.get(key)]
        layers += _inline(helm, "valuesObject", prefix) or _inline(helm, "values", prefix)
        for place, each in _entries(helm, "parameters", prefix):
            layers.append(_setting(place, each.get("name"), each.get("value"), typed=not each.get("forceString")))
        name = as_text(helm.get("releaseName")) or name_of(application)
        yield Release(item, name, as_text(source.get("chart") or source.get("path")), layers)


def _k3s(item: Json, _: list[Json]) -> Iterator[Release]:
    spec = section(item, "spec")
    layers = [*_inline(spec, "valuesContent", "spec."), *_inline(spec, "values", "spec.")]
    layers += [Layer(path, None) for path, _ in _entries(spec, "valuesSecrets", "spec.")]
    layers += [_setting(f"spec.set.{key}", key, value) for key, value in section(spec, "set").items()]
    yield Release(item, name_of(item), as_text(spec.get("chart")), layers)


def _other(item: Json, _: list[Json]) -> Iterator[Release]:
    """A kustomization, a helmfile or a fleet.yaml. None of them needs a kind."""
    for path, chart in _entries(item, "helmCharts"):
        layers = [Layer(f"{path}.{key}", None) for key in ("valuesFile", "additionalValuesFiles") if chart.get(key)]
        layers += _inline(chart, "valuesInline", f"{path}.")
        patches = ("patches",) if item.get("patches") else ()
        yield Release(item, as_text(chart.get("releaseName")), as_text(chart.get("name")), layers, patches)
    for path, release in _entries(item, "releases"):
        layers = [Layer(place, each or None) for place, each in _entries(release, "values", f"{path}.")]
        layers += [Layer(f"{path}.secrets", None)] if release.get("secrets") else []
        for place, each in _entries(release, "set", f"{path}."):
            layers.append(_setting(place, each.get("name"), each.get("value")))
        yield Release(item, as_text(release.get("name")), as_text(release.get("chart")), layers)
    if helm := section(item, "helm"):
        layers = [Layer(f"helm.{key}", None) for key in ("valuesFiles", "valuesFrom") if helm.get(key)]
        layers += _inline(helm, "values", "helm.")
        yield Release(item, as_text(helm.get("releaseName")), as_text(helm.get("chart")), layers)


_READERS: dict[str, Callable[[Json, list[Json]], Iterator[Release]]] = {
    "HelmRelease": _flux,
    "Application": _argo,
    "ApplicationSet": _argo,
    "HelmChart": _k3s,
}


def _inline(owner: Json, key: str, prefix: str) -> list[Layer]:
    return [Layer(prefix + key, owner[key])] if owner.get(key) else []


def _entries(owner: Json, key: str, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Yields each entry of a list with its path. One that is no map, such as a file's name, is yielded as empty."""
    listed = owner.get(key)
    for index, each in enumerate(listed if isinstance(listed, list) else []):
        yield f"{prefix}{key}[{index}]", section(each)


def _setting(path: str, key: Any, value: Any, typed: bool = True) -> Layer:
    """One `--set`. Helm types only whole numbers, booleans and null. One that sets a list is left unread."""
    if not isinstance(key, str) or "[" in key or value is None or as_text(value).startswith("{"):
        return Layer(path, None)
    if typed and isinstance(value, str) and re.fullmatch("true|false|null|0|-?[1-9][0-9]{0,17}", value):
        value = scalars.resolve(value)
    for part in reversed(re.split(r"(?<!\\)\.", key)):
        value = {part.replace("\\.", "."): value}
    return Layer(path, value)
