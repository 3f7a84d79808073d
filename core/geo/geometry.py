"""Polygon clean-up on arrays of shapely geometries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely

from ..language import tr
from ..progress import SILENT, Progress
from ..runtime.engine import run_tasks

_POLYGON, _MULTIPOLYGON = int(shapely.GeometryType.POLYGON), int(shapely.GeometryType.MULTIPOLYGON)


@dataclass
class Repairs:
    repaired: int = 0
    empty: int = 0

    def notes(self) -> list[str]:
        notes = [tr("Invalid polygons that were repaired: {count}.", count=self.repaired)] * bool(self.repaired)
        return notes + [tr("Features without a usable geometry: {count}.", count=self.empty)] * bool(self.empty)


def in_threads(
    function: Callable[..., np.ndarray], *arrays: np.ndarray, progress: Progress = SILENT, chunk: int = 1000
) -> np.ndarray:
    """Applies a shapely function on all cores; shapely releases the GIL."""
    if len(arrays[0]) <= chunk:
        return function(*arrays)
    # Copies, because shapely marks its input arrays read-only while it works.
    slices = [slice(start, start + chunk) for start in range(0, len(arrays[0]), chunk)]
    parts = run_tasks(lambda part: function(*(array[part].copy() for array in arrays)), slices, progress)
    return np.concatenate([result for _, result in parts])


def clean_polygons(geometries: np.ndarray, repairs: Repairs) -> np.ndarray:
    """Valid polygons and multipolygons, with None where a feature has no area."""
    geometries = geometries.copy()
    invalid = ~shapely.is_missing(geometries) & ~in_threads(shapely.is_valid, geometries)
    for index in np.flatnonzero(invalid):
        # Part by part, so that overlapping parts merge instead of cancelling out.
        parts = polygon_parts(shapely.make_valid(polygon_parts(geometries[index : index + 1])[0]))[0]
        geometries[index] = shapely.union_all(parts)
    geometries = only_polygons(geometries)
    repairs.repaired += int((invalid & ~shapely.is_missing(geometries)).sum())
    repairs.empty += int(shapely.is_missing(geometries).sum())
    return geometries


def only_polygons(geometries: np.ndarray) -> np.ndarray:
    """Drops the lines and points that overlays leave behind."""
    for index in np.flatnonzero(~np.isin(shapely.get_type_id(geometries), (-1, _POLYGON, _MULTIPOLYGON))):
        geometries[index] = shapely.union_all(polygon_parts(geometries[index : index + 1])[0])
    geometries[shapely.is_empty(geometries)] = None
    return geometries


def polygon_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single polygons, and the index of the geometry that each came from."""
    owners = np.arange(len(geometries))
    while (shapely.get_type_id(geometries) > _POLYGON).any():
        geometries, index = shapely.get_parts(geometries, return_index=True)
        owners = owners[index]
    kept = (shapely.get_type_id(geometries) == _POLYGON) & ~shapely.is_empty(geometries)
    return geometries[kept], owners[kept]


def sharing_area(first: np.ndarray, second: np.ndarray, progress: Progress = SILENT) -> np.ndarray:
    """For pairs of polygons: whether their interiors meet."""
    return in_threads(lambda a, b: shapely.relate_pattern(a, b, "2********"), first, second, progress=progress)


def without_overlaps(polygons: np.ndarray, progress: Progress = SILENT) -> tuple[np.ndarray, int]:
    """Where polygons overlap, the smaller one keeps the ground. Also returns how many were cut."""
    rank = np.argsort(np.argsort(shapely.area(polygons), kind="stable"))
    larger, smaller = shapely.STRtree(polygons).query(polygons)
    larger, smaller = larger[rank[larger] > rank[smaller]], smaller[rank[larger] > rank[smaller]]
    overlapping = sharing_area(polygons[larger], polygons[smaller], progress)
    return cut_away(polygons, larger[overlapping], polygons[smaller[overlapping]]), len(set(larger[overlapping]))


def cut_away(polygons: np.ndarray, targets: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """Takes `cutters[i]` out of `polygons[targets[i]]`. `targets` must be sorted."""
    polygons = polygons.copy()
    cut, starts = np.unique(targets, return_index=True)
    for target, group in zip(cut, np.split(cutters, starts[1:]), strict=False):
        polygons[target] = shapely.difference(polygons[target], shapely.union_all(group))
    return only_polygons(polygons)
