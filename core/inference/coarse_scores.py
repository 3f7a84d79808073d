"""Chooses labels from a network's coarse scores, and interpolates only where neighbouring scores disagree.

A class that wins at all four corners of a cell wins everywhere between them. Most cells are like that, so this gives
the same labels as enlarging all the scores, in a fraction of the time and memory.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ..quantisation.graphs import producers
from ..quantisation.node_list import NodeList

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))  # of a cell, as row and column
_TO_THE_END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class CoarseScores:
    """An NCHW tensor that a graph only enlarges, and then crops to the size of its input."""

    name: str
    factor: int


def find_coarse_scores(graph: onnx.GraphProto) -> CoarseScores | None:
    """The scores of a network that `train` made. None if it ends in another way, as with a full-resolution path."""
    producer_of = producers(graph)
    node = producer_of[graph.output[0].name]
    while node.op_type == "Slice":
        node = producer_of[node.input[0]]
    constants = {tensor.name: tensor for tensor in graph.initializer}
    if node.op_type != "Resize" or node.input[2] not in constants:
        return None
    return CoarseScores(node.input[0], factor=int(numpy_helper.to_array(constants[node.input[2]])[-1]))


def add_labels_from_coarse(builder: NodeList, scores: CoarseScores, classes: int, size: str) -> str:
    """Adds the nodes that give (batch, rows, columns) Byte labels. `size` is a tensor of the rows and columns."""
    factor = scores.factor
    # The outermost pixels lie beyond the outermost scores, and take their values.
    padded = builder.add("Pad", scores.name, _whole([0, 0, 1, 1, 0, 0, 1, 1]), mode="edge")
    winners = builder.add("ArgMax", padded, axis=1, keepdims=0)
    first, *others = (_at_corner(builder, winners, corner) for corner in _CORNERS)
    differences = [builder.add("Abs", builder.add("Sub", first, other)) for other in others]
    disputed = builder.add("Transpose", builder.add("NonZero", builder.add("Max", *differences)))

    # Each cell gets a row of factor x factor labels.
    plain_cells = np.arange(256, dtype=np.uint8)[:, None].repeat(factor**2, 1)
    cells = builder.add("Gather", plain_cells, first)
    cells = builder.add("ScatterND", cells, disputed, _labels_within(builder, padded, disputed, factor, classes))

    squares = builder.add("Reshape", cells, _whole([0, 0, 0, factor, factor]))
    lines = builder.add("Reshape", builder.add("Transpose", squares, perm=[0, 1, 3, 2, 4]), _whole([0, 0, 0, -1]))
    batch, width = (builder.add("Gather", builder.add("Shape", lines), _whole([axis])) for axis in (0, 3))
    labels = builder.add("Reshape", lines, builder.add("Concat", batch, _whole([-1]), width, axis=0))
    # The first cell begins half a cell before the image.
    start = _whole([factor // 2] * 2)
    return builder.add("Slice", labels, start, builder.add("Add", size, start), _whole([1, 2]))


def _at_corner(builder: NodeList, winners: str, corner: tuple[int, int]) -> str:
    """For each cell, the winner at one of its corners."""
    ends = [_TO_THE_END if offset else -1 for offset in corner]
    return builder.add("Slice", winners, _whole(corner), _whole(ends), _whole([1, 2]))


def _labels_within(builder: NodeList, scores: str, cells: str, factor: int, classes: int) -> str:
    """The (cells, factor²) labels of some cells, which are given as rows of image, row and column."""
    steps = _whole([(0, *corner) for corner in _CORNERS])
    corners = builder.add("Add", builder.add("Unsqueeze", cells, _whole([1])), steps)
    at_corners = builder.add("GatherND", builder.add("Transpose", scores, perm=[0, 2, 3, 1]), corners)
    # How much each corner counts at each pixel of a cell.
    along = (np.arange(factor, dtype=np.float32) + 0.5) / factor
    weights = np.kron([1 - along, along], [1 - along, along])
    # As one matrix, since ONNX Runtime 1.21 cannot multiply an empty stack of them.
    rows = builder.add("Reshape", builder.add("Transpose", at_corners, perm=[0, 2, 1]), _whole([-1, len(_CORNERS)]))
    fine = builder.add("Reshape", builder.add("MatMul", rows, weights), _whole([-1, classes, factor**2]))
    return builder.add("Cast", builder.add("ArgMax", fine, axis=1, keepdims=0), to=TensorProto.UINT8)


def _whole(numbers: object) -> np.ndarray:
    return np.array(numbers, np.int64)
