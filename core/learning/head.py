"""The small classifier that is learnt: it turns a pixel's features into a score for each class.

Features are (pixels, features) arrays, and scores are (pixels, classes) logits. `graph` builds the same sums in ONNX.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Affine:
    """inputs @ weights + bias"""

    weights: np.ndarray  # (inputs, outputs)
    bias: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(inputs @ self.weights.astype(np.float32) + self.bias.astype(np.float32))


@dataclass(frozen=True)
class Branch:
    """Bends the borders between the classes, within a few directions of the features.

    The *terms* are a pixel's coordinates in those directions, and their squares. A *bump* is 1 at a typical pixel of
    some labels, and falls to 0 for pixels that are unlike it. It is linear in the terms until it reaches 0.
    """

    directions: Affine  # features to coordinates
    bumps: Affine  # terms to bumps, before they are cut off at 0
    bump_scores: np.ndarray  # (bumps, classes)
    term_scores: np.ndarray  # (terms, classes)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """What the branch adds to the scores."""
        terms = with_squares(self.directions(features))
        return np.asarray(terms @ self.term_scores + np.maximum(self.bumps(terms), 0) @ self.bump_scores)


@dataclass(frozen=True)
class Head:
    """A linear classifier, and the branches that add to its scores."""

    linear: Affine
    branches: tuple[Branch, ...]

    def scores(self, features: np.ndarray) -> np.ndarray:
        """The logit of each class for each pixel."""
        return np.asarray(self.linear(features) + sum(branch.scores(features) for branch in self.branches))


def with_squares(coordinates: np.ndarray) -> np.ndarray:
    """The terms of a branch: the coordinates, and then their squares."""
    return np.hstack([coordinates, coordinates**2])


def softmax(scores: np.ndarray, axis: int = 1) -> np.ndarray:
    """Turns logits into probabilities.

    >>> softmax(np.log([[1.0, 3.0]])).round(2).tolist()
    [[0.25, 0.75]]
    """
    exponentials = np.exp(scores - scores.max(axis, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis, keepdims=True))
