"""Removes ground that was given twice: polygons that are repeated, and the parts of polygons that others cover."""

from __future__ import annotations

import numpy as np
import shapely

from ..geo.geometry import cut_away, polygon_parts, sharing_area
from ..geo.grid import Bounds
from ..progress import Progress


def first_occurrences(geometries: np.ndarray, seen: set[int]) -> np.ndarray:
    """Which geometries come for the first time. Their hashes are added to `seen`. A missing one is never a repeat.

    >>> square = shapely.box(0, 0, 1, 1)
    >>> first_occurrences(np.array([square, shapely.multipolygons([square]), None, None]), set()).tolist()
    [True, False, True, True]
    """
    # QGIS reads every shapefile polygon as a multipolygon, and OGR does not.
    is_multipolygon = shapely.get_type_id(geometries) == shapely.GeometryType.MULTIPOLYGON
    has_one_part = is_multipolygon & (shapely.get_num_geometries(geometries) == 1)
    geometries = geometries.copy()
    geometries[has_one_part] = shapely.get_geometry(geometries[has_one_part], 0)
    is_first = []
    for wkb in shapely.to_wkb(geometries):
        is_first.append(wkb is None or hash(wkb) not in seen)
        seen.add(hash(wkb))
    return np.array(is_first)


def reaching_into(polygons: np.ndarray, bounds: Bounds) -> np.ndarray:
    """The indices of the polygons whose bounding boxes overlap a rectangle. Touching its edge does not count."""
    left, bottom, right, top = bounds
    lefts, bottoms, rights, tops = shapely.bounds(polygons).T
    return np.flatnonzero((lefts < right) & (rights > left) & (bottoms < top) & (tops > bottom))


def cut_overlaps(
    polygons: np.ndarray, candidates: np.ndarray, covering: np.ndarray, sliver_width: float, progress: Progress
) -> tuple[np.ndarray, int]:
    """Takes the ground of the `covering` polygons away from the polygons at the indices `candidates`.

    Returns all the polygons, with None where nothing is left of one, and the number that were cut.
    """
    candidate_of_pair, cover_of_pair = shapely.STRtree(covering).query(polygons[candidates])
    polygon_of_pair = candidates[candidate_of_pair]
    overlapping = sharing_area(polygons[polygon_of_pair], covering[cover_of_pair], progress)
    cut = np.unique(polygon_of_pair[overlapping])
    polygons = cut_away(polygons, polygon_of_pair[overlapping], covering[cover_of_pair[overlapping]])
    polygons[cut] = _without_slivers(polygons[cut], sliver_width)
    return polygons, len(cut)


def _without_slivers(polygons: np.ndarray, sliver_width: float) -> np.ndarray:
    """Drops the parts that are thinner than `sliver_width`. A polygon that has no other part becomes None."""
    parts, owners = polygon_parts(polygons)
    # The area of a thin strip is its width times half its perimeter.
    is_solid = shapely.area(parts) > sliver_width * shapely.length(parts) / 2
    remains = np.full(len(polygons), None, object)
    if not is_solid.any():
        return remains
    return shapely.multipolygons(parts[is_solid], indices=owners[is_solid], out=remains)
