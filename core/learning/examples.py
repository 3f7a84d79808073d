"""Draws the labelled pixels to learn from, each with the polygon that it belongs to.

Only the windows that hold labels are looked at, and of a very large reference only a fair share of those.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..accuracy.labelled_points import LabelledPoints
from ..arithmetic import divide_up, ranges
from ..geo.grid import Grid, Window, split
from ..geo.scanline import Outlines
from ..labels.classmap import CONFLICT, LOWEST_CLASS, NO_DATA, ClassMap
from ..labels.polygon_reference import PolygonReference
from ..labels.reference import Reference, in_part
from ..labels.window_labels import classes_of
from ..progress import Progress
from .labelled import MOST_DRAWN_POLYGONS

Labels = Reference | LabelledPoints

SIDE = 256  # of the windows in which labels are read, in pixels
# Reading stops at this many pixels. A window counts as the box round its labels, and some more for its halo.
# That is enough for 1,000 small polygons, or for 60 windows that are labelled throughout.
_PIXEL_BUDGET = 4_200_000
_HALO_COST = 4000
_WINDOWS_OF_A_POLYGON = 16
# Pixels of one polygon are much alike, so more of them would only take longer.
_EXAMPLES = 9000
_MOST_OF_A_POLYGON = 300
# A larger patch of a raster is part of a land-cover map. It is cut into squares, which can be left out in turn.
_PATCH_SIDE = 64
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


def draw_examples(labels: Labels, grid: Grid, class_map: ClassMap, part: str, seed: int, progress: Progress) -> Drawn:
    """Reads labels on their grid, within a part of the checkerboard, and draws pixels from each polygon."""
    windows = _windows_by_need(labels, grid, class_map, np.random.default_rng(seed), progress)
    pieces = [np.empty((4, 0), np.int64)]
    masks = []
    conflicts = cost = 0
    is_complete = True
    for window in windows:
        progress.check()
        if cost > _PIXEL_BUDGET:
            is_complete = False
            break
        classes, polygons = _read_window(labels, window, class_map, part)
        conflicts += int(np.count_nonzero(classes == CONFLICT))
        is_inside = _well_inside(window, grid, part)
        is_labelled = (classes >= LOWEST_CLASS) & is_inside
        rows, columns = np.nonzero(is_labelled)
        if len(rows):
            cost += int(np.ptp(rows) * np.ptp(columns)) + _HALO_COST
            # An intricate outline would be coarsened, and reach into the squares for scoring. Whole squares do not.
            masks.append((grid.cut(window), is_labelled if part == "all" else is_inside))
            places = [rows + window.top, columns + window.left]
            pieces.append(np.stack([*places, classes[is_labelled], polygons[is_labelled]]))
    examples = _thinned(np.concatenate(pieces, axis=1), np.random.default_rng(seed))
    return Drawn(examples, masks, conflicts, is_complete)


def _well_inside(window: Window, grid: Grid, part: str) -> np.ndarray:
    """The pixels of a part of the checkerboard that touch no other part. Learnt ground has a margin of one pixel."""
    is_inside = np.ones(window.shape, bool)
    if part != "all":
        rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
        for down, across in product((-1, 1), repeat=2):
            neighbours = np.clip(columns + across, 0, grid.width - 1), np.clip(rows + down, 0, grid.height - 1)
            is_inside &= in_part(*neighbours, grid, part)
    return is_inside


def _thinned(pixels: np.ndarray, generator: np.random.Generator) -> Examples:
    """Draws from (4, pixels) rows, columns, classes and polygons, so that no polygon gives more than its share."""
    rows, columns, classes, polygons = pixels[:, np.argsort((pixels[0] << 32) + pixels[1])]
    _, class_index = np.unique(classes, return_inverse=True)
    # Polygons go by their first pixel, so that neither the order of a layer nor its class numbers change the draw.
    keys = polygons * (class_index.max(initial=0) + 1) + class_index
    _, first_pixels, key_index = np.unique(keys, return_index=True, return_inverse=True)
    keys = first_pixels[key_index]
    order = np.argsort(keys, kind="stable")
    _, starts, areas = np.unique(keys[order], return_index=True, return_counts=True)
    # The classes share the examples evenly, and their polygons by the roots of their areas.
    class_of_polygon = class_index[order[starts]]
    roots = np.sqrt(areas)
    shares = roots / np.bincount(class_of_polygon, roots)[class_of_polygon] / (class_index.max(initial=0) + 1)
    wanted = np.minimum(_EXAMPLES * shares, np.minimum(areas, _MOST_OF_A_POLYGON))
    if len(areas) <= MOST_DRAWN_POLYGONS:
        wanted = np.ceil(wanted)
    counts = (wanted + generator.random(len(wanted))).astype(int)  # Of a map's many specks, only some get a pixel.
    polygon = np.repeat(np.arange(len(areas)), counts)
    # Each polygon's pixels are cut into equal stretches, and one is drawn from each.
    offsets = (
        (ranges(np.zeros_like(counts), counts) + generator.random(len(polygon))) * areas[polygon] / counts[polygon]
    )
    kept = order[starts[polygon] + offsets.astype(int)]
    return Examples(rows[kept], columns[kept], classes[kept], polygon, (areas / wanted)[polygon])


def _windows_by_need(
    labels: Labels, grid: Grid, class_map: ClassMap, generator: np.random.Generator, progress: Progress
) -> list[Window]:
    """The windows that may hold labels. The classes take turns, and each polygon comes once before any comes twice."""
    if isinstance(labels, LabelledPoints):
        cells = _cells_of_points(labels, class_map)
    elif isinstance(labels, PolygonReference):
        cells = _cells_of_polygons(labels, class_map, generator)
    else:
        cells = _cells_of_raster(labels, class_map, progress)
    found = [cell for cell in cells if cell.value >= LOWEST_CLASS]
    shuffled = sorted((found[index] for index in generator.permutation(len(found))), key=lambda cell: cell.visit)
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
    reference: PolygonReference, class_map: ClassMap, generator: np.random.Generator
) -> Iterator[_Cell]:
    grid = reference.grid
    outlines = reference.outlines.near(grid.whole)
    last_pixel = [grid.width - 1, grid.height - 1] * 2
    boxes = (np.clip(outlines.boxes, 0, last_pixel) // SIDE).astype(int).tolist()
    values = _classes_of_rings(reference, outlines, class_map).tolist()
    for ring, (left, top, right, bottom) in enumerate(boxes):
        across = right - left + 1
        count = across * (bottom - top + 1)
        places = [(top + index // across, left + index % across) for index in _some_of(count, generator)]
        if count > _WINDOWS_OF_A_POLYGON:
            # A long, thin polygon leaves most of its box empty, but it is sure to be where its corners are.
            corners = outlines.starts[ring] + np.array(_some_of(int(outlines.lengths[ring]), generator))
            places += [(int(outlines.rows[at] // SIDE), int(outlines.columns[at] // SIDE)) for at in corners]
        for visit, (row, column) in enumerate(places):
            yield _Cell(values[ring], row, column, visit)


def _some_of(count: int, generator: np.random.Generator) -> list[int]:
    """All the numbers below `count`, or a draw of them if they are more than a polygon's share of windows."""
    if count <= _WINDOWS_OF_A_POLYGON:
        return list(range(count))
    return list(generator.choice(count, _WINDOWS_OF_A_POLYGON, replace=False).tolist())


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


def _read_window(labels: Labels, window: Window, class_map: ClassMap, part: str) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel of a window: its class or the reason for none, and a number for its polygon.

    Polygons that a checkerboard cuts up are numbered by their pieces, like a raster's patches.
    """
    if isinstance(labels, LabelledPoints):
        return _read_points(labels, window, class_map)
    [window_labels] = labels.labels_in([window], class_map)
    classes = classes_of(window_labels)
    if isinstance(labels, PolygonReference) and part == "all":
        return _with_rings(labels, window, classes, class_map)
    first_number = 2 * SIDE * (window.top * divide_up(labels.grid.width, SIDE) + window.left)
    return classes, _patches(np.where(_well_inside(window, labels.grid, part), classes, NO_DATA), first_number)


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


def _patches(classes: np.ndarray, first_number: int) -> np.ndarray:
    """Numbers the connected patches of each class in a window. The numbers stay below `first_number` + 2 SIDE²."""
    from scipy import ndimage

    rows, columns = np.indices(classes.shape) // _PATCH_SIDE
    squares = SIDE**2 + rows * SIDE + columns
    numbers = np.zeros(classes.shape, np.int64)
    for value in np.unique(classes[classes >= LOWEST_CLASS]):
        is_own = classes == value
        patches, _ = ndimage.label(is_own, structure=np.ones((3, 3)))
        is_large = np.bincount(patches.ravel()) > _PATCH_SIDE**2
        numbers[is_own] = np.where(is_large[patches], squares, patches)[is_own]
    return numbers + first_number
