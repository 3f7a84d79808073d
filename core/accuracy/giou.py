"""Generalised IoU: IoU, less the share of the enclosing shape that neither side fills."""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..arithmetic import ratio
from ..geo.geometry import polygon_parts

# A vertex that turns by less than this angle, in radians, lies on a straight edge.
_STRAIGHT = 1e-9


def generalised_iou(shared: ArrayLike, union: ArrayLike, enclosing: ArrayLike) -> np.ndarray:
    """GIoU from three areas: the intersection, the union and a shape that encloses both. It is between -1 and 1.

    >>> float(generalised_iou(shared=2, union=4, enclosing=16))
    -0.25
    """
    empty_share = np.maximum(1 - ratio(union, enclosing), 0)
    return ratio(shared, union) - empty_share


def enclosing_areas(first: np.ndarray, second: np.ndarray, enclosure: str = "hull") -> np.ndarray:
    """The area of the convex "hull", or the bounding "box", round each polygon of `first` and its like in `second`.

    >>> enclosing_areas(np.array([shapely.box(0, 0, 1, 1)]), np.array([shapely.box(3, 0, 4, 1)])).tolist()
    [4.0]
    """
    if not len(first):
        return np.empty(0)
    corners = _convex_corners(np.column_stack([first, second]))
    return np.asarray(shapely.area(shapely.convex_hull(corners) if enclosure == "hull" else shapely.envelope(corners)))


def _convex_corners(pairs: np.ndarray) -> np.ndarray:
    """For (pairs, 2) polygons, a line through those vertices of each pair that can be on its convex hull.

    A hull of every vertex is slow, so those that turn inward or lie on a straight edge are dropped.
    """
    parts, polygon_of_ring = polygon_parts(pairs.ravel())
    rings = shapely.get_exterior_ring(parts)
    vertices, ring_of_vertex = shapely.get_coordinates(rings, return_index=True)
    # The cross and dot products of the edges into and out of each vertex. Outward corners have a positive turn.
    dx, dy = np.diff(vertices, axis=0).T
    orientation = np.where(shapely.is_ccw(rings), 1, -1).take(ring_of_vertex[1:-1])
    turn = (dx[:-1] * dy[1:] - dy[:-1] * dx[1:]) * orientation
    ahead = dx[:-1] * dx[1:] + dy[:-1] * dy[1:]
    ends_ring = ring_of_vertex[:-2] != ring_of_vertex[2:]
    kept = np.ones(len(vertices), bool)
    kept[1:-1] = (turn >= _STRAIGHT * ahead) | ends_ring
    pair_of_vertex = polygon_of_ring.take(ring_of_vertex[kept]) // 2
    return np.asarray(shapely.linestrings(vertices[kept], indices=pair_of_vertex))


def hull_area(*extents: np.ndarray) -> float:
    """The area, in pixels, of the convex hull round the corners of some pixels.

    Each extent is (2, rows): every row's first column, and the one after its last. Here are three pixels in an L:

    >>> hull_area(np.array([[0, 0], [1, 2]]))
    3.5
    """
    first_columns = np.min([extent[0] for extent in extents], axis=0)
    end_columns = np.max([extent[1] for extent in extents], axis=0)
    rows = np.flatnonzero(end_columns > first_columns)
    corners = []
    for outwards, columns in ((-1, first_columns[rows]), (1, end_columns[rows])):
        # A row can be on the hull only if it reaches further out than all the rows above it, or all those below.
        reach = outwards * columns
        is_kept = _sets_a_record(reach) | _sets_a_record(reach[::-1])[::-1]
        corners += [np.column_stack([columns[is_kept], rows[is_kept] + side]) for side in (0, 1)]
    return float(shapely.linestrings(np.concatenate(corners)).convex_hull.area)


def _sets_a_record(values: np.ndarray) -> np.ndarray:
    """Which values are larger than all those before them."""
    return np.concatenate([[True], values[1:] > np.maximum.accumulate(values)[:-1]])
