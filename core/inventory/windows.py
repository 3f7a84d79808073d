"""Windows with a halo round them, their classes as small indices, and sums over a moving square."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..accuracy.runs import Runs
from ..geo.grid import TILE, Grid, Window
from ..labels.window_labels import WindowLabels
from ..rasters.raster import Raster
from .graph import UNMAPPED

# Square windows waste the least on their halos. A file in strips is decoded once for each window across it.
SQUARE_WINDOW = (1024, 1024)
_WIDE_WINDOW = (256, 8192)


def window_shape_for(raster: Raster) -> tuple[int, int]:
    """The height and width of the windows in which to read a raster with a halo."""
    block_height, block_width = raster.block
    is_in_wide_strips = block_height < TILE and block_width > 2 * SQUARE_WINDOW[1]
    return _WIDE_WINDOW if is_in_wide_strips else SQUARE_WINDOW


def grown(window: Window, halo: int, grid: Grid) -> Window:
    """The window with `halo` more pixels on each side, as far as the grid reaches."""
    wider = Window(window.top - halo, window.left - halo, window.height + 2 * halo, window.width + 2 * halo)
    return wider.intersection(grid.whole) or window


def read_indices(window: Window, labels: WindowLabels, classes: Sequence[int]) -> np.ndarray:
    """Reads each pixel's place among the `classes`, counted from 1. A pixel without a class is UNMAPPED."""
    index_of = {value: index for index, value in enumerate(classes, 1)}
    runs = Runs.of(window, [labels])
    layer = runs.layers[0]
    table = np.array([index_of.get(value, UNMAPPED) for value in layer.table.tolist()], np.uint16)
    return np.repeat(table.take(layer.index), runs.lengths).reshape(window.shape)


def square_sums(values: np.ndarray, radius: int) -> np.ndarray:
    """Adds up the whole numbers within `radius` rows and columns of each pixel. Beyond the array they are 0.

    >>> square_sums(np.array([[1, 0, 0, 2]]), 1).tolist()
    [[1, 1, 2, 2]]
    """
    side = 2 * radius + 1
    totals = np.pad(values, (radius + 1, radius)).cumsum(axis=1, dtype=np.int32)
    totals = (totals[:, side:] - totals[:, :-side]).cumsum(axis=0, dtype=np.int32)
    return np.asarray(totals[side:] - totals[:-side])


def over_squares(combine: np.ufunc, values: np.ndarray, side: int) -> np.ndarray:
    """Combines the values in each square, by np.maximum or the like. The result is `side` - 1 smaller each way.

    >>> over_squares(np.maximum, np.array([[1, 0, 0], [0, 0, 2]]), 2).tolist()
    [[1, 2]]
    """
    reached = 1
    while reached < side:
        step = min(reached, side - reached)
        values = combine(values[step:], values[:-step])
        values = combine(values[:, step:], values[:, :-step])
        reached += step
    return values


def bits_near(bits: np.ndarray, radius: int, outside: int = 0) -> np.ndarray:
    """The bits, or booleans, that are set anywhere within `radius` rows and columns of each pixel."""
    return over_squares(np.bitwise_or, np.pad(bits, radius, constant_values=outside), 2 * radius + 1)
