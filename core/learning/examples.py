"""Draws the labelled pixels to learn from, each with the polygon that it belongs to.

Only the windows that hold labels are looked at, and of a very large reference only a fair share of those.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..accuracy.labelled_points import LabelledPoints
from ..arithmetic import ranges
from ..geo.grid import Grid, Window, split
from ..geo.scanline import Outlines
from ..labels.classmap import CONFLICT, LOWEST_CLASS, NO_DATA, ClassMap
from ..labels.polygon_reference import PolygonReference
from ..labels.reference import Reference, in_part
from ..labels.window_labels import classes_of
from ..progress import Progress

Labels = Reference | LabelledPoints

SIDE = 256  # of the windows in which labels are read, in pixels
# Reading stops at this many pixels. A window counts as the box round its labels, and some more for its halo.
# That is enough for 1,000 small polygons, or for 60 windows that are labelled throughout.
_PIXEL_BUDGET = 4_200_000
_HALO_COST = 4000
_WINDOWS_OF_A_POLYGON = 16
# Pixels of one polygon are much alike, so more of them would only take longer.
_EXAMPLES = 8000
_MOST_OF_A_POLYGON = 300
_FEWEST_OF_A_POLYGON = 3
_SCAN_SIDE = 4 * SIDE  # of the windows in which a raster is searched for labels


@dataclass(frozen=True)
class Examples:
    """Labelled pixels of a grid. Each array has a value for each pixel."""

    rows: np.ndarray
    columns: np.ndarray
    classes: np.ndarray
    polygons: np.ndarray  # a number for the polygon, point or patch of a raster that the pixel lies in
    areas: np.ndarray  # how many labelled pixels it stands for

    def only(self, kept: np.ndarray) -> Examples:
        """The examples that a mask or a list of positions selects."""
        return Examples(self.rows[kept], self.columns[kept], self.classes[kept], self.polygons[kept], self.areas[kept])


@dataclass(frozen=True)
class Drawn:
    """The examples, and what there is to say about the labels that they come from."""

    examples: Examples
    masks: list[tuple[Grid, np.ndarray]]  # each window that was read, with its labelled pixels
    conflicts: int  # pixels that polygons of different classes claim
    is_complete: bool  # false if the labels were too many to read them all


def draw_examples(
    labels: Labels, grid: Grid, class_map: ClassMap, part: str, random: np.random.Generator, progress: Progress
) -> Drawn:
    """Reads labels on their grid, within a part of the checkerboard, and draws pixels from each polygon."""
    windows = _windows_by_need(labels, grid, class_map, random, progress)
    pieces = [np.empty((4, 0), np.int64)]
    masks = []
    conflicts = cost = 0
    is_complete = True
    for window in windows:
        progress.check()
        if cost > _PIXEL_BUDGET:
            is_complete = False
            break
        classes, polygons = _read_window(labels, window, class_map)
        conflicts += int(np.count_nonzero(classes == CONFLICT))
        all_rows, all_columns = np.ogrid[window.top : window.bottom, window.left : window.right]
        is_labelled = (classes >= LOWEST_CLASS) & in_part(all_columns, all_rows, grid, part)
        rows, columns = np.nonzero(is_labelled)
        if len(rows):
            cost += int(np.ptp(rows) * np.ptp(columns)) + _HALO_COST
            masks.append((grid.cut(window), is_labelled))
            places = [rows + window.top, columns + window.left]
            pieces.append(np.stack([*places, classes[is_labelled], polygons[is_labelled]]))
    examples = _thinned(np.concatenate(pieces, axis=1), random)
    return Drawn(examples, masks, conflicts, is_complete)


def _thinned(pixels: np.ndarray, random: np.random.Generator) -> Examples:
    """Draws from (4, pixels) rows, columns, classes and polygons, so that no polygon gives more than its share."""
    rows, columns, classes, polygons = pixels
    _, class_index = np.unique(classes, return_inverse=True)
    keys = polygons * (class_index.max(initial=0) + 1) + class_index
    order = np.argsort(keys, kind="stable")
    _, starts, areas = np.unique(keys[order], return_index=True, return_counts=True)
    share = np.clip(_EXAMPLES // max(len(areas), 1), _FEWEST_OF_A_POLYGON, _MOST_OF_A_POLYGON)
    counts = np.minimum(areas, share)
    polygon = np.repeat(np.arange(len(areas)), counts)
    # Each polygon's pixels are cut into equal stretches, and one is drawn from each.
    steps = (areas / counts)[polygon]
    offsets = (ranges(np.zeros_like(counts), counts) + random.random(len(polygon))) * steps
    kept = order[starts[polygon] + offsets.astype(int)]
    return Examples(rows[kept], columns[kept], classes[kept], polygon, steps)


def _windows_by_need(
    labels: Labels, grid: Grid, class_map: ClassMap, random: np.random.Generator, progress: Progress
) -> list[Window]:
    """The windows that may hold labels. The classes take turns, and each polygon comes once before any comes twice."""
    if isinstance(labels, LabelledPoints):
        cells = _cells_of_points(labels, class_map)
    elif isinstance(labels, PolygonReference):
        cells = _cells_of_polygons(labels, class_map, random)
    else:
        cells = _cells_of_raster(labels, class_map, progress)
    found = [cell for cell in cells if cell.value >= LOWEST_CLASS]
    shuffled = sorted((found[index] for index in random.permutation(len(found))), key=lambda cell: cell.visit)
    turns: Counter[int] = Counter()
    first_turn: dict[tuple[int, int], int] = {}
    for cell in shuffled:
        turns[cell.value] += 1
        place = (cell.row, cell.column)
        first_turn[place] = min(first_turn.get(place, turns[cell.value]), turns[cell.value])
    in_order = sorted(first_turn, key=first_turn.__getitem__)
    windows = (Window(row * SIDE, column * SIDE, SIDE, SIDE).intersection(grid.whole) for row, column in in_order)
    return [window for window in windows if window]


@dataclass(frozen=True)
class _Cell:
    """A window, counted in steps of SIDE, that may hold a label of a class."""

    value: int
    row: int
    column: int
    visit: int = 0  # how many windows of the same polygon come before it


def _cells_of_points(points: LabelledPoints, class_map: ClassMap) -> Iterator[_Cell]:
    for index in np.flatnonzero(points.on_grid):
        row, column = (points.pixels[index] // SIDE).tolist()
        yield _Cell(class_map.class_of(points.labels[index]), row, column)


def _cells_of_polygons(
    reference: PolygonReference, class_map: ClassMap, random: np.random.Generator
) -> Iterator[_Cell]:
    grid = reference.grid
    outlines = reference.outlines.near(grid.whole)
    last_pixel = [grid.width - 1, grid.height - 1] * 2
    boxes = (np.clip(outlines.boxes, 0, last_pixel) // SIDE).astype(int).tolist()
    values = _classes_of_rings(reference, outlines, class_map).tolist()
    for ring, (left, top, right, bottom) in enumerate(boxes):
        across = right - left + 1
        count = across * (bottom - top + 1)
        places = [(top + index // across, left + index % across) for index in _some_of(count, random)]
        if count > _WINDOWS_OF_A_POLYGON:
            # A long, thin polygon leaves most of its box empty, but it is sure to be where its corners are.
            corners = outlines.starts[ring] + np.array(_some_of(int(outlines.lengths[ring]), random))
            places += [(int(outlines.rows[at] // SIDE), int(outlines.columns[at] // SIDE)) for at in corners]
        for visit, (row, column) in enumerate(places):
            yield _Cell(values[ring], row, column, visit)


def _some_of(count: int, random: np.random.Generator) -> list[int]:
    """All the numbers below `count`, or a draw of them if they are more than a polygon's share of windows."""
    if count <= _WINDOWS_OF_A_POLYGON:
        return list(range(count))
    return list(random.choice(count, _WINDOWS_OF_A_POLYGON, replace=False).tolist())


def _classes_of_rings(reference: PolygonReference, outlines: Outlines, class_map: ClassMap) -> np.ndarray:
    class_of_code = np.array([class_map.class_of(code) for code in reference.code_list])
    return np.asarray(class_of_code[reference.code_index[outlines.owners]])


def _cells_of_raster(reference: Reference, class_map: ClassMap, progress: Progress) -> Iterator[_Cell]:
    windows = split(reference.area, _SCAN_SIDE, _SCAN_SIDE)
    for number, (window, labels) in enumerate(zip(windows, reference.labels_in(windows, class_map), strict=True)):
        progress.report(number / len(windows))
        classes = classes_of(labels)
        for cell in split(window, SIDE, SIDE):
            values = classes[cell.within(window)].ravel()
            # Only the first value of each run needs sorting.
            for value in np.unique(values[np.append(True, values[1:] != values[:-1])]).tolist():
                yield _Cell(value, cell.top // SIDE, cell.left // SIDE)


def _read_window(labels: Labels, window: Window, class_map: ClassMap) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel of a window: its class or the reason for none, and a number for its polygon."""
    if isinstance(labels, LabelledPoints):
        return _read_points(labels, window, class_map)
    [window_labels] = labels.labels_in([window], class_map)
    classes = classes_of(window_labels)
    if isinstance(labels, PolygonReference):
        return _with_rings(labels, window, classes, class_map)
    return classes, _patches(classes, window, labels.grid)


def _read_points(points: LabelledPoints, window: Window, class_map: ClassMap) -> tuple[np.ndarray, np.ndarray]:
    classes = np.full(window.shape, NO_DATA, np.int32)
    numbers = np.zeros(window.shape, np.int64)
    places = points.pixels - (window.top, window.left)
    for index in np.flatnonzero(((places >= 0) & (places < window.shape)).all(1)):
        value = class_map.class_of(points.labels[index])
        place = tuple(places[index])
        if value >= LOWEST_CLASS:
            classes[place] = value if classes[place] in (NO_DATA, value) else CONFLICT
            numbers[place] = index
    return classes, numbers


def _with_rings(
    reference: PolygonReference, window: Window, classes: np.ndarray, class_map: ClassMap
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers pixels by the ring round them, so that each part of a multipolygon counts as a polygon."""
    outlines = reference.outlines
    rings = np.flatnonzero(window.meets(outlines.boxes))
    near = outlines.near(window)
    spans = near.owned_by(np.arange(len(rings))).spans(window)
    sizes = np.prod(near.boxes[:, 2:] - near.boxes[:, :2], axis=1)
    # The largest come first, so that a polygon inside another keeps its own number.
    order = np.argsort(-sizes[spans.owners], kind="stable")
    lengths = (spans.ends - spans.starts)[order]
    numbers = np.zeros(window.shape, np.int64)
    numbers.flat[ranges(spans.starts[order], lengths)] = np.repeat(rings[spans.owners[order]], lengths)

    # A polygon too small to hold the centre of a pixel labels the pixel that it lies on.
    values = _classes_of_rings(reference, near, class_map)
    is_outer = np.append(True, near.owners[1:] != near.owners[:-1])[: len(rings)]
    is_tiny = ((near.boxes[:, 2:] - near.boxes[:, :2]) < 2).all(1) & is_outer
    for index in np.setdiff1d(np.flatnonzero(is_tiny), spans.owners):
        column, row = np.floor(near.boxes[index].reshape(2, 2).mean(0)).astype(int) - (window.left, window.top)
        if 0 <= row < window.height and 0 <= column < window.width and classes[row, column] == NO_DATA:
            classes[row, column] = values[index]
            numbers[row, column] = rings[index]
    return classes, numbers


def _patches(classes: np.ndarray, window: Window, grid: Grid) -> np.ndarray:
    """Numbers the connected patches of each class in a window, differently from those of any other window."""
    from scipy import ndimage

    numbers = np.zeros(window.shape, np.int64)
    for value in np.unique(classes[classes >= LOWEST_CLASS]):
        patches, _ = ndimage.label(classes == value, structure=np.ones((3, 3)))
        numbers += patches
    return numbers + (window.top * grid.width + window.left) * SIDE
