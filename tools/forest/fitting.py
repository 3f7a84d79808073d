"""Trains the forest network on labels of differing trust, with the plugin's own network and optimiser."""

from __future__ import annotations

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from landsight.core.training.loop import precision_on
from landsight.core.training.networks import DeepLab
from landsight.core.training.optimiser import optimiser_for, set_learning_rate
from landsight.core.training.recipe import Recipe

from .chips import Sampler
from .scenes import BROADLEAF, CONIFER, OTHER, TREE, UNKNOWN

_AVERAGED_STEPS = 400


def forest_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy in two parts, tree against no tree and then leaf type, plus one minus the soft mean IoU."""
    log_broadleaf, log_conifer, log_other = logits.contiguous().log_softmax(1).unbind(1)
    log_tree = torch.logaddexp(log_broadleaf, log_conifer)
    is_known = labels != UNKNOWN
    is_broadleaf, is_conifer, is_other = labels == BROADLEAF, labels == CONIFER, labels == OTHER
    cover = torch.where(is_other, log_other, log_tree) * weights * is_known
    leaf_type = (log_broadleaf - log_tree) * is_broadleaf + (log_conifer - log_tree) * is_conifer
    loss = -(cover.sum() + leaf_type.sum()) / is_known.sum().clamp(min=1)
    # Only exact labels: whole stands would swamp the overlap of single trees.
    is_exact = is_known & (labels != TREE) & (weights >= 1)
    for log_probability, truth in ((log_broadleaf, is_broadleaf), (log_conifer, is_conifer), (log_other, is_other)):
        predicted, truth = log_probability.exp() * is_exact, truth & is_exact
        if truth.any():
            shared = (predicted * truth).sum()
            loss = loss + (1 - shared / (predicted.sum() + truth.sum() - shared + 1)) / 3
    return loss


def fit(network: DeepLab, sampler: Sampler, recipe: Recipe, on_step: Callable[[int, float, DeepLab], None]) -> DeepLab:
    """Returns a running average of the weights. `on_step` gets the step, its loss and that average."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    precision = torch.bfloat16 if device == "cuda" else precision_on(device)
    network = network.to(device, memory_format=torch.channels_last).train()
    average = copy.deepcopy(network).eval()
    pairs = zip(average.state_dict().values(), network.state_dict().values(), strict=True)
    means, currents = zip(*((mean, current) for mean, current in pairs if mean.is_floating_point()), strict=True)
    optimiser = optimiser_for(network, recipe)
    for step in range(recipe.steps):
        pixels, labels, weights = (tensor.to(device) for tensor in sampler.batch(recipe.batch))
        with torch.autocast(device, precision, enabled=precision != torch.float32):
            logits = network(pixels.contiguous(memory_format=torch.channels_last))
        loss = forest_loss(logits.float(), labels, weights)
        network.zero_grad()
        loss.backward()
        set_learning_rate(optimiser, recipe, step)
        optimiser.step()
        for mean, current in zip(means, currents, strict=True):
            mean.lerp_(current, max(1 / _AVERAGED_STEPS, 9 / (9 + step)))
        on_step(step + 1, loss.item(), average)
    return average
