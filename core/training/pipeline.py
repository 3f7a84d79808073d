"""The steps of a training run, in order: patches in; a model, its fast variants and the run's figures out."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..errors import LandsightError
from ..inference.check_chips import KEPT_SIDE
from ..inference.description import Description
from ..inference.messages import VariantReport
from ..language import tr
from ..progress import Progress
from .chips import ChipSampler
from .class_pairing import pair_classes
from .export import export
from .fine_tuning import load_weights
from .loop import History, Trainer
from .messages import Train, TrainingResult, Validation
from .networks import DeepLab
from .patches import LEARNT, Patch, Split, labelled_blocks, load_patches, pixels_per_class, split_into_blocks
from .polygon_split import FEWEST_POLYGONS, FEWEST_POLYGONS_OF_CLASS, are_sparse, split_by_polygons
from .recipe import ARCHITECTURES, UNLABELLED, with_architecture
from .validation import answers_by_class, balance, mean_iou, predict, validation_counts

# Labels that change between a larger share of neighbouring pixels than this need the full-resolution path.
GRAINY = 0.06
# The share of the progress bar that training fills. The rest is for the fast variants.
_TRAINING_SHARE = 0.97
# A band that hardly varies is not magnified beyond this standard deviation, in units of the full range.
_MIN_DEVIATION = 0.02
# Without a limit, Windows would go on in ordinary memory, very slowly, instead of reporting a full card.
_GPU_MEMORY_SHARE = 0.9
_PICTURED_BLOCKS = 4
_CALIBRATION_CHIPS = 32
_STATUS_SECONDS = 30
# The time left is first shown after this many steps.
_STEPS_TO_FIRST_ESTIMATE = 5


def train_and_export(request: Train, progress: Progress) -> TrainingResult:
    """Trains a network in this process, and writes the model with its fast variants."""
    recipe = request.recipe
    classes = len(request.description.classes)
    patches = load_patches(request.patches)
    is_sparse = are_sparse(patches)
    if is_sparse:
        split_patches, split = split_by_polygons(patches, classes, recipe.seed, request.patches)
    else:
        split_patches, split = patches, split_into_blocks(patches, classes, recipe.seed)
    _tell_of_split(split, patches, progress)
    description = with_architecture(request.description, recipe.architecture)
    description = replace(description, detail=_needs_detail(request, patches))

    torch.manual_seed(recipe.seed)
    torch.set_num_threads(request.threads)
    if request.device == "cuda":
        torch.cuda.set_per_process_memory_fraction(_GPU_MEMORY_SHARE)
    kept_classes = _kept_classes(request, description, split_patches, split)
    network = _starting_network(request, description, patches, kept_classes)
    all_labels = Split(list(labelled_blocks(patches, classes, split.side)), validation=[], side=split.side)
    sampler = _sampler(split_patches, split, request)
    final_sampler = _sampler(patches, all_labels, request) if is_sparse else None
    trainer = Trainer(network, split_patches, split, sampler, recipe, request.device, final_sampler)
    _train(trainer, request, progress.part(0, _TRAINING_SHARE))

    validation = None
    if split.validation:
        # Drawn polygons do not show how common each class really is.
        if not recipe.as_published and not is_sparse:
            balance(trainer.best, split_patches, split.validation)
        validation = _validation(trainer, split_patches, split)
    export(trainer.result, description, request.output)
    progress.status(tr("Making the fast variants"))
    chips = _calibration_chips(
        patches, all_labels, classes, side=KEPT_SIDE + 2 * ARCHITECTURES[recipe.architecture].halo
    )
    variants = _make_variants(request.output, chips, request.threads, progress.part(_TRAINING_SHARE, 1))
    return TrainingResult(
        detail=description.detail,
        validation=validation,
        curve=np.array(trainer.history.curve),
        pixels=np.array([pixels_per_class(blocks, classes) for blocks in (split.training, split.validation)]),
        kept_classes=kept_classes,
        variants=variants,
    )


def _tell_of_split(split: Split, patches: list[Patch], progress: Progress) -> None:
    """Says, before the first step, how the model will be scored, or why it will not be."""
    if split.held_out_polygons:
        progress.info(
            tr(
                "The labels are {polygons} separate polygons. {held_out_polygons} of them are held out for a score, "
                "and training then finishes on all of them.",
                polygons=split.polygons,
                held_out_polygons=split.held_out_polygons,
            )
        )
    elif not split.validation and any(patch.marked(LEARNT).any() for patch in patches):
        progress.warn(
            tr(
                "There will be no score (MEAN_IOU), because too few labels lie outside the ground that the model to "
                "fine-tune has learnt from. To get a score, label other ground too."
            )
        )
    elif not split.validation:
        cause = tr("the labels cover too little ground")
        if split.polygons:
            cause = tr(
                "{polygons} separate polygons are too few: a fair score takes {fewest_polygons}, of two or more "
                "classes that each have {fewest_polygons_of_class}",
                polygons=split.polygons,
                fewest_polygons=FEWEST_POLYGONS,
                fewest_polygons_of_class=FEWEST_POLYGONS_OF_CLASS,
            )
        progress.warn(
            tr(
                "There will be no score (MEAN_IOU), because {cause}. With so few labels, Landsight > Learn from a few "
                "labels (landsight:learn) is faster, and usually maps better.",
                cause=cause,
            )
        )


def _sampler(patches: list[Patch], split: Split, request: Train) -> ChipSampler:
    description = request.description
    measures = description.stretch.measures if description.stretch else ()
    return ChipSampler(patches, split, request.recipe, _colour_bands(description.bands, measures), measures)


def _validation(trainer: Trainer, patches: list[Patch], split: Split) -> Validation:
    counts = validation_counts(trainer.best, patches, split.validation)
    return Validation(
        mean_iou=mean_iou(counts),
        step=trainer.history.best_step,
        counts=counts,
        block=split.side,
        polygons=split.held_out_polygons,
        pictures=_pictures(trainer.best, patches, split),
    )


def _needs_detail(request: Train, patches: list[Patch]) -> bool:
    """Whether the network gets a full-resolution path. A model that has one keeps it when it is fine-tuned."""
    if request.start and request.start.description.detail:
        return True
    return not request.recipe.as_published and _graininess(patches) > GRAINY


def _graininess(patches: list[Patch]) -> float:
    """The share of side-by-side labelled pixels that differ in class, judged from every fourth row."""
    changes = pairs = 0
    for patch in patches:
        left, right = patch.labels[::4, :-1], patch.labels[::4, 1:]
        both_labelled = (left != UNLABELLED) & (right != UNLABELLED)
        changes += int((both_labelled & (left != right)).sum())
        pairs += int(both_labelled.sum())
    return changes / max(pairs, 1)


def _colour_bands(names: Sequence[str], measures: Sequence[int]) -> list[int]:
    """The positions of the visible bands. If no band is named so, the first three of light stand in for them."""
    visible = [index for index, name in enumerate(names) if name in ("red", "green", "blue")]
    return visible or [index for index in range(len(names)) if index not in measures][:3]


def _kept_classes(request: Train, description: Description, patches: list[Patch], split: Split) -> dict[int, int]:
    """For each class that begins as one of the starting model's, its output channel there."""
    if request.start is None:
        return {}
    earlier = request.start.description.classes
    unchanged = {channel: channel for channel in range(len(earlier))}
    network = _starting_network(request, replace(description, classes=earlier), patches, unchanged).eval()
    return pair_classes(description.classes, earlier, lambda: answers_by_class(network, patches, split.training))


def _starting_network(
    request: Train, description: Description, patches: list[Patch], kept_classes: dict[int, int]
) -> DeepLab:
    """The network before its first step, with random weights, ImageNet's or those of the model to fine-tune."""
    network = DeepLab(
        description.architecture,
        bands=len(description.bands),
        classes=len(description.classes),
        detail=description.detail,
        # A starting model or a checkpoint would overwrite the ImageNet weights.
        pretrained=request.recipe.pretrained and request.start is None and not request.checkpoint.exists(),
    )
    _set_normalisation(network, patches)
    if request.start:
        load_weights(network, description, request.start, kept_classes)
    return network


def _set_normalisation(network: DeepLab, patches: list[Patch]) -> None:
    """Gives the network the mean and standard deviation of each band, from a thin sample of the pixels."""
    bands = patches[0].pixels.shape[2]
    samples = [patch.pixels[::7, ::7].reshape(-1, bands) for patch in patches[:200]]
    values = np.concatenate(samples) / 255
    network.mean[0, :, 0, 0] = torch.from_numpy(values.mean(0))
    network.deviation[0, :, 0, 0] = torch.from_numpy(values.std(0).clip(_MIN_DEVIATION))


def _train(trainer: Trainer, request: Train, progress: Progress) -> None:
    """Runs the steps that remain, which is all of them unless there is a checkpoint."""
    if request.checkpoint.exists():
        trainer.resume(request.checkpoint)
        progress.info(tr("Resuming an interrupted run from step {step}.", step=trainer.history.step))
    reporter = _StepReporter(trainer.history.step, request.recipe.steps, progress)
    try:
        trainer.run(request.checkpoint, reporter.report)
    except torch.cuda.OutOfMemoryError:
        raise LandsightError(tr("The GPU ran out of memory. Use a smaller BATCH_SIZE, or DEVICE=cpu.")) from None


class _StepReporter:
    """Tells the user the result of each validation, and now and then how long the run will still take."""

    def __init__(self, first_step: int, steps: int, progress: Progress) -> None:
        self._first_step = first_step
        self._steps = steps
        self._progress = progress
        self._started = time.monotonic()
        self._last_status = 0.0  # seconds after the start

    def report(self, history: History) -> None:
        step, steps = history.step, self._steps
        self._progress.report(step / steps)
        elapsed = time.monotonic() - self._started
        steps_timed = step - self._first_step
        left = _duration_text(elapsed / steps_timed * (steps - step))
        just_validated = history.curve and history.curve[-1][0] == step
        if just_validated:
            _, loss, score = history.curve[-1]
            scored = "" if math.isnan(score) else tr(", validation mean IoU {score:.3f}", score=score)
            self._progress.info(
                tr(
                    "Step {step} of {steps}: loss {loss:.3f}{scored}, {left} left.",
                    step=step,
                    steps=steps,
                    loss=loss,
                    scored=scored,
                    left=left,
                )
            )
        elif elapsed - self._last_status > _STATUS_SECONDS or steps_timed == _STEPS_TO_FIRST_ESTIMATE:
            self._progress.status(tr("Step {step} of {steps}, about {left} left", step=step, steps=steps, left=left))
            self._last_status = elapsed


def _duration_text(duration: float) -> str:
    """Writes seconds in the two units that suit them.

    >>> _duration_text(125), _duration_text(7300)
    ('2 min 5 s', '2 h 1 min')
    """
    minutes, seconds = divmod(round(duration), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        tr("{hours} h {minutes} min", hours=hours, minutes=minutes)
        if hours
        else tr("{minutes} min {seconds} s", minutes=minutes, seconds=seconds)
    )


def _pictures(network: DeepLab, patches: list[Patch], split: Split) -> list[np.ndarray]:
    """Image, labels and prediction in turn, of the validation blocks with the most varied labels."""
    # The sum of roots is largest where many classes have a fair share.
    by_variety = sorted(split.validation, key=lambda block: -np.sqrt(block.counts).sum())
    pictures = []
    for pixels, labels, logits in predict(network, patches, by_variety[:_PICTURED_BLOCKS]):
        pictures += [pixels, labels, logits.argmax(2).astype(np.uint8)]
    return pictures


def _calibration_chips(patches: list[Patch], split: Split, classes: int, side: int) -> list[np.ndarray]:
    """Chips of shape (rows, columns, bands), on which the fast variants are calibrated and checked.

    They come in pairs that are rich in each class in turn, so that the calibration and the check both see them all.
    """
    rng = np.random.default_rng(0)
    chips = []
    for index in range(_CALIBRATION_CHIPS):
        wanted_class = index // 2 % classes
        # The small addition lets the draw succeed when no block has the class.
        weights = np.sqrt([block.counts[wanted_class] for block in split.training]) + 1e-6
        block = split.training[rng.choice(len(weights), p=weights / weights.sum())]
        patch = patches[block.patch]
        # The block lies in the middle, which is the part that the check compares.
        before = (side - split.side) // 2
        rows, columns = patch.square_near(block.rows.start - before, block.columns.start - before, side)
        chips.append(patch.pixels[rows, columns])
    return chips


def _make_variants(model: Path, chips: list[np.ndarray], threads: int, progress: Progress) -> dict[str, VariantReport]:
    """Writes the INT8 and float16 variants beside a model, and returns the report on each."""
    from ..inference.network import Network
    from ..inference.signature import InputScaling
    from ..inference.variants import make_variants

    bands = chips[0].shape[2]
    network = Network(model, "cpu", threads)
    network.configure(InputScaling("uint8", [1 / 255] * bands, [0.0] * bands), chips)
    return make_variants(network, chips, progress)
