"""Merges EGIS sheets into one clean stream of polygons, in which every piece of ground counts once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons, cut_away, polygon_parts, sharing_area
from ..geo.grid import Bounds
from ..geo.ground import require_comparable, spatial_reference, transform_bounds
from ..labels import egis
from ..labels.classmap import LEFT_OUT, LOWEST_CLASS, ClassMap, Code, as_code, listed
from ..labels.codes import as_codes, find_code_field
from ..labels.matching import Codes, as_given
from ..labels.regions import Regions
from ..legend import Legend, complete
from ..progress import SILENT, Progress
from ..rasters.raster import Raster, describe
from ..rasters.vectors import VectorFile, files_within

KOREA_CENTRAL_BELT = "EPSG:5186"
# Thinner than this, what is left of a cut polygon is rounding noise. In metres; scaled for degrees.
SLIVER_WIDTH = 0.001
_SHEET_SUFFIXES = (".shp", ".tif", ".tiff", ".gpkg")


@dataclass(frozen=True)
class Prepared:
    sheet: str
    polygons: np.ndarray
    records: list[tuple[int, str, str, int]]  # class, Korean name, English name, EGIS code


@dataclass(frozen=True)
class _Sheet:
    features: Features
    field: str
    level: int
    crs: str  # to read it in; empty when its coordinates need no change
    bounds: Bounds


def open_sheets(path: Path) -> list[Features | Raster]:
    """A sheet, or all those in a folder or a zip."""
    names = files_within(path, _SHEET_SUFFIXES) if path.is_dir() or path.suffix.lower() == ".zip" else [str(path)]
    if not names:
        raise LandsightError(f"{path} holds no shapefile or GeoTIFF. Give the sheets as EGIS delivers them.")
    return [describe(name) if name.lower().endswith((".tif", ".tiff")) else VectorFile(name) for name in names]


class SheetMerger:
    """Where sheets overlap, the finer level wins, and then the one listed first."""

    def __init__(
        self,
        layers: Sequence[Features | Raster],
        field: str = "",
        level: int | None = None,
        table: ClassMap | None = None,
    ) -> None:
        filled = [layer for layer in map(_as_features, layers) if layer.bounds]
        if not filled:
            raise LandsightError("The sheets hold no polygons. Check LAYERS, and any filter on them.")
        self.crs = _output_crs(filled[0])
        self._sheets = sorted(
            (self._inspect(layer, field, filled[0]) for layer in filled), key=lambda sheet: -sheet.level
        )
        coarsest = self._sheets[-1]
        if level and level > coarsest.level:
            raise LandsightError(
                f"LEVEL is {level}, but {coarsest.features.name} is a level-{coarsest.level} sheet, whose classes "
                f"cannot be split{' into forest types or any others' * (coarsest.level == 1)}. "
                f"Use LEVEL={coarsest.level}, or finer sheets."
            )
        self.level = level or coarsest.level
        self._class_map = as_given(Codes(frozenset(), {}, self.level), table)
        self._recoded = table is not None
        self._sliver = SLIVER_WIDTH / (1e5 if self.crs and spatial_reference(self.crs).IsGeographic() else 1)
        self._classes: set[int] = set()
        self._dropped: Counter[Code | None] = Counter()
        self._repairs, self._duplicates, self._cut = Repairs(), 0, 0

    def _inspect(self, layer: Features, field: str, first: Features) -> _Sheet:
        require_comparable(layer.crs, layer.name, first.crs, first.name)
        if layer.kind != "polygon":
            raise LandsightError(f"{layer.name} holds {layer.kind} features, but EGIS sheets are polygons.")
        prepared = not field and layer.find_field(egis.PREPARED_FIELD)
        name = "class" if isinstance(layer, Regions) else prepared or find_code_field(layer, field)
        if isinstance(layer, Regions):
            codes = set(layer.aligned.codes().values)
        else:
            values = next(layer.batches([name])).columns[0]
            codes = {code for code in as_codes(values) if code is not None}
        level = egis.level_of_all(codes)
        if level is None:
            raise LandsightError(
                f"{layer.name} does not look like an EGIS sheet: its '{name}' holds {listed(codes)}, not codes such "
                "as 310 or 311. Set FIELD to the field with the codes."
            )
        assert layer.bounds is not None
        bounds = transform_bounds(layer.bounds, layer.crs, self.crs) or layer.bounds
        return _Sheet(layer, name, level, "" if _unmoved(layer.bounds, bounds) else self.crs, bounds)

    def legend(self) -> Legend:
        return complete(self._classes, self._class_map.legend)

    def notes(self) -> list[str]:
        counts = {
            "Duplicate polygons dropped": self._duplicates,
            "Polygons cut or dropped where sheets overlap": self._cut,
            "Polygons without a code, left out": self._dropped[None],
        }
        notes = [f"{text}: {count}." for text, count in counts.items() if count] + self._repairs.notes()
        if codes := [code for code in self._dropped if code is not None]:
            notes.append(f"Left out, as they have no class or are no EGIS codes: {listed(codes)}.")
        return notes

    def run(self, progress: Progress = SILENT) -> Iterator[Prepared]:
        seen: set[int] = set()
        boxes = shapely.box(*np.array([sheet.bounds for sheet in self._sheets]).T)
        for number, sheet in enumerate(self._sheets):
            earlier = [
                self._sheets[index] for index in np.flatnonzero(shapely.intersects(boxes[:number], boxes[number]))
            ]
            done = 0
            for batch in sheet.features.batches([sheet.field], sheet.crs, None, progress.quiet()):
                # Before any costly step: a border sheet is filed under every province that it touches.
                fresh = _unseen(batch.geometries, seen)
                self._duplicates += int((~fresh).sum())
                polygons = clean_polygons(batch.geometries[fresh], self._repairs)
                for other in earlier:
                    polygons = self._outside(polygons, other, progress)
                yield self._labelled(sheet, polygons, [batch.columns[0][index] for index in np.flatnonzero(fresh)])
                done += len(fresh)
                progress.report((number + min(done / max(sheet.features.count, 1), 1)) / len(self._sheets))
        if not self._classes:
            raise LandsightError(
                f"No polygon got a class. The sheets' codes are {listed(filter(None, self._dropped))}; check CLASS_MAP."
            )

    def _outside(self, polygons: np.ndarray, other: _Sheet, progress: Progress) -> np.ndarray:
        left, bottom, right, top = other.bounds
        boxes = shapely.bounds(polygons)
        near = np.flatnonzero(
            (boxes[:, 0] < right) & (boxes[:, 2] > left) & (boxes[:, 1] < top) & (boxes[:, 3] > bottom)
        )
        if not len(near):
            return polygons
        quiet = progress.quiet()
        found = other.features.read([], other.crs, tuple(shapely.total_bounds(polygons[near])), quiet).geometries
        taken = clean_polygons(found, Repairs())
        own, theirs = shapely.STRtree(taken).query(polygons[near])
        overlapping = sharing_area(polygons[near[own]], taken[theirs], quiet)
        cut = np.unique(near[own[overlapping]])
        self._cut += len(cut)
        polygons = cut_away(polygons, near[own[overlapping]], taken[theirs[overlapping]])
        parts, owners = polygon_parts(polygons[cut])
        solid = shapely.area(parts) > self._sliver * shapely.length(parts) / 2
        remains = np.full(len(cut), None, object)
        polygons[cut] = (
            shapely.multipolygons(parts[solid], indices=owners[solid], out=remains) if solid.any() else remains
        )
        return polygons

    def _labelled(self, sheet: _Sheet, polygons: np.ndarray, values: list[object]) -> Prepared:
        old = sheet.field.lower() in ("lv2_code", egis.OLD_CODE_FIELD)
        covers = egis.old_covers() if old else egis.covers()
        records: dict[object, tuple[int, str, str, int]] = {}
        for value, count in Counter(values).items():
            code = as_code(value)
            cover = covers[egis.at_level(code, self.level)] if isinstance(code, int) and code in covers else None
            number = self._class_map.class_of(cover.code) if cover else LEFT_OUT
            if cover is None or number < LOWEST_CLASS:
                self._dropped[code] += count
                continue
            name = complete([number], self._class_map.legend)[number].name
            records[value] = (number, *((name, name) if self._recoded else (cover.name_ko, cover.name_en)), cover.code)
        kept = [index for index in np.flatnonzero(~shapely.is_missing(polygons)) if values[index] in records]
        rows = [records[values[index]] for index in kept]
        self._classes.update(row[0] for row in rows)
        return Prepared(sheet.features.name, polygons[kept], rows)


def _unseen(geometries: np.ndarray, seen: set[int]) -> np.ndarray:
    """Which geometries come for the first time. Their hashes are added to `seen`."""
    # QGIS reads every shapefile polygon as a multipolygon, and OGR does not.
    single = (shapely.get_type_id(geometries) == shapely.GeometryType.MULTIPOLYGON) & (
        shapely.get_num_geometries(geometries) == 1
    )
    geometries = geometries.copy()
    geometries[single] = shapely.get_geometry(geometries[single], 0)
    fresh = []
    for shape in shapely.to_wkb(geometries):
        fresh.append(shape is None or hash(shape) not in seen)
        seen.add(hash(shape))
    return np.array(fresh)


def _as_features(layer: Features | Raster) -> Features:
    return Regions(layer) if isinstance(layer, Raster) else layer


def _unmoved(before: Bounds, after: Bounds | None) -> bool:
    return after is not None and bool(np.allclose(before, after, rtol=0, atol=1e-6))


def _output_crs(first: Features) -> str:
    """Most sheets describe EPSG:5186 under another name, with no code."""
    assert first.bounds is not None
    if first.crs and _unmoved(first.bounds, transform_bounds(first.bounds, first.crs, KOREA_CENTRAL_BELT)):
        return str(spatial_reference(KOREA_CENTRAL_BELT).ExportToWkt())
    return first.crs
