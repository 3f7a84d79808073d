"""A class raster laid over another grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import shapely

from ..errors import LandsightError
from ..geo.grid import TILE, Grid, Window, split, spread, window_shape
from ..geo.ground import require_comparable, same_crs, transform_bounds
from ..progress import SILENT, Progress
from ..rasters.lookup import lattice_of, look_up
from ..rasters.raster import Cells, Raster
from ..runtime.engine import run_tasks
from . import egis
from .classmap import MAX_CODES, ClassMap, Code, as_code
from .matching import Codes
from .window_labels import NoOverlap, Recoded, WindowLabels, distinct, too_many_values

_SAMPLE_WINDOWS = 24


@dataclass(frozen=True)
class RasterReference:
    """A class raster as seen from another grid, by nearest neighbour."""

    raster: Raster
    grid: Grid
    area: Window  # the part of the grid that it may cover
    offset: tuple[int, int] | None  # when the two grids share their pixels
    code_factor: int = 1
    notes: tuple[str, ...] = ()

    def codes(self, progress: Progress = SILENT, sample_only: bool = False) -> Codes:
        """With `glance`, from a few windows only: enough to plan a pass that then sees them all."""
        windows = list(islice(spread(self.area, 256), _SAMPLE_WINDOWS)) if sample_only else self._windows()
        found: set[Code] = set()
        for _, codes in run_tasks(_codes_in, self.labels_in(windows, ClassMap()), progress, count=len(windows)):
            found |= codes
            if len(found) > MAX_CODES:
                raise too_many_values(self.raster.name, MAX_CODES)
        return self.with_values(found)

    def _windows(self) -> list[Window]:
        return split(self.area, *window_shape(self.raster.block if self.offset else (TILE, TILE), self.grid.width))

    def with_values(self, values: set[Code]) -> Codes:
        # Only level 2 is told by its codes alone: CORINE uses level 3's numbers.
        level_two = bool(values & {310, 320, 330}) and egis.level_of_all(values) == 2
        level = 1 if egis.is_level_one_palette(self.raster.legend) else 2 if level_two else None
        return Codes(frozenset(values), self.raster.legend if self.code_factor == 1 else {}, level, self.raster.is_ours)

    def labels_in(self, windows: Sequence[Window], class_map: ClassMap) -> Iterator[WindowLabels]:
        for window in windows:
            needed = self.offset is None and window.intersection(self.area)
            yield _RasterLabels(
                self, window, class_map, lattice_of(window, self.grid, self.raster.grid) if needed else None
            )


def _codes_in(piece: WindowLabels) -> set[Code]:
    cells = piece.cells()
    values = cells.values.ravel() if cells.valid is None else cells.values[cells.valid]
    # The first of each run is enough, and far fewer.
    return piece.recode(np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])).codes


@dataclass(frozen=True)
class _RasterLabels:
    reference: RasterReference
    window: Window
    class_map: ClassMap
    lattice: np.ndarray | None  # where the two grids do not share their pixels

    def cells(self) -> Cells:
        raster, window, offset = self.reference.raster, self.window, self.reference.offset
        if self.lattice is not None:
            return look_up(raster, self.lattice, window)
        wanted = replace(window, top=window.top + offset[0], left=window.left + offset[1]) if offset else window
        inside = wanted.intersection(raster.grid.whole) if offset else None
        if inside == wanted:
            cells = raster.read(wanted)
            return Cells(cells.values[0], cells.valid)
        values, valid = np.zeros(window.shape, raster.dtype([1])), np.zeros(window.shape, bool)
        if inside is not None:
            cells = raster.read(inside)
            values[inside.within(wanted)] = cells.values[0]
            valid[inside.within(wanted)] = True if cells.valid is None else cells.valid
        return Cells(values, valid)

    def recode(self, values: np.ndarray) -> Recoded:
        found, index = distinct(values, self.reference.raster.name)
        factor = self.reference.code_factor
        # A level-1 sheet's 0 is its empty margin, not a code.
        codes = [as_code(value * factor) if value or factor == 1 else None for value in found.tolist()]
        classes = np.array([self.class_map.class_of(code) for code in codes], np.int32)
        return Recoded(classes, index, {code for code in codes if code is not None})


def align_raster(source: Raster, target: Raster, as_codes: bool = True) -> RasterReference:
    """With `as_codes`, a level-1 EGIS sheet gives 100 to 700 rather than its stored 1 to 7."""
    data_bands = [band for band in source.bands if band.interpretation != "alpha"]
    if len(data_bands) > 1:
        raise LandsightError(
            f"{source.name} has {len(data_bands)} bands, so it looks like an image. Give a class raster, with one band."
        )
    grid, factor = target.grid, 100 if as_codes and egis.is_level_one_palette(source.legend) else 1
    if replace(source.grid, crs="") == replace(grid, crs="") and not (source.grid.crs and grid.crs):
        return RasterReference(source, grid, grid.whole, (0, 0), factor)
    require_comparable(source.grid.crs, source.name, grid.crs, target.name)
    bounds = transform_bounds(source.grid.bounds(), source.grid.crs, grid.crs)
    # Judged from the target's side too: a worldwide raster has no sound outline in a local CRS.
    seen = transform_bounds(grid.bounds(), grid.crs, source.grid.crs)
    shared = seen and shapely.intersection(shapely.box(*seen), shapely.box(*source.grid.bounds()))
    overlap = transform_bounds(shared.bounds, source.grid.crs, grid.crs) if shared and shared.area else None
    area = overlap and grid.covering(overlap)
    if not area:
        raise NoOverlap(source.name, bounds, target)
    offset = grid.offset_in(source.grid) if same_crs(source.grid.crs, grid.crs) else None
    return RasterReference(source, grid, area, offset, factor)
