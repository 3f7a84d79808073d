"""Turns each block into a point, such that the Manhattan distance between points says how unlike the blocks are."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..geo.features import BATCH
from .form_fields import FOOTPRINT, FormHistogram
from .shares import COMPACTNESS, MIDDLE, SQUARE_METRES, BlockShares

NEIGHBOUR_COUNT = 6
# The weights of the logarithm of a block's area and of its compactness. They make both vary somewhat less than the
# root of a share does: the outline tells less than the cover.
_SIZE_WEIGHT = 0.035
_COMPACTNESS_WEIGHT = 0.2


@dataclass(frozen=True)
class BlockSpace:
    """Which measures make a block's point."""

    members: np.ndarray  # (classes, groups): 1 where a group of the dendrogram holds a class
    weights: np.ndarray  # of the groups
    roots: bool  # whether each group's share is replaced by its square root
    form: tuple[FormHistogram, ...] = ()
    form_weights: np.ndarray | None = None  # for each of the `form_dimensions`; without them, each counts once
    neighbours: bool = False  # whether the mean cover of the nearest blocks is added
    outline: bool = False  # whether the block's size and compactness are added
    usual: np.ndarray | None = None  # a point whose values stand in for heights and outlines that are not known

    def with_usual(self, blocks: BlockShares) -> BlockSpace:
        """The space in which what is not known of a block is taken to be the mean of these blocks."""
        points = replace(self, usual=None).points(blocks)
        is_known = ~np.isnan(points)
        return replace(self, usual=points.sum(axis=0, where=is_known) / is_known.sum(axis=0).clip(min=1))

    def points(self, blocks: BlockShares) -> np.ndarray:
        """The (blocks, dimensions) points. The blocks' fields must be in the order of the rows of `members`."""
        count = len(blocks.shares)
        points = np.empty((count, self.dimensions))
        # In portions, because a million blocks would take twice the memory.
        for start in range(0, count, BATCH):
            portion = slice(start, start + BATCH)
            points[portion] = np.hstack(self._parts(blocks, portion))
        if self.usual is not None:
            np.copyto(points, self.usual, where=np.isnan(points))
        return points

    def _parts(self, blocks: BlockShares, portion: slice) -> list[np.ndarray]:
        """The columns of each measure, for some of the blocks."""
        parts = [self._cover(blocks.shares[portion])]
        if self.form:
            form = np.hstack([_shares_above(blocks.form[histogram][portion], histogram) for histogram in self.form])
            parts.append(form if self.form_weights is None else form * self.form_weights)
        if self.neighbours and blocks.surroundings is not None:
            parts.append(self._cover(blocks.surroundings[portion]))
        if self.outline and blocks.outlines is not None:
            parts.append(_SIZE_WEIGHT * np.log(blocks.outlines[portion, [SQUARE_METRES]]))
            parts.append(_COMPACTNESS_WEIGHT * blocks.outlines[portion, [COMPACTNESS]])
        return parts

    @property
    def dimensions(self) -> int:
        """How many numbers a point has."""
        return len(self.weights) * (1 + self.neighbours) + self.form_dimensions + 2 * self.outline

    @property
    def form_dimensions(self) -> int:
        """How many of a point's numbers describe building form. They come right after those of the cover."""
        return sum(len(histogram.cuts) + (histogram == FOOTPRINT) for histogram in self.form)

    def _cover(self, shares: np.ndarray) -> np.ndarray:
        if not self.roots:
            return shares @ (self.members * self.weights)
        # The root comes after the classes of a group are added up. Roots of near twins would set them apart.
        groups = shares @ self.members
        np.sqrt(groups, out=groups)
        groups *= self.weights
        return groups


def _shares_above(bins: np.ndarray, histogram: FormHistogram) -> np.ndarray:
    """The share of the roofs above each cut. Roofs that move one bin then count less than roofs that move several."""
    from_each_bin_up = np.cumsum(bins[:, ::-1], axis=1)[:, ::-1]
    # The first of these says only whether the block has buildings, which is needed once.
    return from_each_bin_up if histogram == FOOTPRINT else from_each_bin_up[:, 1:]


def with_surroundings(blocks: BlockShares) -> BlockShares:
    """Adds the mean shares of each block's nearest blocks. A block without a place gets its own shares."""
    from scipy.spatial import KDTree  # slow to import

    surroundings = blocks.shares.copy()
    middles = np.empty((0, 2)) if blocks.outlines is None else blocks.outlines[:, MIDDLE]
    placed = np.flatnonzero(np.isfinite(middles).all(axis=1))
    count = min(NEIGHBOUR_COUNT, len(placed) - 1)
    if count > 0:
        # A tree cannot divide blocks that lie at one place, and every search there would go through them all.
        candidates = placed[_is_among_first_at_its_place(middles[placed], count + 1)]
        # The nearest of all is the block itself, or one at the same place.
        _, nearest = KDTree(middles[candidates]).query(middles[placed], k=list(range(2, count + 2)))
        surroundings[placed] = sum(blocks.shares[candidates[column]] for column in nearest.T) / count
    return replace(blocks, surroundings=surroundings)


def _is_among_first_at_its_place(places: np.ndarray, most: int) -> np.ndarray:
    """Whether fewer than `most` earlier rows of (blocks, 2) coordinates are the same as each row.

    >>> _is_among_first_at_its_place(np.array([[5, 5], [5, 5], [0, 5], [5, 5]]), most=2).tolist()
    [True, True, True, False]
    """
    order = np.lexsort(places.T)
    in_order = places[order]
    is_among_first = np.ones(len(places), bool)
    is_among_first[order[most:]] = (in_order[most:] != in_order[:-most]).any(axis=1)
    return is_among_first
