"""Heat maps, bars, curves and dendrograms, as HTML tables and inline SVG.

Lengths are in CSS pixels, and y runs downward. In each chart, `left` is the room for labels and `width` is the plot's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..language import tr
from ..legend import Entry, Legend, palette
from .page import Html, join, key, percent, swatch, tag

# The colours of text, of grid lines and of plotted lines.
INK, RULE, ACCENT = "#1f2933", "#d5dbe1", "#2b6a99"

# A heat map's blue and orange, as red, green and blue.
_RIGHT_RGB, _WRONG_RGB = "43,106,153", "222,110,30"
# A cell is never so dark that its text is hard to read, and a power below 1 makes small shares visible.
_DARKEST_OPACITY, _SHADE_POWER = 0.55, 0.7
# With more classes than this, their names would make a heat map too wide, so its columns show only their values.
_MOST_NAMED_COLUMNS = 7
# A smaller share of a stacked bar would be less than a pixel wide.
_SMALLEST_SEGMENT = 0.001
# The least range of a curve's y axis, so that a flat curve can be drawn.
_LEAST_Y_RANGE = 1e-3

Merge = tuple[Sequence[int], float]  # an inner node of a tree: its two children and its height


def heat_map(matrix: np.ndarray, legend: Legend, caption: str, show: Callable[[float], str]) -> Html:
    """Shows an error matrix as a table with totals. `show` writes each number.

    A cell is shaded by its share of its reference class: blue on the diagonal, and orange off it.
    """
    entries = list(legend.values())
    column_totals = matrix.sum(0)
    shares = matrix / np.maximum(column_totals, 1e-300)  # An empty column gets shares of 0.

    rows = []
    for row, entry in enumerate(entries):
        cells = []
        for column in range(len(entries)):
            colour = _RIGHT_RGB if row == column else _WRONG_RGB
            opacity = _DARKEST_OPACITY * shares[row, column] ** _SHADE_POWER
            cells.append(tag("td", show(matrix[row, column]), style=f"background:rgba({colour},{opacity:.2f})"))
        rows.append(tag("tr", tag("th", swatch(entry)), *cells, tag("td", show(matrix[row].sum()))))
    totals = [tag("td", show(total)) for total in [*column_totals, matrix.sum()]]
    rows.append(tag("tr", tag("th", tr("Total")), *totals))
    whole = tag("table", tag("caption", caption), _heat_map_head(entries), tag("tbody", *rows))
    return tag("div", whole, class_="wide")


def _heat_map_head(entries: Sequence[Entry]) -> Html:
    axis = tag("th", tr("Reference (columns)"), colspan=len(entries), class_="axis")
    values_only = len(entries) > _MOST_NAMED_COLUMNS
    names = [tag("th", entry.value if values_only else swatch(entry)) for entry in entries]
    return tag(
        "thead",
        tag("tr", tag("th"), axis, tag("th")),
        tag("tr", tag("th", tr("Map (rows)")), *names, tag("th", tr("Total"))),
    )


def grouped_bars(groups: Sequence[str], series: Mapping[str, Sequence[float]], description: str) -> Html:
    """Draws a bar of each series for each group. Values are fractions, and the axis reaches below zero if any does."""
    left, width = 190, 480
    bar_pitch = 13
    group_pitch = bar_pitch * len(series) + 12
    height = group_pitch * len(groups)
    has_negative = any(np.any(np.less(values, 0)) for values in series.values())
    lowest = -1.0 if has_negative else 0.0

    def x_of(value: float) -> float:
        return left + (value - lowest) / (1 - lowest) * width

    parts = []
    for tick in np.linspace(lowest, 1, 5):
        parts += _vertical_rule(x_of(tick), height, f"{100 * tick:.0f} %")
    for row, group in enumerate(groups):
        parts.append(_text(left - 8, group_pitch * (row + 0.5) + 2, _shortened(group), anchor="end"))
        for index, values in enumerate(series.values()):
            value = values[row]
            if np.isnan(value):
                continue
            top = group_pitch * row + bar_pitch * index + 4
            start, end = sorted((x_of(0), x_of(value)))
            parts.append(tag("rect", x=float(start), y=top, width=float(end - start), height=11, fill=palette(index)))
            parts.append(tag("text", percent(value), x=float(end + 4), y=top + 10, font_size=10))
    legend = {index: Entry(index, name, palette(index)) for index, name in enumerate(series)}
    return join([_svg(left + width + 60, height + 22, description, parts), key(legend, with_values=False)])


def stacked_bars(groups: Sequence[str], shares: np.ndarray, legend: Legend, description: str) -> Html:
    """Draws one bar for each group, divided by its (groups, classes) shares."""
    left, width = 40, 680
    pitch = 24
    parts = []
    for row, group in enumerate(groups):
        top = pitch * row
        parts.append(_text(left - 8, top + 15, group, anchor="end"))
        starts = left + width * (np.cumsum(shares[row]) - shares[row])
        for start, share, entry in zip(starts, shares[row], legend.values(), strict=True):
            if share > _SMALLEST_SEGMENT:
                tooltip = tag("title", f"{entry.name}: {percent(share)}")
                length = float(width * share)
                parts.append(tag("rect", tooltip, x=float(start), y=top, width=length, height=21, fill=entry.colour))
    return join([_svg(left + width, pitch * len(groups), description, parts), key(legend, with_values=False)])


def curve(x: Sequence[float], y: Sequence[float], x_name: str, y_name: str, marked: float | None = None) -> Html:
    """Draws `y` against `x`, which is rising whole numbers. The point whose x is `marked` stands out."""
    left, width = 52, 310
    top, height = 24, 170
    bottom = top + height
    low = min(y)
    high = max(max(y), low + _LEAST_Y_RANGE)
    margin = 0.05 * (high - low)
    low, high = low - margin, high + margin

    def x_of(value: float) -> float:
        return left + width * (value - x[0]) / max(x[-1] - x[0], 1)

    def y_of(value: float) -> float:
        return top + height * (high - value) / (high - low)

    parts = [_text(0, 12, y_name, anchor="start"), _text(left + width / 2, bottom + 34, x_name)]
    for tick in np.linspace(min(y), max(y), 4).tolist():
        level = y_of(tick)
        parts.append(_line([(left, level), (left + width, level)]))
        parts.append(_text(left - 6, level + 4, f"{tick:.3f}", anchor="end"))
    label_step = max(len(x) // 5, 1)
    for tick in x[::label_step]:
        parts.append(_text(x_of(tick), bottom + 16, f"{tick:,.0f}"))

    points = [(x_of(across), y_of(up)) for across, up in zip(x, y, strict=True)]
    parts.append(_line(points, colour=ACCENT, width=2))
    for value, (centre_x, centre_y) in zip(x, points, strict=True):
        radius, colour = (5, palette(1)) if value == marked else (2, ACCENT)
        parts.append(tag("circle", cx=float(centre_x), cy=float(centre_y), r=radius, fill=colour))
    return _svg(left + width + 20, bottom + 40, y_name, parts)


def dendrogram(names: Sequence[str], merges: Sequence[Merge], description: str) -> Html:
    """Draws a tree with its named leaves on the left. Heights run from 0 to 1, to the right.

    `merges` holds the inner nodes. They are numbered after the leaves, and the root is the last.
    """
    left, width = 220, 440
    pitch = 18
    bottom = pitch * len(names)
    places = {leaf: (float(left), pitch * (row + 0.5)) for row, leaf in enumerate(_leaf_order(len(names), merges))}
    parts = [_text(left - 6, y + 4, _shortened(names[leaf], 34), anchor="end") for leaf, (_, y) in places.items()]
    for tick in np.linspace(0, 1, 6):
        parts += _vertical_rule(left + width * tick, bottom, f"{tick:.1f}")
    for node, (children, height) in enumerate(merges, len(names)):
        x1, y1 = places[children[0]]
        x2, y2 = places[children[1]]
        x = left + width * height
        parts.append(_line([(x1, y1), (x, y1), (x, y2), (x2, y2)], colour=ACCENT, width=1.6))
        places[node] = x, (y1 + y2) / 2
    return _svg(left + width + 20, bottom + 22, description, parts)


def _leaf_order(leaf_count: int, merges: Sequence[Merge]) -> list[int]:
    """The leaves as a depth-first walk from the root meets them. In this order no branches cross."""
    root = leaf_count + len(merges) - 1
    leaves = []
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node < leaf_count:
            leaves.append(node)
        else:
            children, _ = merges[node - leaf_count]
            waiting.extend(reversed(children))
    return leaves


def _svg(width: float, height: float, description: str, parts: Sequence[Html]) -> Html:
    """A drawing. `description` is what a screen reader says for it."""
    size = {"viewBox": f"0 0 {width:.0f} {height:.0f}", "width": round(width)}
    return tag("svg", *parts, role="img", aria_label=description, font_size=12, fill=INK, **size)


def _text(x: float, y: float, words: object, anchor: str = "middle") -> Html:
    return tag("text", words, x=float(x), y=float(y), text_anchor=anchor)


def _line(points: Sequence[tuple[float, float]], colour: str = RULE, width: float = 1) -> Html:
    coordinates = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return tag("polyline", points=coordinates, fill="none", stroke=colour, stroke_width=width)


def _vertical_rule(x: float, bottom: float, label: str) -> list[Html]:
    """A grid line with its label under it."""
    return [_line([(x, 0), (x, bottom)]), _text(x, bottom + 15, label)]


def _shortened(name: str, most: int = 30) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"
