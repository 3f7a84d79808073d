"""How the training of the shipped forest model differs from the plugin's own."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file

from landsight.core.inference.optimising import log_variants
from landsight.core.progress import Progress
from landsight.core.runtime.engine import cores
from landsight.core.training.chips import ChipSampler
from landsight.core.training.dataset import Sources, write_patches
from landsight.core.training.export import save_weights
from landsight.core.training.messages import Train
from landsight.core.training.patches import Patch, Split
from landsight.core.training.pipeline import train_and_export
from landsight.core.training.recipe import Recipe

# Tensors with more values than this are stored in 8 bits.
LARGE_KERNEL = 15_000


class ForestSampler(ChipSampler):
    """Keeps more chips as they are, and learns from the validation blocks too.

    That suits a settled recipe on scarce labels. The validation scores then say nothing about new ground.
    """

    colour_shifts = (1.0, 0.1, 0.0)
    upright_share = 0.5

    def __init__(self, patches: list[Patch], split: Split, recipe: Recipe, colour_bands: Sequence[int]) -> None:
        all_blocks = Split(training=split.training + split.validation, validation=[], side=split.side)
        super().__init__(patches, all_blocks, recipe, colour_bands)


def train_forest_model(sources: Sources, recipe: Recipe, output: Path, scratch: Path, progress: Progress) -> None:
    """Trains in this process, and writes the model with its fast variants and its shrunken weights."""
    description, _ = write_patches(sources, None, scratch, progress)
    request = Train(
        recipe=recipe,
        description=description,
        patches=scratch,
        checkpoint=scratch / "checkpoint.safetensors",
        output=output,
        start=None,
        device="cuda" if torch.cuda.is_available() else "cpu",
        threads=cores(),
    )
    result = train_and_export(request, progress, ForestSampler if recipe.architecture == "medium" else ChipSampler)
    log_variants(result.variants, description.classes, progress)
    shrink_weights(output)  # All of the shipped model's files must fit in 15 MB.


def shrink_weights(model: Path) -> None:
    """Stores the large kernels beside a model as 8-bit floats. The first steps of fine-tuning move them further."""
    weights = load_file(model.with_suffix(".safetensors"))
    shrunk = {
        name: tensor.to(torch.float8_e4m3fn) if tensor.numel() > LARGE_KERNEL else tensor.clone()
        for name, tensor in weights.items()
    }
    save_weights(shrunk, model)
