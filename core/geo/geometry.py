"""Polygon clean-up on arrays of shapely geometries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from ..language import tr
from ..progress import SILENT, Progress
from ..runtime.engine import run_tasks

_MISSING = int(shapely.GeometryType.MISSING)
_POLYGON = int(shapely.GeometryType.POLYGON)  # Every higher type is a collection of parts.
_MULTIPOLYGON = int(shapely.GeometryType.MULTIPOLYGON)
# The DE-9IM pattern for two geometries whose interiors meet in an area.
_INTERIORS_SHARE_AREA = "2********"


@dataclass
class Repairs:
    """Counts what `clean_polygons` had to repair or drop."""

    repaired: int = 0
    empty: int = 0

    def notes(self) -> list[str]:
        """A sentence for the user about each count that is not zero."""
        notes = []
        if self.repaired:
            notes.append(tr("Invalid polygons that were repaired: {count}.", count=self.repaired))
        if self.empty:
            notes.append(tr("Features without a usable geometry: {count}.", count=self.empty))
        return notes


def in_threads(
    function: Callable[..., np.ndarray], *arrays: np.ndarray, progress: Progress = SILENT, chunk: int = 1000
) -> np.ndarray:
    """Applies a shapely function to arrays of one length, `chunk` items at a time, on all cores.

    Threads are enough for this, because shapely releases the GIL.
    """
    count = len(arrays[0])
    if count <= chunk:
        return function(*arrays)

    def apply(part: slice) -> np.ndarray:
        # Copies, because shapely marks its input arrays read-only while it works.
        return function(*(array[part].copy() for array in arrays))

    slices = [slice(start, start + chunk) for start in range(0, count, chunk)]
    return np.concatenate([result for _, result in run_tasks(apply, slices, progress)])


def clean_polygons(geometries: np.ndarray, repairs: Repairs) -> np.ndarray:
    """Returns valid polygons and multipolygons, with None where a feature has no area, and adds to `repairs`."""
    geometries = geometries.copy()
    invalid = ~shapely.is_missing(geometries) & ~in_threads(shapely.is_valid, geometries)
    for index in np.flatnonzero(invalid):
        # Part by part, so that overlapping parts merge instead of cancelling out.
        parts, _ = polygon_parts(geometries[index : index + 1])
        valid_parts, _ = polygon_parts(shapely.make_valid(parts))
        geometries[index] = shapely.union_all(valid_parts)
    geometries = only_polygons(geometries)
    repairs.repaired += int((invalid & ~shapely.is_missing(geometries)).sum())
    repairs.empty += int(shapely.is_missing(geometries).sum())
    return geometries


def only_polygons(geometries: np.ndarray) -> np.ndarray:
    """Drops the lines and points that overlays leave behind, in place. What has no area becomes None."""
    is_other = ~np.isin(shapely.get_type_id(geometries), (_MISSING, _POLYGON, _MULTIPOLYGON))
    for index in np.flatnonzero(is_other):
        parts, _ = polygon_parts(geometries[index : index + 1])
        geometries[index] = shapely.union_all(parts)
    geometries[shapely.is_empty(geometries)] = None
    return geometries


def polygon_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Breaks geometries into single polygons. Returns those, and the index of the geometry that each came from."""
    owners = np.arange(len(geometries))
    while (shapely.get_type_id(geometries) > _POLYGON).any():
        geometries, index = shapely.get_parts(geometries, return_index=True)
        owners = owners[index]
    kept = (shapely.get_type_id(geometries) == _POLYGON) & ~shapely.is_empty(geometries)
    return geometries[kept], owners[kept]


def sharing_area(first: np.ndarray, second: np.ndarray, progress: Progress = SILENT) -> np.ndarray:
    """Tells for each pair of polygons whether their interiors meet. Touching along an edge does not count."""
    return in_threads(
        lambda a, b: shapely.relate_pattern(a, b, _INTERIORS_SHARE_AREA), first, second, progress=progress
    )


def without_overlaps(polygons: np.ndarray, progress: Progress = SILENT) -> tuple[np.ndarray, int]:
    """Cuts polygons so that, where they overlap, the smaller one keeps the ground. Also returns how many were cut.

    >>> polygons, cut = without_overlaps(np.array([shapely.box(0, 0, 4, 4), shapely.box(3, 0, 5, 1)]))
    >>> shapely.area(polygons).tolist(), cut
    ([15.0, 2.0], 1)
    """
    size_rank = np.argsort(np.argsort(shapely.area(polygons), kind="stable"))
    # The tree gives each pair of neighbours both ways round.
    first, second = shapely.STRtree(polygons).query(polygons)
    first_is_larger = size_rank[first] > size_rank[second]
    larger, smaller = first[first_is_larger], second[first_is_larger]
    overlapping = sharing_area(polygons[larger], polygons[smaller], progress)
    targets = larger[overlapping]
    cutters = polygons[smaller[overlapping]]
    return cut_away(polygons, targets, cutters), len(set(targets))


def cut_away(polygons: np.ndarray, targets: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """Takes `cutters[i]` out of `polygons[targets[i]]`. `targets` must be sorted."""
    polygons = polygons.copy()
    cut, starts = np.unique(targets, return_index=True)
    for target, group in zip(cut, np.split(cutters, starts[1:]), strict=False):
        polygons[target] = shapely.difference(polygons[target], shapely.union_all(group))
    return only_polygons(polygons)
