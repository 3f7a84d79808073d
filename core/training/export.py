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


def export(network: DeepLab, description: Description, path: Path) -> None:
    network = network.to("cpu", memory_format=torch.contiguous_format).eval()
    graph, free = io.BytesIO(), {0: "batch", 2: "height", 3: "width"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter: the newer one needs onnxscript, and takes far longer.
        torch.onnx.export(
            nn.Sequential(network, nn.Softmax(1)).eval(),
            (torch.zeros(1, len(description.bands), 64, 64),),
            graph,
            input_names=["pixels"],
            output_names=["probabilities"],
            dynamic_axes={"pixels": free, "probabilities": free},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(graph.getvalue())
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(description.classes)
    onnx.helper.set_model_props(model, description.to_metadata())
    onnx.save(model, path)
    _save_weights(network.state_dict(), path)


def shrink_weights(path: Path) -> None:
    """Stores the large kernels beside a model as 8-bit floats. The first steps of fine-tuning move them further."""
    weights = load_file(path.with_suffix(".safetensors"))
    _save_weights(
        {name: w.to(torch.float8_e4m3fn) if w.numel() > 15_000 else w.clone() for name, w in weights.items()}, path
    )


def _save_weights(weights: dict[str, torch.Tensor], path: Path) -> None:
    save_file(weights, path.with_suffix(".safetensors"), {"source": file_hash(path)})
    # safetensors leaves its files readable by their owner alone.
    path.with_suffix(".safetensors").chmod(path.stat().st_mode)


def load_weights(network: DeepLab, description: Description, start: Path, earlier: Description) -> None:
    """A class keeps its output weights if it has the same value and name as before; others start afresh."""
    path = start.with_suffix(".safetensors")
    with safe_open(path, "pt") as file:
        if (file.metadata() or {}).get("source") != file_hash(start):
            raise LandsightError(f"{path.name} belongs to another model than {start.name}. Keep each with its own.")
    weights, state = load_file(path), network.state_dict()
    before = {(entry.value, entry.name): row for row, entry in enumerate(earlier.classes.values())}
    for name, tensor in weights.items():
        if "classifier." in name:
            for row, entry in enumerate(description.classes.values()):
                if (entry.value, entry.name) in before:
                    state[name][row] = tensor[before[entry.value, entry.name]]
        # Imagery on another scale needs its own normalisation.
        elif name not in ("mean", "deviation") or description.stretch == earlier.stretch:
            state[name].copy_(tensor)
