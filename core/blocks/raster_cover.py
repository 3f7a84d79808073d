"""Counts the pixels of each class in each block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from ..accuracy.runs import Runs
from ..arithmetic import cross_table, portions, ratio
from ..geo.features import Features
from ..geo.grid import WINDOW_PIXELS, Grid, Window
from ..geo.ground import PixelAreas, pixel_areas
from ..geo.scanline import Outlines, Spans
from ..labels.classmap import LOWEST_CLASS, ClassMap, Code
from ..labels.matching import as_given
from ..labels.raster_reference import align_raster
from ..labels.window_labels import WindowLabels
from ..progress import Progress
from ..rasters.raster import Raster
from ..runtime.engine import run_tasks
from .cover import Amounts, MeasuredCover, block_polygons

# Pixels are counted in portions, since overlapping blocks can hold many times a window's pixels.
_PIXELS_AT_ONCE = 2 * WINDOW_PIXELS


@dataclass(frozen=True)
class _PlacedBlocks:
    """The blocks in the pixel coordinates of the cover."""

    outlines: Outlines
    areas: np.ndarray  # in pixels
    on_raster: np.ndarray  # the share of each block that lies within the raster
    locations: np.ndarray  # (blocks, 2): a column and a row; NaN for a block without a geometry


class _WindowCounts(NamedTuple):
    blocks: np.ndarray  # the indices of the blocks that reach the window
    classes: list[int]  # or reasons for having none
    pixels: np.ndarray  # (blocks, classes)
    amounts: np.ndarray  # the same, but in square metres where the pixels differ in area
    codes: set[Code]  # those met in the window


def measure_raster_cover(blocks: Features, cover: Raster, table: ClassMap | None, progress: Progress) -> MeasuredCover:
    """Gives each block the pixels whose centres it holds or, if it holds none, the pixel that it lies in."""
    aligned = align_raster(cover, cover)
    # What a table makes of a code can depend on all the others. Without one, numbers stand for themselves.
    codes_known = aligned.codes(progress.part(0, 0.05), sample_only=table is None)
    class_map = as_given(codes_known, table)
    placed = _place_blocks(blocks, cover.grid, progress.part(0.05, 0.3))
    block_count = len(placed.areas)
    amounts = Amounts(block_count)
    pixels_held = np.zeros(block_count, np.int64)  # with or without a class
    pixels_with_class = np.zeros(block_count, np.int64)
    codes_met: set[Code] = set()
    areas = pixel_areas(cover.grid)
    count_window = partial(_count_window, varying_areas=areas if areas and areas.constant is None else None)

    def count_pixels(outlines: Outlines, progress: Progress) -> None:
        windows = outlines.reached(cover.windows())
        tasks = zip(windows, aligned.labels_in(windows, class_map), outlines.by_window(windows), strict=True)
        for _, counts in run_tasks(count_window, tasks, progress, count=len(windows)):
            amounts.add(counts.blocks, counts.classes, counts.amounts)
            pixels_held[counts.blocks] += counts.pixels.sum(axis=1)
            pixels_with_class[counts.blocks] += counts.pixels @ (np.array(counts.classes) >= LOWEST_CLASS)
            codes_met.update(counts.codes)

    count_pixels(placed.outlines, progress.part(0.3, 0.95))
    tiny = np.flatnonzero((pixels_held == 0) & (placed.areas > 0) & np.isfinite(placed.locations).all(axis=1))
    count_pixels(_pixels_under(tiny, placed, cover.grid), progress.part(0.95, 1))

    square_metres_per_amount = (areas.constant or 1.0) if areas else np.nan
    covered = sum(amounts.by_class.values(), np.zeros(block_count)) * square_metres_per_amount
    # A tiny block was given a whole pixel, but covers no more than its own area.
    covered[tiny] *= np.minimum(placed.areas[tiny], 1)
    return MeasuredCover(
        amounts=amounts,
        covered=covered,
        coverage=np.nan_to_num(ratio(pixels_with_class, pixels_held) * placed.on_raster),
        pixels=pixels_with_class,
        class_map=as_given(aligned.with_values(codes_met | codes_known.values), table),
        codes=aligned.with_values(codes_met),
    )


def _place_blocks(blocks: Features, grid: Grid, progress: Progress) -> _PlacedBlocks:
    pixel_area = abs(np.linalg.det(_pixel_sides(grid)))
    # Each list starts with an empty part, so that a layer without features can be joined too.
    outlines = [Outlines.of(np.empty(0, object), grid)]
    areas = [np.empty(0)]
    on_raster = [np.empty(0)]
    locations = [np.empty((0, 2))]
    count = 0
    for polygons in block_polygons(blocks, grid.crs, progress):
        outlines.append(Outlines.of(polygons, grid, count))
        areas.append(shapely.area(polygons) / pixel_area)
        boxes = shapely.bounds(polygons)
        on_raster.append(_shares_on_raster(polygons, boxes, grid))
        locations.append(_locations(polygons, boxes, areas[-1], grid))
        count += len(polygons)
    return _PlacedBlocks(
        outlines=Outlines.joined(outlines),
        areas=np.concatenate(areas),
        on_raster=np.concatenate(on_raster),
        locations=np.concatenate(locations),
    )


def _shares_on_raster(polygons: np.ndarray, boxes: np.ndarray, grid: Grid) -> np.ndarray:
    """The share of each block's area that lies within the raster's outline."""
    corners = grid.to_world(np.array([0, grid.width, grid.width, 0]), np.array([0, 0, grid.height, grid.height]))
    outline = shapely.Polygon(np.column_stack(corners))
    shares = np.ones(len(polygons))
    columns, rows = grid.to_pixels(boxes[:, [0, 0, 2, 2]], boxes[:, [1, 3, 1, 3]])
    sticks_out = ((columns < 0) | (columns > grid.width) | (rows < 0) | (rows > grid.height)).any(axis=1)
    inside = shapely.intersection(polygons[sticks_out], outline)
    shares[sticks_out] = ratio(shapely.area(inside), shapely.area(polygons[sticks_out]))
    return shares


def _pixel_sides(grid: Grid) -> np.ndarray:
    """A 2 by 2 matrix whose columns are the two sides of a pixel, as vectors in map units."""
    return np.reshape(grid.transform, (2, 3))[:, 1:]


def _locations(polygons: np.ndarray, boxes: np.ndarray, areas_in_pixels: np.ndarray, grid: Grid) -> np.ndarray:
    """A column and a row for each block: inside it, if it is thin enough that it may miss every pixel centre."""
    points = (boxes[:, :2] + boxes[:, 2:]) / 2
    # With far more area than outline, in pixels, a block is sure to hold a centre, and the costly point is spared.
    shorter_side = np.abs(_pixel_sides(grid)).sum(axis=0).min()
    is_thin = areas_in_pixels < 2 * shapely.length(polygons) / shorter_side
    points[is_thin] = shapely.get_coordinates(shapely.point_on_surface(polygons[is_thin]))
    return np.column_stack(grid.to_pixels(*points.T))


def _pixels_under(chosen: np.ndarray, placed: _PlacedBlocks, grid: Grid) -> Outlines:
    """For the blocks with the `chosen` indices, the outline of the pixel that each lies in."""
    columns, rows = np.floor(placed.locations[chosen]).T
    squares = np.full(len(placed.areas), None, object)
    squares[chosen] = shapely.box(columns, rows, columns + 1, rows + 1)
    already_in_pixels = Grid(height=grid.height, width=grid.width, transform=(0, 1, 0, 0, 0, 1))
    return Outlines.of(squares, already_in_pixels)


def _count_window(task: tuple[Window, WindowLabels, Outlines], varying_areas: PixelAreas | None) -> _WindowCounts:
    """Reads one window of the cover, and counts its pixels by block and class."""
    window, labels, outlines = task
    # The blocks are renumbered from 0, so that the table has rows only for those in this window.
    blocks, renumbered = np.unique(outlines.owners, return_inverse=True)
    spans = outlines.owned_by(renumbered).spans(window)
    runs = Runs.of(window, [labels])
    [cover] = runs.layers
    shape = len(blocks), len(cover.table)
    pixels = np.zeros(shape, np.int64)
    amounts = np.zeros(shape) if varying_areas else pixels
    for portion in _portions(spans):
        parts, run_of_part = portion.cut_at(runs.starts, runs.lengths)
        classes = cover.index.take(run_of_part)
        lengths = parts.ends - parts.starts
        pixels += cross_table(parts.owners, classes, shape, lengths).astype(np.int64)
        if varying_areas:
            amounts += cross_table(parts.owners, classes, shape, varying_areas.of_runs(window, parts.starts, lengths))
    return _WindowCounts(blocks=blocks, classes=cover.table.tolist(), pixels=pixels, amounts=amounts, codes=cover.codes)


def _portions(spans: Spans) -> Iterator[Spans]:
    """Yields the spans about `_PIXELS_AT_ONCE` pixels at a time."""
    for part in portions(spans.ends - spans.starts, _PIXELS_AT_ONCE):
        yield Spans(owners=spans.owners[part], starts=spans.starts[part], ends=spans.ends[part])
