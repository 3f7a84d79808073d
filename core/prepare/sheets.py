"""Merges EGIS sheets into one clean stream of polygons, in which every piece of ground counts once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons
from ..geo.grid import Bounds
from ..geo.ground import require_comparable, spatial_reference, transform_bounds
from ..labels import egis
from ..labels.classmap import LOWEST_CLASS, MAX_CODES, ClassMap, Code, as_code, listed
from ..labels.codes import as_codes, find_code_field
from ..labels.matching import Codes, as_given
from ..labels.regions import REGION_FIELD, Regions
from ..language import tr
from ..legend import Legend, complete
from ..progress import SILENT, Progress
from ..rasters.archives import files_within, is_archive
from ..rasters.raster import Raster, describe
from ..rasters.vectors import polygon_layers
from .overlaps import Repeats, cut_overlaps, reaching_into

KOREA_CENTRAL_BELT = "EPSG:5186"
SLIVER_WIDTH = 0.001  # in metres; thinner than this, what is left of a cut polygon is rounding noise
_METRES_PER_DEGREE = 1e5  # roughly, which is enough for the width of a sliver
_SAME_COORDINATE = 1e-6  # in map units; a transformation that moves a sheet by less only renames its CRS
_FINEST_LEVEL = 3
_SHEET_SUFFIXES = (".shp", ".tif", ".tiff", ".gpkg")
_OLD_EDITION_FIELDS = ("lv2_code", egis.OLD_CODE_FIELD)  # sheets with these use the codes of egis.old_covers


class Record(NamedTuple):
    """The attributes of one merged polygon, in the order of the output's fields."""

    class_value: int
    name_ko: str
    name_en: str
    egis_code: int


@dataclass(frozen=True)
class Prepared:
    """A batch of merged polygons from one sheet, with a record for each."""

    sheet: str
    polygons: np.ndarray
    records: list[Record]


@dataclass(frozen=True)
class _Sheet:
    """A layer that has been checked to be an EGIS sheet."""

    features: Features
    field: str  # the field with the codes
    level: int
    crs: str  # to read it in; empty when its coordinates need no change
    bounds: Bounds  # in the output's CRS

    def covers(self) -> dict[int, egis.Cover]:
        """What the codes mean in this sheet's edition."""
        return egis.old_covers() if self.field.lower() in _OLD_EDITION_FIELDS else egis.covers()

    def egis_codes(self, values: Sequence[object]) -> list[int | None]:
        """The EGIS code of each value of the field, or None where it is none."""
        covers = self.covers()
        return [code if isinstance(code, int) and code in covers else None for code in as_codes(values)]


def open_sheets(path: Path) -> list[Features | Raster]:
    """Opens the sheets in a file, a folder or an archive. Each polygon layer of a GeoPackage is a sheet."""
    holds_files = (path.is_dir() and path.suffix.lower() != ".gdb") or is_archive(str(path))
    names = files_within(path, _SHEET_SUFFIXES) if holds_files else [str(path)]
    if not names:
        raise LandsightError(
            tr("{path} holds no shapefile or GeoTIFF. Give the sheets as EGIS delivers them.", path=path)
        )
    sheets: list[Features | Raster] = []
    for name in names:
        sheets += [describe(name)] if name.lower().endswith((".tif", ".tiff")) else polygon_layers(name)
    return sheets


class SheetMerger:
    """Merges sheets at one level. Where they overlap, the finer level wins, and then the one listed first.

    An empty `field` is found by its name. Without a `level`, that of the coarsest sheet is used. Without a `table`,
    the classes are the EGIS codes. `legend` and `notes` are complete only after `run` has ended.
    """

    def __init__(
        self,
        layers: Sequence[Features | Raster],
        field: str = "",
        level: int | None = None,
        table: ClassMap | None = None,
    ) -> None:
        filled = [layer for layer in map(_as_features, layers) if _has_features(layer)]
        if not filled:
            raise LandsightError(tr("The sheets hold no polygons. Check LAYERS, and any filter on them."))
        self.crs = _output_crs(filled[0])
        sheets = [self._inspect(layer, field, first=filled[0]) for layer in filled]
        self._sheets = sorted(sheets, key=lambda sheet: sheet.level, reverse=True)
        self.level = _output_level(level, coarsest=self._sheets[-1])
        self._class_map = as_given(Codes(frozenset(), legend={}, egis_level=self.level), table)
        self._has_table = table is not None
        self._sliver_width = SLIVER_WIDTH
        if self.crs and spatial_reference(self.crs).IsGeographic():
            self._sliver_width /= _METRES_PER_DEGREE

        # What `run` has met so far.
        self._classes: set[int] = set()
        self._dropped_by_code: Counter[Code | None] = Counter()
        self._repairs = Repairs()
        self._repeats = Repeats()
        self._cut_count = 0

    def run(self, progress: Progress = SILENT) -> Iterator[Prepared]:
        """Gives the merged polygons a batch at a time, so that no sheet needs to stay in memory."""
        boxes = shapely.box(*np.array([sheet.bounds for sheet in self._sheets]).T)
        for number, sheet in enumerate(self._sheets):
            meets_this_sheet = shapely.intersects(boxes[:number], boxes[number])
            earlier_neighbours = [self._sheets[index] for index in np.flatnonzero(meets_this_sheet)]
            features_read = 0
            for batch in sheet.features.batches([sheet.field], sheet.crs, None, progress.quiet()):
                # This comes before any costly step: a border sheet is filed under every province that it touches.
                is_new = self._repeats.are_new(batch.geometries, sheet.egis_codes(batch.columns[0]))
                polygons = clean_polygons(batch.geometries[is_new], self._repairs)
                values = [batch.columns[0][index] for index in np.flatnonzero(is_new)]
                for neighbour in earlier_neighbours:
                    polygons = self._outside(polygons, neighbour, progress)
                yield self._labelled(sheet, polygons, values)
                features_read += len(is_new)
                share_read = min(features_read / max(sheet.features.count, 1), 1)
                progress.report((number + share_read) / len(self._sheets))
        if not self._classes:
            codes = listed(code for code in self._dropped_by_code if code)
            raise LandsightError(
                tr("No polygon got a class. The sheets' codes are {codes}; check CLASS_MAP.", codes=codes)
            )

    def legend(self) -> Legend:
        """The names and colours of the classes that were written."""
        return complete(self._classes, self._class_map.legend)

    def notes(self) -> list[str]:
        """Sentences for the log about what was dropped, cut or repaired."""
        counts = {
            tr("Duplicate polygons dropped"): self._repeats.with_same_code,
            tr("Polygons given again with another code, where the first was kept"): self._repeats.with_other_code,
            tr("Polygons cut or dropped where sheets overlap"): self._cut_count,
            tr("Polygons without a code, left out"): self._dropped_by_code[None],
        }
        notes = [f"{text}: {count}." for text, count in counts.items() if count]
        notes += self._repairs.notes()
        dropped_codes = [code for code in self._dropped_by_code if code is not None]
        if dropped_codes:
            notes.append(
                tr(
                    "Left out, as they have no class or are no EGIS codes: {dropped_codes}.",
                    dropped_codes=listed(dropped_codes),
                )
            )
        return notes

    def _inspect(self, layer: Features, field: str, first: Features) -> _Sheet:
        """Checks that a layer is an EGIS sheet that can be merged with the first, and finds its level and place."""
        require_comparable(layer.crs, layer.name, first.crs, first.name)
        if layer.kind != "polygon":
            raise LandsightError(
                tr(
                    "{layer} holds {kind} features, but EGIS sheets are polygons.",
                    layer=layer.name,
                    kind=tr(layer.kind),
                )
            )
        field = _code_field(layer, field)
        codes = _sample_of_codes(layer, field)
        level = egis.level_of_all(codes)
        if level is None:
            raise LandsightError(
                tr(
                    "{layer} does not look like an EGIS sheet: its '{field}' holds {codes}, not codes such as 310 or "
                    "311. Set FIELD to the field with the codes.",
                    layer=layer.name,
                    field=field,
                    codes=listed(codes),
                )
            )
        own_bounds = _bounds(layer)
        bounds = transform_bounds(own_bounds, layer.crs, self.crs) or own_bounds
        crs = "" if _unmoved(own_bounds, bounds) else self.crs
        return _Sheet(features=layer, field=field, level=level, crs=crs, bounds=bounds)

    def _outside(self, polygons: np.ndarray, other: _Sheet, progress: Progress) -> np.ndarray:
        """What is left of each polygon outside the polygons of another sheet."""
        near = reaching_into(polygons, other.bounds)
        if not len(near):
            return polygons
        quiet = progress.quiet()
        bounds = tuple(shapely.total_bounds(polygons[near]))
        found = other.features.read([other.field], other.crs, bounds, quiet)
        # A polygon without a code says nothing about its ground, and leaves it to this sheet.
        covering = found.geometries[np.array([code is not None for code in other.egis_codes(found.columns[0])], bool)]
        covering = clean_polygons(covering, Repairs())  # these repairs were counted in that sheet's own turn
        polygons, cut_count = cut_overlaps(polygons, near, covering, self._sliver_width, quiet)
        self._cut_count += cut_count
        return polygons

    def _labelled(self, sheet: _Sheet, polygons: np.ndarray, values: list[object]) -> Prepared:
        """Gives each polygon the record of its field value, and drops those with no class or no geometry."""
        covers = sheet.covers()
        record_of_value: dict[object, Record] = {}
        for value, count in Counter(values).items():
            code = as_code(value)
            record = self._record_of(code, covers)
            if record is None:
                self._dropped_by_code[code] += count
            else:
                record_of_value[value] = record
        with_geometry = np.flatnonzero(~shapely.is_missing(polygons))
        kept = [index for index in with_geometry if values[index] in record_of_value]
        records = [record_of_value[values[index]] for index in kept]
        self._classes.update(record.class_value for record in records)
        return Prepared(sheet.features.name, polygons[kept], records)

    def _record_of(self, code: Code | None, covers: dict[int, egis.Cover]) -> Record | None:
        """The attributes for a code at the output's level, or None if it is no EGIS code or has no class."""
        if not isinstance(code, int) or code not in covers:
            return None
        cover = covers[egis.at_level(code, self.level)]
        value = self._class_map.class_of(cover.code)
        if value < LOWEST_CLASS:
            return None
        if self._has_table:
            name = complete([value], self._class_map.legend)[value].name
            return Record(value, name_ko=name, name_en=name, egis_code=cover.code)
        return Record(value, name_ko=cover.name_ko, name_en=cover.name_en, egis_code=cover.code)


def _as_features(layer: Features | Raster) -> Features:
    return Regions(layer) if isinstance(layer, Raster) else layer


def _has_features(layer: Features) -> bool:
    """Whether a layer has anything to merge. One that was emptied or filtered may still report its old bounds."""
    if not layer.bounds:
        return False
    return isinstance(layer, Regions) or next(layer.batches([], geometry=False), None) is not None


def _code_field(layer: Features, wanted: str) -> str:
    """The field with a sheet's EGIS codes. In a layer that was prepared before, that is not the field 'class'."""
    if isinstance(layer, Regions):
        return REGION_FIELD
    if not wanted and (prepared_field := layer.find_field(egis.PREPARED_FIELD)):
        return prepared_field
    return find_code_field(layer, wanted)


def _sample_of_codes(layer: Features, field: str) -> set[Code]:
    """Enough of a sheet's codes to tell its level: all of them, unless the finest level shows sooner."""
    if isinstance(layer, Regions):
        return set(layer.aligned.codes().values)
    codes: set[Code] = set()
    for batch in layer.batches([field], geometry=False):
        codes.update(code for code in as_codes(batch.columns[0]) if code is not None)
        if egis.level_of_all(codes) == _FINEST_LEVEL or len(codes) > MAX_CODES:
            break
    return codes


def _output_level(wanted: int | None, coarsest: _Sheet) -> int:
    """The level to merge at, which cannot be finer than the coarsest sheet."""
    if wanted and wanted > coarsest.level:
        into_what = tr(" into forest types or any others") if coarsest.level == 1 else ""
        raise LandsightError(
            tr(
                "LEVEL is {wanted}, but {features} is a level-{level} sheet, whose classes cannot be "
                "split{into_what}. Use LEVEL={level}, or finer sheets.",
                wanted=wanted,
                features=coarsest.features.name,
                level=coarsest.level,
                into_what=into_what,
            )
        )
    return wanted or coarsest.level


def _output_crs(first: Features) -> str:
    """The CRS of the first sheet, as WKT. Most sheets describe EPSG:5186 under another name, and get its code back."""
    bounds = _bounds(first)
    if first.crs and _unmoved(bounds, transform_bounds(bounds, first.crs, KOREA_CENTRAL_BELT)):
        return str(spatial_reference(KOREA_CENTRAL_BELT).ExportToWkt())
    return first.crs


def _bounds(layer: Features) -> Bounds:
    if layer.bounds is None:
        raise LandsightError(tr("{layer} holds no polygons. Leave it out of LAYERS.", layer=layer.name))
    return layer.bounds


def _unmoved(before: Bounds, after: Bounds | None) -> bool:
    """Whether a transformation left a rectangle where it was."""
    return after is not None and bool(np.allclose(before, after, rtol=0, atol=_SAME_COORDINATE))
