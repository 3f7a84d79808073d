"""Polygons with class codes laid over a grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import egis
from ..classmap import CONFLICT, MAX_CODES, NO_DATA, ClassMap, Code, as_code
from ..errors import LandsightError
from ..features import Features
from ..geometry import Repairs, clean_polygons
from ..matching import Codes
from ..progress import SILENT, Progress
from .grid import Grid, Window
from .ground import require_comparable, transform_bounds
from .pieces import NoOverlap, Piece, Recoded, too_many_values
from .raster import Cells, Raster
from .scanline import Outlines, paint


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


def lay_polygons(source: Features, target: Raster, code_field: str | None, progress: Progress) -> PolygonReference:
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
