"""A reference of polygons with codes, aligned with a raster's grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons
from ..geo.grid import Grid, Window
from ..geo.ground import require_comparable, transform_bounds
from ..geo.scanline import Outlines, paint
from ..language import tr
from ..progress import SILENT, Progress
from ..rasters.raster import Cells, Raster
from .classmap import CONFLICT, NO_DATA, ClassMap, Code
from .codes import CodeReader, field_notes, find_code_field
from .matching import Codes
from .window_labels import NoOverlap, Recoded, WindowLabels


@dataclass(frozen=True)
class PolygonReference:
    """Polygons in the pixels of a grid. A pixel that two different classes claim gets neither."""

    outlines: Outlines
    code_index: np.ndarray  # for each feature, the position of its code in code_list
    code_list: list[Code | None]  # the distinct codes; None stands for features without one
    codes_on_grid: Codes
    grid: Grid
    area: Window  # the part of the grid that the polygons may cover
    notes: tuple[str, ...] = ()  # sentences for the log and the report

    def codes(self, progress: Progress = SILENT, sample_only: bool = False) -> Codes:
        """The codes of the polygons on the grid. They are in memory, so the arguments, a raster's, have no effect."""
        return self.codes_on_grid

    def with_values(self, values: set[Code]) -> Codes:
        """The same as `codes`. Unlike a raster, polygons know their codes without a pass that collects `values`."""
        return self.codes_on_grid

    def labels_in(self, windows: Sequence[Window], class_map: ClassMap) -> Iterator[WindowLabels]:
        """The labels of each window, each holding only the polygons that are near it."""
        # Polygons are painted by class, not by code, so that overlapping codes of one class are no conflict.
        # NO_DATA is the lowest value, so it takes place 0 in the table, which is what unpainted pixels hold.
        classes, places = np.unique([NO_DATA, *map(class_map.class_of, self.code_list)], return_inverse=True)
        table = np.array([*classes, CONFLICT], np.int32)
        place_of_code = places[1:]
        place_of_feature = place_of_code[self.code_index]
        for window, near in zip(windows, self.outlines.by_window(windows), strict=True):
            features, owners = np.unique(near.owners, return_inverse=True)
            yield _PolygonLabels(near.owned_by(owners), place_of_feature[features], table, window)


@dataclass(frozen=True)
class _PolygonLabels:
    """The `WindowLabels` of polygons. The values of its cells are places in `table`."""

    outlines: Outlines
    places: np.ndarray  # for each owner of the outlines, its place in the table
    table: np.ndarray  # NO_DATA, the classes, CONFLICT
    window: Window

    def cells(self) -> Cells:
        spans = self.outlines.spans(self.window)
        places = self.places[spans.owners]
        has_code = places > 0
        spans = replace(spans, starts=spans.starts[has_code], ends=spans.ends[has_code])
        conflict_place = len(self.table) - 1
        return Cells(paint(spans, places[has_code], self.window, conflict_place), valid=None)

    def recode(self, values: np.ndarray) -> Recoded:
        return Recoded(self.table, index=values, codes=set())


def align_polygons(source: Features, target: Raster, code_field: str | None, progress: Progress) -> PolygonReference:
    """Reads the polygons near `target`, repairs them, and brings them into the pixels of its grid.

    An empty `code_field` is found by its name. With None, every polygon has the code 1.
    """
    grid = target.grid
    require_comparable(source.crs, source.name, grid.crs, target.name)
    if source.kind != "polygon":
        raise LandsightError(
            tr(
                "{source} holds {kind} features. Give polygons or a raster here.",
                source=source.name,
                kind=tr(source.kind),
            )
        )
    reader = None if code_field is None else CodeReader(source, find_code_field(source, code_field))
    fields = reader.fields if reader else []

    index_of_code: dict[Code | None, int] = {}
    code_index: list[int] = []
    repairs = Repairs()
    parts = [Outlines.of(np.empty(0, object), grid)]  # so that there is something to join if no batch comes
    for batch in source.batches(fields, grid.crs, grid.bounds(), progress):
        polygons = clean_polygons(batch.geometries, repairs)
        parts.append(Outlines.of(polygons, grid, first_owner=len(code_index)))
        codes: Sequence[Code | None] = reader.read(batch.columns) if reader else [1] * len(batch.geometries)
        code_index += [index_of_code.setdefault(code, len(index_of_code)) for code in codes]
    outlines = Outlines.joined(parts)

    area = _area_covered(outlines, grid)
    if area is None:
        bounds = transform_bounds(source.bounds, source.crs, grid.crs) if source.bounds else None
        raise NoOverlap(source.name, bounds, target)
    uncoded = code_index.count(index_of_code[None]) if None in index_of_code else 0
    code_list = list(index_of_code)
    features_on_grid = outlines.owners[area.meets(outlines.boxes)]
    present = [code_list[index] for index in np.unique(np.array(code_index)[features_on_grid])]
    return PolygonReference(
        outlines=outlines,
        code_index=np.array(code_index),
        code_list=code_list,
        codes_on_grid=reader.codes(present) if reader else Codes(frozenset({1}), legend={}, layer=source.name),
        grid=grid,
        area=area,
        notes=(*field_notes(source, fields[:1], uncoded), *repairs.notes()),
    )


def _area_covered(outlines: Outlines, grid: Grid) -> Window | None:
    """The window round all the outlines that meet the grid, or None if none does."""
    boxes = outlines.boxes[grid.whole.meets(outlines.boxes)]
    if not len(boxes):
        return None
    left, top = np.floor(boxes[:, :2].min(axis=0))
    right, bottom = np.ceil(boxes[:, 2:].max(axis=0))
    around = Window(top=int(top), left=int(left), height=int(bottom - top), width=int(right - left))
    return around.intersection(grid.whole) or grid.whole
