"""Fits a head to the features of labelled pixels. It takes three steps.

1. A logistic regression on the features, and on bumps round the typical colours of each class. The classes weigh the
   same in it, because people draw about as many polygons for a rare class as for a common one.
2. The share of each class on the image is estimated, and the scores are shifted towards those shares.
3. Polygons that still come out wrong get bumps of their own, which change only ground that looks much like them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .head import Affine, Branch, Head, softmax, with_squares
from .messages import Layout

# More polygons than this are a land-cover map. They count by their areas, and need not each come out as labelled.
MOST_DRAWN_POLYGONS = 400

# These were chosen on half of the Sentinel-2 patches, a part of Zion, and aerial imagery; see docs/learn.md.
_PENALTY = 0.012  # on the squares of the weights
_STEPS = 30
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
_SHARE_WEIGHT = 0.4
_RARE = 1 / 3  # of an even share
_LEAST_SHARE = 0.01  # of an even share
_SHARE_STEPS = 20
# Repairs:
_WRONG_SHARE = 0.2  # of a polygon's pixels. Fewer may well be gaps and edges that a rough outline took in.
_MOST_REPAIRS = 64
_REPAIR_DIRECTIONS = 12
_REPAIR_REACH = 1.3  # times the squared distance that holds the wrong pixels
_REPAIR_PENALTY = 3e-5


@dataclass(frozen=True)
class Labelled:
    """Labelled pixels as the classifier sees them."""

    features: np.ndarray  # (pixels, features)
    classes: np.ndarray  # counted from 0
    polygons: np.ndarray
    areas: np.ndarray  # how many labelled pixels each stands for

    def only(self, kept: np.ndarray) -> Labelled:
        """The pixels that a mask selects."""
        return Labelled(self.features[kept], self.classes[kept], self.polygons[kept], self.areas[kept])

    @property
    def are_drawn(self) -> bool:
        """Whether the polygons are few enough to have been drawn one by one."""
        return int(np.count_nonzero(np.bincount(self.polygons))) <= MOST_DRAWN_POLYGONS

    def weights(self) -> np.ndarray:
        """The classes weigh the same. A drawn polygon weighs as the root of its area, so that a small one counts."""
        weights = self.areas.astype(float)
        if self.are_drawn:
            weights /= np.sqrt(np.bincount(self.polygons, self.areas)[self.polygons])
        weights /= np.bincount(self.classes, weights)[self.classes]
        return np.asarray(weights / weights.sum(), np.float32)


def fit_head(labelled: Labelled, scene: np.ndarray, layout: Layout, gaussian: bool, seed: int) -> Head:
    """Fits a head. `scene` holds the features of pixels from all over the image. Every class must have a pixel."""
    random = np.random.default_rng(seed)
    features, classes = labelled.features, labelled.classes
    # The scene's spread keeps a feature that is the same in all labels from being blown up.
    gain = layout.emphasis / (features.std(0) + 0.1 * scene.std(0) + 1e-3)
    standard = Affine(np.diag(gain), -features.mean(0) * gain)

    colours = _main_directions(features, np.eye(len(gain))[:, layout.spectrum], _COLOUR_DIRECTIONS)
    coordinates = colours(features)
    directions = _with_pair_sums(colours)
    bumps = _padded(_colour_bumps(coordinates, classes, random), len(directions.bias))
    terms = with_squares(directions(features))
    inputs = [standard(features), _BUMP_EMPHASIS * np.maximum(bumps(terms), 0), np.full((len(terms), 1), _BIAS_INPUT)]
    weights = _regress(np.hstack(inputs), labelled, _PENALTY, np.zeros((len(terms), classes.max() + 1)))
    linear, bump_scores, bias = np.split(weights, [len(gain), -1])

    bias = standard.bias @ linear + _BIAS_INPUT * bias[0]
    term_scores = np.zeros((terms.shape[1], len(bias)))
    if gaussian:
        quadratic = _gaussian_scores(coordinates, classes)
        term_scores = _GAUSSIAN_WEIGHT * quadratic.weights
        bias += _GAUSSIAN_WEIGHT * quadratic.bias
    branch = Branch(directions, bumps, _BUMP_EMPHASIS * bump_scores, term_scores)
    head = Head(Affine(standard.weights @ linear, bias), (branch,))

    shift = _shift_to(class_shares(softmax(head.scores(scene))))
    head = replace(head, linear=Affine(head.linear.weights, bias + shift))
    return _repaired(head, labelled, standard.weights, random)


def _regress(
    inputs: np.ndarray, labelled: Labelled, penalty: float, offsets: np.ndarray, steps: int = _STEPS
) -> np.ndarray:
    """The (inputs, classes) weights of a penalised logistic regression, whose scores add to `offsets`.

    The curvature has a fixed bound (Böhning 1992), so one inverse serves all steps. Nesterov's momentum speeds them up.
    """
    inputs = inputs.astype(np.float32)
    pixel_weights = labelled.weights()
    # Classes are the first axis here, because numpy sums along a short last axis slowly.
    start = np.ascontiguousarray(offsets.T, np.float32)
    targets = (np.arange(len(start))[:, None] == labelled.classes).astype(np.float32)
    curvature = 0.5 * (inputs.T * pixel_weights) @ inputs + penalty * np.eye(inputs.shape[1])
    inverse = np.linalg.inv(curvature).astype(np.float32)
    weights = ahead = np.zeros((len(start), inputs.shape[1]), np.float32)
    for step in range(steps):
        errors = (softmax(start + ahead @ inputs.T, axis=0) - targets) * pixel_weights
        improved = ahead - (errors @ inputs + penalty * ahead) @ inverse
        ahead = improved + step / (step + 3) * (improved - weights)
        weights = improved
    return weights.T


def _main_directions(features: np.ndarray, mixing: np.ndarray, count: int) -> Affine:
    """The principal components of `features @ mixing`, partly whitened, with a total variance of about 1."""
    mixed = features @ mixing.astype(np.float32)
    mean = mixed.mean(0)
    variances, vectors = np.linalg.eigh((mixed - mean).T.astype(float) @ (mixed - mean) / len(mixed))
    variances = np.maximum(variances[-count:], 1e-4 * variances[-1] + 1e-8)
    gains = variances**-_WHITENING
    vectors = vectors[:, -count:] * gains / np.sqrt(variances @ gains**2)
    return Affine(mixing @ vectors, -mean @ vectors)


def _with_pair_sums(directions: Affine) -> Affine:
    """Adds the sum of each pair of directions. Any quadratic form is then linear in the squares."""
    unit = np.eye(len(directions.bias))
    first, second = np.triu_indices(len(unit), 1)
    sums = np.hstack([unit, unit[:, first] + unit[:, second]])
    return Affine(directions.weights @ sums, directions.bias @ sums)


def _gaussian_scores(coordinates: np.ndarray, classes: np.ndarray) -> Affine:
    """The log-likelihood of a Gaussian for each class, from the terms of the coordinates with their pair sums."""
    count = coordinates.shape[1]
    first, second = np.triu_indices(count, 1)
    members = [coordinates[classes == index] for index in range(classes.max() + 1)]
    scatters = [(own - own.mean(0)).T @ (own - own.mean(0)) for own in members]
    pooled = sum(scatters) / len(classes)
    weights, biases = [], []
    for own, scatter in zip(members, scatters, strict=True):
        # A class of a few points borrows the shape of all the classes.
        covariance = (scatter + 2 * count * pooled) / (len(own) + 2 * count) + _COVARIANCE_FLOOR * np.eye(count)
        form = -0.5 * np.linalg.inv(covariance)
        mean = own.mean(0)
        # 2 x y = (x + y)² - x² - y²
        of_squares = 2 * form.diagonal() - form.sum(1)
        weights.append(np.concatenate([-2 * form @ mean, np.zeros(len(first)), of_squares, form[first, second]]))
        biases.append(mean @ form @ mean - 0.5 * np.linalg.slogdet(covariance)[1])
    return Affine(np.transpose(weights), np.array(biases))


def _colour_bumps(coordinates: np.ndarray, classes: np.ndarray, random: np.random.Generator) -> Affine:
    class_count = int(classes.max()) + 1
    each = max(min(_BUMPS_OF_A_CLASS, _MOST_BUMPS // class_count), 1)
    in_order = dict.fromkeys(classes.tolist())  # as they lie on the image, whatever their numbers
    centres = np.vstack([typical_points(coordinates[classes == index], each, random) for index in in_order])
    return _bumps(centres, np.quantile(squared_distances(coordinates, centres), _BUMP_REACH, axis=0))


def _bumps(centres: np.ndarray, squared_radii: np.ndarray) -> Affine:
    """1 - |point - centre|² / radius², as an affine map of the points' terms."""
    squared_radii = np.maximum(squared_radii, 1e-3)
    weights = np.vstack([2 * centres.T, -np.ones_like(centres.T)]) / squared_radii
    return Affine(weights, 1 - (centres**2).sum(1) / squared_radii)


def _padded(bumps: Affine, count: int) -> Affine:
    """The same bumps, for the terms of `count` directions of which they use only the first."""
    halves = [np.pad(half, [(0, count - len(half)), (0, 0)]) for half in np.split(bumps.weights, 2)]
    return Affine(np.vstack(halves), bumps.bias)


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(points, centres)"""
    return np.asarray(np.maximum((points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1), 0))


def typical_points(points: np.ndarray, count: int, random: np.random.Generator, steps: int = 4) -> np.ndarray:
    """The centres of up to `count` clusters, by a few steps of K-means."""
    centres = points[random.choice(len(points), min(count, len(points)), replace=False)]
    for _ in range(steps):
        nearest = squared_distances(points, centres).argmin(1)
        members = (np.unique(nearest)[:, None] == nearest).astype(points.dtype)
        centres = members @ points / members.sum(1, keepdims=True)
    return np.asarray(centres)


def class_shares(probabilities: np.ndarray) -> np.ndarray:
    """The share of each class among pixels, from a classifier that takes all as equally common (Saerens et al. 2002).

    >>> class_shares(np.array([[0.8, 0.2]] * 74 + [[0.2, 0.8]] * 26)).round(1).tolist()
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


def _repaired(head: Head, labelled: Labelled, scaling: np.ndarray, random: np.random.Generator) -> Head:
    """Adds a branch with bumps on the wrong pixels of the polygons that come out worst."""
    scores = head.scores(labelled.features)
    is_wrong = scores.argmax(1) != labelled.classes
    sizes = np.bincount(labelled.polygons)
    wrong_shares = np.bincount(labelled.polygons, is_wrong) / np.maximum(sizes, 1)
    worst = [polygon for polygon in np.argsort(-wrong_shares, kind="stable") if wrong_shares[polygon] > _WRONG_SHARE]
    if not worst or not labelled.are_drawn:
        return head
    directions = _main_directions(labelled.features, scaling, _REPAIR_DIRECTIONS)
    coordinates = directions(labelled.features)
    centres, squared_radii = [], []
    for polygon in worst[:_MOST_REPAIRS]:
        is_own = labelled.polygons == polygon
        wrong = coordinates[is_own & is_wrong]
        own_centres = typical_points(wrong, int(np.clip(_MOST_REPAIRS // 2 // len(worst), 1, 3)), random)
        reach = _REPAIR_REACH * np.quantile(squared_distances(wrong, own_centres).min(1), 0.9)
        # A single point has no spread, so it reaches halfway to the nearest label of another class.
        rivals = coordinates[labelled.classes != labelled.classes[is_own][0]]
        squared_radii.append(np.maximum(reach, squared_distances(rivals, own_centres).min(0) / 4))
        centres.append(own_centres)
    bumps = _bumps(np.vstack(centres), np.concatenate(squared_radii))
    terms = with_squares(coordinates)
    bump_scores = _regress(np.maximum(bumps(terms), 0), labelled, _REPAIR_PENALTY, scores)
    branch = Branch(directions, bumps, bump_scores, term_scores=np.zeros((terms.shape[1], scores.shape[1])))
    return replace(head, branches=(*head.branches, branch))
