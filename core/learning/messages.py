"""The requests that the learning worker answers, and their replies."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..inference.description import Description
from ..runtime.messages import Request
from .head import Head

# How far the features of bands and texture look, and the multiple that their tiles must start on; both in pixels.
TEXTURE_HALO = 16
CELL = 4


@dataclass(frozen=True)
class Recipe:
    """Which features a model computes."""

    bands: int
    network: Path | None = None  # a model whose inner layers are features too
    network_bands: tuple[int, ...] = ()  # for each of its channels, the band counted from 1; 0 for none


@dataclass(frozen=True)
class Layout:
    """What the columns of the features are."""

    emphasis: np.ndarray  # for each, how freely the classifier may rely on it
    spectrum: np.ndarray  # the columns that hold the bands, slightly smoothed


@dataclass(frozen=True)
class DescribeModel(Request[Description]):
    """Asks what a model's metadata say."""

    model: Path


@dataclass(frozen=True)
class Prepare(Request[Layout]):
    """Builds the graph of a recipe's features."""

    recipe: Recipe
    threads: int


@dataclass(frozen=True)
class Measure(Request[np.ndarray]):
    """Asks for the (pixels, features) of some pixels of a chip, by a recipe that has been prepared."""

    recipe: Recipe
    chip: np.ndarray  # (rows, columns, bands) bytes
    rows: np.ndarray
    columns: np.ndarray


@dataclass(frozen=True)
class WriteModel(Request[None]):
    """Writes the features and the head as one ONNX model."""

    recipe: Recipe
    head: Head
    description: Description
    path: Path
