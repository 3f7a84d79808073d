"""The NDVI thresholds and class order with the best mean IoU, from a histogram of NDVI by class."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .ndvi import Rule

STEPS_PER_UNIT = 1000
BINS = 2 * STEPS_PER_UNIT + 1
MAX_FITTED_CLASSES = 8
_EDGES = (np.arange(-STEPS_PER_UNIT, STEPS_PER_UNIT + 2) / STEPS_PER_UNIT).astype(np.float32)
_COARSE_CUTS = 300


def bin_of(index: np.ndarray) -> np.ndarray:
    """Agrees exactly with comparing against a bin's lower edge as a threshold."""
    nearest = (index * np.float32(STEPS_PER_UNIT) + np.float32(STEPS_PER_UNIT + 0.5)).astype(np.intp)
    return nearest - (index < _EDGES.take(nearest))


def best_rule(histogram: np.ndarray, classes: Sequence[int]) -> tuple[Rule, float]:
    """For a (classes, BINS) histogram. Also returns the rule's mean IoU."""
    occupied = np.flatnonzero(histogram.sum(0))
    below = np.pad(np.cumsum(histogram[:, occupied], 1), ((0, 0), (1, 0))).astype(float)
    stride = -(-len(occupied) // _COARSE_CUTS)
    # First among a few cuts, spread by value and by each class's mass, then among all those near the best.
    quantiles = [np.searchsorted(mass, np.linspace(0, mass[-1], 30)) for mass in below]
    cuts = np.unique(np.concatenate([np.arange(0, len(occupied), stride), [len(occupied)], *quantiles]))
    _, _, ends = _best_partition(below, cuts)
    near = np.add.outer([0, *ends], np.arange(-3 * stride, 3 * stride + 1))
    score, order, ends = _best_partition(below, np.unique(near.clip(0, len(occupied))))
    used = [(k, end) for k, start, end in zip(order, [0, *ends], ends, strict=False) if end > start]
    # In the middle of any gap between the classes.
    edges = [(occupied[end - 1] + 1 + occupied[end]) // 2 for _, end in used[:-1]]
    thresholds = tuple((int(edge) - STEPS_PER_UNIT) / STEPS_PER_UNIT for edge in edges)
    return Rule(thresholds, tuple(classes[k] for k, _ in used)), score / len(classes)


def _best_partition(below: np.ndarray, cuts: np.ndarray) -> tuple[float, list[int], list[int]]:
    """A class's IoU depends on its own interval alone, so the best order builds up over sets of classes."""
    mass = below[:, cuts]
    hits = mass[:, None, :] - mass[:, :, None]  # class, from, to
    with np.errstate(divide="ignore", invalid="ignore"):
        iou = hits / (hits.sum(0) + below[:, -1, None, None] - hits)
    iou[:, cuts[:, None] > cuts] = -np.inf
    best = np.full((1 << len(below), len(cuts)), -np.inf)  # classes used, cut reached
    best[0, 0] = 0
    for used in range(1, len(best)):
        for k in _members(used):
            np.maximum(best[used], (best[used ^ (1 << k)][:, None] + iou[k]).max(0), out=best[used])
    used, end, order, ends = len(best) - 1, len(cuts) - 1, [], []
    while used:
        options = {k: best[used ^ (1 << k)] + iou[k, :, end] for k in _members(used)}
        last = max(options, key=lambda k: options[k].max())
        order.append(last)
        ends.append(int(cuts[end]))
        used, end = used ^ (1 << last), int(options[last].argmax())
    return float(best[-1, -1]), order[::-1], ends[::-1]


def _members(used: int) -> list[int]:
    return [k for k in range(used.bit_length()) if used >> k & 1]
