"""Cuts polygons into small, compact pieces.

An overlay of two polygons costs as much as the larger has vertices, and a search finds all whose boxes meet. So one
huge polygon, a long diagonal one or one whose parts lie far apart makes an overlay of two layers quadratic. On pieces
it stays linear.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from ..arithmetic import owners_of, ranges, starts_of
from ..progress import SILENT, Progress
from .geometry import boxes_inside, in_threads, polygon_parts, shells_and_holes

_MOST_VERTICES = 400
# A polygon is too thin if its box is this many times as large as it is, unless the box is small anyway.
_MOST_BOX_TO_AREA = 16
# A polygon is cut into at most this many slices at a time, and they are then cut again.
_MOST_SLICES = 6
_MOST_ROUNDS = 20
_SHAPES_PER_CHUNK = 48


class Pieces(NamedTuple):
    """Single polygons, in the order of the polygons that they are from."""

    shapes: np.ndarray
    owners: np.ndarray  # the index of each piece's polygon

    def where(self, chosen: np.ndarray) -> Pieces:
        """The pieces that an array of booleans marks."""
        return Pieces(self.shapes[chosen], self.owners[chosen])


def in_small_pieces(polygons: np.ndarray, progress: Progress = SILENT) -> Pieces:
    """Takes valid polygons apart, and cuts up the parts that have many vertices or leave most of their box empty.

    >>> circle = shapely.buffer(shapely.Point(0, 0), 1, quad_segs=150)
    >>> in_small_pieces(np.array([circle, None, shapely.box(0, 0, 1, 1)])).owners.tolist()
    [0, 0, 2]
    """
    parts, owners = polygon_parts(polygons)
    if not len(parts):
        return Pieces(parts, owners)
    # A box that is no larger than each part's share of the layer meets few others.
    small_box = _box_areas(shapely.total_bounds(parts)[None])[0] / len(parts)
    is_whole = _slice_counts(parts, shapely.get_num_coordinates(parts), small_box) == 1
    found = [Pieces(parts[is_whole], owners[is_whole])]
    waiting = _Rings(owners[~is_whole], *shells_and_holes(parts[~is_whole]))
    for _ in range(_MOST_ROUNDS):
        counts = _slice_counts(waiting.shells, waiting.vertex_counts(), small_box)
        if not (counts > 1).any():
            break
        found.append(waiting.where(counts == 1).pieces(progress))
        waiting = waiting.where(counts > 1).sliced(counts[counts > 1], progress)
        progress.check()
    found.append(waiting.pieces(progress))
    shapes, owners = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(owners, kind="stable")
    return Pieces(shapes[order], owners[order])


def _box_areas(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def _slice_counts(shapes: np.ndarray, vertex_counts: np.ndarray, small_box: float) -> np.ndarray:
    """Into how many slices to cut each shape: 1 if it can stay as it is."""
    largest_boxes = np.maximum(_MOST_BOX_TO_AREA * shapely.area(shapes), small_box)
    wanted = np.maximum(vertex_counts / _MOST_VERTICES, _box_areas(shapely.bounds(shapes)) / largest_boxes)
    return np.asarray(np.ceil(wanted).clip(1, _MOST_SLICES).astype(np.int64))


@dataclass(frozen=True)
class _Rings:
    """Polygons with their holes kept apart, so that a cut costs nothing for the holes that it does not cross."""

    owners: np.ndarray  # of each shell
    shells: np.ndarray  # filled, as polygons; a shell that was cut may have several parts
    holes: np.ndarray  # single polygons
    shell_of_hole: np.ndarray

    def vertex_counts(self) -> np.ndarray:
        """The vertices of each shell and its holes."""
        in_holes = np.bincount(self.shell_of_hole, shapely.get_num_coordinates(self.holes), len(self.shells))
        return np.asarray(shapely.get_num_coordinates(self.shells) + in_holes)

    def where(self, chosen: np.ndarray) -> _Rings:
        """The shells that an array of booleans marks, with their holes."""
        is_kept = chosen[self.shell_of_hole]
        new_index = np.cumsum(chosen) - 1
        return _Rings(
            self.owners[chosen], self.shells[chosen], self.holes[is_kept], new_index[self.shell_of_hole[is_kept]]
        )

    def sliced(self, counts: np.ndarray, progress: Progress) -> _Rings:
        """Cuts each shell across its longer side into so many slices, and hands its holes out among them."""
        shell_of_slice = owners_of(counts)
        boxes = _slice_boxes(shapely.bounds(self.shells), counts)
        rectangles = shapely.box(*boxes.T)
        slices, slice_of_part = _clipped(self.shells[shell_of_slice], rectangles, progress)

        # Each hole is tried against every slice of its shell.
        hole_of_pair = owners_of(counts[self.shell_of_hole])
        slice_of_pair = ranges(starts_of(counts)[self.shell_of_hole], counts[self.shell_of_hole])
        own, around = shapely.bounds(self.holes)[hole_of_pair], boxes[slice_of_pair]
        is_inside = boxes_inside(own, around)
        crosses = ((own[:, :2] < around[:, 2:]) & (own[:, 2:] > around[:, :2])).all(axis=1) & ~is_inside
        cut, pair_of_cut = _clipped(self.holes[hole_of_pair[crosses]], rectangles[slice_of_pair[crosses]], progress)

        rings = _Rings(
            owners=self.owners[shell_of_slice],
            shells=_gathered(slices, slice_of_part, len(boxes)),
            holes=np.concatenate([self.holes[hole_of_pair[is_inside]], cut]),
            shell_of_hole=np.concatenate([slice_of_pair[is_inside], slice_of_pair[crosses][pair_of_cut]]),
        )
        return rings.where(shapely.area(rings.shells) > 0)

    def pieces(self, progress: Progress) -> Pieces:
        """Takes the holes out of their shells."""
        holes = _gathered(self.holes, self.shell_of_hole, len(self.shells))
        has_holes = ~shapely.is_missing(holes)
        shapes = self.shells.copy()
        shapes[has_holes] = in_threads(
            shapely.difference, shapes[has_holes], holes[has_holes], progress=progress, chunk=_SHAPES_PER_CHUNK
        )
        parts, shell_of_part = polygon_parts(shapes)
        return Pieces(parts, self.owners[shell_of_part])


def _slice_boxes(boxes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Divides each of the (n, 4) boxes across its longer side into so many equal ones."""
    whole = boxes[owners_of(counts)]
    rows = np.arange(len(whole))
    axis = (whole[:, 2:] - whole[:, :2]).argmax(axis=1)
    number = ranges(np.zeros_like(counts), counts)
    slices = whole.copy()
    for side, step in ((axis, 0), (axis + 2, 1)):
        # In this form neighbours get the very same border, and the first and the last slice keep the box's own.
        share = (number + step) / np.repeat(counts, counts)
        slices[rows, side] = (1 - share) * whole[rows, axis] + share * whole[rows, axis + 2]
    return slices


def _clipped(shapes: np.ndarray, rectangles: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """The single polygons that are left of each shape in its rectangle, and the index of the shape for each."""
    return polygon_parts(
        in_threads(shapely.intersection, shapes, rectangles, progress=progress, chunk=_SHAPES_PER_CHUNK)
    )


def _gathered(polygons: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """A multipolygon for each of `count` groups, or None for a group that has no polygon."""
    gathered = np.full(count, None, object)
    if len(polygons):
        order = np.argsort(groups, kind="stable")
        shapely.multipolygons(polygons[order], indices=groups[order], out=gathered)
    return gathered
