"""Traces the borders between the regions of a map, each once, along the sides of pixels.

A **segment** is a straight stretch of a border. A **node** is a pixel corner where three or four pixel sides are
borders. An **arc** is a chain of segments between the same two regions, which passes no node. Of those two regions, the
one with the higher number is on the arc's right, as seen on a picture of the raster.

Points are (column, row) of pixel corners. Headings are 0 to 3: rightwards, down, leftwards and up.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arithmetic import NONE, find, owners_of, portions, starts_of
from ..geo.grid import Window
from ..progress import Progress
from ..runtime.engine import run_tasks
from .chains import chains
from .region_map import RegionMap

HEADINGS = 4
# The columns of a table of segments.
_START, _END, _RIGHT, _LEFT, _AT_NODE = slice(0, 2), slice(2, 4), 4, 5, 6
_COLUMNS = 7
_SEGMENTS_AT_ONCE = 200_000
_ROW_FACTOR = 2**30  # No raster has this many columns.


@dataclass(frozen=True)
class Lines:
    """Lines whose points are laid end to end."""

    points: np.ndarray  # (points, 2)
    counts: np.ndarray  # of each line: its number of points

    @property
    def firsts(self) -> np.ndarray:
        """The index of each line's first point."""
        return starts_of(self.counts)

    @property
    def lasts(self) -> np.ndarray:
        """The index of each line's last point."""
        return np.cumsum(self.counts, dtype=np.int64) - 1


@dataclass(frozen=True)
class Arcs:
    """Arcs, with the numbers of the regions on their two sides. Nodata is 0, and so is always on the left."""

    lines: Lines
    right: np.ndarray
    left: np.ndarray


def corner_keys(points: np.ndarray) -> np.ndarray:
    """One number for each of (n, 2) pixel corners, which rises in reading order."""
    return points[:, 1].astype(np.int64) * _ROW_FACTOR + points[:, 0]


def headings(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The heading from each of (n, 2) points to another in the same row or column."""
    across, down = (ends - starts).T
    return np.where(down == 0, 1 - np.sign(across), 2 - np.sign(down)).astype(np.int8)


def segment_tables(regions: RegionMap, progress: Progress) -> tuple[Iterator[np.ndarray], int]:
    """Finds all the segments. Gives them as tables, each with all those of some regions, and the number of tables."""
    scratch = regions.scratch
    sizes = np.zeros(len(regions.graph.classes) + 1, np.int64)
    stored = []
    for _, table in run_tasks(_segments_in, regions.numbered_with_rim(), progress, count=len(regions.windows)):
        if len(table):
            numbers, counts = np.unique(table[:, _RIGHT], return_counts=True)
            sizes[numbers] += counts
            stored.append((numbers, np.append(0, np.cumsum(counts)) * _COLUMNS + scratch.append(table)))

    def gathered(part: slice) -> np.ndarray:
        found = []
        for numbers, positions in stored:
            start, stop = positions[numbers.searchsorted([part.start, part.stop])]
            if stop > start:
                found.append(scratch.read(start, stop - start))
        return np.concatenate(found).reshape(-1, _COLUMNS)

    parts = [part for part in portions(sizes, _SEGMENTS_AT_ONCE) if sizes[part].any()]
    return map(gathered, parts), len(parts)


def _segments_in(task: tuple[Window, np.ndarray]) -> np.ndarray:
    """The segments that have a pixel of the window on their right, sorted by the region there."""
    window, numbers = task
    level = _level_segments(numbers)
    # Mirrored in the diagonal, upright segments are level ones that run the other way.
    upright = _level_segments(numbers.T)[:, [3, 2, 1, 0, _RIGHT, _LEFT, _AT_NODE]]
    table = np.concatenate([level, upright])

    columns, rows = table[:, _START].T
    around = [numbers[rows + down, columns + across] for down, across in ((0, 0), (0, 1), (1, 1), (1, 0))]
    table[:, _AT_NODE] = np.sum([around[index] != around[index - 1] for index in range(4)], axis=0) > 2
    table[:, _START] += (window.left, window.top)
    table[:, _END] += (window.left, window.top)
    return table[np.argsort(table[:, _RIGHT], kind="stable")]


def _level_segments(numbers: np.ndarray) -> np.ndarray:
    """The segments that lie between two rows of a window, which is given with its rim."""
    above, below = numbers[:-1, 1:-1], numbers[1:, 1:-1]
    is_border = above != below
    # A segment with the rim on its right belongs to the next window.
    is_border[0] &= below[0] > above[0]
    is_border[-1] &= above[-1] > below[-1]
    rows, columns = np.divmod(np.flatnonzero(is_border), is_border.shape[1])
    upper, lower = above[rows, columns], below[rows, columns]

    begins = np.ones(len(rows), bool)
    begins[1:] = (np.diff(rows) != 0) | (np.diff(columns) != 1) | (np.diff(upper) != 0) | (np.diff(lower) != 0)
    firsts = np.flatnonzero(begins)
    rows, upper, lower, low_end = rows[firsts], upper[firsts], lower[firsts], columns[firsts]
    high_end = low_end + np.diff(firsts, append=len(begins))
    starts, ends = np.where(lower > upper, (low_end, high_end), (high_end, low_end))
    sides = np.maximum(upper, lower), np.minimum(upper, lower)
    return np.column_stack([starts, rows, ends, rows, *sides, np.zeros_like(rows)]).astype(np.int32)


def link_segments(table: np.ndarray, most_corners: int) -> Arcs:
    """Links a table of segments into arcs. Long borders are cut, and a closed one into at least two arcs."""
    start_keys = corner_keys(table[:, _START])
    # Where there is no node, exactly one segment starts.
    following = find(np.where(table[:, _AT_NODE], NONE, start_keys), corner_keys(table[:, _END]))
    order, lengths = chains(following, start_keys)
    table = table.take(order, axis=0)
    firsts = starts_of(lengths)
    is_closed = (table[firsts, _START] == table[firsts + lengths - 1, _END]).all(axis=1)

    # The edges of windows have cut some segments in two. Only true corners are kept.
    heading = headings(table[:, _START], table[:, _END])
    is_corner = heading != np.roll(heading, 1)
    is_corner[firsts] = True
    corners = np.flatnonzero(is_corner)
    corner_counts = np.add.reduceat(is_corner, firsts, dtype=np.int64)

    border = owners_of(corner_counts)
    arc_counts = np.maximum(-(-corner_counts // most_corners), 1 + is_closed)
    place_in_border = np.arange(len(corners)) - starts_of(corner_counts)[border]
    arc = starts_of(arc_counts)[border] + place_in_border * arc_counts[border] // corner_counts[border]
    counts = np.bincount(arc)
    first_segments = corners[starts_of(counts)]
    last_segments = np.append(first_segments[1:], len(table)) - 1
    points = np.insert(table[corners, _START], np.cumsum(counts), table[last_segments, _END], axis=0)
    return Arcs(Lines(points, counts + 1), right=table[first_segments, _RIGHT], left=table[first_segments, _LEFT])
