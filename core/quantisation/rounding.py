"""Rounds convolution weights to INT8 levels so that the layers' outputs change least: the GPTQ method.

Each weight's rounding error is made up for by weights not yet rounded, whose inputs vary together with its own.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from ..arithmetic import divide_up
from .calibration import Feeds, activations
from .graphs import Convolution, by_channel

# Levels on either side of zero. On x86 without VNNI, sums of 8-bit products overflow, except in depthwise layers.
_SEVEN_BITS, _EIGHT_BITS = 64, 127
_BLOCK = 288  # weights of a filter that make up for each other; the work grows with it
_PLACES = 4096  # at which each layer's input is sampled
_DAMPING = 0.01  # keeps weights near their own values, for imagery unlike the samples


def round_weights(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds) -> None:
    """Puts the layers' weights on INT8 levels, in place. They stay float32, and the quantiser then changes nothing."""
    for layer, moments in zip(layers, _input_moments(model, layers, feeds), strict=True):
        weights = layer.weights
        filters = weights.reshape(layer.groups, -1, weights[0].size)
        top = _EIGHT_BITS if layer.is_depthwise else _SEVEN_BITS
        layer.replace_weights(rounded(filters, moments, top).reshape(weights.shape))


def _input_moments(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds) -> list[list[np.ndarray]]:
    """For each layer, the `second_moments` of its input, added up over the feeds."""
    totals: list[list[np.ndarray]] = [[] for _ in layers]
    rng = np.random.default_rng(0)
    for seen in activations(model, [layer.input for layer in layers], feeds):
        for index, layer in enumerate(layers):
            moments = second_moments(_patches(layer, seen[layer.input], divide_up(_PLACES, len(feeds)), rng))
            if totals[index]:
                moments = [total + moment for total, moment in zip(totals[index], moments, strict=True)]
            totals[index] = moments
    return totals


def _patches(layer: Convolution, inputs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """What a filter is multiplied with at random places of NCHW inputs: (groups, weights of a filter, places)."""
    batch, _, height, width = inputs.shape
    place_count = batch * height * width
    count = min(count, place_count)
    centres = rng.choice(place_count, count, replace=False)
    images, rows, columns = np.unravel_index(centres, (batch, height, width))
    kernel_height, kernel_width = layer.tensor.dims[2:]
    down = (np.arange(kernel_height) - kernel_height // 2) * layer.dilations[0]
    across = (np.arange(kernel_width) - kernel_width // 2) * layer.dilations[1]
    # Together these broadcast to (kernel rows, kernel columns, places).
    rows = rows + down[:, None, None]
    columns = columns + across[:, None]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    places = (images * height + rows) * width + columns
    # What lies outside the image is the layer's padding, and so 0.
    patches = by_channel(inputs).take(places, 1, mode="clip") * inside
    return np.asarray(patches.reshape(layer.groups, -1, count))


def _blocks(array: np.ndarray, axis: int) -> list[np.ndarray]:
    """Splits the axis of a filter's weights into the blocks that are rounded apart."""
    return np.split(array, range(_BLOCK, array.shape[axis], _BLOCK), axis)


def second_moments(patches: np.ndarray) -> list[np.ndarray]:
    """The (groups, weights, weights) sums of products in each block of (groups, weights, places) patches."""
    return [block @ block.swapaxes(1, 2) for block in _blocks(patches, axis=1)]


def rounded(filters: np.ndarray, moments: Sequence[np.ndarray], top: int) -> np.ndarray:
    """Rounds (groups, filters, weights) to `top` levels on either side of zero, given their `second_moments`.

    Here the last two weights always get the same input, so one is rounded up to make up for the other:

    >>> patches = np.array([[[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]]])
    >>> sorted(rounded(np.array([[[64, 10.4, 10.4]]]), second_moments(patches), 64).ravel().tolist())
    [10.0, 11.0, 64.0]
    """
    step = np.abs(filters).max(2, keepdims=True).clip(1e-12) / top
    blocks = _blocks(filters / step, axis=2)
    levels = [_levels(block, moment, top) for block, moment in zip(blocks, moments, strict=True)]
    return np.asarray(np.concatenate(levels, 2) * step)


def _levels(exact: np.ndarray, moments: np.ndarray, top: int) -> np.ndarray:
    """Rounds one block of (groups, filters, weights), given in steps, to whole numbers."""
    # The weights of the strongest inputs go first, while most others can still make up for them.
    # They are sorted from weak to strong, and rounded from the end.
    strengths = moments.diagonal(axis1=1, axis2=2)
    order = np.argsort(strengths.sum(0))
    damping = (_DAMPING * strengths.mean(1) + 1e-12)[:, None, None] * np.eye(len(order))
    factor = np.linalg.cholesky(moments[:, order][:, :, order] + damping)
    # shares[group, i, j] is how much of weight j's error weight i makes up for.
    unit_factor = factor / factor.diagonal(axis1=1, axis2=2)[:, None]
    shares = np.ascontiguousarray(unit_factor.swapaxes(1, 2), np.float32)
    exact = np.ascontiguousarray(exact[:, :, order].swapaxes(1, 2))  # now (groups, weights, filters)
    # A filter's largest weight stays, as the quantiser takes its step from it.
    may_move = np.abs(exact) < top - 1e-3
    errors = np.zeros_like(exact)
    for index in reversed(range(len(order))):
        owed = (shares[:, index, None, index + 1 :] @ errors[:, index + 1 :])[:, 0]
        level = (exact[:, index] + owed * may_move[:, index]).round().clip(-top, top)
        errors[:, index] = exact[:, index] - level
    levels = (exact - errors).round()
    return np.asarray(levels.swapaxes(1, 2)[:, :, np.argsort(order)])
