"""Weighs the measures of building form by how well they tell the labelled types apart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .shares import BlockShares
from .space import BlockSpace

# This share of the mean spread is added to every spread, because a few labels can agree in a measure by chance.
_DAMPING = 0.3
_LEAST_SPREAD = 1e-3  # for types whose labelled blocks are identical
_WEIGHT_LIMITS = (0.1, 10.0)  # the cover has 1


def with_form_weights(space: BlockSpace, examples: BlockShares, types: np.ndarray) -> BlockSpace:
    """The space with a weight for each measure of form, from labelled blocks and their types (indices from 0).

    `space` must know its usual values. The weights change them, so call `with_usual` on the result.
    """
    # The only block of a type says nothing about spread.
    has_company = np.bincount(types)[types] > 1
    points, types = space.points(examples)[has_company], types[has_company]
    if len(np.unique(types)) < 2:
        return space
    own_type_means = np.array([points[types == each].mean(axis=0) for each in types])
    within = np.abs(points - own_type_means).mean(axis=0)
    overall = np.abs(points - points.mean(axis=0)).mean(axis=0)

    # The cover counts as one measure: the table says how its classes compare.
    cover = slice(len(space.weights))
    form = slice(cover.stop, cover.stop + space.form_dimensions)
    of_cover = _separation(overall[cover].sum(keepdims=True), within[cover].sum(keepdims=True))
    weights = _separation(overall[form], within[form]) / of_cover
    return replace(space, form_weights=weights.clip(*_WEIGHT_LIMITS), usual=None)


def _separation(overall: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The squared ratio of each measure's spread over all blocks to that within types. It is 1 for a useless one."""
    damping = max(_DAMPING * within.mean(), _LEAST_SPREAD)
    return np.asarray(((overall + damping) / (within + damping)) ** 2)
