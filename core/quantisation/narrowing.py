"""Puts a narrow 1 x 1 convolution before layers that read many channels but use only a few mixtures of them.

An ASPP head on 2,048 channels is half of a network's work, and for a few classes needs about a tenth of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx

from ..arithmetic import round_up
from .calibration import Emphasis, Feeds, activations, emphasised, work_shares
from .graphs import Convolution, insert_before

_LEAST_CHANNELS = 256
_MOST_CHANNELS = 4096  # the work of finding the mixtures grows with the cube of the channels
_LEAST_SAVING = 0.1  # of the whole network's work
_WIDTH_MULTIPLE = 32
_MOST_PLACES = 1024  # taken from one sample
_HELD_OUT = 4  # one sample in this many sets the width, and the others the mixtures


def narrow(
    model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds, emphasis: Emphasis, loss: float
) -> bool:
    """Narrows the input of the layers where that saves enough work, in place. Returns whether there were any.

    `loss` is the share of the variance of the layers' output that may go.
    """
    readers_of: dict[str, list[Convolution]] = {}
    for layer in layers:
        if layer.groups == 1 and _LEAST_CHANNELS <= layer.channels <= _MOST_CHANNELS:
            readers_of.setdefault(layer.input, []).append(layer)
    if not readers_of or len(feeds) < _HELD_OUT:
        return False
    shares = work_shares(model, layers, feeds)
    work = {name: sum(shares[layer.name] for layer in readers) for name, readers in readers_of.items()}
    heavy = [name for name in readers_of if work[name] > _LEAST_SAVING]
    narrowed = False
    for name, samples in _sample_places(model, heavy, feeds, emphasis).items():
        readers = readers_of[name]
        held_out = np.hstack(samples[1::_HELD_OUT])
        del samples[1::_HELD_OUT]
        weights = [layer.weights_by_channel for layer in readers]
        squeeze, expand = _factors(np.hstack(samples), held_out, weights, loss)
        if work[name] * _share_saved(squeeze, readers) > _LEAST_SAVING:
            for layer in readers:
                layer.read_through(expand)
            insert_before(model.graph, readers, squeeze[:, :, None, None])
            narrowed = True
    return narrowed


def _sample_places(
    model: onnx.ModelProto, names: Sequence[str], feeds: Feeds, emphasis: Emphasis
) -> dict[str, list[np.ndarray]]:
    """For each named tensor, (channels, places) of its values from each feed."""
    samples: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for seen, pixel_weights in zip(activations(model, names, feeds), emphasis, strict=False):
        for name, tensor in seen.items():
            step = tensor[:, 0].size // _MOST_PLACES + 1
            # A copy, so that the places left out can be freed.
            samples[name].append(emphasised(tensor, pixel_weights)[:, ::step].copy())
    return samples


def _share_saved(squeeze: np.ndarray, readers: Sequence[Convolution]) -> float:
    """The share of the readers' work that goes, less the work of the new convolution."""
    width, channels = squeeze.shape
    weight_count = sum(math.prod(layer.tensor.dims) for layer in readers)
    return float(1 - width / channels - squeeze.size / weight_count)


def _factors(
    fitting: np.ndarray, held_out: np.ndarray, weights: Sequence[np.ndarray], loss: float
) -> tuple[np.ndarray, np.ndarray]:
    """A (width, channels) matrix and its (channels, width) way back, through which the layers' output changes least.

    `fitting` and `held_out` are (channels, places) of the input. Each layer's `weights` have a row for each channel.
    """
    moment = (fitting @ fitting.T).astype(float) / fitting.shape[1]
    # The samples are few for so many channels, so each channel is also taken to vary on its own.
    own_variance = 0.5 * fitting.var(1) + 1e-3 * moment.diagonal().mean() + 1e-12
    root = np.linalg.cholesky(moment + np.diag(own_variance))
    # Whitened by `root`, the input has independent directions. Each one's power is what it adds to the layers'
    # output, and the weakest come first.
    gram = sum(rows @ rows.T for rows in weights)
    powers, directions = np.linalg.eigh(root.T @ gram @ root)
    mixtures = np.linalg.solve(root.T, directions).T

    # The weakest mixtures are dropped for as long as the held-out samples lose little.
    mixed = mixtures @ held_out
    losses = np.cumsum(powers * (mixed**2).mean(1))
    allowed_loss = loss * powers @ mixed.var(1)
    needed = (losses >= allowed_loss).sum()
    width = round_up(max(needed, 1), _WIDTH_MULTIPLE)

    # Weak mixtures matter less, so they get fewer levels, in the activations and in the weights alike.
    scales = (powers[-width:] / powers[-1]).clip(1e-8) ** 0.25
    squeeze = mixtures[-width:] * scales[:, None]
    expand = root @ directions[:, -width:] / scales
    largest = np.abs(squeeze).max()
    return (squeeze / largest).astype(np.float32), (expand * largest).astype(np.float32)
