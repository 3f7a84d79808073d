"""One pass over maps and a reference, which counts, samples, outlines and pictures them all at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arithmetic import cross_table
from ..geo.grid import Grid, Window
from ..geo.ground import PixelAreas, pixel_areas
from ..labels.classmap import LOWEST_CLASS, MAX_CODES, NO_DATA, ClassMap, Code
from ..labels.raster_reference import RasterReference
from ..labels.reference import Reference, labels_by_window
from ..labels.window_labels import WindowLabels, too_many_values
from ..legend import MAX_CLASSES
from ..progress import SILENT, Progress
from ..runtime.engine import Workers, run_tasks
from .runs import Runs
from .sampling import Reservoir, draw

THUMBNAIL_SIDE = 520
AGREE, DISAGREE, NOT_SCORED = 0, 1, 255
Pair = tuple[int, int]  # the class, or the reason for none, on a map and in the reference


@dataclass(frozen=True)
class Request:
    points: int = 0  # pixels to draw, from each class of the first map if `stratified`
    stratified: bool = False
    seed: int = 0
    lookups: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))  # rows and columns
    on_disagreement: Callable[[Window, np.ndarray], None] | None = None
    part: str = "all"


@dataclass
class Census:
    """Layers are the maps and then the reference, if there is one. A map counts only where all maps have data."""

    grid: Grid
    pixels: list[Counter[Pair]]  # for each map
    square_metres: list[Counter[Pair]] | None
    codes: list[set[Code]]  # for each layer
    # For each layer and class, (2, rows): its first column and the one after its last, on the scored pixels.
    extents: list[dict[int, np.ndarray]]
    samples: dict[int, Reservoir]  # by stratum; rows of row, column and each layer's class
    looked_up: np.ndarray  # (lookups, layers)
    thumbnail: np.ndarray  # (rows, columns, layers)


@dataclass
class _Tally:
    codes: list[set[Code]]
    looked_up: np.ndarray
    thumbnail: np.ndarray
    pairs: list[list[tuple[Pair, int, float]]] = field(default_factory=list)
    extents: list[dict[int, np.ndarray]] = field(default_factory=list)
    draws: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    disagreement: np.ndarray | None = None


@dataclass(frozen=True)
class _Counter:
    """The window function."""

    maps: int
    areas: PixelAreas | None
    step: int
    points: int
    stratified: bool
    seed: int
    disagreement: bool

    def __call__(self, task: tuple[Window, list[WindowLabels], np.ndarray]) -> _Tally:
        window, pieces, lookups = task
        runs = Runs.of(window, pieces)
        rows, columns = (np.arange(-start % self.step, size, self.step) for start, size in _axes(window))
        tally = _Tally(
            [layer.codes for layer in runs.layers],
            runs.classes_at((lookups - (window.top, window.left)) @ (window.width, 1)),
            runs.classes_at(rows[:, None] * window.width + columns),
        )
        known = [layer.table >= LOWEST_CLASS for layer in runs.layers]
        gaps = [
            ~table.take(layer.index) if not table.all() else False
            for table, layer in zip(known, runs.layers, strict=True)
        ]
        unmapped = np.logical_or.reduce(np.broadcast_arrays(*gaps[: self.maps], np.zeros(len(runs.starts), bool)))
        scored = np.flatnonzero(~(unmapped | gaps[-1]))
        tally.pairs = self._pairs(runs, unmapped)
        if len(pieces) > self.maps:
            tally.extents = _extents(runs, scored)
        if self.points:
            tally.draws = self._draws(runs, scored)
        if self.disagreement:
            verdicts = np.full(len(runs.starts), NOT_SCORED, np.uint8)
            verdicts[scored] = (runs.layers[0].classes != runs.layers[-1].classes)[scored]
            tally.disagreement = np.repeat(verdicts, runs.lengths).reshape(window.shape)
        return tally

    def _pairs(self, runs: Runs, unmapped: np.ndarray) -> list[list[tuple[Pair, int, float]]]:
        lengths, actual, results = runs.lengths.astype(float), runs.layers[-1], []
        weights = None
        if self.areas and self.areas.constant is None:
            rows, columns = np.divmod(runs.starts, runs.window.width)
            weights = lengths * self.areas.at(runs.window.left + columns + lengths / 2, runs.window.top + rows + 0.5)
        for layer in runs.layers[: self.maps]:
            table = [*layer.table.tolist(), NO_DATA]
            index = np.where(unmapped, len(table) - 1, layer.index) if self.maps > 1 else layer.index
            shape = len(table), len(actual.table)
            pixels = cross_table(index, actual.index, shape, lengths)
            unit = (self.areas and self.areas.constant) or 0.0
            areas = pixels * unit if weights is None else cross_table(index, actual.index, shape, weights)
            results.append(
                [((table[i], int(actual.table[j])), int(pixels[i, j]), areas[i, j]) for i, j in np.argwhere(pixels)]
            )
        return results

    def _draws(self, runs: Runs, scored: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        window, groups, draws = runs.window, {0: scored}, {}
        if self.stratified:
            index = runs.layers[0].index[scored]
            groups = {int(value): scored[index == i] for i, value in enumerate(runs.layers[0].table)}
        rng = np.random.default_rng([self.seed, window.top, window.left])
        for stratum, members in groups.items():
            if len(members):
                ends = np.cumsum(runs.lengths[members])
                ranks, keys = draw(rng, int(ends[-1]), self.points)
                run = np.searchsorted(ends, ranks, "right")
                positions = runs.starts[members[run]] + runs.lengths[members[run]] - (ends[run] - ranks)
                rows, columns = np.divmod(positions, window.width)
                draws[stratum] = (
                    keys,
                    np.column_stack([rows + window.top, columns + window.left, runs.classes_at(positions)]),
                )
        return draws


def _axes(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window.top, window.height), (window.left, window.width)


def _extents(runs: Runs, scored: np.ndarray) -> list[dict[int, np.ndarray]]:
    window, results = runs.window, []
    starts = runs.starts[scored]
    rows = np.repeat(
        np.arange(window.height), np.diff(np.searchsorted(starts, np.arange(window.height + 1) * window.width))
    )
    firsts = starts - rows * window.width + window.left
    ends = firsts + runs.lengths[scored]
    for layer in runs.layers:
        cells = layer.index[scored].astype(np.intp, copy=False) * window.height + rows
        extents = np.zeros((2, len(layer.table) * window.height), np.int32)
        extents[0] = np.iinfo(np.int32).max
        # Of repeated indices the last assignment stands, and runs are in order.
        extents[0][cells[::-1].copy()] = firsts[::-1].copy()
        extents[1][cells] = ends
        by_class: dict[int, np.ndarray] = {}
        for value, extent in zip(
            layer.table.tolist(), extents.reshape(2, -1, window.height).swapaxes(0, 1), strict=True
        ):
            if extent[1].any():
                _widen(by_class.setdefault(value, extent), extent)
        results.append(by_class)
    return results


def _widen(extent: np.ndarray, other: np.ndarray) -> None:
    np.minimum(extent[0], other[0], out=extent[0])
    np.maximum(extent[1], other[1], out=extent[1])


def take_census(
    maps: Sequence[RasterReference],
    reference: tuple[Reference, ClassMap] | None,
    request: Request,
    progress: Progress = SILENT,
    workers: Workers | None = None,
) -> Census:
    """On the grid of the first map."""
    first, grid, count = maps[0].raster, maps[0].grid, len(maps) + bool(reference)
    windows = first.windows_with_data()
    layers: list[Iterator[WindowLabels]] = [layer.labels_in(windows, ClassMap()) for layer in maps]
    if reference:
        layers.append(piece for _, piece in labels_by_window(reference[0], windows, reference[1], request.part))
    areas, step = pixel_areas(grid), -(-max(grid.height, grid.width) // THUMBNAIL_SIDE)
    census = Census(
        grid,
        [Counter() for _ in maps],
        [Counter() for _ in maps] if areas else None,
        [set() for _ in range(count)],
        [{} for _ in range(count)],
        {},
        np.full((len(request.lookups), count), NO_DATA, np.int32),
        np.full((-(-grid.height // step), -(-grid.width // step), count), NO_DATA, np.int32),
    )
    spots = np.tile(request.lookups[:, ::-1], 2) + (0, 0, 1, 1)
    tasks = (
        (window, pieces, request.lookups[window.meets(spots)]) for window, *pieces in zip(windows, *layers, strict=True)
    )
    wanted = request.points, request.stratified, request.seed, bool(request.on_disagreement)
    for (window, _, _), tally in run_tasks(
        _Counter(len(maps), areas, step, *wanted), tasks, progress, workers, count=len(windows)
    ):
        _fold(census, window, tally, request.points)
        census.looked_up[window.meets(spots)] = tally.looked_up
        top, left = -(-window.top // step), -(-window.left // step)
        census.thumbnail[top : top + tally.thumbnail.shape[0], left : left + tally.thumbnail.shape[1]] = tally.thumbnail
        if request.on_disagreement and tally.disagreement is not None:
            request.on_disagreement(window, tally.disagreement)
        for layer, codes in zip(maps, census.codes, strict=False):
            if len(codes) > MAX_CLASSES:
                raise too_many_values(layer.raster.name, MAX_CLASSES)
        if (reference and len(reference[1].classes_of(census.codes[-1])) > MAX_CLASSES) or len(
            census.codes[-1]
        ) > MAX_CODES:
            raise too_many_values("The reference", MAX_CLASSES)
    return census


def _fold(census: Census, window: Window, tally: _Tally, points: int) -> None:
    for found, codes in zip(census.codes, tally.codes, strict=True):
        found |= codes
    for index, pairs in enumerate(tally.pairs):
        for pair, pixels, area in pairs:
            census.pixels[index][pair] += pixels
            if census.square_metres:
                census.square_metres[index][pair] += area  # type: ignore[assignment]
    for whole, extents in zip(census.extents, tally.extents, strict=False):
        for value, extent in extents.items():
            if value not in whole:
                whole[value] = np.array([[np.iinfo(np.int32).max], [0]], np.int32).repeat(census.grid.height, 1)
            _widen(whole[value][:, window.top : window.bottom], extent)
    for stratum, (keys, rows) in tally.draws.items():
        census.samples.setdefault(stratum, Reservoir(points, keys[:0], rows[:0])).add(keys, rows)
