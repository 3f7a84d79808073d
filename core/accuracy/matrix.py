"""Measures of an error matrix. Rows are the map, columns the reference.

A measure that comes to 0/0 is undefined. It is given as NaN, and means leave it out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arithmetic import mean_of_known, ratio


@dataclass(frozen=True)
class Scores:
    """The measures of one error matrix, as fractions. The arrays have a value for each class."""

    overall: float  # the share on which the map and the reference agree
    kappa: float  # agreement beyond what chance would give
    quantity: float  # disagreement because the amounts of the classes differ (Pontius and Millones 2011)
    allocation: float  # the rest of the disagreement: the right amounts in the wrong places
    users: np.ndarray  # user's accuracy: how much of a mapped class is right
    producers: np.ndarray  # producer's accuracy: how much of a reference class was found
    f1: np.ndarray  # the harmonic mean of user's and producer's accuracy
    iou: np.ndarray  # intersection over union

    @property
    def mean_iou(self) -> float:
        """The mean IoU of the classes that occur on the map or in the reference."""
        return mean_of_known(self.iou)


def score(matrix: ArrayLike) -> Scores:
    """Computes the measures of a (classes, classes) error matrix of counts, areas or shares.

    >>> scores = score([[3, 1], [0, 4]])
    >>> scores.overall, scores.kappa, scores.iou.tolist()
    (0.875, 0.75, [0.75, 0.8])
    >>> score([[5, 0], [0, 0]]).users.tolist()
    [1.0, nan]
    """
    cells = np.asarray(matrix, float)
    total = cells.sum()
    agreed = cells.diagonal()
    on_map = cells.sum(1)
    in_reference = cells.sum(0)
    overall = float(ratio(agreed.sum(), total))
    chance = float(ratio(on_map @ in_reference, total * total))
    return Scores(
        overall=overall,
        kappa=float(ratio(overall - chance, 1 - chance)),
        quantity=float(ratio(np.abs(on_map - in_reference).sum() / 2, total)),
        allocation=float(ratio((np.minimum(on_map, in_reference) - agreed).sum(), total)),
        users=ratio(agreed, on_map),
        producers=ratio(agreed, in_reference),
        f1=ratio(2 * agreed, on_map + in_reference),
        iou=ratio(agreed, on_map + in_reference - agreed),
    )


def kappa_variance(counts: ArrayLike) -> float:
    """The variance of kappa, from an error matrix that counts points (Fleiss, Cohen and Everitt 1969).

    It holds for a simple random sample only.

    >>> round(kappa_variance([[40, 10], [10, 40]]), 4)
    0.0064
    """
    points = np.asarray(counts).sum()
    shares = np.asarray(counts) / points
    rows, columns = shares.sum(1), shares.sum(0)
    # The formula's four sums. The first is the observed agreement, and the second the agreement by chance.
    theta1 = shares.trace()
    theta2 = rows @ columns
    theta3 = shares.diagonal() @ (rows + columns)
    theta4 = (shares * (rows[None, :] + columns[:, None]) ** 2).sum()
    wrong = 1 - theta1
    wrong_by_chance = 1 - theta2
    numerator = (
        theta1 * wrong * wrong_by_chance**2
        + 2 * wrong * (2 * theta1 * theta2 - theta3) * wrong_by_chance
        + wrong**2 * (theta4 - 4 * theta2**2)
    )
    return float(ratio(numerator, wrong_by_chance**4) / points)
