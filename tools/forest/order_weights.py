"""Fits the weights by which core/inference/band_order.py tells which band is which colour."""

from __future__ import annotations

import json
from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from landsight.core.inference.band_order import SPECTRUM, WEIGHTS_FILE, in_spectral_order, order_statistics
from landsight.core.inference.tone import as_cells

from .scenes import Scene

# The orders that files really have. A wrong reading takes one of them for another.
_FOUR = ("blue green red nir", "red green blue nir", "nir red green blue", "nir green blue red")
_THREE = ("red green blue", "blue green red", "nir red green", "green red nir")
_WINDOWS_PER_SOURCE = 50
_PENALTY = 0.003


def _samples(scenes: list[Scene], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """As many from each data set, half of them as a linear sensor would see them."""
    for source in sorted({scene.source for scene in scenes}):
        own = [scene for scene in scenes if scene.source == source]
        for _ in range(_WINDOWS_PER_SOURCE):
            pixels, side = own[rng.integers(len(own))].pixels, rng.choice([170, 320, 640])
            top, left = (rng.integers(max(length - side, 0) + 1) for length in pixels.shape[1:])
            cells = as_cells(pixels[:, top : top + side, left : left + side])
            cells = cells[:, :: 1 + cells.shape[1] // 200]
            yield cells if rng.random() < 0.5 else cells.astype(np.float32) ** rng.choice([1, 2, 2])


def _fit(samples: list[np.ndarray], names: tuple[str, ...]) -> dict[str, list[float]]:
    """A conditional logit: of all readings of a file, the true one should score highest."""
    orders = [tuple(name.split()) for name in names]
    sets = sorted({in_spectral_order(np.arange(4), order)[0] for order in orders})
    readings, truths = [], []
    for sample in samples:
        for truth, stored in enumerate(orders):
            if len(sample) == 4 or "nir" not in stored:
                bands = sample[[SPECTRUM.index(colour) for colour in stored]]
                row = []
                for colours, arranged in (in_spectral_order(bands, order) for order in orders):
                    statistics = np.append(order_statistics(arranged), 1)
                    row.append(np.concatenate([statistics * (colours == other) for other in sets]))
                readings.append(row)
                truths.append(truth)
    table, rows = np.array(readings), np.arange(len(truths))

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(table @ weights, 1)
        slope = np.einsum("nr,nrs->s", np.exp(logs), table) / len(rows) - table[rows, truths].mean(0)
        return -logs[rows, truths].mean() + _PENALTY * weights @ weights, slope + 2 * _PENALTY * weights

    weights = optimize.minimize(cost, np.zeros(table.shape[2]), jac=True, method="L-BFGS-B").x
    return dict(zip(sets, weights.round(3).reshape(len(sets), -1).tolist(), strict=True))


def write_order_weights(scenes: list[Scene]) -> None:
    samples = list(_samples(scenes, np.random.default_rng(0)))
    weights = _fit([sample for sample in samples if len(sample) == 4], _FOUR) | _fit(samples, _THREE)
    WEIGHTS_FILE.write_text(json.dumps(weights).replace("], ", "],\n ") + "\n", encoding="utf-8")
