"""What a training run does. Shared by the process that prepares it and the one that runs it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Architecture:
    imagenet_weights: str
    stages: tuple[int, ...]  # of the backbone, that the head reads
    stride: int
    halo: int  # context, in pixels, beyond which a trained network's answer no longer changes in practice


ARCHITECTURES = {
    "compact": Architecture("resnet18.a1_in1k", (1, 2), stride=8, halo=64),
    "resnet50": Architecture("resnet50.a1_in1k", (4,), stride=16, halo=128),
    "medium": Architecture("resnet18.a1_in1k", (1, 2, 3), stride=16, halo=80),
}
AUGMENTATIONS = ("light", "strong", "channels")
MAX_STEPS = 100_000
UNLABELLED = 255
MAX_TRAINED_CLASSES = 254


@dataclass(frozen=True)
class Recipe:
    architecture: str = "compact"
    steps: int = 1500
    chip: int = 128
    batch: int = 10
    learning_rate: float = 0.003
    augmentation: str = "light"
    # How far `strong` moves a chip's colours; each is drawn as often.
    colour_shifts: Sequence[float] = (1.0, 0.25)
    # The share of chips that are neither turned nor flipped, so that shadows fall as they really do.
    upright_share: float = 0.0
    # True: plain Adam at a constant rate on cross-entropy. False: one cycle, plus soft IoU.
    as_published: bool = False
    # Its own work grows with the weights, and on a CPU would outweigh the rest of a resnet50 step.
    muon: bool = True
    pretrained: bool = True
    # The backbone keeps its batch statistics and learns slowly. Statistics from small batches would make a deep one
    # answer rare pixels with huge values, which INT8 cannot hold.
    steady_backbone: bool = False
    # For a settled recipe on scarce labels. The validation scores then say nothing about new ground.
    learns_validation_blocks: bool = False
    seed: int = 0


def standard_recipe(architecture: str) -> Recipe:
    if architecture == "resnet50":
        return Recipe("resnet50", steps=6000, chip=256, batch=8, learning_rate=0.001, muon=False)
    return Recipe(architecture)


def choi_recipe(architecture: str) -> Recipe:
    """The settings of Choi et al. 2019."""
    return replace(
        standard_recipe(architecture),
        steps=MAX_STEPS,
        chip=321,
        batch=8,
        learning_rate=0.001,
        augmentation="channels",
        as_published=True,
    )
