"""A small map of the blocks for the report."""

from __future__ import annotations

import numpy as np
import shapely

from ..arithmetic import ranges
from ..geo.grid import Bounds, Grid
from ..geo.ground import spatial_reference
from ..geo.scanline import Outlines

# Sizes in pixels of the thumbnail.
_LONG_SIDE = 900
_MARGIN = 8
_POINT_RADIUS = 5
_DOT_SLACK = 0.3  # added to a dot's radius, so that it looks round

_LEAST_EXTENT = 1e-9  # in map units; a single point has none
_EMPTY = -1


class Thumbnail:
    """Remembers which block each pixel shows, so that it can be coloured once the blocks are classified."""

    def __init__(self, bounds: Bounds, crs: str) -> None:
        self.grid = _grid_over(bounds, crs)
        self._block_at = np.full((self.grid.height, self.grid.width), _EMPTY)
        self._block_count = 0

    def add(self, geometries: np.ndarray) -> None:
        """Draws the next blocks. They are numbered in the order in which they come."""
        self._draw_dots(geometries)
        self._fill_polygons(geometries)
        self._block_count += len(geometries)

    def coloured(self, clusters: np.ndarray) -> np.ndarray:
        """A (rows, columns) picture of each block's cluster, with -1 for empty ground."""
        # The index of empty ground, -1, picks the value that is appended.
        return np.append(clusters, _EMPTY)[self._block_at]

    def _draw_dots(self, geometries: np.ndarray) -> None:
        """Marks the middle of each geometry, so that points show, and so do blocks too small to hold a pixel."""
        boxes = shapely.bounds(geometries)
        placed = np.flatnonzero(np.isfinite(boxes).all(axis=1))
        x, y = boxes[placed].reshape(-1, 2, 2).mean(axis=1).T
        columns, rows = np.array(self.grid.to_pixels(x, y)).astype(int)
        has_points = (shapely.get_dimensions(geometries[placed]) == 0).any()
        for down, across in _disc_offsets(_POINT_RADIUS if has_points else 0):
            dot_rows = (rows + down).clip(0, self.grid.height - 1)
            dot_columns = (columns + across).clip(0, self.grid.width - 1)
            self._block_at[dot_rows, dot_columns] = placed + self._block_count

    def _fill_polygons(self, geometries: np.ndarray) -> None:
        spans = Outlines.of(geometries, self.grid, self._block_count).spans(self.grid.whole)
        lengths = spans.ends - spans.starts
        self._block_at.reshape(-1)[ranges(spans.starts, lengths)] = np.repeat(spans.owners, lengths)


def x_scale_of(bounds: Bounds, crs: str) -> float:
    """How long a unit of x is on the ground, in units of y. A degree of longitude shrinks towards the poles."""
    _, bottom, _, top = bounds
    if crs and spatial_reference(crs).IsGeographic():
        return float(np.cos(np.radians((bottom + top) / 2)))
    return 1.0


def _grid_over(bounds: Bounds, crs: str) -> Grid:
    """A grid that covers the bounds and a margin, with pixels that are square on the ground."""
    left, bottom, right, top = bounds
    x_scale = x_scale_of(bounds, crs)
    pixel_height = max((right - left) * x_scale, top - bottom, _LEAST_EXTENT) / _LONG_SIDE
    pixel_width = pixel_height / x_scale
    return Grid(
        height=int((top - bottom) / pixel_height) + 2 * _MARGIN,
        width=int((right - left) / pixel_width) + 2 * _MARGIN,
        transform=(left - _MARGIN * pixel_width, pixel_width, 0, top + _MARGIN * pixel_height, 0, -pixel_height),
        crs=crs,
    )


def _disc_offsets(radius: int) -> np.ndarray:
    """The row and column of each pixel of a disc, counted from its centre."""
    down, across = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return np.argwhere(np.hypot(down, across) <= radius + _DOT_SLACK) - radius
