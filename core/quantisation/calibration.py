"""Measures what a graph's convolutions see on sample imagery."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from .graphs import Convolution, by_channel, relu_outputs, residual_branches

Feeds = Sequence[dict[str, np.ndarray]]  # the graph's input by its name, for each batch of samples
Emphasis = Sequence[np.ndarray]  # how much each pixel counts: (batch, rows, columns) for each feed
_LEAST_CLASS_SHARE = 0.003  # so that a few stray pixels do not count as a whole class


def emphasis_of(labels: Sequence[np.ndarray]) -> list[np.ndarray]:
    """How much each pixel of batches of labels counts, 1 on average.

    Half of the weight goes by area. The other half goes evenly to the classes, as a variant is checked class by class.

    >>> emphasis_of([np.array([0, 0, 0, 1])])[0].round(2).tolist()
    [0.83, 0.83, 0.83, 1.5]
    """
    sizes = np.sum([np.bincount(batch.ravel(), minlength=256) for batch in labels], 0)
    rarity = 1 / (sizes / sizes.sum()).clip(_LEAST_CLASS_SHARE)
    weights = 0.5 + 0.5 * rarity / np.average(rarity, weights=sizes)
    return [weights[batch] for batch in labels]


def emphasised(tensor: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    """Flattens an NCHW tensor to (channels, places), with each place repeated about as often as it counts."""
    # The tensor may be coarser than the emphasis. Each place takes that of the pixel at its centre.
    shape = (len(tensor), *tensor.shape[2:])
    centres = [((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(shape, emphasis.shape, strict=True)]
    # Rounding the running total gives whole numbers that add up to the same.
    running_total = np.ceil(emphasis[np.ix_(*centres)].cumsum())
    repeats = np.diff(running_total, prepend=0).astype(int)
    return by_channel(tensor).repeat(repeats, 1)


def activations(model: onnx.ModelProto, names: Sequence[str], feeds: Feeds) -> Iterator[dict[str, np.ndarray]]:
    """Runs the graph on each feed, and gives the named float32 tensors inside it. Without names, nothing is run."""
    if not names:
        return
    names = list(dict.fromkeys(names))
    # The tensors are outputs only for as long as it takes to copy the graph.
    own_outputs = len(model.graph.output)
    model.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    exposed = model.SerializeToString()
    del model.graph.output[own_outputs:]
    session = quiet_session(exposed)
    for feed in feeds:
        yield dict(zip(names, session.run(names, feed), strict=True))


def quiet_session(graph: bytes) -> onnxruntime.InferenceSession:
    """A session whose idle threads do not spin, and so leave the cores to the numpy work between the runs."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def work_shares(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds) -> dict[str, float]:
    """Each layer's share of the multiplications, by its node's name."""
    [seen] = activations(model, [layer.output for layer in layers], feeds[:1])
    # Each output value takes one multiplication for each weight of its filter.
    work = {layer.name: seen[layer.output].size * math.prod(layer.tensor.dims[1:]) for layer in layers}
    total = sum(work.values())
    return {name: count / total for name, count in work.items()}


def channel_ranges(model: onnx.ModelProto, names: Sequence[str], feeds: Feeds) -> dict[str, np.ndarray]:
    """The lowest and highest values that matter in each named tensor, as (2, channels). Each range includes 0.

    What a ReLU drops does not matter.
    """
    after_relu = relu_outputs(model.graph)
    measured_at = {name: after_relu.get(name, name) for name in names}
    shortcut_of = {branch: shortcut for branch, shortcut in residual_branches(model.graph).items() if branch in names}
    ranges = dict.fromkeys(names, np.zeros((2, 1), np.float32))
    all_but_channels = (0, 2, 3)
    for seen in activations(model, [*measured_at.values(), *shortcut_of.values()], feeds):
        for name, (low, high) in ranges.items():
            found = seen[measured_at[name]]
            floored = _floored(found, seen[shortcut_of[name]]) if name in shortcut_of else found
            lowest = np.minimum(low, floored.min(all_but_channels))
            highest = np.maximum(high, found.max(all_but_channels))
            ranges[name] = np.stack([lowest, highest])
    return ranges


def _floored(branch: np.ndarray, shortcut: np.ndarray) -> np.ndarray:
    """Raises a residual branch to where its sum with the shortcut is 0, since the ReLU makes 0 of anything lower."""
    floored = np.maximum(branch, -shortcut)
    # A branch that is broadcast over a larger shortcut is left as it is.
    return floored if floored.shape == branch.shape else branch
