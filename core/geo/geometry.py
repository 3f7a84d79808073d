"""Polygon clean-up on arrays of shapely geometries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from ..language import tr
from ..progress import SILENT, Progress
from ..runtime.engine import run_tasks
from .validity import is_slow_to_check, is_valid

_MISSING = int(shapely.GeometryType.MISSING)
_POLYGON = int(shapely.GeometryType.POLYGON)  # Every higher type is a collection of parts.
_MULTIPOLYGON = int(shapely.GeometryType.MULTIPOLYGON)
_CUTS_PER_CHUNK = 100
_FEW_POLYGONS = 20
_LARGE = 5000  # vertices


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
    invalid = ~shapely.is_missing(geometries) & ~in_threads(is_valid, geometries)
    for index in np.flatnonzero(invalid):
        # Part by part, so that overlapping parts merge instead of cancelling out.
        parts, _ = polygon_parts(geometries[index : index + 1])
        is_slow = is_slow_to_check(parts)
        parts[~is_slow] = shapely.make_valid(parts[~is_slow])
        for place in np.flatnonzero(is_slow):
            parts[place] = _repaired_ring_by_ring(parts[place])
        geometries[index] = merged(polygon_parts(parts)[0])
    geometries = only_polygons(geometries)
    repairs.repaired += int((invalid & ~shapely.is_missing(geometries)).sum())
    repairs.empty += int(shapely.is_missing(geometries).sum())
    return geometries


def _repaired_ring_by_ring(polygon: shapely.Polygon) -> shapely.Geometry:
    """Does the work of `shapely.make_valid`, which takes quadratic time on a polygon with very many holes."""
    shell, holes, _ = shells_and_holes(np.array([polygon]))
    shell_parts, _ = polygon_parts(shapely.make_valid(shell))
    hole_parts, _ = polygon_parts(shapely.make_valid(holes))
    # As in `make_valid`, a hole that lies outside the outer ring is taken for an island.
    return shapely.symmetric_difference(merged(shell_parts), merged(hole_parts))


def merged(polygons: np.ndarray) -> shapely.Geometry:
    """The union of valid polygons, as `shapely.union_all` gives it, but faster where they lie apart or one is huge."""
    parts, _ = polygon_parts(polygons)
    if len(parts) > _FEW_POLYGONS:
        together = shapely.multipolygons(parts)
        if is_valid(np.array([together]))[0]:
            return together
    # The large ones join last, so that they are not gone through again at every step.
    is_large = shapely.get_num_coordinates(polygons) > _LARGE
    if is_large.all() or not is_large.any():
        return shapely.union_all(polygons)
    return shapely.union(shapely.union_all(polygons[is_large]), shapely.union_all(polygons[~is_large]))


def only_polygons(geometries: np.ndarray) -> np.ndarray:
    """Drops the lines and points that overlays leave behind, in place. What has no area becomes None."""
    is_other = ~np.isin(shapely.get_type_id(geometries), (_MISSING, _POLYGON, _MULTIPOLYGON))
    for index in np.flatnonzero(is_other):
        parts, _ = polygon_parts(geometries[index : index + 1])
        geometries[index] = merged(parts)
    geometries[shapely.is_empty(geometries)] = None
    return geometries


def polygon_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Breaks geometries into single polygons. Returns those, and the index of the geometry that each came from."""
    owners = np.arange(len(geometries))
    while (shapely.get_type_id(geometries) > _POLYGON).any():
        # Only collections are taken apart, because that copies every vertex.
        is_single = shapely.get_type_id(geometries) <= _POLYGON
        parts, index = shapely.get_parts(geometries[~is_single], return_index=True)
        places = np.concatenate([np.flatnonzero(is_single), np.flatnonzero(~is_single)[index]])
        order = np.argsort(places, kind="stable")
        geometries, owners = np.concatenate([geometries[is_single], parts])[order], owners[places[order]]
    kept = (shapely.get_type_id(geometries) == _POLYGON) & ~shapely.is_empty(geometries)
    return geometries[kept], owners[kept]


def boxes_inside(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Tells for each of the (n, 4) boxes `inner` whether it lies in the same one of `outer`."""
    return np.asarray(((inner[:, :2] >= outer[:, :2]) & (inner[:, 2:] <= outer[:, 2:])).all(axis=1))


def shells_and_holes(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fills each ring of single polygons. Returns the outer ones, the holes, and the index of each hole's polygon."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    filled = shapely.polygons(rings) if len(rings) else rings
    is_shell = np.diff(owners, prepend=-1) > 0
    return filled[is_shell], filled[~is_shell], owners[~is_shell]


def cut_away(polygons: np.ndarray, targets: np.ndarray, chosen: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """Takes `cutters[chosen[i]]` out of `polygons[targets[i]]`. A polygon with nothing left becomes None."""
    polygons = polygons.copy()
    # Sorted by target, and each pair only once.
    pairs = np.unique(targets.astype(np.int64) * len(cutters) + chosen)
    targets, chosen = np.divmod(pairs, max(len(cutters), 1))
    cut, starts = np.unique(targets, return_index=True)
    groups = np.full(len(cut), None, object)
    for index, group in zip(range(len(cut)), np.split(cutters[chosen], starts[1:]), strict=False):
        groups[index] = group
    polygons[cut] = in_threads(_without_groups, polygons[cut], groups, chunk=_CUTS_PER_CHUNK)
    return only_polygons(polygons)


def _without_groups(polygons: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Takes each array of `groups` out of its polygon."""
    unions = [group[0] if len(group) == 1 else merged(group) for group in groups]
    return np.asarray(shapely.difference(polygons, np.array(unions, object)))
