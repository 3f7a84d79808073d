"""Evens out the ranges of a tensor's channels, which share 256 levels in INT8. In float32 it changes nothing.

A channel is scaled up in the convolutions that write it, and down again in those that read it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from .calibration import Convolution, Feeds, channel_ranges

# Scaling a channel of all their inputs scales that channel of their output alike.
_PASSING = ("Relu", "LeakyRelu", "MaxPool", "AveragePool", "Add")
# Only part of the way, which leaves a channel room for larger values than the samples gave it.
_STRENGTH = 0.75
_LEAST_RANGE = 1 / 16  # of the widest channel's


def equalise(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds) -> None:
    streams = _streams(model.graph, layers)
    made = {name for node in model.graph.node if node.op_type in ("Conv", "Add") for name in node.output}
    measured = [sorted(stream & made) for stream in streams]
    found = channel_ranges(model, [name for names in measured for name in names], feeds)
    ranges = {name: np.abs(ends).max(0).clip(1e-12) for name, ends in found.items()}
    for stream, names in zip(streams, measured, strict=True):
        if len({len(ranges[name]) for name in names}) > 1:  # one channel, added to many
            continue
        shares = np.max([ranges[name] / ranges[name].max() for name in names], 0)
        scales = shares.clip(_LEAST_RANGE) ** -_STRENGTH
        for layer in layers:
            if layer.node.output[0] in stream:
                layer.scale_filters(scales)
            if layer.node.input[0] in stream:
                by_filter = scales.reshape(layer.groups, -1).repeat(layer.tensor.dims[0] // layer.groups, 0)
                layer.replace_weights(layer.weights / by_filter[:, :, None, None])


def _streams(graph: onnx.GraphProto, layers: Sequence[Convolution]) -> list[set[str]]:
    """Sets of tensors that must be scaled together, and that only these layers write and read."""
    stream_of = {layer.node.output[0]: {layer.node.output[0]} for layer in layers}
    ours = {layer.node.name for layer in layers}
    fixed = {entry.name for entry in (*graph.input, *graph.output, *graph.initializer)}
    for node in graph.node:
        if node.op_type in _PASSING:
            joined = set[str]().union(*(stream_of.get(name, {name}) for name in (*node.input, node.output[0])))
            stream_of |= dict.fromkeys(joined, joined)
        elif node.name not in ours:
            fixed.update(node.input, node.output)
    distinct = {id(stream): stream for stream in stream_of.values()}
    return [stream for stream in distinct.values() if stream.isdisjoint(fixed)]
