"""One pass over maps and a reference, which counts, samples, outlines and pictures them all at once.

`tally.py` does the work on each window. This module hands out the windows and adds up their tallies.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arithmetic import divide_up
from ..geo.grid import Grid, Window, window_shape
from ..geo.ground import pixel_areas
from ..labels.classmap import MAX_CODES, NO_DATA, ClassMap, Code
from ..labels.raster_reference import RasterReference
from ..labels.reference import Reference
from ..labels.window_labels import WindowLabels, too_many_values
from ..language import tr
from ..legend import MAX_CLASSES
from ..progress import SILENT, Progress
from ..runtime.engine import Workers, run_tasks
from .ground import Ground
from .sampling import Reservoir
from .tally import Pair, Tally, WindowCounter, empty_extent, widen_extent

# The most pixels on the longer side of a map's picture in the report.
THUMBNAIL_SIDE = 520
# A tally is many short numpy calls, between which threads wait for Python's lock. Larger tasks make fewer of them.
_WINDOWS_IN_A_TASK = 2


@dataclass(frozen=True)
class Request:
    """What a census should collect besides its counts."""

    points: int = 0  # pixels to draw, from each class of the first map if `stratified`
    stratified: bool = False
    seed: int = 0
    # (pixels, 2) rows and columns whose classes are wanted.
    lookups: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))
    # Called for each window with its pixels as AGREE, DISAGREE or NOT_SCORED.
    on_disagreement: Callable[[Window, np.ndarray], None] | None = None
    ground: Ground | None = None  # None if all of it may be scored
    class_maps: Sequence[ClassMap] = ()  # for each map and then the reference; without any, codes are classes


@dataclass
class Census:
    """What one pass found.

    Layers are the maps and then the reference, if there is one. Where any map has no data, nothing is scored.
    Without a reference, the ground takes its place, or else the last map does in the pairs.
    """

    grid: Grid
    pixels: list[Counter[Pair]]  # for each map
    square_metres: list[Counter[Pair]] | None  # for each map; None without a CRS
    codes: list[set[Code]]  # for each layer
    # For each layer and class, (2, rows): its first column and the one after its last, on the scored pixels.
    extents: list[dict[int, np.ndarray]]
    samples: dict[int, Reservoir]  # by stratum; each drawn pixel's row, column and class in each layer
    looked_up: np.ndarray  # (lookups, layers)
    thumbnail: np.ndarray  # (rows, columns, layers)

    @property
    def sizes(self) -> list[Counter[Pair]]:
        """For each map, the size of each pair: in square metres, or in pixels if there is no CRS."""
        return self.square_metres or self.pixels


def take_census(
    maps: Sequence[RasterReference],
    reference: Reference | None,
    request: Request,
    progress: Progress = SILENT,
    workers: Workers | None = None,
) -> Census:
    """Reads every layer once, on the grid of the first map, and counts each map's classes against the reference's."""
    grid = maps[0].grid
    height, width = window_shape(maps[0].raster.block, grid.width)
    windows = maps[0].raster.windows_with_data(shape=(_WINDOWS_IN_A_TASK * height, width))
    sources = [*maps, reference] if reference else maps
    class_maps = request.class_maps or [ClassMap() for _ in sources]
    layers: list[Iterator[WindowLabels]] = [
        source.labels_in(windows, class_map) for source, class_map in zip(sources, class_maps, strict=False)
    ]
    if request.ground:
        layers.append(request.ground.labels_in(windows))

    counter = WindowCounter(
        map_count=len(maps),
        areas=pixel_areas(grid),
        thumbnail_step=divide_up(max(grid.height, grid.width), THUMBNAIL_SIDE),
        points=request.points,
        stratified=request.stratified,
        seed=request.seed,
        draw_height=height,
        with_disagreement=request.on_disagreement is not None,
        has_reference=reference is not None,
    )
    census = _empty_census(
        grid, counter, layer_count=min(len(layers), len(maps) + 1), lookup_count=len(request.lookups)
    )

    # Each pixel to look up, as a box of left, top, right and bottom.
    lookup_boxes = np.tile(request.lookups[:, ::-1], 2) + (0, 0, 1, 1)
    tasks = (
        (window, labels, request.lookups[window.meets(lookup_boxes)])
        for window, *labels in zip(windows, *layers, strict=True)
    )
    for (window, _, _), tally in run_tasks(counter, tasks, progress, workers, count=len(windows)):
        _add_counts(census, tally)
        _add_extents(census, window, tally)
        _add_draws(census, tally, request.points)
        _add_thumbnail(census, window, tally, counter.thumbnail_step)
        census.looked_up[window.meets(lookup_boxes)] = tally.looked_up
        if request.on_disagreement and tally.disagreement is not None:
            request.on_disagreement(window, tally.disagreement)
        _require_few_values(census, maps, class_maps[-1] if reference else None)
    return census


def _empty_census(grid: Grid, counter: WindowCounter, layer_count: int, lookup_count: int) -> Census:
    step = counter.thumbnail_step
    thumbnail_shape = divide_up(grid.height, step), divide_up(grid.width, step), layer_count
    return Census(
        grid=grid,
        pixels=[Counter() for _ in range(counter.map_count)],
        square_metres=[Counter() for _ in range(counter.map_count)] if counter.areas else None,
        codes=[set() for _ in range(layer_count)],
        extents=[{} for _ in range(layer_count)],
        samples={},
        looked_up=np.full((lookup_count, layer_count), NO_DATA, np.int32),
        thumbnail=np.full(thumbnail_shape, NO_DATA, np.int32),
    )


def _add_counts(census: Census, tally: Tally) -> None:
    for found, codes in zip(census.codes, tally.codes, strict=True):
        found |= codes
    for map_index, pairs in enumerate(tally.pairs):
        for pair, pixels, square_metres in pairs:
            census.pixels[map_index][pair] += pixels
            if census.square_metres:
                census.square_metres[map_index][pair] += square_metres  # type: ignore[assignment]


def _add_extents(census: Census, window: Window, tally: Tally) -> None:
    # A tally has no extents if there is no reference.
    for in_grid, in_window in zip(census.extents, tally.extents, strict=False):
        for value, extent in in_window.items():
            if value not in in_grid:
                in_grid[value] = empty_extent(census.grid.height)
            widen_extent(in_grid[value][:, window.top : window.bottom], extent)


def _add_draws(census: Census, tally: Tally, points: int) -> None:
    for stratum, (keys, rows) in tally.draws:
        if stratum not in census.samples:
            census.samples[stratum] = Reservoir(size=points, keys=keys[:0], rows=rows[:0])
        census.samples[stratum].add(keys, rows)


def _add_thumbnail(census: Census, window: Window, tally: Tally, step: int) -> None:
    top, left = divide_up(window.top, step), divide_up(window.left, step)
    height, width = tally.thumbnail.shape[:2]
    census.thumbnail[top : top + height, left : left + width] = tally.thumbnail


def _require_few_values(census: Census, maps: Sequence[RasterReference], class_map: ClassMap | None) -> None:
    """Stops as soon as a layer shows too many values to be classes, as a raster of heights would."""
    for layer, codes in zip(maps, census.codes, strict=False):
        if len(codes) > MAX_CLASSES:
            raise too_many_values(layer.raster.name, MAX_CLASSES)
    reference_codes = census.codes[-1]
    too_many_classes = class_map is not None and len(class_map.classes_of(reference_codes)) > MAX_CLASSES
    if too_many_classes or len(reference_codes) > MAX_CODES:
        raise too_many_values(tr("The reference"), MAX_CLASSES)
