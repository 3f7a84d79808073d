"""What an assessment found, in a few plain sentences."""

from __future__ import annotations

import math

import numpy as np

from ..accuracy.matrix import score
from ..accuracy.notes import UNSURE_POINT
from ..accuracy.results import POINTS, WEIGHTED, Assessment, MapResult
from ..language import tr
from .page import number, percent, translated

_SIGNIFICANT = 0.05  # the p-value under which a difference is called real
_MOST_AREAS = 3  # classes whose areas are told


def summary_sentences(assessment: Assessment) -> list[str]:
    """The areas and the accuracy of one map, or which of several is best."""
    first = assessment.maps[0]
    is_comparison = len(assessment.maps) > 1
    sentences = [] if is_comparison else _areas(assessment, first)
    if assessment.legend:
        sentences += _ranking(assessment) if is_comparison else [_agreement(first), *_main_error(assessment, first)]
    if unsure := assessment.left_out[UNSURE_POINT]:
        sentences.append(
            tr(
                "Points marked as unsure, and left out: {count:,}. If they are the hard cases, the true accuracy is "
                "lower.",
                count=unsure,
            )
        )
    return sentences


def _areas(assessment: Assessment, result: MapResult) -> list[str]:
    hectares = result.mapped_hectares
    total = sum(hectares.values())
    if math.isnan(total) or not total:
        return []
    legend = translated(assessment.whole_legend)
    largest = sorted(hectares, key=lambda value: -hectares[value])[:_MOST_AREAS]
    shares = ", ".join(f"{legend[value].name} ({percent(hectares[value] / total)})" for value in largest)
    return [tr("The map covers {total} ha. Its largest classes are: {shares}.", total=number(total, 2), shares=shares)]


def _overall(result: MapResult) -> float:
    return score(result.matrices()[result.best_basis]).overall


def _agreement(result: MapResult) -> str:
    share = percent(_overall(result))
    if result.best_basis == POINTS:
        return tr("The map agrees with the reference at {share} of the points.", share=share)
    if result.best_basis == WEIGHTED and result.weighted:
        low, high = map(percent, result.weighted.overall.interval(0, 1))
        return tr(
            "The points show that the map is right on about {share} of the scored ground: between {low} and {high}, "
            "with 95 % confidence.",
            share=share,
            low=low,
            high=high,
        )
    return tr("The map agrees with the reference on {share} of the scored ground.", share=share)


def _main_error(assessment: Assessment, result: MapResult) -> list[str]:
    matrix = result.matrices()[result.best_basis]
    errors = matrix - np.diag(matrix.diagonal())
    if not errors.any():
        return []
    names = [entry.name for entry in translated(assessment.legend).values()]
    mapped, actual = np.unravel_index(errors.argmax(), errors.shape)
    return [
        tr(
            "The largest error is that {share} of what the reference calls {actual} is mapped as {mapped}.",
            share=percent(errors.max() / matrix[:, actual].sum()),
            actual=names[actual],
            mapped=names[mapped],
        )
    ]


def _ranking(assessment: Assessment) -> list[str]:
    """The two maps with the highest overall accuracy, and whether the points can tell them apart."""
    maps = assessment.maps
    best, second = sorted(range(len(maps)), key=lambda index: -_overall(maps[index]))[:2]
    ranking = tr(
        "{best} agrees with the reference most often, with an overall accuracy of {share}. {second} has {other}.",
        best=maps[best].name,
        share=percent(_overall(maps[best])),
        second=maps[second].name,
        other=percent(_overall(maps[second])),
    )
    if assessment.tests[min(best, second), max(best, second)].p_value < _SIGNIFICANT:
        return [ranking, tr("On the points, the difference between these two is unlikely to be chance.")]
    return [ranking, tr("On the points, the difference between these two could be chance.")]
