"""K-means under the Manhattan distance, which on the embedding is HSBD."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import LandsightError
from ..options import MAX_CLUSTERS, MAX_RUNS
from ..progress import SILENT, Progress
from ..runtime.engine import run_tasks

MAX_STEPS = 300
# Above this many blocks, a run first settles on a sample, and ends once only a handful of blocks still move.
LARGE = 20_000
_SAMPLE, _HANDFUL = 10_000, 1 / 2000
_CHUNK = 8192


@dataclass(frozen=True)
class Clustering:
    labels: np.ndarray
    centres: np.ndarray
    cost: float  # the sum of the distances to the centres
    settled: bool

    def distances(self, points: np.ndarray) -> np.ndarray:
        return _own_distances(points, self.labels, self.centres)


def canonical_order(histograms: np.ndarray) -> np.ndarray:
    """An order that depends on the values alone, so that shuffled features give the same clusters."""
    return np.argsort(_fingerprints(histograms), kind="stable")


def _fingerprints(rows: np.ndarray) -> np.ndarray:
    # Column by column: a matrix product may round a row differently according to its position.
    total = np.zeros(len(rows))
    for column, weight in zip(rows.T, np.random.default_rng(0).uniform(1, 2, rows.shape[1:]), strict=True):
        total += column * weight
    return total


def count_distinct(points: np.ndarray) -> int:
    return 1 + int((np.diff(np.sort(_fingerprints(points))) > 1e-12).sum()) if len(points) else 0


def cluster(
    points: np.ndarray, k: int, runs: int, seed: int, centre: str = "mean", progress: Progress = SILENT
) -> list[Clustering]:
    """Every run's result. Clusters are numbered from 0, by falling size."""
    if not 1 <= k <= MAX_CLUSTERS or not 1 <= runs <= MAX_RUNS:
        raise LandsightError(f"CLUSTERS must be 1 to {MAX_CLUSTERS} and RUNS 1 to {MAX_RUNS}, not {k} and {runs}.")
    if k > (distinct := count_distinct(points)):
        raise LandsightError(
            f"CLUSTERS is {k}, but the number of distinct usable blocks is {distinct}. Ask "
            f"for at most {distinct} clusters."
        )
    one_run = partial(_run, points, k, seed, centre == "median", progress.quiet())
    return [run for _, run in run_tasks(one_run, range(runs), progress)]


def _run(points: np.ndarray, k: int, seed: int, median: bool, progress: Progress, number: int) -> Clustering:
    rng = np.random.default_rng([seed, number])
    sample = points[rng.choice(len(points), _SAMPLE, replace=False)] if len(points) > LARGE else points
    if len(sample) < len(points) and count_distinct(sample) < 10 * k:
        sample = points
    centres = _seeds(sample, k, rng)
    if len(points) > LARGE:
        centres = _iterate(sample, centres, median, len(sample) * _HANDFUL, progress)[1]
    labels, centres, settled = _iterate(
        points, centres, median, len(points) * _HANDFUL * (len(points) > LARGE), progress
    )
    order = np.argsort(-np.bincount(labels, minlength=k), kind="stable")
    labels, centres = np.argsort(order).astype(np.uint8)[labels], centres[order]
    return Clustering(labels, centres, float(_own_distances(points, labels, centres).sum()), settled)


def _distances(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist  # slow to import

    return np.asarray(cdist(centres, points, "cityblock"))


def _own_distances(points: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    parts = (slice(start, start + _CHUNK) for start in range(0, len(points), _CHUNK))
    return np.concatenate([np.einsum("ij->i", np.abs(points[part] - centres.take(labels[part], 0))) for part in parts])


def _seeds(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++, with chances in proportion to the distance, unsquared."""
    chosen, nearest = [int(rng.integers(len(points)))], np.full(len(points), np.inf)
    while len(chosen) < k:
        np.minimum(nearest, _distances(points[chosen[-1:]], points)[0], out=nearest)
        cumulative = np.cumsum(nearest)
        chosen.append(int(np.searchsorted(cumulative, rng.random() * cumulative[-1], "right")))
    return points[chosen]


def _assign(points: np.ndarray, chosen: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen points' nearest centre (of ties, the lowest), and how much further off the second nearest is."""
    labels, margins = np.empty(len(chosen), np.intp), np.empty(len(chosen))
    priority = np.arange(len(centres), 0, -1, dtype=np.uint8)[:, None]
    for start in range(0, len(chosen), _CHUNK):
        part = slice(start, start + _CHUNK)
        distances = _distances(centres, points.take(chosen[part], 0))
        best = distances.min(0)
        # Far quicker than argmin along a short axis.
        labels[part] = len(centres) - ((distances == best).view(np.uint8) * priority).max(0)
        distances[labels[part], np.arange(len(best))] = np.inf
        margins[part] = distances.min(0) - best
    return labels, margins


def _sums(points: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    cells = labels[:, None] * points.shape[1] + np.arange(points.shape[1])
    return np.bincount(cells.ravel(), points.ravel(), k * points.shape[1]).reshape(k, -1)


def _centres(points: np.ndarray, labels: np.ndarray, k: int, median: bool) -> np.ndarray:
    if median:
        return np.array([np.median(points[labels == index], 0) for index in range(k)])
    parts = (slice(start, start + _CHUNK) for start in range(0, len(points), _CHUNK))
    return sum(_sums(points[part], labels[part], k) for part in parts) / np.bincount(labels, minlength=k)[:, None]


def _refill(points: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each empty cluster takes the point farthest from its centre, among clusters of two or more."""
    distances = _own_distances(points, labels, centres)
    for empty in np.flatnonzero(np.bincount(labels, minlength=len(centres)) == 0):
        labels[np.argmax(np.where(np.bincount(labels)[labels] > 1, distances, -1))] = empty
    return labels


def _iterate(
    points: np.ndarray, centres: np.ndarray, median: bool, handful: float, progress: Progress
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Lloyd's steps. A point is looked at again only once the centres have moved far enough to use up its margin."""
    k, everyone = len(centres), np.arange(len(points))
    labels, due = _assign(points, everyone, centres)
    drift, sizes = np.zeros(k), np.zeros(k, int)
    visited: dict[bytes, np.ndarray] = {}
    for _ in range(MAX_STEPS):
        progress.check()
        if not sizes.all():
            if len(np.unique(labels)) < k:
                labels, due = _refill(points, labels, centres), np.full(len(points), -np.inf)
            sizes = np.bincount(labels, minlength=k)
            sums = _centres(points, labels, k, False) * sizes[:, None]
        moved = _centres(points, labels, k, True) if median else sums / sizes[:, None]
        shifts, centres = np.abs(moved - centres).sum(1), moved
        # The same centres mean that a labelling has come round again.
        state = centres.round(11).tobytes()
        if state in visited:
            break
        visited[state] = centres
        largest = np.sort(shifts)[-2:]
        drift += shifts + np.where(shifts == largest[-1], largest[0], largest[-1]) + 1e-13
        stale = np.flatnonzero(due <= drift.take(labels))
        nearest, margins = _assign(points, stale, centres)
        due[stale] = margins + drift.take(nearest)
        movers, targets = stale[nearest != labels[stale]], nearest[nearest != labels[stale]]
        sums += _sums(points[movers], targets, k) - _sums(points[movers], labels[movers], k)
        sizes += np.bincount(targets, minlength=k) - np.bincount(labels[movers], minlength=k)
        labels[movers] = targets
        if len(movers) <= handful and sizes.all():
            return labels, _centres(points, labels, k, median), True
    # Means need not lower a Manhattan cost, so a run can cycle. The best state that it visited stands.
    best = np.inf, labels, centres
    for centres in visited.values():
        progress.check()
        labels = _refill(points, _assign(points, everyone, centres)[0], centres)
        centres = _centres(points, labels, k, median)
        best = min(best, (_own_distances(points, labels, centres).sum(), labels, centres), key=lambda state: state[0])
    return best[1], best[2], False
