"""Scores a clustering against known types, block by block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..accuracy.matrix import score
from ..arithmetic import cross_table, mean_of_known, ratio


@dataclass(frozen=True)
class ClusterScores:
    # Each cluster stands for its majority type (of ties, the lowest).
    matched_f: float
    weighted_f: float
    matched_kappa: float
    # Over pairs of blocks. This kappa is the adjusted Rand index.
    pair_f: float
    pair_kappa: float


def pair_counts(table: np.ndarray) -> tuple[int, int, int, int]:
    """Pairs together in both, in the clusters only, in the types only, and in neither. Products overflow int64."""

    def pairs(counts: np.ndarray) -> int:
        return sum(count * (count - 1) // 2 for count in np.ravel(counts).tolist())

    both = pairs(table)
    clusters_only, types_only = pairs(table.sum(1)) - both, pairs(table.sum(0)) - both
    return both, clusters_only, types_only, pairs(table.sum()) - both - clusters_only - types_only


def score_clusters(clusters: np.ndarray, types: np.ndarray) -> ClusterScores:
    """Both are indices from 0, and every type occurs."""
    table = cross_table(clusters, types, (int(clusters.max()) + 1, int(types.max()) + 1))
    matrix = np.zeros((table.shape[1],) * 2)
    np.add.at(matrix, table.argmax(1), table)
    matched = score(matrix)
    a, b, c, d = pair_counts(table)
    return ClusterScores(
        mean_of_known(matched.f1),
        float(np.average(matched.f1, weights=table.sum(0))),
        matched.kappa,
        float(ratio(2.0 * a, 2.0 * a + b + c)),
        float(ratio(float(2 * (a * d - b * c)), float((a + b) * (b + d) + (a + c) * (c + d)))),
    )
