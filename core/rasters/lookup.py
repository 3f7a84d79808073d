"""Reads a raster at the pixel centres of another grid, by nearest neighbour.

Not with gdal.Warp: transformations made in threads that then end corrupt PROJ's memory (seen with GDAL 3.10).
So the calling thread transforms a lattice of points, and the window's thread only interpolates between them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import isqrt

import numpy as np

from ..arithmetic import divide_up
from ..geo.grid import Grid, Window
from ..geo.ground import same_crs, transform_points
from .raster import Cells, Raster, combined

STEP = 16  # pixels between lattice points
_MOST_SOURCE_PIXELS = 2**24  # that are read at once
# Added to positions, so that a centre exactly on a border goes to the later pixel, whatever the rounding.
_NUDGE = 1e-8


def lattice_of(window: Window, grid: Grid, source: Grid) -> np.ndarray:
    """Locates every STEP-th pixel centre of a window of `grid` in `source`, up to just past the window.

    Returns (2, rows, columns): the source's fractional columns, and then its rows.
    """
    down = np.arange(divide_up(window.height, STEP) + 1) * STEP + 0.5
    across = np.arange(divide_up(window.width, STEP) + 1) * STEP + 0.5
    x, y = grid.to_world(*np.meshgrid(window.left + across, window.top + down))
    if not same_crs(grid.crs, source.crs):
        points = transform_points(np.column_stack([x.ravel(), y.ravel()]), grid.crs, source.crs)
        x, y = points.T.reshape(2, *x.shape)
    with np.errstate(invalid="ignore"):
        return np.array(source.to_pixels(x, y))


def look_up(raster: Raster, lattice: np.ndarray, window: Window) -> Cells:
    """Reads a raster's first band at a window's pixel centres, given the lattice that `lattice_of` made for it.

    The values are (rows, columns). Pixels that fall outside the raster are not valid.
    """
    if (lattice[0] == lattice[0, :1]).all() and (lattice[1] == lattice[1, :, :1]).all():
        return _look_up_upright(raster, lattice, window)
    columns = at_every_pixel(lattice[0], window)
    rows = at_every_pixel(lattice[1], window)
    inside = _is_inside(rows, raster.grid.height) & _is_inside(columns, raster.grid.width)
    values = np.zeros(window.shape, raster.dtype([1]))
    valid = np.zeros(window.shape, bool)
    values[inside], valid[inside] = _gathered(raster, rows[inside].astype(np.intp), columns[inside].astype(np.intp))
    return Cells(values, valid)


def _is_inside(positions: np.ndarray, length: int) -> np.ndarray:
    return (positions >= 0) & (positions < length)


def _look_up_upright(raster: Raster, lattice: np.ndarray, window: Window) -> Cells:
    """As `look_up`, where rows lie along rows, as at another pixel size. Whole rows and columns are then picked."""
    columns = at_every_pixel(lattice[0, :2], replace(window, height=1))[0]
    rows = at_every_pixel(lattice[1, :, :2], replace(window, width=1))[:, 0]
    values = np.zeros(window.shape, raster.dtype([1]))
    valid = np.zeros(window.shape, bool)
    for down, top, source_rows in _stretches(rows, raster.grid.height):
        for across, left, source_columns in _stretches(columns, raster.grid.width):
            cells = raster.read(Window(top, left, int(source_rows.max()) + 1, int(source_columns.max()) + 1))
            values[down, across] = cells.values[0].take(source_columns, 1).take(source_rows, 0)
            if cells.valid is None:
                valid[down, across] = True
            else:
                valid[down, across] = cells.valid.take(source_columns, 1).take(source_rows, 0)
    return Cells(values, combined([valid]))


def _stretches(positions: np.ndarray, length: int) -> Iterator[tuple[slice, int, np.ndarray]]:
    """Cuts positions that rise or fall into stretches that can be read at once, leaving out those beyond `length`.

    Yields each stretch's slice of `positions`, its first pixel in the raster, and its pixels counted from that one.
    """
    inside = np.flatnonzero(_is_inside(positions, length))
    if not len(inside):
        return
    pixels = positions[inside].astype(np.intp)
    cuts = np.flatnonzero(np.diff((pixels - pixels.min()) // isqrt(_MOST_SOURCE_PIXELS))) + 1
    for places, own in zip(np.split(inside, cuts), np.split(pixels, cuts), strict=True):
        yield slice(places[0], places[-1] + 1), int(own.min()), own - own.min()


def at_every_pixel(plane: np.ndarray, window: Window) -> np.ndarray:
    """Interpolates one plane of a lattice to the window's shape: first across, and then down."""
    full_width = _interpolated(plane.T, window.width).T
    return _interpolated(full_width, window.height)


def _interpolated(lattice: np.ndarray, size: int) -> np.ndarray:
    """Fills in STEP rows for each row of a lattice, linearly, and keeps the first `size`."""
    lattice = np.ascontiguousarray(lattice)  # Otherwise the result is in another order, and reshaping copies it.
    fractions = (np.arange(STEP) / STEP)[:, None]
    with np.errstate(invalid="ignore"):
        between = lattice[:-1, None] + _NUDGE + np.diff(lattice, axis=0)[:, None] * fractions
    return between.reshape(-1, lattice.shape[1])[:size]


def _gathered(raster: Raster, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reads the values and the validity of scattered pixels, through the box that holds them all.

    A box that is too large, as it is in a much finer raster, is read in halves.
    """
    if not len(rows):
        return np.empty(0, raster.dtype([1])), np.empty(0, bool)
    top, left = int(rows.min()), int(columns.min())
    box = Window(top, left, int(rows.max()) + 1 - top, int(columns.max()) + 1 - left)
    if box.height * box.width > _MOST_SOURCE_PIXELS:
        is_tall = box.height > box.width
        first_half = (rows < top + box.height // 2) if is_tall else (columns < left + box.width // 2)
        values = np.empty(len(rows), raster.dtype([1]))
        valid = np.empty(len(rows), bool)
        for half in (first_half, ~first_half):
            values[half], valid[half] = _gathered(raster, rows[half], columns[half])
        return values, valid
    cells = raster.read(box)
    positions = (rows - top) * box.width + (columns - left)
    if cells.valid is None:
        return cells.values.take(positions), np.ones(len(rows), bool)
    return cells.values.take(positions), cells.valid.take(positions)
