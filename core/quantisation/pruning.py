"""Drops channels that a layer can do without, or can work out from the others.

The weights of the channels that stay are refitted to make up for them: the Optimal Brain Surgeon method.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from ..arithmetic import divide_up, round_up
from .calibration import Emphasis, Feeds, activations, emphasised, work_shares
from .graphs import Convolution, producers, use_counts

_CHANNEL_BY_CHANNEL = ("Relu", "LeakyRelu", "Clip")  # operators that do not mix channels
_LEAST_CHANNELS = 32
_MOST_CHANNELS = 4096  # the work of refitting grows with the cube of the channels
_LEAST_SAVING = 0.03  # of the whole network's work
# Saving 1 % of the network's work is worth this many per cent of the variance of one layer's output.
_PRICE = 0.25
_MULTIPLE = 16  # the INT8 kernels compute this many channels at once
_ROUNDS = 64  # a layer's channels are dropped in at most this many groups


@dataclass(frozen=True)
class _Link:
    """A tensor whose channels come from one layer and go to one other.

    Joined branches are no link: on small chips the wide ones of an ASPP see mostly padding, and would seem idle.
    """

    writer: Convolution
    reader: Convolution


def prune(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds, emphasis: Emphasis) -> bool:
    """Drops channels in place, if together they save enough work. Returns whether it did."""
    links = _links(model.graph, layers)
    if not links:
        return False
    shares = work_shares(model, layers, feeds)
    moments, variances = _statistics(model, links, feeds, emphasis)
    saving = 0.0
    kept_by_link = []
    for link, moment, variance in zip(links, moments, variances, strict=True):
        saving_per_channel = (shares[link.writer.name] + shares[link.reader.name]) / len(moment)
        kept = _channels_to_keep(link.reader, moment, allowed=_PRICE * saving_per_channel * variance)
        saving += saving_per_channel * (~kept).sum()
        kept_by_link.append(kept)
    if saving < _LEAST_SAVING:
        return False
    for link, moment, kept in zip(links, moments, kept_by_link, strict=True):
        link.writer.keep_filters(kept)
        # The least-squares estimate of all the channels from those that stay.
        estimate = np.linalg.solve(moment[np.ix_(kept, kept)], moment[kept]).T
        link.reader.read_through(estimate)
    # The shapes on record no longer hold.
    del model.graph.value_info[:]
    return True


def _links(graph: onnx.GraphProto, layers: Sequence[Convolution]) -> list[_Link]:
    ungrouped = {layer.output: layer for layer in layers if layer.groups == 1}
    producer_of = producers(graph)
    counts = use_counts(graph)

    def writer_of(name: str) -> Convolution | None:
        """The layer that a tensor's channels come from, unless anything else reads them on the way."""
        node = producer_of.get(name)
        if node is None or counts[name] > 1:
            return None
        if node.op_type in _CHANNEL_BY_CHANNEL:
            return writer_of(node.input[0])
        return ungrouped.get(name)

    links = []
    for reader in ungrouped.values():
        writer = writer_of(reader.input)
        if writer is not None and _LEAST_CHANNELS <= reader.channels <= _MOST_CHANNELS:
            links.append(_Link(writer, reader))
    return links


def _statistics(
    model: onnx.ModelProto, links: Sequence[_Link], feeds: Feeds, emphasis: Emphasis
) -> tuple[list[np.ndarray], np.ndarray]:
    """Measures each link's reader: the (channels, channels) second moments of its input, and its output's variance."""
    readers = [link.reader for link in links]
    names = [name for reader in readers for name in (reader.input, reader.output)]
    moments = [np.zeros((reader.channels, reader.channels)) for reader in readers]
    variances = np.zeros(len(readers))
    for seen, pixel_weights in zip(activations(model, names, feeds), emphasis, strict=True):
        for index, reader in enumerate(readers):
            inputs = emphasised(seen[reader.input], pixel_weights)
            moments[index] += inputs @ inputs.T / seen[reader.input][:, 0].size
            variances[index] += emphasised(seen[reader.output], pixel_weights).var(1).sum() * pixel_weights.mean()
    return [_damped(moment) for moment in moments], variances


def _damped(moment: np.ndarray) -> np.ndarray:
    """Strengthens the diagonal, so that no weight grows large on a chance likeness of two channels."""
    extra = 0.02 * moment.diagonal() + 1e-4 * moment.diagonal().mean() + 1e-12
    return moment + np.diag(extra)


def _channels_to_keep(reader: Convolution, moment: np.ndarray, allowed: float) -> np.ndarray:
    """Marks the input channels that stay: those that are needed, and as many more as the kernels compute anyway."""
    channels = len(moment)
    dispensable = _dispensable(reader.weights_by_channel, moment, allowed)
    kept_count = round_up(channels - len(dispensable), _MULTIPLE)
    dropped_count = max(channels - kept_count, 0)
    kept = np.ones(channels, bool)
    kept[dispensable[:dropped_count]] = False
    return kept


def _dispensable(weights: np.ndarray, moment: np.ndarray, allowed: float) -> list[int]:
    """Lists channels, the least needed first, while each adds no more than `allowed` to the output's squared error.

    `weights` has a row for each channel, and `moment` holds the channels' second moments.
    """
    channels = len(moment)
    weights = weights.astype(float)
    inverse = np.linalg.inv(moment)
    group_size = divide_up(channels, _ROUNDS)
    dropped: list[int] = []
    while len(dropped) + group_size < channels:
        left = np.setdiff1d(np.arange(channels), dropped)
        # The error from dropping each channel alone, once the others have made up for it.
        saliency = (weights**2).sum(1)[left] / inverse.diagonal()[left]
        group = left[np.argsort(saliency)[:group_size]]
        # The second moments of that part of the group which the other channels cannot predict.
        unexplained = np.linalg.inv(inverse[np.ix_(group, group)])
        error = (weights[group] * (unexplained @ weights[group])).sum()
        if error > allowed * group_size:
            break
        # The other channels take over the group's weights, and the group leaves the inverse.
        stand_ins = inverse[:, group] @ unexplained
        weights -= stand_ins @ weights[group]
        inverse -= stand_ins @ inverse[group]
        dropped += group.tolist()
    return dropped
