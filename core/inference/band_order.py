"""Tells from an image's pixels which band is which colour.

Many files do not name their bands, and GDAL tags any three as red, green and blue, colour infrared included. But bands
vary together in a typical way: neighbours in the spectrum agree most, and vegetation sets the near infrared apart.
The statistics here depend on no units. tools/forest/order_weights.py fits their weights, which are in
resources/band_order.json.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np

from ..package import RESOURCES

WEIGHTS_FILE = RESOURCES / "band_order.json"
SPECTRUM = ("blue", "green", "red", "nir")
Order = tuple[str, ...]  # the colour of each band of an image

_MOST_CELLS = 1000
_STRONGEST_CORRELATION = 0.998


def order_statistics(sample: np.ndarray) -> np.ndarray:
    """Describes how the bands of a (bands, cells, pixels) sample vary together, pair by pair."""
    # Only the bands of an 8-bit picture share their units. There, blue has less contrast than red.
    contrasts = np.log(sample.std((1, 2)) + 1) if sample.dtype == np.uint8 else np.zeros(len(sample))
    scores = _standardised(sample[:, :: 1 + sample.shape[1] // _MOST_CELLS].astype(np.float32))
    detail = scores - scores.mean(2, keepdims=True)
    brightness = scores.mean(0)
    texture = np.broadcast_to(brightness.std(1, keepdims=True), brightness.shape)
    statistics = []
    for first, second in combinations(range(len(scores)), 2):
        for layers in (scores, detail):
            likeness = _correlation(layers[first], layers[second])
            statistics.append(np.arctanh(np.clip(likeness, -_STRONGEST_CORRELATION, _STRONGEST_CORRELATION)))
        difference = scores[first] - scores[second]
        for other in (brightness, brightness**2, texture, np.abs(difference)):
            statistics.append(_correlation(difference, other))
        statistics.append(np.log((detail[first].std() + 1e-3) / (detail[second].std() + 1e-3)))
        statistics.append(np.tanh(10 * (contrasts[first] - contrasts[second])))
    return np.array(statistics)


def _standardised(sample: np.ndarray) -> np.ndarray:
    """Roots above each band's dark level, with a mean of 0 and a deviation of 1. Clouds and glints are cut off."""
    low, high = np.percentile(sample, [0.5, 94], axis=(1, 2), keepdims=True)
    roots = np.sqrt(np.clip((sample - low) / np.maximum(high - low, 1e-30), 0, 1.5) + 0.1)
    return np.asarray((roots - roots.mean((1, 2), keepdims=True)) / (roots.std((1, 2), keepdims=True) + 1e-9))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).mean() / (first.std() * second.std() + 1e-9))


def in_spectral_order(sample: np.ndarray, order: Order) -> tuple[str, np.ndarray]:
    """The name of an order's set of colours, and the sample with its bands from blue to near infrared."""
    colours = [colour for colour in SPECTRUM if colour in order]
    return " ".join(colours), sample[[order.index(colour) for colour in colours]]


@cache
def _weights() -> dict[str, list[float]]:
    """For each set of colours: a weight for each statistic, and then a constant."""
    return dict(json.loads(WEIGHTS_FILE.read_text(encoding="utf-8")))


def order_probabilities(sample: np.ndarray, orders: Sequence[Order]) -> np.ndarray:
    """How likely each order is, if the sample has one of them."""
    scores = []
    for order in orders:
        colours, arranged = in_spectral_order(sample, order)
        scores.append(np.append(order_statistics(arranged), 1) @ _weights()[colours])
    likelihoods = np.exp(np.subtract(scores, max(scores)))
    return np.asarray(likelihoods / likelihoods.sum())
