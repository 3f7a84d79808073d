"""What a graph's convolutions see on sample imagery."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Feeds = Sequence[dict[str, np.ndarray]]
Emphasis = Sequence[np.ndarray]  # (batch, rows, columns) for each feed
_LEAST_CLASS_SHARE = 0.003  # so that a few stray pixels do not count as a whole class


@dataclass(frozen=True)
class Convolution:
    node: onnx.NodeProto
    tensor: onnx.TensorProto
    bias: onnx.TensorProto | None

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
    def pads(self) -> list[int]:
        return list(self._attribute("pads", [0] * 4))

    @property
    def dilations(self) -> list[int]:
        return list(self._attribute("dilations", [1, 1]))

    @property
    def taps(self) -> np.ndarray:
        """The weights, with a row for each input channel."""
        return by_channel(self.weights)

    def _attribute(self, name: str, default: object) -> np.ndarray:
        found = (helper.get_attribute_value(entry) for entry in self.node.attribute if entry.name == name)
        return np.asarray(next(found, default))

    def replace_weights(self, weights: np.ndarray) -> None:
        _replace(self.tensor, weights)

    def read_through(self, mixing: np.ndarray) -> None:
        """Takes other input channels, from which `mixing` (old, new) would give the old ones."""
        self.replace_weights(np.moveaxis(np.tensordot(self.weights, mixing.astype(np.float32), (1, 0)), 3, 1))

    def keep_filters(self, kept: np.ndarray) -> None:
        self._change_filters(lambda rows: rows[kept])

    def scale_filters(self, scales: np.ndarray) -> None:
        self._change_filters(lambda rows: (rows.T * scales).T)

    def _change_filters(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        for tensor in filter(None, (self.tensor, self.bias)):
            _replace(tensor, change(numpy_helper.to_array(tensor)))


def _replace(tensor: onnx.TensorProto, contents: np.ndarray) -> None:
    tensor.CopyFrom(numpy_helper.from_array(contents.astype(np.float32), tensor.name))


def by_channel(array: np.ndarray) -> np.ndarray:
    """A row for each place along the second axis."""
    return array.swapaxes(0, 1).reshape(array.shape[1], -1)


def emphasis_of(labels: Sequence[np.ndarray]) -> list[np.ndarray]:
    """How much each pixel counts, 1 on average: half by area, and half evenly by class, as the check goes by class."""
    sizes = np.sum([np.bincount(batch.ravel(), minlength=256) for batch in labels], 0)
    rarity = 1 / (sizes / sizes.sum()).clip(_LEAST_CLASS_SHARE)
    weights = 0.5 + 0.5 * rarity / np.average(rarity, weights=sizes)
    return [weights[batch] for batch in labels]


def emphasised(tensor: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    """(channels, places) of an NCHW tensor, with each place about as often as it counts."""
    shape = (len(tensor), *tensor.shape[2:])
    centres = [((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(shape, emphasis.shape, strict=True)]
    turns = np.diff(np.ceil(emphasis[np.ix_(*centres)].cumsum()), prepend=0).astype(int)
    return by_channel(tensor).repeat(turns, 1)


def convolutions(graph: onnx.GraphProto, but: Sequence[str]) -> list[Convolution]:
    """The two-dimensional float32 ones with weights and biases of their own, except for the nodes named."""
    counts = uses(graph)
    own = {t.name: t for t in graph.initializer if counts[t.name] == 1 and t.data_type == onnx.TensorProto.FLOAT}
    return [
        Convolution(node, own[node.input[1]], own.get("".join(node.input[2:])))
        for node in graph.node
        if node.op_type == "Conv" and node.name not in but and all(name in own for name in node.input[1:] if name)
        if len(own[node.input[1]].dims) == 4
    ]


def insert_before(
    graph: onnx.GraphProto, readers: Sequence[Convolution], weights: np.ndarray, **attributes: Any
) -> None:
    """Puts a convolution between layers and their input. It has no bias, so their padding still stands for zeros."""
    source, name = readers[0].node.input[0], f"before_{readers[0].node.name}_{len(graph.node)}"
    for layer in readers:
        layer.node.input[0] = name
    graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), f"{name}_weights"))
    place = next(index for index, node in enumerate(graph.node) if name in node.input)
    graph.node.insert(place, helper.make_node("Conv", [source, f"{name}_weights"], [name], name, **attributes))
    # The shapes on record for the readers' weights no longer hold.
    del graph.value_info[:]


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


def work_shares(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds) -> dict[str, float]:
    """Each layer's share of the multiplications, by its node's name."""
    [seen] = values(model, [layer.node.output[0] for layer in layers], feeds[:1])
    work = {layer.node.name: seen[layer.node.output[0]].size * math.prod(layer.tensor.dims[1:]) for layer in layers}
    return {name: count / sum(work.values()) for name, count in work.items()}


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
    counts = uses(graph)
    maker_of = makers(graph)
    sums = [maker_of.get(name) for name in _rectified(graph)]
    return {
        name: other
        for node in sums
        if node is not None and node.op_type == "Add" and all(name in maker_of for name in node.input)
        for name, other in permutations(node.input)
        if maker_of[name].op_type == "Conv" and counts[name] == 1
    }


def makers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {name: node for node in graph.node for name in node.output}


def uses(graph: onnx.GraphProto) -> Counter[str]:
    return Counter(name for node in graph.node for name in node.input)


def _rectified(graph: onnx.GraphProto) -> dict[str, str]:
    """Tensors that only a ReLU reads, each with that ReLU's output."""
    counts = uses(graph)
    return {
        node.input[0]: node.output[0] for node in graph.node if node.op_type == "Relu" and counts[node.input[0]] == 1
    }
