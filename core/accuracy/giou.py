"""Generalised IoU: IoU, less the share of the enclosing shape that neither side fills."""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import ArrayLike

from .matrix import ratio


def generalised(shared: ArrayLike, union: ArrayLike, enclosing: ArrayLike) -> np.ndarray:
    return ratio(shared, union) - np.maximum(1 - ratio(union, enclosing), 0)


def shape_scores(first: np.ndarray, second: np.ndarray, enclosure: str = "hull") -> np.ndarray:
    """(pairs, 2) IoU and GIoU of polygons that have an area."""
    shared = shapely.area(shapely.intersection(first, second))
    union = shapely.area(first) + shapely.area(second) - shared
    both = shapely.geometrycollections(np.column_stack([first, second])) if len(first) else first
    enclosing = shapely.area(shapely.convex_hull(both) if enclosure == "hull" else shapely.envelope(both))
    return np.minimum(np.column_stack([ratio(shared, union), generalised(shared, union, enclosing)]), 1)


def hull_area(*extents: np.ndarray) -> float:
    """In pixels: the convex hull of the pixel corners, given each row's first column and the one after its last."""
    corners = []
    for firsts, ends in extents:
        rows = np.flatnonzero(ends > firsts)
        corners += [np.column_stack([columns[rows], rows + edge]) for columns in (firsts, ends) for edge in (0, 1)]
    return float(shapely.linestrings(np.concatenate(corners)).convex_hull.area)
