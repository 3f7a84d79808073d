"""Drops channels that a layer can do without, or can work out from the others.

The weights of the channels that stay are refitted to make up for them: the Optimal Brain Surgeon method.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from ..arithmetic import round_up
from .calibration import Convolution, Emphasis, Feeds, emphasised, makers, uses, values, work_shares

_CHANNEL_BY_CHANNEL = ("Relu", "LeakyRelu", "Clip")
_LEAST_CHANNELS, _MOST_CHANNELS = 32, 4096
_LEAST_SAVING = 0.03  # of the whole network's work
# Saving 1 % of the network's work is worth this many per cent of the variance of one layer's output.
_PRICE = 0.25
_MULTIPLE = 16  # the INT8 kernels compute this many channels at once
_ROUNDS = 64


@dataclass(frozen=True)
class _Link:
    """A tensor whose channels come from one layer and go to one other.

    Joined branches are no link: on small chips the wide ones of an ASPP see mostly padding, and would seem idle.
    """

    writer: Convolution
    reader: Convolution


def prune(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds, emphasis: Emphasis) -> bool:
    """Whether enough could be dropped to be worth it."""
    links = _links(model.graph, layers)
    if not links:
        return False
    shares, saving, cuts = work_shares(model, layers, feeds), 0.0, []
    for link, moment, variance in zip(links, *_statistics(model, links, feeds, emphasis), strict=True):
        saving_each = sum(shares[layer.node.name] for layer in (link.writer, link.reader)) / len(moment)
        dropped = _dispensable(link.reader.taps, moment, _PRICE * saving_each * variance)
        kept = np.ones(len(moment), bool)
        kept[dropped[: max(len(moment) - round_up(len(moment) - len(dropped), _MULTIPLE), 0)]] = False
        saving += saving_each * (~kept).sum()
        cuts.append((link, kept, moment))
    if saving < _LEAST_SAVING:
        return False
    for link, kept, moment in cuts:
        link.writer.keep_filters(kept)
        link.reader.read_through(np.linalg.solve(moment[np.ix_(kept, kept)], moment[kept]).T)
    # The shapes on record no longer hold.
    del model.graph.value_info[:]
    return True


def _links(graph: onnx.GraphProto, layers: Sequence[Convolution]) -> list[_Link]:
    plain = {layer.node.output[0]: layer for layer in layers if layer.groups == 1}
    maker_of, counts = makers(graph), uses(graph)

    def writer_of(name: str) -> Convolution | None:
        node = maker_of.get(name)
        if node is None or counts[name] > 1:
            return None
        return writer_of(node.input[0]) if node.op_type in _CHANNEL_BY_CHANNEL else plain.get(name)

    return [
        _Link(writer, reader)
        for reader in plain.values()
        if _LEAST_CHANNELS <= reader.tensor.dims[1] <= _MOST_CHANNELS and (writer := writer_of(reader.node.input[0]))
    ]


def _statistics(
    model: onnx.ModelProto, links: Sequence[_Link], feeds: Feeds, emphasis: Emphasis
) -> tuple[list[np.ndarray], np.ndarray]:
    """Of each reader: the second moments of its input's channels, and the variance of its output."""
    ends = [(link.reader.node.input[0], link.reader.node.output[0]) for link in links]
    moments = [np.zeros((link.reader.tensor.dims[1],) * 2) for link in links]
    variances = np.zeros(len(links))
    for seen, weights in zip(values(model, [name for pair in ends for name in pair], feeds), emphasis, strict=True):
        for index, (source, result) in enumerate(ends):
            places = emphasised(seen[source], weights)
            moments[index] += places @ places.T / seen[source][:, 0].size
            variances[index] += emphasised(seen[result], weights).var(1).sum() * weights.mean()
    # Damped, so that no weight grows large on a chance likeness of two channels.
    damping = (0.02 * moment.diagonal() + 1e-4 * moment.diagonal().mean() + 1e-12 for moment in moments)
    return [moment + np.diag(extra) for moment, extra in zip(moments, damping, strict=True)], variances


def _dispensable(taps: np.ndarray, moment: np.ndarray, allowed: float) -> list[int]:
    """Channels, the least needed first, while each adds no more than `allowed` to the output's squared error."""
    taps, inverse = taps.astype(float), np.linalg.inv(moment)
    dropped: list[int] = []
    size = -(-len(moment) // _ROUNDS)
    while len(dropped) + size < len(moment):
        left = np.setdiff1d(np.arange(len(moment)), dropped)
        group = left[np.argsort((taps**2).sum(1)[left] / inverse.diagonal()[left])[:size]]
        unexplained = np.linalg.inv(inverse[np.ix_(group, group)])
        if (taps[group] * (unexplained @ taps[group])).sum() > allowed * size:
            break
        stand_ins = inverse[:, group] @ unexplained
        taps -= stand_ins @ taps[group]
        inverse -= stand_ins @ inverse[group]
        dropped += group.tolist()
    return dropped
