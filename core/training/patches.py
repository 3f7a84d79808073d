"""Training data on disk: labelled patches in one memory-mapped file, split into spatial blocks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .recipe import UNLABELLED

VALIDATION_SHARE = 0.1
MAX_VALIDATION_BLOCKS = 400


@dataclass(frozen=True)
class Patch:
    pixels: np.ndarray  # (rows, columns, bands), uint8
    labels: np.ndarray  # (rows, columns), class index or UNLABELLED
    # Where its first pixel lies in a frame shared by all images, so that one ground is one block.
    origin: tuple[int, int]


class PatchWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index: list[dict[str, list[int]]] = []
        (folder / "patches.bin").write_bytes(b"")

    def add(self, patch: Patch) -> None:
        layers = np.dstack([patch.pixels, patch.labels])
        with (self._folder / "patches.bin").open("ab") as file:
            file.write(layers.tobytes())
        self._index.append({"shape": list(layers.shape), "origin": list(patch.origin)})

    def finish(self) -> None:
        (self._folder / "patches.json").write_text(json.dumps(self._index), encoding="utf-8")


def load_patches(folder: Path) -> list[Patch]:
    data = np.asarray(np.memmap(folder / "patches.bin", np.uint8, "r"))
    patches, start = [], 0
    for entry in json.loads((folder / "patches.json").read_text(encoding="utf-8")):
        end = start + int(np.prod(entry["shape"]))
        layers = data[start:end].reshape(entry["shape"])
        patches.append(Patch(layers[..., :-1], layers[..., -1], tuple(entry["origin"])))
        start = end
    return patches


@dataclass(frozen=True)
class PatchBlock:
    """The part of one patch that lies in one block."""

    patch: int
    rows: slice
    columns: slice
    block: tuple[int, int]
    counts: np.ndarray  # labelled pixels per class


@dataclass(frozen=True)
class Split:
    training: list[PatchBlock]
    validation: list[PatchBlock]
    side: int


def split_into_blocks(patches: list[Patch], classes: int, seed: int) -> Split:
    """Keeps out about a tenth of each class, in whole blocks of ground."""
    for side in (128, 64, 32, 16, 8):
        pieces = list(_pieces(patches, classes, side))
        if len({piece.block for piece in pieces}) >= 60:
            break
    totals: dict[tuple[int, int], np.ndarray] = {}
    for piece in pieces:
        totals[piece.block] = totals.get(piece.block, 0) + piece.counts
    blocks = sorted(totals)
    chosen = _choose_blocks(np.array([totals[block] for block in blocks]), np.random.default_rng(seed))
    held = {blocks[index] for index in chosen}
    return Split([p for p in pieces if p.block not in held], [p for p in pieces if p.block in held], side)


def _pieces(patches: list[Patch], classes: int, side: int) -> Iterator[PatchBlock]:
    for index, patch in enumerate(patches):
        (top, left), (height, width) = patch.origin, patch.labels.shape
        for row in range(-(top % side), height, side):
            for column in range(-(left % side), width, side):
                rows = slice(max(row, 0), min(row + side, height))
                columns = slice(max(column, 0), min(column + side, width))
                counts = np.bincount(patch.labels[rows, columns].ravel(), minlength=UNLABELLED + 1)[:classes]
                if counts.any():
                    yield PatchBlock(index, rows, columns, ((top + row) // side, (left + column) // side), counts)


def _choose_blocks(counts: np.ndarray, rng: np.random.Generator) -> list[int]:
    """The best of many random draws: the one nearest to the same share of every class."""
    if len(counts) < 2:
        return []
    size = int(np.clip(round(len(counts) * VALIDATION_SHARE), 1, MAX_VALIDATION_BLOCKS))
    total = counts.sum(0)
    present = total > 0

    def misfit(draw: np.ndarray) -> float:
        shares = counts[draw].sum(0)[present] / total[present]
        # Taking most of a class away from training is far worse than not validating it.
        return float(np.abs(shares - size / len(counts)).sum() + 10 * (shares > 0.5).sum())

    return min((rng.choice(len(counts), size, replace=False) for _ in range(200)), key=misfit).tolist()
