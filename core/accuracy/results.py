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
from ..labels.pairing import Pairing
from ..legend import Legend
from ..rasters.raster import Raster
from .estimates import Estimate, PairedTest, Weighted, estimate_kappa
from .matrix import Scores, score

# The bases of a figure: a count of all pixels, a count of the points, or an estimate from points weighted by area.
PIXELS, POINTS, WEIGHTED = "pixels", "points", "area_weighted"
# The ground that a figure covers: all that the map shows, or only where it was scored.
WHOLE_GROUND, SCORED_GROUND = "whole_map", "scored"


@dataclass(frozen=True)
class Sample:
    """The points that were scored, in the first map's CRS."""

    x: np.ndarray
    y: np.ndarray
    classes: np.ndarray  # (points, maps + 1) indices into the legend; the reference is last


@dataclass(frozen=True)
class PixelResult:
    """One map's results over all pixels. Classes are in the order of the legend."""

    counts: np.ndarray  # the error matrix, in pixels
    hectares: np.ndarray | None  # the same in hectares; None without a CRS
    giou: np.ndarray  # by class
    ceiling: np.ndarray  # by class: the GIoU that a perfect map would score


@dataclass(frozen=True)
class MapResult:
    """One map's results, on each basis that the reference allows."""

    name: str
    mapped_hectares: dict[int, float]  # of each class of the whole map; NaN without a CRS
    hectares: np.ndarray  # by class, on the scored ground; NaN without a CRS
    pixels: PixelResult | None  # None against points
    point_counts: np.ndarray  # the error matrix, in points
    weighted: Weighted | None  # None where a stratum has no point
    design: str  # simple, stratified, post-stratified or none

    def matrices(self) -> dict[str, np.ndarray]:
        """The error matrices, by basis."""
        matrices = {}
        if self.pixels:
            matrices[PIXELS] = self.pixels.counts
        matrices[POINTS] = self.point_counts
        if self.weighted:
            matrices[WEIGHTED] = self.weighted.proportions
        return matrices

    @property
    def best_basis(self) -> str:
        """The basis to quote. A census beats an estimate, and an estimate beats raw counts of points."""
        if self.pixels:
            return PIXELS
        return WEIGHTED if self.weighted else POINTS


class Figure(NamedTuple):
    """One row of the table of metrics. Only estimates have a standard error and the ends of a 95 % interval."""

    map: str
    basis: str
    measure: str
    class_value: int | None  # None for a figure of the whole map
    class_name: str | None
    value: float
    standard_error: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def ground(self) -> str:
        """Which ground the figure covers."""
        return WHOLE_GROUND if self.measure in ("mapped_ha", "left_out") else SCORED_GROUND


@dataclass(frozen=True)
class Assessment:
    """Everything that `assess` found."""

    reference: str  # its name
    pairing: Pairing
    whole_legend: Legend  # every class of the maps and of the scored reference
    legend: Legend  # the classes on the scored ground; empty if a model learnt from all of it
    rasters: list[Raster]  # the maps themselves
    maps: list[MapResult]
    sample: Sample
    tests: dict[tuple[int, int], PairedTest]  # by the indices of two maps
    left_out: Counter[str]  # pixels or points, by reason
    notes: list[str]
    warnings: list[str]
    thumbnail: np.ndarray  # (rows, columns, layers) classes of the maps, and then of a reference that is not points
    grid: Grid
    seed: int | None  # None when the points are the user's

    def headline(self, index: int = 0) -> dict[str, float]:
        """The main figures of one map, under the names of the algorithm's outputs. An undefined figure is NaN."""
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

    def figures(self) -> list[Figure]:
        """All figures as one table: the whole maps' areas, each map's scores, the paired tests, what was left out."""
        figures = [
            Figure(result.name, PIXELS, "mapped_ha", value, self.whole_legend[value].name, hectares)
            for result in self.maps
            for value, hectares in result.mapped_hectares.items()
        ]
        if self.legend:
            for result in self.maps:
                figures += self._map_figures(result)
        for (first, second), test in self.tests.items():
            pair = f"{self.maps[first].name} - {self.maps[second].name}"
            figures += [
                _figure(pair, "paired_test", "accuracy_difference", test.difference, lowest=-1),
                _figure(pair, "paired_test", "only_first_right", test.only_first),
                _figure(pair, "paired_test", "only_second_right", test.only_second),
                _figure(pair, "paired_test", "p_value", test.p_value),
            ]
        unit = PIXELS if self.maps[0].pixels else POINTS
        for reason, count in self.left_out.items():
            figures.append(
                Figure(map="", basis=unit, measure="left_out", class_value=None, class_name=reason, value=count)
            )
        return figures

    def _map_figures(self, result: MapResult) -> Iterator[Figure]:
        for basis, matrix in result.matrices().items():
            scores = score(matrix)
            for measure, value in _whole_map_measures(result, basis, matrix, scores).items():
                yield _figure(result.name, basis, measure, value, lowest=-1 if measure == "kappa" else 0)
            for measure, values in _class_measures(result, basis, scores).items():
                highest = np.inf if measure.endswith("_ha") else 1
                for entry, value in zip(self.legend.values(), values, strict=True):
                    figure = _figure(result.name, basis, measure, value, highest=highest)
                    yield figure._replace(class_value=entry.value, class_name=entry.name)


def _whole_map_measures(
    result: MapResult, basis: str, matrix: np.ndarray, scores: Scores
) -> dict[str, Estimate | float]:
    measures: dict[str, Estimate | float] = {
        "overall_accuracy": scores.overall,
        "kappa": scores.kappa,
        "mean_iou": scores.mean_iou,
        "mean_f1": mean_of_known(scores.f1),
        "quantity_disagreement": scores.quantity,
        "allocation_disagreement": scores.allocation,
    }
    if basis != WEIGHTED:
        measures["count"] = matrix.sum()
    if basis == PIXELS and result.pixels:
        measures["mean_giou"] = mean_of_known(result.pixels.giou)
        measures["mean_giou_ceiling"] = mean_of_known(result.pixels.ceiling)
    # Kappa's variance holds for a simple random sample alone. Points drawn from all pixels are always one.
    if basis == POINTS and (result.pixels or result.design == "simple"):
        measures["kappa"] = estimate_kappa(matrix)
    if basis == WEIGHTED and result.weighted:
        measures["overall_accuracy"] = result.weighted.overall
    return measures


def _class_measures(result: MapResult, basis: str, scores: Scores) -> dict[str, np.ndarray | list[Estimate]]:
    measures: dict[str, np.ndarray | list[Estimate]] = {
        "users_accuracy": scores.users,
        "producers_accuracy": scores.producers,
        "f1": scores.f1,
        "iou": scores.iou,
    }
    if basis == result.best_basis:
        measures["map_ha"] = result.hectares
    if basis == PIXELS and result.pixels:
        pixels = result.pixels
        hectares = np.full(pixels.counts.shape, np.nan) if pixels.hectares is None else pixels.hectares
        measures |= {"giou": pixels.giou, "giou_ceiling": pixels.ceiling, "reference_ha": hectares.sum(0)}
    if basis == WEIGHTED and result.weighted:
        weighted = result.weighted
        total = result.hectares.sum()
        measures |= {
            "users_accuracy": weighted.users,
            "producers_accuracy": weighted.producers,
            "f1": weighted.f1,
            "iou": weighted.iou,
            "reference_share": weighted.share,
            "reference_ha": [share.times(total) for share in weighted.share],
        }
    return measures


def _figure(
    name: str, basis: str, measure: str, value: Estimate | float, lowest: float = 0, highest: float = 1
) -> Figure:
    """A figure that belongs to no class. The interval of an estimate is cut to `lowest` and `highest`."""
    figure = Figure(map=name, basis=basis, measure=measure, class_value=None, class_name=None, value=math.nan)
    if not isinstance(value, Estimate):
        return figure._replace(value=float(value))
    low, high = value.interval(lowest, highest)
    return figure._replace(value=value.value, standard_error=value.error, low=low, high=high)
