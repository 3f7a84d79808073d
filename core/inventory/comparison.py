"""Two layers of classes, rasters or polygons, on one grid and with one legend."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.grid import Grid, Window, split
from ..geo.ground import pixel_size
from ..labels.classmap import UNMATCHED, ClassMap, warn_of_unmatched
from ..labels.codes import find_code_field
from ..labels.matching import pairing_sentence
from ..labels.pairing import for_comparing
from ..labels.reference import Reference, open_reference
from ..labels.window_labels import WindowLabels, too_many_values
from ..language import tr
from ..legend import Legend, complete
from ..progress import Progress
from ..rasters.raster import Raster
from .hectares import require_crs
from .shift import PAIR_FACTOR
from .windows import SQUARE_WINDOW, read_indices, window_shape_for

Layer = Raster | Features

# Two layers of polygons are compared on pixels of this many metres.
POLYGON_PIXEL = 1.0
_MAX_POLYGON_PIXELS = 10**11  # a square of 316 km


@dataclass(frozen=True)
class Comparison:
    """BEFORE and AFTER, ready to be read window by window. Each pair below is in that order."""

    names: tuple[str, str]
    references: tuple[Reference, Reference]
    class_maps: tuple[ClassMap, ClassMap]
    legend: Legend
    grid: Grid
    windows: list[Window]  # where both may have data
    pixel_metres: float  # the shorter side of the grid's pixels
    coarser_metres: float  # the longer side of the coarser layer's pixels
    notes: list[str]  # sentences for the log and the report

    def readers(self, windows: Sequence[Window]) -> Iterator[Callable[[], tuple[np.ndarray, np.ndarray]]]:
        """A function for each window, which reads both layers as places in the legend, counted from 1."""
        before, after = (self.references[side].labels_in(windows, self.class_maps[side]) for side in (0, 1))
        for task in zip(windows, before, after, strict=True):
            yield partial(self._read, *task)

    def _read(self, window: Window, before: WindowLabels, after: WindowLabels) -> tuple[np.ndarray, np.ndarray]:
        return read_indices(window, before, list(self.legend)), read_indices(window, after, list(self.legend))


def compare(
    before: Layer, after: Layer, fields: tuple[str, str], table: ClassMap | None, progress: Progress
) -> Comparison:
    """Lays two layers on the grid of the finer raster among them, and pairs their classes."""
    rasters = [layer for layer in (after, before) if isinstance(layer, Raster)]
    require_crs(before)
    require_crs(after)
    target = min(rasters, key=lambda raster: _pixel_metres(raster.grid)) if rasters else _blank_under(before, after)
    first = _open(before, target, fields[0], "BEFORE_FIELD", progress.part(0, 0.25))
    second = _open(after, target, fields[1], "AFTER_FIELD", progress.part(0.25, 0.5))
    shared = first.area.intersection(second.area)
    if shared is None:
        raise nothing_shared(before.name, after.name)

    codes = first.codes(progress.part(0.5, 0.75)), second.codes(progress.part(0.75, 1))
    class_maps = for_comparing(*codes, table)
    notes = [*first.notes, *second.notes]
    classes: set[int] = set()
    for layer, own_codes, class_map in zip((before, after), codes, class_maps, strict=True):
        classes |= class_map.classes_of(own_codes.values)
        warn_of_unmatched(class_map.codes_giving(UNMATCHED, own_codes.values), progress, layer.name)
        notes.append(pairing_sentence(own_codes, class_map))
    if len(classes) >= PAIR_FACTOR:
        raise too_many_values(tr("{before} with {after}", before=before.name, after=after.name), PAIR_FACTOR - 1)

    windows = split(shared, *(window_shape_for(target) if rasters else SQUARE_WINDOW))
    return Comparison(
        names=(before.name, after.name),
        references=(first, second),
        class_maps=class_maps,
        legend=complete(classes, class_maps[1].legend, class_maps[0].legend),
        grid=target.grid,
        windows=[window for window in windows if target.may_have_data(window)],
        pixel_metres=min(_pixel_metres(target.grid)),
        coarser_metres=max(max(_pixel_metres(raster.grid)) for raster in [target, *rasters]),
        notes=notes,
    )


def nothing_shared(before: str, after: str) -> LandsightError:
    """The error for two layers that have no ground to compare."""
    return LandsightError(
        tr(
            "{before} and {after} have no ground where both have a class. Check that they show the same place, their "
            "CRS, and any CLASS_MAP.",
            before=before,
            after=after,
        )
    )


def _open(layer: Layer, target: Raster, field: str, parameter: str, progress: Progress) -> Reference:
    if isinstance(layer, Features):
        field = find_code_field(layer, field, parameter)
    return open_reference(layer, target, field, progress)


def _pixel_metres(grid: Grid) -> tuple[float, float]:
    return pixel_size(grid) or (math.nan, math.nan)


def _blank_under(before: Layer, after: Layer) -> Raster:
    """A raster without a file, whose grid covers AFTER's polygons in their own CRS."""
    if isinstance(after, Raster) or after.bounds is None:
        raise nothing_shared(before.name, after.name)
    left, bottom, right, top = after.bounds
    if right <= left or top <= bottom:
        raise nothing_shared(before.name, after.name)
    height, width = _pixel_metres(Grid(1, 1, (left, right - left, 0, top, 0, bottom - top), after.crs))
    rows, columns = math.ceil(height / POLYGON_PIXEL), math.ceil(width / POLYGON_PIXEL)
    if rows * columns > _MAX_POLYGON_PIXELS:
        raise LandsightError(
            tr(
                "{after} spans {width:,.0f} by {height:,.0f} km, and the limit for two layers of polygons is "
                "{limit:,.0f} km². Compare it in parts.",
                after=after.name,
                width=width / 1000,
                height=height / 1000,
                limit=_MAX_POLYGON_PIXELS * POLYGON_PIXEL**2 / 1000000.0,
            )
        )
    across, down = (right - left) / width * POLYGON_PIXEL, (top - bottom) / height * POLYGON_PIXEL
    grid = Grid(rows, columns, (left, across, 0, top, 0, -down), after.crs)
    return Raster(
        path="", name=after.name, grid=grid, bands=(), block=SQUARE_WINDOW, legend={}, is_ours=False, is_virtual=False
    )
