"""Starts a network from an earlier model, whose bands and classes may differ, so that it gives that model's answer."""

from __future__ import annotations

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from ..errors import LandsightError
from ..inference.description import Description
from ..language import tr
from ..runtime.resume import file_hash
from .messages import StartingModel
from .networks import DeepLab

# The convolutions that read the image, each with the running mean of the batch normalisation that follows it.
_FIRST_LAYERS = {"backbone.conv1.weight": "backbone.bn1.running_mean", "detail.0.0.weight": "detail.0.1.running_mean"}
# Two ranges of a band are in the same units if they share this much of all that they span.
_LEAST_OVERLAP = 0.25


def require_own_weights(model: Path) -> None:
    """Refuses weights that were not written together with the model that they lie beside."""
    path = model.with_suffix(".safetensors")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise LandsightError(
            tr(
                "{path} is damaged ({error}). Copy it again, together with {model}.",
                path=path.name,
                error=error,
                model=model.name,
            )
        ) from None
    if metadata.get("source") != file_hash(model):
        raise LandsightError(
            tr(
                "{path} belongs to another model than {model}. Keep each with its own.",
                path=path.name,
                model=model.name,
            )
        )


@torch.no_grad()
def load_weights(
    network: DeepLab, description: Description, start: StartingModel, kept_classes: dict[int, int]
) -> None:
    """Copies a model's weights into a network that `description` describes. New bands start with no weight.

    `kept_classes` gives the earlier output channel of each class that keeps its weights. Other classes start afresh.
    """
    earlier = {name: tensor.float() for name, tensor in load_file(start.path.with_suffix(".safetensors")).items()}
    state = network.state_dict()
    for name, tensor in earlier.items():
        if "classifier." in name:
            state[name][list(kept_classes)] = tensor[list(kept_classes.values())]
        elif name in _FIRST_LAYERS:
            state[name].zero_()
            state[name][:, list(start.kept_bands)] = tensor[:, list(start.kept_bands.values())]
        elif name not in ("mean", "deviation"):
            state[name].copy_(tensor)
    if description.detail and not start.description.detail:
        network.detail_classifier.weight.zero_()
        state["detail_classifier.bias"].zero_()
    _keep_normalisation(network, description, start, earlier)
    _fold_in_empty_channels(state, start, earlier)


def _keep_normalisation(
    network: DeepLab, description: Description, start: StartingModel, earlier: dict[str, Tensor]
) -> None:
    """Normalises each kept band so that a value reaches the first layer as it did before, whatever its new stretch.

    Light in other units keeps the network's own normalisation, which comes from the new imagery.
    """
    measures = description.stretch.measures if description.stretch else ()
    for channel, earlier_channel in start.kept_bands.items():
        low, high = _value_range(description, channel)
        earlier_low, earlier_high = _value_range(start.description, earlier_channel)
        overlap = (min(high, earlier_high) - max(low, earlier_low)) / (max(high, earlier_high) - min(low, earlier_low))
        if overlap >= _LEAST_OVERLAP or channel in measures:
            gain = (earlier_high - earlier_low) / (high - low)
            # The stretch spans 256 levels, and the network takes a level / 255.
            shift = (earlier_low - low) / (high - low) * 256 / 255
            network.mean[0, channel] = earlier["mean"][0, earlier_channel] * gain + shift
            network.deviation[0, channel] = earlier["deviation"][0, earlier_channel] * gain


def _value_range(description: Description, channel: int) -> tuple[float, float]:
    stretch = description.stretch
    return (stretch.low[channel], stretch.high[channel]) if stretch else (0.0, 256.0)


def _empty_channels(start: StartingModel) -> list[int]:
    """The channels that the starting model would find empty, because the kept bands lie within one of its band sets.

    It has never seen any other band missing. Such a band is taken to be average everywhere, which needs no weights.
    """
    names = start.description.bands
    kept = {names[channel] for channel in start.kept_bands.values()}
    fitting = [band_set for band_set in start.description.band_sets if kept <= set(band_set)]
    smallest = min(fitting, key=len, default=names)
    return [channel for channel, name in enumerate(names) if name not in smallest]


def _fold_in_empty_channels(state: dict[str, Tensor], start: StartingModel, earlier: dict[str, Tensor]) -> None:
    """Adds the constant answer to an empty channel to the layers that no longer read it.

    This is exact, except where a kernel reaches over the edge of a tile.
    """
    empty = _empty_channels(start)
    constants = (-earlier["mean"] / earlier["deviation"])[:, empty]
    for kernels, running_mean in _FIRST_LAYERS.items():
        if kernels in earlier:
            state[running_mean] -= (earlier[kernels][:, empty] * constants).sum((1, 2, 3))
