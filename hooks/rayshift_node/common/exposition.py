"""Writes Prometheus's text format, for the agent and the watcher.

By hand, as the agent has only the standard library, and the package would slow the start of every hook Job.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def family(name: str, kind: str, meaning: str, samples: Iterable[tuple[Mapping[str, str], float]] = ()) -> str:
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n" + "".join(sample(name, *each) for each in samples)


def sample(name: str, labels: Mapping[str, str], value: float) -> str:
    pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
    return f"{name}{{{pairs}}} {float(value)!r}\n"
