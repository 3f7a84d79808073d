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


@dataclass(frozen=True)
class Examples:
    """The points that have a label."""

    indices: np.ndarray
    types: np.ndarray  # indices from 0, of which each occurs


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
    points: np.ndarray,
    k: int,
    runs: int,
    seed: int,
    centre: str = "mean",
    progress: Progress = SILENT,
    examples: Examples | None = None,
) -> list[Clustering]:
    """Sorts (points, dimensions) into k clusters several times, and gives the result of every run.

    `centre` is "mean" or "median". With `examples`, every run starts near the centres of their types.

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
    one_run = partial(
        _run, points=points, k=k, seed=seed, examples=examples, median=centre == "median", progress=progress.quiet()
    )
    return [run for _, run in run_tasks(one_run, range(runs), progress)]


def _run(
    number: int, *, points: np.ndarray, k: int, seed: int, examples: Examples | None, median: bool, progress: Progress
) -> Clustering:
    """One run. Its random draws depend on the seed and its number alone, so runs may go in any order."""
    rng = np.random.default_rng([seed, number])
    steps = partial(iterate, median=median, progress=progress)
    given = None if examples is None else _type_centres(points, examples, rng)
    if len(points) > _MANY_POINTS:
        sample = _sample(points, k, rng)
        start = initial_centres(sample, k, rng, given)
        rough = steps(sample, start, movers_allowed=len(sample) * _SHARE_STILL_MOVING)
        outcome = steps(points, rough.centres, movers_allowed=len(points) * _SHARE_STILL_MOVING)
    else:
        outcome = steps(points, initial_centres(points, k, rng, given), movers_allowed=0)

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


def _type_centres(points: np.ndarray, examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """The distinct means of the types' examples. The examples get random weights, so that each run starts elsewhere."""
    is_member = np.eye(examples.types.max() + 1)[examples.types]  # (examples, types)
    weights = is_member.T * rng.exponential(size=len(examples.types))
    weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(np.unique(weights @ points[examples.indices], axis=0))


def initial_centres(
    points: np.ndarray, k: int, rng: np.random.Generator, given: np.ndarray | None = None
) -> np.ndarray:
    """Draws k of the points as in k-means++, but with chances in proportion to the distance, not to its square.

    Distinct centres that are `given` come first. If there are more than k, the k are drawn from them.
    """
    if given is not None and len(given) > k:
        return initial_centres(given, k, rng)
    centres = [points[rng.integers(len(points))]] if given is None else list(given)
    to_nearest_centre = np.full(len(points), np.inf)
    for index in range(k - 1):
        to_centre = all_distances(centres[index][None], points)[0]
        np.minimum(to_nearest_centre, to_centre, out=to_nearest_centre)
        if index == len(centres) - 1:
            cumulative = np.cumsum(to_nearest_centre)
            centres.append(points[np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")])
    return np.array(centres)
