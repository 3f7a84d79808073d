"""Makes drawn polygons come out as they were labelled, and changes only ground that looks much like them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .head import Affine, Branch, Head, with_squares
from .labelled import Labelled
from .regression import bumps_at, main_directions, regress, squared_distances, typical_points

_WRONG_SHARE = 0.15  # of a polygon's pixels. Fewer may well be gaps and edges that a rough outline took in.
# Each bump costs time on every pixel of the map.
_MOST_POLYGONS, _USUAL_BUMPS, _BUMPS_OF_A_POLYGON = 96, 48, 4
_DIRECTIONS = 12
_VARIANCE_FLOOR = 0.01  # within a polygon, as a share of a feature's whole variance
_REACH = 1.3  # times the squared distance that holds nine tenths of the wrong pixels
_PENALTY = 3e-5


def repaired(head: Head, labelled: Labelled, generator: np.random.Generator) -> Head:
    """Adds a branch with bumps on the wrong pixels of the polygons that come out worst."""
    if not labelled.are_drawn:
        return head
    scores = head.scores(labelled.features)
    is_wrong = scores.argmax(1) != labelled.classes
    wrong_shares = np.bincount(labelled.polygons, is_wrong) / np.maximum(np.bincount(labelled.polygons), 1)
    worst = [polygon for polygon in np.argsort(-wrong_shares, kind="stable") if wrong_shares[polygon] > _WRONG_SHARE]
    if not worst:
        return head
    directions = _telling_directions(labelled)
    coordinates = directions(labelled.features)
    each = int(np.clip(_USUAL_BUMPS // len(worst), 1, _BUMPS_OF_A_POLYGON))
    centres, squared_radii = [], []
    for polygon in worst[:_MOST_POLYGONS]:
        is_own = labelled.polygons == polygon
        wrong = coordinates[is_own & is_wrong]
        own_centres = typical_points(wrong, each, generator)
        reach = _REACH * np.quantile(squared_distances(wrong, own_centres).min(1), 0.9)
        # A single point has no spread, so it reaches halfway to the nearest label of another class.
        rivals = coordinates[labelled.classes != labelled.classes[is_own][0]]
        squared_radii.append(np.maximum(reach, squared_distances(rivals, own_centres).min(0) / 4))
        centres.append(own_centres)
    bumps = bumps_at(np.vstack(centres), np.concatenate(squared_radii))
    terms = with_squares(coordinates)
    bump_scores = regress(np.maximum(bumps(terms), 0), labelled.classes, labelled.weights(), _PENALTY, scores)
    branch = Branch(directions, bumps, bump_scores, term_scores=np.zeros((terms.shape[1], scores.shape[1])))
    return replace(head, branches=(*head.branches, branch))


def _telling_directions(labelled: Labelled) -> Affine:
    """The directions that differ most between polygons and least within each, as in discriminant analysis."""
    gain = 1 / (labelled.features.std(0) + 1e-3)
    means, index = labelled.polygon_means(labelled.features)
    deviations = (labelled.features - means[index]) * gain
    variances, vectors = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    mixing = gain[:, None] * vectors / np.sqrt(np.maximum(variances, 0) + _VARIANCE_FLOOR)
    return main_directions(labelled.features, mixing, _DIRECTIONS)
