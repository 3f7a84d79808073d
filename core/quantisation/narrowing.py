"""Puts a narrow 1 x 1 convolution before layers that read many channels but use only a few mixtures of them.

An ASPP head on 2,048 channels is half of a network's work, and for a few classes needs about a tenth of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx

from ..arithmetic import round_up
from .calibration import Convolution, Emphasis, Feeds, emphasised, insert_before, values, work_shares

_LEAST_CHANNELS, _MOST_CHANNELS = 256, 4096
_LEAST_SAVING = 0.1  # of the whole network's work
_LOST_VARIANCE = 0.04  # of the layers' output
_MULTIPLE = 32
_MOST_PLACES = 1024  # of one sample
_HELD_OUT = 4  # one sample in this many sets the width, and the others the mixtures


def narrow(model: onnx.ModelProto, layers: Sequence[Convolution], feeds: Feeds, emphasis: Emphasis) -> bool:
    """Whether any layer was worth it."""
    readers: dict[str, list[Convolution]] = {}
    for layer in layers:
        if layer.groups == 1 and _LEAST_CHANNELS <= layer.tensor.dims[1] <= _MOST_CHANNELS:
            readers.setdefault(layer.node.input[0], []).append(layer)
    if not readers or len(feeds) < _HELD_OUT:
        return False
    shares = work_shares(model, layers, feeds)
    work = {name: sum(shares[layer.node.name] for layer in some) for name, some in readers.items()}
    heavy = [name for name in readers if work[name] > _LEAST_SAVING]
    samples: dict[str, list[np.ndarray]] = {name: [] for name in heavy}
    for seen, weights in zip(values(model, heavy, feeds), emphasis, strict=False):
        for name, inputs in seen.items():
            places = emphasised(inputs, weights)
            samples[name].append(places[:, :: inputs[:, 0].size // _MOST_PLACES + 1].copy())
    narrowed = False
    for name, found in samples.items():
        held_out = np.hstack(found[1::_HELD_OUT])
        del found[1::_HELD_OUT]
        squeeze, expand = _factors(np.hstack(found), held_out, [layer.taps for layer in readers[name]])
        width, channels = squeeze.shape
        size = sum(math.prod(layer.tensor.dims) for layer in readers[name])
        if work[name] * (1 - width / channels - squeeze.size / size) > _LEAST_SAVING:
            for layer in readers[name]:
                layer.read_through(expand)
            insert_before(model.graph, readers[name], squeeze[:, :, None, None])
            narrowed = True
    return narrowed


def _factors(fitting: np.ndarray, held_out: np.ndarray, taps: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A (width, channels) matrix and its way back, through which the layers' output changes least."""
    moment = (fitting @ fitting.T).astype(float) / fitting.shape[1]
    # The samples are few for so many channels, so each is also taken to vary on its own.
    own = 0.5 * fitting.var(1) + 1e-3 * moment.diagonal().mean() + 1e-12
    root = np.linalg.cholesky(moment + np.diag(own))
    powers, directions = np.linalg.eigh(root.T @ sum(tap @ tap.T for tap in taps) @ root)
    mixtures = np.linalg.solve(root.T, directions).T
    mixed = mixtures @ held_out
    losses = np.cumsum(powers * (mixed**2).mean(1))
    width = round_up(max((losses >= _LOST_VARIANCE * powers @ mixed.var(1)).sum(), 1), _MULTIPLE)
    # Weak mixtures matter less, so they get fewer levels, in the activations and in the weights alike.
    scales = (powers[-width:] / powers[-1]).clip(1e-8) ** 0.25
    squeeze, expand = mixtures[-width:] * scales[:, None], root @ directions[:, -width:] / scales
    size = np.abs(squeeze).max()
    return (squeeze / size).astype(np.float32), (expand * size).astype(np.float32)
