"""What an assessment found, and the same figures as flat tables, which the report is also built from."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arithmetic import mean_of_known
from ..geo.grid import Grid
from ..legend import Legend
from .estimates import Estimate, PairedTest, Weighted
from .matrix import kappa_variance, score

PIXELS, POINTS, WEIGHTED = "pixels", "points", "area_weighted"


@dataclass(frozen=True)
class Sample:
    x: np.ndarray
    y: np.ndarray
    classes: np.ndarray  # (points, maps + 1) indices into the legend; the reference is last


@dataclass(frozen=True)
class PixelResult:
    counts: np.ndarray
    hectares: np.ndarray | None
    giou: np.ndarray
    ceiling: np.ndarray


@dataclass(frozen=True)
class MapResult:
    name: str
    hectares: np.ndarray  # by class; NaN without a CRS
    pixels: PixelResult | None  # None against points
    point_counts: np.ndarray
    weighted: Weighted | None  # None where a stratum has no point
    design: str  # simple, stratified, post-stratified or none

    def matrices(self) -> dict[str, np.ndarray]:
        found = {
            PIXELS: self.pixels.counts if self.pixels else None,
            POINTS: self.point_counts,
            WEIGHTED: self.weighted.proportions if self.weighted else None,
        }
        return {basis: matrix for basis, matrix in found.items() if matrix is not None}

    @property
    def best_basis(self) -> str:
        """A census beats an estimate, and an estimate beats raw counts of points."""
        return PIXELS if self.pixels else WEIGHTED if self.weighted else POINTS


class Figure(NamedTuple):
    map: str
    basis: str
    measure: str
    class_value: int | None
    class_name: str | None
    value: float
    standard_error: float = math.nan
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class Assessment:
    reference: str
    legend: Legend
    maps: list[MapResult]
    sample: Sample
    tests: dict[tuple[int, int], PairedTest]
    left_out: Counter[str]
    notes: list[str]
    warnings: list[str]
    thumbnail: np.ndarray
    grid: Grid
    seed: int | None  # None when the points are the user's

    def figures(self) -> list[Figure]:
        figures = [figure for result in self.maps for figure in self._of_map(result)]
        for (first, second), test in self.tests.items():
            pair = f"{self.maps[first].name} - {self.maps[second].name}"
            figures += [
                _figure(pair, "paired_test", "accuracy_difference", test.difference, lowest=-1),
                _figure(pair, "paired_test", "only_first_right", test.only_first),
                _figure(pair, "paired_test", "only_second_right", test.only_second),
                _figure(pair, "paired_test", "p_value", test.p_value),
            ]
        unit = PIXELS if self.maps[0].pixels else POINTS
        return figures + [Figure("", unit, "left_out", None, reason, count) for reason, count in self.left_out.items()]

    def _of_map(self, result: MapResult) -> Iterator[Figure]:
        for basis, matrix in result.matrices().items():
            scores = score(matrix)
            whole: dict[str, Estimate | float] = {
                "overall_accuracy": scores.overall,
                "kappa": scores.kappa,
                "mean_iou": scores.mean_iou,
                "mean_f1": mean_of_known(scores.f1),
                "quantity_disagreement": scores.quantity,
                "allocation_disagreement": scores.allocation,
            }
            by_class: dict[str, np.ndarray | list[Estimate]] = {
                "users_accuracy": scores.users,
                "producers_accuracy": scores.producers,
                "f1": scores.f1,
                "iou": scores.iou,
            }
            if basis == result.best_basis:
                by_class["map_ha"] = result.hectares
            if basis != WEIGHTED:
                whole["count"] = matrix.sum()
            if basis == PIXELS and (pixels := result.pixels):
                whole["mean_giou"] = mean_of_known(pixels.giou)
                areas = np.full(matrix.shape, np.nan) if pixels.hectares is None else pixels.hectares
                by_class |= {"giou": pixels.giou, "giou_ceiling": pixels.ceiling, "reference_ha": areas.sum(0)}
            # Kappa's variance holds for a simple random sample alone.
            if basis == POINTS and (result.pixels or result.design == "simple"):
                whole["kappa"] = Estimate(scores.kappa, math.sqrt(max(kappa_variance(matrix), 0)))
            if basis == WEIGHTED and (weighted := result.weighted):
                total = result.hectares.sum()
                whole["overall_accuracy"] = weighted.overall
                by_class |= {
                    "users_accuracy": weighted.users,
                    "producers_accuracy": weighted.producers,
                    "f1": weighted.f1,
                    "iou": weighted.iou,
                    "reference_share": weighted.share,
                    "reference_ha": [Estimate(share.value * total, share.error * total) for share in weighted.share],
                }
            for measure, value in whole.items():
                yield _figure(result.name, basis, measure, value, lowest=-1 if measure == "kappa" else 0)
            for measure, values in by_class.items():
                for entry, value in zip(self.legend.values(), values, strict=True):
                    figure = _figure(
                        result.name, basis, measure, value, highest=np.inf if measure.endswith("_ha") else 1
                    )
                    yield figure._replace(class_value=entry.value, class_name=entry.name)

    def headline(self, index: int = 0) -> dict[str, float]:
        """NaN where a figure is undefined."""
        result = self.maps[index]
        scores = score(result.matrices()[result.best_basis])
        return {
            "OVERALL_ACCURACY": scores.overall,
            "KAPPA": scores.kappa,
            "MEAN_IOU": scores.mean_iou,
            "MEAN_GIOU": mean_of_known(result.pixels.giou) if result.pixels else math.nan,
            "POINT_ACCURACY": score(result.point_counts).overall,
            "AREA_WEIGHTED_ACCURACY": result.weighted.overall.value if result.weighted else math.nan,
        }


def _figure(
    name: str, basis: str, measure: str, value: Estimate | float, lowest: float = 0, highest: float = 1
) -> Figure:
    if isinstance(value, Estimate):
        return Figure(name, basis, measure, None, None, value.value, value.error, *value.interval(lowest, highest))
    return Figure(name, basis, measure, None, None, float(value))
