"""The child process that trains: patches in; a model, its variants and the run's figures out."""

from __future__ import annotations

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from ..errors import LandsightError
from ..inference.description import Description, read_description
from ..progress import Progress
from ..runtime.imports import require_training_packages
from ..runtime.service import Reply, serve
from ..runtime.subprocesses import Message
from .patches import Patch, Split, load_patches, split_into_blocks
from .recipe import ARCHITECTURES, UNLABELLED, Recipe

if TYPE_CHECKING:
    from .loop import History, Trainer
    from .networks import DeepLab

# Labels that change between more neighbouring pixels than this need the full-resolution path.
GRAINY = 0.06
_PICTURES, _SAMPLES, _SAMPLE_SIDE = 4, 32, 192


def main(requests: IO[bytes], replies: IO[bytes]) -> None:
    serve(requests, replies, {"prepare": _prepare, "train": _train})


def _prepare(given: Message, _: list[np.ndarray], progress: Progress) -> Reply:
    """What can fail before any data are read: the packages, the device and the starting model."""
    require_training_packages()
    import onnx
    import torch

    device = "cuda" if given["device"] != "cpu" and torch.cuda.is_available() else "cpu"
    if device == "cpu" and given["device"] != "cpu":
        why = "PyTorch finds no NVIDIA GPU" if torch.version.cuda else "the installed PyTorch is a build without CUDA"
        if given["device"] == "cuda":
            raise LandsightError(
                f"DEVICE=cuda, but {why}. Run Landsight > Check environment, or use DEVICE=auto or cpu."
            )
        progress.warn(f"Training on the CPU, because {why}.")
    entries = onnx.load(given["start"], load_external_data=False).metadata_props if given["start"] else ()
    return {"device": device, "start": {entry.key: entry.value for entry in entries}}, []


def _train(given: Message, _: list[np.ndarray], progress: Progress) -> Reply:
    import torch

    from .chips import ChipSampler
    from .export import export
    from .loop import Trainer
    from .validation import balance, mean_iou, validation_counts

    recipe, output = Recipe(**given["recipe"]), Path(given["output"])
    patches, description = load_patches(Path(given["patches"])), read_description(given["description"], output.name)
    split = split_into_blocks(patches, len(description.classes), recipe.seed)
    if not split.validation:
        raise LandsightError("The labels cover too little ground to keep any out for validation. Label more places.")
    earlier = read_description(given["earlier"], "START_FROM") if given["start"] else None
    detail = (_graininess(patches) > GRAINY and not recipe.as_published) or bool(earlier and earlier.detail)
    kind, shape = recipe.architecture, ARCHITECTURES[recipe.architecture]
    description = replace(description, architecture=kind, detail=detail, stride=shape.stride, halo=shape.halo)

    torch.manual_seed(recipe.seed)
    torch.set_num_threads(given["threads"])
    checkpoint = Path(given["checkpoint"])
    network = _network(
        recipe, description, patches, download=recipe.pretrained and not earlier and not checkpoint.exists()
    )
    if earlier:
        from .export import load_weights

        load_weights(network, description, Path(given["start"]), earlier)
    colours = [index for index, name in enumerate(description.bands) if name in ("red", "green", "blue")]
    sampler = ChipSampler(patches, split, recipe, colours or range(min(len(description.bands), 3)))
    trainer = Trainer(network, patches, split, sampler, recipe, given["device"])
    if checkpoint.exists():
        trainer.resume(checkpoint)
        progress.info(f"Resuming an interrupted run from step {trainer.history.step}.")
    _run(trainer, checkpoint, recipe.steps, progress.part(0, 0.97))

    if not recipe.as_published:
        balance(trainer.best, patches, split.validation)
    counts = validation_counts(trainer.best, patches, split.validation)
    pictures = _pictures(trainer.best, patches, split)
    export(trainer.best, description, output)
    progress.status("Making the fast variants")
    variants = _variants(output, description, patches, split, given["threads"], progress.part(0.97, 1))
    pixels = [np.sum([piece.counts for piece in pieces], 0).tolist() for pieces in (split.training, split.validation)]
    facts = {"history": asdict(trainer.history), "variants": variants, "pixels": pixels, "block": split.side}
    return facts | {"detail": detail, "counts": counts.tolist(), "mean_iou": mean_iou(counts)}, pictures


def _graininess(patches: list[Patch]) -> float:
    changes = pairs = 0
    for patch in patches:
        left, right = patch.labels[::4, :-1], patch.labels[::4, 1:]
        both = (left != UNLABELLED) & (right != UNLABELLED)
        changes, pairs = changes + int((both & (left != right)).sum()), pairs + int(both.sum())
    return changes / max(pairs, 1)


def _network(recipe: Recipe, description: Description, patches: list[Patch], download: bool) -> DeepLab:
    import torch

    from .networks import DeepLab

    try:
        network = DeepLab(
            recipe.architecture, len(description.bands), len(description.classes), description.detail, download
        )
    except Exception as error:  # The hub's client has many kinds of error.
        raise LandsightError(
            f"Cannot get the ImageNet weights from huggingface.co ({error}). Connect to the internet once, "
            "fine-tune a model instead (FROM_SHIPPED or START_FROM), or untick PRETRAINED."
        ) from None
    values = (
        np.concatenate([patch.pixels[::7, ::7].reshape(-1, len(description.bands)) for patch in patches[:200]]) / 255
    )
    network.mean[0, :, 0, 0] = torch.from_numpy(values.mean(0))
    network.deviation[0, :, 0, 0] = torch.from_numpy(values.std(0).clip(0.02))
    return network


def _run(trainer: Trainer, checkpoint: Path, steps: int, progress: Progress) -> None:
    import torch

    first, started, told = trainer.history.step, time.monotonic(), 0.0

    def on_step(history: History) -> None:
        nonlocal told
        progress.report(history.step / steps)
        elapsed = time.monotonic() - started
        minutes, seconds = divmod(round(elapsed / (history.step - first) * (steps - history.step)), 60)
        left = f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
        if history.curve and history.curve[-1][0] == history.step:
            _, loss, score = history.curve[-1]
            progress.info(
                f"Step {history.step} of {steps}: loss {loss:.3f}, validation mean IoU {score:.3f}, {left} left."
            )
        elif elapsed - told > 30 or history.step == first + 5:
            progress.status(f"Step {history.step} of {steps}, about {left} left")
            told = elapsed

    try:
        trainer.run(checkpoint, on_step)
    except torch.OutOfMemoryError:
        raise LandsightError("The GPU ran out of memory. Use a smaller BATCH_SIZE, or DEVICE=cpu.") from None


def _pictures(network: DeepLab, patches: list[Patch], split: Split) -> list[np.ndarray]:
    """Image, labels and prediction of the validation blocks with the most varied labels."""
    from .validation import predict

    varied = sorted(split.validation, key=lambda piece: -np.sqrt(piece.counts).sum())[:_PICTURES]
    return [
        array
        for pixels, labels, logits in predict(network, patches, varied)
        for array in (pixels, labels, logits.argmax(2).astype(np.uint8))
    ]


def _variants(
    model: Path, description: Description, patches: list[Patch], split: Split, threads: int, progress: Progress
) -> Message:
    from ..inference.network import Network
    from ..inference.signature import InputScaling
    from ..inference.variants import make_variants

    # Chips rich in each class in turn, so that calibration and check see them all.
    rng, classes = np.random.default_rng(0), len(description.classes)
    samples = []
    for index in range(_SAMPLES):
        weights = np.sqrt([piece.counts[index // 2 % classes] for piece in split.training]) + 1e-6
        piece = split.training[rng.choice(len(weights), p=weights / weights.sum())]
        pixels = patches[piece.patch].pixels
        top, left = np.clip(
            [piece.rows.start, piece.columns.start], 0, np.maximum(np.array(pixels.shape[:2]) - _SAMPLE_SIDE, 0)
        )
        samples.append(pixels[top : top + _SAMPLE_SIDE, left : left + _SAMPLE_SIDE])
    network, bands = Network(model, "cpu", threads), len(description.bands)
    network.configure(InputScaling("uint8", [1 / 255] * bands, [0.0] * bands), samples)
    return make_variants(network, samples, progress)
