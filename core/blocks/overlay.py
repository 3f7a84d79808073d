"""Lays blocks over other polygons, in a time that grows in step with their vertices, however large one of them is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from ..geo.geometry import cut_away, in_threads, polygon_parts, sharing_area
from ..progress import Progress

# An intersection costs as much as the larger polygon has vertices, so polygons with more than this are cut up.
_MOST_VERTICES = 400
_MOST_HALVINGS = 40
# A polygon that loses less than this share of its area has not been overlapped: the rest is rounding.
_ROUNDING = 1e-7


class Overlaps(NamedTuple):
    """The pieces of ground that blocks share with patches. A block and a patch may share several."""

    blocks: np.ndarray  # an index for each piece
    patches: np.ndarray
    shapes: np.ndarray


def in_small_pieces(polygons: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Cuts polygons with many vertices into pieces. It also gives the index of the polygon that each piece is from."""
    finished_pieces, finished_owners = [], []
    pieces, owners = polygons, np.arange(len(polygons))
    for _ in range(_MOST_HALVINGS):
        is_large = shapely.get_num_coordinates(pieces) > _MOST_VERTICES
        if not is_large.any():
            break
        finished_pieces.append(pieces[~is_large])
        finished_owners.append(owners[~is_large])
        large = pieces[is_large]
        halves = in_threads(shapely.intersection, np.tile(large, 2), _half_boxes(large), progress=progress, chunk=50)
        pieces, half_of_piece = polygon_parts(halves)
        owners = np.tile(owners[is_large], 2)[half_of_piece]
        progress.check()
    return np.concatenate([*finished_pieces, pieces]), np.concatenate([*finished_owners, owners])


def _half_boxes(polygons: np.ndarray) -> np.ndarray:
    """Each polygon's box cut across its longer side: all the first halves, and then all the second ones."""
    first = shapely.bounds(polygons)
    second = first.copy()
    rows = np.arange(len(first))
    axis = (first[:, 2:] - first[:, :2]).argmax(axis=1)
    first[rows, axis + 2] = second[rows, axis] = (first[rows, axis] + first[rows, axis + 2]) / 2
    return np.asarray(shapely.box(*np.concatenate([first, second]).T))


def disjoint_pieces(polygons: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray, int]:
    """Small pieces of the polygons that do not overlap: where two did, the smaller polygon keeps the ground.

    It also gives the polygon that each piece is from, and how many polygons lost ground.
    """
    areas = np.nan_to_num(shapely.area(polygons))
    pieces, owners = in_small_pieces(polygons, progress.quiet())
    size_rank = np.argsort(np.argsort(areas, kind="stable"))[owners]
    first, second = shapely.STRtree(pieces).query(pieces)
    first_is_larger = size_rank[first] > size_rank[second]
    larger, smaller = first[first_is_larger], second[first_is_larger]
    overlapping = sharing_area(pieces[larger], pieces[smaller], progress)
    pieces = cut_away(pieces, larger[overlapping], pieces[smaller[overlapping]])
    kept_areas = np.bincount(owners, np.nan_to_num(shapely.area(pieces)), len(polygons))
    # A polygon from which many others were cut may have become large again.
    pieces, earlier_piece = in_small_pieces(pieces, progress.quiet())
    return pieces, owners[earlier_piece], int((kept_areas < areas * (1 - _ROUNDING)).sum())


def overlaps(blocks: np.ndarray, patches: shapely.STRtree, progress: Progress) -> Overlaps:
    """Intersects the blocks with the patches in a tree, which should be small ones."""
    pieces, owners = in_small_pieces(blocks, progress)
    piece_of_pair, patch_of_pair = patches.query(pieces, predicate="intersects")
    shapes = patches.geometries[patch_of_pair]
    # A patch that lies wholly inside a block, as most do, needs no intersection.
    shapely.prepare(pieces)
    sticks_out = ~shapely.contains(pieces[piece_of_pair], shapes)
    shapely.destroy_prepared(pieces)
    cut = in_threads(shapely.intersection, pieces[piece_of_pair[sticks_out]], shapes[sticks_out], progress=progress)
    shapes[sticks_out] = cut
    has_area = shapely.area(shapes) > 0
    return Overlaps(owners[piece_of_pair[has_area]], patch_of_pair[has_area], shapes[has_area])
