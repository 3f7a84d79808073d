"""Batches of augmented training chips, drawn so that rare classes are seen often."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .patches import Patch, Split
from .recipe import UNLABELLED, Recipe

# The share of chips centred on a class picked evenly; the others follow the labelled area.
BALANCED_SHARE = 0.6


class ChipSampler:
    """`batch(step)` depends only on the seed and the step, so a resumed run sees the same chips."""

    def __init__(self, patches: list[Patch], split: Split, recipe: Recipe, colour_bands: Sequence[int]) -> None:
        if recipe.learns_validation_blocks:
            split = Split(split.training + split.validation, [], split.side)
        self._patches, self._pieces, self._recipe = patches, split.training, recipe
        self._colour_bands = list(colour_bands)
        counts = np.array([piece.counts for piece in self._pieces], float)
        totals = counts.sum(0)
        present = totals > 0
        self._class_odds = BALANCED_SHARE * present / present.sum() + (1 - BALANCED_SHARE) * totals / totals.sum()
        # The root favours scattered trees over a few pure stands, which teach less per pixel.
        self._cumulative = np.cumsum(np.sqrt(counts), 0).T.copy()
        self._held_out: dict[int, list[tuple[slice, slice]]] = {}
        for piece in split.validation:
            self._held_out.setdefault(piece.patch, []).append((piece.rows, piece.columns))

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self._recipe.seed, step])
        chips = [self._augmented_chip(rng) for _ in range(self._recipe.batch)]
        return torch.stack([pixels for pixels, _ in chips]), torch.stack([labels for _, labels in chips]).long()

    def _augmented_chip(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        kind, side = self._recipe.augmentation, self._recipe.chip
        rescale = kind == "strong" and rng.random() < 0.5
        upright = rng.random() < self._recipe.upright_share
        pixels, labels = self._chip(rng, round(side * np.exp(rng.uniform(-0.3, 0.3))) if rescale else side, upright)
        if labels.shape[0] != side:
            pixels = functional.interpolate(pixels[None], (side, side), mode="bicubic")[0]
            labels = functional.interpolate(labels[None, None], (side, side), mode="nearest-exact")[0, 0]
        if kind == "strong":
            if rng.random() < 0.5:
                pixels, labels = _patchwork((pixels, labels), self._chip(rng, side, upright), rng)
            shifts = self._recipe.colour_shifts
            pixels = _as_another_survey(pixels, rng, shifts[int(rng.random() * len(shifts))])
        elif kind == "channels":
            # Each image counts four times: as it is, and as its red, green and blue channel alone.
            choice = rng.integers(len(self._colour_bands) + 1)
            if choice < len(self._colour_bands):
                pixels = pixels[self._colour_bands[choice]].expand_as(pixels)
        else:
            pixels = pixels * rng.uniform(0.95, 1.05)
        return pixels.clamp(0, 1), labels

    def _chip(self, rng: np.random.Generator, side: int, upright: bool) -> tuple[Tensor, Tensor]:
        wanted = rng.choice(len(self._class_odds), p=self._class_odds)
        weights = self._cumulative[wanted]
        piece = self._pieces[np.searchsorted(weights, rng.random() * weights[-1], "right")]
        patch = self._patches[piece.patch]
        is_wanted = patch.labels[piece.rows, piece.columns] == wanted
        row, column = np.unravel_index(rng.choice(np.flatnonzero(is_wanted)), is_wanted.shape)
        corner = (piece.rows.start + row, piece.columns.start + column) - rng.integers(0, side, 2)
        top, left = np.clip(corner, 0, np.maximum(np.array(patch.labels.shape) - side, 0))
        pixels = patch.pixels[top : top + side, left : left + side]
        labels = patch.labels[top : top + side, left : left + side].copy()
        for rows, columns in self._held_out.get(piece.patch, ()):
            labels[_shifted(rows, top), _shifted(columns, left)] = UNLABELLED
        missing = [(0, side - labels.shape[0]), (0, side - labels.shape[1])]
        layers = np.dstack(
            [np.pad(pixels, [*missing, (0, 0)], "symmetric"), np.pad(labels, missing, constant_values=UNLABELLED)]
        )
        if not upright:
            layers = np.rot90(layers[::-1] if rng.random() < 0.5 else layers, int(rng.integers(4)))
        turned = torch.from_numpy(layers.copy()).permute(2, 0, 1)
        return turned[:-1] / 255, turned[-1]


def _shifted(span: slice, start: int) -> slice:
    return slice(max(span.start - start, 0), max(span.stop - start, 0))


def _patchwork(
    chip: tuple[Tensor, Tensor], other: tuple[Tensor, Tensor], rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Pastes blobs of another chip in, so that a tree is known by its look and not by its neighbourhood."""
    noise = torch.from_numpy(rng.normal(size=(1, 1, 4, 4)))
    pasted = (functional.interpolate(noise, chip[1].shape, mode="bicubic")[0, 0] > 0) & (other[1] != UNLABELLED)
    return torch.where(pasted, other[0], chip[0]), torch.where(pasted, other[1], chip[1])


def _as_another_survey(pixels: Tensor, rng: np.random.Generator, strength: float) -> Tensor:
    """Varies what differs between aerial surveys: sharpness, saturation, contrast and colour balance."""

    def spread(width: float, per_band: bool = False) -> Tensor:
        shape = (len(pixels) if per_band else 1, 1, 1)
        return torch.from_numpy(rng.uniform(-width, width, shape) * strength).float()

    blurred = functional.avg_pool2d(pixels[None], 3, 1, 1, count_include_pad=False)[0]
    pixels = pixels + spread(0.7) * (pixels - blurred)
    pixels = pixels + spread(0.3) * (pixels - pixels.mean(0))
    pixels = pixels.clamp(0, 1) ** spread(0.25).exp()
    return pixels * (spread(0.25) + spread(0.12, True)).exp() + spread(0.05) + spread(0.02, True)
