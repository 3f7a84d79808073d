"""Finds out what a model's file does not say, by running the model on made-up tiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arithmetic import round_up
from ..errors import LandsightError
from ..language import tr
from .sessions import is_cuda_error
from .signature import InputSpec, NoMap, OutputSpec, choose_output

MIN_HALO = 16
MAX_HALO = 256
_HALO_MULTIPLE = 8
# Rows and columns of the trial tiles, for a model that leaves them free. They differ, so that the axes cannot be
# confused. The usual strides divide the first size, and none divides the second.
_USUAL_SIZE = (128, 192)
_ODD_SIZE = (67, 93)
# Many graphs declare a free size, but work only at the size that they were exported at. These are the common ones.
_EXPORT_SIDES = (128, 224, 256, 320, 384, 448, 512, 513, 518, 640, 768, 1024)
# The strip that measures the reach. A third of it is the shift, and half of the overlap that is left holds MAX_HALO.
_STRIP_SIZE = (64, 3 * MAX_HALO)
_NOISE_PATCH = 4  # pixels a side
# A tile's border affects a column if it moves the scores there by this share of their standard deviation.
_NOTICEABLE_CHANGE = 0.01
# Shifts that tell a cropped output from a shrunken one. The longest that fits is used: more strides divide it.
_TELLING_SHIFTS = (64, 32, 16, 8, 4, 2, 1)
_CLEARLY_SMALLER = 0.5  # times the other reading's mismatch


def trial_size(input_spec: InputSpec, free_size: tuple[int, int] = _USUAL_SIZE, margin: int = 0) -> tuple[int, int]:
    """The rows and columns of a trial tile: the model's own where they are fixed."""
    return input_spec.height or free_size[0] + 2 * margin, input_spec.width or free_size[1] + 2 * margin


def outputs_for_zeros(session: Any, input_spec: InputSpec, size: tuple[int, int]) -> dict[str, np.ndarray]:
    """Every output of the graph, by name, for a blank tile of this size."""
    zeros = np.zeros((input_spec.batch, *size, input_spec.channels), np.float32)
    outputs = session.run(None, {input_spec.name: input_spec.arranged(zeros)})
    names = [node.name for node in session.get_outputs()]
    return dict(zip(names, outputs, strict=True))


def find_signature(session: Any, candidates: Sequence[InputSpec]) -> tuple[InputSpec, OutputSpec]:
    """The first of the candidates for a graph's input for which it returns a map, and that output.

    Where none works at a free size, the common fixed sizes are tried.
    """
    fixed = [
        replace(candidate, height=candidate.height or side, width=candidate.width or side)
        for side in _EXPORT_SIDES
        for candidate in candidates
        if not candidate.has_fixed_size
    ]
    failures: list[Exception] = []
    for input_spec in [*candidates, *fixed]:
        size = trial_size(input_spec)
        try:
            outputs = outputs_for_zeros(session, input_spec, size)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            if is_cuda_error(error):
                raise
            failures.append(error)
            continue
        try:
            output_spec = choose_output(outputs, input_spec, size)
        except NoMap as error:
            failures.append(error)
            if not error.may_depend_on_size:
                break
            continue
        # A graph that crops and takes only some sizes has another margin at each.
        if not output_spec.margin or input_spec.has_fixed_size or takes_any_size(session, input_spec, output_spec):
            return input_spec, output_spec
    raise _no_signature(failures)


def _no_signature(failures: Sequence[Exception]) -> LandsightError:
    for failure in failures:
        if isinstance(failure, NoMap):
            return failure
    return LandsightError(
        tr(
            "The model fails on every tile that was tried. Export it with its size and its number of channels fixed. "
            "ONNX Runtime says: {failure}",
            failure=failures[0] if failures else tr("nothing"),
        )
    )


def takes_any_size(session: Any, input_spec: InputSpec, output_spec: OutputSpec) -> bool:
    """Whether the model labels every pixel of a tile of odd size, but for the margin that it always crops.

    Then tiles need no padding, and the image's edges come out as in one untiled run.
    """
    if input_spec.has_fixed_size:
        return False
    size = trial_size(input_spec, _ODD_SIZE, output_spec.margin)
    try:
        found = choose_output(outputs_for_zeros(session, input_spec, size), input_spec, size)
    except Exception:  # U-Nets fail where their halves do not fit together.
        return False
    return found == output_spec and output_spec.shrink == 1


def shifted_strips(
    input_spec: InputSpec, margin: int, stride: int, samples: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Two (rows, columns, channels) views of one strip of noise, and how many columns further on the second starts."""
    height, width = trial_size(input_spec, _STRIP_SIZE, margin)
    labelled_width = width - 2 * margin
    shift = min(round_up(labelled_width / 3, stride), labelled_width // 2)
    return *_shifted_noise((height, width), shift, samples), shift


def _shifted_noise(size: tuple[int, int], shift: int, samples: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The noise is patchy and in the samples' own range, so that a uniform scene cannot hide what the model does."""
    height, width = size
    pixels = np.concatenate([sample.reshape(-1, sample.shape[2]) for sample in samples])
    shape = (height // _NOISE_PATCH + 1, (width + shift) // _NOISE_PATCH + 1, pixels.shape[1])
    patches = np.random.default_rng(0).uniform(pixels.min(0), pixels.max(0), shape)
    noise = patches.repeat(_NOISE_PATCH, 0).repeat(_NOISE_PATCH, 1)[:height].astype(pixels.dtype)
    return noise[:, :width], noise[:, shift : shift + width]


def cropped_or_shrunken(
    output_of: Callable[[np.ndarray], np.ndarray], side: int, output_spec: OutputSpec, samples: Sequence[np.ndarray]
) -> OutputSpec:
    """Settles whether the smaller output of a square tile is the tile's centre, or all of it at a coarser resolution.

    Their shapes are alike. But when the image moves, a centre moves just as far, and a coarser map less far.
    `output_of` gives the graph's own (channels, rows, columns) output for a tile. In doubt, `output_spec` stands.
    """
    output_side = round(side / output_spec.shrink) - 2 * output_spec.margin
    margin, is_uneven = divmod(side - output_side, 2)
    if not margin or is_uneven:
        return output_spec
    shift = next((shift for shift in _TELLING_SHIFTS if shift <= output_side // 2), 0)
    coarse_shift = round(shift * output_side / side)
    if not coarse_shift:
        return output_spec
    first, second = map(output_of, _shifted_noise((side, side), shift, samples))
    if_cropped = np.median(_change_by_column(first, second, shift))
    if_shrunken = np.median(_change_by_column(first, second, coarse_shift))
    if if_cropped < _CLEARLY_SMALLER * if_shrunken:
        return replace(output_spec, shrink=1, margin=margin)
    if if_shrunken < _CLEARLY_SMALLER * if_cropped:
        return replace(output_spec, shrink=side / output_side, margin=0)
    return output_spec


def _change_by_column(first: np.ndarray, second: np.ndarray, shift: int) -> np.ndarray:
    """How much two (channels, rows, columns) outputs differ in each column that they share."""
    difference = first[..., shift:].astype(np.float32) - second[..., :-shift].astype(np.float32)
    return np.abs(difference).mean((0, 1))


def reach(first: np.ndarray, second: np.ndarray, shift: int) -> int:
    """How many pixels into a tile its border changes the scores.

    Both are (channels, rows, columns) scores of one strip, and `second` saw it from `shift` columns further on.

    >>> first = np.arange(12.0).reshape(1, 1, 12)
    >>> second = first + 2
    >>> second[..., :3] = 0
    >>> reach(first, second, shift=2)
    3
    """
    change = _change_by_column(first, second, shift)
    # The other half shows the far border of the first tile.
    change = change[: len(change) // 2]
    spread = first.astype(np.float32).std((1, 2)).mean()
    affected = np.flatnonzero(change > _NOTICEABLE_CHANGE * spread + 1e-6)
    return int(affected[-1]) + 1 if len(affected) else 0


def halo_for(measured_reach: int, overlap: float, input_spec: InputSpec) -> int:
    """The halo in pixels that covers the model's reach, and the `overlap` (per cent of a tile) that its author asks."""
    # Two neighbouring tiles each give half of the overlap.
    asked = overlap / 200 * (input_spec.width or 0)
    return int(np.clip(round_up(max(measured_reach, asked), _HALO_MULTIPLE), MIN_HALO, MAX_HALO))
