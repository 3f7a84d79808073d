"""What a training run does. Shared by the process that prepares it and the one that runs it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # QGIS imports this module when it starts, so it loads nothing else.
    from ..inference.description import Description


@dataclass(frozen=True)
class Architecture:
    """The facts about one kind of network that are needed without PyTorch."""

    imagenet_weights: str  # timm's name for the pretrained backbone
    stages: tuple[int, ...]  # the stages of the backbone that the head reads
    stride: int  # image pixels along one side of a cell of the coarsest feature map
    halo: int  # context, in pixels, beyond which a trained network's answer no longer changes in practice


ARCHITECTURES = {
    "compact": Architecture("resnet18.a1_in1k", stages=(1, 2), stride=8, halo=64),
    "resnet50": Architecture("resnet50.a1_in1k", stages=(4,), stride=16, halo=128),
    "medium": Architecture("resnet18.a1_in1k", stages=(1, 2, 3), stride=16, halo=80),
}
AUGMENTATIONS = ("light", "strong", "channels")
MAX_STEPS = 100_000
# A label is a class index in one byte, and the highest value marks a pixel without one.
UNLABELLED = 255
MAX_TRAINED_CLASSES = 254


@dataclass(frozen=True)
class Recipe:
    """The settings of a training run. The defaults are the standard recipe of the compact network."""

    architecture: str = "compact"
    steps: int = 1500
    chip: int = 128  # pixels a side
    batch: int = 10  # chips a step
    learning_rate: float = 0.003
    augmentation: str = "light"
    # True: plain Adam at a constant rate on cross-entropy. False: a rate that rises and falls once, plus soft IoU.
    as_published: bool = False
    pretrained: bool = True  # whether the backbone starts from ImageNet weights
    # The backbone keeps its batch statistics and learns slowly. Statistics from small batches would make a deep one
    # answer rare pixels with huge values, which INT8 cannot hold.
    steady_backbone: bool = False
    seed: int = 0


def standard_recipe(architecture: str) -> Recipe:
    """Landsight's own settings for an architecture."""
    if architecture == "resnet50":
        return Recipe("resnet50", steps=6000, chip=256, batch=8, learning_rate=0.001)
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


def with_architecture(description: Description, name: str) -> Description:
    """Adds an architecture to a model's description, with the stride and the halo that tiling needs."""
    architecture = ARCHITECTURES[name]
    return replace(description, architecture=name, stride=architecture.stride, halo=architecture.halo)
