"""K-means under the Manhattan distance, which on the embedding is HSBD: several seeded runs of Lloyd's algorithm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import LandsightError
from ..language import tr
from ..options import MAX_CLUSTERS, MAX_RUNS
from ..progress import SILENT, Progress
from ..runtime.engine import run_tasks
from .lloyd import all_distances, iterate, own_distances

# Above this many points, a run first settles on a sample, and ends once only a small share of the points still move.
_MANY_POINTS = 20_000
_SAMPLE_SIZE = 10_000
_SHARE_STILL_MOVING = 1 / 2000
# A sample with fewer distinct points than this for each cluster is too poor to stand for the whole.
_LEAST_DISTINCT_PER_CLUSTER = 10
# Rows whose fingerprints differ by no more than this are the same: the rest is rounding.
_SAME_FINGERPRINT = 1e-12


@dataclass(frozen=True)
class Clustering:
    """The result of one run."""

    labels: np.ndarray  # each point's cluster, numbered from 0 by falling size
    centres: np.ndarray  # (clusters, dimensions)
    cost: float  # the sum of the distances to the centres
    settled: bool  # False if the run went round in a cycle, or ran out of steps

    def distances(self, points: np.ndarray) -> np.ndarray:
        """The distance from each of the clustered points to its centre."""
        return own_distances(points, self.labels, self.centres)


def canonical_order(*histograms: np.ndarray) -> np.ndarray:
    """An order of the rows that depends on their values alone, so that shuffled features give the same clusters."""
    # The first histogram decides, and the others break its ties.
    return np.lexsort([_fingerprints(rows) for rows in reversed(histograms)])


def count_distinct(points: np.ndarray) -> int:
    """How many different rows there are.

    >>> count_distinct(np.array([[0.2, 0.8], [0.8, 0.2], [0.2, 0.8]]))
    2
    """
    if not len(points):
        return 0
    gaps = np.diff(np.sort(_fingerprints(points)))
    return 1 + int((gaps > _SAME_FINGERPRINT).sum())


def _fingerprints(rows: np.ndarray) -> np.ndarray:
    """One number for each row, which different rows almost never share: a sum with fixed random weights."""
    weights = np.random.default_rng(0).uniform(1, 2, rows.shape[1:])
    # Column by column: a matrix product may round a row differently according to its position.
    total = np.zeros(len(rows))
    for column, weight in zip(rows.T, weights, strict=True):
        total += column * weight
    return total


def cluster(
    points: np.ndarray, k: int, runs: int, seed: int, centre: str = "mean", progress: Progress = SILENT
) -> list[Clustering]:
    """Sorts (points, dimensions) into k clusters several times, and gives the result of every run.

    `centre` is "mean" or "median". The best run is the one with the lowest cost.

    >>> [run] = cluster(np.array([[0.0], [9.0], [1.0]]), k=2, runs=1, seed=0)
    >>> run.labels.tolist(), run.centres.tolist(), run.cost
    ([0, 1, 0], [[0.5], [9.0]], 1.0)
    """
    if not 1 <= k <= MAX_CLUSTERS or not 1 <= runs <= MAX_RUNS:
        raise LandsightError(
            tr(
                "CLUSTERS must be 1 to {max_clusters} and RUNS 1 to {max_runs}, not {clusters} and {runs}.",
                max_clusters=MAX_CLUSTERS,
                max_runs=MAX_RUNS,
                clusters=k,
                runs=runs,
            )
        )
    distinct = count_distinct(points)
    if k > distinct:
        raise LandsightError(
            tr(
                "CLUSTERS is {clusters}, but the number of distinct usable blocks is {distinct}. Ask for at most "
                "{distinct} clusters.",
                clusters=k,
                distinct=distinct,
            )
        )
    one_run = partial(_run, points=points, k=k, seed=seed, median=centre == "median", progress=progress.quiet())
    return [run for _, run in run_tasks(one_run, range(runs), progress)]


def _run(number: int, *, points: np.ndarray, k: int, seed: int, median: bool, progress: Progress) -> Clustering:
    """One run. Its random draws depend on the seed and its number alone, so runs may go in any order."""
    rng = np.random.default_rng([seed, number])
    steps = partial(iterate, median=median, progress=progress)
    if len(points) > _MANY_POINTS:
        sample = _sample(points, k, rng)
        rough = steps(sample, initial_centres(sample, k, rng), movers_allowed=len(sample) * _SHARE_STILL_MOVING)
        outcome = steps(points, rough.centres, movers_allowed=len(points) * _SHARE_STILL_MOVING)
    else:
        outcome = steps(points, initial_centres(points, k, rng), movers_allowed=0)

    largest_first = np.argsort(-np.bincount(outcome.labels, minlength=k), kind="stable")
    new_label_of = np.argsort(largest_first).astype(np.uint8)
    labels = new_label_of[outcome.labels]
    centres = outcome.centres[largest_first]
    cost = float(own_distances(points, labels, centres).sum())
    return Clustering(labels=labels, centres=centres, cost=cost, settled=outcome.settled)


def _sample(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """A random sample of the points, or all of them if the sample has too little variety."""
    sample = points[rng.choice(len(points), _SAMPLE_SIZE, replace=False)]
    if count_distinct(sample) < _LEAST_DISTINCT_PER_CLUSTER * k:
        return points
    return sample


def initial_centres(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Draws k of the points as in k-means++, but with chances in proportion to the distance, not to its square."""
    chosen = [int(rng.integers(len(points)))]
    to_nearest_chosen = np.full(len(points), np.inf)
    while len(chosen) < k:
        to_latest = all_distances(points[chosen[-1:]], points)[0]
        np.minimum(to_nearest_chosen, to_latest, out=to_nearest_chosen)
        cumulative = np.cumsum(to_nearest_chosen)
        chosen.append(int(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")))
    return points[chosen]
