"""A reference that is a class raster, aligned with another raster's grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import shapely

from ..errors import LandsightError
from ..geo.grid import TILE, Grid, Window, split, spread, window_shape
from ..geo.ground import require_comparable, same_crs, transform_bounds
from ..language import tr
from ..progress import SILENT, Progress
from ..rasters.lookup import lattice_of, look_up
from ..rasters.raster import Cells, Raster
from ..runtime.engine import run_tasks
from . import egis
from .classmap import MAX_CODES, NO_DATA, ClassMap, Code, as_code
from .matching import Codes
from .window_labels import NoOverlap, Recoded, WindowLabels, distinct, too_many_values

# A sample of the codes comes from this many square windows, with this many pixels a side.
_SAMPLE_WINDOWS = 24
_SAMPLE_SIDE = 256


@dataclass(frozen=True)
class RasterReference:
    """A class raster as seen from another grid, by nearest neighbour."""

    raster: Raster
    grid: Grid
    area: Window  # the part of the grid that the raster may cover
    offset: tuple[int, int] | None  # rows and columns from the grid to the raster, if they share their pixels
    code_factor: int = 1  # a stored value times this is its code: 100 for a level-1 EGIS sheet
    notes: tuple[str, ...] = ()  # sentences for the log and the report

    def codes(self, progress: Progress = SILENT, sample_only: bool = False) -> Codes:
        """Reads the raster to find which codes occur on the grid.

        With `sample_only`, it reads a few windows: enough to plan a pass that then sees them all.
        """
        windows = self._sample_windows() if sample_only else self._all_windows()
        labels = self.labels_in(windows, ClassMap())
        found: set[Code] = set()
        for _, codes in run_tasks(_codes_in, labels, progress, count=len(windows)):
            found |= codes
            if len(found) > MAX_CODES:
                raise too_many_values(self.raster.name, MAX_CODES)
        return self.with_values(found)

    def require_codes(self, progress: Progress = SILENT) -> None:
        """Reads the raster, and refuses it if it holds fractions or too many values to be classes."""
        self.codes(progress)

    def with_values(self, values: set[Code]) -> Codes:
        """Describes the codes that a pass over the raster has found."""
        hidden = frozenset(code for code in values if self.hides(code))
        return Codes(
            frozenset(values) - hidden,
            # The raster's legend is by stored value, so it does not fit codes that were multiplied.
            legend=self.raster.legend if self.code_factor == 1 else {},
            egis_level=egis.level_of_raster(values - hidden, self.raster.file_legend),
            is_ours=self.raster.is_ours,
            hidden=hidden,
            layer=self.raster.name,
        )

    def hides(self, code: Code) -> bool:
        """Whether the layer's style does not show a code, so that it is no class."""
        return self.raster.style.hides(int(code) // self.code_factor)

    def labels_in(self, windows: Sequence[Window], class_map: ClassMap) -> Iterator[WindowLabels]:
        """The labels of each window. No pixel is read until their cells are asked for."""
        for window in windows:
            lattice = None
            if self.offset is None and window.intersection(self.area):
                lattice = lattice_of(window, self.grid, self.raster.grid)
            yield _RasterLabels(self, window, class_map, lattice)

    def _sample_windows(self) -> list[Window]:
        return list(islice(spread(self.area, _SAMPLE_SIDE), _SAMPLE_WINDOWS))

    def _all_windows(self) -> list[Window]:
        """Windows that cover the area, shaped to suit the file's blocks if the two grids share their pixels."""
        block = (TILE, TILE) if self.offset is None else self.raster.block
        height, width = window_shape(block, self.grid.width)
        return split(self.area, height, width)


def _codes_in(labels: WindowLabels) -> set[Code]:
    """The codes that occur in one window."""
    cells = labels.cells()
    values = cells.values.ravel() if cells.valid is None else cells.values[cells.valid]
    # The first value of each run of equal values is enough, and these are far fewer.
    starts_a_run = values[1:] != values[:-1]
    return labels.recode(np.concatenate([values[:1], values[1:][starts_a_run]])).codes


@dataclass(frozen=True)
class _RasterLabels:
    """The `WindowLabels` of a raster. The values of its cells are those that the file stores."""

    reference: RasterReference
    window: Window
    class_map: ClassMap
    lattice: np.ndarray | None  # where the window lies in the raster, if the two grids do not share their pixels

    def cells(self) -> Cells:
        raster = self.reference.raster
        if self.lattice is not None:
            return look_up(raster, self.lattice, self.window)
        if self.reference.offset is None:  # the window lies outside the reference's area
            return Cells(*_no_data(raster, self.window))
        rows, columns = self.reference.offset
        return _read_padded(raster, replace(self.window, top=self.window.top + rows, left=self.window.left + columns))

    def recode(self, values: np.ndarray) -> Recoded:
        found, index = distinct(values, self.reference.raster.name)
        codes = [self._code_of(value) for value in found.tolist()]
        classes = np.array([self._class_of(code) for code in codes], np.int32)
        return Recoded(classes, index=index, codes={code for code in codes if code is not None})

    def _class_of(self, code: Code | None) -> int:
        return NO_DATA if code is None or self.reference.hides(code) else self.class_map.class_of(code)

    def _code_of(self, value: float) -> Code | None:
        factor = self.reference.code_factor
        if value == 0 and factor != 1:  # a level-1 sheet's 0 is its empty margin
            return None
        return as_code(value * factor)


def _no_data(raster: Raster, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The values and the mask of a window in which no pixel is valid."""
    return np.zeros(window.shape, raster.dtype([1])), np.zeros(window.shape, bool)


def _read_padded(raster: Raster, window: Window) -> Cells:
    """Reads the first band in a window that may reach beyond the raster. Pixels out there are not valid."""
    inside = window.intersection(raster.grid.whole)
    if inside == window:
        cells = raster.read(window)
        return Cells(cells.values[0], cells.valid)
    values, valid = _no_data(raster, window)
    if inside is not None:
        cells = raster.read(inside)
        values[inside.within(window)] = cells.values[0]
        valid[inside.within(window)] = True if cells.valid is None else cells.valid
    return Cells(values, valid)


def align_raster(source: Raster, target: Raster, as_codes: bool = True) -> RasterReference:
    """Finds how a class raster lies on the grid of `target`, in any CRS and at any pixel size.

    With `as_codes`, a level-1 EGIS sheet gives 100 to 700 rather than its stored 1 to 7.
    """
    data_bands = [band for band in source.bands if band.interpretation != "alpha"]
    if len(data_bands) > 1:
        raise LandsightError(
            tr(
                "{source} has {count} bands, so it looks like an image. Give a class raster, with one band.",
                source=source.name,
                count=len(data_bands),
            )
        )
    grid = target.grid
    factor = egis.LEVEL_ONE_FACTOR if as_codes and egis.is_level_one_palette(source.file_legend) else 1

    # A raster without a CRS can still be compared with one that has the very same pixels.
    same_pixels = replace(source.grid, crs="") == replace(grid, crs="")
    lacks_crs = not source.grid.crs or not grid.crs
    if same_pixels and lacks_crs:
        return RasterReference(source, grid, area=grid.whole, offset=(0, 0), code_factor=factor)

    require_comparable(source.grid.crs, source.name, grid.crs, target.name)
    area = _area_covered(source.grid, grid)
    if area is None:
        raise NoOverlap(source.name, transform_bounds(source.grid.bounds(), source.grid.crs, grid.crs), target)
    offset = grid.offset_in(source.grid) if same_crs(source.grid.crs, grid.crs) else None
    return RasterReference(source, grid, area=area, offset=offset, code_factor=factor)


def _area_covered(source: Grid, target: Grid) -> Window | None:
    """The part of the target that the source may cover, or None if they do not overlap.

    The overlap is found in the source's CRS, because a worldwide raster has no sound outline in a local one.
    """
    target_bounds = transform_bounds(target.bounds(), target.crs, source.crs)
    if target_bounds is None:
        return None
    shared = shapely.intersection(shapely.box(*target_bounds), shapely.box(*source.bounds()))
    if not shared.area:
        return None
    overlap = transform_bounds(shared.bounds, source.crs, target.crs)
    return None if overlap is None else target.covering(overlap)
