"""Turns a float32 graph into an INT8 one, calibrated on sample imagery.

The steps, each in its own module: `equalising` evens out the channels' ranges, `narrowing` removes work that changes
little, `pixel_scaling` and `stem` simplify the first layer, `rounding` puts the weights on INT8 levels, and
`sensitivity` finds the layers that should stay in float32. ONNX Runtime's quantiser then writes the graph.
"""

from __future__ import annotations

import copy
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from .calibration import Emphasis, Feeds, channel_ranges
from .equalising import equalise
from .graphs import convolutions, name_nodes, producers, residual_branches
from .narrowing import narrow
from .pixel_scaling import fold_scaling
from .rounding import round_weights
from .sensitivity import levels_of, sensitive_nodes
from .stem import fold_stems

_WITH_WEIGHTS = ["Conv", "ConvTranspose", "MatMul", "Gemm"]
_ACTIVATIONS = ["Relu", "Clip", "Sigmoid", "Mul"]  # the last two make EfficientNet's SiLU
_POOLS = ["MaxPool", "AveragePool", "GlobalAveragePool"]
_QUANTISED = [*_WITH_WEIGHTS, *_ACTIVATIONS, *_POOLS, "Add", "Concat", "Resize", "Slice"]
_NARROWING_LOSSES = (0.04, 0.015)  # the shares of variance that are given up, in turn
_SENSITIVITY_FEEDS = 2  # each is run once for every tensor


def int8_candidates(model: onnx.ModelProto, feeds: Feeds, emphasis: Emphasis) -> Iterator[onnx.ModelProto]:
    """INT8 versions of a `simplified` graph, from the fastest to the most faithful.

    The caller takes the first that is accurate enough; the next is made only when asked for.
    """
    model = copy.deepcopy(model)
    name_nodes(model.graph)
    kept_in_float = _input_layers(model.graph) + _output_layers(model.graph)
    equalise(model, convolutions(model.graph, kept_in_float), feeds)
    for loss in _NARROWING_LOSSES:
        narrower = copy.deepcopy(model)
        if not narrow(narrower, convolutions(narrower.graph, kept_in_float), feeds, emphasis, loss):
            break
        yield _quantised(narrower, kept_in_float, feeds)
    whole = _quantised(model, kept_in_float, feeds)
    levels = levels_of(whole)
    yield whole
    smallest = sorted(feeds, key=lambda feed: sum(batch.size for batch in feed.values()))
    for sensitive in sensitive_nodes(model, levels, smallest[:_SENSITIVITY_FEEDS]):
        yield _quantised(model, kept_in_float + sensitive, feeds)


@contextmanager
def _without_advice() -> Iterator[None]:
    """Silences the quantiser, which gives its advice through the root logger, and then leaves that as it was."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    root.setLevel(logging.ERROR)
    try:
        yield
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers  # Logging through the root logger gives it a handler.


def simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with batch normalisation folded into the convolutions."""
    with tempfile.TemporaryDirectory() as folder, _without_advice():
        plain = Path(folder, "plain.onnx")
        folded = Path(folder, "folded.onnx")
        onnx.save(model, plain)
        quantization.quant_pre_process(plain, folded, skip_symbolic_shape=True)
        return onnx.load(folded)


class _Reader(quantization.CalibrationDataReader):
    """Hands the feeds to ONNX Runtime's quantiser, one at a time."""

    def __init__(self, feeds: Feeds) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _quantised(model: onnx.ModelProto, kept_in_float: list[str], feeds: Feeds) -> onnx.ModelProto:
    """A copy with all nodes in INT8 but those named."""
    model = copy.deepcopy(model)
    zero_of = fold_scaling(model.graph, convolutions(model.graph, kept_in_float))
    fold_stems(model.graph, convolutions(model.graph, kept_in_float))
    layers = convolutions(model.graph, kept_in_float)
    round_weights(model, layers, feeds)
    # A residual branch often goes far below what its shortcut can lift over zero, which would waste levels.
    branches = residual_branches(model.graph).keys() & {layer.output for layer in layers}
    ranges = channel_ranges(model, sorted(branches), feeds)
    for name, level in zero_of.items():
        # The pixels keep their own 256 levels, also after a folded stem has gathered them, which takes no bias.
        gathered = [layer.output for layer in layers if layer.input == name and layer.bias is None]
        ranges |= dict.fromkeys([name, *gathered], np.array([-level, 255 - level], np.float32))
    overrides: dict[str, list[dict[str, object]]] = {
        name: [{"rmin": np.array(ends.min()), "rmax": np.array(ends.max())}] for name, ends in ranges.items()
    }
    overrides |= {layer.tensor.name: [{"axis": 0, "reduce_range": False}] for layer in layers if layer.is_depthwise}
    with tempfile.TemporaryDirectory() as folder, _without_advice():
        quantization.quantize_static(
            model,
            Path(folder, "int8.onnx"),
            _Reader(feeds),
            op_types_to_quantize=_QUANTISED,
            nodes_to_exclude=kept_in_float,
            per_channel=True,
            reduce_range=True,  # seven-bit weights, as `rounding` has made them
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"TensorQuantOverrides": overrides},
        )
        return onnx.load(Path(folder, "int8.onnx"))


def _output_layers(graph: onnx.GraphProto) -> list[str]:
    """Names the last convolutions and all nodes after them. They cost little, and rounded scores would tie."""
    producer_of = producers(graph)
    found: list[str] = []
    waiting = [graph.output[0].name]
    while waiting:
        node = producer_of.get(waiting.pop())
        # A Shape node reads only the size of a tensor, which may lie far back in the graph.
        if node is None or node.name in found or node.op_type == "Shape":
            continue
        found.append(node.name)
        if node.op_type not in _WITH_WEIGHTS:
            waiting += node.input
    return found


def _input_layers(graph: onnx.GraphProto) -> list[str]:
    """Names the nodes before the first ones with weights. They scale the pixels, and rounding would gain nothing."""
    early = {graph.input[0].name, *(tensor.name for tensor in graph.initializer)}
    found = []
    for node in graph.node:
        if node.op_type not in _WITH_WEIGHTS and early.issuperset(node.input):
            early.update(node.output)
            found.append(node.name)
    return found
