"""Builds the nodes of an ONNX graph one after another."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class NodeList:
    """Collects the nodes that will replace a graph's own. Constants go straight into the graph."""

    def __init__(self, graph: onnx.GraphProto, prefix: str = "landsight") -> None:
        self._graph = graph
        self._prefix = prefix  # of the names of new tensors
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, output: str = "", **attributes: Any) -> str:
        """Appends a node and returns its output's name. An input is a tensor's name or a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = output or f"{self._prefix}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def finish(self, graph_input: onnx.ValueInfoProto, graph_output: onnx.ValueInfoProto) -> None:
        """Gives the graph these nodes, and this one input and output."""
        graph = self._graph
        del graph.node[:]
        graph.node.extend(self.nodes)
        del graph.input[:]
        graph.input.append(graph_input)
        del graph.output[:]
        graph.output.append(graph_output)

    def _constant(self, array: np.ndarray) -> str:
        name = f"{self._prefix}_constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name
