"""Generalised IoU: IoU, less the share of the enclosing shape that neither side fills."""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..arithmetic import ratio
from ..geo.geometry import polygon_parts


def generalised(shared: ArrayLike, union: ArrayLike, enclosing: ArrayLike) -> np.ndarray:
    return ratio(shared, union) - np.maximum(1 - ratio(union, enclosing), 0)


def shape_scores(first: np.ndarray, second: np.ndarray, enclosure: str = "hull") -> np.ndarray:
    """(pairs, 2) IoU and GIoU of polygons that have an area."""
    shared = shapely.area(shapely.intersection(first, second))
    union = shapely.area(first) + shapely.area(second) - shared
    if not len(first):
        return np.empty((0, 2))
    corners = _convex_corners(np.column_stack([first, second]))
    enclosing = shapely.area(shapely.convex_hull(corners) if enclosure == "hull" else shapely.envelope(corners))
    return np.minimum(np.column_stack([ratio(shared, union), generalised(shared, union, enclosing)]), 1)


def _convex_corners(pairs: np.ndarray) -> np.ndarray:
    """A line through each pair's vertices, less those that cannot be on a hull, which is slow for every vertex."""
    parts, owners = polygon_parts(pairs.ravel())
    rings = shapely.get_exterior_ring(parts)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = np.diff(points, axis=0).T
    turn = (x[:-1] * y[1:] - y[:-1] * x[1:]) * np.where(shapely.is_ccw(rings), 1, -1).take(ring[1:-1])
    kept = np.ones(len(points), bool)
    kept[1:-1] = (turn >= 1e-9 * (x[:-1] * x[1:] + y[:-1] * y[1:])) | (ring[:-2] != ring[2:])
    return np.asarray(shapely.linestrings(points[kept], indices=owners.take(ring[kept]) // 2))


def hull_area(*extents: np.ndarray) -> float:
    """In pixels: the convex hull of the pixel corners, given each row's first column and the one after its last."""
    corners = []
    for firsts, ends in extents:
        rows = np.flatnonzero(ends > firsts)
        corners += [np.column_stack([columns[rows], rows + edge]) for columns in (firsts, ends) for edge in (0, 1)]
    return float(shapely.linestrings(np.concatenate(corners)).convex_hull.area)
