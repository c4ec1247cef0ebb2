"""The API through which steps read and change the manifests.

`pipeline` parses its input into one `Manifests`, and passes it to each step: the built-in ones and the user's.
"""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Self

from rayshift_postrender import patching
from rayshift_postrender.errors import InputError
from rayshift_postrender.objects import GROUP, TEMPLATE, Object, describe, labels_of, name_of
from rayshift_postrender.options import Options
from rayshift_postrender.reading import split_documents
from rayshift_postrender.stream import Stream, is_object

_MOST_LISTED = 12


class Manifests:
    """All the objects in the stream, as dictionaries that a step may change in place."""

    def __init__(self, stream: Stream, options: Options | None = None) -> None:
        self.options = options or Options()
        self.notes: list[str] = []
        self._stream = stream

    @classmethod
    def parse(cls, data: bytes | str, options: Options | None = None) -> Self:
        return cls(Stream(split_documents(data.encode() if isinstance(data, str) else data, "the input")), options)

    def __iter__(self) -> Iterator[Object]:
        """Iterates over a snapshot, so a loop may add and remove objects. A `List` is replaced by its items."""
        return iter([item for item, _ in self._stream.places()])

    def select(
        self,
        *,
        kind: str | None = None,
        name: str | None = None,
        label: str | None = None,
        labels: Mapping[str, str] | None = None,
        group: str | None = None,
    ) -> "Selection":
        """The objects that meet every condition.

        `name` may hold `*`. `label` is `key` or `key=value`. `group` picks the template Deployment of a worker group,
        or of the head for "head".
        """
        conditions = {"kind": kind, "name": name, "label": label, "labels": labels, "group": group}
        aim = ", ".join(f"{key}={value}" for key, value in conditions.items() if value is not None)
        found = [
            item
            for item in self
            if kind in (None, item["kind"])
            and (name is None or fnmatchcase(name_of(item), name))
            and (label is None or _has_label(item, label))
            and all(_has_label(item, f"{key}={value}") for key, value in (labels or {}).items())
            and group in (None, _group_of(item))
        ]
        return Selection(self, found, aim, "" if found else self._hint(kind, group))

    def add(self, item: Object) -> None:
        self._stream.append(_checked(item))

    def replace(self, item: Object, *others: Object) -> None:
        """Puts `others` where `item` is. With none, removes it."""
        for each, holder in self._stream.places():
            if each is item:
                index = next(index for index, held in enumerate(holder) if held is item)
                holder[index : index + 1] = map(_checked, others)
                return
        raise InputError(f"{describe(item)} is not in the manifests. Pass an object that select() gave, not a copy.")

    def note(self, text: str) -> None:
        """Adds a note for the user, which is shown even when Helm succeeds."""
        self.notes.append(text)

    def check(self) -> None:
        """Raises `InputError` if an object holds something other than maps, lists and scalars."""
        self._stream.check()

    def text(self) -> str:
        return self._stream.text()

    def _hint(self, kind: str | None, group: str | None) -> str:
        alike = {name_of(item) for item in self if item["kind"] == kind}
        # A RayJob with no cluster of its own is not replaced.
        if kind in ("RayService", "RayCluster", "RayJob", "RayCronJob") and not alike:
            return f"A {kind} is replaced before any patch: aim at a group, or change it with --values."
        if group is not None:
            what, names = "groups", {found for item in self if (found := _group_of(item))}
        elif alike:
            what, names = "names of that kind", alike
        else:
            what, names = "kinds", {item["kind"] for item in self}
        more = ", ..." if len(names) > _MOST_LISTED else ""
        return f"The {what} are: {', '.join(sorted(names)[:_MOST_LISTED]) or 'none'}{more}."


class Selection:
    """The objects that `Manifests.select` matched.

    An empty selection can be read. Changing one is an error, because a typo would otherwise deploy unpatched objects.
    """

    def __init__(self, manifests: Manifests, items: list[Object], aim: str, hint: str) -> None:
        self._manifests = manifests
        self._items = items
        self._aim = aim or "any object"
        self._hint = hint

    def __iter__(self) -> Iterator[Object]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def one(self) -> Object:
        if len(self._some()) > 1:
            raise InputError(f"{len(self)} objects match {self._aim}, and one was expected. Add a kind or a name.")
        return self._items[0]

    def patch(self, operations: patching.Operations) -> None:
        """Applies RFC 6902 operations to each object, or to none if one fails."""
        patching.check(operations)
        results = [patching.patched(item, operations) for item in self._some()]
        for item, result in zip(self._items, results, strict=True):
            item.clear()
            item.update(result)

    def remove(self) -> None:
        for item in self._some():
            self._manifests.replace(item)

    def _some(self) -> list[Object]:
        if not self._items:
            raise InputError(f"nothing matches {self._aim}. {self._hint}")
        return self._items


def _checked(item: Object) -> Object:
    if not is_object(item) or "apiVersion" not in item:
        raise InputError("only a dictionary with an apiVersion and a kind can be added to the manifests.")
    return item


def _has_label(item: Object, label: str) -> bool:
    key, has_value, value = label.partition("=")
    labels = labels_of(item)
    return key in labels and (not has_value or str(labels[key]) == value)


def _group_of(item: Object) -> str | None:
    labels = labels_of(item)
    return labels.get(GROUP) if item["kind"] == "Deployment" and TEMPLATE in labels else None
