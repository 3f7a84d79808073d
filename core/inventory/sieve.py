"""Joins the regions below a minimum area to their neighbours, in a raster of any size.

Specks are by far the most regions. They are removed window by window, with a halo wide enough for the result to be
that of the whole map. The regions that are left are then few enough to be joined in memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ..errors import LandsightError
from ..geo.grid import Grid, Window
from ..geo.ground import PixelAreas
from ..language import tr
from ..progress import Progress
from ..rasters.raster import Cells
from ..runtime.engine import run_tasks
from .graph import Graph, graph_of_runs, run_beginnings
from .hectares import is_below
from .region_map import RegionMap, StoredWindow
from .scratch import Scratch
from .windows import grown

# The regions that are left after the specks are held in memory, at about 300 bytes each.
MAX_REGIONS = 10_000_000
# In each round, regions of fewer pixels than this join those that have at least as many.
_SPECK_ROUNDS = (2, 4, 8, 16)
# A round looks across a speck, and then across its neighbour.
_SPECK_HALO = 2 * sum(_SPECK_ROUNDS)
_KEY_COUNT = 2**16
# Multiplying by this (Knuth's hash) shuffles indices, so that rows of equal regions need not wait for one another.
_SHUFFLE = np.uint32(2_654_435_761)


@dataclass(frozen=True)
class Pixels:
    """What the sieve is given for one window. Each array has the window's shape."""

    classes: np.ndarray  # uint16 indices, which are sieved
    keys: np.ndarray  # uint16 indices, whose areas are added up in each region
    values: Cells | None = None  # a measurement, which is added up in each region


# Gives a function for each window, which reads it in another thread.
Readers = Callable[[list[Window]], Iterable[Callable[[], Pixels]]]


@dataclass(frozen=True)
class _Pieces:
    """The regions of one window, without its specks. They are numbered from 0."""

    graph: Graph
    origins: np.ndarray  # the position of each piece's first pixel in the flattened grid
    tally: sparse.csr_matrix
    value_sums: np.ndarray
    piece_of_run: np.ndarray
    run_lengths: np.ndarray


def sieve(
    grid: Grid,
    windows: Sequence[Window],
    readers: Readers,
    *,
    areas: PixelAreas,
    minimum_hectares: float,
    scratch: Scratch,
    progress: Progress,
    kindred: Sequence[int] = (),
) -> RegionMap:
    """Reads a map, and joins its regions until only islands in nodata are below the minimum area.

    The smallest go first, and each takes the class with which it shares the longest border, or if it can, another
    of the `kindred` classes. `windows` come row by row from `split`, and any that are left out are nodata.
    """
    # Where even the largest pixels make a speck smaller than the minimum, it can be judged by its count of pixels.
    largest_pixel = areas.lattice.max()
    rounds = [size for size in _SPECK_ROUNDS if is_below((size - 1) * largest_pixel, minimum_hectares)]
    with_halos = [grown(window, _SPECK_HALO, grid) for window in windows]
    tasks = zip(windows, with_halos, readers(with_halos), strict=True)
    find = partial(_find_pieces, grid, areas, partial(_without_specks, rounds=rounds, kindred=kindred))
    results = run_tasks(find, tasks, progress.part(0, 0.9), count=len(windows))
    regions = _stitched(grid, windows, (pieces for _, pieces in results), scratch)
    return regions.regrouped(*_without_small(regions.graph, regions.areas, minimum_hectares, kindred, progress))


def _without_specks(classes: np.ndarray, rounds: list[int], kindred: Sequence[int]) -> np.ndarray:
    if not rounds:
        return classes
    runs = graph_of_runs(classes, run_beginnings(classes))
    graph, region_of_run = runs.dissolved()
    for size in rounds:
        is_speck = graph.pixels < size
        if is_speck.any():
            graph, new_index = graph.joined(is_speck, kindred)
            region_of_run = new_index.take(region_of_run)
    return np.repeat(graph.classes.take(region_of_run), runs.pixels).reshape(classes.shape)


def _find_pieces(
    grid: Grid,
    areas: PixelAreas,
    without_specks: Callable[[np.ndarray], np.ndarray],
    task: tuple[Window, Window, Callable[[], Pixels]],
) -> _Pieces:
    """Reads one window with its halo, removes the specks, and describes the regions that are left."""
    window, with_halo, read = task
    pixels = read()
    inside = window.within(with_halo)
    classes = without_specks(pixels.classes)[inside]
    begins = run_beginnings(classes)
    runs = graph_of_runs(classes, begins)
    graph, piece_of_run = runs.dissolved()
    starts = np.flatnonzero(begins)
    _, first_runs = np.unique(piece_of_run, return_index=True)
    rows, columns = np.divmod(starts[first_runs].astype(np.int64), window.width)

    # For the tally, the runs are cut again wherever the key changes.
    keys = pixels.keys[inside]
    cuts = np.flatnonzero(begins | run_beginnings(keys))
    piece_of_cut = piece_of_run.take(np.cumsum(begins.take(cuts)) - 1)
    cut_areas = areas.of_runs(window, cuts, np.diff(cuts, append=begins.size))
    tally = sparse.csr_matrix((cut_areas, (piece_of_cut, keys.take(cuts))), shape=(len(graph.classes), _KEY_COUNT))

    value_sums = np.zeros((len(graph.classes), 2))
    if pixels.values is not None:
        known = np.ones(window.shape, bool) if pixels.values.valid is None else pixels.values.valid[inside]
        for column, layer in enumerate([np.where(known, pixels.values.values[inside], 0), known]):
            value_sums[:, column] = np.bincount(piece_of_run, np.add.reduceat(layer.ravel(), starts, dtype=float))
    return _Pieces(
        graph=graph.compacted(),
        origins=(window.top + rows) * grid.width + window.left + columns,
        tally=tally.copy(),  # The copy is without the room that the single cuts took.
        value_sums=value_sums,
        piece_of_run=piece_of_run,
        run_lengths=runs.pixels,
    )


def _store(window: Window, piece_of_run: np.ndarray, lengths: np.ndarray, scratch: Scratch) -> StoredWindow:
    """Puts a window's runs in the scratch file, and keeps the pieces along its edges at hand."""
    ends = np.cumsum(lengths)
    columns = np.arange(window.width)
    row_starts = np.arange(window.height) * window.width

    def pieces_at(positions: np.ndarray) -> np.ndarray:
        return piece_of_run.take(np.searchsorted(ends, positions, side="right"))

    return StoredWindow(
        window=window,
        position=scratch.append(np.stack([piece_of_run, lengths])),
        run_count=len(lengths),
        top=pieces_at(columns),
        bottom=pieces_at(row_starts[-1] + columns),
        left=pieces_at(row_starts),
        right=pieces_at(row_starts + window.width - 1),
    )


def _seam(one_side: np.ndarray, other_side: np.ndarray) -> np.ndarray:
    """The contacts between the pieces on the two sides of a window's edge, as rows: first, second and lengths."""
    starts = np.flatnonzero(run_beginnings(one_side[None], other_side[None]))
    return np.array([one_side[starts], other_side[starts], np.diff(starts, append=len(one_side))], np.int32)


def _stitched(grid: Grid, windows: Sequence[Window], found: Iterable[_Pieces], scratch: Scratch) -> RegionMap:
    """Joins the pieces of all the windows into the regions of the whole map."""
    row_of = {top: row for row, top in enumerate(_edges([(each.top, each.bottom) for each in windows]))}
    column_of = {left: column for column, left in enumerate(_edges([(each.left, each.right) for each in windows]))}
    stored: dict[tuple[int, int], StoredWindow] = {}
    classes, pixels, origins, tallies, value_sums, contacts = [], [], [], [], [], []
    count = 0
    for window, pieces in zip(windows, found, strict=True):
        row, column = row_of[window.top], column_of[window.left]
        own = stored[row, column] = _store(window, pieces.piece_of_run + count, pieces.run_lengths, scratch)
        graph = pieces.graph
        contacts.append(np.array([graph.first + count, graph.second + count, graph.lengths], np.int32))
        if above := stored.get((row - 1, column)):
            contacts.append(_seam(above.bottom, own.top))
        if before := stored.get((row, column - 1)):
            contacts.append(_seam(before.right, own.left))
        classes.append(graph.classes)
        pixels.append(graph.pixels)
        origins.append(pieces.origins)
        tallies.append(pieces.tally)
        value_sums.append(pieces.value_sums)
        count += len(graph.classes)
        if count > MAX_REGIONS:
            raise LandsightError(
                tr(
                    "The map has more than {max_regions:,} regions besides its specks, which is the limit. Clip it "
                    "into parts. If MINIMUM_AREA is only a few pixels, raising it helps too.",
                    max_regions=MAX_REGIONS,
                )
            )

    # In reading order, the regions have the same indices wherever the windows were cut.
    order = np.argsort(np.concatenate(origins))
    place = np.argsort(order).astype(np.int32)
    first, second, lengths = np.concatenate(contacts, axis=1)
    graph = Graph(
        classes=np.concatenate(classes)[order],
        pixels=np.concatenate(pixels)[order],
        first=place.take(first),
        second=place.take(second),
        lengths=lengths,
    )
    unjoined = RegionMap(
        grid=grid,
        graph=graph,
        tally=sparse.vstack(tallies, format="csr")[order],
        value_sums=np.concatenate(value_sums)[order],
        region_of_piece=place,
        windows=stored,
        scratch=scratch,
    )
    return unjoined.reclassified(graph.classes)


def _edges(spans: list[tuple[int, int]]) -> list[int]:
    """Where the windows begin or end along one axis, in rising order."""
    return sorted({edge for span in spans for edge in span})


def _without_small(
    graph: Graph, areas: np.ndarray, minimum_hectares: float, kindred: Sequence[int], progress: Progress
) -> tuple[Graph, np.ndarray]:
    """Joins small regions until none has a neighbour. Also returns the new index of each old region.

    In each round, those move that are smaller than all their small neighbours.
    """
    final_index = np.arange(len(areas), dtype=np.int32)
    while True:
        progress.check()
        graph = graph.compacted()
        is_small = is_below(areas, minimum_hectares)
        first_is_small, second_is_small = is_small.take(graph.first), is_small.take(graph.second)
        if not (first_is_small.any() or second_is_small.any()):
            return graph, final_index
        both_small = first_is_small & second_is_small
        first, second = graph.first[both_small], graph.second[both_small]
        tie_breaks = np.arange(len(areas), dtype=np.uint32) * _SHUFFLE
        surplus = graph.pixels.take(first) - graph.pixels.take(second)
        first_waits = np.where(surplus == 0, tie_breaks.take(first) > tie_breaks.take(second), surplus > 0)
        moves = is_small.copy()
        moves[np.where(first_waits, first, second)] = False
        graph, new_index = graph.joined(moves, kindred)
        areas = np.bincount(new_index, areas)
        final_index = new_index.take(final_index)
