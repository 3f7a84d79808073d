"""Lays polygons over others, in a time that grows in step with their vertices, however large one of them is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from ..progress import SILENT, Progress
from .geometry import cut_away, in_threads
from .pieces import Pieces, in_small_pieces

# A polygon that loses less than this share of its area has not been overlapped: the rest is rounding.
_ROUNDING = 1e-7
# Cutting a polygon moves its slanting edges by a rounding error. So an overlap counts only if its width is above this
# share of its coordinates, which comes to a few nanometres.
_HAIRLINE = 1e-14
# The DE-9IM pattern for two geometries whose interiors meet in an area.
_INTERIORS_SHARE_AREA = "2********"


class Overlaps(NamedTuple):
    """The pieces of ground that polygons share with patches. A polygon and a patch may share several."""

    polygons: np.ndarray  # an index for each piece, in rising order
    patches: np.ndarray
    shapes: np.ndarray


def overlaps(polygons: np.ndarray, patches: shapely.STRtree, progress: Progress = SILENT) -> Overlaps:
    """Intersects polygons with the patches in a tree, which should be small ones, as from `in_small_pieces`."""
    pieces, owners = in_small_pieces(polygons, progress.quiet())
    piece_of_pair, patch_of_pair = patches.query(pieces)
    shapes = intersections(pieces[piece_of_pair], patches.geometries[patch_of_pair], progress)
    has_area = _has_area(shapes)
    return Overlaps(owners[piece_of_pair[has_area]], patch_of_pair[has_area], shapes[has_area])


def intersections(first: np.ndarray, second: np.ndarray, progress: Progress = SILENT) -> np.ndarray:
    """What each pair of polygons has in common, which may be a line or a point. It is None if they do not meet.

    This is quick where most pairs lie apart, or one inside the other.
    """
    first_is_larger = shapely.area(first) >= shapely.area(second)
    larger, smaller = np.where(first_is_larger, first, second), np.where(first_is_larger, second, first)
    shapely.prepare(larger)
    meet = shapely.intersects(larger, smaller)
    shapes = np.where(meet, smaller, np.array(None))
    cross = meet & ~shapely.contains_properly(larger, shapes)
    shapely.destroy_prepared(larger)
    shapes[cross] = in_threads(shapely.intersection, first[cross], second[cross], progress=progress)
    return shapes


def _has_area(shapes: np.ndarray) -> np.ndarray:
    """Tells which shapes are more than a point, a line or a rounding error along a line."""
    least_widths = _HAIRLINE * np.abs(shapely.bounds(shapes)).max(axis=1)
    return np.asarray(shapely.area(shapes) > least_widths * shapely.length(shapes))


def _sharing_area(first: np.ndarray, second: np.ndarray, progress: Progress) -> np.ndarray:
    """Tells for each pair of polygons whether they overlap. This is quick where most pairs only touch."""
    share = in_threads(
        lambda a, b: shapely.relate_pattern(a, b, _INTERIORS_SHARE_AREA), first, second, progress=progress
    )
    share[share] = _has_area(intersections(first[share], second[share], progress.quiet()))
    return share


def outside(polygons: np.ndarray, cover: np.ndarray, progress: Progress = SILENT) -> tuple[np.ndarray, np.ndarray]:
    """What is left of each polygon outside those of `cover`, or None. Also gives the indices of those that were cut."""
    patches = in_small_pieces(cover, progress.quiet()).shapes
    shared = overlaps(polygons, shapely.STRtree(patches), progress)
    return cut_away(polygons, shared.polygons, shared.patches, patches), np.unique(shared.polygons)


def without_overlaps(polygons: np.ndarray, progress: Progress = SILENT) -> tuple[np.ndarray, int]:
    """Cuts polygons so that, where they overlap, the smaller one keeps the ground. Also returns how many were cut.

    >>> polygons, cut = without_overlaps(np.array([shapely.box(0, 0, 4, 4), shapely.box(3, 0, 5, 1)]))
    >>> shapely.area(polygons).tolist(), cut
    ([15.0, 2.0], 1)
    """
    pieces = in_small_pieces(polygons, progress.quiet())
    losers, winners = _conflicts(pieces, shapely.area(polygons), progress)
    cut = pieces.owners[losers]
    return cut_away(polygons, cut, winners, pieces.shapes), len(np.unique(cut))


def disjoint_pieces(polygons: np.ndarray, progress: Progress) -> tuple[Pieces, int]:
    """As `without_overlaps`, but it gives the polygons in small pieces."""
    areas = np.nan_to_num(shapely.area(polygons))
    pieces = in_small_pieces(polygons, progress.quiet())
    losers, winners = _conflicts(pieces, areas, progress)
    if not len(losers):
        return pieces, 0
    remains = cut_away(pieces.shapes, losers, winners, pieces.shapes)
    kept_areas = np.bincount(pieces.owners, np.nan_to_num(shapely.area(remains)), len(polygons))
    # A piece from which many others were cut may have become large again.
    shapes, earlier_piece = in_small_pieces(remains, progress.quiet())
    return Pieces(shapes, pieces.owners[earlier_piece]), int((kept_areas < areas * (1 - _ROUNDING)).sum())


def _conflicts(pieces: Pieces, areas: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of pieces that overlap: the one from the polygon with the larger of the `areas`, and the other."""
    size_rank = np.argsort(np.argsort(areas, kind="stable"))[pieces.owners]
    # The tree gives each pair of neighbours both ways round.
    first, second = shapely.STRtree(pieces.shapes).query(pieces.shapes)
    first_is_larger = size_rank[first] > size_rank[second]
    larger, smaller = first[first_is_larger], second[first_is_larger]
    overlapping = _sharing_area(pieces.shapes[larger], pieces.shapes[smaller], progress)
    return larger[overlapping], smaller[overlapping]
