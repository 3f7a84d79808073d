"""Scores a clustering against known types, block by block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..accuracy.matrix import score
from ..arithmetic import cross_table, mean_of_known, ratio


@dataclass(frozen=True)
class ClusterScores:
    """How well clusters agree with known types. Each score is 1 for full agreement."""

    # For these, each cluster stands for its majority type (of ties, the lowest).
    matched_f: float  # the mean F-measure of the types
    weighted_f: float  # the same, weighted by the types' sizes
    matched_kappa: float
    # These count pairs of blocks.
    pair_f: float
    pair_kappa: float  # the adjusted Rand index


def pair_counts(table: np.ndarray) -> tuple[int, int, int, int]:
    """Counts the pairs of blocks that are together in both, in the clusters only, in the types only, and in neither.

    `table` is (clusters, types) and counts blocks. The results are Python integers, as their products overflow int64.

    >>> pair_counts(np.array([[2, 0], [1, 1]]))
    (1, 1, 2, 2)
    """
    both = _pairs_within(table)
    clusters_only = _pairs_within(table.sum(axis=1)) - both
    types_only = _pairs_within(table.sum(axis=0)) - both
    neither = _pairs_within(table.sum()) - both - clusters_only - types_only
    return both, clusters_only, types_only, neither


def pair_kappa(table: np.ndarray) -> float:
    """The adjusted Rand index of two groupings, from the table that counts the blocks by both."""
    # The letters are those of the usual two-by-two table: a and d are the pairs on which the two agree.
    a, b, c, d = pair_counts(table)
    return float(ratio(float(2 * (a * d - b * c)), float((a + b) * (b + d) + (a + c) * (c + d))))


def _pairs_within(group_sizes: np.ndarray) -> int:
    return sum(size * (size - 1) // 2 for size in np.ravel(group_sizes).tolist())


def score_clusters(clusters: np.ndarray, types: np.ndarray) -> ClusterScores:
    """Scores each block's cluster against its type. Both are indices from 0, and every type must occur.

    >>> scores = score_clusters(clusters=np.array([0, 0, 1, 2]), types=np.array([1, 1, 0, 0]))
    >>> float(scores.matched_kappa), round(scores.pair_f, 3)
    (1.0, 0.667)
    """
    type_count = int(types.max()) + 1
    table = cross_table(clusters, types, (int(clusters.max()) + 1, type_count))
    majority_types = table.argmax(axis=1)
    confusion = np.zeros((type_count, type_count))
    np.add.at(confusion, majority_types, table)
    matched = score(confusion)

    a, b, c, _ = pair_counts(table)
    return ClusterScores(
        matched_f=mean_of_known(matched.f1),
        weighted_f=float(np.average(matched.f1, weights=table.sum(axis=0))),
        matched_kappa=matched.kappa,
        pair_f=float(ratio(2.0 * a, 2.0 * a + b + c)),
        pair_kappa=pair_kappa(table),
    )
