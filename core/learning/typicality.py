"""Says how far each drawn polygon should sway the classifier.

A correction lies where the map was wrong, so it is an odd member of its class. If it counted like the first polygons,
it would pull the border between two classes too far, and cause more errors than it mends.
"""

from __future__ import annotations

import numpy as np

from .labelled import Labelled
from .regression import main_directions, squared_distances

_LEAST_TRUST = 0.2  # in a polygon that all the others contradict
_STEEPNESS = 6.0  # of the rise in trust, over the margin by which the others get a polygon right
_PENALTY = 1.0
_ROUNDS = 3
_DIRECTIONS = 8
_MOST_GROUND = 3.0  # times that of the class's median polygon
_THINNING = 3  # Neighbouring pixels are so alike that one in three will do.


def by_agreement(labelled: Labelled, inputs: np.ndarray) -> np.ndarray:
    """For each pixel, from 0 to 1: how well the other polygons predict its polygon's class, from the `inputs`.

    That is a ridge regression on the polygons' means, for which leaving each one out has a closed form.
    """
    means, index = labelled.polygon_means(inputs)
    classes = np.zeros(len(means), int)
    classes[index] = labelled.classes
    is_own = np.arange(classes.max() + 1) == classes[:, None]
    trust = np.ones(len(means))
    for _ in range(_ROUNDS):
        weighted = means.T * (trust / np.bincount(classes, trust)[classes] / is_own.shape[1])
        hat = means @ np.linalg.solve(weighted @ means + _PENALTY * np.eye(means.shape[1]), weighted)
        leverage = hat.diagonal()[:, None]
        predicted = (hat @ is_own - leverage * is_own) / (1 - leverage)
        margin = predicted[is_own] - np.where(is_own, -np.inf, predicted).max(1)
        trust = _LEAST_TRUST + (1 - _LEAST_TRUST) * (1 + np.tanh(_STEEPNESS * margin / 2)) / 2
    return trust[index]


def by_ground(labelled: Labelled, scene: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """For each pixel, about 1: how much of the scene looks more like its polygon than like any other."""
    directions = main_directions(labelled.features, scaling, _DIRECTIONS)
    _, firsts, index, sizes = np.unique(labelled.polygons, return_index=True, return_inverse=True, return_counts=True)
    some = np.union1d(firsts, np.arange(0, len(index), _THINNING))
    nearest = squared_distances(directions(scene[::_THINNING]), directions(labelled.features[some])).argmin(1)
    # A large polygon weighs more already.
    ground = ((np.bincount(index[some[nearest]], minlength=len(sizes)) + 1) / np.sqrt(sizes))[index]
    medians = np.array([np.median(ground[labelled.classes == value]) for value in range(labelled.classes.max() + 1)])
    return np.asarray(np.sqrt(np.minimum(ground / medians[labelled.classes], _MOST_GROUND)))
