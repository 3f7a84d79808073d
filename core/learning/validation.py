"""Cross-validation by whole polygons: each is mapped by a head that has seen none of its pixels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..accuracy.matrix import score
from ..arithmetic import mean_of_known
from ..progress import Progress
from .head import Head, softmax
from .labelled import Labelled

FOLDS = 4


@dataclass(frozen=True)
class Validation:
    """Error matrices over the labelled pixels. Rows are the map's classes, and columns those of the labels."""

    counts: np.ndarray
    expected: np.ndarray  # the same from the probabilities, which also tells two heads apart that make no error

    @property
    def is_tested(self) -> np.ndarray:
        """For each class, whether it has a score. A class with a single polygon has none."""
        return np.asarray(self.counts.sum(0) > 0)

    @property
    def mean_iou(self) -> float:
        """Over the tested classes; NaN if there are none."""
        return mean_of_known(score(self.counts).iou[self.is_tested])

    @property
    def merit(self) -> float:
        """What heads are compared by; NaN if no class was tested."""
        return self.mean_iou + mean_of_known(score(self.expected).iou[self.is_tested])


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
    counts, expected = np.zeros_like(unit), np.zeros_like(unit)
    folds = folds_of(labelled.classes, labelled.polygons, seed)
    for fold in np.unique(folds[folds >= 0]):
        progress.check()
        held_out = labelled.only(folds == fold)
        scores = fit(labelled.only(folds != fold)).scores(held_out.features)
        truth = unit[held_out.classes] * held_out.areas[:, None]
        counts += unit[scores.argmax(1)].T @ truth
        expected += softmax(scores).T @ truth
    return Validation(counts, expected)
