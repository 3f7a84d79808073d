"""Reads a raster at the pixel centres of another grid, by nearest neighbour.

Not with gdal.Warp: transformations made in threads that then end corrupt PROJ's memory (seen with GDAL 3.10).
So the calling thread transforms a lattice of points, and the window's thread only interpolates between them.
"""

from __future__ import annotations

import numpy as np

from ..geo.grid import Grid, Window
from ..geo.ground import same_crs, transform_points
from .raster import Cells, Raster

STEP = 16  # pixels between lattice points
_MOST_SOURCE_PIXELS = 1 << 24


def lattice_of(window: Window, grid: Grid, source: Grid) -> np.ndarray:
    """(2, rows, columns): the source's column and row at every STEP-th pixel centre, to just past the window."""
    down, across = (np.arange(-(-size // STEP) + 1) * STEP + 0.5 for size in window.shape)
    x, y = grid.to_world(*np.meshgrid(window.left + across, window.top + down))
    if not same_crs(grid.crs, source.crs):
        x, y = transform_points(np.column_stack([x.ravel(), y.ravel()]), grid.crs, source.crs).T.reshape(2, *x.shape)
    with np.errstate(invalid="ignore"):
        return np.array(source.to_pixels(x, y))


def look_up(raster: Raster, lattice: np.ndarray, window: Window) -> Cells:
    columns, rows = (_interpolated(_interpolated(plane.T, window.width).T, window.height) for plane in lattice)
    inside = (rows >= 0) & (rows < raster.grid.height) & (columns >= 0) & (columns < raster.grid.width)
    values, valid = np.zeros(window.shape, raster.dtype([1])), np.zeros(window.shape, bool)
    values[inside], valid[inside] = _gathered(raster, rows[inside].astype(np.intp), columns[inside].astype(np.intp))
    return Cells(values, valid)


def _interpolated(lattice: np.ndarray, size: int) -> np.ndarray:
    """Along the first axis. A centre exactly on a border goes to the later pixel, whatever the rounding."""
    with np.errstate(invalid="ignore"):
        between = lattice[:-1, None] + 1e-8 + np.diff(lattice, axis=0)[:, None] * (np.arange(STEP) / STEP)[:, None]
    return between.reshape(-1, lattice.shape[1])[:size]


def _gathered(raster: Raster, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values and validity. A much finer raster is read in parts."""
    if not len(rows):
        return np.empty(0, raster.dtype([1])), np.empty(0, bool)
    top, left = int(rows.min()), int(columns.min())
    box = Window(top, left, int(rows.max()) + 1 - top, int(columns.max()) + 1 - left)
    if box.height * box.width > _MOST_SOURCE_PIXELS:
        first = rows < top + box.height // 2 if box.height > box.width else columns < left + box.width // 2
        values, valid = np.empty(len(rows), raster.dtype([1])), np.empty(len(rows), bool)
        for half in (first, ~first):
            values[half], valid[half] = _gathered(raster, rows[half], columns[half])
        return values, valid
    cells, places = raster.read(box), (rows - top) * box.width + (columns - left)
    return cells.values.take(places), np.ones(len(rows), bool) if cells.valid is None else cells.valid.take(places)
