"""Matches mapped objects with reference objects, and scores each pair by IoU and GIoU."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from ..arithmetic import mean_of_known, ratio
from ..geo.geometry import in_threads
from ..progress import SILENT, Progress
from .giou import shape_scores

# The columns of an array of scores.
IOU, GIOU = 0, 1
# An IoU must pass the threshold by this much, so that rounding cannot make a match of an IoU that equals it.
_ROUNDING = 1e-12
# How many pairs of shapes a thread scores at a time.
_PAIRS_PER_CHUNK = 250


@dataclass(frozen=True)
class Objects:
    """The objects of one layer."""

    shapes: np.ndarray  # valid polygons; None for those that take no part
    classes: np.ndarray


@dataclass(frozen=True)
class Side:
    """How each object of one layer fared. An unmatched object is scored against the nearest of its class."""

    matched: np.ndarray  # (objects,) booleans
    scores: np.ndarray  # (objects, 2) IoU and GIoU; NaN where there is nothing to score


@dataclass(frozen=True)
class Quality:
    """The scores of one class. The fields are in the order of the table of metrics."""

    pairs: int  # matched objects
    false: int  # objects that are only on the map
    missed: int  # objects that are only in the reference
    segmentation: float  # the mean IoU of the pairs
    recognition: float  # the F1 score of finding objects
    panoptic: float  # segmentation times recognition
    giou: float  # the mean GIoU of the pairs


def match(
    mapped: Objects, actual: Objects, enclosure: str = "hull", threshold: float = 0.5, progress: Progress = SILENT
) -> tuple[Side, Side]:
    """Pairs mapped objects with reference objects, and returns the map's side and then the reference's.

    Objects of one class match when their IoU is above the threshold: the best pairs first, and each object once.
    """
    on_map, in_reference = _candidates(mapped, actual, threshold)
    scores = _score_pairs(mapped.shapes[on_map], actual.shapes[in_reference], enclosure, progress.part(0, 0.7))
    chosen = _best_pairs(on_map, in_reference, scores[:, IOU], threshold)
    map_side = _side(len(mapped.shapes), on_map[chosen], scores[chosen])
    reference_side = _side(len(actual.shapes), in_reference[chosen], scores[chosen])
    _score_unmatched(map_side, mapped, actual, enclosure, progress.part(0.7, 0.85))
    _score_unmatched(reference_side, actual, mapped, enclosure, progress.part(0.85, 1))
    return map_side, reference_side


def _candidates(mapped: Objects, actual: Objects, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that may match, as indices into the map's objects and into the reference's."""
    on_map, in_reference = shapely.STRtree(actual.shapes).query(mapped.shapes)
    same_class = mapped.classes[on_map] == actual.classes[in_reference]
    possible = same_class & (_iou_limit(mapped, actual, on_map, in_reference) > threshold)
    return on_map[possible], in_reference[possible]


def _iou_limit(mapped: Objects, actual: Objects, on_map: np.ndarray, in_reference: np.ndarray) -> np.ndarray:
    """The most that each pair's IoU can be, from areas and boxes alone. It spares most intersections."""
    boxes = shapely.bounds(mapped.shapes)[on_map], shapely.bounds(actual.shapes)[in_reference]
    box_overlap = (np.minimum(*boxes)[:, 2:] - np.maximum(*boxes)[:, :2]).prod(1)
    map_areas = shapely.area(mapped.shapes)[on_map]
    reference_areas = shapely.area(actual.shapes)[in_reference]
    most_shared = np.minimum(np.minimum(map_areas, reference_areas), box_overlap)
    return ratio(most_shared, map_areas + reference_areas - most_shared)


def _score_pairs(first: np.ndarray, second: np.ndarray, enclosure: str, progress: Progress) -> np.ndarray:
    score = partial(shape_scores, enclosure=enclosure)
    return in_threads(score, first, second, progress=progress, chunk=_PAIRS_PER_CHUNK)


def _best_pairs(on_map: np.ndarray, in_reference: np.ndarray, iou: np.ndarray, threshold: float) -> list[int]:
    """Chooses among the candidate pairs by falling IoU, so that no object is used twice. Ties go to earlier objects."""
    order = np.lexsort((in_reference, on_map, -iou))
    order = order[iou[order] > threshold + _ROUNDING]
    taken_on_map: set[int] = set()
    taken_in_reference: set[int] = set()
    chosen = []
    for pair, mapped, actual in zip(order.tolist(), on_map[order].tolist(), in_reference[order].tolist(), strict=True):
        if mapped not in taken_on_map and actual not in taken_in_reference:
            taken_on_map.add(mapped)
            taken_in_reference.add(actual)
            chosen.append(pair)
    return chosen


def _side(count: int, matched: np.ndarray, scores: np.ndarray) -> Side:
    """The side of a layer with `count` objects, given the indices and scores of those that matched."""
    side = Side(matched=np.zeros(count, bool), scores=np.full((count, 2), np.nan))
    side.matched[matched] = True
    side.scores[matched] = scores
    return side


def _score_unmatched(side: Side, objects: Objects, others: Objects, enclosure: str, progress: Progress) -> None:
    """Fills in each unmatched object's scores against the nearest of its class. With none, it has only an IoU of 0."""
    unmatched = ~side.matched & ~shapely.is_missing(objects.shapes)
    side.scores[unmatched, IOU] = 0
    own, other = _nearest(objects, others, unmatched)
    scores = _score_pairs(objects.shapes[own], others.shapes[other], enclosure, progress)
    # Several may be equally near. In the order of rising GIoU the best is assigned last, and so it stands.
    order = np.lexsort((-other, scores[:, GIOU]))
    side.scores[own[order]] = scores[order]


def _nearest(objects: Objects, others: Objects, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs each wanted object with all its equally nearest of the same class, as indices into the two layers."""
    pairs = [np.empty((2, 0), int)]
    for value in np.unique(objects.classes[wanted]):
        own = np.flatnonzero(wanted & (objects.classes == value))
        other = np.flatnonzero(others.classes == value)
        queried, nearest = shapely.STRtree(others.shapes[other]).query_nearest(objects.shapes[own])
        pairs.append(np.array([own[queried], other[nearest]]))
    own, other = np.concatenate(pairs, 1)
    return own, other


def quality(scores: np.ndarray, false: int, missed: int) -> Quality:
    """Computes the panoptic quality of one class, from the (pairs, 2) IoU and GIoU of its matched objects.

    >>> found = quality(np.array([[0.75, 0.5]]), false=1, missed=1)
    >>> found.segmentation, found.recognition, found.panoptic
    (0.75, 0.5, 0.375)
    """
    pairs = len(scores)
    objects = pairs + false / 2 + missed / 2
    return Quality(
        pairs=pairs,
        false=false,
        missed=missed,
        segmentation=mean_of_known(scores[:, IOU]),
        recognition=float(ratio(pairs, objects)),
        panoptic=float(ratio(scores[:, IOU].sum(), objects)),
        giou=mean_of_known(scores[:, GIOU]),
    )
