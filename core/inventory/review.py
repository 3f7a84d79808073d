"""How much of each official polygon a new map contradicts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arithmetic import cross_table, ratio
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons
from ..geo.grid import Grid, Window
from ..geo.ground import PixelAreas
from ..geo.scanline import Outlines
from ..progress import Progress
from ..runtime.engine import run_tasks
from .changes import UNCHANGED, Changes
from .graph import UNMAPPED, run_beginnings
from .hectares import SQUARE_METRES_PER_HECTARE, require_areas

# The first two columns of a polygon's areas. One for each class follows, for the ground where that contradicts it.
_NOT_COMPARED, _CONFIRMED = 0, 1
_FIRST_CLASS = 2


@dataclass(frozen=True)
class Review:
    """The figures of each polygon, in the order of the features."""

    compared: np.ndarray  # hectares where both layers have a class
    contradicted: np.ndarray  # hectares inside change polygons, where the other layer has another class
    shares: np.ndarray  # contradicted over compared; NaN where nothing was compared
    other_classes: np.ndarray  # the class that contradicts most; it means nothing where none does
    ranks: np.ndarray  # from 1, by falling share and then hectares; 0 where nothing is contradicted


def review_polygons(changes: Changes, official: Features, other_side: int, progress: Progress) -> Review:
    """Measures the changes in each polygon of one of the compared layers. `other_side` is 1 if that is BEFORE."""
    comparison = changes.comparison
    outlines, count = _outlines(official, comparison.grid, progress.part(0, 0.3))
    windows = comparison.windows
    painted = changes.regions.painted(changes.regions.graph.classes > UNCHANGED)
    tasks = zip(painted, comparison.readers(windows), outlines.by_window(windows), strict=True)
    areas = np.zeros((count, _FIRST_CLASS + len(comparison.legend)))
    measure = partial(_measure, require_areas(comparison.grid, official.name), other_side, areas.shape[1])
    for _, (polygons, table) in run_tasks(measure, tasks, progress.part(0.3, 1), count=len(windows)):
        areas[polygons] += table

    by_class = areas[:, _FIRST_CLASS:]
    contradicted = by_class.sum(axis=1)
    compared = contradicted + areas[:, _CONFIRMED]
    shares = ratio(contradicted, compared)
    worst_first = np.lexsort((-contradicted, -shares))[: np.count_nonzero(contradicted)]
    ranks = np.zeros(count, np.int64)
    ranks[worst_first] = np.arange(1, len(worst_first) + 1)
    return Review(
        compared=compared / SQUARE_METRES_PER_HECTARE,
        contradicted=contradicted / SQUARE_METRES_PER_HECTARE,
        shares=shares,
        other_classes=np.array(list(comparison.legend))[by_class.argmax(axis=1)],
        ranks=ranks,
    )


def _outlines(layer: Features, grid: Grid, progress: Progress) -> tuple[Outlines, int]:
    """All the layer's polygons on the grid, and their number."""
    parts = [Outlines.of(np.empty(0, object), grid)]
    count = 0
    for batch in layer.batches([], grid.crs, None, progress):
        parts.append(Outlines.of(clean_polygons(batch.geometries, Repairs()), grid, count))
        count += len(batch.geometries)
    return Outlines.joined(parts), count


def _measure(
    areas: PixelAreas,
    other_side: int,
    column_count: int,
    task: tuple[tuple[Window, np.ndarray], Callable[[], tuple[np.ndarray, np.ndarray]], Outlines],
) -> tuple[np.ndarray, np.ndarray]:
    """The polygons that reach one window, and their (polygons, columns) square metres in it."""
    (window, in_change), read, outlines = task
    before, after = layers = read()
    columns = np.where(in_change & (before != after), layers[other_side] + (_FIRST_CLASS - 1), _CONFIRMED)
    columns[(before == UNMAPPED) | (after == UNMAPPED)] = _NOT_COMPARED

    # Each span of a polygon is cut at the runs of equal columns.
    polygons, renumbered = np.unique(outlines.owners, return_inverse=True)
    spans = outlines.owned_by(renumbered).spans(window)
    run_starts = np.flatnonzero(run_beginnings(columns))
    parts, _ = spans.cut_at(run_starts, np.diff(run_starts, append=columns.size))
    weights = areas.of_runs(window, parts.starts, parts.ends - parts.starts)
    return polygons, cross_table(parts.owners, columns.take(parts.starts), (len(polygons), column_count), weights)
