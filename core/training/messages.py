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
    kept_bands: dict[int, int]  # for each input channel of the new model that this one has too, its channel here


@dataclass(frozen=True)
class Download(Request[None]):
    """Fetches the ImageNet weights of an architecture, unless this machine has them already."""

    architecture: str


@dataclass(frozen=True)
class Validation:
    """How the network did on the labels that were held out."""

    mean_iou: float
    step: int  # the step whose weights were scored
    counts: np.ndarray  # the error matrix: rows predicted, columns labelled
    block: int  # the side of a block, in pixels
    polygons: int  # how many were held out; 0 if whole blocks were
    pictures: list[np.ndarray]  # image, labels and prediction in turn


@dataclass(frozen=True)
class TrainingResult:
    """The figures of a finished run."""

    detail: bool  # whether the network has a full-resolution path
    validation: Validation | None  # None if the labels allow no fair score
    curve: np.ndarray  # rows of step, loss, and validation mean IoU or NaN
    pixels: np.ndarray  # (2, classes): labelled pixels in training and in validation
    kept_classes: dict[int, int]  # for each class that began as one of the starting model's, its channel there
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
