"""The optimiser that a recipe asks for, and its learning rate."""

from __future__ import annotations

import numpy as np
from torch.optim import AdamW

from .networks import DeepLab
from .recipe import Recipe

WEIGHT_DECAY = 0.05
# The share of the steps over which the learning rate rises to its peak.
_WARM_UP_SHARE = 0.05
_STEADY_BACKBONE_RATE_SHARE = 0.1  # of the recipe's learning rate


def optimiser_for(network: DeepLab, recipe: Recipe) -> AdamW:
    """The optimiser of all the weights. Call `set_learning_rate` before each step."""
    if recipe.as_published:
        # Without weight decay, AdamW is plain Adam.
        return AdamW([{"params": network.parameters(), "share": 1.0}], weight_decay=0.0, fused=True)
    steady = list(network.backbone.parameters()) if recipe.steady_backbone else []
    is_steady = set(steady)
    others = [weights for weights in network.parameters() if weights not in is_steady]
    groups = [{"params": others, "share": 1.0}, {"params": steady, "share": _STEADY_BACKBONE_RATE_SHARE}]
    return AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)


def set_learning_rate(optimiser: AdamW, recipe: Recipe, step: int) -> None:
    """Gives each group of weights its share of the rate at a step."""
    for group in optimiser.param_groups:
        group["lr"] = group["share"] * learning_rate(recipe, step)


def learning_rate(recipe: Recipe, step: int) -> float:
    """The rate at a step, counted from 0. It rises briefly, and then falls to zero along half a cosine wave.

    The published recipe keeps its rate constant.

    >>> [round(learning_rate(Recipe(steps=100, learning_rate=1.0), step), 2) for step in (0, 4, 50, 99)]
    [0.2, 1.0, 0.5, 0.0]
    """
    if recipe.as_published:
        return recipe.learning_rate
    warm_up = min((step + 1) / (_WARM_UP_SHARE * recipe.steps), 1.0)
    decay = (1 + np.cos(np.pi * step / recipe.steps)) / 2
    return float(recipe.learning_rate * warm_up * decay)
