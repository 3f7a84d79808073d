"""Heat maps, bars, curves and dendrograms, as HTML tables and inline SVG."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..language import tr
from ..legend import Entry, Legend, palette
from .page import Html, join, key, percent, swatch, tag

INK, RULE, ACCENT = "#1f2933", "#d5dbe1", "#2b6a99"


def _svg(width: float, height: float, description: str, *parts: Html) -> Html:
    size = {"viewBox": f"0 0 {width:.0f} {height:.0f}", "width": round(width)}
    return tag("svg", *parts, role="img", aria_label=description, font_size=12, fill=INK, **size)


def _text(x: float, y: float, words: object, anchor: str = "middle") -> Html:
    return tag("text", words, x=float(x), y=float(y), text_anchor=anchor)


def _line(points: Sequence[tuple[float, float]], colour: str = RULE, width: float = 1) -> Html:
    return tag(
        "polyline",
        points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points),
        fill="none",
        stroke=colour,
        stroke_width=width,
    )


def _short(name: str, most: int = 30) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def heat_map(matrix: np.ndarray, legend: Legend, caption: str, show: Callable[[float], str]) -> Html:
    """Shaded by each cell's share of its reference class: blue on the diagonal, orange off it."""
    entries, shades = list(legend.values()), matrix / np.maximum(matrix.sum(0), 1e-300)

    def cell(row: int, column: int) -> Html:
        colour = "43,106,153" if row == column else "222,110,30"
        return tag(
            "td", show(matrix[row, column]), style=f"background:rgba({colour},{0.55 * shades[row, column] ** 0.7:.2f})"
        )

    brief = len(entries) > 7
    head = tag("tr", tag("th"), tag("th", tr("Reference (columns)"), colspan=len(entries), class_="axis"), tag("th"))
    names = [tag("th", entry.value if brief else swatch(entry)) for entry in entries]
    head = join([head, tag("tr", tag("th", tr("Map (rows)")), *names, tag("th", tr("Total")))])
    rows = [
        tag(
            "tr", tag("th", swatch(entry)), *(cell(i, j) for j in range(len(entries))), tag("td", show(matrix[i].sum()))
        )
        for i, entry in enumerate(entries)
    ]
    rows.append(
        tag("tr", tag("th", tr("Total")), *(tag("td", show(total)) for total in [*matrix.sum(0), matrix.sum()]))
    )
    return tag("div", tag("table", tag("caption", caption), tag("thead", head), tag("tbody", *rows)), class_="wide")


def grouped_bars(groups: Sequence[str], series: Mapping[str, Sequence[float]], description: str) -> Html:
    """Fractions; the axis reaches below zero if any does."""
    low = -1.0 if any(value < 0 for values in series.values() for value in values) else 0.0
    left, width, pitch = 190, 480, 13 * len(series) + 12

    def x(value: float) -> float:
        return left + (value - low) / (1 - low) * width

    height = pitch * len(groups)
    parts = [
        part
        for tick in np.linspace(low, 1, 5)
        for part in (_line([(x(tick), 0), (x(tick), height)]), _text(x(tick), height + 15, f"{100 * tick:.0f} %"))
    ]
    for row, group in enumerate(groups):
        parts.append(_text(left - 8, pitch * (row + 0.5) + 2, _short(group), "end"))
        for index, values in enumerate(series.values()):
            if not np.isnan(value := values[row]):
                top, ends = pitch * row + 13 * index + 4, sorted((x(0), x(value)))
                parts.append(
                    tag("rect", x=float(ends[0]), y=top, width=float(ends[1] - ends[0]), height=11, fill=palette(index))
                )
                parts.append(tag("text", percent(value), x=float(ends[1] + 4), y=top + 10, font_size=10))
    names = {index: Entry(index, name, palette(index)) for index, name in enumerate(series)}
    return join([_svg(left + width + 60, height + 22, description, *parts), key(names, with_values=False)])


def stacked_bars(groups: Sequence[str], shares: np.ndarray, legend: Legend, description: str) -> Html:
    left, width, pitch, parts = 40, 680, 24, []
    for row, group in enumerate(groups):
        parts.append(_text(left - 8, pitch * row + 15, group, "end"))
        starts = left + width * (np.cumsum(shares[row]) - shares[row])
        for start, share, entry in zip(starts, shares[row], legend.values(), strict=True):
            if share > 0.001:
                hint = tag("title", f"{entry.name}: {percent(share)}")
                parts.append(
                    tag(
                        "rect",
                        hint,
                        x=float(start),
                        y=pitch * row,
                        width=float(width * share),
                        height=21,
                        fill=entry.colour,
                    )
                )
    return join([_svg(left + width, pitch * len(groups), description, *parts), key(legend, with_values=False)])


def curve(x: Sequence[float], y: Sequence[float], x_name: str, y_name: str, marked: float | None = None) -> Html:
    left, top, width, height = 52, 24, 310, 170
    low, high = min(y), max(max(y), min(y) + 1e-3)
    low, high = low - 0.05 * (high - low), high + 0.05 * (high - low)

    def place(a: float, b: float) -> tuple[float, float]:
        return left + width * (a - x[0]) / max(x[-1] - x[0], 1), top + height * (high - b) / (high - low)

    parts = [_text(0, 12, y_name, "start"), _text(left + width / 2, top + height + 34, x_name)]
    for tick in np.linspace(min(y), max(y), 4):
        level = place(x[0], tick)[1]
        parts += [_line([(left, level), (left + width, level)]), _text(left - 6, level + 4, f"{tick:.3f}", "end")]
    parts += [_text(place(tick, low)[0], top + height + 16, f"{tick:,.0f}") for tick in x[:: max(len(x) // 5, 1)]]
    points = [place(a, b) for a, b in zip(x, y, strict=True)]
    parts.append(_line(points, ACCENT, 2))
    for value, (cx, cy) in zip(x, points, strict=True):
        parts.append(
            tag(
                "circle",
                cx=float(cx),
                cy=float(cy),
                r=5 if value == marked else 2,
                fill=palette(1) if value == marked else ACCENT,
            )
        )
    return _svg(left + width + 20, top + height + 40, y_name, *parts)


def dendrogram(names: Sequence[str], merges: Sequence[tuple[Sequence[int], float]], description: str) -> Html:
    """`merges` holds each inner node's children and height. Nodes are numbered after the leaves; the root is last."""
    left, width, pitch = 220, 440, 18
    order, waiting = [], [len(names) + len(merges) - 1]
    while waiting:
        node = waiting.pop()
        order.append(node) if node < len(names) else waiting.extend(reversed(merges[node - len(names)][0]))
    places = {leaf: (float(left), pitch * (row + 0.5)) for row, leaf in enumerate(order)}
    bottom = pitch * len(names)
    parts = [_text(left - 6, y + 4, _short(names[leaf], 34), "end") for leaf, (_, y) in places.items()]
    for tick in np.linspace(0, 1, 6):
        parts += [
            _line([(left + width * tick, 0), (left + width * tick, bottom)]),
            _text(left + width * tick, bottom + 15, f"{tick:.1f}"),
        ]
    for node, (children, height) in enumerate(merges, len(names)):
        (x1, y1), (x2, y2), x = places[children[0]], places[children[1]], left + width * height
        parts.append(_line([(x1, y1), (x, y1), (x, y2), (x2, y2)], ACCENT, 1.6))
        places[node] = x, (y1 + y2) / 2
    return _svg(left + width + 20, bottom + 22, description, *parts)
