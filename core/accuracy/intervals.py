"""95 % limits that hold for few points, and for points that are all right or all wrong.

Each group of points gets Wilson's score interval. The groups are added up by the method of variance estimates
recovery (MOVER; Zou, Huang and Zhang 2009).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# A normal variable is within this many standard errors of its mean 95 times in 100.
Z_95 = 1.96


class Bounded(NamedTuple):
    """An estimate between its 95 % limits."""

    low: float
    value: float
    high: float


def weighted_share(hits: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Bounded:
    """The sum over independent groups of each one's weight times its share of hits. Every group needs a point.

    >>> [round(end, 3) for end in weighted_share(np.array([30]), np.array([30]), np.array([1.0]))]
    [0.886, 1.0, 1.0]
    """
    shares = hits / points
    middles = (hits + Z_95**2 / 2) / (points + Z_95**2)
    margins = Z_95 * np.sqrt(hits * (1 - shares) + Z_95**2 / 4) / (points + Z_95**2)
    value = float(weights @ shares)
    below = float(np.linalg.norm(weights * (shares - middles + margins)))
    above = float(np.linalg.norm(weights * (middles + margins - shares)))
    return Bounded(max(value - below, 0.0), value, value + above)
