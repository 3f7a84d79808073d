"""Fits the dissimilarities between classes to labelled blocks.

All classes start unrelated. Two groups of classes are then joined, again and again, at the height that best brings the
labelled blocks near to their own type and away from the others. It stops when no join clearly helps.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..errors import LandsightError
from ..language import tr
from ..progress import SILENT, Progress
from .dissimilarity import Dissimilarities, ShareField
from .labelled import Labels

_HEIGHTS = (0.05, 0.2, 0.4, 0.6, 0.8)
# How sharply a block is taken to prefer its nearest type. Each table is judged at the one that suits it best.
_SHARPNESSES = (3, 5, 8)
# A join must gain this much for each unit of height that it takes away, and then this many standard errors more.
# With ten labels a type, smaller gains are mostly chance, and such joins make the clusters worse.
_PENALTY = 0.02
_STANDARD_ERRORS = 2
# Root shares usually do better, so plain shares must lead by this many standard errors to be chosen.
_STANDARD_ERRORS_FOR_PLAIN = 0.5

# These keep a fit to about a second, however many labels and classes there are.
_MOST_DISTANCES = 25_000  # from a block to a type
_BLOCKS_PER_TYPE = (3, 50)  # the least and the most, if a type has so many
_MOST_CLASSES_JOINED = 48  # the largest ones
_PAIRS_TRIED_AT_EVERY_HEIGHT = 10


@dataclass(frozen=True)
class _Group:
    classes: tuple[int, ...]
    height: float


class _Join(NamedTuple):
    gain: float
    first: _Group
    second: _Group
    height: float


class _Fit(NamedTuple):
    matrix: np.ndarray  # (classes, classes)
    scores: np.ndarray  # how well it places each labelled block; empty if the labels cannot say


def require_two_types(labels: Labels) -> None:
    """Refuses labels from which nothing can be learnt."""
    if len(labels.names) < 2:
        found = tr("only the type '{name}'", name=labels.names[0]) if labels.names else tr("no type")
        raise LandsightError(
            tr(
                "The field {field} gives {found} to the blocks that can be used. Label at least two types, with about "
                "ten blocks each.",
                field=labels.field,
                found=found,
            )
        )


def blocks_for_fitting(labels: Labels, seed: int) -> np.ndarray:
    """The indices of the labelled blocks that a table is fitted to: all of them, unless a type has very many."""
    rng = np.random.default_rng(seed)
    type_count = len(labels.names)
    most = int(np.clip(_MOST_DISTANCES // type_count**2, *_BLOCKS_PER_TYPE))
    return np.concatenate([rng.permutation(np.flatnonzero(labels.types == each))[:most] for each in range(type_count)])


def fitted_table(
    fields: list[ShareField], shares: np.ndarray, types: np.ndarray, share_scale: str, progress: Progress = SILENT
) -> Dissimilarities:
    """The table for these fields, from the (blocks, fields) shares of labelled blocks and their types.

    `share_scale` is "root", "plain", or "auto" for whichever of them suits the labels.
    """
    roots = share_scale != "plain"
    fit = _fit(shares, types, roots, progress)
    if share_scale == "auto" and len(fit.scores):
        plain_fit = _fit(shares, types, roots=False, progress=progress)
        if len(plain_fit.scores) and _sure_gain(plain_fit.scores - fit.scores, _STANDARD_ERRORS_FOR_PLAIN) > 0:
            fit, roots = plain_fit, False
    return Dissimilarities(
        source=tr("fitted to {count} labelled blocks", count=len(types)),
        headings=[each.heading for each in fields],
        matrix=fit.matrix,
        for_roots=roots,
    )


def _fit(shares: np.ndarray, types: np.ndarray, roots: bool, progress: Progress) -> _Fit:
    """Fits the dissimilarities for root shares or for plain ones. Types are indices from 0, and each must occur."""
    matrix = 1 - np.eye(shares.shape[1])
    judge = _Judge(shares, types, roots)
    mean_shares = shares.mean(axis=0)
    largest = np.argsort(-mean_shares, kind="stable")[:_MOST_CLASSES_JOINED]
    # The labels say nothing about a class that none of their blocks holds.
    groups = [_Group((index,), 0.0) for index in sorted(largest.tolist()) if mean_shares[index] > 0]
    while len(groups) > 2 and judge.can_judge:
        progress.check()
        join = _best_join(groups, judge)
        if join.gain <= 0:
            break
        judge.accept(join)
        first, second = join.first.classes, join.second.classes
        matrix[np.ix_(first, second)] = matrix[np.ix_(second, first)] = join.height
        groups = [group for group in groups if group not in (join.first, join.second)]
        groups.append(_Group(first + second, join.height))
    return _Fit(matrix, judge.scores)


def _sure_gain(gains: np.ndarray, standard_errors: float) -> float:
    """The mean of the blocks' gains, less so many standard errors."""
    return float(gains.mean() - standard_errors * gains.std() / np.sqrt(len(gains)))


def _best_join(groups: list[_Group], judge: _Judge) -> _Join:
    pairs = sorted(combinations(groups, 2), key=lambda pair: -judge.rough_score(*pair))
    joins = [
        _Join(judge.gain(first, second, height), first, second, height)
        for first, second in pairs[:_PAIRS_TRIED_AT_EVERY_HEIGHT]
        for height in _HEIGHTS
        if height >= max(first.height, second.height)
    ]
    return max(joins, key=lambda join: join.gain)


class _Judge:
    """Holds the distance from each labelled block to each type's centre, and says what a join would do to them."""

    def __init__(self, shares: np.ndarray, types: np.ndarray, roots: bool) -> None:
        sizes = np.bincount(types)
        is_member = np.eye(len(sizes))[types]
        self._shares = shares
        self._roots = roots
        self._averaging = is_member / sizes
        # A block that is the only one of its type makes a centre, but cannot be judged.
        self._judged = np.flatnonzero(sizes[types] > 1)
        self._types = types[self._judged]
        # Leaving a block out of its own type's mean moves that mean away from it by this factor.
        self._leave_one_out = 1 + is_member[self._judged] / np.maximum(sizes - 1, 1)
        self._of_group: dict[tuple[int, ...], np.ndarray] = {}
        self._distances: np.ndarray = np.sum([self._group_distances((i,)) for i in range(shares.shape[1])], axis=0)
        self.can_judge = len(self._judged) > 0 and bool(self._distances.any())
        self.scores = self._best_scores(self._distances) if self.can_judge else np.empty(0)

    def rough_score(self, first: _Group, second: _Group) -> float:
        """A quick score for the lowest join of two groups, by which the pairs worth trying are found."""
        distances = self._after(first, second, max(first.height, second.height, _HEIGHTS[0]))
        return float(self._block_scores(distances, _SHARPNESSES[1]).mean())

    def gain(self, first: _Group, second: _Group, height: float) -> float:
        """How much a join would help, beyond its penalty and beyond chance."""
        gains = self._best_scores(self._after(first, second, height)) - self.scores
        return _sure_gain(gains, _STANDARD_ERRORS) - _PENALTY * (1 - height)

    def accept(self, join: _Join) -> None:
        self._distances = self._after(join.first, join.second, join.height)
        self.scores = self._best_scores(self._distances)

    def _after(self, first: _Group, second: _Group, height: float) -> np.ndarray:
        """The distances if, from `height` up, the two groups counted as one."""
        apart = self._group_distances(first.classes) + self._group_distances(second.classes)
        return self._distances + (1 - height) * (self._group_distances(first.classes + second.classes) - apart)

    def _group_distances(self, classes: tuple[int, ...]) -> np.ndarray:
        """The (judged blocks, types) differences in one group's share, or in its root."""
        if classes not in self._of_group:
            values = self._shares[:, classes].sum(axis=1)
            if self._roots:
                values = np.sqrt(values)
            differences = values[self._judged, None] - values @ self._averaging
            self._of_group[classes] = (np.abs(differences) * self._leave_one_out).astype(np.float32)
        return self._of_group[classes]

    def _best_scores(self, distances: np.ndarray) -> np.ndarray:
        return max((self._block_scores(distances, each) for each in _SHARPNESSES), key=lambda scores: scores.mean())

    def _block_scores(self, distances: np.ndarray, sharpness: float) -> np.ndarray:
        """The logarithm of the chance that each block gives to its own type."""
        nearness = (distances.min(axis=1, keepdims=True) - distances) * (sharpness / distances.mean())
        return nearness[np.arange(len(nearness)), self._types] - np.log(np.exp(nearness).sum(axis=1))
