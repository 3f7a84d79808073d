"""Lloyd's algorithm under the Manhattan distance: points go to their nearest centre, and centres follow their points.

Throughout, `points` is (points, dimensions), `centres` is (k, dimensions), and `labels` gives each point's centre.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..progress import Progress

MAX_STEPS = 300
# Points are handled this many at a time, to keep the temporary arrays small.
_CHUNK = 8192
# Centres that agree to this many decimals are the same: the rest is rounding in the running sums.
_CENTRE_DECIMALS = 11
# Added to the drift at each step, so that rounding cannot hide a point that should move.
_ROUNDING_ALLOWANCE = 1e-13


class Outcome(NamedTuple):
    """Where Lloyd's steps ended."""

    labels: np.ndarray
    centres: np.ndarray
    settled: bool  # False if the steps went round in a cycle, or ran out


def all_distances(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The Manhattan distance from every centre to every point, as (k, points)."""
    from scipy.spatial.distance import cdist  # slow to import

    return np.asarray(cdist(centres, points, "cityblock"))


def own_distances(points: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The Manhattan distance from each point to its own centre."""
    distances = []
    for chunk in _chunks(len(points)):
        differences = np.abs(points[chunk] - centres.take(labels[chunk], axis=0))
        distances.append(np.einsum("ij->i", differences))  # the sum of each row
    return np.concatenate(distances)


def iterate(
    points: np.ndarray, centres: np.ndarray, *, median: bool, movers_allowed: float, progress: Progress
) -> Outcome:
    """Takes Lloyd's steps from these centres, until a step moves no more than `movers_allowed` points.

    Most points are not measured at most steps. A point's margin is how much nearer its own centre is than the next one.
    A cluster's drift is the most that the centres' moves so far can have taken from the margins of its points. A point
    is due to be measured again only once the drift has used up its margin, so the result is that of plain steps.
    """
    k = len(centres)
    labels, due_at_drift = _assign(points, np.arange(len(points)), centres)
    drift = np.zeros(k)
    sizes = np.zeros(k, int)
    visited: dict[bytes, np.ndarray] = {}
    for _ in range(MAX_STEPS):
        progress.check()
        # The sizes and sums are counted afresh at the first step, and whenever a cluster has become empty.
        if not sizes.all():
            if len(np.unique(labels)) < k:
                labels = _refill(points, labels, centres)
                due_at_drift = np.full(len(points), -np.inf)
            sizes = np.bincount(labels, minlength=k)
            sums = _centres(points, labels, k, median=False) * sizes[:, None]
        previous = centres
        centres = _centres(points, labels, k, median=True) if median else sums / sizes[:, None]

        # The same centres mean that a labelling has come round again.
        state = centres.round(_CENTRE_DECIMALS).tobytes()
        if state in visited:
            break
        visited[state] = centres

        drift += _margin_lost(previous, centres)
        due = np.flatnonzero(due_at_drift <= drift.take(labels))
        nearest, margins = _assign(points, due, centres)
        due_at_drift[due] = margins + drift.take(nearest)

        changes = nearest != labels[due]
        movers = due[changes]
        old_labels, new_labels = labels[movers], nearest[changes]
        sums += _sums(points[movers], new_labels, k) - _sums(points[movers], old_labels, k)
        sizes += np.bincount(new_labels, minlength=k) - np.bincount(old_labels, minlength=k)
        labels[movers] = new_labels
        if len(movers) <= movers_allowed and sizes.all():
            return Outcome(labels, _centres(points, labels, k, median=median), settled=True)
    # Means need not lower a Manhattan cost, so a run can cycle. The best state that it visited stands.
    last = Outcome(labels, centres, settled=False)
    return _cheapest(points, visited.values(), last, median, progress)


def _cheapest(
    points: np.ndarray, visited: Iterable[np.ndarray], fallback: Outcome, median: bool, progress: Progress
) -> Outcome:
    """Takes one full step from each visited set of centres, and gives the state with the lowest cost."""
    everyone = np.arange(len(points))
    best, lowest_cost = fallback, np.inf
    for start in visited:
        progress.check()
        nearest, _ = _assign(points, everyone, start)
        labels = _refill(points, nearest, start)
        centres = _centres(points, labels, len(start), median=median)
        cost = own_distances(points, labels, centres).sum()
        if cost < lowest_cost:
            best, lowest_cost = Outcome(labels, centres, settled=False), cost
    return best


def _margin_lost(previous: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """For each cluster, the most that one move of the centres can take from a point's margin.

    At worst its own centre moves straight away, and the other centre that moves most comes straight towards it.
    """
    shifts = np.abs(centres - previous).sum(axis=1)
    two_largest = np.sort(shifts)[-2:]
    largest_of_others = np.where(shifts == two_largest[-1], two_largest[0], two_largest[-1])
    return shifts + largest_of_others + _ROUNDING_ALLOWANCE


def _assign(points: np.ndarray, chosen: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the points with the `chosen` indices: the nearest centre (of ties, the lowest), and the margin."""
    k = len(centres)
    labels = np.empty(len(chosen), np.intp)
    margins = np.empty(len(chosen))
    priority = np.arange(k, 0, -1, dtype=np.uint8)[:, None]
    for chunk in _chunks(len(chosen)):
        distances = all_distances(centres, points.take(chosen[chunk], axis=0))
        least = distances.min(axis=0)
        # The nearest centre with the highest priority is the argmin. This is far quicker along a short axis.
        is_nearest = (distances == least).view(np.uint8)
        labels[chunk] = k - (is_nearest * priority).max(axis=0)
        distances[labels[chunk], np.arange(len(least))] = np.inf
        margins[chunk] = distances.min(axis=0) - least
    return labels, margins


def _centres(points: np.ndarray, labels: np.ndarray, k: int, *, median: bool) -> np.ndarray:
    """The mean, or the median, of each cluster's points. No cluster may be empty."""
    if median:
        return np.array([np.median(points[labels == label], axis=0) for label in range(k)])
    sums = sum(_sums(points[chunk], labels[chunk], k) for chunk in _chunks(len(points)))
    return sums / np.bincount(labels, minlength=k)[:, None]


def _sums(points: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """The sum of each cluster's points, as (k, dimensions)."""
    dimensions = points.shape[1]
    cells = labels[:, None] * dimensions + np.arange(dimensions)
    return np.bincount(cells.ravel(), weights=points.ravel(), minlength=k * dimensions).reshape(k, -1)


def _refill(points: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Gives each empty cluster the point farthest from its centre, among clusters of two or more. Changes `labels`."""
    distances = own_distances(points, labels, centres)
    for empty in np.flatnonzero(np.bincount(labels, minlength=len(centres)) == 0):
        can_be_spared = np.bincount(labels)[labels] > 1
        labels[np.argmax(np.where(can_be_spared, distances, -1))] = empty
    return labels


def _chunks(count: int) -> Iterator[slice]:
    for start in range(0, count, _CHUNK):
        yield slice(start, start + _CHUNK)
