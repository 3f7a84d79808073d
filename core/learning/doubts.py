"""Finds the few places where another label would teach most.

Such a place is one where the head hesitates, and which looks like much other ground where it hesitates too.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .head import Head, softmax
from .messages import Layout
from .regression import squared_distances

MOST_DOUBTS = 10
_CANDIDATES = 600  # the most doubtful pixels of the sample, which are compared with each other
_ALIKE = 0.1  # this share of the pairs of candidates counts as alike
_APART = 0.03  # of the longer side of the sampled ground


@dataclass(frozen=True)
class Doubts:
    """Pixels of the image, the most useful first. Classes are counted from 0."""

    rows: np.ndarray
    columns: np.ndarray
    mapped: np.ndarray  # the most probable class
    second: np.ndarray  # the next one
    probability: np.ndarray  # of the mapped class


def find_doubts(head: Head, layout: Layout, features: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Doubts:
    """Chooses among unlabelled pixels, given their (pixels, features) and their places."""
    probabilities = softmax(head.scores(features))
    second, mapped = np.argsort(probabilities, axis=1)[:, -2:].T
    runner_up, best = np.sort(probabilities, axis=1)[:, -2:].T
    chosen = _most_telling(1 - (best - runner_up), features, layout, np.column_stack([rows, columns]))
    return Doubts(rows[chosen], columns[chosen], mapped[chosen], second[chosen], best[chosen])


def _most_telling(doubt: np.ndarray, features: np.ndarray, layout: Layout, places: np.ndarray) -> np.ndarray:
    """Takes the pixel that stands for most doubt, counts that doubt as settled, and takes the next."""
    if not len(doubt):
        return np.empty(0, int)
    candidates = np.argsort(-doubt, kind="stable")[:_CANDIDATES]
    looks = (features[candidates] - features.mean(0)) * layout.emphasis / (features.std(0) + 1e-3)
    distances = squared_distances(looks, looks)
    likeness = np.exp(-distances / max(float(np.quantile(distances, _ALIKE)), 1e-6))
    unsettled = doubt[candidates].astype(float)
    is_free = np.ones(len(candidates), bool)
    least_distance = _APART * np.ptp(places, axis=0).max()
    chosen: list[int] = []
    while len(chosen) < MOST_DOUBTS and is_free.any():
        best = int(np.where(is_free, unsettled * (likeness @ unsettled), -1).argmax())
        chosen.append(best)
        unsettled *= 1 - likeness[best]
        is_free &= np.hypot(*(places[candidates] - places[candidates[best]]).T) > least_distance
    return np.asarray(candidates[chosen])
