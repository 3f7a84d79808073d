"""Fits a head to the features of labelled pixels. It takes three steps.

1. A logistic regression on the features, and on bumps round the typical colours of each class. The classes weigh the
   same in it, because people draw about as many polygons for a rare class as for a common one. Corrections are
   odd cases, so untypical polygons weigh less.
2. The share of each class on the image is estimated, and the scores are shifted towards those shares.
3. Polygons that still come out wrong get bumps of their own, which change only ground that looks much like them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .head import Affine, Branch, Head, softmax, with_squares
from .labelled import Labelled
from .messages import Layout
from .regression import bumps_at, main_directions, regress, squared_distances, typical_points
from .repairs import repaired
from .typicality import by_agreement, by_ground

# These were chosen on half of the Sentinel-2 patches, the north of Zion, and French aerial imagery.
_PENALTY = 0.012  # on the squares of the weights
_BIAS_INPUT = 10.0  # a large constant input, so that the bias is hardly penalised
_COLOUR_DIRECTIONS = 5
_WHITENING = 0.3  # 0 would leave brightness to outweigh all else, and 0.5 would make noise as large as it
_BUMPS_OF_A_CLASS, _MOST_BUMPS = 5, 64
_BUMP_REACH = 0.5  # the share of the labelled pixels that a bump of colour reaches
_BUMP_EMPHASIS = 2.0
_GAUSSIAN_WEIGHT = 0.2  # of a Gaussian classifier of colours, which gives unseen colours to the most varied class
_COVARIANCE_FLOOR = 0.003
# An estimate of the shares errs where classes overlap, so it counts in part. That of a rare class tends to be too high,
# because a few labels miss the odd members of the common classes. So rarity counts once more.
_SHARE_WEIGHT = 0.35
_RARE = 1 / 3  # of an even share
_LEAST_SHARE = 0.01  # of an even share
_SHARE_STEPS = 5  # With more, the estimate runs away where the probabilities are too even.


def fit_head(labelled: Labelled, scene: np.ndarray, layout: Layout, by_colour: bool, seed: int) -> Head:
    """Fits a head. `scene` holds the features of pixels from all over the image. Every class must have a pixel.

    `by_colour` is for features without a network's. Pixels that look alike then are alike, which the fit makes use of.
    """
    generator = np.random.default_rng(seed)
    features, classes = labelled.features, labelled.classes
    # The scene's spread keeps a feature that is the same in all labels from being blown up.
    gain = layout.emphasis / (features.std(0) + 0.1 * scene.std(0) + 1e-3)
    standard = Affine(np.diag(gain), -features.mean(0) * gain)

    colours = main_directions(features, np.eye(len(gain))[:, layout.spectrum], _COLOUR_DIRECTIONS, _WHITENING)
    coordinates = colours(features)
    directions = _with_pair_sums(colours)
    bumps = _padded(_colour_bumps(coordinates, classes, generator), len(directions.bias))
    terms = with_squares(directions(features))
    inputs = [standard(features), _BUMP_EMPHASIS * np.maximum(bumps(terms), 0), np.full((len(terms), 1), _BIAS_INPUT)]
    trust = np.ones(len(classes))
    if labelled.are_drawn:
        trust = by_agreement(labelled, np.hstack(inputs))
        if by_colour:
            trust *= by_ground(labelled, scene, standard.weights)
    no_scores = np.zeros((len(classes), classes.max() + 1))
    weights = regress(np.hstack(inputs), classes, labelled.weights(trust), _PENALTY, no_scores)
    linear, bump_scores, bias = np.split(weights, [len(gain), -1])

    bias = standard.bias @ linear + _BIAS_INPUT * bias[0]
    term_scores = np.zeros((terms.shape[1], len(bias)))
    if by_colour:
        quadratic = _gaussian_scores(coordinates, classes, trust)
        term_scores = _GAUSSIAN_WEIGHT * quadratic.weights
        bias += _GAUSSIAN_WEIGHT * quadratic.bias
    branch = Branch(directions, bumps, _BUMP_EMPHASIS * bump_scores, term_scores)
    head = Head(Affine(standard.weights @ linear, bias), (branch,))

    shift = _shift_to(class_shares(softmax(head.scores(scene))))
    head = replace(head, linear=Affine(head.linear.weights, bias + shift))
    return repaired(head, labelled, generator)


def _with_pair_sums(directions: Affine) -> Affine:
    """Adds the sum of each pair of directions. Any quadratic form is then linear in the squares."""
    unit = np.eye(len(directions.bias))
    first, second = np.triu_indices(len(unit), 1)
    sums = np.hstack([unit, unit[:, first] + unit[:, second]])
    return Affine(directions.weights @ sums, directions.bias @ sums)


def _gaussian_scores(coordinates: np.ndarray, classes: np.ndarray, trust: np.ndarray) -> Affine:
    """The log-likelihood of a Gaussian for each class, from the terms of the coordinates with their pair sums."""
    count = coordinates.shape[1]
    first, second = np.triu_indices(count, 1)
    shares = (np.arange(classes.max() + 1)[:, None] == classes) * trust
    shares /= shares.sum(1, keepdims=True)
    means = shares @ coordinates
    deviations = coordinates - means[classes]
    covariances = [(deviations.T * own) @ deviations for own in shares]
    sizes = np.bincount(classes)
    pooled = np.average(covariances, axis=0, weights=sizes)
    weights, biases = [], []
    for mean, own, size in zip(means, covariances, sizes, strict=True):
        # A class of a few points borrows the shape of all the classes.
        covariance = (size * own + 2 * count * pooled) / (size + 2 * count) + _COVARIANCE_FLOOR * np.eye(count)
        form = -0.5 * np.linalg.inv(covariance)
        # 2 x y = (x + y)² - x² - y²
        of_squares = 2 * form.diagonal() - form.sum(1)
        weights.append(np.concatenate([-2 * form @ mean, np.zeros(len(first)), of_squares, form[first, second]]))
        biases.append(mean @ form @ mean - 0.5 * np.linalg.slogdet(covariance)[1])
    return Affine(np.transpose(weights), np.array(biases))


def _colour_bumps(coordinates: np.ndarray, classes: np.ndarray, generator: np.random.Generator) -> Affine:
    class_count = int(classes.max()) + 1
    each = max(min(_BUMPS_OF_A_CLASS, _MOST_BUMPS // class_count), 1)
    in_order = dict.fromkeys(classes.tolist())  # as they lie on the image, whatever their numbers
    centres = np.vstack([typical_points(coordinates[classes == index], each, generator) for index in in_order])
    return bumps_at(centres, np.quantile(squared_distances(coordinates, centres), _BUMP_REACH, axis=0))


def _padded(bumps: Affine, count: int) -> Affine:
    """The same bumps, for the terms of `count` directions of which they use only the first."""
    halves = [np.pad(half, [(0, count - len(half)), (0, 0)]) for half in np.split(bumps.weights, 2)]
    return Affine(np.vstack(halves), bumps.bias)


def class_shares(probabilities: np.ndarray) -> np.ndarray:
    """The share of each class among pixels, from a classifier that takes all as equally common (Saerens et al. 2002).

    >>> class_shares(np.array([[0.95, 0.05]] * 86 + [[0.05, 0.95]] * 14)).round(1).tolist()
    [0.9, 0.1]
    """
    even = 1 / probabilities.shape[1]
    shares = np.full(probabilities.shape[1], even)
    for _ in range(_SHARE_STEPS):
        shares *= (1 / (probabilities @ shares)) @ probabilities / len(probabilities)
        shares = (1 - _LEAST_SHARE) * shares + _LEAST_SHARE * even
    return shares


def _shift_to(shares: np.ndarray) -> np.ndarray:
    """What to add to the scores of classes that have these shares of the image."""
    relative = shares * len(shares)
    return np.asarray(_SHARE_WEIGHT * np.log(relative) + np.log(np.minimum(relative / _RARE, 1)))
