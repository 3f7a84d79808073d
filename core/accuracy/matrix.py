"""Measures of an error matrix. Rows are the map, columns the reference. Any 0/0 is NaN, and means skip it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arithmetic import mean_of_known, ratio


@dataclass(frozen=True)
class Scores:
    overall: float
    kappa: float
    quantity: float
    allocation: float
    users: np.ndarray
    producers: np.ndarray
    f1: np.ndarray
    iou: np.ndarray

    @property
    def mean_iou(self) -> float:
        return mean_of_known(self.iou)


def score(matrix: ArrayLike) -> Scores:
    """From counts, areas or shares."""
    cells = np.asarray(matrix, float)
    total, hits, rows, columns = cells.sum(), cells.diagonal(), cells.sum(1), cells.sum(0)
    overall, chance = float(ratio(hits.sum(), total)), float(ratio(rows @ columns, total * total))
    return Scores(
        overall,
        kappa=float(ratio(overall - chance, 1 - chance)),
        quantity=float(ratio(np.abs(rows - columns).sum() / 2, total)),
        allocation=float(ratio((np.minimum(rows, columns) - hits).sum(), total)),
        users=ratio(hits, rows),
        producers=ratio(hits, columns),
        f1=ratio(2 * hits, rows + columns),
        iou=ratio(hits, rows + columns - hits),
    )


def kappa_variance(counts: ArrayLike) -> float:
    """For a simple random sample only (Fleiss, Cohen and Everitt 1969)."""
    n = np.sum(counts)
    p = np.asarray(counts) / n
    rows, columns = p.sum(1), p.sum(0)
    t1, t2, t3 = p.trace(), rows @ columns, p.diagonal() @ (rows + columns)
    t4 = (p * (rows[None, :] + columns[:, None]) ** 2).sum()
    u, q = 1 - t1, 1 - t2
    return float(ratio(t1 * u * q**2 + 2 * u * (2 * t1 * t2 - t3) * q + u**2 * (t4 - 4 * t2**2), q**4) / n)
