"""Parses YAML or JSON into plain data. The post-renderer and the `rayshift` commands read all their input with it.

PyYAML parses the text, and `_Builder` builds the data from its events. PyYAML's own loaders are not used, because they
differ from Helm on scalars (see `scalars`) and on `<<`, and put no limit on what aliases expand to.
"""

import base64
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rayshift_postrender import scalars
from rayshift_postrender.errors import InputError

MAX_BYTES = 64 << 20
MAX_DEPTH = 100
# Aliases may add this many characters, and four more for each of the input's. A node counts as _NODE characters.
_ALIAS_ALLOWANCE = 8 << 20
_NODE = 16

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG = "tag:yaml.org,2002:"
_TYPED = {f"{_TAG}{name}" for name in ("bool", "int", "float", "null")}
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
# Files that were joined each bring their own, at the start of a line.
_BYTE_ORDER_MARK = re.compile("^\ufeff", re.MULTILINE)
_SPACE = re.compile(r"\s*")
_PASTED = {
    "\xa0": "There is a no-break space on or just before that line. Replace it with a plain space.",
    "\t": "Indent with spaces, not tabs.",
    "```": "Remove the Markdown fences around it.",
}
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, which no manifest is. Check that it is the right file"
_NO_KEY, _MERGE = object(), object()


@dataclass(frozen=True)
class Document:
    """One parsed document, whose `data` is None if it is empty. `text` is its source, from its `---` to the next."""

    data: Any
    text: str


def load_documents(data: bytes, source: str) -> list[Any]:
    """Returns the data of each document that is not empty. Keys are text, and aliases are expanded into copies."""
    return [each.data for each in split_documents(data, source) if each.data is not None]


def split_documents(data: bytes, source: str) -> list[Document]:
    """Returns every document, empty ones included. `source` names the input in errors."""
    text = _decode(data, source)
    try:
        return _from_json(text) or _from_yaml(text)
    except _Refused as error:
        raise InputError(f"{source}: {error}.") from None
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # Newer libyaml looks ahead, and meets its own limit first.
            raise InputError(f"{source}: {_TOO_DEEP}.") from None
        # The error's full text is left out, because it may quote a line of a Secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = " ".join(filter(None, (error.problem, error.context)))
        raise InputError(f"{source}{line}: not valid YAML: {problem}. {_advice(text, error)}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: not YAML: a control character at offset {error.position}. Remove it.") from None


def _advice(text: str, error: yaml.MarkedYAMLError) -> str:
    """Names what copying from a web page leaves behind. The parser may stumble only on the line after it."""
    end = error.problem_mark.line + 1 if error.problem_mark else 0
    near = "\n".join(text.split("\n", end)[max(end - 2, 0) : end])
    return next((advice for mark, advice in _PASTED.items() if mark in near), "Check the indentation and quotes.")


def read_file(path: Path) -> bytes:
    """Reads at most one byte more than `MAX_BYTES`, so that even an endless file is refused as too large."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None


class _Refused(Exception):
    """A problem in the input. `split_documents` adds the input's name, and raises it as an `InputError`."""


def _decode(data: bytes, source: str) -> str:
    if len(data) > MAX_BYTES:
        raise InputError(f"{source} is larger than {MAX_BYTES >> 20} MiB. Pass only the objects that are needed.")
    # Not left to PyYAML: unchanged documents are written back from this text, and JSON is parsed from it.
    encoding = json.detect_encoding(data).removesuffix("-sig")
    try:
        return _BYTE_ORDER_MARK.sub("", data.decode(encoding))
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not {encoding.upper()} text at byte {error.start}. Save it as UTF-8.") from None


def _from_json(text: str) -> list[Document]:
    """Parses a sequence of JSON values, or returns no documents if the text is something else.

    YAML parsers refuse some JSON: surrogate pairs, and several values in a row.
    """
    decoder = json.JSONDecoder(parse_float=scalars.resolve, parse_constant=str)
    documents, start = [], len(text) - len(text.lstrip())
    while start < len(text):
        if text[start] not in "{[":
            return []
        try:
            data, end = decoder.raw_decode(text, start)
        except ValueError:
            return []
        except RecursionError:
            raise _Refused(_TOO_DEEP) from None
        space = _SPACE.match(text, end)
        end = space.end() if space else end
        documents.append(Document(_unshared(data), text[start:end]))
        start = end
    return documents


def _from_yaml(text: str) -> list[Document]:
    builder = _Builder(_ALIAS_ALLOWANCE + 4 * len(text))
    found = list(builder.documents(yaml.parse(text, _PARSER)))
    if not found:
        return [Document(None, text)] if text else []
    offsets = [0, *(match.end() for match in _LINE_BREAK.finditer(text))] if found[1:] else []
    cuts = [0, *(offsets[line] for line, _ in found[1:]), len(text)]
    return [
        Document(_unshared(data) if builder.has_aliases else data, text[start:end])
        for (_, data), start, end in zip(found, cuts, cuts[1:], strict=False)
    ]


def _unshared(value: Any, depth: int = 0) -> Any:
    if not isinstance(value, dict | list):
        return value
    if depth >= MAX_DEPTH:
        raise _Refused(_TOO_DEEP)
    if isinstance(value, list):
        return [_unshared(each, depth + 1) for each in value]
    return {key: _unshared(each, depth + 1) for key, each in value.items()}


@dataclass(slots=True)
class _Open:
    """A list or a map that is still being read."""

    value: Any
    anchor: str | None
    size_before: int
    key: Any = _NO_KEY


class _Builder:
    """Builds data from the parser's events, without recursion. It limits depth and the size of expanded aliases."""

    def __init__(self, allowance: int) -> None:
        self.has_aliases = False
        self._allowance = allowance
        self._size = 0
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int]] = {}

    def documents(self, events: Iterator[Any]) -> Iterator[tuple[int, Any]]:
        """Yields the number of each document's first line, and its data."""
        line = 0
        for event in events:
            try:
                if isinstance(event, yaml.DocumentStartEvent):
                    line, self._open, self._anchors = _line(event), [_Open([], None, 0)], {}
                elif isinstance(event, yaml.DocumentEndEvent):
                    yield line, self._open.pop().value[0]
                else:
                    self._take(event)
            except _Refused as error:
                raise _Refused(f"line {_line(event) + 1}: {error}") from None

    def _take(self, event: Any) -> None:
        before = self._size
        if isinstance(event, yaml.ScalarEvent):
            self._size += _NODE + len(event.value)
            is_merge = event.value == "<<" and event.implicit[0] and self._wants_key()
            self._add(_MERGE if is_merge else _scalar(event), event.anchor, before)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) > MAX_DEPTH:
                raise _Refused(_TOO_DEEP)
            self._size += _NODE
            self._open.append(_Open({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor, before))
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._open.pop()
            self._add(done.value, done.anchor, done.size_before)
        elif isinstance(event, yaml.AliasEvent):
            self._add(self._expand(str(event.anchor)), None, before)

    def _expand(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise _Refused(f"the alias *{anchor} has no finished anchor before it. Define it first, or quote the text")
        value, size = self._anchors[anchor]
        self.has_aliases = True
        self._size += size
        self._allowance -= size
        if self._allowance < 0:
            raise _Refused("its aliases expand to far more than any manifest holds. Use fewer nested aliases")
        return value

    def _wants_key(self) -> bool:
        return isinstance(self._open[-1].value, dict) and self._open[-1].key is _NO_KEY

    def _add(self, value: Any, anchor: str | None, size_before: int) -> None:
        if anchor and value is not _MERGE:
            self._anchors[anchor] = value, self._size - size_before
        parent = self._open[-1]
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            if value is None or isinstance(value, dict | list):
                raise _Refused("a key is null, a list or a map. Quote it, or render the file if it is a template")
            parent.key = value if value is _MERGE else scalars.as_key(value)
        else:
            parent.value.update(_merged(value) if parent.key is _MERGE else {parent.key: value})
            parent.key = _NO_KEY


def _line(event: Any) -> int:
    return int(event.start_mark.line)


def _merged(value: Any) -> dict[str, Any]:
    """Returns the keys that a `<<` merges in. As in Helm's parser, they override the keys written above it."""
    maps = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) for each in maps):
        raise _Refused("`<<` merges something other than maps. Give it a map or a list of maps")
    return {key: item for each in reversed(maps) for key, item in each.items()}


def _scalar(event: yaml.ScalarEvent) -> scalars.Scalar:
    if event.tag == f"{_TAG}binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            raise _Refused("a !!binary value is not base64. Encode it again") from None
    if event.tag not in _TYPED and (event.tag or event.style):
        return str(event.value)
    value = scalars.resolve(event.value)
    if isinstance(value, float) and not math.isfinite(value):
        raise _Refused(f"Kubernetes has no number {event.value}. Quote it")
    return value
