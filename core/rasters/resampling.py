"""Moves windows between two grids of the same ground."""

from __future__ import annotations

import numpy as np
from osgeo import gdal

from ..geo.grid import Grid, Window
from ..geo.session import gdal_errors
from ..language import tr
from .data_types import gdal_type


def _same_size(first: Grid, second: Grid) -> bool:
    return (first.height, first.width) == (second.height, second.width)


def source_window(window: Window, grid: Grid, source: Grid) -> Window:
    """The pixels of `source` that are needed for a window of `grid`, with a margin for interpolation."""
    if _same_size(grid, source):
        return window
    # One pixel of margin on each side, and one more at the far sides because the division rounds down.
    top = window.top * source.height // grid.height - 1
    left = window.left * source.width // grid.width - 1
    bottom = window.bottom * source.height // grid.height + 2
    right = window.right * source.width // grid.width + 2
    top, left = max(top, 0), max(left, 0)
    return Window(top, left, min(bottom, source.height) - top, min(right, source.width) - left)


def resample(values: np.ndarray, held: Window, source: Grid, window: Window, grid: Grid) -> np.ndarray:
    """Resamples an image to a window of `grid`: by averaging if that grid is coarser, and otherwise bilinearly.

    `values` is (bands, rows, columns), and covers the window `held` of the grid `source`.
    """
    if _same_size(grid, source):
        return values[(slice(None), *window.within(held))]
    down, across = source.height / grid.height, source.width / grid.width
    # The window in fractional pixels of `values`.
    left = window.left * across - held.left
    top = window.top * down - held.top
    width = min(window.width * across, held.width - left)
    height = min(window.height * down, held.height - top)
    result = np.empty((len(values), *window.shape), values.dtype)
    method = gdal.GRIORA_Average if down * across > 1 else gdal.GRIORA_Bilinear
    # In memory rather than from the file, whose overviews and alpha band GDAL would bring in.
    with gdal_errors(tr("resample the image")):
        memory = gdal.GetDriverByName("MEM").Create("", held.width, held.height, len(values), gdal_type(values.dtype))
        memory.WriteRaster(0, 0, held.width, held.height, np.ascontiguousarray(values).data)
        memory.ReadRaster(left, top, width, height, window.width, window.height, resample_alg=method, buf_obj=result)
    return result


def nearest(values: np.ndarray, held: Window, source: Grid, window: Window, grid: Grid) -> np.ndarray:
    """Resamples classes to a window of `grid`: each pixel takes the value under its centre.

    `values` is (rows, columns), and covers the window `held` of the grid `source`.

    >>> coarse = Grid(1, 2, (0, 2, 0, 0, 0, -2))
    >>> fine = coarse.resized(2, 4)
    >>> nearest(np.array([[7, 8]]), coarse.whole, coarse, fine.whole, fine).tolist()
    [[7, 7, 8, 8], [7, 7, 8, 8]]
    """
    if _same_size(grid, source):
        return values[window.within(held)]
    # A centre is at (2 * index + 1) / 2. Whole numbers keep the result free of rounding errors.
    # The products need 64 bits, and numpy 1 on Windows would take 32.
    rows = np.arange(window.top, window.bottom, dtype=np.int64)
    columns = np.arange(window.left, window.right, dtype=np.int64)
    rows = (2 * rows + 1) * source.height // (2 * grid.height) - held.top
    columns = (2 * columns + 1) * source.width // (2 * grid.width) - held.left
    return values.take(columns, axis=1).take(rows, axis=0)
