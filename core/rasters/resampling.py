"""Moves windows between two grids of the same ground."""

from __future__ import annotations

import numpy as np
from osgeo import gdal

from ..geo.grid import Grid, Window
from ..geo.session import gdal_errors
from .raster import gdal_type


def _same_size(first: Grid, second: Grid) -> bool:
    return (first.height, first.width) == (second.height, second.width)


def source_window(window: Window, grid: Grid, source: Grid) -> Window:
    """The pixels of `source` needed for a window of `grid`."""
    if _same_size(grid, source):
        return window
    top, left = window.top * source.height // grid.height - 1, window.left * source.width // grid.width - 1
    bottom, right = window.bottom * source.height // grid.height + 2, window.right * source.width // grid.width + 2
    needed = Window(top, left, bottom - top, right - left).intersection(source.whole)
    assert needed is not None
    return needed


def resample(values: np.ndarray, held: Window, source: Grid, window: Window, grid: Grid) -> np.ndarray:
    """(bands, rows, columns) values on `held` as a window of `grid`: averaged when coarser, else bilinear."""
    if _same_size(grid, source):
        return values[(slice(None), *window.within(held))]
    down, across = source.height / grid.height, source.width / grid.width
    left, top = window.left * across - held.left, window.top * down - held.top
    box = left, top, min(window.width * across, held.width - left), min(window.height * down, held.height - top)
    result = np.empty((len(values), *window.shape), values.dtype)
    method = gdal.GRIORA_Average if down * across > 1 else gdal.GRIORA_Bilinear
    # In memory rather than from the file, whose overviews and alpha band GDAL would bring in.
    with gdal_errors("resample the image"):
        memory = gdal.GetDriverByName("MEM").Create("", held.width, held.height, len(values), gdal_type(values.dtype))
        memory.WriteRaster(0, 0, held.width, held.height, np.ascontiguousarray(values).data)
        memory.ReadRaster(*box, window.width, window.height, resample_alg=method, buf_obj=result)
    return result


def nearest(values: np.ndarray, held: Window, source: Grid, window: Window, grid: Grid) -> np.ndarray:
    """(rows, columns) values on `held` as a window of `grid`, by pixel centre."""
    if _same_size(grid, source):
        return values[window.within(held)]
    rows = (2 * np.arange(window.top, window.bottom) + 1) * source.height // (2 * grid.height) - held.top
    columns = (2 * np.arange(window.left, window.right) + 1) * source.width // (2 * grid.width) - held.left
    return values.take(columns, 1).take(rows, 0)
