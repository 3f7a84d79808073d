"""Matches mapped objects with reference objects, and scores each pair by IoU and GIoU."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ..arithmetic import mean_of_known, ratio
from ..progress import SILENT, Progress
from .object_pairs import Layers, Objects

# The columns of an array of scores.
IOU, GIOU = 0, 1
# An IoU must pass the threshold by this much, so that rounding cannot make a match of an IoU that equals it.
_ROUNDING = 1e-12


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
    layers = Layers(mapped, actual, progress.quiet())
    pairs = layers.candidates(threshold, progress.part(0, 0.5))
    pairs = pairs.where(_best_pairs(pairs.on_map, pairs.in_reference, layers.iou(pairs), threshold))
    scores = layers.scores(pairs, enclosure, progress.part(0.5, 0.7))
    map_side = _side(mapped, pairs.on_map, scores)
    reference_side = _side(actual, pairs.in_reference, scores)

    of_map, of_reference = layers.nearest(~map_side.matched, ~reference_side.matched, progress.part(0.7, 0.9))
    scores = layers.scores(of_map, enclosure, progress.part(0.9, 0.95))
    _keep_best(map_side, of_map.on_map, of_map.in_reference, scores)
    scores = layers.scores(of_reference, enclosure, progress.part(0.95, 1))
    _keep_best(reference_side, of_reference.in_reference, of_reference.on_map, scores)
    return map_side, reference_side


def _best_pairs(on_map: np.ndarray, in_reference: np.ndarray, iou: np.ndarray, threshold: float) -> np.ndarray:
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
    return np.array(chosen, np.intp)


def _side(objects: Objects, matched: np.ndarray, scores: np.ndarray) -> Side:
    """The side of a layer, given the indices and scores of the objects that matched. The others get an IoU of 0."""
    count = len(objects.shapes)
    side = Side(matched=np.zeros(count, bool), scores=np.full((count, 2), np.nan))
    side.scores[~shapely.is_missing(objects.shapes), IOU] = 0
    side.matched[matched] = True
    side.scores[matched] = scores
    return side


def _keep_best(side: Side, own: np.ndarray, other: np.ndarray, scores: np.ndarray) -> None:
    """Gives each of the `own` objects the scores of its pair with the highest GIoU."""
    # In the order of rising GIoU the best is assigned last, and so it stands.
    order = np.lexsort((-other, scores[:, GIOU]))
    side.scores[own[order]] = scores[order]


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
