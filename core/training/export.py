"""Writes a trained network as ONNX with weights for fine-tuning, and starts a network from such a model."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import onnx
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from ..errors import LandsightError
from ..inference.description import Description
from ..runtime.resume import file_hash
from .networks import DeepLab

OPSET = 17
_FREE_AXES = {0: "batch", 2: "height", 3: "width"}


def export(network: DeepLab, description: Description, path: Path) -> None:
    """Writes an ONNX model that gives class probabilities, with its weights beside it. Moves the network to the CPU."""
    network = network.to("cpu", memory_format=torch.contiguous_format).eval()
    example = torch.zeros(1, len(description.bands), 64, 64)
    graph = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter: the newer one needs onnxscript, and takes far longer.
        torch.onnx.export(
            nn.Sequential(network, nn.Softmax(1)).eval(),
            (example,),
            graph,
            input_names=["pixels"],
            output_names=["probabilities"],
            dynamic_axes={"pixels": _FREE_AXES, "probabilities": _FREE_AXES},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(graph.getvalue())
    class_axis = model.graph.output[0].type.tensor_type.shape.dim[1]
    class_axis.dim_value = len(description.classes)
    onnx.helper.set_model_props(model, description.to_metadata())
    onnx.save(model, path)
    save_weights(network.state_dict(), path)


def save_weights(weights: dict[str, torch.Tensor], model: Path) -> None:
    """Writes weights beside an ONNX model, marked with its hash so that they cannot be taken for another's."""
    path = model.with_suffix(".safetensors")
    save_file(weights, path, metadata={"source": file_hash(model)})
    # safetensors leaves its files readable by their owner alone.
    path.chmod(model.stat().st_mode)


def load_weights(network: DeepLab, description: Description, start: Path, earlier: Description) -> None:
    """Copies the weights of the model `start`, which `earlier` describes, into a network for fine-tuning.

    A class keeps its output weights if it has the same value and name as before. Other classes start afresh.
    """
    path = start.with_suffix(".safetensors")
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    if metadata.get("source") != file_hash(start):
        raise LandsightError(f"{path.name} belongs to another model than {start.name}. Keep each with its own.")
    state = network.state_dict()
    kept_channels = _kept_channels(description, earlier)
    for name, tensor in load_file(path).items():
        if name in ("mean", "deviation") and _value_range(description) != _value_range(earlier):
            continue  # Imagery on another scale needs its own normalisation.
        if "classifier." in name:
            for channel, earlier_channel in kept_channels.items():
                state[name][channel] = tensor[earlier_channel]
        else:
            state[name].copy_(tensor)


def _value_range(description: Description) -> object:
    return description.stretch and (description.stretch.low, description.stretch.high)


def _kept_channels(description: Description, earlier: Description) -> dict[int, int]:
    """For each class that both models have: its output channel now, and its channel in the earlier model."""
    before = {(entry.value, entry.name): channel for channel, entry in enumerate(earlier.classes.values())}
    now = [(entry.value, entry.name) for entry in description.classes.values()]
    return {channel: before[key] for channel, key in enumerate(now) if key in before}
