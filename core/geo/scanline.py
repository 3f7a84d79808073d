"""Polygons as horizontal spans of pixels. A pixel belongs to a polygon when its centre does, as in GDAL.

Spans, unlike a burnt raster, keep overlapping polygons apart, and need no dataset per window.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..arithmetic import ranges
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


@dataclass(frozen=True)
class Spans:
    """The stretches of pixels, each within one row of a window, that lie inside polygons."""

    owners: np.ndarray  # of each span: the index of its geometry
    starts: np.ndarray  # its first pixel, in the flattened window
    ends: np.ndarray  # the pixel after its last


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
        starts = _starts(lengths)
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
            starts=_starts(lengths),
            lengths=lengths,
            owners=np.concatenate([part.owners for part in parts]),
            boxes=np.concatenate([part.boxes for part in parts]),
        )

    def near(self, window: Window) -> Outlines:
        """Keeps only the rings that matter to a window, which are few enough to send to another machine."""
        kept = np.flatnonzero(window.meets(self.boxes))
        lengths = self.lengths[kept]
        vertices = ranges(self.starts[kept], lengths)
        return Outlines(
            columns=self.columns[vertices],
            rows=self.rows[vertices],
            starts=_starts(lengths),
            lengths=lengths,
            owners=self.owners[kept],
            boxes=self.boxes[kept],
        )

    def by_window(self, windows: Iterable[Window]) -> Iterator[Outlines]:
        """Yields the rings near each window. This is quick for windows that come row by row."""
        current_strip = None
        in_strip = self
        for window in windows:
            strip = Window(top=window.top, left=-_FAR, height=window.height, width=2 * _FAR)
            if strip != current_strip:
                current_strip = strip
                in_strip = self.near(strip)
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
        # The first row whose centre is at or below each vertex.
        below = np.clip(np.ceil(self.rows - 0.5), window.top, window.bottom).astype(np.int64)
        crossed = np.diff(below)  # how many rows each edge crosses; negative going up
        crossed[self.starts[1:] - 1] = 0  # No edge joins one ring to the next.
        edges = np.flatnonzero(crossed)
        # Always from the upper end, so that neighbours get the very same crossing on a shared edge.
        upper = edges + (crossed[edges] < 0)
        lower = edges + (crossed[edges] > 0)
        counts = np.abs(crossed[edges])
        slopes = (self.columns[lower] - self.columns[upper]) / (self.rows[lower] - self.rows[upper])
        rows = ranges(below[upper], counts)
        x = (rows + 0.5 - np.repeat(self.rows[upper], counts)) * np.repeat(slopes, counts)
        x += np.repeat(self.columns[upper], counts)
        columns = np.clip(np.floor(x + 0.5), window.left, window.right).astype(np.int64) - window.left
        owners = np.repeat(np.repeat(self.owners, self.lengths)[edges], counts)
        return owners, (rows - window.top) * window.width + columns


def _starts(lengths: np.ndarray) -> np.ndarray:
    """Where each ring begins, when rings of these lengths are laid end to end."""
    return np.cumsum(lengths) - lengths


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
