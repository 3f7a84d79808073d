"""Helps to choose the number of clusters: a number suits the blocks if different random starts find the same types."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..arithmetic import cross_table, mean_of_known
from .kmeans import Clustering
from .scoring import pair_kappa

# The worse half of the runs is ignored, as they merely got stuck. Of the others, this many are compared at most.
_MOST_RUNS_COMPARED = 8
# A number of clusters is as good as the most stable one if it falls short of it by no more than this.
_AS_STABLE = 0.02


class Trial(NamedTuple):
    """How one number of clusters did."""

    clusters: int
    mean_distance: float  # to the centres, in the best run
    stability: float


def stability(runs: list[Clustering]) -> float:
    """The mean pair kappa between the better runs: 1 if they all agree, and NaN for a single run or cluster."""
    count = int(np.clip(len(runs) // 2, 2, _MOST_RUNS_COMPARED))
    better = sorted(runs, key=lambda run: run.cost)[:count]
    k = len(runs[0].centres)
    return mean_of_known([pair_kappa(cross_table(a.labels, b.labels, (k, k))) for a, b in combinations(better, 2)])


def suggested_clusters(trials: list[Trial]) -> int | None:
    """The largest of the most stable numbers of clusters. A few clusters are nearly always stable, but say little.

    >>> suggested_clusters([Trial(2, 0.5, 1.0), Trial(3, 0.3, 0.8), Trial(4, 0.1, 0.99), Trial(5, 0.1, 0.7)])
    4
    """
    known = [trial for trial in trials if not np.isnan(trial.stability)]
    if not known:
        return None
    highest = max(trial.stability for trial in known)
    return max(trial.clusters for trial in known if trial.stability >= highest - _AS_STABLE)
