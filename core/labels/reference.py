"""The one reader that turns a reference (raster or polygons, any CRS) and a class map into classes on a window."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..geo.features import Features
from ..geo.grid import Grid, Window
from ..progress import SILENT, Progress
from ..rasters.raster import Cells, Raster, combined
from .classmap import ClassMap
from .polygon_reference import PolygonReference, align_polygons
from .raster_reference import RasterReference, align_raster
from .window_labels import Recoded, WindowLabels

Reference = RasterReference | PolygonReference

CHECKERBOARD = 8  # squares along each side of the grid


def open_reference(
    source: Raster | Features, target: Raster, code_field: str | None = "", progress: Progress = SILENT
) -> Reference:
    """Aligns a class raster or a layer of polygons with the grid of `target`.

    An empty `code_field` is found by its name. With None, every polygon has the code 1.
    """
    if isinstance(source, Raster):
        return align_raster(source, target)
    return align_polygons(source, target, code_field, progress)


def labels_by_window(
    reference: Reference, windows: Sequence[Window], class_map: ClassMap, part: str = "all"
) -> Iterator[tuple[Window, WindowLabels]]:
    """Each window with its labels. Pixels outside `part` (see `in_part`) have no data."""
    for window, labels in zip(windows, reference.labels_in(windows, class_map), strict=True):
        if part == "all":
            yield window, labels
        else:
            yield window, _LabelsInPart(labels, window, reference.grid, part)


def in_part(columns: np.ndarray, rows: np.ndarray, grid: Grid, part: str) -> np.ndarray:
    """Which of these pixels lie in a part of the grid: 'all', 'fitting' or 'scoring'.

    The last two are the colours of a checkerboard, so that one reference can fit a rule and score it on other ground.
    The top left square is for fitting. `columns` and `rows` are broadcast against each other.
    """
    in_odd_row = rows * CHECKERBOARD // grid.height % 2 == 1
    in_odd_column = columns * CHECKERBOARD // grid.width % 2 == 1
    for_scoring = in_odd_row ^ in_odd_column
    if part == "all":
        return np.ones_like(for_scoring)
    return for_scoring if part == "scoring" else ~for_scoring


@dataclass(frozen=True)
class _LabelsInPart:
    """`WindowLabels` that are valid on one colour of the checkerboard only."""

    labels: WindowLabels
    window: Window
    grid: Grid
    part: str

    def cells(self) -> Cells:
        cells = self.labels.cells()
        window = self.window
        rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
        return Cells(cells.values, combined([cells.valid, in_part(columns, rows, self.grid, self.part)]))

    def recode(self, values: np.ndarray) -> Recoded:
        return self.labels.recode(values)
