"""Moves the scaling of 8-bit pixels into the first convolution, which then reads the pixels as they are.

That saves several passes over the tile in float32, and the pixels are not rounded a second time.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .graphs import Convolution, use_counts

# What each operator with a constant does to the gain and the offset of (gain * pixel + offset).
_STEPS = {
    "Add": lambda gain, offset, constant: (gain, offset + constant),
    "Sub": lambda gain, offset, constant: (gain, offset - constant),
    "Mul": lambda gain, offset, constant: (gain * constant, offset * constant),
    "Div": lambda gain, offset, constant: (gain / constant, offset / constant),
}


def fold_scaling(graph: onnx.GraphProto, layers: Sequence[Convolution]) -> dict[str, int]:
    """Folds in place, if only such scaling lies between the graph's NHWC bytes and some of the layers.

    Returns the tensor that those layers now read, with the pixel value that is 0 in it; or nothing. Padding stands for
    that value in every band, where it stood for each band's mean.
    """
    pixels = graph.input[0]
    if pixels.type.tensor_type.elem_type != TensorProto.UINT8:
        return {}
    found = _scaling_of(graph, pixels.name)
    if found is None:
        return {}
    nodes, gain, offset = found
    scaled = nodes[-1].output[0]
    readers = [layer for layer in layers if layer.input == scaled and layer.groups == 1 and layer.bias is not None]
    if not readers or len(readers) != len(_readers_of(graph, scaled)) or not gain.all():
        return {}

    zero = int(np.clip(np.mean(-offset / gain).round(), 0, 255))
    for layer in readers:
        layer.shift_filters((layer.weights * (gain * zero + offset)).sum((1, 2, 3)))
        layer.replace_weights(layer.weights * gain)
    _replace_by_shift(graph, nodes, zero)
    return {scaled: zero}


def _readers_of(graph: onnx.GraphProto, name: str) -> list[onnx.NodeProto]:
    """The nodes that read a tensor's values, and not only its size."""
    return [node for node in graph.node if name in node.input and node.op_type != "Shape"]


def _scaling_of(graph: onnx.GraphProto, pixels: str) -> tuple[list[onnx.NodeProto], np.ndarray, np.ndarray] | None:
    """Follows NHWC pixels on. Returns the nodes that make them NCHW and scale them, with the gain and the offset."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    nodes = _readers_of(graph, pixels)
    if [node.op_type for node in nodes] != ["Transpose"]:
        return None
    gain, offset = np.ones((1, 1, 1, 1)), np.zeros((1, 1, 1, 1))
    while len(readers := _readers_of(graph, nodes[-1].output[0])) == 1:
        [node] = readers
        if node.op_type in _STEPS and node.input[1] in constants:
            gain, offset = _STEPS[node.op_type](gain, offset, numpy_helper.to_array(constants[node.input[1]]))
        elif not _keeps_values(node, nodes):
            break
        nodes.append(node)
    is_by_band = np.broadcast(gain, offset).shape[2:] == (1, 1)
    return (nodes, gain, offset) if is_by_band and len(nodes) > 1 else None


def _keeps_values(node: onnx.NodeProto, before: Sequence[onnx.NodeProto]) -> bool:
    """Whether a node is a cast to float32, or the reshape to the same shape that follows a variant's transpose."""
    if node.op_type == "Cast":
        return any(entry.name == "to" and entry.i == TensorProto.FLOAT for entry in node.attribute)
    return node.op_type == "Reshape" and len(before) == 1


def _replace_by_shift(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto], zero: int) -> None:
    """Replaces the nodes after the transpose by one that subtracts `zero`, in the form that INT8 layers can read."""
    transpose, *between, last = nodes
    gone = {node.output[0] for node in between}
    for node in graph.node:
        if node.op_type == "Shape" and node.input[0] in gone:
            node.input[0] = transpose.output[0]
    constants = [numpy_helper.from_array(np.array(1, np.float32), "pixel_step")]
    constants.append(numpy_helper.from_array(np.array(zero, np.uint8), "pixel_zero"))
    graph.initializer.extend(constants)
    inputs = [transpose.output[0], *(tensor.name for tensor in constants)]
    last.CopyFrom(helper.make_node("DequantizeLinear", inputs, list(last.output), last.name))
    for node in between:
        graph.node.remove(node)
    used = use_counts(graph)
    for tensor in [tensor for tensor in graph.initializer if not used[tensor.name]]:
        graph.initializer.remove(tensor)
