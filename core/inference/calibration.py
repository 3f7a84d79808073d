"""What a graph's convolutions see on sample imagery."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Feeds = Sequence[dict[str, np.ndarray]]


@dataclass(frozen=True)
class Convolution:
    node: onnx.NodeProto
    tensor: onnx.TensorProto

    @property
    def weights(self) -> np.ndarray:
        return numpy_helper.to_array(self.tensor)

    @property
    def groups(self) -> int:
        return int(self._attribute("group", 1))

    @property
    def strides(self) -> list[int]:
        return list(self._attribute("strides", [1, 1]))

    @property
    def dilations(self) -> list[int]:
        return list(self._attribute("dilations", [1, 1]))

    def _attribute(self, name: str, default: object) -> np.ndarray:
        found = (helper.get_attribute_value(entry) for entry in self.node.attribute if entry.name == name)
        return np.asarray(next(found, default))

    def replace_weights(self, weights: np.ndarray) -> None:
        self.tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float32), self.tensor.name))


def convolutions(graph: onnx.GraphProto, but: Sequence[str]) -> list[Convolution]:
    """The two-dimensional float32 ones with weights and biases of their own, except for the nodes named."""
    uses = _uses(graph)
    own = {t.name: t for t in graph.initializer if uses[t.name] == 1 and t.data_type == onnx.TensorProto.FLOAT}
    return [
        Convolution(node, own[node.input[1]])
        for node in graph.node
        if node.op_type == "Conv" and node.name not in but and all(name in own for name in node.input[1:] if name)
        if len(own[node.input[1]].dims) == 4
    ]


def values(model: onnx.ModelProto, names: Sequence[str], feeds: Feeds) -> Iterator[dict[str, np.ndarray]]:
    """The named float32 tensors inside the graph, for each feed. Without names, nothing is run."""
    if not names:
        return
    names, outputs = list(dict.fromkeys(names)), len(model.graph.output)
    model.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    exposed = model.SerializeToString()
    del model.graph.output[outputs:]
    options = onnxruntime.SessionOptions()
    # Idle threads would spin, and take the cores from the numpy work between the runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(exposed, options, ["CPUExecutionProvider"])
    for feed in feeds:
        yield dict(zip(names, session.run(names, feed), strict=True))


def channel_ranges(model: onnx.ModelProto, names: Sequence[str], feeds: Feeds) -> dict[str, np.ndarray]:
    """The (lowest, highest) values that matter in each channel, leaving out what a ReLU drops."""
    graph = model.graph
    rectified = _rectified(graph)
    partners = {name: other for name, other in rectified_sums(graph).items() if name in names}
    ranges = dict.fromkeys(names, np.zeros((2, 1), np.float32))
    wanted = [*(rectified.get(name, name) for name in names), *partners.values()]
    for seen in values(model, wanted, feeds):
        for name, (low, high) in ranges.items():
            found = seen[rectified.get(name, name)]
            floored = np.maximum(found, -seen[partners[name]]) if name in partners else found
            lowest = floored.min((0, 2, 3)) if floored.shape == found.shape else found.min((0, 2, 3))
            ranges[name] = np.stack([np.minimum(low, lowest), np.maximum(high, found.max((0, 2, 3)))])
    return ranges


def rectified_sums(graph: onnx.GraphProto) -> dict[str, str]:
    """Convolutions' outputs that are only added to another tensor before a ReLU, each with that other."""
    uses = _uses(graph)
    makers = {name: node for node in graph.node for name in node.output}
    sums = [makers.get(name) for name in _rectified(graph)]
    return {
        name: other
        for node in sums
        if node is not None and node.op_type == "Add" and all(name in makers for name in node.input)
        for name, other in permutations(node.input)
        if makers[name].op_type == "Conv" and uses[name] == 1
    }


def _uses(graph: onnx.GraphProto) -> Counter[str]:
    return Counter(name for node in graph.node for name in node.input)


def _rectified(graph: onnx.GraphProto) -> dict[str, str]:
    """Tensors that only a ReLU reads, each with that ReLU's output."""
    uses = _uses(graph)
    return {node.input[0]: node.output[0] for node in graph.node if node.op_type == "Relu" and uses[node.input[0]] == 1}
