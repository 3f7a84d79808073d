"""Reads imagery without its undeclared margins: the collar round a scene that no nodata value marks.

A margin has one value in every band. Values that no ground can have, such as -9999, are always a margin. Black and
white may also be a shadow or a roof, so they are a margin only where they reach out to the edge of the image.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geo.grid import Window
from .raster import Cells, Raster, combined

# Fill values in use are -999, -9999, -32768 and the lowest float. Reflectance x 10,000 falls to a few hundred below 0.
_LOWEST_REAL = -999
_HIGHEST_REAL = 1e30
_LEAST_CONTACT = 8  # pixels of a margin along a window's side; fewer are a glint
_FAR = 1024  # pixels; no roof is this long, so the edge of the image need not be sought further
_LARGEST_SHADOW = 256  # pixels; a larger patch of pure black is a hole in the image


def read_image(raster: Raster, window: Window, bands: Sequence[int], black_is_empty: bool = False) -> Cells:
    """As `Raster.read`, with margins marked as invalid. With `black_is_empty`, so is every pixel that is all 0."""
    # The edge of an extent is not the edge of the image.
    raster, window = raster.uncut(), raster.in_file(window)
    cells = raster.read(window, bands)
    values, masks = cells.values, [cells.valid]
    # One band is enough to rule out a margin, and most windows have none.
    lowest, highest = _extremes(values[-1])
    if lowest <= _LOWEST_REAL:
        masks.append(np.asarray((values > _LOWEST_REAL).any(0)))
    if highest >= _HIGHEST_REAL:
        masks.append(np.asarray((values < _HIGHEST_REAL).any(0)))
    if values.dtype.kind in "iu" and values.itemsize > 1 and highest == np.iinfo(values.dtype).max:
        masks.append((values != highest).any(0))
    # In a single band, such as a height, black and white are ordinary values.
    if len(bands) > 1:
        if lowest <= 0 and (black_is_empty or values.dtype != np.uint8):
            masks.append(np.asarray(values.any(0)))
        elif lowest <= 0:
            masks.append(_outside_collar(raster, window, bands, cells, 0))
        if highest == 255 or (highest > 255 and values.dtype != np.uint8 and _is_on_a_side(values[-1], 255)):
            masks.append(_outside_collar(raster, window, bands, cells, 255))
    return Cells(values, combined(masks))


def _extremes(layer: np.ndarray) -> tuple[float, float]:
    if layer.dtype.kind == "f":
        return float(np.fmin.reduce(layer, None)), float(np.fmax.reduce(layer, None))  # These pass over NaN.
    return float(layer.min()), float(layer.max())


def _is_on_a_side(layer: np.ndarray, value: int) -> bool:
    sides = (layer[0], layer[-1], layer[:, 0], layer[:, -1])
    return any(np.count_nonzero(side == value) >= min(_LEAST_CONTACT, len(side)) for side in sides)


def _blank(cells: Cells, value: int) -> np.ndarray:
    """Where the pixels have this value in every band, or are nodata anyway."""
    blank = np.asarray((cells.values == value).all(0))
    return blank if cells.valid is None else blank | ~cells.valid


def _outside_collar(
    raster: Raster, window: Window, bands: Sequence[int], cells: Cells, value: int
) -> np.ndarray | None:
    """False where a patch of this value belongs to the collar. None if none does."""
    if value and not _is_on_a_side(cells.values[-1], value) and cells.valid is None:
        return None
    blank = _blank(cells, value)
    seeds = np.zeros(window.shape, bool)
    for side, edge in (("top", np.s_[0]), ("bottom", np.s_[-1]), ("left", np.s_[:, 0]), ("right", np.s_[:, -1])):
        seeds[edge] |= _reaching_out(raster, window, bands, value, side, _long_runs(blank[edge]))
    may_have_hole = value == 0 and np.count_nonzero(blank) > _LARGEST_SHADOW
    if not seeds.any() and not may_have_hole:
        return None
    if blank.all():
        return ~blank
    from scipy import ndimage  # slow to import

    patches, count = ndimage.label(blank)
    is_collar = np.zeros(count + 1, bool)
    if may_have_hole:
        # Only solid patches: the shadows of a dense forest join into a large but thin net.
        solid = ndimage.minimum_filter(blank, int(_LARGEST_SHADOW**0.5), mode="constant")
        is_collar[patches[solid]] = True
    is_collar[patches[seeds]] = True
    return np.asarray(~is_collar[patches])


def _long_runs(line: np.ndarray) -> np.ndarray:
    """Keeps the runs of true values that are long enough to be part of a margin."""
    length = min(_LEAST_CONTACT, len(line))
    starts = np.convolve(line, np.ones(length, int), "valid") == length
    return np.convolve(starts, np.ones(length, int)) > 0


def _reaching_out(
    raster: Raster, window: Window, bands: Sequence[int], value: int, side: str, open_lines: np.ndarray
) -> np.ndarray:
    """Which of the lines that leave a window on one side stay blank all the way to the edge of the image."""
    done = 0
    while open_lines.any() and done < _FAR:
        # A roof ends within the first short step, which costs little to read.
        depth = min(max(4 * done, 32), _FAR - done)
        strip = {
            "top": Window(window.top - done - depth, window.left, depth, window.width),
            "bottom": Window(window.bottom + done, window.left, depth, window.width),
            "left": Window(window.top, window.left - done - depth, window.height, depth),
            "right": Window(window.top, window.right + done, window.height, depth),
        }[side].intersection(raster.grid.whole)
        if strip is None:
            break
        outwards = 0 if side in ("top", "bottom") else 1
        open_lines = open_lines & _blank(raster.read(strip, bands), value).all(outwards)
        done += depth
    return open_lines
