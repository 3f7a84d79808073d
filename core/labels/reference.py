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

CHECKERBOARD = 8
Reference = RasterReference | PolygonReference


@dataclass(frozen=True)
class _Half:
    piece: WindowLabels
    window: Window
    grid: Grid
    part: str

    def cells(self) -> Cells:
        cells, window = self.piece.cells(), self.window
        rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
        return Cells(cells.values, combined([cells.valid, in_part(columns, rows, self.grid, self.part)]))

    def recode(self, values: np.ndarray) -> Recoded:
        return self.piece.recode(values)


def in_part(columns: np.ndarray, rows: np.ndarray, grid: Grid, part: str) -> np.ndarray:
    """'fitting' and 'scoring' are the two colours of a checkerboard over the grid."""
    odd = (rows * CHECKERBOARD // grid.height % 2 == 1) ^ (columns * CHECKERBOARD // grid.width % 2 == 1)
    return np.ones_like(odd) if part == "all" else odd == (part == "scoring")


def labels_by_window(
    reference: Reference, windows: Sequence[Window], class_map: ClassMap, part: str = "all"
) -> Iterator[tuple[Window, WindowLabels]]:
    for window, piece in zip(windows, reference.labels_in(windows, class_map), strict=True):
        yield window, piece if part == "all" else _Half(piece, window, reference.grid, part)


def open_reference(
    source: Raster | Features, target: Raster, code_field: str | None = "", progress: Progress = SILENT
) -> Reference:
    """Lays a layer over `target`. An empty `code_field` is found by its name; with None, every polygon has code 1."""
    if isinstance(source, Raster):
        return align_raster(source, target)
    return align_polygons(source, target, code_field, progress)
