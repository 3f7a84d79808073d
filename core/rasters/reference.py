"""The one reader that turns a reference (raster or polygons, any CRS) and a class map into classes on a window."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Protocol

import numpy as np
import shapely
from osgeo import gdal

from .. import egis
from ..classmap import CONFLICT, MAX_CODES, NO_DATA, ClassMap, Code, as_code
from ..errors import LandsightError
from ..features import Features
from ..geometry import Repairs, clean_polygons
from ..matching import Codes
from ..progress import SILENT, Progress
from .engine import run_tasks
from .grid import TILE, Bounds, Grid, Window, extent_text, split, spread, window_shape
from .ground import require_comparable, same_crs, transform_bounds
from .raster import Cells, Raster, combined, gdal_type, value_masks
from .scanline import Outlines, paint
from .session import gdal_errors

CHECKERBOARD = 8
_GLANCE_WINDOWS = 24


def distinct(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each value's index among them."""
    if values.dtype.kind == "u" and values.dtype.itemsize <= 2:
        seen = np.bincount(values.ravel()) > 0
        found, index = np.flatnonzero(seen), (np.cumsum(seen) - 1).take(values)
    else:
        found = np.unique(values)
        index = np.searchsorted(found, values)
    if len(found) > MAX_CODES:
        as_code(found[len(found) // 2].item())
        raise too_many_values(name, MAX_CODES)
    return found, index


def too_many_values(name: str, limit: int) -> LandsightError:
    return LandsightError(
        f"{name} has more than {limit:,} different values, which is the limit. It looks like an image, "
        "a measurement or an id, not like classes: classify it first, or choose another layer or field."
    )


@dataclass(frozen=True)
class Recoded:
    table: np.ndarray  # classes, or reasons for none; a class may stand several times
    index: np.ndarray  # into the table, for each value
    codes: set[Code]  # the codes that the values show to be there

    @property
    def classes(self) -> np.ndarray:
        return self.table.take(self.index)


class Piece(Protocol):
    """A reference on one window. It is picklable, and does its reading wherever it is sent."""

    def cells(self) -> Cells: ...

    def recode(self, values: np.ndarray) -> Recoded: ...


def recode(piece: Piece, cells: Cells) -> Recoded:
    """For a piece's cells, or any selection of them."""
    if cells.valid is None:
        return piece.recode(cells.values)
    known = piece.recode(cells.values[cells.valid])
    index = np.full(cells.values.shape, len(known.table), np.intp)
    index[cells.valid] = known.index
    return Recoded(np.append(known.table, np.int32(NO_DATA)), index, known.codes)


def classes_of(piece: Piece) -> np.ndarray:
    """One class per pixel, or the reason for none."""
    return recode(piece, piece.cells()).classes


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


@dataclass(frozen=True)
class PolygonReference:
    """Polygons in the pixels of a grid. Pixels that two different classes claim get neither."""

    outlines: Outlines
    code_index: np.ndarray  # of each feature, into code_list
    code_list: list[Code | None]
    field_names: list[str]
    grid: Grid
    area: Window
    notes: tuple[str, ...] = ()

    def codes(self, progress: Progress = SILENT, glance: bool = False) -> Codes:
        return self.with_values(set())

    def with_values(self, values: set[Code]) -> Codes:
        return self._codes

    @cached_property
    def _codes(self) -> Codes:
        present = np.unique(self.code_index[self.outlines.owners[self.area.meets(self.outlines.boxes)]])
        values = frozenset(code for index in present if (code := self.code_list[index]) is not None)
        return Codes(values, {}, egis.level_of_field(values, self.field_names))

    def pieces(self, windows: Sequence[Window], class_map: ClassMap) -> Iterator[Piece]:
        classes, index = np.unique([NO_DATA, *map(class_map.class_of, self.code_list)], return_inverse=True)
        table = np.array([*classes, CONFLICT], np.int32)
        values = index[1:][self.code_index]
        for window, near in zip(windows, self.outlines.by_window(windows), strict=True):
            features, owners = np.unique(near.owners, return_inverse=True)
            yield _PolygonPiece(near.owned_by(owners), values[features], table, window)


@dataclass(frozen=True)
class _PolygonPiece:
    outlines: Outlines
    values: np.ndarray  # of each owner, into table
    table: np.ndarray  # NO_DATA, the classes, CONFLICT
    window: Window

    def cells(self) -> Cells:
        spans = self.outlines.spans(self.window)
        values = self.values[spans.owners]
        coded = values > 0
        spans = replace(spans, starts=spans.starts[coded], ends=spans.ends[coded])
        return Cells(paint(spans, values[coded], self.window, len(self.table) - 1), None)

    def recode(self, values: np.ndarray) -> Recoded:
        return Recoded(self.table, values, set())


Reference = RasterReference | PolygonReference


@dataclass(frozen=True)
class _Half:
    piece: Piece
    window: Window
    grid: Grid
    part: str

    def cells(self) -> Cells:
        cells, window = self.piece.cells(), self.window
        rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
        return Cells(cells.values, combined([cells.valid, in_part(columns, rows, self.grid, self.part)]))

    def recode(self, values: np.ndarray) -> Recoded:
        return self.piece.recode(values)


def in_part(columns: np.ndarray, rows: np.ndarray, grid: Grid, part: str) -> np.ndarray:
    """'fitting' and 'scoring' are the two colours of a checkerboard over the grid."""
    odd = (rows * CHECKERBOARD // grid.height % 2 == 1) ^ (columns * CHECKERBOARD // grid.width % 2 == 1)
    return np.ones_like(odd) if part == "all" else odd == (part == "scoring")


def window_pieces(
    reference: Reference, windows: Sequence[Window], class_map: ClassMap, part: str = "all"
) -> Iterator[tuple[Window, Piece]]:
    for window, piece in zip(windows, reference.pieces(windows, class_map), strict=True):
        yield window, piece if part == "all" else _Half(piece, window, reference.grid, part)


class NoOverlap(LandsightError):
    def __init__(self, name: str, bounds: Bounds | None, target: Raster) -> None:
        extent = extent_text(bounds) if bounds else "nothing"
        super().__init__(
            f"{name} does not overlap {target.name}. In the CRS of {target.name}, which covers "
            f"{extent_text(target.grid.bounds())}, it covers {extent}. Check that both layers have the right CRS "
            "and show the same place."
        )


def open_reference(
    source: Raster | Features, target: Raster, code_field: str | None = "", progress: Progress = SILENT
) -> Reference:
    """Lays a layer over `target`. An empty `code_field` is found by its name; with None, every polygon has code 1."""
    if isinstance(source, Raster):
        return lay_raster(source, target)
    require_comparable(source.crs, source.name, target.grid.crs, target.name)
    if source.kind != "polygon":
        raise LandsightError(f"{source.name} holds {source.kind} features. Give polygons or a raster here.")
    fields = [] if code_field is None else [source.code_field(code_field)]
    numbers: dict[Code | None, int] = {}
    indices: list[int] = []
    parts, repairs = [Outlines.of(np.empty(0, object), target.grid)], Repairs()
    for batch in source.batches(fields, target.grid.crs, target.grid.bounds(), progress):
        parts.append(Outlines.of(clean_polygons(batch.geometries, repairs), target.grid, len(indices)))
        values = batch.columns[0] if fields else [1] * len(batch.geometries)
        known = {value: numbers.setdefault(as_code(value), len(numbers)) for value in dict.fromkeys(values)}
        indices += [known[value] for value in values]
        if len(numbers) > MAX_CODES:
            raise too_many_values(f"The field {fields[0]} of {source.name}", MAX_CODES)
    outlines = Outlines.joined(parts)
    boxes = outlines.boxes[target.grid.whole.meets(outlines.boxes)]
    if not len(boxes):
        bounds = source.bounds and transform_bounds(source.bounds, source.crs, target.grid.crs)
        raise NoOverlap(source.name, bounds, target)
    (left, top), (right, bottom) = np.floor(boxes[:, :2].min(0)), np.ceil(boxes[:, 2:].max(0))
    area = Window(int(top), int(left), int(bottom - top), int(right - left)).intersection(target.grid.whole)
    notes = source.notes(fields, sum(index == numbers.get(None) for index in indices)) + repairs.notes()
    return PolygonReference(
        outlines,
        np.array(indices),
        list(numbers),
        source.field_names,
        target.grid,
        area or target.grid.whole,
        (*notes,),
    )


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
