"""Finds which objects of a map and a reference meet or lie nearest to each other, and measures those pairs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from ..arithmetic import ratio
from ..geo.geometry import in_threads
from ..geo.overlay import intersections
from ..geo.pieces import Pieces, in_small_pieces
from ..progress import Progress
from ..runtime.engine import run_tasks
from .giou import enclosing_areas, generalised_iou

# How many pairs of shapes a thread scores at a time.
_PAIRS_PER_CHUNK = 250
# An object with more vertices than this gets its convex hull only once, however many pairs it is in.
_FEW_VERTICES = 50


@dataclass(frozen=True)
class Objects:
    """The objects of one layer."""

    shapes: np.ndarray  # valid polygons; None for those that take no part
    classes: np.ndarray


class Pairs(NamedTuple):
    """Pairs of a mapped object and a reference object."""

    on_map: np.ndarray  # indices into the map's objects
    in_reference: np.ndarray
    shared: np.ndarray  # the area that the two have in common

    def where(self, chosen: np.ndarray) -> Pairs:
        return Pairs(*(column[chosen] for column in self))


class Layers:
    """The objects of both layers, cut into small pieces so that a huge object is no slower than many small ones."""

    def __init__(self, mapped: Objects, actual: Objects, progress: Progress) -> None:
        self._mapped, self._actual = mapped, actual
        self._map_areas, self._reference_areas = shapely.area(mapped.shapes), shapely.area(actual.shapes)
        self._map_pieces = in_small_pieces(mapped.shapes, progress)
        self._reference_pieces = in_small_pieces(actual.shapes, progress)
        # The pairs of pieces whose boxes meet and whose classes agree, and the objects that they are from.
        first, second = shapely.STRtree(self._reference_pieces.shapes).query(self._map_pieces.shapes)
        on_map, in_reference = self._map_pieces.owners[first], self._reference_pieces.owners[second]
        same_class = mapped.classes[on_map] == actual.classes[in_reference]
        self._first = self._map_pieces.shapes[first[same_class]]
        self._second = self._reference_pieces.shapes[second[same_class]]
        self._on_map, self._in_reference = on_map[same_class], in_reference[same_class]

    def candidates(self, threshold: float, progress: Progress) -> Pairs:
        """The pairs whose IoU may be above the threshold."""
        possible = self._iou_limit() > threshold
        first, second = self._first[possible], self._second[possible]
        return self._summed(
            possible, in_threads(_shared_areas, first, second, progress=progress, chunk=_PAIRS_PER_CHUNK)
        )

    def nearest(self, wanted_on_map: np.ndarray, wanted_in_reference: np.ndarray, progress: Progress) -> list[Pairs]:
        """Pairs each wanted object with all its equally nearest of the same class: the map's, and the reference's."""
        meet = wanted_on_map[self._on_map] | wanted_in_reference[self._in_reference]
        shapes = intersections(self._first[meet], self._second[meet], progress)
        meet[meet] = ~shapely.is_missing(shapes)
        meeting = self._summed(meet, shapely.area(shapes[~shapely.is_missing(shapes)]))

        # Only an object that meets none needs a search.
        map_layer, reference_layer = (self._map_pieces, self._mapped), (self._reference_pieces, self._actual)
        is_apart = wanted_on_map.copy()
        is_apart[meeting.on_map] = False
        on_map, in_reference = _nearest_apart(is_apart, *map_layer, *reference_layer, progress)
        of_map = _joined(meeting.where(wanted_on_map[meeting.on_map]), on_map, in_reference)
        is_apart = wanted_in_reference.copy()
        is_apart[meeting.in_reference] = False
        in_reference, on_map = _nearest_apart(is_apart, *reference_layer, *map_layer, progress)
        of_reference = _joined(meeting.where(wanted_in_reference[meeting.in_reference]), on_map, in_reference)
        return [of_map, of_reference]

    def iou(self, pairs: Pairs) -> np.ndarray:
        """The IoU of each pair."""
        return np.minimum(ratio(pairs.shared, self._unions(pairs)), 1)  # Rounding can put equal shapes just above 1.

    def scores(self, pairs: Pairs, enclosure: str, progress: Progress) -> np.ndarray:
        """The (pairs, 2) IoU and GIoU."""
        enclosing = in_threads(
            partial(enclosing_areas, enclosure=enclosure),
            _shapes_or_hulls(self._mapped.shapes, pairs.on_map),
            _shapes_or_hulls(self._actual.shapes, pairs.in_reference),
            progress=progress,
            chunk=_PAIRS_PER_CHUNK,
        )
        giou = generalised_iou(pairs.shared, self._unions(pairs), enclosing)
        return np.column_stack([self.iou(pairs), np.minimum(giou, 1)])

    def _unions(self, pairs: Pairs) -> np.ndarray:
        return np.asarray(self._map_areas[pairs.on_map] + self._reference_areas[pairs.in_reference] - pairs.shared)

    def _iou_limit(self) -> np.ndarray:
        """For each pair of pieces, the most that their objects' IoU can be. It spares most intersections."""
        on_map, in_reference = self._on_map, self._in_reference
        boxes = shapely.bounds(self._mapped.shapes)[on_map], shapely.bounds(self._actual.shapes)[in_reference]
        box_overlap = (np.minimum(*boxes)[:, 2:] - np.maximum(*boxes)[:, :2]).prod(1)
        smaller_areas = np.minimum(self._map_areas[on_map], self._reference_areas[in_reference])
        return self.iou(Pairs(on_map, in_reference, shared=np.minimum(smaller_areas, box_overlap)))

    def _summed(self, chosen: np.ndarray, areas: np.ndarray) -> Pairs:
        """Adds up what the chosen pairs of pieces share, for each pair of objects."""
        count = max(len(self._actual.shapes), 1)
        keys = self._on_map[chosen].astype(np.int64) * count + self._in_reference[chosen]
        keys, pair_of_pieces = np.unique(keys, return_inverse=True)
        on_map, in_reference = np.divmod(keys, count)
        return Pairs(on_map, in_reference, shared=np.bincount(pair_of_pieces, areas, len(keys)))


def _shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(shapely.area(shapely.intersection(first, second)))


def _shapes_or_hulls(shapes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The shapes at these indices, with its convex hull in the place of a large one that comes several times."""
    is_repeated = np.bincount(indices, minlength=len(shapes)) > 1
    is_replaced = is_repeated & (shapely.get_num_coordinates(shapes) > _FEW_VERTICES)
    shapes = shapes.copy()
    shapes[is_replaced] = shapely.convex_hull(shapes[is_replaced])
    return shapes[indices]


def _nearest_apart(
    wanted: np.ndarray, pieces: Pieces, objects: Objects, other_pieces: Pieces, others: Objects, progress: Progress
) -> np.ndarray:
    """Pairs each wanted object with all its equally nearest of the same class, as (2, pairs) indices."""
    pieces = pieces.where(wanted[pieces.owners])
    classes, other_classes = objects.classes[pieces.owners], others.classes[other_pieces.owners]
    pairs = [np.empty((2, 0), np.intp)]
    least_distances = np.full(len(wanted), np.inf)
    for value in np.unique(classes):
        own, other = pieces.where(classes == value), other_pieces.where(other_classes == value)
        queried, found, distances = _nearest_shapes(own.shapes, other.shapes, progress)
        # An object is as near as its nearest piece.
        owners = own.owners[queried]
        np.minimum.at(least_distances, owners, distances)
        pairs.append(np.array([owners, other.owners[found]])[:, distances == least_distances[owners]])
    return np.concatenate(pairs, axis=1)


def _nearest_shapes(shapes: np.ndarray, others: np.ndarray, progress: Progress) -> list[np.ndarray]:
    """Pairs each shape with its equally nearest among the others. Gives both indices and the distances."""
    tree = shapely.STRtree(others)

    def search(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        some = shapes[start : start + _PAIRS_PER_CHUNK].copy()
        (queried, found), distances = tree.query_nearest(some, return_distance=True)
        return queried + start, found, distances

    results = [result for _, result in run_tasks(search, range(0, len(shapes), _PAIRS_PER_CHUNK), progress.quiet())]
    return [np.concatenate(column) for column in zip(*results, strict=True)]


def _joined(meeting: Pairs, on_map: np.ndarray, in_reference: np.ndarray) -> Pairs:
    """The pairs that meet, followed by pairs that lie apart."""
    apart = Pairs(on_map, in_reference, shared=np.zeros(len(on_map)))
    return Pairs(*map(np.concatenate, zip(meeting, apart, strict=True)))
