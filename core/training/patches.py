"""Training data on disk: labelled patches in one memory-mapped file, split into spatial blocks."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .recipe import UNLABELLED

DATA_FILE = "patches.bin"  # the bytes of each patch in turn, with its labels and any marks as more bands
INDEX_FILE = "patches.json"  # the shape and the place of each patch

# The marks of a pixel, as bits.
HIDDEN = 1  # It was labelled, but the image has no data there, or the labels disagree.
LEARNT = 2  # The model to fine-tune has learnt from it, so it cannot serve for validation.

VALIDATION_SHARE = 0.1
MAX_VALIDATION_BLOCKS = 400
# Blocks get the largest of these sides, in pixels, that still gives enough of them to choose from.
_BLOCK_SIDES = (128, 64, 32, 16, 8)
_ENOUGH_BLOCKS = 60
_RANDOM_DRAWS = 200
# Taking most of a class away from training is far worse than not validating it.
_MOSTLY_HELD_OUT_PENALTY = 10


@dataclass(frozen=True)
class Patch:
    """A part of one image, with its labels."""

    pixels: np.ndarray  # (rows, columns, bands), uint8
    labels: np.ndarray  # (rows, columns), class index or UNLABELLED
    # The row and column of its first pixel in a grid that all images share, so that the same ground is the same block.
    origin: tuple[int, int]
    # The 2 x 2 matrix, row by row, that turns its own rows and columns into steps in that grid.
    axes: tuple[float, ...] = (1, 0, 0, 1)
    marks: np.ndarray | None = None  # (rows, columns); None if no pixel has one

    def marked(self, mark: int) -> np.ndarray:
        """Which pixels have a mark."""
        return np.zeros(self.labels.shape, bool) if self.marks is None else (self.marks & mark) > 0

    def square_near(self, top: int, left: int, side: int) -> tuple[slice, slice]:
        """The rows and columns of a square, moved as little as possible to lie inside the patch.

        If the patch is smaller than the square, the square starts at its first pixel.
        """
        height, width = self.labels.shape
        top = max(min(top, height - side), 0)
        left = max(min(left, width - side), 0)
        return slice(top, top + side), slice(left, left + side)


class PatchWriter:
    """Writes patches to a folder one at a time, so that they need not fit in memory together."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index: list[dict[str, object]] = []
        (folder / DATA_FILE).write_bytes(b"")

    def add(self, patch: Patch) -> None:
        """Appends a patch to the data file."""
        layers = np.dstack([layer for layer in (patch.pixels, patch.labels, patch.marks) if layer is not None])
        with (self._folder / DATA_FILE).open("ab") as file:
            file.write(layers.tobytes())
        self._index.append(
            {"shape": layers.shape, "bands": patch.pixels.shape[2], "origin": patch.origin, "axes": patch.axes}
        )

    def finish(self) -> None:
        """Writes the index, without which the patches cannot be loaded."""
        (self._folder / INDEX_FILE).write_text(json.dumps(self._index), encoding="utf-8")


def load_patches(folder: Path) -> list[Patch]:
    """Opens what a PatchWriter wrote. The arrays are read-only views of the file."""
    data = np.asarray(np.memmap(folder / DATA_FILE, np.uint8, "r"))
    patches = []
    start = 0
    for entry in json.loads((folder / INDEX_FILE).read_text(encoding="utf-8")):
        end = start + int(np.prod(entry["shape"]))
        layers = data[start:end].reshape(entry["shape"])
        bands = entry["bands"]
        patch = Patch(
            pixels=layers[..., :bands],
            labels=layers[..., bands],
            origin=tuple(entry["origin"]),
            axes=tuple(entry["axes"]),
            marks=layers[..., -1] if layers.shape[2] > bands + 1 else None,
        )
        patches.append(patch)
        start = end
    return patches


@dataclass(frozen=True)
class PatchBlock:
    """The part of one patch that lies in one block."""

    patch: int  # its position in the list of patches
    rows: slice  # within the patch
    columns: slice
    block: tuple[int, int]  # the block's row and column among all blocks
    counts: np.ndarray  # labelled pixels per class


@dataclass(frozen=True)
class Split:
    """The labelled blocks, divided between training and validation."""

    training: list[PatchBlock]
    validation: list[PatchBlock]
    side: int  # of a block, in pixels
    polygons: int = 0  # how many there are, if the labels were split by polygons
    held_out_polygons: int = 0


def pixels_per_class(blocks: Sequence[PatchBlock], classes: int) -> np.ndarray:
    """How many pixels of each class the blocks hold together."""
    return sum((block.counts for block in blocks), np.zeros(classes, np.int64))


def split_into_blocks(patches: list[Patch], classes: int, seed: int) -> Split:
    """Holds out about a tenth of each class for validation, or nothing if that would not test two classes.

    Whole blocks of ground are held out, because neighbouring pixels are too alike to test each other.
    """
    for side in _BLOCK_SIDES:
        parts = list(labelled_blocks(patches, classes, side))
        if len({part.block for part in parts}) >= _ENOUGH_BLOCKS:
            break
    totals: dict[tuple[int, int], np.ndarray] = {}
    for part in parts:
        totals[part.block] = totals.get(part.block, 0) + part.counts
    learnt = {part.block for part in parts if _is_learnt(patches[part.patch], part)}
    blocks = sorted(totals.keys() - learnt)
    counts = np.array([totals[block] for block in blocks])
    held_out = {blocks[index] for index in _choose_validation_blocks(counts, np.random.default_rng(seed))}
    return Split(
        training=[part for part in parts if part.block not in held_out],
        validation=[part for part in parts if part.block in held_out],
        side=side,
    )


def _is_learnt(patch: Patch, block: PatchBlock) -> bool:
    return patch.marks is not None and bool((patch.marks[block.rows, block.columns] & LEARNT).any())


def labelled_blocks(patches: list[Patch], classes: int, side: int) -> Iterator[PatchBlock]:
    """Cuts each patch along the lines between blocks, and leaves out the parts that have no labels."""
    for index, patch in enumerate(patches):
        top, left = patch.origin
        height, width = patch.labels.shape
        for block_row, rows in _spans(top, height, side):
            for block_column, columns in _spans(left, width, side):
                counts = np.bincount(patch.labels[rows, columns].ravel(), minlength=UNLABELLED + 1)[:classes]
                if counts.any():
                    yield PatchBlock(index, rows, columns, block=(block_row, block_column), counts=counts)


def _spans(origin: int, length: int, side: int) -> Iterator[tuple[int, slice]]:
    """Along one axis of a patch: the number of each block that it meets, and the patch's pixels in that block.

    >>> list(_spans(origin=12, length=10, side=10))
    [(1, slice(0, 8, None)), (2, slice(8, 10, None))]
    """
    for start in range(-(origin % side), length, side):
        yield (origin + start) // side, slice(max(start, 0), min(start + side, length))


def _choose_validation_blocks(counts: np.ndarray, rng: np.random.Generator) -> list[int]:
    """Picks rows of `counts`, which has the shape (blocks, classes).

    Of many random draws, it keeps the one that comes nearest to the same share of every class.
    """
    blocks = len(counts)
    if blocks < 2:
        return []
    size = int(np.clip(round(blocks * VALIDATION_SHARE), 1, MAX_VALIDATION_BLOCKS))
    total = counts.sum(0)
    present = total > 0

    def misfit(draw: np.ndarray) -> float:
        shares = counts[draw].sum(0)[present] / total[present]
        return float(np.abs(shares - size / blocks).sum() + _MOSTLY_HELD_OUT_PENALTY * (shares > 0.5).sum())

    draws = [rng.choice(blocks, size, replace=False) for _ in range(_RANDOM_DRAWS)]
    best = min(draws, key=misfit)
    return best.tolist() if np.count_nonzero(counts[best].sum(0)) > 1 else []
