"""Evens out the ranges of a tensor's channels, which share 256 levels in INT8. In float32 it changes nothing.

A channel is scaled up in the convolutions that write it, and down again in those that read it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np
import onnx

from .calibration import Feeds, channel_ranges
from .graphs import Convolution

# Operators that pass a scale on: scaling a channel of all their inputs scales that channel of their output alike.
_PASSING = ("Relu", "LeakyRelu", "MaxPool", "AveragePool", "Add")
# Ranges are evened out only part of the way, which leaves a channel room for larger values than the samples gave it.
_STRENGTH = 0.75
_LEAST_RANGE = 1 / 16  # of the widest channel's


def equalise(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds) -> None:
    """Rescales the layers' weights in place, so that the channels of each tensor between them have similar ranges."""
    streams = _streams(model.graph, layers)
    # Only convolutions and sums make new values; the other operators pick among them or average them.
    sources = {node.output[0] for node in model.graph.node if node.op_type in ("Conv", "Add")}
    measured = [sorted(stream & sources) for stream in streams]
    ranges = channel_ranges(model, list(chain.from_iterable(measured)), feeds)
    for stream, names in zip(streams, measured, strict=True):
        magnitudes = [np.abs(ranges[name]).max(0).clip(1e-12) for name in names]
        channel_counts = {len(magnitude) for magnitude in magnitudes}
        if len(channel_counts) > 1:  # One channel is added to many, so they cannot be scaled apart.
            continue
        # For each channel, the largest share of a tensor's range that it takes anywhere in the stream.
        shares = np.max([magnitude / magnitude.max() for magnitude in magnitudes], 0)
        _rescale(stream, layers, shares.clip(_LEAST_RANGE) ** -_STRENGTH)


def _rescale(stream: set[str], layers: Sequence[Convolution], scales: np.ndarray) -> None:
    """Multiplies a stream's channels by `scales` where they are written, and divides them where they are read."""
    for layer in layers:
        if layer.output in stream:
            layer.scale_filters(scales)
        if layer.input in stream:
            filters_per_group = layer.tensor.dims[0] // layer.groups
            by_filter = scales.reshape(layer.groups, -1).repeat(filters_per_group, 0)
            layer.replace_weights(layer.weights / by_filter[:, :, None, None])


def _streams(graph: onnx.GraphProto, layers: Sequence[Convolution]) -> list[set[str]]:
    """Sets of tensors that must be scaled together, and that only these layers write and read."""
    stream_of = {layer.output: {layer.output} for layer in layers}
    layer_names = {layer.name for layer in layers}
    # Tensors whose values must stay as they are.
    fixed = {entry.name for entry in (*graph.input, *graph.output, *graph.initializer)}
    for node in graph.node:
        if node.op_type in _PASSING:
            joined: set[str] = set()
            for name in (*node.input, node.output[0]):
                joined |= stream_of.get(name, {name})
            for name in joined:
                stream_of[name] = joined
        elif node.name not in layer_names:
            fixed.update(node.input, node.output)
    # The tensors of a stream all share one set object.
    distinct = {id(stream): stream for stream in stream_of.values()}
    return [stream for stream in distinct.values() if stream.isdisjoint(fixed)]
