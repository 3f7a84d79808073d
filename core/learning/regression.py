"""The statistics that fitting is made of: logistic regression, principal components, clusters and bumps."""

from __future__ import annotations

import numpy as np

from .head import Affine, softmax

_STEPS = 30


def regress(
    inputs: np.ndarray, classes: np.ndarray, pixel_weights: np.ndarray, penalty: float, offsets: np.ndarray
) -> np.ndarray:
    """The (inputs, classes) weights of a penalised logistic regression, whose scores add to `offsets`.

    The curvature has a fixed bound (Böhning 1992), so one inverse serves all steps. Nesterov's momentum speeds them up.
    """
    inputs = inputs.astype(np.float32)
    # Classes are the first axis here, because numpy sums along a short last axis slowly.
    start = np.ascontiguousarray(offsets.T, np.float32)
    targets = (np.arange(len(start))[:, None] == classes).astype(np.float32)
    curvature = 0.5 * (inputs.T * pixel_weights) @ inputs + penalty * np.eye(inputs.shape[1])
    inverse = np.linalg.inv(curvature).astype(np.float32)
    weights = ahead = np.zeros((len(start), inputs.shape[1]), np.float32)
    for step in range(_STEPS):
        errors = (softmax(start + ahead @ inputs.T, axis=0) - targets) * pixel_weights
        improved = ahead - (errors @ inputs + penalty * ahead) @ inverse
        ahead = improved + step / (step + 3) * (improved - weights)
        weights = improved
    return weights.T


def main_directions(features: np.ndarray, mixing: np.ndarray, count: int, whitening: float = 0.0) -> Affine:
    """Principal components of `features @ mixing`, of total variance 1. `whitening` 0.5 evens them out."""
    mixed = features @ mixing.astype(np.float32)
    mean = mixed.mean(0)
    variances, vectors = np.linalg.eigh((mixed - mean).T.astype(float) @ (mixed - mean) / len(mixed))
    variances = np.maximum(variances[-count:], 1e-4 * variances[-1] + 1e-8)
    gains = variances**-whitening
    vectors = vectors[:, -count:] * gains / np.sqrt(variances @ gains**2)
    return Affine(mixing @ vectors, -mean @ vectors)


def bumps_at(centres: np.ndarray, squared_radii: np.ndarray) -> Affine:
    """1 - |point - centre|² / radius², as an affine map of the points' terms."""
    squared_radii = np.maximum(squared_radii, 1e-3)
    weights = np.vstack([2 * centres.T, -np.ones_like(centres.T)]) / squared_radii
    return Affine(weights, 1 - (centres**2).sum(1) / squared_radii)


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(points, centres)"""
    return np.asarray(np.maximum((points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1), 0))


def typical_points(points: np.ndarray, count: int, generator: np.random.Generator, steps: int = 4) -> np.ndarray:
    """The centres of up to `count` clusters, by a few steps of K-means."""
    centres = points[generator.choice(len(points), min(count, len(points)), replace=False)]
    for _ in range(steps):
        nearest = squared_distances(points, centres).argmin(1)
        members = (np.unique(nearest)[:, None] == nearest).astype(points.dtype)
        centres = members @ points / members.sum(1, keepdims=True)
    return np.asarray(centres)
