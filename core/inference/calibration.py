"""What a graph's convolutions see on sample imagery."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
    uses = Counter(name for node in graph.node for name in node.input)
    own = {t.name: t for t in graph.initializer if uses[t.name] == 1 and t.data_type == onnx.TensorProto.FLOAT}
    return [
        Convolution(node, own[node.input[1]])
        for node in graph.node
        if node.op_type == "Conv" and node.name not in but and all(name in own for name in node.input[1:] if name)
        if len(own[node.input[1]].dims) == 4
    ]


def values(model: onnx.ModelProto, names: Sequence[str], feeds: Feeds) -> Iterator[dict[str, np.ndarray]]:
    """The named float32 tensors inside the graph, for each feed."""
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
