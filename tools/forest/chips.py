"""Draws the forest model's training batches from all data sets, in many looks and with bands missing."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import torch
from torch.nn import functional

from landsight.core.inference.tone import as_cells, dark_levels, haze_curve

from . import looks
from .looks import BLUE, NIR
from .scenes import BROADLEAF, CONIFER, OTHER, TREE, Scene

_BLOCK = 32  # pixels; labels are counted in blocks of this side
_REGION = 128  # pixels; chips of one region share their simulated scenes
_SCENES_PER_REGION = 6
# Stand labels cover gaps too, so they say less about tree against no tree than about leaf type.
_STANDS = ("naip-stands", "treesatai-patches")


@dataclass(frozen=True)
class Mix:
    """The shares of the chips that get each treatment."""

    sources: dict[str, float] = field(
        default_factory=lambda: {
            "flair-herault": 0.5,
            "flair-patches": 0.07,
            "treesatai-patches": 0.06,
            "naip-stands": 0.27,
            "naip-towns": 0.08,
            "neon-rgb": 0.02,
        }
    )
    plain: float = 0.24  # exactly as surveyed; the shares below are of the rest
    sensor: float = 0.35  # seen by a linear sensor, through the radiometric rule
    stretched: float = 0.08
    other_survey: float = 0.45
    from_orbit: float = 0.2
    without_nir: float = 0.38
    without_blue: float = 0.1
    recoloured_stands: float = 0.5
    stand_weight: float = 0.8  # of tree against no tree
    # Unweighted, the network calls too few trees, on its own training ground too, and falls back on "other" abroad.
    tree_weight: float = 1.5


@dataclass
class Chip:
    pixels: np.ndarray  # (4, side, side) floats from 0 to 255
    labels: np.ndarray
    weights: np.ndarray  # how much each pixel counts on tree against no tree
    has_nir: bool


class _Source:
    """The scenes of one data set, with the blocks in which each class lies."""

    def __init__(self, scenes: list[Scene]) -> None:
        self.scenes = scenes
        blocks, counts = [], []
        for index, scene in enumerate(scenes):
            for top in range(0, scene.labels.shape[0], _BLOCK):
                for left in range(0, scene.labels.shape[1], _BLOCK):
                    labels = scene.labels[top : top + _BLOCK, left : left + _BLOCK]
                    blocks.append((index, top, left))
                    counts.append(np.bincount(labels.ravel(), minlength=TREE + 1)[1:])
        self.blocks, totals = blocks, np.sum(counts, 0)
        # Mostly by class, so that rare classes are seen often. The root favours edges and scattered trees.
        self.class_shares = 0.65 * (totals > 0) / (totals > 0).sum() + 0.35 * totals / totals.sum()
        weights = np.sqrt(counts)
        if scenes[0].source == "naip-stands":
            # The few southern pine stands must not be lost among the many western conifers.
            states = np.array([scenes[index].place[:2] for index, _, _ in blocks])
            for state in set(states):
                weights[states == state] /= np.sqrt(weights[states == state].sum(0) + 1)
        self.running_weights = np.cumsum(weights, 0).T.copy()

    def draw(self, rng: np.random.Generator) -> tuple[Scene, int, int]:
        weights = self.running_weights[rng.choice(len(self.class_shares), p=self.class_shares)]
        index, top, left = self.blocks[np.searchsorted(weights, rng.random() * weights[-1], "right")]
        return self.scenes[index], top + _BLOCK // 2, left + _BLOCK // 2


class Sampler:
    def __init__(self, scenes: list[Scene], mix: Mix, side: int, seed: int = 0) -> None:
        self.mix, self.side, self._rng = mix, side, np.random.default_rng(seed)
        scenes = [_without_haze(scene) for scene in scenes]
        self._sources = [_Source([scene for scene in scenes if scene.source == name]) for name in mix.sources]
        self._forests = _forest_colours([s for s in scenes if s.source != "naip-stands" and len(s.pixels) == 4])
        self._tables: dict[tuple, np.ndarray] = {}

    def batch(self, size: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Pixels from 0 to 1, labels, and the weights of tree against no tree."""
        chips = [self.chip() for _ in range(size)]
        pixels = torch.from_numpy(np.stack([chip.pixels for chip in chips])) / 255
        labels = torch.from_numpy(np.stack([chip.labels for chip in chips])).long()
        return pixels, labels, torch.from_numpy(np.stack([chip.weights for chip in chips]))

    def chip(self) -> Chip:
        rng, mix = self._rng, self.mix
        source = rng.choice(len(self._sources), p=list(mix.sources.values()))
        is_upright = rng.random() < 0.5  # so that shadows often fall as they really do
        if rng.random() < mix.plain:
            return self._with_bands_missing(self._cut(source, 0, is_upright))
        look = rng.choice(3, p=[1 - mix.sensor - mix.stretched, mix.sensor, mix.stretched])
        chip = self._cut(source, look, is_upright)
        if rng.random() < 0.4:
            # A tree should be known by its look, not by its neighbours or its data set.
            other = source if rng.random() < 0.6 else rng.choice(len(self._sources), p=list(mix.sources.values()))
            chip = _patchwork(chip, self._cut(other, look, is_upright), rng)
        if rng.random() < mix.from_orbit * (2 if look == 1 else 0.6):
            chip.pixels = looks.as_from_orbit(chip.pixels, rng)
        if rng.random() < mix.other_survey:
            chip.pixels = looks.as_another_survey(chip.pixels, rng, 1.0)
        elif rng.random() < 0.4:
            chip.pixels = looks.as_another_survey(chip.pixels, rng, 0.2)
        return self._with_bands_missing(chip)

    def _with_bands_missing(self, chip: Chip) -> Chip:
        rng, mix = self._rng, self.mix
        chip.pixels = np.clip(chip.pixels, 0, 255).round().astype(np.float32)
        missing = rng.random()
        if missing < mix.without_nir or not chip.has_nir:
            chip.pixels[NIR] = 0
        elif missing < mix.without_nir + mix.without_blue:
            chip.pixels[BLUE] = 0
        return chip

    def _cut(self, source: int, look: int, is_upright: bool) -> Chip:
        rng = self._rng
        scene, row, column = self._sources[source].draw(rng)
        span = self.side
        if scene.source == "naip-stands" and rng.random() < 0.6:
            # These scenes are softer than other surveys, and their crowns are larger.
            span = round(self.side * np.exp(rng.uniform(-0.15, 0.5)))
        elif rng.random() < 0.35:
            span = round(self.side * np.exp(rng.uniform(-0.55, 0.25)))
        place = _window(scene, row, column, span, rng)
        pixels, labels = scene.pixels[(slice(None), *place)], scene.labels[place]
        if scene.source == "naip-stands" and look != 2 and rng.random() < self.mix.recoloured_stands:
            pixels = self._in_another_forests_colours(scene, pixels, labels)
            if look == 1 and rng.random() < 0.3:
                pixels = _looked_up(looks.sensor_tables(pixels, rng), pixels)
        elif look and not (look == 2 and scene.source == "naip-stands"):
            pixels = _looked_up(self._scene_tables(scene, row, column, look), pixels)
        pixels, labels = _at_size(pixels.astype(np.float32), labels, span, self.side)
        if not is_upright:
            turns, step = int(rng.integers(4)), rng.choice([-1, 1])
            pixels, labels = np.rot90(pixels[:, ::step], turns, (1, 2)), np.rot90(labels[::step], turns)
        is_stand = scene.source in _STANDS
        tree_weight = self.mix.stand_weight if is_stand else self.mix.tree_weight
        weights = np.where(labels == OTHER, 1, tree_weight).astype(np.float32)
        has_nir = len(pixels) == 4
        return Chip(pixels if has_nir else pixels[[0, 1, 2, 1]], labels, weights, has_nir)

    def _scene_tables(self, scene: Scene, row: int, column: int, look: int) -> np.ndarray:
        """A curve depends on what its scene holds, so the scene is anything from 100 m round the chip to all of it."""
        variant = int(self._rng.integers(_SCENES_PER_REGION))
        span = (176, 176, 400, 900, 10_000, 10_000)[variant] if look == 1 else (240, 400)[variant % 2]
        region = (row // _REGION, column // _REGION) if span < 10_000 else int(self._rng.integers(8))
        key = scene.path, region, look, variant
        if key not in self._tables:
            surroundings = scene.pixels[(slice(None), *_window(scene, row, column, span, self._rng))]
            self._tables[key] = (looks.sensor_tables if look == 1 else looks.stretch_tables)(surroundings, self._rng)
        return self._tables[key]

    def _in_another_forests_colours(self, scene: Scene, pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The source of these scenes stretched every band, which lost their own colours."""
        rng, is_tree = self._rng, np.isin(labels, (BROADLEAF, CONIFER))
        if is_tree.mean() < 0.4:
            natural = 35 + pixels * rng.uniform(0.3, 0.6) + rng.uniform(0, 20, (4, 1, 1))
        else:
            leaf_type = np.bincount(labels[is_tree]).argmax() if rng.random() < 0.6 else rng.choice([1, 2])
            donors = self._forests[leaf_type][rng.integers(len(self._forests[leaf_type]))]
            own = looks.colour_statistics(pixels[:, is_tree][:, ::5].astype(float))
            natural = looks.recoloured(pixels, own, donors[rng.integers(len(donors))])
        return np.clip(natural, 0, 255).astype(np.uint8)


def _without_haze(scene: Scene) -> Scene:
    """As the radiometric rule gives an 8-bit scene to the network."""
    pixels = scene.pixels.copy()
    for band, dark in enumerate(dark_levels(as_cells(pixels[:NIR]))):
        pixels[band] = haze_curve(dark).apply(pixels[band])
    return Scene(**(vars(scene) | {"pixels": pixels}))


def _forest_colours(scenes: list[Scene]) -> dict[int, list[list[tuple[np.ndarray, np.ndarray]]]]:
    """For each leaf type and scene, the colour statistics of its stands."""
    found: dict[int, list] = {BROADLEAF: [], CONIFER: []}
    for scene in scenes:
        height, width = scene.labels.shape
        squares = [
            (slice(top, top + 64), slice(left, left + 64))
            for top in range(0, height, 64)
            for left in range(0, width, 64)
        ]
        for leaf_type, donors in found.items():
            masks = [(square, scene.labels[square] == leaf_type) for square in squares]
            stands = [scene.pixels[(slice(None), *square)][:, mask] for square, mask in masks if mask.sum() > 2000]
            if stands:
                donors.append([looks.colour_statistics(stand.astype(float)) for stand in stands])
    return found


def _window(scene: Scene, row: int, column: int, span: int, rng: np.random.Generator) -> tuple[slice, slice]:
    """A square near a pixel, inside the scene."""
    corner = np.array([row, column]) - span // 2 + rng.integers(-span // 3, span // 3 + 1, 2)
    top, left = np.clip(corner, 0, np.maximum(np.array(scene.labels.shape) - span, 0))
    return slice(top, top + span), slice(left, left + span)


def _looked_up(tables: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.stack([table.take(band) for table, band in zip(tables, pixels, strict=True)])


def _at_size(pixels: np.ndarray, labels: np.ndarray, span: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A cut of `span` pixels as a chip of `side`. A small scene is mirrored outwards first."""
    missing = [(0, span - length) for length in labels.shape]
    if labels.shape != (span, span):
        pixels, labels = np.pad(pixels, [(0, 0), *missing], "symmetric"), np.pad(labels, missing)
    if span != side:
        pixels = functional.interpolate(torch.from_numpy(pixels)[None], (side, side), mode="bicubic")[0].numpy()
        centres = ((np.arange(side) + 0.5) * span / side).astype(int)
        labels = labels[np.ix_(centres, centres)]
    return pixels, labels


def _patchwork(chip: Chip, other: Chip, rng: np.random.Generator) -> Chip:
    """Pastes blobs of another chip into a chip."""
    noise = torch.from_numpy(rng.normal(size=(1, 1, 3, 3))).float()
    pasted = functional.interpolate(noise, chip.labels.shape, mode="bicubic")[0, 0].numpy() > 0
    return Chip(
        pixels=np.where(pasted, other.pixels, chip.pixels),
        labels=np.where(pasted, other.labels, chip.labels),
        weights=np.where(pasted, other.weights, chip.weights),
        has_nir=chip.has_nir and other.has_nir,
    )
