"""Rounds convolution weights to INT8 levels so that the layers' outputs change least: the GPTQ method.

Each weight's rounding error is made up for by weights not yet rounded, whose inputs vary together with its own.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from .calibration import Convolution, Feeds, values

LEVELS = 64  # either side of zero, with seven bits
_BLOCK = 288  # weights of a filter that make up for each other; the work grows with it
_PLACES = 4096  # at which each layer's input is sampled
_DAMPING = 0.01  # keeps weights near their own values, for imagery unlike the samples


def round_weights(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds) -> None:
    moments: list[list[np.ndarray]] = [[] for _ in layers]
    rng = np.random.default_rng(0)
    for seen in values(model, [layer.node.input[0] for layer in layers], feeds):
        for layer, sums in zip(layers, moments, strict=True):
            found = second_moments(_patches(layer, seen[layer.node.input[0]], -(-_PLACES // len(feeds)), rng))
            sums[:] = map(np.add, sums, found) if sums else found
    for layer, sums in zip(layers, moments, strict=True):
        weights = layer.weights
        layer.replace_weights(rounded(weights.reshape(layer.groups, -1, weights[0].size), sums).reshape(weights.shape))


def _patches(layer: Convolution, inputs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """What a filter is multiplied with at random places: (groups, weights of a filter, places)."""
    batch, channels, height, width = inputs.shape
    count = min(count, batch * height * width)
    images, rows, columns = np.unravel_index(rng.choice(batch * height * width, count, False), (batch, height, width))
    down, across = (
        (np.arange(size) - size // 2) * rate for size, rate in zip(layer.tensor.dims[2:], layer.dilations, strict=True)
    )
    rows, columns = rows + down[:, None, None], columns + across[:, None]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    places = (images * height + rows) * width + columns
    patches = inputs.swapaxes(0, 1).reshape(channels, -1).take(places, 1, mode="clip") * inside
    return np.asarray(patches.reshape(layer.groups, -1, count))


def second_moments(patches: np.ndarray) -> list[np.ndarray]:
    return [block @ block.swapaxes(1, 2) for block in np.split(patches, range(_BLOCK, patches.shape[1], _BLOCK), 1)]


def rounded(filters: np.ndarray, moments: Sequence[np.ndarray]) -> np.ndarray:
    """(groups, filters, weights) on the levels that the quantiser will use."""
    step = np.abs(filters).max(2, keepdims=True).clip(1e-12) / LEVELS
    blocks = np.split(filters / step, range(_BLOCK, filters.shape[2], _BLOCK), 2)
    return np.asarray(np.concatenate([_levels(*pair) for pair in zip(blocks, moments, strict=True)], 2) * step)


def _levels(exact: np.ndarray, moments: np.ndarray) -> np.ndarray:
    # The weights of the strongest inputs go first, while most others can still make up for them.
    strengths = moments.diagonal(0, 1, 2)
    order = np.argsort(strengths.sum(0))
    damping = (_DAMPING * strengths.mean(1) + 1e-12)[:, None, None] * np.eye(len(order))
    factor = np.linalg.cholesky(moments[:, order][:, :, order] + damping)
    shares = np.ascontiguousarray((factor / factor.diagonal(0, 1, 2)[:, None]).swapaxes(1, 2), np.float32)
    exact = np.ascontiguousarray(exact[:, :, order].swapaxes(1, 2))
    # A filter's largest weight stays, as the quantiser takes its step from it.
    free, errors = np.abs(exact) < LEVELS - 1e-3, np.zeros_like(exact)
    for index in reversed(range(len(order))):
        owed = (shares[:, index, None, index + 1 :] @ errors[:, index + 1 :])[:, 0]
        errors[:, index] = exact[:, index] - (exact[:, index] + owed * free[:, index]).round().clip(-LEVELS, LEVELS)
    return np.asarray((exact - errors).round().swapaxes(1, 2)[:, :, np.argsort(order)])
