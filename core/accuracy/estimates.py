"""Estimates from a stratified sample of points (Stehman 2014; Olofsson et al. 2014), and paired tests."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..arithmetic import cross_table, ratio

Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = math.nan  # standard error

    def interval(self, lowest: float = 0.0, highest: float = 1.0) -> tuple[float, float]:
        """95 %, cut to what is possible."""
        low, high = np.clip([self.value - Z_95 * self.error, self.value + Z_95 * self.error], lowest, highest)
        return float(low), float(high)


@dataclass(frozen=True)
class Design:
    """Which stratum each point is in, and each stratum's share of the area. Every stratum needs a point."""

    strata: np.ndarray
    shares: np.ndarray
    # Points of the design that fell outside what is assessed. They count in their stratum with x = y = 0.
    outside: np.ndarray | int = 0

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.strata, minlength=len(self.shares)) + self.outside

    @property
    def weights(self) -> np.ndarray:
        return (self.shares / self.sizes)[self.strata]

    def ratio(self, y: np.ndarray, x: np.ndarray | None = None) -> Estimate:
        """The area's mean of `y` over its mean of `x`."""
        x = np.ones(len(y)) if x is None else x
        sizes, used = self.sizes, np.flatnonzero(x)
        y, x, strata = y[used].astype(float), x[used].astype(float), self.strata[used]

        def sums(values: np.ndarray) -> np.ndarray:
            return np.bincount(strata, values, len(sizes))

        total = self.shares @ (sums(x) / sizes)
        value = float(ratio(self.shares @ (sums(y) / sizes), total))
        residuals = y - value * x
        variances = ratio(np.maximum(sums(residuals**2) - sums(residuals) ** 2 / sizes, 0), sizes - 1.0)
        return Estimate(value, float(ratio(np.sqrt((self.shares**2 * variances / sizes).sum()), total)))


def simple_design(count: int) -> Design:
    return Design(np.zeros(count, np.intp), np.ones(1))


@dataclass(frozen=True)
class Weighted:
    proportions: np.ndarray
    overall: Estimate
    users: list[Estimate]
    producers: list[Estimate]
    iou: list[Estimate]
    f1: list[Estimate]
    share: list[Estimate]  # of the area, by reference class


def estimate(design: Design, mapped: np.ndarray, actual: np.ndarray, classes: int) -> Weighted:
    """For each point's class index on the map and in the reference."""
    users, producers, iou, f1, share = [], [], [], [], []
    for index in range(classes):
        on_map, in_truth = mapped == index, actual == index
        both = on_map & in_truth
        users.append(design.ratio(both, on_map))
        producers.append(design.ratio(both, in_truth))
        iou.append(design.ratio(both, on_map | in_truth))
        f1.append(design.ratio(2 * both, on_map.astype(np.int8) + in_truth))
        share.append(design.ratio(in_truth))
    areas = cross_table(mapped, actual, (classes, classes), design.weights)
    return Weighted(areas / areas.sum(), design.ratio(mapped == actual), users, producers, iou, f1, share)


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the points that just one of two maps gets right."""
    n, fewer = only_first + only_second, min(only_first, only_second)
    log_terms = np.cumsum(np.log(np.r_[1.0, (n - np.arange(fewer)) / np.arange(1, fewer + 1)])) - n * math.log(2)
    return min(1.0, 2 * float(np.exp(log_terms).sum()))


@dataclass(frozen=True)
class PairedTest:
    only_first: int
    only_second: int
    difference: Estimate  # in overall accuracy, first minus second
    p_value: float
    is_mcnemar: bool


def paired_test(design: Design, first_right: np.ndarray, second_right: np.ndarray) -> PairedTest:
    """McNemar's test where every point had the same chance of being drawn; otherwise a z-test of the difference."""
    counts = int((first_right & ~second_right).sum()), int((second_right & ~first_right).sum())
    difference = design.ratio(first_right.astype(float) - second_right)
    if len(design.shares) == 1:
        return PairedTest(*counts, difference, mcnemar(*counts), True)
    z = float(ratio(abs(difference.value), difference.error)) if difference.value else 0.0
    return PairedTest(*counts, difference, math.erfc(z / math.sqrt(2)), False)
