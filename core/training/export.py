"""Writes a trained network as ONNX with weights for fine-tuning."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import onnx
import torch
from safetensors.torch import save_file
from torch import nn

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
