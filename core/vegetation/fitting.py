"""Finds the NDVI thresholds and class order with the best mean IoU, from a histogram of NDVI by class.

Empty bins are dropped first. A *cut* is a place between the bins that remain: cut `i` has `i` of them below it.
A rule gives each class the interval between two cuts.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arithmetic import divide_up, ratio
from .ndvi import Rule

STEPS_PER_UNIT = 1000  # thresholds are fitted to three decimals
BINS = 2 * STEPS_PER_UNIT + 1  # from -1 to 1; the last bin holds exactly 1
MAX_FITTED_CLASSES = 8  # the search visits every set of classes, so each further class more than doubles its time
_LOWER_EDGES = (np.arange(-STEPS_PER_UNIT, STEPS_PER_UNIT + 2) / STEPS_PER_UNIT).astype(np.float32)

# The search takes time and memory as the square of the number of cuts. It therefore runs twice: first among a few
# cuts, and then among all those near the best.
_EVEN_CUTS = 300  # the first search has up to this many cuts, a stride apart,
_CUTS_PER_CLASS = 30  # and this many at the quantiles of each class, so that it misses no narrow class
_NEAR_STRIDES = 3  # the second search reaches this far to each side


class _Partition(NamedTuple):
    """A division of the bins into one interval for each class. An interval may be empty."""

    iou_sum: float  # over all classes
    order: list[int]  # the classes, as rows of the histogram, from low NDVI to high
    ends: list[int]  # the cut at which each of them ends


def bin_of(index: np.ndarray) -> np.ndarray:
    """The histogram bin of each float32 NDVI value. None may be NaN.

    >>> bin_of(np.array([-1, 0.1999, 0.2, 1], np.float32)).tolist()
    [0, 1199, 1200, 2000]
    """
    # Going to the nearest edge and comparing with it agrees exactly with using that edge as a threshold.
    nearest_edge = (index * np.float32(STEPS_PER_UNIT) + np.float32(STEPS_PER_UNIT + 0.5)).astype(np.intp)
    return nearest_edge - (index < _LOWER_EDGES.take(nearest_edge))


def best_rule(histogram: np.ndarray, classes: Sequence[int]) -> tuple[Rule, float]:
    """The rule with the best mean IoU, and that mean. The rule leaves out a class that is best given no interval.

    `histogram` is (classes, BINS) and counts the pixels of each class in each bin. Every class needs some pixels.

    >>> histogram = np.zeros((2, BINS), int)
    >>> histogram[0, 1600] = 50  # class 1 has an NDVI of 0.6
    >>> histogram[1, 1200] = 80  # class 3 has an NDVI of 0.2
    >>> best_rule(histogram, classes=[1, 3])
    (Rule(thresholds=(0.4,), classes=(3, 1)), 1.0)
    """
    occupied_bins = np.flatnonzero(histogram.sum(axis=0))
    last_cut = len(occupied_bins)
    cumulative = np.cumsum(histogram[:, occupied_bins], axis=1)
    pixels_below = np.pad(cumulative, ((0, 0), (1, 0))).astype(float)  # (class, cut)

    stride = divide_up(last_cut, _EVEN_CUTS)
    even_cuts = np.arange(0, last_cut, stride)
    quantile_cuts = [np.searchsorted(row, np.linspace(0, row[-1], _CUTS_PER_CLASS)) for row in pixels_below]
    coarse = _best_partition(pixels_below, np.unique(np.concatenate([even_cuts, [last_cut], *quantile_cuts])))

    reach = _NEAR_STRIDES * stride
    near_cuts = np.add.outer([0, *coarse.ends], np.arange(-reach, reach + 1))
    best = _best_partition(pixels_below, np.unique(near_cuts.clip(0, last_cut)))
    return _as_rule(best, occupied_bins, classes), best.iou_sum / len(classes)


def _as_rule(partition: _Partition, occupied_bins: np.ndarray, classes: Sequence[int]) -> Rule:
    """Turns the intervals that are not empty into NDVI thresholds and classes."""
    thresholds = []
    rule_classes = []
    start = 0
    for row, end in zip(partition.order, partition.ends, strict=True):
        if end == start:
            continue
        if start > 0:
            # The threshold goes in the middle of any gap between this class and the one below.
            edge = int(occupied_bins[start - 1] + 1 + occupied_bins[start]) // 2
            thresholds.append((edge - STEPS_PER_UNIT) / STEPS_PER_UNIT)
        rule_classes.append(classes[row])
        start = end
    return Rule(tuple(thresholds), tuple(rule_classes))


def _best_partition(pixels_below: np.ndarray, cuts: np.ndarray) -> _Partition:
    """The best partition whose intervals end at these cuts, by dynamic programming.

    A class's IoU depends on its own interval alone. So the best way for a set of classes to fill the bins up to a cut
    is the best way for all but one of them to reach an earlier cut, followed by that one. A set of classes is held as
    an integer, with one bit for each row of the histogram.
    """
    iou = _iou_of_intervals(pixels_below, cuts)
    all_classes = (1 << len(pixels_below)) - 1
    best_sum = np.full((all_classes + 1, len(cuts)), -np.inf)  # (set of classes, cut reached)
    best_sum[0, 0] = 0
    for class_set in range(1, all_classes + 1):
        for last in _members(class_set):
            sums = best_sum[_without(class_set, last)][:, None] + iou[last]  # (start, end) of the last interval
            np.maximum(best_sum[class_set], sums.max(axis=0), out=best_sum[class_set])

    # Walk back from the top, and find at each step the class and the start that gave the best sum.
    order: list[int] = []
    ends: list[int] = []
    class_set = all_classes
    end = len(cuts) - 1
    while class_set:
        sums_by_start = {row: best_sum[_without(class_set, row)] + iou[row, :, end] for row in _members(class_set)}
        last = max(sums_by_start, key=lambda row: sums_by_start[row].max())
        order.insert(0, last)
        ends.insert(0, int(cuts[end]))
        class_set = _without(class_set, last)
        end = int(sums_by_start[last].argmax())
    return _Partition(iou_sum=float(best_sum[-1, -1]), order=order, ends=ends)


def _iou_of_intervals(pixels_below: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The IoU of each class on each interval, as (class, start, end). It is -inf where the start is above the end."""
    at_cuts = pixels_below[:, cuts]
    intersection = at_cuts[:, None, :] - at_cuts[:, :, None]
    in_interval = intersection.sum(axis=0)
    in_class = pixels_below[:, -1, None, None]
    iou = ratio(intersection, in_interval + in_class - intersection)
    iou[:, cuts[:, None] > cuts] = -np.inf
    return iou


def _members(class_set: int) -> list[int]:
    return [row for row in range(class_set.bit_length()) if class_set & (1 << row)]


def _without(class_set: int, row: int) -> int:
    return class_set & ~(1 << row)
