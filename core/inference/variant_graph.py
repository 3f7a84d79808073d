"""Gives a graph the input and output of a fast variant.

A variant takes NHWC tiles as they are read and returns Byte labels: scaling and argmax are inside the graph.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, version_converter
from onnxruntime.transformers.onnx_model import OnnxModel

from ..quantisation.half_precision import to_float32
from ..quantisation.node_list import NodeList
from .coarse_scores import add_labels_from_coarse, find_coarse_scores
from .enlarging import has_aligned_corners
from .signature import InputScaling, InputSpec, OutputSpec, cut_off

MIN_OPSET = 13  # per-channel quantisation needs it
_MIN_IR_VERSION = 7  # the file format that came with that opset
PIXELS = "landsight_pixels"
_LABELS = "landsight_labels"


def load_for_labels(path: Path, input_spec: InputSpec, output_spec: OutputSpec) -> tuple[onnx.ModelProto, str]:
    """Loads a graph in float32, cut down to what the labels need. Also returns the name of its one output."""
    model = to_float32(onnx.load(path))
    opset = max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    if opset < MIN_OPSET:
        model = version_converter.convert_version(model, MIN_OPSET)
        model.ir_version = max(model.ir_version, _MIN_IR_VERSION)
    graph = model.graph
    output = copy.deepcopy(next(output for output in graph.output if output.name == output_spec.name))
    if output_spec.shrink == 1:  # Interpolated logits are not quite interpolated probabilities.
        output.name = _before_final_softmax(graph, output_spec)
    del graph.output[:]
    graph.output.append(output)
    # Old exporters list the weights as inputs too, which stops them from being treated as constants.
    kept = [copy.deepcopy(node) for node in graph.input if node.name == input_spec.name]
    del graph.input[:]
    graph.input.extend(kept)
    OnnxModel(model).prune_graph()
    return model, output.name


def _before_final_softmax(graph: onnx.GraphProto, output_spec: OutputSpec) -> str:
    """The name of the scores, skipping a last softmax over the channels, which cannot change the winner."""
    last = next((node for node in graph.node if output_spec.name in node.output), None)
    if last is not None and last.op_type == "Softmax" and output_spec.channels > 1:
        axis = next((attribute.i for attribute in last.attribute if attribute.name == "axis"), -1)
        if axis % 4 == output_spec.channel_axis:
            return str(last.input[0])
    return output_spec.name


def take_pixels(model: onnx.ModelProto, input_spec: InputSpec, scaling: InputScaling) -> None:
    """Puts the scaling before a graph from `load_for_labels`, so that it takes NHWC pixels named `PIXELS`."""
    graph = model.graph
    builder = NodeList(graph, "landsight_input")
    _add_scaling(builder, input_spec, scaling)
    builder.nodes.extend(copy.deepcopy(graph.node))
    shape = [None, None, None, input_spec.channels]
    builder.finish(
        helper.make_tensor_value_info(PIXELS, _tensor_type(scaling.dtype), shape), copy.copy(graph.output[0])
    )


def give_labels(
    model: onnx.ModelProto, input_spec: InputSpec, output_spec: OutputSpec, threshold: float, coarse: bool = False
) -> None:
    """Puts the choice of a label after a graph that takes pixels.

    `coarse` says that `train` made the network and that a CPU will run it, so it pays to skip enlarging its scores.
    """
    graph = model.graph
    builder = NodeList(graph, "landsight_output")
    builder.nodes.extend(copy.deepcopy(graph.node))
    scores = graph.output[0].name
    size = builder.add("Gather", builder.add("Shape", PIXELS), np.array([1, 2], np.int64))
    if coarse and output_spec.channels > 1 and (coarse_scores := find_coarse_scores(graph)):
        labels = add_labels_from_coarse(builder, coarse_scores, output_spec.channels, size)
        builder.add("Identity", labels, output=_LABELS)
    else:
        if output_spec.shrink > 1 and output_spec.meaning != "labels":
            scores = add_score_planes(builder, scores, size, input_spec, output_spec)
            output_spec = replace(output_spec, channel_axis=1)
        _add_labelling(builder, scores, output_spec, threshold)
    builder.finish(copy.copy(graph.input[0]), helper.make_tensor_value_info(_LABELS, TensorProto.UINT8, [None] * 3))
    OnnxModel(model).prune_graph()


def _add_scaling(builder: NodeList, input_spec: InputSpec, scaling: InputScaling) -> None:
    """Adds the nodes that turn NHWC pixels into the model's own input."""
    if input_spec.channels_last:
        value = PIXELS
        per_channel = [-1]
    else:
        value = builder.add("Transpose", PIXELS, perm=[0, 3, 1, 2])
        per_channel = [-1, 1, 1]
    # A reshape to the same shape: without it ONNX Runtime moves the transpose past the scaling, which is
    # ten times as slow with the channels last.
    value = builder.add("Reshape", value, np.array([0, 0, 0, -1], np.int64))
    value = builder.add("Cast", value, to=TensorProto.FLOAT)
    value = builder.add("Mul", value, np.array(scaling.gain, np.float32).reshape(per_channel))
    if any(scaling.bias):
        value = builder.add("Add", value, np.array(scaling.bias, np.float32).reshape(per_channel))
    add_model_input(builder, value, input_spec)


def add_model_input(builder: NodeList, value: str, input_spec: InputSpec) -> None:
    """Makes a float32 tensor the input of a graph from `load_for_labels`."""
    kind = TensorProto.UINT8 if input_spec.dtype == "uint8" else TensorProto.FLOAT
    builder.add("Cast", value, output=input_spec.name, to=kind)


def add_score_planes(
    builder: NodeList, scores: str, size: str | np.ndarray, input_spec: InputSpec, output_spec: OutputSpec
) -> str:
    """Adds the nodes that make scores float32 NCHW, and that enlarge coarse ones to `size` (rows, columns)."""
    value = builder.add("Cast", scores, to=TensorProto.FLOAT)
    if output_spec.channel_axis is None:
        value = builder.add("Unsqueeze", value, np.array([1], np.int64))
    elif output_spec.channel_axis != 1:
        value = builder.add("Transpose", value, perm=[0, 3, 1, 2])
    if output_spec.shrink == 1:
        return value
    sizes = builder.add("Concat", np.array([input_spec.batch, output_spec.channels], np.int64), size, axis=0)
    placing = "align_corners" if has_aligned_corners(input_spec, output_spec) else "half_pixel"
    return builder.add("Resize", value, "", "", sizes, mode="linear", coordinate_transformation_mode=placing)


def add_background(builder: NodeList, scores: str, axis: int, threshold: float) -> str:
    """Adds a last channel to independent probabilities, which wins where none of them reaches the threshold."""
    pads = np.zeros((2, 4), np.int64)  # before and after each axis
    pads[1, axis] = 1
    return builder.add("Pad", scores, pads.ravel(), np.array(threshold, np.float32))


def _add_labelling(builder: NodeList, scores: str, output_spec: OutputSpec, threshold: float) -> None:
    """Adds the nodes that do what `signature.decide` does."""
    value = scores
    if output_spec.channel_axis and output_spec.channels > 1:
        if output_spec.meaning == "independent":
            value = add_background(builder, value, output_spec.channel_axis, threshold)
        value = builder.add("ArgMax", value, axis=output_spec.channel_axis, keepdims=0)
    else:
        if output_spec.channel_axis:
            value = builder.add("Squeeze", value, np.array([output_spec.channel_axis], np.int64))
        if output_spec.meaning != "labels":
            value = builder.add("Cast", value, to=TensorProto.FLOAT)
            value = builder.add("GreaterOrEqual", value, np.array(cut_off(output_spec.meaning, threshold), np.float32))
    builder.add("Cast", value, output=_LABELS, to=TensorProto.UINT8)


def _tensor_type(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
