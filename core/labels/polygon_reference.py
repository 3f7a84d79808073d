"""Polygons with class codes laid over a grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons
from ..geo.grid import Grid, Window
from ..geo.ground import require_comparable, transform_bounds
from ..geo.scanline import Outlines, paint
from ..progress import SILENT, Progress
from ..rasters.raster import Cells, Raster
from . import egis
from .classmap import CONFLICT, NO_DATA, ClassMap, Code
from .codes import as_codes, field_notes, find_code_field, require_few_codes
from .matching import Codes
from .window_labels import NoOverlap, Recoded, WindowLabels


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

    def codes(self, progress: Progress = SILENT, sample_only: bool = False) -> Codes:
        return self.with_values(set())

    def with_values(self, values: set[Code]) -> Codes:
        return self._codes

    @cached_property
    def _codes(self) -> Codes:
        present = np.unique(self.code_index[self.outlines.owners[self.area.meets(self.outlines.boxes)]])
        values = frozenset(code for index in present if (code := self.code_list[index]) is not None)
        return Codes(values, {}, egis.level_of_field(values, self.field_names))

    def labels_in(self, windows: Sequence[Window], class_map: ClassMap) -> Iterator[WindowLabels]:
        classes, index = np.unique([NO_DATA, *map(class_map.class_of, self.code_list)], return_inverse=True)
        table = np.array([*classes, CONFLICT], np.int32)
        values = index[1:][self.code_index]
        for window, near in zip(windows, self.outlines.by_window(windows), strict=True):
            features, owners = np.unique(near.owners, return_inverse=True)
            yield _PolygonLabels(near.owned_by(owners), values[features], table, window)


@dataclass(frozen=True)
class _PolygonLabels:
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


def align_polygons(source: Features, target: Raster, code_field: str | None, progress: Progress) -> PolygonReference:
    require_comparable(source.crs, source.name, target.grid.crs, target.name)
    if source.kind != "polygon":
        raise LandsightError(f"{source.name} holds {source.kind} features. Give polygons or a raster here.")
    fields = [] if code_field is None else [find_code_field(source, code_field)]
    numbers: dict[Code | None, int] = {}
    indices: list[int] = []
    parts, repairs = [Outlines.of(np.empty(0, object), target.grid)], Repairs()
    for batch in source.batches(fields, target.grid.crs, target.grid.bounds(), progress):
        parts.append(Outlines.of(clean_polygons(batch.geometries, repairs), target.grid, len(indices)))
        values = batch.columns[0] if fields else [1] * len(batch.geometries)
        indices += [numbers.setdefault(code, len(numbers)) for code in as_codes(values)]
        require_few_codes(source, "".join(fields), numbers)
    outlines = Outlines.joined(parts)
    boxes = outlines.boxes[target.grid.whole.meets(outlines.boxes)]
    if not len(boxes):
        bounds = source.bounds and transform_bounds(source.bounds, source.crs, target.grid.crs)
        raise NoOverlap(source.name, bounds, target)
    (left, top), (right, bottom) = np.floor(boxes[:, :2].min(0)), np.ceil(boxes[:, 2:].max(0))
    area = Window(int(top), int(left), int(bottom - top), int(right - left)).intersection(target.grid.whole)
    notes = field_notes(source, fields, sum(index == numbers.get(None) for index in indices)) + repairs.notes()
    return PolygonReference(
        outlines,
        np.array(indices),
        list(numbers),
        source.field_names,
        target.grid,
        area or target.grid.whole,
        (*notes,),
    )
