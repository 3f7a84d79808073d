"""The census's work on one window. Everything is counted on runs of pixels (see `runs.py`)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ..arithmetic import cross_table
from ..geo.grid import Window, split
from ..geo.ground import PixelAreas
from ..labels.classmap import LOWEST_CLASS, UNMAPPED, Code
from ..labels.window_labels import Recoded, WindowLabels
from .runs import Runs
from .sampling import draw

# The values of the disagreement raster.
AGREE, DISAGREE, NOT_SCORED = 0, 1, 255
# The one stratum of a sample that is not stratified.
WHOLE_MAP = 0

Pair = tuple[int, int]  # the class, or the reason for none, on a map and in the reference
PairCount = tuple[Pair, int, float]  # a pair, with its pixels and its square metres
Draw = tuple[np.ndarray, np.ndarray]  # random keys, and each drawn pixel's row, column and class in each layer


@dataclass
class Tally:
    """What one window holds. `Census` describes the same things for the whole grid."""

    codes: list[set[Code]]
    looked_up: np.ndarray
    thumbnail: np.ndarray
    pairs: list[list[PairCount]]  # for each map
    extents: list[dict[int, np.ndarray]] = field(default_factory=list)
    draws: list[tuple[int, Draw]] = field(default_factory=list)  # each with its stratum
    disagreement: np.ndarray | None = None


@dataclass(frozen=True)
class WindowCounter:
    """The function that the workers call on each window."""

    map_count: int
    areas: PixelAreas | None
    thumbnail_step: int  # the thumbnail shows one row and one column in this many
    points: int
    stratified: bool
    seed: int
    draw_height: int  # Each band of this many rows draws by itself, so the size of a task does not change the sample.
    with_disagreement: bool
    has_reference: bool

    def __call__(self, task: tuple[Window, list[WindowLabels], np.ndarray]) -> Tally:
        """Tallies a window, given each layer's labels in it and the (pixels, 2) rows and columns to look up.

        The layers are the maps, then the reference if there is one, and then the `Ground` if there is one.
        """
        window, labels, lookups = task
        runs = Runs.of(window, labels)
        if len(labels) == self.map_count + 2:
            *maps, reference, ground = runs.layers
            runs = replace(runs, layers=[*maps, _on_ground(reference, ground)])
        unmapped = _without_class(runs, runs.layers[: self.map_count])
        is_scored = ~(unmapped | _without_class(runs, runs.layers[-1:]))
        scored = runs.only(is_scored)
        lookup_positions = (lookups - (window.top, window.left)) @ (window.width, 1)
        tally = Tally(
            codes=[layer.codes for layer in runs.layers],
            looked_up=runs.classes_at(lookup_positions),
            thumbnail=self._thumbnail(runs),
            pairs=self._pairs(runs, unmapped),
        )
        if self.has_reference:
            tally.extents = _extents(scored)
        if self.points:
            for band in split(window, self.draw_height, window.right):
                tally.draws += self._draws(scored.in_rows(band), band).items()
        if self.with_disagreement:
            tally.disagreement = _disagreement(runs, is_scored)
        return tally

    def _thumbnail(self, runs: Runs) -> np.ndarray:
        """The classes of the pixels whose row and column in the whole grid are multiples of the step."""
        window, step = runs.window, self.thumbnail_step
        rows = np.arange(-window.top % step, window.height, step)
        columns = np.arange(-window.left % step, window.width, step)
        return runs.classes_at(rows[:, None] * window.width + columns)

    def _pairs(self, runs: Runs, unmapped: np.ndarray) -> list[list[PairCount]]:
        """For each map, the pairs of its class and the reference's that occur, with their sizes."""
        lengths = runs.lengths.astype(float)
        run_areas = None
        pixel_area = 0.0
        if self.areas and self.areas.constant is not None:
            pixel_area = self.areas.constant
        elif self.areas:
            run_areas = self.areas.of_runs(runs.window, runs.starts, lengths)

        reference = runs.layers[-1]
        if self.map_count > 1:
            # An extra, last entry takes the runs where any of the maps has no data.
            index = np.where(unmapped, len(reference.table), reference.index)
            reference = Recoded(np.append(reference.table, np.int32(UNMAPPED)), index, reference.codes)
        by_map = []
        for layer in runs.layers[: self.map_count]:
            classes, index = layer.table.tolist(), layer.index
            shape = len(classes), len(reference.table)
            pixels = cross_table(index, reference.index, shape, lengths)
            areas = pixels * pixel_area if run_areas is None else cross_table(index, reference.index, shape, run_areas)
            counts: list[PairCount] = []
            for row, column in np.argwhere(pixels):
                pair = classes[row], int(reference.table[column])
                counts.append((pair, int(pixels[row, column]), areas[row, column]))
            by_map.append(counts)
        return by_map

    def _draws(self, scored: Runs, band: Window) -> dict[int, Draw]:
        """Draws a band's candidates for the sample, in each stratum."""
        if not len(scored.starts):
            return {}
        # The seed depends on the band's place, so the sample does not depend on which worker draws it.
        rng = np.random.default_rng([self.seed, band.top, band.left])
        if not self.stratified:
            return {WHOLE_MAP: _draw_pixels(rng, scored, self.points)}
        first_map = scored.layers[0]
        # A stable sort of short integers is a radix sort, whose time does not grow with the number of classes.
        index = first_map.index.astype(np.min_scalar_type(len(first_map.table)))
        counts = np.bincount(index, minlength=len(first_map.table))
        members = np.split(np.argsort(index, kind="stable"), np.cumsum(counts)[:-1])
        strata = dict(zip(first_map.table.tolist(), members, strict=True))
        return {value: _draw_pixels(rng, scored, self.points, own) for value, own in strata.items() if len(own)}


def _on_ground(reference: Recoded, ground: Recoded) -> Recoded:
    """The reference, with the ground's reason in place of each class that must not be scored."""
    is_barred = (ground.classes < LOWEST_CLASS) & (reference.classes >= LOWEST_CLASS)
    index = np.where(is_barred, len(reference.table) + ground.index.astype(np.intp), reference.index)
    return Recoded(np.concatenate([reference.table, ground.table]), index, reference.codes)


def _without_class(runs: Runs, layers: list[Recoded]) -> np.ndarray:
    """For each run, whether any of these layers has no class there."""
    missing = np.zeros(len(runs.starts), bool)
    for layer in layers:
        is_class = layer.table >= LOWEST_CLASS
        if not is_class.all():
            missing |= ~is_class.take(layer.index)
    return missing


def _draw_pixels(rng: np.random.Generator, runs: Runs, count: int, members: np.ndarray | None = None) -> Draw:
    """Draws up to `count` pixels evenly from the runs, or from those with the indices `members`."""
    # Lay the runs end to end, draw places along that line, and find the run that each place is in.
    ends = np.cumsum(runs.lengths if members is None else runs.lengths[members])
    ranks, keys = draw(rng, int(ends[-1]), count)
    member = np.searchsorted(ends, ranks, "right")
    run = member if members is None else members[member]
    rows, columns = np.divmod(runs.ends[run] - (ends[member] - ranks), runs.window.width)
    return keys, np.column_stack([rows + runs.window.top, columns + runs.window.left, runs.classes_of(run)])


def _disagreement(runs: Runs, is_scored: np.ndarray) -> np.ndarray:
    """The window's pixels as AGREE, DISAGREE or NOT_SCORED, for the first map."""
    differs = runs.layers[0].classes != runs.layers[-1].classes  # True is stored as DISAGREE
    verdicts = np.where(is_scored, differs, np.uint8(NOT_SCORED))
    return np.repeat(verdicts, runs.lengths).reshape(runs.window.shape)


def _extents(scored: Runs) -> list[dict[int, np.ndarray]]:
    """For each layer, the extent of each class on the scored runs. GIoU's convex hulls are made from these."""
    window = scored.window
    row_starts = np.arange(window.height + 1) * window.width
    runs_in_row = np.diff(np.searchsorted(scored.starts, row_starts))
    # There is one cell for each row and each entry of a layer's table.
    entries = max(len(layer.table) for layer in scored.layers)
    first_cells = np.repeat(np.arange(window.height) * entries, runs_in_row)
    starts_backwards = scored.starts[::-1].copy()

    by_layer = []
    for layer in scored.layers:
        cells = first_cells + layer.index
        places = np.zeros((2, window.height * entries), np.intp)
        # Of repeated indices the last assignment stands, and runs are in order.
        places[0][cells[::-1].copy()] = starts_backwards
        places[1][cells] = scored.ends
        by_row = places.reshape(2, window.height, entries).transpose(2, 0, 1)
        columns = (by_row - row_starts[:-1] + window.left).astype(np.int32)
        by_entry = np.where(by_row[:, 1:] > 0, columns, empty_extent(1))
        # Several entries may give the same class.
        by_class: dict[int, np.ndarray] = {}
        for value, extent in zip(layer.table.tolist(), by_entry, strict=False):
            if not extent[1].any():
                continue
            if value in by_class:
                widen_extent(by_class[value], extent)
            else:
                by_class[value] = extent
        by_layer.append(by_class)
    return by_layer


def empty_extent(rows: int) -> np.ndarray:
    """An extent that holds no pixel. An extent is (2, rows): each row's first column, and the one after its last."""
    extent = np.zeros((2, rows), np.int32)
    extent[0] = np.iinfo(np.int32).max
    return extent


def widen_extent(extent: np.ndarray, other: np.ndarray) -> None:
    """Widens `extent` in place, so that it covers `other` too."""
    np.minimum(extent[0], other[0], out=extent[0])
    np.maximum(extent[1], other[1], out=extent[1])
