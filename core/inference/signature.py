"""What a graph takes and what its output means, worked out once per model from its shapes and its output.

NCHW and NHWC name the order of a batch's axes: tiles (N), channels (C), rows (H) and columns (W).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arithmetic import divide_up
from ..errors import LandsightError
from ..legend import MAX_CLASSES

_INPUT_TYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}
_MOST_PLAUSIBLE_BANDS = 16  # a longer axis is taken for rows or columns
_SHRINKS = (1, 2, 4, 8, 16, 32)  # the output strides that segmentation networks have


@dataclass(frozen=True)
class InputSpec:
    """The one input of a graph."""

    name: str
    dtype: str
    channels_last: bool  # NHWC rather than NCHW
    channels: int
    batch: int  # 1 where free
    height: int | None  # None where free
    width: int | None

    @property
    def has_fixed_size(self) -> bool:
        """Whether both the height and the width are fixed."""
        return bool(self.height and self.width)

    def arranged(self, batch: np.ndarray) -> np.ndarray:
        """An NHWC batch in this input's axis order and type."""
        if not self.channels_last:
            batch = np.moveaxis(batch, 3, 1)
        return np.ascontiguousarray(batch, self.dtype)


@dataclass(frozen=True)
class OutputSpec:
    """The output of a graph that holds the map."""

    name: str
    channel_axis: int | None  # None when the output has no such axis
    channels: int
    meaning: str  # labels, probabilities or logits; empty until the model has seen imagery
    shrink: int  # input pixels per output pixel


@dataclass(frozen=True)
class InputScaling:
    """Tiles arrive in `dtype`; the graph takes `tile * gain + bias`, by channel."""

    dtype: str
    gain: Sequence[float]
    bias: Sequence[float]

    def equals(self, other: InputScaling) -> bool:
        """Whether two scalings are the same, but for rounding."""
        if self.dtype != other.dtype:
            return False
        return np.allclose([self.gain, self.bias], [other.gain, other.bias], rtol=1e-6, atol=0)


def read_input_spec(inputs: Sequence[tuple[str, str, Sequence[object]]]) -> InputSpec:
    """Works out a graph's input from the name, type and shape of each that ONNX Runtime lists.

    >>> found = read_input_spec([("image", "tensor(float)", ["n", 256, 256, 3])])
    >>> found.channels_last, found.channels, found.height
    (True, 3, 256)
    """
    if len(inputs) != 1 or len(inputs[0][2]) != 4 or inputs[0][1] not in _INPUT_TYPES:
        found = "; ".join(f"{name}: {kind} {list(shape)}" for name, kind, shape in inputs)
        raise LandsightError(f"A segmentation model takes one four-dimensional image, but this one takes {found}.")
    name, kind, shape = inputs[0]
    # A free axis has a name, None or -1 in place of its size.
    batch, first, middle, last = (size if isinstance(size, int) and size > 0 else None for size in shape)
    channels_last = _has_channels_last(first, middle, last)
    channels = last if channels_last else first
    if channels_last is None or channels is None:
        raise LandsightError(
            f"The model's input shape {list(shape)} is ambiguous: it does not show whether it is NCHW or NHWC. "
            "Export it with a fixed number of channels, and free or larger height and width."
        )
    height, width = (first, middle) if channels_last else (middle, last)
    return InputSpec(
        name=name,
        dtype=_INPUT_TYPES[kind],
        channels_last=channels_last,
        channels=channels,
        batch=batch or 1,
        height=height,
        width=width,
    )


def _has_channels_last(first: int | None, middle: int | None, last: int | None) -> bool | None:
    """Tells NHWC from NCHW by the sizes of the axes after the batch (None where free). None if they do not show it."""
    if first is None and last is None:
        return None
    # If only one end is fixed, that is the channels.
    if first is None or last is None:
        return first is None
    # If only one end is short, that is the channels.
    first_is_short = first <= _MOST_PLAUSIBLE_BANDS
    last_is_short = last <= _MOST_PLAUSIBLE_BANDS
    if first_is_short != last_is_short:
        return last_is_short
    # Tiles are usually square.
    if (middle == first) != (middle == last):
        return middle == first
    return None


def choose_output(outputs: dict[str, np.ndarray], input_spec: InputSpec, size: tuple[int, int]) -> OutputSpec:
    """Picks the map among a graph's outputs for a tile of `size` (rows, columns).

    That is the first output that covers the tile at the finest resolution, passing over any named 'aux'.
    """
    readings = (_as_output_spec(name, array, input_spec, size) for name, array in outputs.items())
    maps = [reading for reading in readings if reading is not None]
    if not maps:
        found = ", ".join(f"{name} {list(np.shape(array))}" for name, array in outputs.items())
        raise LandsightError(
            f"For a tile of {size[0]} x {size[1]} pixels the model returns {found}. A segmentation model must "
            "return a map of the same size, or of that size divided by a whole number."
        )
    output_spec = min(maps, key=lambda output_spec: ("aux" in output_spec.name.lower(), output_spec.shrink))
    if output_spec.channels >= MAX_CLASSES:
        raise LandsightError(f"The model has {output_spec.channels} classes; the limit is {MAX_CLASSES - 1}.")
    return output_spec


def _as_output_spec(name: str, array: np.ndarray, input_spec: InputSpec, size: tuple[int, int]) -> OutputSpec | None:
    """Reads an output as a map of a tile of `size`, at the finest resolution that fits. None if it is no such map."""
    channel_axes: list[int | None]
    if np.ndim(array) == 3:
        channel_axes = [None]
    elif np.ndim(array) == 4:
        # If both fit, the output is taken to be laid out like the input.
        channel_axes = [3, 1] if input_spec.channels_last else [1, 3]
    else:
        return None
    for shrink in _SHRINKS:
        expected = [divide_up(side, shrink) for side in size]
        for axis in channel_axes:
            sides = [side for index, side in enumerate(array.shape) if index not in (0, axis)]
            if sides == expected:
                channels = array.shape[axis] if axis else 1
                return OutputSpec(name=name, channel_axis=axis, channels=channels, meaning="", shrink=shrink)
    return None


def meaning_of(scores: Sequence[np.ndarray]) -> str:
    """Tells from a few (channels, rows, columns) outputs whether a model gives labels, probabilities or logits.

    >>> meaning_of([np.array([[[0.2]], [[0.8]]])]), meaning_of([np.array([[[-3.0]], [[0.8]]])])
    ('probabilities', 'logits')
    """
    values = np.concatenate([array.reshape(len(array), -1) for array in scores], 1)
    if not np.isfinite(values).all():
        raise LandsightError("The model returns NaN or infinity for this image. Check SCALE, MEAN and STD.")
    within_one = values.min() >= 0 and values.max() <= 1 + 1e-3
    if len(values) > 1:
        add_up_to_one = within_one and np.allclose(values.sum(0, dtype=float), 1, atol=0.01)
        return "probabilities" if add_up_to_one else "logits"
    if values.dtype.kind != "f":
        return "labels"
    if within_one:
        return "probabilities"
    are_whole = values.min() >= 0 and (values % 1 == 0).all()
    return "labels" if are_whole else "logits"


def decide(scores: np.ndarray, meaning: str, threshold: float) -> np.ndarray:
    """The winning channel of (channels, rows, columns) scores, as bytes.

    A single channel gives 1 where its probability reaches `threshold`, and 0 elsewhere.

    >>> decide(np.array([[[0.9, 0.3]], [[0.1, 0.7]]]), "probabilities", 0.5).tolist()
    [[0, 1]]
    """
    if meaning == "labels":
        if scores.min() < 0 or scores.max() >= MAX_CLASSES - 1:
            raise LandsightError(f"The model returns the label {scores.min()} or {scores.max()}, outside 0 to 254.")
        return scores[0].astype(np.uint8)
    if len(scores) == 1:
        return (scores[0] >= cut_off(meaning, threshold)).view(np.uint8)
    # This is many times as fast as argmax along a short axis. Channels come in rising order, so one that beats the
    # best score so far also has a higher number than the label so far.
    best = scores[0]
    labels = np.zeros(scores.shape[1:], np.uint8)
    for channel, score in enumerate(scores[1:], 1):
        np.maximum(labels, (score > best).view(np.uint8) * np.uint8(channel), out=labels)
        best = np.maximum(best, score)
    return labels


def cut_off(meaning: str, threshold: float) -> float:
    """The score at which a single channel's probability reaches `threshold`."""
    if meaning == "probabilities":
        return threshold
    return float(np.log(threshold / max(1 - threshold, 1e-12)))


def probabilities(scores: np.ndarray, meaning: str) -> np.ndarray:
    """The float32 probability of each class, from (channels, rows, columns) scores. A single channel gives two.

    >>> probabilities(np.zeros((1, 1, 1)), "logits").ravel().tolist()
    [0.5, 0.5]
    """
    scores = scores.astype(np.float32, copy=False)
    if len(scores) == 1:
        background = 1 - scores if meaning == "probabilities" else np.zeros_like(scores)
        scores = np.concatenate([background, scores])
    if meaning == "probabilities":
        return scores
    # Softmax, with the highest score taken off so that nothing overflows.
    exponentials = np.exp(scores - scores.max(0))
    return exponentials / exponentials.sum(0)
