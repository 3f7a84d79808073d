"""Trains a model from images and references, in a child process that alone needs PyTorch."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import LandsightError
from ..inference.description import Description, read_description
from ..inference.optimising import log_variants
from ..progress import SILENT, Progress
from ..runtime.engine import cores
from ..runtime.paths import package_folders
from ..runtime.resume import file_hash, work_folder
from ..runtime.service import Service
from .dataset import Sources, write_patches
from .recipe import Recipe, choi_recipe, standard_recipe


@dataclass(frozen=True)
class Choices:
    """The user's settings; None leaves one to the recipe."""

    architecture: str | None = None
    start: Path | None = None
    as_published: bool = False
    steps: int | None = None
    batch: int | None = None
    augmentation: str | None = None
    pretrained: bool = True
    seed: int = 0
    device: str = "auto"
    recipe: Recipe | None = None  # in place of the standard one


@dataclass(frozen=True)
class Trained:
    description: Description
    recipe: Recipe
    device: str
    mean_iou: float
    best_step: int
    curve: np.ndarray  # rows of step, loss, validation mean IoU
    counts: np.ndarray  # on the validation blocks: rows predicted, columns labelled
    pixels: np.ndarray  # labelled pixels per class, in training and in validation
    block: int
    pictures: list[np.ndarray]  # image, labels and prediction in turn
    variants: dict[str, Any]
    notes: list[str]


def train(sources: Sources, choices: Choices, output: Path, progress: Progress = SILENT, run_name: str = "") -> Trained:
    start = choices.start
    if start and not (start.is_file() and start.with_suffix(".safetensors").is_file()):
        raise LandsightError(
            f"START_FROM needs {start} and, beside it, {start.with_suffix('.safetensors').name}, which train writes "
            "with every model. Models from other tools can be run, but not fine-tuned."
        )
    folders = package_folders(("training", "runtime", "base"))
    with (
        _scratch_folder(run_name) as scratch,
        Service("training.worker", "training", folders) as service,
    ):
        ready, _ = service.call("prepare", (), progress, device=choices.device, start=start and str(start))
        earlier = read_description(ready["start"], start.name) if start else None
        recipe = _recipe(choices, earlier)
        description, notes = write_patches(sources, earlier, scratch, progress.part(0, 0.03))
        identity = [file_hash(scratch / name) for name in ("patches.bin", "patches.json")]
        folder = work_folder(run_name, identity, description, recipe, start and file_hash(start))
        progress.info(f"Training the {recipe.architecture} network on the {ready['device']} for {recipe.steps} steps.")
        facts, pictures = service.call(
            "train",
            (),
            progress.part(0.03, 1),
            recipe=asdict(recipe),
            description=description.to_metadata(),
            patches=str(scratch),
            checkpoint=str(folder / "checkpoint.safetensors"),
            output=str(output),
            start=start and str(start),
            earlier=ready["start"],
            device=ready["device"],
            threads=cores(),
        )
    shutil.rmtree(folder, ignore_errors=True)
    log_variants(facts["variants"], description.classes, progress)
    history = facts["history"]
    return Trained(
        replace(description, detail=facts["detail"]),
        recipe,
        ready["device"],
        facts["mean_iou"],
        history["best_step"],
        np.array(history["curve"]),
        np.array(facts["counts"]),
        np.array(facts["pixels"]),
        facts["block"],
        pictures,
        facts["variants"],
        notes,
    )


@contextmanager
def _scratch_folder(run_name: str) -> Iterator[Path]:
    """Not the system's temporary folder, which is often small. After a kill, the same run takes it over."""
    folder = work_folder("patches", run_name or uuid.uuid4().hex)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _recipe(choices: Choices, earlier: Description | None) -> Recipe:
    if earlier and not earlier.architecture:
        raise LandsightError("START_FROM is not a model that Landsight trained, so it cannot be fine-tuned.")
    if earlier and choices.architecture not in (None, earlier.architecture):
        raise LandsightError(
            f"ARCHITECTURE is {choices.architecture}, but START_FROM is a "
            f"{earlier.architecture} model. Unset one of them."
        )
    architecture = earlier.architecture if earlier else choices.architecture or "compact"
    recipe = choi_recipe(architecture) if choices.as_published else choices.recipe or standard_recipe(architecture)
    if earlier and not choices.as_published:
        recipe = replace(recipe, learning_rate=recipe.learning_rate / 2)
    given = {name: value for name in ("steps", "batch", "augmentation") if (value := getattr(choices, name))}
    steady = architecture == "resnet50" and not choices.as_published and (choices.pretrained or earlier is not None)
    return replace(recipe, pretrained=choices.pretrained, steady_backbone=steady, seed=choices.seed, **given)
