"""Samples a scene's values, from which its bands and its radiometry are judged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..geo.grid import Grid, Window, spread
from ..progress import SILENT, Progress
from ..rasters.margins import read_image
from ..rasters.raster import Cells, Raster
from ..rasters.resampling import source_window
from .tone import as_cells

FULL_SAMPLE = 64  # chips; about a megapixel
_CHIP_SIDE = 128


def spread_windows(raster: Raster, grid: Grid, side: int, area: Window | None = None) -> Iterator[Window]:
    """Chips from all over a grid, or an area of it, leaving out those where the raster is known to have no data."""
    for chip in spread(area or grid.whole, side):
        if raster.may_have_data(source_window(chip, grid, raster.grid)):
            yield chip


def sample_scene(
    raster: Raster, bands: Sequence[int], progress: Progress = SILENT, chips: int = FULL_SAMPLE
) -> np.ndarray | None:
    """Raw values from all over a scene, as (bands, cells, pixels). None if it has no valid pixel."""
    whole_cells, loose_pixels = [], []
    area = raster.sheet and raster.sheet.intersection(raster.grid.whole)
    for window in spread_windows(raster, raster.grid, _CHIP_SIDE, area):
        progress.check()
        cells = read_image(raster, window, bands)
        sample = _whole_cells(cells)
        if sample.size:
            whole_cells.append(sample)
        elif cells.valid is not None and cells.valid.any():
            loose_pixels.append(cells.values[:, cells.valid])
        if chips in (len(whole_cells), len(loose_pixels) // 4):
            break
    if whole_cells:
        return np.concatenate(whole_cells, 1)
    if loose_pixels:
        # A scene so thin or so full of gaps that no cell is whole.
        return np.concatenate(loose_pixels, 1)[:, None]
    return None


def _whole_cells(cells: Cells) -> np.ndarray:
    sample = as_cells(cells.values)
    if cells.valid is None:
        return sample
    return np.asarray(sample[:, as_cells(cells.valid[None])[0].all(1)])
