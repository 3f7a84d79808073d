"""Tells whether polygons are valid, in linear time.

GEOS walks round the whole outer ring once for each hole. For one polygon of a forest or a town, that takes minutes.
"""

from __future__ import annotations

import numpy as np
import shapely

# GEOS is left to check a polygon by itself up to this many vertices, and up to this many steps round its outer ring.
_FEW_VERTICES = 10_000
_FEW_STEPS = 10_000_000


def is_valid(geometries: np.ndarray) -> np.ndarray:
    """The same as `shapely.is_valid`."""
    is_large = shapely.get_num_coordinates(geometries) > _FEW_VERTICES
    valid = np.zeros(len(geometries), bool)
    valid[~is_large] = shapely.is_valid(geometries[~is_large])
    valid[is_large] = [_is_large_one_valid(geometry) for geometry in geometries[is_large]]
    return valid


def is_slow_to_check(polygons: np.ndarray) -> np.ndarray:
    """Tells which single polygons have so many holes, in so long an outer ring, that GEOS is slow on them."""
    shell_vertices = shapely.get_num_coordinates(shapely.get_exterior_ring(polygons)).astype(np.int64)
    return np.asarray(shell_vertices * shapely.get_num_interior_rings(polygons) > _FEW_STEPS)


def _is_large_one_valid(geometry: shapely.Geometry) -> bool:
    if (
        geometry.geom_type not in ("Polygon", "MultiPolygon")
        or not np.isfinite(shapely.get_coordinates(geometry)).all()
    ):
        return bool(geometry.is_valid)
    parts = shapely.get_parts(geometry)
    is_slow = is_slow_to_check(parts)
    if not is_slow.any():
        return bool(geometry.is_valid)

    checked = parts[~is_slow]
    if len(checked) and not shapely.multipolygons(checked).is_valid:
        return False
    for part in parts[is_slow]:
        if not _is_valid_with_holes(part) or not _meets_only_in_points(part, checked):
            return False
        checked = np.append(checked, part)
    return True


def _is_valid_with_holes(polygon: shapely.Polygon) -> bool:
    rings = shapely.get_rings(polygon)
    shell, holes = shapely.polygons(rings[0]), shapely.polygons(rings[1:])
    left, bottom, right, top = shapely.total_bounds(rings)
    frame = shapely.box(2 * left - right, 2 * bottom - top, 2 * right - left, 2 * top - bottom).exterior
    # In a frame of four corners, GEOS checks quickly that the holes suit each other.
    if not shell.is_valid or not shapely.polygons(frame, rings[1:]).is_valid:
        return False
    shapely.prepare(shell)
    if shapely.contains_properly(shell, holes).all():
        return True
    # Some holes reach the outer ring. They may only touch it in points, and must not cut the polygon in two.
    if not shapely.multipolygons([shapely.polygons(frame, rings[:1]), *holes]).is_valid:
        return False
    return bool(shapely.get_num_geometries(shapely.difference(shell, shapely.multipolygons(holes))) == 1)


def _meets_only_in_points(polygon: shapely.Polygon, others: np.ndarray) -> bool:
    """Whether a valid polygon can join others in a multipolygon, if those make a valid one."""
    shapely.prepare(polygon)
    touching = others[shapely.intersects(polygon, others)]
    return not len(touching) or shapely.intersection(polygon, shapely.multipolygons(touching)).length == 0
