"""The report of `changes`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..arithmetic import divide_up
from ..geo.grid import Window
from ..geo.ground import spatial_reference
from ..inventory.changes import UNCHANGED, Changes
from ..inventory.shift import PAIR_FACTOR
from ..language import tr
from ..legend import Entry
from ..progress import Progress
from ..rasters.raster import Raster
from .maps import map_figures
from .page import Html, bullets, cards, number, percent, summary, swatch, table, tag, translated, write_page
from .provenance import how_made

_PICTURE_SIDE = 880  # pixels; the width of the page
_UNCHANGED_COLOUR = "#e4e8ec"
# Bright colours, which show over imagery. Kinds of change past these, the smallest, share the last one.
_COLOURS = (
    "#e6194b", "#ffb000", "#00a6ed", "#b42df0", "#3cc84b", "#ff7bd5",
    "#00d4c0", "#f56a1d", "#4353e0", "#b5d000", "#9a6324", "#808080",
)  # fmt: skip
_MOST_KINDS = 20  # that the table of changes lists


def transition_legend(changes: Changes) -> dict[tuple[int, int], Entry]:
    """A name and a colour for each kind of change, by its row and column, the largest in area first."""
    entries = list(translated(changes.comparison.legend).values())
    legend = {}
    for place, (row, column) in enumerate(changes.transitions()):
        pair = (row + 1) * PAIR_FACTOR + column + 1
        name = f"{entries[row].name} → {entries[column].name}"
        legend[row, column] = Entry(pair, name, _COLOURS[min(place, len(_COLOURS) - 1)])
    return legend


def write_changes_report(
    changes: Changes, path: Path, progress: Progress, maps: Sequence[Raster] = (), image: Raster | None = None
) -> None:
    """Writes how much has changed, where, from what to what, and how that was found.

    `maps` are those of the two layers that are rasters, and `image` is shown under the changes.
    """
    before, after = changes.comparison.names
    write_page(
        path,
        tr("Changes from {before} to {after}", before=before, after=after),
        summary([_summary(changes)]),
        _headline(changes),
        _map(changes, image, progress),
        *_kinds(changes),
        tag("h2", tr("Gains and losses")),
        _balance(changes),
        tag("h2", tr("Transition table")),
        _matrix(changes),
        tag("h2", tr("Method")),
        _method(changes),
        how_made(maps) if maps else "",
    )


def _hectares(value: float) -> str:
    return number(value, digits=2)


def _summary(changes: Changes) -> str:
    compared = _hectares(changes.matrix.sum())
    if not changes.counts.any():
        return tr("No change was found in the {compared} ha that both maps cover.", compared=compared)
    cell, largest = next(iter(transition_legend(changes).items()))
    return tr(
        "Of the {compared} ha that both maps cover, {changed} ha have changed. The largest kind of change is {kind}, "
        "with {hectares} ha. An error in either map looks like a change too, so check the polygons against the "
        "imagery.",
        compared=compared,
        changed=_hectares(changes.changed_hectares),
        kind=largest.name,
        hectares=_hectares(changes.matrix[cell]),
    )


def _headline(changes: Changes) -> Html:
    return cards(
        [
            (tr("Changed hectares"), _hectares(changes.changed_hectares)),
            (tr("Share of the compared ground"), percent(changes.changed_hectares / changes.matrix.sum())),
            (tr("Number of changes"), f"{changes.counts.sum():,}"),
            (tr("Compared hectares"), _hectares(changes.matrix.sum())),
        ]
    )


def _map(changes: Changes, image: Raster | None, progress: Progress) -> Html:
    """A picture of the compared ground, from every n-th pixel."""
    windows = changes.comparison.windows
    top, left = min(window.top for window in windows), min(window.left for window in windows)
    height, width = max(window.bottom for window in windows) - top, max(window.right for window in windows) - left
    step = divide_up(max(height, width), _PICTURE_SIDE)
    pairs = np.zeros((divide_up(height, step), divide_up(width, step)), np.uint16)
    for window, values in changes.regions.painted(changes.regions.graph.classes):
        progress.check()
        picked = values[(top - window.top) % step :: step, (left - window.left) % step :: step]
        row, column = divide_up(window.top - top, step), divide_up(window.left - left, step)
        pairs[row : row + picked.shape[0], column : column + picked.shape[1]] = picked

    unchanged = {UNCHANGED: Entry(UNCHANGED, tr("No change"), _UNCHANGED_COLOUR)}
    kinds = {entry.value: entry for entry in transition_legend(changes).values()}
    in_key = dict(list(kinds.items())[: len(_COLOURS)])
    if len(kinds) > len(in_key):
        last = list(in_key)[-1]
        in_key[last] = Entry(last, tr("Other changes"), _COLOURS[-1])
    grid = changes.comparison.grid.cut(Window(top, left, height, width))
    layers = [(tr("Changes. White ground was not compared."), pairs)]
    return map_figures(grid, layers, kinds | unchanged, image, see_through=[UNCHANGED], colour_key=in_key | unchanged)


def _kinds(changes: Changes) -> list[Html]:
    """The table of the largest kinds of change, if there are any."""
    rows = [
        [
            swatch(entry, with_value=False),
            _hectares(changes.matrix[cell]),
            percent(changes.matrix[cell] / changes.changed_hectares),
            f"{changes.counts[cell]:,}",
        ]
        for cell, entry in list(transition_legend(changes).items())[:_MOST_KINDS]
    ]
    headings = [tr("From and to"), tr("Hectares"), tr("Share of all change"), tr("Number of changes")]
    return [tag("h2", tr("The largest kinds of change")), table(headings, rows)] if rows else []


def _balance(changes: Changes) -> Html:
    before, after, kept = changes.matrix.sum(axis=1), changes.matrix.sum(axis=0), changes.matrix.diagonal()
    figures = np.column_stack([before, before - kept, after - kept, after, (after - before).round(2) + 0])
    entries = translated(changes.comparison.legend).values()
    rows = [[swatch(entry), *map(_hectares, row)] for entry, row in zip(entries, figures, strict=True)]
    headings = [tr("Class"), tr("Before"), tr("Lost"), tr("Gained"), tr("After"), tr("Net change")]
    return table(headings, rows, caption=tr("Hectares"))


def _matrix(changes: Changes) -> Html:
    swatches = [swatch(entry) for entry in translated(changes.comparison.legend).values()]
    rows = [[name, *map(_hectares, [*row, row.sum()])] for name, row in zip(swatches, changes.matrix, strict=True)]
    rows.append([tr("Total"), *map(_hectares, [*changes.matrix.sum(axis=0), changes.matrix.sum()])])
    caption = tr("Hectares. Rows are the classes before, and columns are the classes after.")
    return table(["", *swatches, tr("Total")], rows, caption)


def _method(changes: Changes) -> Html:
    comparison = changes.comparison
    return bullets(
        [
            tr(
                "The maps were compared on pixels of {size:.3g} m, in {crs}.",
                size=comparison.pixel_metres,
                crs=spatial_reference(comparison.grid.crs).GetName(),
            ),
            tr(
                "A change covers at least {minimum:g} ha, and is more than a shift of {shift:.3g} m could make.",
                minimum=changes.settings.minimum_hectares,
                shift=changes.tolerance_metres,
            ),
            tr(
                "The maps differ on another {hectares} ha, in slivers and small patches. "
                "The tables count that ground as unchanged, in the class that it had before.",
                hectares=_hectares(changes.ignored_hectares),
            ),
            *comparison.notes,
        ]
    )
