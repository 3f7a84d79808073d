"""NDVI from raw band values, and classes from NDVI."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..errors import LandsightError
from ..rasters.raster import Band

MAX_THRESHOLDS = 100


@dataclass(frozen=True)
class Rule:
    """`classes[i]` lies between `thresholds[i - 1]`, included, and `thresholds[i]`."""

    thresholds: tuple[float, ...]
    classes: tuple[int, ...]

    def __post_init__(self) -> None:
        given = ",".join(f"{threshold:g}" for threshold in self.thresholds)
        if len(self.thresholds) > MAX_THRESHOLDS:
            raise LandsightError(f"There are {len(self.thresholds)} THRESHOLDS; the limit is {MAX_THRESHOLDS}.")
        if not all(-1 <= t <= 1 for t in self.thresholds) or any(a >= b for a, b in pairwise(self.thresholds)):
            raise LandsightError(f"THRESHOLDS must rise from -1 to 1, like 0.2,0.5, but they are {given}.")
        if len(self.classes) != len(self.thresholds) + 1:
            raise LandsightError(
                f"The THRESHOLDS {given} make {len(self.thresholds) + 1} intervals, but there are "
                f"{len(self.classes)} CLASSES. Give one class for each interval, from low NDVI to high."
            )

    def as_text(self) -> dict[str, str]:
        """As the parameters take it."""
        return {"THRESHOLDS": ",".join(map(str, self.thresholds)), "CLASSES": ",".join(map(str, self.classes))}


def ndvi(values: np.ndarray, red: Band, nir: Band) -> np.ndarray:
    """From (2, ...) raw red and NIR; NaN where both are zero.

    Negative reflectance, common over water after atmospheric correction, counts as zero:
    a negative sum would flip the sign and turn water into forest.
    """
    both = values.astype(np.float64 if values.dtype == np.float64 else np.float32)
    for layer, band in zip(both, (red, nir), strict=True):
        # A shared scale cancels, so whole numbers stay exact and ties with a threshold stay ties.
        if band.offset:
            layer += band.offset / band.scale
        if band.scale != abs(red.scale):
            layer *= band.scale / abs(red.scale)
        if values.dtype.kind != "u" or band.offset < 0 or band.scale < 0:
            np.maximum(layer, 0, out=layer)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        index = both[1] - both[0]
        both[1] += both[0]
        index /= both[1]
    return index.astype(np.float32, copy=False)


def classify(index: np.ndarray, thresholds: Sequence[float], classes: np.ndarray, nodata: int) -> np.ndarray:
    """Adds up the step at each threshold, which is several times as fast as a table look-up."""
    steps = np.diff(classes, prepend=classes.dtype.type(nodata))  # unsigned, so they wrap and unwrap
    result = np.full(index.shape, nodata, classes.dtype)
    for threshold, step in zip((-np.inf, *thresholds), steps, strict=True):
        result += (index >= np.float32(threshold)).view(np.uint8) * step
    return result
