"""The optimisers that a recipe asks for, and their learning rates."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer

from .networks import DeepLab
from .recipe import Recipe

WEIGHT_DECAY = 0.05
_MOMENTUM = 0.95
_LEAST_CHANNELS = 16


class Muon(Optimizer):
    """Momentum with each layer's update made orthogonal, scaled to suit AdamW's rates.

    PyTorch's own takes no convolutions, and always computes in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, kernels: Iterable[Tensor], precision: torch.dtype) -> None:
        super().__init__(kernels, {"lr": 0.0, "share": 1.6})
        # Small gradients would vanish in float16.
        self._precision = torch.float32 if precision == torch.float16 else precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            update = orthogonalised(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1).to(self._precision))
            kernel.mul_(1 - group["lr"] * WEIGHT_DECAY)
            kernel.sub_(update.reshape(kernel.shape), alpha=0.2 * group["lr"] * max(update.shape) ** 0.5)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With the same singular vectors, and singular values near 1: five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def optimisers_for(network: DeepLab, recipe: Recipe, precision: torch.dtype) -> list[Optimizer]:
    """Each parameter group has a `share` of the learning rate."""
    if recipe.as_published:
        return [AdamW([{"params": network.parameters(), "share": 1.0}], weight_decay=0.0, fused=True)]
    wide = [weights for weights in network.parameters() if weights.ndim == 4 and recipe.muon]
    kernels = {weights: None for weights in wide if min(weights.shape[:2]) >= _LEAST_CHANNELS}
    gentle = set(network.backbone.parameters() if recipe.steady_backbone else ())
    rest = [weights for weights in network.parameters() if weights not in kernels]
    groups = [
        {"params": [weights for weights in rest if weights not in gentle], "share": 1.0},
        {"params": [weights for weights in rest if weights in gentle], "share": 0.1},
    ]
    adam = AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
    return [adam, Muon(list(kernels), precision)] if kernels else [adam]


def learning_rate(recipe: Recipe, step: int) -> float:
    if recipe.as_published:
        return recipe.learning_rate
    warm_up = min((step + 1) / (0.05 * recipe.steps), 1.0)
    return float(recipe.learning_rate * warm_up * (1 + np.cos(np.pi * step / recipe.steps)) / 2)
