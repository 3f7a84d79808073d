"""The two rules that give a point its type: the nearest centre for clusters, and a learnt model for labelled types."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .lloyd import all_distances

# A few blocks cannot show the shape of a cloud of points in many dimensions. So a type's covariance is mostly that of
# all the types, and is then drawn towards a sphere: the more so, the fewer blocks there are for each dimension.
_MOST_OWN_COVARIANCE = 0.3
_SHRINKAGE_FACTOR = 1.3
_SHRINKAGE_LIMITS = (0.1, 0.8)
# Keeps types whose labelled blocks are identical from being infinitely narrow.
_LEAST_VARIANCE = 1e-5
# Student's t with few degrees of freedom expects the odd blocks that every type has. This is part of typology format 1.
_DEGREES_OF_FREEDOM = 5
# Labels are usually balanced and towns are not, so the types' shares are estimated from the unlabelled blocks
# (Saerens et al. 2002). The estimate is rough, and is damped by this power.
_PRIOR_POWER = 0.3
_PRIOR_STEPS = 20
_LEAST_PRIOR = 1e-3
_LEAST_DISTANCE = 1e-12


@dataclass(frozen=True)
class NearestCentre:
    """The rule of K-means."""

    centres: np.ndarray  # (types, dimensions)

    def support(self, points: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """How strongly each point belongs to each group of types, as (points, groups). `groups` has each type's group.

        A point's best value is 1 at a centre, and 0.5 where it is as near to a centre of another group.
        """
        distances = all_distances(self.centres, points).T + _LEAST_DISTANCE
        nearest = np.column_stack([distances[:, groups == group].min(axis=1) for group in range(groups.max() + 1)])
        two_nearest = np.sort(1 / nearest, axis=1)[:, -2:]
        return 1 / nearest / two_nearest.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class TypeModel:
    """Each type as a cloud of points, with a centre, a shape and a weight."""

    centres: np.ndarray  # (types, dimensions)
    whitening: np.ndarray  # (types, dimensions, dimensions): lower triangles that make each cloud round
    log_priors: np.ndarray  # (types,)
    temperature: float = 1.0  # above 1, it softens the chances without changing their order

    @classmethod
    def fit(cls, points: np.ndarray, types: np.ndarray, town: np.ndarray) -> TypeModel:
        """Learns from labelled points. Types are indices from 0, and each must occur. `town` samples all the points."""
        type_count, dimensions = types.max() + 1, points.shape[1]
        centres = np.array([points[types == each].mean(axis=0) for each in range(type_count)])
        residuals = points - centres[types]
        pooled = residuals.T @ residuals / max(len(points) - type_count, 1)
        shrinkage = np.clip(_SHRINKAGE_FACTOR * np.sqrt(dimensions / len(points)), *_SHRINKAGE_LIMITS)
        whitening = []
        for each in range(type_count):
            members = residuals[types == each]
            own = members.T @ members / max(len(members) - 1, 1)
            own_weight = _MOST_OWN_COVARIANCE * min((len(members) - 1) / dimensions, 1) ** 2
            covariance = (1 - own_weight) * pooled + own_weight * own
            sphere = np.eye(dimensions) * max(np.trace(covariance) / dimensions, _LEAST_VARIANCE)
            covariance = (1 - shrinkage) * covariance + shrinkage * sphere
            whitening.append(np.tril(np.linalg.inv(np.linalg.cholesky(covariance))))
        balanced = cls(centres, np.array(whitening), log_priors=np.zeros(type_count))
        shares = _type_shares(softmax(balanced.log_chances(town)))
        return replace(balanced, log_priors=_PRIOR_POWER * np.log(shares))

    def log_chances(self, points: np.ndarray) -> np.ndarray:
        """The (points, types) logarithms of the chances, but for a constant in each row."""
        power = (_DEGREES_OF_FREEDOM + points.shape[1]) / 2
        columns = []
        for centre, whitening in zip(self.centres, self.whitening, strict=True):
            squared_distances = np.square((points - centre) @ whitening.T).sum(axis=1)
            narrowness = np.log(whitening.diagonal()).sum()
            columns.append(narrowness - power * np.log1p(squared_distances / _DEGREES_OF_FREEDOM))
        return (np.column_stack(columns) + self.log_priors) / self.temperature

    def support(self, points: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The chance that each point belongs to each group of types, as (points, groups)."""
        return softmax(self.log_chances(points)) @ np.eye(groups.max() + 1)[groups]


def softmax(log_chances: np.ndarray) -> np.ndarray:
    """Turns each row into chances that add up to 1."""
    chances = np.exp(log_chances - log_chances.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)


def _type_shares(chances: np.ndarray) -> np.ndarray:
    """The shares of the types that best explain (points, types) chances that were found with equal shares."""
    shares = np.ones(chances.shape[1])
    for _ in range(_PRIOR_STEPS):
        weighted = chances * shares
        shares = (weighted / weighted.sum(axis=1, keepdims=True)).mean(axis=0).clip(min=_LEAST_PRIOR)
    return shares
