"""Trains a model from images and references, in a child process that alone needs PyTorch."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import LandsightError
from ..inference.description import Description, read_description
from ..inference.optimising import log_variants
from ..language import tr
from ..outputs import delete_when_published
from ..progress import SILENT, Progress
from ..runtime.engine import cores
from ..runtime.paths import package_folders
from ..runtime.resume import file_hash, work_folder
from ..runtime.service import Service
from .dataset import Sources, plan_dataset, write_patches
from .messages import Download, Prepare, StartingModel, Train, TrainingResult
from .patches import DATA_FILE, INDEX_FILE
from .recipe import Recipe, choi_recipe, standard_recipe

# Where on the progress bar the data have been planned, and then cut into patches.
_PLANNING_SHARE = 0.01
_PATCHES_SHARE = 0.03


@dataclass(frozen=True)
class Choices:
    """The user's settings. None leaves a setting to the recipe."""

    architecture: str | None = None
    start: Path | None = None  # a model to fine-tune
    as_published: bool = False  # whether to use the recipe of Choi et al. 2019
    steps: int | None = None
    batch: int | None = None
    augmentation: str | None = None
    pretrained: bool = True
    seed: int = 0
    device: str = "auto"


@dataclass(frozen=True)
class Trained(TrainingResult):
    """The figures of a finished run, with all else that its report shows."""

    description: Description
    recipe: Recipe
    device: str
    start: Description | None  # of the model that was fine-tuned
    codes: dict[int, str]  # for each class, a list of the labels' codes that became it
    notes: list[str]  # on how the images and the labels were read


def train(sources: Sources, choices: Choices, output: Path, progress: Progress = SILENT, run_name: str = "") -> Trained:
    """Trains a model and writes it to `output`, with its weights and its fast variants beside it.

    An interrupted run resumes when it is started again with the same `run_name`, data and choices.
    """
    if choices.start:
        _require_weights(choices.start)
    folders = package_folders(("training", "runtime", "base"))
    with (
        _scratch_folder(run_name) as patch_folder,
        Service("training.worker", tr("training"), folders, packages=("torch", "onnxruntime")) as service,
    ):
        prepared = service.call(Prepare(device=choices.device, start=choices.start), progress)
        earlier = read_description(prepared.start_metadata, choices.start.name) if choices.start else None
        recipe = _recipe(choices, earlier)
        dataset = plan_dataset(sources, earlier, progress.part(0, _PLANNING_SHARE))
        start = None
        if choices.start and earlier:
            start = StartingModel(choices.start, earlier, kept_bands=dataset.kept_bands)
        elif recipe.pretrained:
            service.call(Download(recipe.architecture), progress)
        description = write_patches(dataset, patch_folder, progress.part(_PLANNING_SHARE, _PATCHES_SHARE))

        # The folder is named after all that shapes the run, so that only the same run finds the checkpoint.
        patch_hashes = [file_hash(patch_folder / name) for name in (DATA_FILE, INDEX_FILE)]
        start_hash = file_hash(start.path) if start else None
        checkpoint_folder = work_folder(run_name, patch_hashes, description, recipe, start_hash)
        progress.info(
            tr(
                "Training the {architecture} network on the {device} for {steps} steps.",
                architecture=recipe.architecture,
                device=prepared.device,
                steps=recipe.steps,
            )
        )
        request = Train(
            recipe=recipe,
            description=description,
            patches=patch_folder,
            checkpoint=checkpoint_folder / "checkpoint.safetensors",
            output=output,
            start=start,
            device=prepared.device,
            threads=cores(),
        )
        result = service.call(request, progress.part(_PATCHES_SHARE, 1))
    delete_when_published(output, checkpoint_folder)
    log_variants(result.variants, description.classes, progress)
    return Trained(
        description=replace(description, detail=result.detail),
        recipe=recipe,
        device=prepared.device,
        start=earlier,
        codes=dataset.codes,
        notes=dataset.notes,
        **vars(result),
    )


def _require_weights(start: Path) -> None:
    weights = start.with_suffix(".safetensors")
    if not (start.is_file() and weights.is_file()):
        raise LandsightError(
            tr(
                "START_FROM needs {start} and, beside it, {weights}, which train writes with every model. Models from "
                "other tools can be run, but not fine-tuned.",
                start=start,
                weights=weights.name,
            )
        )


@contextmanager
def _scratch_folder(run_name: str) -> Iterator[Path]:
    """A folder for the patches, which is deleted afterwards. After a kill, the same run takes it over.

    It is not in the system's temporary folder, which is often small.
    """
    folder = work_folder("patches", run_name or uuid.uuid4().hex)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _architecture(choices: Choices, earlier: Description | None) -> str:
    """The architecture to train. Fine-tuning keeps that of the `earlier` model."""
    if earlier is None:
        return choices.architecture or "compact"
    if not earlier.architecture:
        raise LandsightError(tr("START_FROM is not a model that Landsight trained, so it cannot be fine-tuned."))
    if choices.architecture not in (None, earlier.architecture):
        raise LandsightError(
            tr(
                "ARCHITECTURE is {architecture}, but START_FROM is a {other_architecture} model. Unset one of them.",
                architecture=choices.architecture,
                other_architecture=earlier.architecture,
            )
        )
    return earlier.architecture


def _recipe(choices: Choices, earlier: Description | None) -> Recipe:
    """The published or the standard recipe, with the user's choices in place of its own."""
    architecture = _architecture(choices, earlier)
    fine_tuning = earlier is not None
    if choices.as_published:
        recipe = choi_recipe(architecture)
    else:
        recipe = standard_recipe(architecture)
        if fine_tuning:
            recipe = replace(recipe, learning_rate=recipe.learning_rate / 2)
        if architecture == "resnet50" and (choices.pretrained or fine_tuning):
            recipe = replace(recipe, steady_backbone=True)
    return replace(
        recipe,
        steps=choices.steps or recipe.steps,
        batch=choices.batch or recipe.batch,
        augmentation=choices.augmentation or recipe.augmentation,
        pretrained=choices.pretrained,
        seed=choices.seed,
    )
