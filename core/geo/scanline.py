"""Polygons as horizontal spans of pixels. A pixel belongs to a polygon when its centre does, as in GDAL.

Spans, unlike a burnt raster, keep overlapping polygons apart, and need no dataset per window.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely

from ..arithmetic import ranges, starts_of
from .geometry import polygon_parts
from .grid import Grid, Window

# Several numbers are packed into one 64-bit key, because one plain sort is much faster than a sort by several keys.
# The key of a crossing holds its owner above its position in the window.
_POSITION_BITS = 32
_POSITION_MASK = (1 << _POSITION_BITS) - 1
# The key of an event holds its position, then a bit that is set where a span starts, and then the span's value.
_VALUE_BITS = 16
_VALUE_MASK = (1 << _VALUE_BITS) - 1
_START_BIT = 1 << _VALUE_BITS
_EVENT_SHIFT = _VALUE_BITS + 1
# No raster has this many columns.
_FAR = 2**31
# A long ring is looked at in sections of this many edges, so that a window need not go through all of it.
_SECTION = 256
# An edge that crosses more rows than this is worth checking for whether it passes beside a window.
_TALL = 64


@dataclass(frozen=True)
class Spans:
    """The stretches of pixels, each within one row of a window, that lie inside polygons."""

    owners: np.ndarray  # of each span: the index of its geometry
    starts: np.ndarray  # its first pixel, in the flattened window
    ends: np.ndarray  # the pixel after its last

    def cut_at(self, run_starts: np.ndarray, run_lengths: np.ndarray) -> tuple[Spans, np.ndarray]:
        """Cuts the spans where the runs that fill their window begin. Also gives the run that each part lies in.

        >>> span = Spans(owners=np.array([7]), starts=np.array([1]), ends=np.array([4]))
        >>> parts, runs = span.cut_at(np.array([0, 3]), np.array([3, 5]))
        >>> parts.starts.tolist(), parts.ends.tolist(), runs.tolist()
        ([1, 3], [3, 4], [0, 1])
        """
        run_of_pixel = np.repeat(np.arange(len(run_starts), dtype=np.int32), run_lengths)
        first_runs = run_of_pixel.take(self.starts)
        counts = run_of_pixel.take(self.ends - 1) - first_runs + 1
        runs = ranges(first_runs, counts)
        starts = run_starts.take(runs)
        ends = starts + run_lengths.take(runs)
        first_parts = starts_of(counts)
        starts[first_parts] = self.starts
        ends[first_parts + counts - 1] = self.ends
        return Spans(owners=np.repeat(self.owners, counts), starts=starts, ends=ends), runs


@dataclass(frozen=True)
class Outlines:
    """The closed rings of valid polygons, in pixel coordinates."""

    columns: np.ndarray  # of the vertices, ring after ring
    rows: np.ndarray
    starts: np.ndarray  # of each ring, in the vertices
    lengths: np.ndarray  # of each ring: its number of vertices
    owners: np.ndarray  # of each ring: the index of its geometry
    boxes: np.ndarray  # of each ring: left, top, right, bottom

    @classmethod
    def of(cls, geometries: np.ndarray, grid: Grid, first_owner: int = 0) -> Outlines:
        """Traces polygons on a grid in the same CRS. The geometries are numbered from `first_owner`."""
        parts, part_owners = polygon_parts(geometries)
        # A polygon without holes serves as its own ring, which saves making one.
        has_holes = shapely.get_num_interior_rings(parts) > 0
        split_rings, part_index = shapely.get_rings(parts[has_holes], return_index=True)
        rings = np.concatenate([parts[~has_holes], split_rings])
        owners = np.concatenate([part_owners[~has_holes], part_owners[has_holes][part_index]])
        lengths = shapely.get_num_coordinates(rings).astype(np.int64)
        starts = starts_of(lengths)
        columns, rows = grid.to_pixels(*shapely.get_coordinates(rings).T)
        left, right = np.minimum.reduceat(columns, starts), np.maximum.reduceat(columns, starts)
        top, bottom = np.minimum.reduceat(rows, starts), np.maximum.reduceat(rows, starts)
        boxes = np.column_stack([left, top, right, bottom])
        return cls(columns=columns, rows=rows, starts=starts, lengths=lengths, owners=owners + first_owner, boxes=boxes)

    @classmethod
    def joined(cls, parts: list[Outlines]) -> Outlines:
        """Puts several sets of outlines into one. Each ring keeps its owner."""
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(
            columns=np.concatenate([part.columns for part in parts]),
            rows=np.concatenate([part.rows for part in parts]),
            starts=starts_of(lengths),
            lengths=lengths,
            owners=np.concatenate([part.owners for part in parts]),
            boxes=np.concatenate([part.boxes for part in parts]),
        )

    def near(self, window: Window) -> Outlines:
        """Keeps only what matters to a window, which is little enough to send to another machine.

        These are the rings whose boxes meet it. Where a long one runs outside the window, it is straightened.
        """
        kept = np.flatnonzero(window.meets(self.boxes))
        starts, lengths = self.starts[kept], self.lengths[kept]
        if (lengths > 2 * _SECTION).any():
            vertices, lengths = self._straightened_outside(window, starts, lengths)
        else:
            vertices = ranges(starts, lengths)
        return Outlines(
            columns=self.columns.take(vertices),
            rows=self.rows.take(vertices),
            starts=starts_of(lengths),
            lengths=lengths,
            owners=self.owners[kept],
            boxes=self.boxes[kept],
        )

    def _straightened_outside(
        self, window: Window, starts: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The vertices to keep of some rings, and how many of each: of a section outside the window, only the first.

        The straight line that takes a section's place stays in its box, so the same pixels lie inside the ring.
        """
        last_vertices = starts + lengths - 1
        section_counts = last_vertices // _SECTION - starts // _SECTION + 1
        sections = ranges(starts // _SECTION, section_counts)
        first_sections = starts_of(section_counts)
        last_sections = first_sections + section_counts - 1
        firsts = sections * _SECTION
        ends = firsts + np.where(window.meets(self._section_boxes[sections]), _SECTION, 1)
        # A ring shares its first and last sections with other rings. Its own part of them is kept whole.
        ends[first_sections] = firsts[first_sections] + _SECTION
        ends[last_sections] = last_vertices + 1
        firsts[first_sections] = starts
        return ranges(firsts, ends - firsts), np.add.reduceat(ends - firsts, first_sections)

    @cached_property
    def _section_boxes(self) -> np.ndarray:
        """The box of each `_SECTION` vertices, together with the vertex that follows them."""
        firsts = np.arange(0, len(self.rows), _SECTION)
        following = np.minimum(firsts + _SECTION, len(self.rows) - 1)
        sides = [
            outermost(outermost.reduceat(values, firsts), values[following])
            for outermost in (np.minimum, np.maximum)
            for values in (self.columns, self.rows)
        ]
        return np.column_stack(sides)

    def reached(self, windows: Iterable[Window]) -> list[Window]:
        """Those of the windows that the box of some ring meets. This is quick for windows that come row by row."""
        found = []
        for strip, in_row in groupby(windows, _strip_through):
            boxes = self.boxes[strip.meets(self.boxes)]
            found += [window for window in in_row if window.meets(boxes).any()]
        return found

    def by_window(self, windows: Iterable[Window]) -> Iterator[Outlines]:
        """Yields the rings near each window. This is quick for windows that come row by row."""
        for strip, in_row in groupby(windows, _strip_through):
            in_strip = self.near(strip)
            for window in in_row:
                yield in_strip.near(window)

    def owned_by(self, owners: np.ndarray) -> Outlines:
        """The same rings with other owners, one for each ring."""
        return replace(self, owners=owners)

    def spans(self, window: Window) -> Spans:
        """Finds the spans of the polygons in a window, sorted by owner and then by position.

        >>> grid = Grid(2, 4, (0, 1, 0, 0, 0, 1))
        >>> spans = Outlines.of(np.array([shapely.box(1, 0, 3, 2)]), grid).spans(grid.whole)
        >>> spans.starts.tolist(), spans.ends.tolist()
        ([1, 5], [3, 7])
        """
        owners, positions = self._crossings(window)
        # Sorted by owner, then along the rows, crossings pair up as entry and exit.
        # With numpy 1 on Windows, plain integers have only 32 bits.
        keys = np.sort((owners.astype(np.int64, copy=False) << _POSITION_BITS) | positions)
        entries, exits = keys[::2], keys[1::2]
        starts, ends = entries & _POSITION_MASK, exits & _POSITION_MASK
        kept = ends > starts
        return Spans(owners=entries[kept] >> _POSITION_BITS, starts=starts[kept], ends=ends[kept])

    def _crossings(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Finds where edges cross the centre lines of a window's rows.

        Returns each crossing's owner, and the position of the first pixel to its right in the flattened window.
        """
        edges = self._edges_across(window)
        if (edges.counts > _TALL).any():
            edges = _without_needless(edges, window)
        rows = ranges(edges.first_rows, edges.counts)
        x = (rows + 0.5 - np.repeat(edges.rows, edges.counts)) * np.repeat(edges.slopes, edges.counts)
        x += np.repeat(edges.columns, edges.counts)
        columns = np.clip(np.floor(x + 0.5), window.left, window.right).astype(np.int64) - window.left
        return np.repeat(edges.owners, edges.counts), (rows - window.top) * window.width + columns

    def _edges_across(self, window: Window) -> _Edges:
        """The edges that cross the centre line of any of a window's rows."""
        # The first row whose centre is at or below each vertex.
        below = np.clip(np.ceil(self.rows - 0.5), window.top, window.bottom).astype(np.int64)
        crossed = np.diff(below)  # how many rows each edge crosses; negative going up
        crossed[self.starts[1:] - 1] = 0  # No edge joins one ring to the next.
        edges = np.flatnonzero(crossed != 0)
        crossed = crossed.take(edges)
        # Always from the upper end, so that neighbours get the very same crossing on a shared edge.
        upper = edges + (crossed < 0)
        lower = edges + (crossed > 0)
        columns, rows = self.columns.take(upper), self.rows.take(upper)
        return _Edges(
            owners=np.repeat(self.owners, self.lengths).take(edges),
            columns=columns,
            rows=rows,
            slopes=(self.columns.take(lower) - columns) / (self.rows.take(lower) - rows),
            first_rows=below.take(upper),
            counts=np.abs(crossed),
        )


class _Edges(NamedTuple):
    """Edges of polygons, and the rows of a window that each crosses."""

    owners: np.ndarray
    columns: np.ndarray  # of the upper end
    rows: np.ndarray
    slopes: np.ndarray  # columns for each row
    first_rows: np.ndarray
    counts: np.ndarray


def _without_needless(edges: _Edges, window: Window) -> _Edges:
    """Lets the tall edges of a polygon that pass on the same side of a window cancel out, row by row.

    Without this, a long diagonal polygon would cost as much in every window of its box as in those that it crosses.
    """
    tall = np.flatnonzero(edges.counts > _TALL)
    first_rows = edges.first_rows[tall]
    end_rows = first_rows + edges.counts[tall]
    x = edges.columns[tall] + (np.array([first_rows, end_rows - 1]) + 0.5 - edges.rows[tall]) * edges.slopes[tall]
    is_kept = np.ones(len(edges.counts), bool)
    upright = []
    for column, is_beside in ((window.left, x.max(axis=0) < window.left), (window.right, x.min(axis=0) > window.right)):
        is_kept[tall[is_beside]] = False
        # Sorted, a polygon's first and end rows pair up as the stretches that an odd number of these edges cross.
        owners = edges.owners[tall[is_beside]].astype(np.int64) << _POSITION_BITS
        keys = np.sort(np.concatenate([owners + first_rows[is_beside], owners + end_rows[is_beside]]) - window.top)
        zeros = np.zeros(len(owners))
        upright.append(
            _Edges(
                owners=keys[::2] >> _POSITION_BITS,
                columns=zeros + column,
                rows=zeros,
                slopes=zeros,
                first_rows=(keys[::2] & _POSITION_MASK) + window.top,
                counts=keys[1::2] - keys[::2],
            )
        )
    return _Edges(*(np.concatenate([own[is_kept], *others]) for own, *others in zip(edges, *upright, strict=True)))


def _strip_through(window: Window) -> Window:
    """The window's rows, at any column."""
    return Window(top=window.top, left=-_FAR, height=window.height, width=2 * _FAR)


def paint(spans: Spans, values: np.ndarray, window: Window, conflict: int) -> np.ndarray:
    """Paints each span's value (1 to 65,535) into an array of the window's shape.

    A pixel gets 0 where there is no span, and `conflict` where different values overlap.

    >>> spans = Spans(owners=np.array([0, 1]), starts=np.array([0, 2]), ends=np.array([3, 4]))
    >>> paint(spans, np.array([1, 2]), Window(0, 0, 1, 5), conflict=9).tolist()
    [[1, 1, 9, 2, 0]]
    """
    values = values.astype(np.int64)
    start_events = (spans.starts << _EVENT_SHIFT) | values | _START_BIT
    end_events = (spans.ends << _EVENT_SHIFT) | values
    events = np.sort(np.concatenate([start_events, end_events]))
    signs = ((events & _START_BIT) >> (_VALUE_BITS - 1)) - 1  # +1 at a start, and -1 at an end
    event_values = events & _VALUE_MASK
    # Running sums over the spans that cover the stretch from each event to the next.
    count = np.cumsum(signs)
    total = np.cumsum(signs * event_values)
    squares = np.cumsum(signs * event_values**2)
    # All the values over a stretch are equal exactly when their variance is zero.
    painted = np.where(count * squares == total * total, total // np.maximum(count, 1), conflict)
    lengths = np.diff(np.concatenate([[0], events >> _EVENT_SHIFT, [window.height * window.width]]))
    dtype = np.uint8 if conflict < 256 else np.uint16
    return np.repeat(np.concatenate([[0], painted]).astype(dtype), lengths).reshape(window.shape)
