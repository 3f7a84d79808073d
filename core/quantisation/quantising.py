"""Turns a float32 graph into an INT8 one, calibrated on sample imagery.

The steps, each in its own module: `equalising` evens out the channels' ranges, `narrowing` and `pruning` remove work
that changes little, `stem` reshapes the first layer, and `rounding` puts the weights on INT8 levels. ONNX Runtime's
quantiser then writes the graph.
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
from .graphs import convolutions, producers, residual_branches
from .narrowing import narrow
from .pruning import prune
from .rounding import round_weights
from .stem import fold_stems

_WITH_WEIGHTS = ["Conv", "ConvTranspose", "MatMul", "Gemm"]
_QUANTISED = [*_WITH_WEIGHTS, "Add", "Concat", "MaxPool", "AveragePool", "Relu", "Resize"]


def int8_candidates(model: onnx.ModelProto, feeds: Feeds, emphasis: Emphasis) -> Iterator[onnx.ModelProto]:
    """INT8 versions of a graph, from the slimmest and fastest to the whole one.

    The caller takes the first that is accurate enough; the next is quantised only when asked for.
    """
    model = _folded(model)
    kept_in_float = _output_layers(model.graph)
    equalise(model, convolutions(model.graph, kept_in_float), feeds)
    versions = [model]
    for slim in (narrow, prune):
        slimmer = copy.deepcopy(versions[-1])
        if slim(slimmer, convolutions(slimmer.graph, kept_in_float), feeds, emphasis):
            versions.append(slimmer)
    while versions:
        yield _quantised(versions.pop(), kept_in_float, feeds)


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


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with batch normalisation folded into the convolutions, and a name for every node."""
    with tempfile.TemporaryDirectory() as folder, _without_advice():
        plain = Path(folder, "plain.onnx")
        folded = Path(folder, "folded.onnx")
        onnx.save(model, plain)
        quantization.quant_pre_process(plain, folded, skip_symbolic_shape=True)
        model = onnx.load(folded)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    return model


class _Reader(quantization.CalibrationDataReader):
    """Hands the feeds to ONNX Runtime's quantiser, one at a time."""

    def __init__(self, feeds: Feeds) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _quantised(model: onnx.ModelProto, kept_in_float: list[str], feeds: Feeds) -> onnx.ModelProto:
    """Quantises all nodes but those named. It changes `model` on the way."""
    fold_stems(model.graph, convolutions(model.graph, kept_in_float))
    layers = convolutions(model.graph, kept_in_float)
    round_weights(model, layers, feeds)
    # A residual branch often goes far below what its shortcut can lift over zero, which would waste levels.
    branches = residual_branches(model.graph).keys() & {layer.output for layer in layers}
    ranges = channel_ranges(model, sorted(branches), feeds)
    overrides = {name: [{"rmin": np.array(ends.min()), "rmax": np.array(ends.max())}] for name, ends in ranges.items()}
    with tempfile.TemporaryDirectory() as folder, _without_advice():
        quantization.quantize_static(
            model,
            Path(folder, "int8.onnx"),
            _Reader(feeds),
            op_types_to_quantize=_QUANTISED,
            nodes_to_exclude=kept_in_float,
            per_channel=True,
            # Seven-bit weights: on x86 without VNNI, sums of full 8-bit products overflow.
            reduce_range=True,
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
