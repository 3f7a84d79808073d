"""Turns a large kernel of stride 2 on few bands into a small one on squares of four pixels. The answer is the same.

INT8 convolutions keep a pointer for each place of the kernel, which for a 7 x 7 stem is most of a run's memory.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from .calibration import Convolution, insert_before

_LEAST_SIZE, _MOST_BANDS = 5, 8


def fold_stems(graph: onnx.GraphProto, layers: Sequence[Convolution]) -> None:
    for layer in layers:
        filters, bands, size, other_size = layer.tensor.dims
        half = size // 2
        is_centred = size == other_size == 2 * half + 1 and layer.pads == [half] * 4
        is_plain = layer.strides == [2, 2] and layer.dilations == [1, 1] and layer.groups == 1
        if not (is_centred and is_plain and size >= _LEAST_SIZE and bands <= _MOST_BANDS):
            continue
        # A row of zeros makes the kernel start and end on whole squares.
        margin, side = (half % 2, 1 - half % 2), half + 1
        squares = np.pad(layer.weights, [(0, 0), (0, 0), margin, margin]).reshape(filters, bands, side, 2, side, 2)
        layer.replace_weights(squares.transpose(0, 1, 3, 5, 2, 4).reshape(filters, 4 * bands, side, side))
        del layer.node.attribute[:]
        layer.node.attribute.append(helper.make_attribute("pads", [side // 2] * 2 + [half // 2] * 2))
        # As a convolution, since SpaceToDepth takes neither odd sizes nor INT8.
        picks = np.eye(4 * bands).reshape(4 * bands, bands, 2, 2)
        insert_before(graph, [layer], picks, strides=[2, 2], pads=[0, 0, 1, 1])
