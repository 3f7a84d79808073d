"""Removes ground that was given twice: polygons that are repeated, and the parts of polygons that others cover."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely

from ..geo.geometry import polygon_parts
from ..geo.grid import Bounds
from ..geo.overlay import outside
from ..progress import Progress


class Repeats:
    """Finds polygons that have come before, and counts those that came with the same code and with another.

    >>> square, repeats = shapely.box(0, 0, 1, 1), Repeats()
    >>> geometries = np.array([square, square, shapely.multipolygons([square]), square, None, None])
    >>> repeats.are_new(geometries, [None, 311, 311, 321, 311, 311]).tolist()
    [True, True, False, False, True, True]
    >>> repeats.with_same_code, repeats.with_other_code
    (1, 1)
    """

    def __init__(self) -> None:
        self._first_code: dict[int, int] = {}  # by the hash of a polygon
        self.with_same_code = 0
        self.with_other_code = 0

    def are_new(self, geometries: np.ndarray, codes: Sequence[int | None]) -> np.ndarray:
        """Which features come for the first time. One without a geometry or a code holds no ground, and is new."""
        # QGIS reads every shapefile polygon as a multipolygon, and OGR does not.
        is_multipolygon = shapely.get_type_id(geometries) == shapely.GeometryType.MULTIPOLYGON
        has_one_part = is_multipolygon & (shapely.get_num_geometries(geometries) == 1)
        geometries = geometries.copy()
        geometries[has_one_part] = shapely.get_geometry(geometries[has_one_part], 0)
        is_new = np.ones(len(geometries), bool)
        for index, (wkb, code) in enumerate(zip(shapely.to_wkb(geometries), codes, strict=True)):
            if wkb is None or code is None:
                continue
            first_code = self._first_code.get(hash(wkb))
            is_new[index] = first_code is None
            if first_code is None:
                self._first_code[hash(wkb)] = code
            elif first_code == code:
                self.with_same_code += 1
            else:
                self.with_other_code += 1
        return is_new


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
    polygons = polygons.copy()
    polygons[candidates], cut_candidates = outside(polygons[candidates], covering, progress)
    cut = candidates[cut_candidates]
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
