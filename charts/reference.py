"""Write docs/reference/values.md from the chart's schema and defaults. With --check, fail if it is stale instead."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import yaml

ROOT = Path(__file__).resolve().parent.parent
CHART = ROOT / "charts" / "rayshift"
PAGE = ROOT / "docs" / "reference" / "values.md"

Node = dict[str, Any]

INTRODUCTION = """\
# Values

<!-- Written by charts/reference.py from values.schema.json and values.yaml. Edit those. -->

Every key of the chart. An unknown key is refused.

- A *duration* is seconds (`600`) or has units (`90s`, `10m`, `1h30m`).
- A number may be quoted (`"2"`), as Terraform and `--set-string` pass it.
- `null` removes a worker group, a file or a pod setting. A setting that the chart cannot do without, such as
  `rollout.timeout`, goes back to its default.
- `<fullname>` is `<release>-rayshift`, or the release's name if that contains `rayshift`. One that is longer than 55
  characters, or that could not name a Service, is shortened or mended and ends in a hash.
"""

POD_RULES = """\
`common`, `head` and each of `workerGroups` take these keys. The chart's own settings come first, then `common`, then
the group. Maps merge key by key, and `null` removes a key. Where two list entries have the same name or `mountPath`,
the later one replaces the earlier one whole. Changing any of these keys starts a new Ray cluster.
"""

# Definitions that several keys share. Each gets one table, which those keys link to.
SHARED = {
    "pod": ("Pod settings", POD_RULES),
    "service": ("Service settings", "`services.serve`, `services.head` and `services.preview` take these keys.\n"),
}
# Definitions that repeat a shared one's keys and add their own.
EXTENDS = {"group": "pod", "headService": "service"}
# Keys whose own keys are Kubernetes', or are described under another key. Their row only names those keys.
NAMES_ONLY = {
    "env",
    "hooks.image",
    "httpRoute.parentRefs",
    "image",
    "imagePullSecrets",
    "ingress.tls",
    "istio.serve.retries",
    "nodePorts",
    "resources",
    "serve.checks[].headersFrom[].secretKeyRef",
    "services.head.nodePorts",
}
TYPE_NAMES = {"object": "map", "array": "list"}
NO_DEFAULT = object()


class Row(NamedTuple):
    """One key in a table."""

    key: str
    kind: str
    default: str
    meaning: str


class Reference:
    """Renders a schema as Markdown tables."""

    def __init__(self, schema: Node, defaults: Node) -> None:
        self.schema = schema
        self.defaults = defaults

    def page(self) -> str:
        """Return the whole page: plain keys, a section for each key that has several keys, the shared tables."""
        general: list[Row] = []
        sections: list[str] = []
        for key, node in self.schema["properties"].items():
            default = self.defaults.get(key, NO_DEFAULT)
            first, *children = self.rows(key, node, default)
            if key == "image":  # The one place where an image's keys are described.
                children = list(self.children(key, self.resolve(node), default))
            if len(children) == 1:  # A lone switch needs no section.
                general += children
            elif children and key != "workerGroups":
                sections.append(section(f"`{key}`", node["description"] + "\n", children))
            else:
                general += [first, *children]
        for name, (title, text) in SHARED.items():
            sections.append(section(title, text, list(self.children("", self.schema["definitions"][name], {}))))
        return "\n".join([INTRODUCTION, section("General", "", general), *sections])

    def resolve(self, node: Node) -> Node:
        """Follow $ref. What the referring node says itself wins."""
        if "$ref" not in node:
            return node
        target = self.schema
        for part in node["$ref"].split("/")[1:]:
            target = target[part]
        return self.resolve(target) | {key: value for key, value in node.items() if key != "$ref"}

    def rows(self, key: str, node: Node, default: object) -> Iterator[Row]:
        """Yield the row of a key, then those of the keys under it."""
        definition = node.get("$ref", "").removeprefix("#/definitions/")
        shared = SHARED.get(EXTENDS.get(definition, definition))
        resolved = self.resolve(node)
        # A hook's pod setting has the shape of the Ray pods' setting, whose keys are listed once.
        described_elsewhere = definition in SHARED or definition.startswith("pod/")
        children = [] if described_elsewhere else list(self.children(key, resolved, default))
        kind = f"[{shared[0].lower()}](#{shared[0].lower().replace(' ', '-')})" if shared else type_name(resolved)
        meaning = resolved["description"]
        if key in NAMES_ONLY and children:
            names = ", ".join(f"`{child.key.rpartition('.')[2]}`" for child in children)
            meaning, children = f"{meaning} Keys: {names}.", []
        shown = "" if default is NO_DEFAULT or default is None or (children and default) else f"`{json.dumps(default)}`"
        yield Row(key, kind, shown, meaning)
        yield from children

    def children(self, key: str, node: Node, default: object) -> Iterator[Row]:
        """Yield the rows of a map's keys, of a list's entries, or of a map's entries."""
        defaults = default if isinstance(default, dict) else {}
        for name, child in node.get("properties", {}).items():
            if "description" in child:  # Otherwise it only repeats a key of a shared definition.
                yield from self.rows(f"{key}.{name}".lstrip("."), child, defaults.get(name, NO_DEFAULT))
        if node.get("items", {}).get("additionalProperties") is False:
            yield from self.children(f"{key}[]", node["items"], NO_DEFAULT)
        entry = node.get("additionalProperties")
        if isinstance(entry, dict) and "description" in entry:
            yield from self.rows(f"{key}.<name>", entry, NO_DEFAULT)


def type_name(node: Node) -> str:
    """Name a node's type as a user thinks of it."""
    if "enum" in node:
        return ", ".join(f"`{choice}`" for choice in node["enum"] if choice)
    if "title" in node:
        return str(node["title"])
    types = [node["type"]] if isinstance(node["type"], str) else node["type"]
    if "integer" in types:
        return "integer"
    return " or ".join(TYPE_NAMES.get(name, name) for name in types if name != "null")


def table_row(*cells: str) -> str:
    """Return one line of a Markdown table."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def merged(rows: list[Row]) -> Iterator[Row]:
    """Yield the rows with their keys as code. Neighbours with the same default and meaning share a row."""
    for (default, meaning), group in groupby(rows, lambda row: (row.default, row.meaning)):
        alike = list(group)
        kinds = {row.kind for row in alike}
        yield Row(", ".join(f"`{row.key}`" for row in alike), kinds.pop() if len(kinds) == 1 else "", default, meaning)


def section(title: str, text: str, rows: list[Row]) -> str:
    """Return a heading, its text and its table. A table with no defaults has no column for them."""
    lines: list[tuple[str, ...]] = [Row("Key", "Type", "Default", "Meaning"), *merged(rows)]
    if not any(row.default for row in rows):
        lines = [(key, kind, meaning) for key, kind, _, meaning in lines]
    header, *body = (table_row(*line) for line in lines)
    table = "\n".join([header, "|---" * len(lines[0]) + "|", *body, ""])
    return "\n".join(filter(None, [f"## {title}\n", text, table]))


def main() -> int:
    """Write or check the page, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is stale, and write nothing")
    arguments = parser.parse_args()
    schema = json.loads((CHART / "values.schema.json").read_text(encoding="utf-8"))
    defaults = yaml.safe_load((CHART / "values.yaml").read_text(encoding="utf-8"))
    page = Reference(schema, defaults).page()
    if not arguments.check:
        PAGE.parent.mkdir(exist_ok=True)
        PAGE.write_text(page, encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page:
        print("docs/reference/values.md is stale. Run: python charts/reference.py", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
