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
# The share of the steps over which the learning rate rises to its peak.
_WARM_UP_SHARE = 0.05
# Multiples of the recipe's learning rate.
_MUON_RATE_SHARE = 1.6
_STEADY_BACKBONE_RATE_SHARE = 0.1

_MUON_MOMENTUM = 0.95
# Muon trains the kernels that have at least this many input and output channels. AdamW trains all other weights.
_MUON_MIN_CHANNELS = 16
# The usual root mean square of an AdamW update. Muon's updates are scaled to it, so that one rate suits both.
_ADAMW_UPDATE_SIZE = 0.2
# The coefficients of x, x³ and x⁵ in Muon's iteration (Jordan et al. 2024). They raise small singular values fast,
# at the price of ending only near 1.
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class Muon(Optimizer):
    """Momentum with each layer's update made orthogonal, scaled to suit AdamW's rates.

    PyTorch's own takes no convolutions, and always computes in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, kernels: Iterable[Tensor], precision: torch.dtype) -> None:
        super().__init__(kernels, {"lr": 0.0, "share": _MUON_RATE_SHARE})
        # Small gradients would vanish in float16.
        self._precision = torch.float32 if precision == torch.float16 else precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Updates each kernel, taken as a matrix with one row for each output channel."""
        [group] = self.param_groups
        rate = group["lr"]
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 1 - _MUON_MOMENTUM)
            nesterov = kernel.grad.lerp(momentum, _MUON_MOMENTUM)
            update = orthogonalised(nesterov.flatten(1).to(self._precision))
            kernel.mul_(1 - rate * WEIGHT_DECAY)
            # The root mean square of an orthogonal matrix is one over the root of its longer side.
            step_size = _ADAMW_UPDATE_SIZE * rate * max(update.shape) ** 0.5
            kernel.sub_(update.reshape(kernel.shape), alpha=step_size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors, and singular values near 1, found by Newton-Schulz iteration.

    >>> orthogonalised(torch.tensor([[30.0, 0.0], [0.0, -2.0]])).round().int().tolist()
    [[1, 0], [0, -1]]
    """
    if matrix.shape[0] > matrix.shape[1]:
        # The Gram matrix is smaller this way round.
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        # a.addmm(b, c, beta, alpha) is beta * a + alpha * b @ c, in one operation.
        polynomial = gram.addmm(gram, gram, beta=cubic, alpha=quintic)
        matrix = matrix.addmm(polynomial, matrix, beta=linear)
    return matrix


def optimisers_for(network: DeepLab, recipe: Recipe, precision: torch.dtype) -> list[Optimizer]:
    """The optimisers that together train every weight.

    Each parameter group has a `share`. Before a step, the caller sets its rate to that multiple of `learning_rate`.
    """
    if recipe.as_published:
        # Without weight decay, AdamW is plain Adam.
        return [AdamW([{"params": network.parameters(), "share": 1.0}], weight_decay=0.0, fused=True)]
    steady = set(network.backbone.parameters()) if recipe.steady_backbone else set()
    for_muon, at_full_rate, at_low_rate = [], [], []
    for weights in network.parameters():
        is_wide_kernel = weights.ndim == 4 and min(weights.shape[:2]) >= _MUON_MIN_CHANNELS
        if recipe.muon and is_wide_kernel:
            for_muon.append(weights)
        elif weights in steady:
            at_low_rate.append(weights)
        else:
            at_full_rate.append(weights)
    groups = [{"params": at_full_rate, "share": 1.0}, {"params": at_low_rate, "share": _STEADY_BACKBONE_RATE_SHARE}]
    optimisers = [AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)]
    if for_muon:
        optimisers.append(Muon(for_muon, precision))
    return optimisers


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
