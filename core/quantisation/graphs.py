"""Finds and edits the convolutions of an ONNX graph. Tensors are known by their names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Convolution:
    """A Conv node with its weights and bias. Its methods change the graph that it was found in."""

    node: onnx.NodeProto
    tensor: onnx.TensorProto  # the weights
    bias: onnx.TensorProto | None

    @property
    def name(self) -> str:
        """The node's name."""
        return str(self.node.name)

    @property
    def input(self) -> str:
        """The name of the tensor that it reads."""
        return str(self.node.input[0])

    @property
    def output(self) -> str:
        """The name of the tensor that it writes."""
        return str(self.node.output[0])

    @property
    def weights(self) -> np.ndarray:
        """The weights, as (filters, input channels of a group, rows, columns)."""
        return numpy_helper.to_array(self.tensor)

    @property
    def weights_by_channel(self) -> np.ndarray:
        """The weights, with a row for each input channel."""
        return by_channel(self.weights)

    @property
    def channels(self) -> int:
        """How many input channels a filter reads."""
        return int(self.tensor.dims[1])

    @property
    def is_depthwise(self) -> bool:
        """Whether each of several channels has one filter of its own."""
        return self.groups > 1 and self.groups == self.tensor.dims[0] and self.channels == 1

    # The node's attributes, with the defaults that ONNX gives them.

    @property
    def groups(self) -> int:
        return int(self._attribute("group", 1))

    @property
    def strides(self) -> list[int]:
        return list(self._attribute("strides", [1, 1]))

    @property
    def pads(self) -> list[int]:
        return list(self._attribute("pads", [0] * 4))

    @property
    def dilations(self) -> list[int]:
        return list(self._attribute("dilations", [1, 1]))

    def _attribute(self, name: str, default: object) -> np.ndarray:
        found = (helper.get_attribute_value(entry) for entry in self.node.attribute if entry.name == name)
        return np.asarray(next(found, default))

    def replace_weights(self, weights: np.ndarray) -> None:
        """Stores other weights, of any shape, as float32."""
        _replace(self.tensor, weights)

    def read_through(self, mixing: np.ndarray) -> None:
        """Makes the layer take other input channels, from which `mixing` (old, new) would give the old ones."""
        new_channels_last = np.tensordot(self.weights, mixing.astype(np.float32), (1, 0))
        self.replace_weights(np.moveaxis(new_channels_last, 3, 1))

    def scale_filters(self, scales: np.ndarray) -> None:
        """Multiplies each output channel by its scale."""
        self.replace_weights(self.weights * scales[:, None, None, None])
        if self.bias is not None:
            _replace(self.bias, numpy_helper.to_array(self.bias) * scales)

    def shift_filters(self, shifts: np.ndarray) -> None:
        """Adds to each output channel its shift. The layer must have a bias."""
        _replace(self.bias, numpy_helper.to_array(self.bias) + shifts)


def _replace(tensor: onnx.TensorProto, contents: np.ndarray) -> None:
    tensor.CopyFrom(numpy_helper.from_array(contents.astype(np.float32), tensor.name))


def by_channel(array: np.ndarray) -> np.ndarray:
    """Flattens an array whose second axis is the channels to one row for each channel."""
    return array.swapaxes(0, 1).reshape(array.shape[1], -1)


def convolutions(graph: onnx.GraphProto, but: Sequence[str]) -> list[Convolution]:
    """The convolutions that can be edited, except for the nodes named in `but`.

    They are two-dimensional and float32, and share their weights and bias with no other node.
    """
    counts = use_counts(graph)
    unshared = {
        tensor.name: tensor
        for tensor in graph.initializer
        if counts[tensor.name] == 1 and tensor.data_type == onnx.TensorProto.FLOAT
    }
    found = []
    for node in graph.node:
        if node.op_type != "Conv" or node.name in but:
            continue
        # An empty name stands for a bias that is left out.
        parameters = [unshared.get(name) for name in node.input[1:] if name]
        weights = parameters[0]
        if weights is None or any(tensor is None for tensor in parameters) or len(weights.dims) != 4:
            continue
        bias = parameters[1] if len(parameters) > 1 else None
        found.append(Convolution(node, weights, bias))
    return found


def insert_before(
    graph: onnx.GraphProto, readers: Sequence[Convolution], weights: np.ndarray, **attributes: Any
) -> None:
    """Puts a convolution between layers and their input. It has no bias, so their padding still stands for zeros."""
    source = readers[0].input
    name = f"before_{readers[0].name}_{len(graph.node)}"
    for layer in readers:
        layer.node.input[0] = name
    graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), f"{name}_weights"))
    first_reader = next(index for index, node in enumerate(graph.node) if name in node.input)
    graph.node.insert(first_reader, helper.make_node("Conv", [source, f"{name}_weights"], [name], name, **attributes))
    # The shapes on record for the readers' weights no longer hold.
    del graph.value_info[:]


def name_nodes(graph: onnx.GraphProto) -> None:
    """Gives each node a name of its own."""
    for index, node in enumerate(graph.node):
        node.name = f"{node.op_type}_{index}"


def producers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """The node that writes each tensor."""
    return {name: node for node in graph.node for name in node.output}


def use_counts(graph: onnx.GraphProto) -> Counter[str]:
    """How often each tensor is an input of a node."""
    return Counter(name for node in graph.node for name in node.input)


def relu_outputs(graph: onnx.GraphProto) -> dict[str, str]:
    """Tensors that only a ReLU reads, each with that ReLU's output."""
    counts = use_counts(graph)
    return {
        node.input[0]: node.output[0] for node in graph.node if node.op_type == "Relu" and counts[node.input[0]] == 1
    }


def residual_branches(graph: onnx.GraphProto) -> dict[str, str]:
    """Convolutions' outputs that are only added to another tensor before a ReLU, each with that other: its shortcut."""
    counts = use_counts(graph)
    producer_of = producers(graph)
    shortcut_of = {}
    for total in relu_outputs(graph):
        node = producer_of.get(total)
        if node is None or node.op_type != "Add" or not all(name in producer_of for name in node.input):
            continue
        for branch, shortcut in permutations(node.input):
            if producer_of[branch].op_type == "Conv" and counts[branch] == 1:
                shortcut_of[branch] = shortcut
    return shortcut_of
