"""Sample sizes, and drawing pixels evenly from a raster that is seen once, window by window."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# The fewest points in a stratum, unless the user says otherwise. Fifty a class is the usual rule of thumb.
DEFAULT_MINIMUM = 50
# A stratum needs two points before its variance can be estimated.
FEWEST_FOR_VARIANCE = 2
# Counts are rounded to this many decimals first, so that floating-point error cannot add or drop a point.
_DECIMALS = 9


def sample_size(shares: ArrayLike, expected_users: ArrayLike, standard_error: float) -> int:
    """How many points give overall accuracy this standard error (Olofsson et al. 2014, equation 13).

    `shares` holds each stratum's share of the area, and `expected_users` its expected user's accuracy.

    >>> sample_size([0.5, 0.5], [0.8, 0.8], 0.02)
    400
    """
    users = np.asarray(expected_users, float)
    deviations = np.sqrt(users * (1 - users))
    mean_deviation = float(np.sum(np.multiply(shares, deviations)))
    return math.ceil(round((mean_deviation / standard_error) ** 2, _DECIMALS))


def allocate(total: int, shares: ArrayLike, minimum: int, available: ArrayLike = np.inf) -> np.ndarray:
    """Shares `total` points among the strata, in proportion to their area.

    Each stratum gets at least `minimum`, and no more than the pixels that it has `available`. The minima may add up
    to more than `total`.

    >>> allocate(100, [0.72, 0.24, 0.04], minimum=20).tolist()
    [60, 20, 20]
    """
    shares = np.asarray(shares, float)
    most = np.broadcast_to(available, shares.shape).astype(float)
    least = np.minimum(minimum, most)
    total = int(np.clip(total, least.sum(), most.sum()))

    # The allocation is clip(rate * share), piecewise linear in the rate, so interpolating between its kinks is exact.
    kinks = np.sort(np.r_[0, least / shares, np.minimum(most, total) / shares])
    totals_at_kinks = np.clip(np.outer(kinks, shares), least, most).sum(1)
    rate = np.interp(total, totals_at_kinks, kinks)
    exact = np.round(np.clip(rate * shares, least, most), _DECIMALS)

    # Round down, and give the points that are left over to the strata with the largest remainders.
    counts = np.floor(exact).astype(int)
    by_remainder = np.argsort(counts - exact, kind="stable")
    counts[by_remainder[: total - counts.sum()]] += 1
    return counts


def draw(rng: np.random.Generator, population: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws up to `count` members of a population, and returns their ranks in it and their rising random keys.

    It is as if every member got a random key, and those with the lowest keys were taken. The lowest keys over all
    windows are then a simple random sample, whatever the windows' sizes.
    """
    count = min(count, population)
    # Among n exponential keys, the gap up to the next lowest is itself exponential, with a mean of 1 / n.
    gaps = rng.exponential(size=count) / (population - np.arange(count))
    ranks = rng.choice(population, count, replace=False)
    return ranks, np.cumsum(gaps)


@dataclass
class Reservoir:
    """Keeps the `size` rows with the lowest keys, in the order of their keys."""

    size: int
    keys: np.ndarray
    rows: np.ndarray

    def add(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """Offers more rows, with one key each."""
        if len(self.keys) >= self.size:
            low_enough = keys < self.keys[-1]
            keys, rows = keys[low_enough], rows[low_enough]
        keys = np.concatenate([self.keys, keys])
        rows = np.concatenate([self.rows, rows])
        kept = np.argsort(keys, kind="stable")[: self.size]
        self.keys, self.rows = keys[kept], rows[kept]
