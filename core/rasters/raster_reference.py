"""A class raster laid over another grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import shapely
from osgeo import gdal

from .. import egis
from ..classmap import MAX_CODES, ClassMap, Code, as_code
from ..errors import LandsightError
from ..matching import Codes
from ..progress import SILENT, Progress
from .engine import run_tasks
from .grid import TILE, Grid, Window, split, spread, window_shape
from .ground import require_comparable, same_crs, transform_bounds
from .pieces import NoOverlap, Piece, Recoded, distinct, too_many_values
from .raster import Cells, Raster, combined, gdal_type, value_masks
from .session import gdal_errors

_GLANCE_WINDOWS = 24


@dataclass(frozen=True)
class RasterReference:
    """A class raster as seen from another grid, by nearest neighbour."""

    raster: Raster
    grid: Grid
    area: Window  # the part of the grid that it may cover
    offset: tuple[int, int] | None  # when the two grids share their pixels
    code_factor: int = 1
    notes: tuple[str, ...] = ()

    def codes(self, progress: Progress = SILENT, glance: bool = False) -> Codes:
        """With `glance`, from a few windows only: enough to plan a pass that then sees them all."""
        windows = list(islice(spread(self.area, 256), _GLANCE_WINDOWS)) if glance else self._windows()
        found: set[Code] = set()
        for _, codes in run_tasks(self._codes_in, windows, progress):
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

    def _codes_in(self, window: Window) -> set[Code]:
        piece = _RasterPiece(self, window, ClassMap())
        cells = piece.cells()
        values = cells.values.ravel() if cells.valid is None else cells.values[cells.valid]
        # The first of each run is enough, and far fewer.
        return piece.recode(np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])).codes

    def pieces(self, windows: Sequence[Window], class_map: ClassMap) -> Iterator[Piece]:
        return (_RasterPiece(self, window, class_map) for window in windows)

    def read(self, window: Window) -> Cells:
        if self.offset is None:
            return self._warped(window)
        wanted = replace(window, top=window.top + self.offset[0], left=window.left + self.offset[1])
        inside = wanted.intersection(self.raster.grid.whole)
        if inside == wanted:
            cells = self.raster.read(wanted)
            return Cells(cells.values[0], cells.valid)
        values, valid = np.zeros(window.shape, self.raster.dtype([1])), np.zeros(window.shape, bool)
        if inside is not None:
            cells = self.raster.read(inside)
            values[inside.within(wanted)] = cells.values[0]
            valid[inside.within(wanted)] = True if cells.valid is None else cells.valid
        return Cells(values, valid)

    def _warped(self, window: Window) -> Cells:
        layers = np.zeros((2, *window.shape), self.raster.dtype([1]))
        if window.intersection(self.area) is None:
            return Cells(layers[0], np.zeros(window.shape, bool))
        with gdal_errors(f"bring {self.raster.path} onto the map's grid"):
            target = gdal.GetDriverByName("MEM").Create("", window.width, window.height, 2, gdal_type(layers.dtype))
            target.SetGeoTransform(self.grid.cut(window).transform)
            target.SetProjection(self.grid.crs)
            target.GetRasterBand(2).SetColorInterpretation(gdal.GCI_AlphaBand)
            source = self.raster.dataset()
            options = ["-r", "near", "-ovr", "NONE", "-et", "0.001", "-srcband", "1", "-dstalpha"]
            options += ["-s_srs", self.raster.grid.crs] if self.grid.crs else []
            options += ["-srcnodata", "None"] if self.raster.bands[0].nodata is None else []
            gdal.Warp(target, source, options=[*options, "-wo", "DST_ALPHA_MAX=1"])
            source.FlushCache()
            target.ReadRaster(buf_obj=layers)
        return Cells(layers[0], combined([layers[1] > 0, *value_masks(self.raster.bands[0], layers[0])]))


@dataclass(frozen=True)
class _RasterPiece:
    reference: RasterReference
    window: Window
    class_map: ClassMap

    def cells(self) -> Cells:
        return self.reference.read(self.window)

    def recode(self, values: np.ndarray) -> Recoded:
        found, index = distinct(values, self.reference.raster.name)
        factor = self.reference.code_factor
        # A level-1 sheet's 0 is its empty margin, not a code.
        codes = [as_code(value * factor) if value or factor == 1 else None for value in found.tolist()]
        classes = np.array([self.class_map.class_of(code) for code in codes], np.int32)
        return Recoded(classes, index, {code for code in codes if code is not None})


def lay_raster(source: Raster, target: Raster, as_codes: bool = True) -> RasterReference:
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
