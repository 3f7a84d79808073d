"""Builds the ONNX graphs: the features alone for fitting, and the same features with a head for mapping.

Features come in two tensors. The *fine* ones have a value for each pixel. The *coarse* ones have a value for each cell
of 4 by 4 pixels, and are interpolated. Every feature depends only on the pixels near it, so tiles leave no seams.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .head import Affine, Branch, Head
from .messages import CELL, Layout, Recipe

PIXELS = "pixels"  # the input of every model that Landsight makes
_OPSET, _IR_VERSION = 17, 8
# Bands are taken as logarithms, so that any ratio of two, such as NDVI's, is linear. This keeps noise out of shadows.
_DARK_FLOOR = 0.05
_VARIANCE_FLOOR = 1e-4
# More bands than this are averaged with their neighbours before smoothing and texture, which bounds time and memory.
_MOST_TEXTURE_BANDS = 12
# A polygon holds many colours, but only one surrounding. So features of the surroundings overfit, and are held back.
_NEAR, _FAR = 0.4, 0.3
_NETWORK_LAYER, _NETWORK_SCORES = 0.2, 2.0
_BUMPS_AT_ONCE = 32  # bounds the memory of a tile


@dataclass(frozen=True)
class _Feature:
    tensor: str
    channels: int
    emphasis: float


class Graph:
    """The nodes that compute a recipe's features. Finish it once, with `for_fitting` or `for_mapping`."""

    def __init__(self, recipe: Recipe) -> None:
        self._bands = recipe.bands
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._numbers = count()
        logarithms = self._node("Log", self._node("Add", PIXELS, self._constant(_DARK_FLOOR)))
        grouped, width = self._grouped(logarithms)
        fine = [_Feature(logarithms, recipe.bands, 1.0), _Feature(self._smoothed(grouped), width, 1.0)]
        coarse = self._texture(grouped, width)
        if recipe.network:
            coarse += self._network_layers(recipe)
        self._fine, self._coarse = self._joined(fine), self._joined(coarse)
        self._fine_count = recipe.bands + width
        emphasis = np.concatenate([np.full(feature.channels, feature.emphasis) for feature in fine + coarse])
        self.layout = Layout(emphasis, spectrum=np.arange(recipe.bands, self._fine_count))

    def for_fitting(self) -> onnx.ModelProto:
        """A model that returns the fine and the coarse features."""
        return self._model({self._fine: None, self._coarse: None})

    def for_mapping(self, head: Head) -> onnx.ModelProto:
        """A model that returns the probability of each class."""
        scores = self._projected(head.linear)
        for branch in head.branches:
            scores = self._node("Add", scores, self._branch(branch))
        # Softmax along the channels, spelt out: ONNX Runtime's own transposes the tensor twice, which is far slower.
        highest = self._node("ReduceMax", scores, axes=[1])
        exponentials = self._node("Exp", self._node("Sub", scores, highest))
        total = self._node("ReduceSum", exponentials, self._constant([1], np.int64))
        self._nodes.append(helper.make_node("Div", [exponentials, total], ["probabilities"]))
        return self._model({"probabilities": len(head.linear.bias)})

    def _grouped(self, bands: str) -> tuple[str, int]:
        if self._bands <= _MOST_TEXTURE_BANDS:
            return bands, self._bands
        members = np.eye(_MOST_TEXTURE_BANDS)[np.arange(self._bands) * _MOST_TEXTURE_BANDS // self._bands]
        return self._mixed(bands, members / members.sum(0)), _MOST_TEXTURE_BANDS

    def _texture(self, bands: str, width: int) -> list[_Feature]:
        """The mean and the variance of each band, in a cell and in the 3 by 3 cells round it."""
        mean, square = self._in_cells(bands), self._in_cells(self._node("Mul", bands, bands))
        wide_mean, wide_square = self._smoothed(mean), self._smoothed(square)
        return [
            _Feature(mean, width, 1.0),
            _Feature(self._log_variance(mean, square), width, _NEAR),
            _Feature(wide_mean, width, _FAR),
            _Feature(self._log_variance(wide_mean, wide_square), width, _FAR),
        ]

    def _in_cells(self, tensor: str) -> str:
        pads = [0, 0, CELL - 1, CELL - 1]  # The last cells may be only partly on the image.
        return self._node("AveragePool", tensor, kernel_shape=[CELL, CELL], strides=[CELL, CELL], pads=pads)

    def _smoothed(self, tensor: str) -> str:
        return self._node("AveragePool", tensor, kernel_shape=[3, 3], pads=[1, 1, 1, 1])

    def _log_variance(self, mean: str, square: str) -> str:
        variance = self._node("Relu", self._node("Sub", square, self._node("Mul", mean, mean)))
        return self._node("Log", self._node("Add", variance, self._constant(_VARIANCE_FLOOR)))

    def _network_layers(self, recipe: Recipe) -> list[_Feature]:
        """Copies a DeepLab's INT8 variant up to its classifier.

        The decoder's input and output, and the scores, are the features.
        """
        network = onnx.load(str(recipe.network)).graph
        decoder, classifier = [node for node in network.node if node.op_type == "Conv"][-2:]
        choice = np.eye(self._bands + 1)[1:, list(recipe.network_bands)]
        as_given = choice.shape[0] == choice.shape[1] and np.array_equal(choice, np.eye(self._bands))
        own_bands = PIXELS if as_given else self._mixed(PIXELS, choice)
        own_input = self._node("QuantizeLinear", own_bands, self._constant(1 / 255), self._constant(0, np.uint8))
        # The variant begins by putting its bytes in NCHW order.
        entry = next(node.output[0] for node in network.node if node.op_type == "Transpose")
        needed = {classifier.output[0]}
        nodes = []
        for node in reversed(network.node):
            if entry not in node.output and needed.intersection(node.output):
                needed.update(node.input)
                node.input[:] = [own_input if name == entry else name for name in node.input]
                nodes.append(node)
        self._nodes += reversed(nodes)
        self._constants += [tensor for tensor in network.initializer if tensor.name in needed]
        shapes = {tensor.name: tensor.dims for tensor in network.initializer}
        # In INT8, weights reach their layer through one more node.
        shapes |= {node.output[0]: shapes[node.input[0]] for node in nodes if node.input and node.input[0] in shapes}
        classes, width = shapes[classifier.input[1]][:2]
        return [
            _Feature(decoder.input[0], shapes[decoder.input[1]][1], _NETWORK_LAYER),
            _Feature(classifier.input[0], width, _NETWORK_LAYER),
            _Feature(classifier.output[0], classes, _NETWORK_SCORES),
        ]

    def _projected(self, affine: Affine) -> str:
        """An affine map of all the features. The coarse part is enlarged last, when it has few channels."""
        fine_weights, coarse_weights = np.split(affine.weights, [self._fine_count])
        fine = self._mixed(self._fine, fine_weights, affine.bias)
        if not coarse_weights.any():
            return fine
        scales = self._constant([1, 1, CELL, CELL])
        enlarged = self._node("Resize", self._mixed(self._coarse, coarse_weights), "", scales, mode="linear")
        size = self._node("Shape", PIXELS, start=2)
        cropped = self._node(
            "Slice", enlarged, self._constant([0, 0], np.int64), size, self._constant([2, 3], np.int64)
        )
        return self._node("Add", fine, cropped)

    def _branch(self, branch: Branch) -> str:
        coordinates = self._projected(branch.directions)
        terms = self._node("Concat", coordinates, self._node("Mul", coordinates, coordinates), axis=1)
        parts = [self._mixed(terms, branch.term_scores)] if branch.term_scores.any() else []
        for start in range(0, len(branch.bump_scores), _BUMPS_AT_ONCE):
            some = slice(start, start + _BUMPS_AT_ONCE)
            bumps = self._node("Relu", self._mixed(terms, branch.bumps.weights[:, some], branch.bumps.bias[some]))
            parts.append(self._mixed(bumps, branch.bump_scores[some]))
        return self._node("Sum", *parts)

    def _mixed(self, tensor: str, weights: np.ndarray, bias: np.ndarray | None = None) -> str:
        """Mixes the channels of each pixel by (inputs, outputs) weights."""
        # For so few channels, a matrix product is much faster than a 1 by 1 convolution.
        flat = self._node("Reshape", tensor, self._constant([0, 0, -1], np.int64))
        mixed = self._node("MatMul", self._constant(weights.T), flat)
        if bias is not None:
            mixed = self._node("Add", mixed, self._constant(bias[:, None]))
        shape = self._node("Concat", self._constant([0, 0], np.int64), self._node("Shape", tensor, start=2), axis=0)
        return self._node("Reshape", mixed, shape)

    def _joined(self, features: list[_Feature]) -> str:
        return self._node("Concat", *(feature.tensor for feature in features), axis=1)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"learnt/{operator}_{next(self._numbers)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"learnt/constant_{next(self._numbers)}"
        self._constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def _model(self, channels_of_output: dict[str, int | None]) -> onnx.ModelProto:
        def image(name: str, channels: int | None) -> onnx.ValueInfoProto:
            shape = None if channels is None else ["batch", channels, "height", "width"]
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        outputs = [image(name, channels) for name, channels in channels_of_output.items()]
        graph = helper.make_graph(self._nodes, "learnt", [image(PIXELS, self._bands)], outputs, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


def at_pixels(fine: np.ndarray, coarse: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The (pixels, features) of some pixels, from (channels, rows, columns) tensors, interpolated as ONNX resizes."""
    interpolated = np.zeros((len(coarse), len(rows)), np.float32)
    for cell_rows, row_weights in _neighbours(rows, coarse.shape[1]):
        for cell_columns, column_weights in _neighbours(columns, coarse.shape[2]):
            interpolated += coarse[:, cell_rows, cell_columns] * (row_weights * column_weights).astype(np.float32)
    return np.ascontiguousarray(np.concatenate([fine[:, rows, columns], interpolated]).T)


def _neighbours(pixels: np.ndarray, cells: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Along one axis: the cells before and after each pixel's centre, with their weights."""
    position = np.clip((pixels + 0.5) / CELL - 0.5, 0, cells - 1)
    before = position.astype(int)
    return [(before, 1 - (position - before)), (np.minimum(before + 1, cells - 1), position - before)]
