"""Estimates from a stratified sample of points (Stehman 2014; Olofsson et al. 2014), and paired tests."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arithmetic import cross_table, ratio
from .intervals import Z_95, Bounded, weighted_share
from .matrix import kappa_variance, score

# The normal approximation needs this many points that differ from most others of their stratum.
_FEWEST_FOR_NORMAL = 5


@dataclass(frozen=True)
class Estimate:
    """A figure that was estimated from a sample."""

    value: float
    error: float = math.nan  # standard error
    # Where the points vary too little for the standard error to give an interval: limits from `intervals.py`.
    limits: tuple[float, float] | None = None

    def interval(self, lowest: float = 0.0, highest: float = 1.0) -> tuple[float, float]:
        """The 95 % confidence interval, cut to the values that are possible. It is NaN rather than of zero width.

        >>> [round(end, 3) for end in Estimate(0.9, error=0.1).interval()]
        [0.704, 1.0]
        """
        margin = Z_95 * self.error
        low, high = self.value - margin, self.value + margin
        if self.limits and not math.isnan(self.value):
            low, high = np.fmin(low, self.limits[0]), np.fmax(high, self.limits[1])
        low, high = np.clip([low, high], lowest, highest)
        return (float(low), float(high)) if low < high else (math.nan, math.nan)

    def times(self, factor: float) -> Estimate:
        """The same estimate in another unit."""
        limits = (self.limits[0] * factor, self.limits[1] * factor) if self.limits else None
        return Estimate(self.value * factor, self.error * factor, limits)


def _quotient(top: float, bottom: float) -> float:
    return float(ratio(top, bottom))


@dataclass(frozen=True)
class Design:
    """How a sample was drawn. Every stratum needs a point."""

    strata: np.ndarray  # for each point, an index into `shares`
    shares: np.ndarray  # each stratum's share of the area
    # Points of the design that fell outside what is assessed. They count in their stratum with x = y = 0.
    outside: np.ndarray | int = 0

    @property
    def sizes(self) -> np.ndarray:
        """The number of points in each stratum."""
        return np.bincount(self.strata, minlength=len(self.shares)) + self.outside

    @property
    def weights(self) -> np.ndarray:
        """The share of the area that each point stands for."""
        return (self.shares / self.sizes)[self.strata]

    def ratio(self, y: np.ndarray, x: np.ndarray | None = None) -> Estimate:
        """Estimates the area's mean of `y` over its mean of `x`: the ratio estimator of Stehman 2014.

        Both have a value for each point, and `y` counts as 0 wherever `x` is 0. Without `x` it is the mean of `y`.

        >>> design = Design(strata=np.array([0, 0, 1, 1]), shares=np.array([0.75, 0.25]))
        >>> design.ratio(np.array([1, 1, 1, 0]))
        Estimate(value=0.875, error=0.125, limits=None)
        """
        if x is None:
            x = np.ones(len(y))
        sizes = self.sizes
        used = np.flatnonzero(x)
        y, x = y[used].astype(float), x[used].astype(float)
        strata = self.strata[used]

        def stratum_sums(values: np.ndarray) -> np.ndarray:
            return np.bincount(strata, values, len(sizes))

        mean_x = self.shares @ (stratum_sums(x) / sizes)
        mean_y = self.shares @ (stratum_sums(y) / sizes)
        value = float(ratio(mean_y, mean_x))

        residuals = y - value * x
        # Rounding can take a sum of squares just below zero.
        sums_of_squares = np.maximum(stratum_sums(residuals**2) - stratum_sums(residuals) ** 2 / sizes, 0)
        variances = ratio(sums_of_squares, sizes - 1.0)
        error = ratio(np.sqrt((self.shares**2 * variances / sizes).sum()), mean_x)
        return Estimate(value, float(error))

    def bounded_ratio(self, y: np.ndarray, x: np.ndarray | None, low: float, high: float) -> Estimate:
        """As `ratio`, with limits that widen its interval if the points vary too little for the normal one."""
        found = self.ratio(y, x)
        is_used = np.ones(len(y), bool) if x is None else x > 0
        signs = np.sign(y[is_used].astype(np.int8)) + 1
        by_sign = cross_table(self.strata[is_used], signs, (len(self.shares), 3))
        unusual = (by_sign.sum(1) - by_sign.max(1)).sum()
        is_normal = found.error > 0 and unusual >= _FEWEST_FOR_NORMAL
        return found if is_normal else replace(found, limits=(low, high))


class _Groups:
    """A sample's points in groups, each of which counts as an independent sample of its share of the area."""

    def __init__(self, design: Design, mapped: np.ndarray) -> None:
        """Makes a group of the points that share a stratum and a class index on the map."""
        keys = design.strata * (mapped.max() + 1) + mapped
        _, first, self._group_of_point = np.unique(keys, return_index=True, return_inverse=True)
        self.mapped = mapped[first]
        self._points = np.bincount(self._group_of_point)
        self.weights = np.bincount(self._group_of_point, design.weights) / design.weights.sum()

    def share(self, is_hit: np.ndarray, groups: np.ndarray | slice = slice(None)) -> Bounded:
        """The share of the whole area that is a hit and lies in some of the groups."""
        hits = np.bincount(self._group_of_point, is_hit)
        return weighted_share(hits[groups], self._points[groups], self.weights[groups])


def simple_design(count: int) -> Design:
    """The design of a simple random sample of `count` points: one stratum, which is the whole area."""
    return Design(strata=np.zeros(count, np.intp), shares=np.ones(1))


@dataclass(frozen=True)
class Weighted:
    """A map's measures, estimated from points that are weighted by area. The lists have a figure for each class."""

    proportions: np.ndarray  # the error matrix, in shares of the area
    overall: Estimate
    users: list[Estimate]
    producers: list[Estimate]
    iou: list[Estimate]
    f1: list[Estimate]
    share: list[Estimate]  # of the area, by reference class


def estimate(design: Design, mapped: np.ndarray, actual: np.ndarray, classes: int) -> Weighted:
    """Estimates a map's measures from each point's class index on the map and in the reference.

    >>> mapped, actual = np.array([0, 0, 1, 1]), np.array([0, 0, 1, 0])
    >>> found = estimate(Design(strata=mapped, shares=np.array([0.75, 0.25])), mapped, actual, classes=2)
    >>> found.proportions.tolist(), found.overall.value
    ([[0.75, 0.0], [0.125, 0.125]], 0.875)
    """
    groups = _Groups(design, mapped)
    users, producers, iou, f1, share = [], [], [], [], []
    for index in range(classes):
        on_map = mapped == index
        in_reference = actual == index
        both = on_map & in_reference
        # Every measure follows from the class's area on the map, the part of it that is right, and what it omits.
        area = float(groups.weights[groups.mapped == index].sum())
        right = groups.share(in_reference, groups.mapped == index)
        omitted = groups.share(in_reference, groups.mapped != index)
        total = groups.share(in_reference)
        found_low = _quotient(right.low, right.low + omitted.high)
        found_high = _quotient(right.high, right.high + omitted.low)
        iou_low, iou_high = _quotient(right.low, area + omitted.high), _quotient(right.high, area + omitted.low)
        f1_low, f1_high = 2 * iou_low / (1 + iou_low), 2 * iou_high / (1 + iou_high)

        users.append(design.bounded_ratio(both, on_map, _quotient(right.low, area), _quotient(right.high, area)))
        producers.append(design.bounded_ratio(both, in_reference, found_low, found_high))
        iou.append(design.bounded_ratio(both, on_map | in_reference, iou_low, iou_high))
        f1.append(design.bounded_ratio(2 * both, on_map.astype(np.int8) + in_reference, f1_low, f1_high))
        share.append(design.bounded_ratio(in_reference, None, total.low, total.high))
    areas = cross_table(mapped, actual, (classes, classes), design.weights)
    agreed = groups.share(mapped == actual)
    return Weighted(
        proportions=areas / areas.sum(),
        overall=design.bounded_ratio(mapped == actual, None, agreed.low, agreed.high),
        users=users,
        producers=producers,
        iou=iou,
        f1=f1,
        share=share,
    )


def estimate_kappa(counts: np.ndarray) -> Estimate:
    """Kappa from the error matrix of a simple random sample. Where few points disagree, its limits follow theirs."""
    points, agreed = counts.sum(), counts.trace()
    found = Estimate(score(counts).kappa, math.sqrt(max(kappa_variance(counts), 0)))
    if found.error > 0 and min(agreed, points - agreed) >= _FEWEST_FOR_NORMAL:
        return found
    chance = counts.sum(0) @ counts.sum(1) / points**2
    overall = weighted_share(np.array([agreed]), np.array([points]), np.ones(1))
    low, high = ratio(np.array([overall.low, overall.high]) - chance, 1 - chance)
    return replace(found, limits=(float(low), float(high)))


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value of McNemar's test, from the points that just one of two maps gets right.

    >>> round(mcnemar(0, 5), 4)
    0.0625
    """
    total = only_first + only_second
    fewer = min(only_first, only_second)
    # The chances of 0, 1, ... `fewer` heads in `total` tosses of a coin. Each binomial coefficient is the one before
    # it times a factor, and logarithms keep them from overflowing.
    factors = np.r_[1.0, (total - np.arange(fewer)) / np.arange(1, fewer + 1)]
    log_probabilities = np.cumsum(np.log(factors)) - total * math.log(2)
    return min(1.0, 2 * float(np.exp(log_probabilities).sum()))


@dataclass(frozen=True)
class PairedTest:
    """A test of whether two maps differ in accuracy on the same points."""

    only_first: int  # points that only the first map gets right
    only_second: int
    difference: Estimate  # in overall accuracy, first minus second
    p_value: float
    is_mcnemar: bool


def paired_test(design: Design, first_right: np.ndarray, second_right: np.ndarray) -> PairedTest:
    """Tests two maps against each other, given whether each is right at each point.

    It is McNemar's test where every point had the same chance of being drawn, and otherwise a z-test of the difference.
    """
    only_first = int((first_right & ~second_right).sum())
    only_second = int((second_right & ~first_right).sum())
    groups = _Groups(design, mapped=np.zeros(len(first_right), int))
    gain, loss = groups.share(first_right & ~second_right), groups.share(second_right & ~first_right)
    low = gain.value - loss.value - math.hypot(gain.value - gain.low, loss.high - loss.value)
    high = gain.value - loss.value + math.hypot(gain.high - gain.value, loss.value - loss.low)
    difference = design.bounded_ratio(first_right.astype(float) - second_right, None, low, high)
    is_simple = len(design.shares) == 1
    if is_simple:
        p_value = mcnemar(only_first, only_second)
    else:
        z = float(ratio(abs(difference.value), difference.error)) if difference.value else 0.0
        p_value = math.erfc(z / math.sqrt(2))
    return PairedTest(
        only_first=only_first, only_second=only_second, difference=difference, p_value=p_value, is_mcnemar=is_simple
    )
