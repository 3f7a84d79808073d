"""Cross-validation by whole polygons: each is mapped by a head that has seen none of its pixels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..accuracy.matrix import score
from ..arithmetic import mean_of_known
from ..progress import Progress
from .head import Head
from .labelled import Labelled

FOLDS = 4
_NEEDS_NO_HELP = 0.98  # mean IoU
_CHANCE = 0.7  # the difference in mean IoU that chance explains, times the root of the number of polygons


@dataclass(frozen=True)
class Validation:
    """The error matrix over the labelled pixels. Rows are the map's classes, and columns those of the labels."""

    counts: np.ndarray

    @property
    def is_tested(self) -> np.ndarray:
        """For each class, whether it has a score. A class with a single polygon has none."""
        return np.asarray(self.counts.sum(0) > 0)

    @property
    def mean_iou(self) -> float:
        """Over the tested classes; NaN if there are none."""
        return mean_of_known(score(self.counts).iou[self.is_tested])


def is_network_worth_it(with_network: Validation, without: Validation, polygons: int) -> bool:
    """Whether to keep the network's features: unless the rest needs no help, or does clearly better without them.

    With a few dozen polygons, the two scores differ by 0.1 through chance alone. On aerial imagery, the features made
    the better map in 15 of 16 trials, although they had the higher score in only 5.
    """
    if not without.mean_iou < _NEEDS_NO_HELP:  # or there is no score
        return False
    return with_network.mean_iou > without.mean_iou - _CHANCE / math.sqrt(polygons)


def folds_of(classes: np.ndarray, polygons: np.ndarray, seed: int) -> np.ndarray:
    """Deals each class's polygons out to the folds, and gives each pixel's fold. A class's only polygon gets -1.

    >>> folds_of(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 2]), seed=0).tolist()
    [0, 0, 1, -1]
    """
    generator = np.random.default_rng(seed)
    fold_of_polygon = np.full(polygons.max() + 1, -1)
    dealt = 0
    for index in dict.fromkeys(classes.tolist()):
        own = generator.permutation(np.unique(polygons[classes == index]))
        if len(own) > 1:
            fold_of_polygon[own] = (dealt + np.arange(len(own))) % FOLDS
            dealt += len(own)
    return np.asarray(fold_of_polygon[polygons])


def cross_validate(labelled: Labelled, fit: Callable[[Labelled], Head], seed: int, progress: Progress) -> Validation:
    """Fits a head without each fold in turn, and scores it on that fold."""
    unit = np.eye(labelled.classes.max() + 1)
    counts = np.zeros_like(unit)
    folds = folds_of(labelled.classes, labelled.polygons, seed)
    for fold in np.unique(folds[folds >= 0]):
        progress.check()
        held_out = labelled.only(folds == fold)
        scores = fit(labelled.only(folds != fold)).scores(held_out.features)
        truth = unit[held_out.classes] * held_out.areas[:, None]
        counts += unit[scores.argmax(1)].T @ truth
    return Validation(counts)
