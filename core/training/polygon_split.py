"""Splits sparse labels by whole polygons, because the pixels of one polygon are too alike to test each other.

A polygon here is a connected region of one class, whether it came from a vector layer or from a raster. Polygons of a
class that nearly touch count as one, also across patches and across overlapping images.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from .patches import HIDDEN, LEARNT, MAX_VALIDATION_BLOCKS, Patch, Split, labelled_blocks
from .recipe import UNLABELLED

# With fewer polygons than these, a score would say more about the draw than about the model.
FEWEST_POLYGONS = 20
FEWEST_POLYGONS_OF_CLASS = 5
_HELD_OUT_SHARE = 0.25
_MAX_HELD_OUT = 200
_RANDOM_DRAWS = 50
_BLOCK_SIDE = 64
# Labels are sparse when less than this share of their outlines is a border between two classes. The limit is higher
# for labels that also leave most of the ground round them empty.
_LEAST_CONTACT, _LEAST_CONTACT_IF_SCATTERED = 0.1, 0.5
_SCATTERED_COVER = 0.5
# Polygons are traced in cells of this many pixels a side, or in larger ones where that bounds the memory.
_CELL_SIDE = 3
_MAX_CELLS = 2_000_000
# A cell's key packs its class, its row and its column into one number.
_ROW, _CLASS = 2**27, 2**54
# Stands for the class of a hidden label, which joins the polygons on both sides of it.
_ANY_CLASS = UNLABELLED


def are_sparse(patches: list[Patch]) -> bool:
    """Whether the labels are separate polygons, rather than a map that gives all the ground a class."""
    between_classes = outer = labelled = area = 0
    for patch in patches:
        labels = np.ascontiguousarray(patch.labels)
        has_label = labels != UNLABELLED
        for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
            between_classes += int(((labels[first] != labels[second]) & has_label[first] & has_label[second]).sum())
            outer += int((has_label[first] != has_label[second]).sum())
        labelled += int(has_label.sum())
        area += labels.size
    least = _LEAST_CONTACT_IF_SCATTERED if labelled < _SCATTERED_COVER * area else _LEAST_CONTACT
    return between_classes < least * (between_classes + outer)


def split_by_polygons(patches: list[Patch], classes: int, seed: int, folder: Path) -> tuple[list[Patch], Split]:
    """Holds out a quarter of each class's polygons, or none if they are too few.

    Returns the split, and the patches that its blocks refer to: each of `patches` with its training labels alone, and
    then each with its held-out labels alone. Those labels are kept in a file in `folder`.
    """
    polygons = _Polygons.of(patches)
    counts = np.zeros((polygons.count, classes), np.int64)
    is_learnt = np.zeros(polygons.count, bool)
    for patch in patches:
        pixels, numbers = polygons.in_patch(patch)
        np.add.at(counts, (numbers, patch.labels[pixels]), 1)
        is_learnt[numbers[patch.marked(LEARNT)[pixels]]] = True
    rng = np.random.default_rng(seed)
    is_held_out = _choose_polygons(counts, ~is_learnt & counts.any(1), rng)

    training, held_out = _divided(patches, polygons, is_held_out, folder / "divided-labels.bin")
    blocks = list(labelled_blocks([*training, *held_out], classes, _BLOCK_SIDE))
    validation = [block for block in blocks if block.patch >= len(patches)]
    if len(validation) > MAX_VALIDATION_BLOCKS:
        validation = [validation[index] for index in rng.choice(len(validation), MAX_VALIDATION_BLOCKS, replace=False)]
    split = Split(
        training=[block for block in blocks if block.patch < len(patches)],
        validation=validation,
        side=_BLOCK_SIDE,
        polygons=int(counts.any(1).sum()),
        held_out_polygons=int(is_held_out.sum()),
    )
    return [*training, *held_out], split


@dataclass(frozen=True)
class _Polygons:
    """Knows the polygon of every labelled pixel, by the cell of shared ground that it lies in."""

    side: int  # of a cell, in pixels
    keys: np.ndarray  # of the cells that have labels, sorted
    numbers: np.ndarray  # for each of them, its polygon
    count: int

    @classmethod
    def of(cls, patches: list[Patch]) -> _Polygons:
        from scipy.sparse import coo_matrix, csgraph  # slow to import

        labelled = sum(int((patch.labels != UNLABELLED).sum()) for patch in patches)
        side = max(_CELL_SIDE, round((labelled / _MAX_CELLS) ** 0.5))
        by_patch = []
        for patch in patches:
            pixels = np.nonzero((patch.labels != UNLABELLED) | patch.marked(HIDDEN))
            by_patch.append(np.unique(_cell_keys(patch, pixels, side)))
        keys = np.unique(np.concatenate(by_patch))
        cells, neighbours = np.concatenate(list(_neighbours(keys)), 1)
        links = coo_matrix((np.ones(len(cells), bool), (cells, neighbours)), shape=(len(keys), len(keys)))
        count, numbers = csgraph.connected_components(links, directed=False)
        return cls(side, keys, numbers, count)

    def in_patch(self, patch: Patch) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The rows and columns of a patch's labelled pixels, and the polygon of each."""
        pixels = np.nonzero(patch.labels != UNLABELLED)
        return pixels, self.numbers[np.searchsorted(self.keys, _cell_keys(patch, pixels, self.side))]


def _cell_keys(patch: Patch, pixels: tuple[np.ndarray, ...], side: int) -> np.ndarray:
    shared = np.array(patch.origin)[:, None] + np.reshape(patch.axes, (2, 2)) @ (np.array(pixels) + 0.5)
    rows, columns = (shared // side).astype(np.int64) % _ROW
    return np.asarray(patch.labels[pixels].astype(np.int64) * _CLASS + rows * _ROW + columns)


def _neighbours(keys: np.ndarray) -> Iterator[np.ndarray]:
    """Yields (2, n) positions in `keys` of cells that touch, and are of one class or hidden."""
    classes, places = np.divmod(keys, _CLASS)
    rows, columns = np.divmod(places, _ROW)
    for down, across in product((-1, 0, 1), repeat=2):
        beside = (rows + down) % _ROW * _ROW + (columns + across) % _ROW
        for wanted in (classes * _CLASS + beside, _ANY_CLASS * _CLASS + beside):
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            exists = keys[found] == wanted
            yield np.array([np.flatnonzero(exists), found[exists]])


def _choose_polygons(counts: np.ndarray, may_validate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which polygons to hold out, from their (polygons, classes) pixel counts."""
    main_class = counts.argmax(1)
    by_class = [np.flatnonzero(may_validate & (main_class == index)) for index in range(counts.shape[1])]
    by_class = [members for members in by_class if len(members) >= FEWEST_POLYGONS_OF_CLASS]
    is_held_out = np.zeros(len(counts), bool)
    if len(by_class) < 2 or sum(map(len, by_class)) < FEWEST_POLYGONS:
        return is_held_out
    most = max(_MAX_HELD_OUT // len(by_class), 1)
    for members in by_class:
        size = min(round(_HELD_OUT_SHARE * len(members)), most)
        areas = counts[members].sum(1)
        # Of some random draws, the one whose share of the area is nearest to its share of the polygons.
        draws = np.array([rng.choice(len(members), size, replace=False) for _ in range(_RANDOM_DRAWS)])
        misfits = np.abs(areas[draws].sum(1) / areas.sum() - size / len(members))
        is_held_out[members[draws[misfits.argmin()]]] = True
    return is_held_out


def _divided(
    patches: list[Patch], polygons: _Polygons, is_held_out: np.ndarray, path: Path
) -> tuple[list[Patch], list[Patch]]:
    """Copies of the patches with the training labels alone, and copies with the held-out labels alone."""
    stored = np.asarray(np.memmap(path, np.uint8, "w+", shape=(2, sum(patch.labels.size for patch in patches))))
    stored[...] = UNLABELLED
    training, held_out = [], []
    start = 0
    for patch in patches:
        labels = stored[:, start : start + patch.labels.size].reshape(2, *patch.labels.shape)
        (rows, columns), numbers = polygons.in_patch(patch)
        labels[is_held_out[numbers].astype(int), rows, columns] = patch.labels[rows, columns]
        training.append(replace(patch, labels=labels[0]))
        held_out.append(replace(patch, labels=labels[1]))
        start += patch.labels.size
    return training, held_out
