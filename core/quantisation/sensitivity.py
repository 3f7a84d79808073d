"""Finds the layers that should stay in float32, by measuring what rounding each tensor does to the output.

In a MobileNet or an EfficientNet, a few tensors cause most of the error.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .calibration import Feeds, quiet_session, work_shares
from .graphs import convolutions, producers
from .node_list import NodeList

# Each choice leaves so many tensors unrounded that at most this share of the error remains.
_REMAINING_ERRORS = (1 / 2, 1 / 4, 1 / 16, 1 / 64, 1 / 256)
_MOST_FLOAT_WORK = 0.5  # beyond this share, a variant would hardly be faster than float32
_SWITCHING_COST = 0.01  # of going from INT8 to float32 and back, as a share of the network's work
_SWITCHES = "trial_switches"


@dataclass(frozen=True)
class Levels:
    """The 256 values that a tensor can take in INT8."""

    step: float
    zero: int  # the level that stands for 0


def sensitive_nodes(model: onnx.ModelProto, levels: dict[str, Levels], feeds: Feeds) -> Iterator[list[str]]:
    """Ever longer lists of the nodes to leave in float32. `levels` are those of the model wholly in INT8."""
    errors = _rounding_errors(model, levels, feeds)
    shares = work_shares(model, convolutions(model.graph, ()), feeds)
    nodes_at = {name: _nodes_at(model.graph, name) for name in errors}

    def work_of(nodes: set[str]) -> float:
        return sum(shares.get(node, 0) for node in nodes)

    # The best buys come first: much error removed, for little work in float32.
    waiting = sorted(errors, key=lambda name: -errors[name] / (work_of(nodes_at[name]) + _SWITCHING_COST))
    total = sum(errors.values())
    chosen: set[str] = set()
    for remaining in _REMAINING_ERRORS:
        count = len(chosen)
        while sum(errors[name] for name in waiting) > remaining * total:
            chosen |= nodes_at[waiting.pop(0)]
        if work_of(chosen) > _MOST_FLOAT_WORK:
            return
        if len(chosen) > count:
            yield sorted(chosen)


def levels_of(quantised: onnx.ModelProto) -> dict[str, Levels]:
    """The levels of each tensor that a graph rounds."""
    constants = {tensor.name: tensor for tensor in quantised.graph.initializer}
    return {
        node.input[0]: Levels(*(numpy_helper.to_array(constants[name]).item() for name in node.input[1:]))
        for node in quantised.graph.node
        if node.op_type == "QuantizeLinear"
    }


def _rounding_errors(model: onnx.ModelProto, levels: dict[str, Levels], feeds: Feeds) -> dict[str, float]:
    """The squared change of the model's output, when each of the tensors alone is rounded."""
    names = [name for name in producers(model.graph) if name in levels]
    session = quiet_session(_with_switches(model, {name: levels[name] for name in names}).SerializeToString())

    def output_with(switches: np.ndarray) -> np.ndarray:
        outputs = [session.run(None, feed | {_SWITCHES: switches})[0].ravel() for feed in feeds]
        return np.concatenate(outputs).astype(float)

    exact = output_with(np.zeros(len(names), bool))
    one_each = np.eye(len(names), dtype=bool)
    return {name: float(((output_with(row) - exact) ** 2).sum()) for name, row in zip(names, one_each, strict=True)}


def _with_switches(model: onnx.ModelProto, levels: dict[str, Levels]) -> onnx.ModelProto:
    """A copy with one more input, which says for each of the tensors whether to round it."""
    model = copy.deepcopy(model)
    graph = model.graph
    builder = NodeList(graph, "trial")
    switch_of = {name: np.array(index) for index, name in enumerate(levels)}
    for node in copy.deepcopy(graph.node):
        builder.nodes.append(node)
        for position, name in enumerate(node.output):
            if name in levels:
                exact = node.output[position] = f"exact_{name}"
                switch = builder.add("Gather", _SWITCHES, switch_of[name])
                builder.add("Where", switch, _add_rounding(builder, exact, levels[name]), exact, output=name)
    builder.finish(copy.copy(graph.input[0]), copy.copy(graph.output[0]))
    graph.input.append(helper.make_tensor_value_info(_SWITCHES, onnx.TensorProto.BOOL, [len(levels)]))
    return model


def _add_rounding(builder: NodeList, name: str, levels: Levels) -> str:
    step, zero = np.array(levels.step, np.float32), np.array(levels.zero, np.uint8)
    return builder.add("DequantizeLinear", builder.add("QuantizeLinear", name, step, zero), step, zero)


def _nodes_at(graph: onnx.GraphProto, name: str) -> set[str]:
    """The nodes that write and read a tensor. It is rounded unless all of them are float32."""
    producer_of = producers(graph)
    writer = producer_of[name]
    nodes = {writer.name} | {node.name for node in graph.node if name in node.input}
    # In INT8, a ReLU is part of the node before it.
    if writer.op_type in ("Relu", "Clip") and writer.input[0] in producer_of:
        nodes.add(producer_of[writer.input[0]].name)
    for node in graph.node:
        if node.op_type in ("Relu", "Clip") and producer_of.get(node.input[0], node).name in nodes:
            nodes.add(node.name)
    return nodes
