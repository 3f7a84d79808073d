"""Batches of augmented training chips, drawn so that rare classes are seen often."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .patches import Patch, Split
from .recipe import UNLABELLED, Recipe

# The share of chips placed on a class that is picked evenly. The others follow the labelled area.
BALANCED_SHARE = 0.6
# `light` changes a chip's brightness by a factor in this range.
_BRIGHTNESS_RANGE = (0.95, 1.05)
# `strong` zooms this share of the chips, by a factor whose logarithm is within the limit.
_ZOOMED_SHARE = 0.5
_MAX_LOG_ZOOM = 0.3
# `strong` pastes parts of another chip into this share of the chips.
_PASTED_SHARE = 0.5
# How far `strong` moves a chip's colours. Each strength is drawn equally often.
_COLOUR_SHIFTS = (1.0, 0.25)


class Chip(NamedTuple):
    """One training example."""

    pixels: Tensor  # (bands, side, side), from 0 to 1
    labels: Tensor  # (side, side), class index or UNLABELLED


class ChipSampler:
    """Draws chips from the training blocks. Pixels of the validation blocks may appear, but never their labels.

    `colour_bands` are the positions of the visible bands, which the `channels` augmentation uses. `measures` are those
    of bands such as a height, whose values no augmentation changes.
    """

    def __init__(
        self,
        patches: list[Patch],
        split: Split,
        recipe: Recipe,
        colour_bands: Sequence[int],
        measures: Sequence[int] = (),
    ) -> None:
        self._patches = patches
        self._blocks = split.training
        self._recipe = recipe
        self._colour_bands = list(colour_bands)
        self._light = [band for band in range(patches[0].pixels.shape[2]) if band not in measures]
        counts = np.array([block.counts for block in self._blocks], float)
        totals = counts.sum(0)
        present = totals > 0
        evenly = BALANCED_SHARE * present / present.sum()
        by_area = (1 - BALANCED_SHARE) * totals / totals.sum()
        self._class_probabilities = evenly + by_area
        # (classes, blocks). The root favours scattered trees over a few pure stands, which teach less per pixel.
        self._cumulative_weights = np.cumsum(np.sqrt(counts), 0).T.copy()
        self._held_out: dict[int, list[tuple[slice, slice]]] = {}
        for block in split.validation:
            self._held_out.setdefault(block.patch, []).append((block.rows, block.columns))

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        """The pixels (chips, bands, side, side) and the labels (chips, side, side) of one step.

        They depend only on the seed and the step, so a resumed run sees the same chips.
        """
        rng = np.random.default_rng([self._recipe.seed, step])
        chips = [self._augmented_chip(rng) for _ in range(self._recipe.batch)]
        return torch.stack([chip.pixels for chip in chips]), torch.stack([chip.labels for chip in chips]).long()

    def _augmented_chip(self, rng: np.random.Generator) -> Chip:
        augmentation = self._recipe.augmentation
        pixels, labels = self._mixed_chip(rng) if augmentation == "strong" else self._chip(rng, self._recipe.chip)
        if augmentation == "strong" and self._light:
            pixels[self._light] = _as_another_survey(pixels[self._light], rng, rng.choice(_COLOUR_SHIFTS))
        elif augmentation == "channels":
            pixels[self._light] = _all_bands_or_one(pixels, self._colour_bands, rng)[self._light]
        else:
            pixels[self._light] *= rng.uniform(*_BRIGHTNESS_RANGE)
        return Chip(pixels.clamp(0, 1), labels)

    def _mixed_chip(self, rng: np.random.Generator) -> Chip:
        """A chip that may be zoomed, and mixed with another."""
        side = self._recipe.chip
        zoomed = rng.random() < _ZOOMED_SHARE
        source_side = side
        if zoomed:
            source_side = round(side * np.exp(rng.uniform(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM)))
        chip = self._chip(rng, source_side)
        if source_side != side:
            chip = _resized(chip, side)
        if rng.random() < _PASTED_SHARE:
            chip = _paste_blobs(chip, self._chip(rng, side), rng)
        return chip

    def _chip(self, rng: np.random.Generator, side: int) -> Chip:
        """Cuts a chip that has a labelled pixel somewhere in it. It is flipped and turned at random."""
        patch_index, row, column = self._labelled_pixel(rng)
        patch = self._patches[patch_index]
        rows_above, columns_before = rng.integers(0, side, 2)
        rows, columns = patch.square_near(row - rows_above, column - columns_before, side)
        labels = patch.labels[rows, columns].copy()
        for held_rows, held_columns in self._held_out.get(patch_index, ()):
            labels[_counted_from(rows.start, held_rows), _counted_from(columns.start, held_columns)] = UNLABELLED

        # A patch may be smaller than a chip.
        padding = [(0, side - labels.shape[0]), (0, side - labels.shape[1])]
        pixels = np.pad(patch.pixels[rows, columns], [*padding, (0, 0)], "symmetric")
        labels = np.pad(labels, padding, constant_values=UNLABELLED)

        layers = np.dstack([pixels, labels])
        if rng.random() < 0.5:
            layers = layers[::-1]
        layers = np.rot90(layers, int(rng.integers(4)))
        bands_first = torch.from_numpy(layers.copy()).permute(2, 0, 1)
        return Chip(pixels=bands_first[:-1] / 255, labels=bands_first[-1])

    def _labelled_pixel(self, rng: np.random.Generator) -> tuple[int, int, int]:
        """Draws a class, then a block that has it, then one of its pixels there. Returns patch, row and column."""
        wanted = rng.choice(len(self._class_probabilities), p=self._class_probabilities)
        cumulative = self._cumulative_weights[wanted]
        block = self._blocks[np.searchsorted(cumulative, rng.random() * cumulative[-1], "right")]
        is_wanted = self._patches[block.patch].labels[block.rows, block.columns] == wanted
        row, column = np.unravel_index(rng.choice(np.flatnonzero(is_wanted)), is_wanted.shape)
        return block.patch, block.rows.start + row, block.columns.start + column


def _counted_from(start: int, span: slice) -> slice:
    """A span of a patch, as a span of a chip that begins at `start`."""
    return slice(max(span.start - start, 0), max(span.stop - start, 0))


def _resized(chip: Chip, side: int) -> Chip:
    pixels = functional.interpolate(chip.pixels[None], (side, side), mode="bicubic")[0]
    labels = functional.interpolate(chip.labels[None, None], (side, side), mode="nearest-exact")[0, 0]
    return Chip(pixels, labels)


def _all_bands_or_one(pixels: Tensor, colour_bands: list[int], rng: np.random.Generator) -> Tensor:
    """The `channels` augmentation. Each image counts four times: as it is, and as its red, green or blue alone."""
    choice = rng.integers(len(colour_bands) + 1)
    if choice == len(colour_bands):
        return pixels
    return pixels[colour_bands[choice]].expand_as(pixels)


def _paste_blobs(chip: Chip, other: Chip, rng: np.random.Generator) -> Chip:
    """Pastes blobs of another chip in, so that a tree is known by its look and not by its neighbourhood."""
    coarse_noise = torch.from_numpy(rng.normal(size=(1, 1, 4, 4)))
    smooth_noise = functional.interpolate(coarse_noise, chip.labels.shape, mode="bicubic")[0, 0]
    pasted = (smooth_noise > 0) & (other.labels != UNLABELLED)
    return Chip(torch.where(pasted, other.pixels, chip.pixels), torch.where(pasted, other.labels, chip.labels))


def _as_another_survey(pixels: Tensor, rng: np.random.Generator, strength: float) -> Tensor:
    """Varies what differs between aerial surveys: sharpness, saturation, contrast and colour balance."""

    def draw(limit: float, per_band: bool = False) -> Tensor:
        shape = (len(pixels) if per_band else 1, 1, 1)
        return torch.from_numpy(rng.uniform(-limit, limit, shape) * strength).float()

    sharpening = draw(0.7)
    saturation = draw(0.3)
    gamma = draw(0.25).exp()
    gain = (draw(0.25) + draw(0.12, per_band=True)).exp()
    offset = draw(0.05)
    band_offsets = draw(0.02, per_band=True)

    blurred = functional.avg_pool2d(pixels[None], kernel_size=3, stride=1, padding=1, count_include_pad=False)[0]
    pixels = pixels + sharpening * (pixels - blurred)
    pixels = pixels + saturation * (pixels - pixels.mean(0))
    pixels = pixels.clamp(0, 1) ** gamma
    return pixels * gain + offset + band_offsets
