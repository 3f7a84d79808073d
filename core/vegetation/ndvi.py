"""NDVI from raw band values, and classes from NDVI."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..errors import LandsightError
from ..language import tr
from ..rasters.raster import Band

MAX_THRESHOLDS = 100  # each one costs a pass over the pixels


@dataclass(frozen=True)
class Rule:
    """Rising thresholds that cut NDVI into intervals, and the class of each interval from low to high.

    A value that equals a threshold belongs to the interval above it.
    """

    thresholds: tuple[float, ...]
    classes: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.thresholds) > MAX_THRESHOLDS:
            raise LandsightError(
                tr(
                    "There are {count} THRESHOLDS; the limit is {max_thresholds}.",
                    count=len(self.thresholds),
                    max_thresholds=MAX_THRESHOLDS,
                )
            )
        given = ",".join(f"{threshold:g}" for threshold in self.thresholds)
        in_range = all(-1 <= threshold <= 1 for threshold in self.thresholds)
        rising = all(lower < upper for lower, upper in pairwise(self.thresholds))
        if not in_range or not rising:
            raise LandsightError(
                tr("THRESHOLDS must rise from -1 to 1, like 0.2,0.5, but they are {given}.", given=given)
            )
        intervals = len(self.thresholds) + 1
        if len(self.classes) != intervals:
            raise LandsightError(
                tr(
                    "The THRESHOLDS {given} make {intervals} intervals, but there are {count} CLASSES. Give one class "
                    "for each interval, from low NDVI to high.",
                    given=given,
                    intervals=intervals,
                    count=len(self.classes),
                )
            )

    def as_text(self) -> dict[str, str]:
        """The rule as the algorithm's parameters take it.

        >>> Rule(thresholds=(0.2, 0.5), classes=(3, 1, 2)).as_text()
        {'THRESHOLDS': '0.2,0.5', 'CLASSES': '3,1,2'}
        """
        return {"THRESHOLDS": ",".join(map(str, self.thresholds)), "CLASSES": ",".join(map(str, self.classes))}


def ndvi(values: np.ndarray, red: Band, nir: Band, faintest_nir: float = 0.0) -> np.ndarray:
    """Computes (NIR - red) / (NIR + red), after each band's scale and offset.

    `values` holds the stored red and NIR values, as (2, ...). The result is float32, and NaN where both are zero.

    Negative reflectance, common over water after atmospheric correction, counts as zero: a negative sum would flip
    the sign and turn water into forest. For the same reason, the index is at most 0 where the scaled NIR is below
    `faintest_nir`: a ratio of next to no signal is noise.

    >>> from types import SimpleNamespace
    >>> unscaled = SimpleNamespace(scale=1.0, offset=0.0)
    >>> red_values, nir_values = [10, 10, 0], [30, -20, 0]
    >>> ndvi(np.array([red_values, nir_values]), unscaled, unscaled).tolist()
    [0.5, -1.0, nan]
    """
    reflectance = values.astype(np.float64 if values.dtype == np.float64 else np.float32)
    # Reflectance is taken in units of the red band's scale. A shared scale then cancels, so that whole numbers stay
    # exact and ties with a threshold stay ties.
    unit = abs(red.scale)
    for layer, band in zip(reflectance, (red, nir), strict=True):
        if band.offset:
            layer += band.offset / band.scale
        if band.scale != unit:
            layer *= band.scale / unit
        may_be_negative = values.dtype.kind != "u" or band.offset < 0 or band.scale < 0
        if may_be_negative:
            np.maximum(layer, 0, out=layer)
    red_layer, nir_layer = reflectance
    is_faint = nir_layer < faintest_nir / unit if faintest_nir else None
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        index = nir_layer - red_layer
        total = np.add(nir_layer, red_layer, out=nir_layer)  # in place, to save an array
        index /= total
    if is_faint is not None:
        np.fmin(index, 0, out=index, where=is_faint)  # This also makes water 0 where both bands are negative.
    return index.astype(np.float32, copy=False)


def classify(index: np.ndarray, thresholds: Sequence[float], classes: np.ndarray, nodata: int) -> np.ndarray:
    """The class of each NDVI value, or `nodata` for NaN. The result has the unsigned type of `classes`.

    >>> index = np.array([0.1, 0.2, 0.7, np.nan], np.float32)
    >>> classify(index, (0.2, 0.5), np.array([3, 1, 2], np.uint8), nodata=0).tolist()
    [3, 1, 2, 0]
    """
    # Each pixel starts as nodata and takes the step to the next class at each threshold that it reaches. That is
    # several times as fast as a table look-up. A step down wraps round in the unsigned type, and adding it unwraps.
    result = np.full(index.shape, nodata, classes.dtype)
    previous, wrap = nodata, 256**classes.itemsize
    for threshold, value in zip((-np.inf, *thresholds), classes.tolist(), strict=True):
        reached = index >= np.float32(threshold)  # NaN does not even reach minus infinity
        result += reached.view(np.uint8) * classes.dtype.type((value - previous) % wrap)
        previous = value
    return result
