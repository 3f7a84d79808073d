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


@dataclass(frozen=True)
class Spans:
    owners: np.ndarray
    starts: np.ndarray  # in the flattened window
    ends: np.ndarray


@dataclass(frozen=True)
class Outlines:
    """The closed rings of valid polygons, in pixel coordinates."""

    columns: np.ndarray
    rows: np.ndarray
    starts: np.ndarray  # of each ring, in the vertices
    lengths: np.ndarray
    owners: np.ndarray  # of each ring: the index of its geometry
    boxes: np.ndarray  # of each ring: left, top, right, bottom

    @classmethod
    def of(cls, geometries: np.ndarray, grid: Grid, first_owner: int = 0) -> Outlines:
        parts, owners = polygon_parts(geometries)
        holed = shapely.get_num_interior_rings(parts) > 0
        rings, index = shapely.get_rings(parts[holed], return_index=True)
        rings, owners = np.concatenate([parts[~holed], rings]), np.concatenate([owners[~holed], owners[holed][index]])
        lengths = shapely.get_num_coordinates(rings).astype(np.int64)
        starts = np.cumsum(lengths) - lengths
        columns, rows = grid.to_pixels(*shapely.get_coordinates(rings).T)
        sides = [limit.reduceat(axis, starts) for limit in (np.minimum, np.maximum) for axis in (columns, rows)]
        return cls(columns, rows, starts, lengths, owners + first_owner, np.column_stack(sides))

    @classmethod
    def joined(cls, parts: list[Outlines]) -> Outlines:
        columns, rows, lengths, owners, boxes = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("columns", "rows", "lengths", "owners", "boxes")
        )
        return cls(columns, rows, np.cumsum(lengths) - lengths, lengths, owners, boxes)

    def near(self, window: Window) -> Outlines:
        """Only the rings that matter to a window: small enough to send to another machine."""
        kept = np.flatnonzero(window.meets(self.boxes))
        lengths = self.lengths[kept]
        vertices = ranges(self.starts[kept], lengths)
        starts = np.cumsum(lengths) - lengths
        return Outlines(
            self.columns[vertices], self.rows[vertices], starts, lengths, self.owners[kept], self.boxes[kept]
        )

    def by_window(self, windows: Iterable[Window]) -> Iterator[Outlines]:
        """`near` for windows that come row by row."""
        row, in_row = None, self
        for window in windows:
            if row != (row := Window(window.top, -(2**31), window.height, 2**32)):
                in_row = self.near(row)
            yield in_row.near(window)

    def owned_by(self, owners: np.ndarray) -> Outlines:
        return replace(self, owners=owners)

    def spans(self, window: Window) -> Spans:
        # The first row whose centre is at or below each vertex.
        below = np.clip(np.ceil(self.rows - 0.5), window.top, window.bottom).astype(np.int64)
        crossed = np.diff(below)
        crossed[self.starts[1:] - 1] = 0
        edges = np.flatnonzero(crossed)
        # Always from the upper end, so that neighbours get the very same crossing on a shared edge.
        upper, lower = edges + (crossed[edges] < 0), edges + (crossed[edges] > 0)
        counts = np.abs(crossed[edges])
        slopes = (self.columns[lower] - self.columns[upper]) / (self.rows[lower] - self.rows[upper])
        rows = ranges(below[upper], counts)
        x = (rows + 0.5 - np.repeat(self.rows[upper], counts)) * np.repeat(slopes, counts)
        x += np.repeat(self.columns[upper], counts)
        columns = np.clip(np.floor(x + 0.5), window.left, window.right).astype(np.int64) - window.left
        owners = np.repeat(np.repeat(self.owners, self.lengths)[edges], counts)
        # Sorted by owner, then along the rows, crossings pair up as entry and exit.
        keys = np.sort((owners << 32) | ((rows - window.top) * window.width + columns))
        starts, ends = keys[::2] & 0xFFFFFFFF, keys[1::2] & 0xFFFFFFFF
        kept = ends > starts
        return Spans(keys[::2][kept] >> 32, starts[kept], ends[kept])


def paint(spans: Spans, values: np.ndarray, window: Window, conflict: int) -> np.ndarray:
    """Each span's value (1 to 65,535): 0 where there is none, `conflict` where different values overlap."""
    values = values.astype(np.int64)
    events = np.sort(np.concatenate([(spans.starts << 17) | values | (1 << 16), (spans.ends << 17) | values]))
    signs, values = ((events >> 15) & 2) - 1, events & 0xFFFF
    count, total, squares = (np.cumsum(signs * values**power) for power in range(3))
    # All the values over a stretch are equal exactly when their variance is zero.
    painted = np.where(count * squares == total * total, total // np.maximum(count, 1), conflict)
    lengths = np.diff(np.concatenate([[0], events >> 17, [window.height * window.width]]))
    dtype = np.uint8 if conflict < 256 else np.uint16
    return np.repeat(np.concatenate([[0], painted]).astype(dtype), lengths).reshape(window.shape)
