"""Finds out what a model's file does not say, by running the model on made-up tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arithmetic import round_up
from .signature import InputSpec, OutputSpec, choose_output

MIN_HALO = 16
MAX_HALO = 256
_HALO_MULTIPLE = 8
# Rows and columns of the trial tiles, for a model that leaves them free. They differ, so that the axes cannot be
# confused. The usual strides divide the first size, and none divides the second.
_USUAL_SIZE = (128, 192)
_ODD_SIZE = (67, 93)
# The strip that measures the reach. A third of it is the shift, and half of the overlap that is left holds MAX_HALO.
_STRIP_SIZE = (64, 3 * MAX_HALO)
_NOISE_PATCH = 4  # pixels a side
# A tile's border affects a column if it moves the scores there by this share of their standard deviation.
_NOTICEABLE_CHANGE = 0.01


def trial_size(input_spec: InputSpec, free_size: tuple[int, int] = _USUAL_SIZE) -> tuple[int, int]:
    """The rows and columns of a trial tile: the model's own where they are fixed."""
    return input_spec.height or free_size[0], input_spec.width or free_size[1]


def outputs_for_zeros(session: Any, input_spec: InputSpec, size: tuple[int, int]) -> dict[str, np.ndarray]:
    """Every output of the graph, by name, for a blank tile of this size."""
    zeros = np.zeros((input_spec.batch, *size, input_spec.channels), np.float32)
    outputs = session.run(None, {input_spec.name: input_spec.arranged(zeros)})
    names = [node.name for node in session.get_outputs()]
    return dict(zip(names, outputs, strict=True))


def takes_any_size(session: Any, input_spec: InputSpec, output_spec: OutputSpec) -> bool:
    """Whether the model labels every pixel of a tile of odd size.

    Then tiles need no padding, and the image's edges come out as in one untiled run.
    """
    if input_spec.has_fixed_size:
        return False
    size = trial_size(input_spec, _ODD_SIZE)
    try:
        found = choose_output(outputs_for_zeros(session, input_spec, size), input_spec, size)
    except Exception:  # U-Nets fail where their halves do not fit together.
        return False
    return found == output_spec and output_spec.shrink == 1


def shifted_strips(
    input_spec: InputSpec, stride: int, samples: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Two (rows, columns, channels) views of one strip of noise, and how many columns further on the second starts.

    The noise is patchy and in the samples' own range, so that a uniform scene cannot hide the model's reach.
    """
    height, width = trial_size(input_spec, _STRIP_SIZE)
    shift = min(round_up(width / 3, stride), width // 2)
    pixels = np.concatenate([sample.reshape(-1, sample.shape[2]) for sample in samples])
    shape = (height // _NOISE_PATCH + 1, (width + shift) // _NOISE_PATCH + 1, pixels.shape[1])
    patches = np.random.default_rng(0).uniform(pixels.min(0), pixels.max(0), shape)
    noise = patches.repeat(_NOISE_PATCH, 0).repeat(_NOISE_PATCH, 1)[:height].astype(pixels.dtype)
    return noise[:, :width], noise[:, shift : shift + width], shift


def reach(first: np.ndarray, second: np.ndarray, shift: int) -> int:
    """How many pixels into a tile its border changes the scores.

    Both are (channels, rows, columns) scores of one strip, and `second` saw it from `shift` columns further on.

    >>> first = np.arange(12.0).reshape(1, 1, 12)
    >>> second = first + 2
    >>> second[..., :3] = 0
    >>> reach(first, second, shift=2)
    3
    """
    first = first.astype(np.float32)
    second = second.astype(np.float32)
    change = np.abs(first[..., shift:] - second[..., :-shift]).mean((0, 1))
    # The other half shows the far border of the first tile.
    change = change[: len(change) // 2]
    spread = first.std((1, 2)).mean()
    affected = np.flatnonzero(change > _NOTICEABLE_CHANGE * spread + 1e-6)
    return int(affected[-1]) + 1 if len(affected) else 0


def halo_for(measured_reach: int, overlap: float, input_spec: InputSpec) -> int:
    """The halo in pixels that covers the model's reach, and the `overlap` (per cent of a tile) that its author asks."""
    # Two neighbouring tiles each give half of the overlap.
    asked = overlap / 200 * (input_spec.width or 0)
    return int(np.clip(round_up(max(measured_reach, asked), _HALO_MULTIPLE), MIN_HALO, MAX_HALO))
