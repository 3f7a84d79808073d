"""How a graph is fed and what its answer means, worked out once per model from its shapes and its output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import LandsightError
from ..legend import MAX_CLASSES

_INPUT_TYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}
_MOST_PLAUSIBLE_BANDS = 16


@dataclass(frozen=True)
class InputSpec:
    name: str
    dtype: str
    channels_last: bool
    channels: int
    batch: int
    height: int | None  # None where free
    width: int | None


@dataclass(frozen=True)
class OutputSpec:
    name: str
    channel_axis: int | None  # None when the output has no such axis
    channels: int
    meaning: str  # labels, probabilities or logits
    shrink: int  # input pixels per output pixel


@dataclass(frozen=True)
class InputScaling:
    """Tiles arrive in `dtype`; the graph takes `tile * gain + bias`, by channel."""

    dtype: str
    gain: Sequence[float]
    bias: Sequence[float]

    def equals(self, other: InputScaling) -> bool:
        return self.dtype == other.dtype and np.allclose([self.gain, self.bias], [other.gain, other.bias], 1e-6, 0)


def read_input_spec(inputs: Sequence[tuple[str, str, Sequence[object]]]) -> InputSpec:
    """From each input's name, type and shape."""
    if len(inputs) != 1 or len(inputs[0][2]) != 4 or inputs[0][1] not in _INPUT_TYPES:
        found = "; ".join(f"{name}: {kind} {list(shape)}" for name, kind, shape in inputs)
        raise LandsightError(f"A segmentation model takes one four-dimensional image, but this one takes {found}.")
    name, kind, shape = inputs[0]
    batch, first, middle, last = (size if isinstance(size, int) and size > 0 else None for size in shape)
    few = [size is not None and size <= _MOST_PLAUSIBLE_BANDS for size in (first, last)]
    # Each clue is a pair: (speaks for NCHW, speaks for NHWC).
    clues = [(first is not None, last is not None), (few[0], few[1]), (middle == last, middle == first)]
    channels_last = next((nhwc for nchw, nhwc in clues if nchw != nhwc and (first or last)), None)
    channels = last if channels_last else first
    if channels_last is None or channels is None:
        raise LandsightError(
            f"The model's input shape {list(shape)} is ambiguous: it does not show whether it is NCHW or NHWC. "
            "Export it with a fixed number of channels, and free or larger height and width."
        )
    height, width = (first, middle) if channels_last else (middle, last)
    return InputSpec(name, _INPUT_TYPES[kind], channels_last, channels, batch or 1, height, width)


def choose_output(outputs: dict[str, np.ndarray], input_spec: InputSpec, size: tuple[int, int]) -> OutputSpec:
    """The first output that covers the tile at the finest resolution, passing over any named 'aux'."""
    answers = [
        output_spec
        for name, array in outputs.items()
        if (output_spec := _as_output_spec(name, array, input_spec, size))
    ]
    if not answers:
        found = ", ".join(f"{name} {list(np.shape(array))}" for name, array in outputs.items())
        raise LandsightError(
            f"For a tile of {size[0]} x {size[1]} pixels the model returns {found}. A segmentation model must "
            "return a map of the same size, or of that size divided by a whole number."
        )
    output_spec = min(answers, key=lambda output_spec: ("aux" in output_spec.name.lower(), output_spec.shrink))
    if output_spec.channels >= MAX_CLASSES:
        raise LandsightError(f"The model has {output_spec.channels} classes; the limit is {MAX_CLASSES - 1}.")
    return output_spec


def _as_output_spec(name: str, array: np.ndarray, input_spec: InputSpec, size: tuple[int, int]) -> OutputSpec | None:
    axes: list[int | None] = {3: [None], 4: [3, 1] if input_spec.channels_last else [1, 3]}.get(np.ndim(array), [])  # type: ignore[assignment]
    options = []
    for axis in axes:
        height, width = (side for index, side in enumerate(array.shape) if index not in (0, axis))
        for shrink in (1, 2, 4, 8, 16, 32):
            if (height, width) == (-(-size[0] // shrink), -(-size[1] // shrink)):
                options.append(OutputSpec(name, axis, array.shape[axis] if axis else 1, "", shrink))
    return min(options, key=lambda output_spec: output_spec.shrink, default=None)


def meaning_of(scores: Sequence[np.ndarray]) -> str:
    """From a few (channels, rows, columns) outputs."""
    values = np.concatenate([array.reshape(len(array), -1) for array in scores], 1)
    if not np.isfinite(values).all():
        raise LandsightError("The model returns NaN or infinity for this image. Check SCALE, MEAN and STD.")
    within_one = values.min() >= 0 and values.max() <= 1 + 1e-3
    if len(values) == 1:
        whole = values.dtype.kind != "f" or (values.min() >= 0 and not within_one and (values % 1 == 0).all())
        return "labels" if whole else "probabilities" if within_one else "logits"
    return "probabilities" if within_one and np.allclose(values.sum(0, dtype=float), 1, atol=0.01) else "logits"


def decide(scores: np.ndarray, meaning: str, threshold: float) -> np.ndarray:
    """The winning channel of (channels, rows, columns) scores. A single channel gives 0 or 1."""
    if meaning == "labels":
        if scores.min() < 0 or scores.max() >= MAX_CLASSES - 1:
            raise LandsightError(f"The model returns the label {scores.min()} or {scores.max()}, outside 0 to 254.")
        return scores[0].astype(np.uint8)
    if len(scores) == 1:
        return (scores[0] >= cut_off(meaning, threshold)).view(np.uint8)
    # Many times as fast as argmax along a short axis.
    best, labels = scores[0], np.zeros(scores.shape[1:], np.uint8)
    for channel, score in enumerate(scores[1:], 1):
        np.maximum(labels, (score > best).view(np.uint8) * np.uint8(channel), out=labels)
        best = np.maximum(best, score)
    return labels


def cut_off(meaning: str, threshold: float) -> float:
    return threshold if meaning == "probabilities" else float(np.log(threshold / max(1 - threshold, 1e-12)))


def probabilities(scores: np.ndarray, meaning: str) -> np.ndarray:
    """Of each class. A single channel gives two."""
    scores = scores.astype(np.float32, copy=False)
    if len(scores) == 1:
        scores = np.concatenate([1 - scores if meaning == "probabilities" else np.zeros_like(scores), scores])
    if meaning == "probabilities":
        return scores
    odds = np.exp(scores - scores.max(0))
    return odds / odds.sum(0)
