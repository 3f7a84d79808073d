"""What `job` asks of the training process, and what it gets back."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..inference.description import Description
from ..inference.messages import VariantReport
from ..runtime.messages import Request
from .recipe import Recipe


@dataclass(frozen=True)
class Prepared:
    """The training process is able to start."""

    device: str  # "cpu" or "cuda"
    start_metadata: dict[str, str]  # the ONNX metadata of the model to fine-tune, if there is one


@dataclass(frozen=True)
class Prepare(Request[Prepared]):
    """Checks what can fail before any data are read: the packages, the device and the starting model."""

    device: str  # "auto", "cpu" or "cuda"
    start: Path | None


@dataclass(frozen=True)
class StartingModel:
    """A model to fine-tune. Its weights lie beside it, in a .safetensors file."""

    path: Path
    description: Description


@dataclass(frozen=True)
class TrainingResult:
    """The figures of a finished run."""

    detail: bool  # whether the network has a full-resolution path
    mean_iou: float  # on the validation blocks
    best_step: int  # the step whose weights were kept
    curve: np.ndarray  # rows of step, loss, validation mean IoU
    counts: np.ndarray  # the error matrix of the validation blocks: rows predicted, columns labelled
    pixels: np.ndarray  # (2, classes): labelled pixels in training and in validation
    block: int  # the side of a block, in pixels
    pictures: list[np.ndarray]  # image, labels and prediction in turn
    variants: dict[str, VariantReport]  # the report on each fast variant


@dataclass(frozen=True)
class Train(Request[TrainingResult]):
    """Trains a network on patches, and writes it to `output` with its weights and its fast variants."""

    recipe: Recipe
    description: Description  # of the data: bands, pixel size, classes and stretch
    patches: Path  # the folder that a PatchWriter filled
    checkpoint: Path  # if this file exists, the run resumes from it
    output: Path
    start: StartingModel | None
    device: str  # "cpu" or "cuda"
    threads: int
