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


@dataclass(frozen=True)
class Objects:
    shapes: np.ndarray  # valid polygons; None for those that take no part
    classes: np.ndarray


@dataclass(frozen=True)
class Side:
    """For each object of one layer. An unmatched object is scored against the nearest of its class."""

    matched: np.ndarray
    partner: np.ndarray  # index in the other layer; -1 for none
    scores: np.ndarray  # (objects, 2) IoU and GIoU


@dataclass(frozen=True)
class Quality:
    pairs: int
    false: int
    missed: int
    segmentation: float
    recognition: float
    panoptic: float
    giou: float


def match(
    mapped: Objects, actual: Objects, enclosure: str = "hull", threshold: float = 0.5, progress: Progress = SILENT
) -> tuple[Side, Side]:
    """Objects of one class match when their IoU is above the threshold: the best pairs first, each object once."""
    score = partial(shape_scores, enclosure=enclosure)
    first, second = shapely.STRtree(actual.shapes).query(mapped.shapes)
    possible = (mapped.classes[first] == actual.classes[second]) & (
        _iou_limit(mapped, actual, first, second) > threshold
    )
    first, second = first[possible], second[possible]
    scores = in_threads(score, mapped.shapes[first], actual.shapes[second], progress=progress.part(0, 0.7), chunk=250)
    sides = [
        Side(np.zeros(n, bool), np.full(n, -1), np.full((n, 2), np.nan))
        for n in (len(mapped.shapes), len(actual.shapes))
    ]
    taken: tuple[set[int], set[int]] = set(), set()
    pairs = []
    order = np.lexsort((second, first, -scores[:, 0]))
    order = order[scores[order, 0] > threshold + 1e-12]
    for pair, a, b in zip(order.tolist(), first[order].tolist(), second[order].tolist(), strict=True):
        if a not in taken[0] and b not in taken[1]:
            taken[0].add(a)
            taken[1].add(b)
            pairs.append(pair)
    for side, own, other in ((sides[0], first[pairs], second[pairs]), (sides[1], second[pairs], first[pairs])):
        side.matched[own], side.partner[own], side.scores[own] = True, other, scores[pairs]
    for side, objects, others, part in ((sides[0], mapped, actual, (0.7, 0.85)), (sides[1], actual, mapped, (0.85, 1))):
        lonely = ~side.matched & ~shapely.is_missing(objects.shapes)
        side.scores[lonely, 0] = 0
        own, other = _nearest(objects, others, lonely)
        found = in_threads(score, objects.shapes[own], others.shapes[other], progress=progress.part(*part), chunk=250)
        best = np.lexsort((-other, found[:, 1]))  # rising, so that the best is assigned last
        side.partner[own[best]], side.scores[own[best]] = other[best], found[best]
    return sides[0], sides[1]


def _iou_limit(mapped: Objects, actual: Objects, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The most that each pair's IoU can be, from areas and boxes alone. It spares most intersections."""
    boxes = shapely.bounds(mapped.shapes)[first], shapely.bounds(actual.shapes)[second]
    areas = shapely.area(mapped.shapes)[first], shapely.area(actual.shapes)[second]
    shared = np.minimum(np.minimum(*areas), (np.minimum(*boxes)[:, 2:] - np.maximum(*boxes)[:, :2]).prod(1))
    return ratio(shared, areas[0] + areas[1] - shared)


def _nearest(objects: Objects, others: Objects, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of each wanted object and all its equally nearest of the same class."""
    pairs = [np.empty((2, 0), int)]
    for value in np.unique(objects.classes[wanted]):
        own, other = np.flatnonzero(wanted & (objects.classes == value)), np.flatnonzero(others.classes == value)
        found = shapely.STRtree(others.shapes[other]).query_nearest(objects.shapes[own])
        pairs.append(np.array([own[found[0]], other[found[1]]]))
    own, other = np.concatenate(pairs, 1)
    return own, other


def quality(scores: np.ndarray, false: int, missed: int) -> Quality:
    """Panoptic quality, from the (pairs, 2) IoU and GIoU of one class."""
    pairs = len(scores)
    count = pairs + false / 2 + missed / 2
    shares = float(ratio(pairs, count)), float(ratio(scores[:, 0].sum(), count))
    return Quality(pairs, false, missed, mean_of_known(scores[:, 0]), *shares, mean_of_known(scores[:, 1]))
