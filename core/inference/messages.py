"""What the parent process asks of the inference worker, and what it gets back.

A run sends `Open`, then `Configure`, perhaps `TryVariant`, and then any number of `Label`, `Optimise` or
`ExportForDeepness`.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from ..legend import Legend
from ..runtime.cards import Card
from ..runtime.messages import Request
from .check_chips import ChipShape
from .description import Description
from .signature import InputScaling, InputSpec, OutputSpec


@dataclass(frozen=True)
class Opened:
    """What the model's file says, and where the model runs."""

    device: str  # cpu or cuda
    fallback: str  # why it is on the CPU, on a machine where CUDA was worth trying; otherwise empty
    card: Card | None
    metadata: dict[str, str]
    description: Description
    side_files: list[Path]  # the files beside the model that the description was read from
    imagenet_family: str  # see graph_facts.py
    input_spec: InputSpec


@dataclass(frozen=True)
class Open(Request[Opened]):
    """Loads a model."""

    model: Path
    device: str  # auto, cpu or cuda
    threads: int
    bands: int = 0  # how many the user has chosen, if any


@dataclass(frozen=True)
class Configured:
    """What the model turned out to do on the imagery."""

    output_spec: OutputSpec
    classes: Legend  # as far as the model names them
    unused_names: list[str]  # class names that do not fit the model's channels
    halo: int  # pixels of context that a tile needs on each side
    tile_limit: int | None  # the longest side of a tile that fits in memory
    chip_shape: ChipShape  # of the chips that `TryVariant` and `Optimise` take


@dataclass(frozen=True)
class Configure(Request[Configured]):
    """Makes the model ready for one image."""

    samples: list[np.ndarray]  # (rows, columns, channels) chips of the image
    scaling: InputScaling


@dataclass(frozen=True)
class VariantTried:
    """Whether the fast variant is now in use. One of the two texts is empty."""

    agreement: str  # how well it agrees with float32
    why_exact: str  # why it is not used
    tile_limit: int | None  # as in `Configured`, for the graph that is in use


@dataclass(frozen=True)
class TryVariant(Request[VariantTried]):
    """Switches to the device's fast variant, if it passes the check."""

    chips: list[np.ndarray]  # (rows, columns, channels), from all over the image
    count: int  # how many of them to check
    digest: str  # the hash of the model's file, which the variant must have been made from


@dataclass(frozen=True)
class Labelled:
    """The (rows, columns) winning channels, and after them their probabilities if those were asked for."""

    layers: list[np.ndarray]


@dataclass(frozen=True)
class Label(Request[Labelled]):
    """Labels (rows, columns, channels) pixels of any size."""

    pixels: np.ndarray
    confidence: bool = False


class VariantReport(TypedDict, total=False):
    """How one fast variant did. It always has `passed`, and then either `problem` or the three figures."""

    passed: bool
    problem: str  # why it could not be made
    overall: float  # the share of sample pixels on which it agrees with float32
    by_channel: dict[int, float]  # the same for each class
    speed_up: float | None  # times as fast as float32; None where this device cannot tell


@dataclass(frozen=True)
class Optimised:
    """A report for each kind of variant: int8 and fp16."""

    variants: dict[str, VariantReport]


@dataclass(frozen=True)
class Optimise(Request[Optimised]):
    """Writes a copy of the model with this metadata, and beside it the fast variants that pass the check."""

    samples: list[np.ndarray]  # (rows, columns, channels) chips to calibrate and check on
    target: Path
    metadata: dict[str, str]


@dataclass(frozen=True)
class ExportForDeepness(Request[None]):
    """Writes a copy of the model that the Deepness plugin loads."""

    target: Path
    description: Description  # with a class for each that a map of this model has
    bands: tuple[int, ...]  # the image's band for each channel; 0 for a channel that stays empty
