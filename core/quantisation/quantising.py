"""Turns a float32 graph into an INT8 one, calibrated on sample imagery."""

from __future__ import annotations

import copy
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from .calibration import Emphasis, Feeds, channel_ranges, convolutions, makers, rectified_sums
from .equalising import equalise
from .narrowing import narrow
from .pruning import prune
from .rounding import round_weights
from .stem import fold_stems

_QUANTISED = ["Conv", "ConvTranspose", "MatMul", "Gemm", "Add", "Concat", "MaxPool", "AveragePool", "Relu", "Resize"]


def int8_candidates(model: onnx.ModelProto, feeds: Feeds, emphasis: Emphasis) -> Iterator[onnx.ModelProto]:
    """The fastest first. The next is made only when asked for."""
    logging.getLogger().setLevel(logging.ERROR)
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


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With batch normalisation inside the convolutions, and a name for every node."""
    with tempfile.TemporaryDirectory() as folder:
        plain, folded = Path(folder, "plain.onnx"), Path(folder, "folded.onnx")
        onnx.save(model, plain)
        quantization.quant_pre_process(plain, folded, skip_symbolic_shape=True)
        model = onnx.load(folded)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    return model


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: Feeds) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict | None:
        return next(self._feeds, None)


def _quantised(model: onnx.ModelProto, kept_in_float: list[str], feeds: Feeds) -> onnx.ModelProto:
    fold_stems(model.graph, convolutions(model.graph, kept_in_float))
    layers = convolutions(model.graph, kept_in_float)
    round_weights(model, layers, feeds)
    # A residual branch often goes far below what its shortcut can lift over zero, which would waste levels.
    branches = rectified_sums(model.graph).keys() & {layer.node.output[0] for layer in layers}
    ranges = channel_ranges(model, sorted(branches), feeds)
    overrides = {name: [{"rmin": np.array(ends.min()), "rmax": np.array(ends.max())}] for name, ends in ranges.items()}
    with tempfile.TemporaryDirectory() as folder:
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
    """The last convolutions and all after them. They cost little, and rounded scores would tie."""
    maker_of = makers(graph)
    found: dict[str, None] = {}
    waiting = [graph.output[0].name]
    while waiting:
        node = maker_of.get(waiting.pop())
        if node is not None and node.name not in found and node.op_type != "Shape":
            found[node.name] = None
            if node.op_type not in ("Conv", "ConvTranspose", "MatMul", "Gemm"):
                waiting += node.input
    return list(found)
