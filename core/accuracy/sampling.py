"""Sample sizes, and drawing pixels evenly from a raster that is seen once, window by window."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

DEFAULT_MINIMUM = 50


def sample_size(shares: ArrayLike, expected_users: ArrayLike, standard_error: float) -> int:
    """For a target standard error of overall accuracy (Olofsson et al. 2014, equation 13)."""
    users = np.asarray(expected_users, float)
    return math.ceil(round((float(np.sum(np.multiply(shares, np.sqrt(users * (1 - users))))) / standard_error) ** 2, 9))


def allocate(total: int, shares: ArrayLike, minimum: int, available: ArrayLike = np.inf) -> np.ndarray:
    """By area, but at least `minimum` in each stratum, and no more than it has pixels. Minima may exceed `total`."""
    shares = np.asarray(shares, float)
    most = np.broadcast_to(available, shares.shape).astype(float)
    least = np.minimum(minimum, most)
    total = int(np.clip(total, least.sum(), most.sum()))
    # The allocation is clip(rate * share), piecewise linear in the rate, so interpolating between its kinks is exact.
    rates = np.sort(np.r_[0, least / shares, np.minimum(most, total) / shares])
    rate = np.interp(total, np.clip(np.outer(rates, shares), least, most).sum(1), rates)
    exact = np.round(np.clip(rate * shares, least, most), 9)
    counts = np.floor(exact).astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def draw(rng: np.random.Generator, population: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As if every member got a random key: the ranks of those with the lowest keys, and their keys.

    The lowest keys over all windows are then a simple random sample, whatever the windows' sizes.
    """
    count = min(count, population)
    keys = np.cumsum(rng.exponential(size=count) / (population - np.arange(count)))
    return rng.choice(population, count, replace=False), keys


@dataclass
class Reservoir:
    """Keeps the rows with the lowest keys."""

    size: int
    keys: np.ndarray
    rows: np.ndarray

    def add(self, keys: np.ndarray, rows: np.ndarray) -> None:
        if len(self.keys) >= self.size:
            rows, keys = rows[keys < self.keys[-1]], keys[keys < self.keys[-1]]
        keys, rows = np.concatenate([self.keys, keys]), np.concatenate([self.rows, rows])
        kept = np.argsort(keys, kind="stable")[: self.size]
        self.keys, self.rows = keys[kept], rows[kept]
