"""Finds the largest tile that a network can work on in a graphics card's memory."""

from __future__ import annotations

import json
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..options import MAX_TILE, MIN_TILE
from ..runtime.service import LANES
from .probing import outputs_for_zeros
from .sessions import profiling_session
from .signature import InputSpec

# Many CUDA and cuDNN kernels count the values of a tensor in 32-bit integers.
MOST_VALUES = 2**31 - 1
# A run holds about this many tensors of the largest size at once: a layer's input, output, shortcut and workspace.
_TENSORS_AT_ONCE = 4
_SMALL_SIDE = 128  # of the first trial tile; the second has twice the side
_WEIGHT_COPIES = 2  # float32, and the float16 variant with the copy that loading it makes


@dataclass(frozen=True)
class TensorSizes:
    """How many values each tensor of a graph holds for a square tile of _SMALL_SIDE, and of twice that."""

    small: np.ndarray
    large: np.ndarray

    def largest(self, side: int) -> float:
        """The values in the largest tensor for a tile of this side. Attention grows faster than the tile's area."""
        powers = np.log2(self.large / self.small).round()
        return float((self.large * (side / (2 * _SMALL_SIDE)) ** powers).max())


def measure_tensors(path: Path, input_spec: InputSpec) -> TensorSizes:
    """Runs a model of free size on two small tiles on the CPU, and reads the sizes from ONNX Runtime's profile."""
    with tempfile.TemporaryDirectory() as folder:
        session = profiling_session(path, Path(folder))
        try:
            for side in (_SMALL_SIDE, 2 * _SMALL_SIDE):
                outputs_for_zeros(session, input_spec, (side, side))
        finally:
            profile = Path(session.end_profiling())
        events = json.loads(profile.read_text(encoding="utf-8", errors="replace"), strict=False)
    sizes: dict[str, list[int]] = {}  # for each node, one for each run
    for event in events:
        outputs = event.get("args", {}).get("output_type_shape", [])
        counts = [math.prod(shape) for output in outputs for shape in output.values()]
        if counts:
            sizes.setdefault(event["name"], []).append(max(*counts, 1))
    return TensorSizes(
        small=np.array([runs[0] for runs in sizes.values()], float),
        large=np.array([runs[-1] for runs in sizes.values()], float),
    )


def largest_tile(sizes: TensorSizes, memory: int | None, model_bytes: int, bytes_per_value: int) -> int:
    """The longest side, with the halo, that stays within MOST_VALUES and within `memory` bytes, if that is known."""
    most_values = float(MOST_VALUES)
    if memory is not None:
        for_tensors = memory - _WEIGHT_COPIES * model_bytes
        most_values = min(most_values, for_tensors / (LANES * _TENSORS_AT_ONCE * bytes_per_value))
    sides = range(MAX_TILE, MIN_TILE, -MIN_TILE)
    return next((side for side in sides if sizes.largest(side) <= most_values), MIN_TILE)
