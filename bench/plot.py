"""Requests by version over time, as an SVG with a panel for each peer."""

import math
from collections import Counter

_COLOURS = {"v1": "#9aa5b1", "v2": "#2b7bba", "failed": "#d7301f"}
_NAMES = {"v1": "old version", "v2": "new version", "failed": "failed"}
_LEFT, _WIDTH, _HEIGHT, _GAP = 44, 700, 90, 56


def draw(timelines: dict[str, list[tuple[float, str]]]) -> str:
    counts = {peer: Counter((math.floor(at), outcome) for at, outcome in each) for peer, each in timelines.items()}
    seconds = [second for each in counts.values() for second, _ in each]
    first, last = min(seconds), max(seconds)
    step = _WIDTH / (last - first + 1)
    top = max(sum(each[second, name] for name in _COLOURS) for each in counts.values() for second, _ in each)
    shapes = []
    for index, (peer, each) in enumerate(counts.items()):
        base = (index + 1) * (_HEIGHT + _GAP) - 16
        failed = sum(number for (_, outcome), number in each.items() if outcome == "failed")
        shapes += [
            _text(_LEFT, base - _HEIGHT - 8, f"{peer}: {failed} failed", "start", 'font-weight="bold"'),
            _text(_LEFT - 6, base - _HEIGHT + 8, f"{top}/s", "end"),
            _text(_LEFT - 6, base, "0", "end"),
        ]
        for second in range(first, last + 1):
            x, y = _LEFT + (second - first) * step, float(base)
            for outcome, colour in _COLOURS.items():
                height = each[second, outcome] * _HEIGHT / top
                y -= height
                shapes += [_box(x, y, step - 1, height, colour)] if height else []
            shapes += [_text(x, base + 15, f"{second} s", "middle")] if second % 10 == 0 else []
    for index, (outcome, colour) in enumerate(_COLOURS.items()):
        x = _LEFT + _WIDTH - 290 + 110 * index
        shapes += [_box(x, 8, 10, 10, colour), _text(x + 14, 17, _NAMES[outcome], "start")]
    shapes.append(_text(_LEFT, 17, "Requests that ended in each second since the upgrade command", "start"))
    width, height = _LEFT + _WIDTH + 16, len(counts) * (_HEIGHT + _GAP) + 8
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {font}>'
    return "\n".join([opening, _box(0, 0, width, height, "#fff"), *shapes, "</svg>\n"])


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, anchor: str, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="#222" {more}>{text}</text>'
