"""Turns a large kernel of stride 2 on few bands into a small one on squares of four pixels. The output is the same.

INT8 convolutions keep a pointer for each place of the kernel, which for a 7 x 7 stem is most of a run's memory.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from .graphs import Convolution, insert_before

_LEAST_SIZE = 5  # a smaller kernel has few places already
_MOST_BANDS = 8  # so that only a network's first layer, its stem, is folded


def fold_stems(graph: onnx.GraphProto, layers: Sequence[Convolution]) -> None:
    """Folds, in place, those of the layers that are such a stem."""
    for layer in layers:
        if _is_stem(layer):
            _fold(graph, layer)


def _is_stem(layer: Convolution) -> bool:
    _, bands, height, width = layer.tensor.dims
    is_centred = height == width and height % 2 == 1 and layer.pads == [height // 2] * 4
    is_plain = layer.strides == [2, 2] and layer.dilations == [1, 1] and layer.groups == 1
    return bool(is_centred and is_plain and height >= _LEAST_SIZE and bands <= _MOST_BANDS)


def _fold(graph: onnx.GraphProto, layer: Convolution) -> None:
    """Makes each square of 2 x 2 pixels one pixel with four times the bands, which the layer reads at stride 1."""
    filters, bands, size, _ = layer.tensor.dims
    radius = size // 2
    new_size = radius + 1
    # A row and a column of zeros make the kernel start and end on whole squares.
    margin = (1, 0) if radius % 2 else (0, 1)
    padded = np.pad(layer.weights, [(0, 0), (0, 0), margin, margin])
    squares = padded.reshape(filters, bands, new_size, 2, new_size, 2)
    # The row and column within a square move next to the bands.
    layer.replace_weights(squares.transpose(0, 1, 3, 5, 2, 4).reshape(filters, 4 * bands, new_size, new_size))
    pad_before = new_size // 2
    pad_after = radius // 2
    del layer.node.attribute[:]
    layer.node.attribute.append(helper.make_attribute("pads", [pad_before, pad_before, pad_after, pad_after]))
    # The squares are gathered by a convolution, since SpaceToDepth takes neither odd sizes nor INT8.
    picks = np.eye(4 * bands).reshape(4 * bands, bands, 2, 2)
    insert_before(graph, [layer], picks, strides=[2, 2], pads=[0, 0, 1, 1])
