"""What a graph takes and what its output means, worked out once per model from its shapes and its output.

NCHW and NHWC name the order of a batch's axes: tiles (N), channels (C), rows (H) and columns (W).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arithmetic import divide_up
from ..errors import LandsightError
from ..language import tr
from ..legend import MAX_CLASSES

_INPUT_TYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}
_MOST_PLAUSIBLE_BANDS = 16  # a longer axis is taken for rows or columns
# Tried in this order where the number of channels is free. One channel comes last, since it broadcasts to any.
_LIKELY_CHANNELS = (3, *range(4, _MOST_PLAUSIBLE_BANDS + 1), 2, 1)
_SHRINKS = (1, 2, 4, 8, 16, 32)  # the output strides that segmentation networks have
_PYRAMID_LEVELS = 3  # Detectors and backbones return at least this many coarse grids, each of another size.
# An output with one of these words in its name holds something else than classes.
_NOT_CLASSES = ("proto", "hidden_state", "embedding", "depth_map", "predicted_depth")
_EXACT_ZEROS = 0.01  # a share of the values that logits never reach, and a measure that is cut off at 0 does


class NoMap(LandsightError):
    """None of a graph's outputs is a map of classes."""

    def __init__(self, message: str, may_depend_on_size: bool = False) -> None:
        super().__init__(message)
        self.may_depend_on_size = may_depend_on_size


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
    # labels, probabilities, logits, or independent: a probability for each class, of which none may be high.
    # It is empty until the model has seen imagery.
    meaning: str
    shrink: float  # input pixels per output pixel
    margin: int = 0  # pixels on each side of a tile that the output leaves out
    others: tuple[str, ...] = ()  # the names of other outputs that are as good a map, and are not used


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


def input_candidates(inputs: Sequence[tuple[str, str, Sequence[object]]], bands: int = 0) -> list[InputSpec]:
    """The ways to read a graph's input, the likeliest first, from each name, type and shape that ONNX Runtime lists.

    There are several if the number of channels is free. `bands` is how many the user has chosen, if any.

    >>> [found] = input_candidates([("image", "tensor(float)", ["n", 256, 256, 3])])
    >>> found.channels_last, found.channels, found.height
    (True, 3, 256)
    """
    if len(inputs) != 1 or len(inputs[0][2]) != 4 or inputs[0][1] not in _INPUT_TYPES:
        found = "; ".join(f"{name}: {kind} {list(shape)}" for name, kind, shape in inputs)
        raise LandsightError(
            tr("A segmentation model takes one four-dimensional image, but this one takes {found}.", found=found)
        )
    name, kind, shape = inputs[0]
    # A free axis has a name, None or -1 in place of its size.
    batch, first, middle, last = (size if isinstance(size, int) and size > 0 else None for size in shape)
    layouts = _layouts(first, middle, last)
    if not layouts:
        raise LandsightError(
            tr(
                "The model's input shape {shape} is ambiguous: it does not show whether it is NCHW or NHWC. Export it "
                "with a fixed number of channels, and free or larger height and width.",
                shape=list(shape),
            )
        )
    candidates = []
    for count in filter(None, (bands, *_LIKELY_CHANNELS)):
        for channels_last in layouts:
            height, width, channels = (first, middle, last) if channels_last else (middle, last, first)
            candidates.append(
                InputSpec(
                    name=name,
                    dtype=_INPUT_TYPES[kind],
                    channels_last=channels_last,
                    channels=channels or count,
                    batch=batch or 1,
                    height=height,
                    width=width,
                )
            )
    return list(dict.fromkeys(candidates))


def _layouts(first: int | None, middle: int | None, last: int | None) -> list[bool]:
    """Whether the channels come last, by the sizes of the axes after the batch (None where free).

    It gives both answers if only a trial can tell, and none if even that cannot.
    """
    if first is None and last is None:
        return [False, True]
    if first is None or last is None:
        # The fixed end is the channels, unless it is a side of a tile of fixed size.
        is_a_side = middle is not None and (first or last or 0) > _MOST_PLAUSIBLE_BANDS
        return [(first is None) != is_a_side]
    # If only one end is short, that is the channels.
    first_is_short = first <= _MOST_PLAUSIBLE_BANDS
    last_is_short = last <= _MOST_PLAUSIBLE_BANDS
    if first_is_short != last_is_short:
        return [last_is_short]
    # Tiles are usually square.
    if (middle == first) != (middle == last):
        return [middle == first]
    return []


def choose_output(outputs: dict[str, np.ndarray], input_spec: InputSpec, size: tuple[int, int]) -> OutputSpec:
    """Picks the map among a graph's outputs for a tile of `size` (rows, columns).

    That is the first output that covers the tile at the finest resolution, passing over any named 'aux'.
    """
    shapes = {name: array.shape for name, array in outputs.items() if isinstance(array, np.ndarray)}
    readings = (_as_output_spec(name, shape, input_spec, size) for name, shape in shapes.items())
    maps = [reading for reading in readings if reading is not None]
    found = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
    returns = tr(
        "For a tile of {height} x {width} pixels the model returns {found}.", height=size[0], width=size[1], found=found
    )
    if not maps:
        raise NoMap(
            tr("{returns} A segmentation model must return a map of the tile, or of its centre.", returns=returns),
            may_depend_on_size=any(map(_is_square_grid, shapes.values())),
        )
    best = min(maps, key=_rank)
    if _finds_objects(best, maps, shapes) or any(word in best.name.lower() for word in _NOT_CLASSES):
        raise NoMap(
            tr(
                "{returns} These are objects or features, as from detection, instance segmentation or a backbone. "
                "Landsight runs only semantic segmentation models, which give a class to every pixel.",
                returns=returns,
            )
        )
    if best.channels >= MAX_CLASSES:
        raise NoMap(
            tr(
                "The model has {channels} classes; the limit is {max_classes}.",
                channels=best.channels,
                max_classes=MAX_CLASSES - 1,
            )
        )
    return replace(best, others=tuple(other.name for other in maps if other != best and _rank(other) == _rank(best)))


def _is_square_grid(shape: tuple[int, ...]) -> bool:
    """Whether an output could be the map of a square tile: some graphs return that size whatever they are given."""
    return len(shape) in (3, 4) and shape[-2] > _MOST_PLAUSIBLE_BANDS and shape[-2] in (shape[-1], shape[-3])


def _rank(output_spec: OutputSpec) -> tuple[bool, float, int]:
    return "aux" in output_spec.name.lower(), output_spec.shrink, output_spec.margin


def _finds_objects(best: OutputSpec, maps: Sequence[OutputSpec], shapes: dict[str, tuple[int, ...]]) -> bool:
    """Whether what looks like a map is only a step on the way to objects.

    YOLO returns coarse prototypes and a table of boxes; MaskFormer returns a mask for each row of a table.
    """
    map_names = {output_spec.name for output_spec in maps}
    tables = [shape for name, shape in shapes.items() if len(shape) == 3 and name not in map_names]
    is_coarse = best.shrink > 2
    if any(is_coarse or rows == best.channels > 1 for _, rows, _ in tables):
        return True
    return is_coarse and len({output_spec.shrink for output_spec in maps}) >= _PYRAMID_LEVELS


def _as_output_spec(
    name: str, shape: tuple[int, ...], input_spec: InputSpec, size: tuple[int, int]
) -> OutputSpec | None:
    """Reads an output as a map of a tile of `size`, at the finest resolution that fits. None if it is no such map."""
    channel_axes: list[int | None]
    if len(shape) == 3:
        channel_axes = [None]
    elif len(shape) == 4:
        # If both fit, the output is taken to be laid out like the input.
        channel_axes = [3, 1] if input_spec.channels_last else [1, 3]
    else:
        return None
    readings = []
    for axis in channel_axes:
        sides = [side for index, side in enumerate(shape) if index not in (0, axis)]
        if shape[0] == input_spec.batch and (fit := _fit(sides, size, input_spec.has_fixed_size)):
            channels = shape[axis] if axis else 1
            readings.append(OutputSpec(name, axis, channels, meaning="", shrink=fit[0], margin=fit[1]))
    return min(readings, key=_rank, default=None)


def _fit(sides: Sequence[int], size: tuple[int, int], is_fixed: bool) -> tuple[float, int] | None:
    """The shrink and the margin that give an output these sides for a tile of `size`, if any do.

    >>> [_fit([side, side], (512, 512), is_fixed=True) for side in (128, 448, 1024)]
    [(4, 0), (1, 32), None]
    """
    for shrink in _SHRINKS:
        if list(sides) == [divide_up(side, shrink) for side in size]:
            return shrink, 0
    lost_rows, lost_columns = size[0] - sides[0], size[1] - sides[1]
    if lost_rows <= 0 or sides[0] * _SHRINKS[-1] < size[0]:
        return None
    if lost_rows == lost_columns and lost_rows % 2 == 0 and (2 * sides[0] > size[0] or not is_fixed):
        return 1, lost_rows // 2
    if is_fixed and size[0] * sides[1] == size[1] * sides[0]:
        return size[0] / sides[0], 0
    return None


def meaning_of(scores: Sequence[np.ndarray], last_operator: str = "") -> str:
    """Tells what a model gives, from a few (channels, rows, columns) outputs and the operator that made them.

    >>> meaning_of([np.array([[[0.2]], [[0.8]]])]), meaning_of([np.array([[[-3.0]], [[0.8]]])])
    ('probabilities', 'logits')
    """
    values = np.concatenate([array.reshape(len(array), -1) for array in scores], 1)
    if not np.isfinite(values).all():
        raise LandsightError(tr("The model returns NaN or infinity for this image. Check SCALE, MEAN and STD."))
    within_one = values.min() >= 0 and values.max() <= 1 + 1e-3
    if len(values) > 1:
        if last_operator == "Sigmoid" and len(values) < MAX_CLASSES - 1:
            return "independent"
        add_up_to_one = within_one and np.allclose(values.sum(0, dtype=float), 1, atol=0.01)
        return "probabilities" if add_up_to_one else "logits"
    if values.dtype.kind != "f" or last_operator == "ArgMax":
        return "labels"
    if within_one:
        return "probabilities"
    if values.min() >= 0 and (values % 1 == 0).all():
        return "labels"
    if last_operator in ("Relu", "Softplus") or (values.min() == 0 and np.mean(values == 0) > _EXACT_ZEROS):
        raise LandsightError(
            tr(
                "The model returns a measure, here from {least:.3g} to {most:.3g}, such as a height. Landsight runs "
                "only segmentation models, which give a class to every pixel.",
                least=values.min(),
                most=values.max(),
            )
        )
    return "logits"


def decide(scores: np.ndarray, meaning: str, threshold: float) -> np.ndarray:
    """The winning channel of (channels, rows, columns) scores, as bytes.

    A single channel gives 1 where its probability reaches `threshold`, and 0 elsewhere. Independent probabilities give
    the number after the last channel where none reaches it.

    >>> decide(np.array([[[0.9, 0.3]], [[0.1, 0.7]]]), "probabilities", 0.5).tolist()
    [[0, 1]]
    """
    if meaning == "labels":
        if scores.min() < 0 or scores.max() >= MAX_CLASSES - 1:
            raise LandsightError(
                tr(
                    "The model returns the label {least} or {most}, outside 0 to 254.",
                    least=scores.min(),
                    most=scores.max(),
                )
            )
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
    if meaning == "independent":
        labels[best < threshold] = len(scores)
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
    if meaning == "independent":
        return np.concatenate([scores, 1 - scores.max(0, keepdims=True)])
    if len(scores) == 1:
        background = 1 - scores if meaning == "probabilities" else np.zeros_like(scores)
        scores = np.concatenate([background, scores])
    if meaning == "probabilities":
        return scores
    # Softmax, with the highest score taken off so that nothing overflows.
    exponentials = np.exp(scores - scores.max(0))
    return exponentials / exponentials.sum(0)
