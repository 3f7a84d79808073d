"""Brings an image's values to the 8 bits that a model was trained on, by one rule for the whole scene."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..geo.grid import Grid, Window, spread
from ..progress import SILENT, Progress
from ..rasters.raster import Raster, combined
from ..rasters.resampling import source_window
from .description import Stretch

WHITE_PERCENTILE = 99.9  # not the maximum, so that a few glints do not set the range
# A scene's range is judged from this many chips of this side, and at most this many pixels of each.
_RANGE_CHIPS = 64
_RANGE_CHIP_SIDE = 128
_VALUES_PER_CHIP = 4096


@dataclass(frozen=True)
class Levels:
    """Turns raw values into 8-bit pixels as floor(raw * gain + bias), clipped. Each band has its gain and bias."""

    gain: tuple[float, ...]
    bias: tuple[float, ...]
    rule: str  # the same in words, for the log

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        """Converts (bands, rows, columns) raw values. NaN becomes 0."""
        converted = np.empty(values.shape, np.uint8)
        for source, target, gain, bias in zip(values, converted, self.gain, self.bias, strict=True):
            scaled = np.multiply(source, gain, dtype=np.float32, casting="unsafe")
            scaled += bias
            # Unlike clip, fmax and fmin drop NaN.
            np.fmax(scaled, 0, out=scaled)
            np.fmin(scaled, 255, out=scaled)
            target[...] = scaled
        return converted


def levels_for(raster: Raster, bands: Sequence[int], stretch: Stretch, progress: Progress = SILENT) -> Levels | None:
    """The conversion that treats a scene like the model's training imagery. None when its pixels need no change."""
    is_byte = raster.dtype(bands) == np.uint8
    if is_byte and stretch.from_bytes:
        return None
    white = 256.0 if is_byte else white_level(scene_values(raster, bands, progress))
    needs_rescaling = is_byte or stretch.from_bytes or not same_bit_depth(stretch.white, white)
    # The factor that brings this scene's values into the units of the training imagery.
    factor = stretch.white / white if needs_rescaling else 1.0
    low = np.array(stretch.low)
    span = np.subtract(stretch.high, stretch.low)
    scale, offset = _physical_scaling(raster, bands)
    gain = scale * factor * 256 / span
    bias = (offset * factor - low) * 256 / span
    found = (
        f"{raster.name} is {raster.dtype(bands)}; {white:g} is the smallest power of two above 99.9 % of its values."
    )
    return Levels(tuple(gain.tolist()), tuple(bias.tolist()), f"{found} {_stretch_text(stretch, white, factor)}")


def _stretch_text(stretch: Stretch, white: float, factor: float) -> str:
    if stretch.from_bytes:
        return f"For the whole scene, 0 to {white:g} is brought to the model's range of 0 to 255."
    ranges = ", ".join(
        f"{low / factor:.5g} to {high / factor:.5g}" for low, high in zip(stretch.low, stretch.high, strict=True)
    )
    return f"For the whole scene, the bands are stretched like the model's training imagery, from {ranges}."


def same_bit_depth(white: float, other_white: float) -> bool:
    """Whether two white levels can come from one sensor, whose scenes may straddle a power of two."""
    return 0.25 < white / other_white < 4


def byte_stretch(channels: int) -> Stretch:
    """The stretch of a model that was trained on 8-bit imagery as it came."""
    return Stretch(low=(0.0,) * channels, high=(256.0,) * channels, white=256.0, from_bytes=True)


def white_level(values: np.ndarray) -> float:
    """The smallest power of two that holds 99.9 % of the values; at least 256 for whole numbers, and 1 otherwise.

    >>> white_level(np.arange(3000.0)), white_level(np.array([0.1, 0.4]))
    (4096.0, 1.0)
    """
    top = float(np.percentile(values, WHITE_PERCENTILE))
    are_counts = not (values % 1).any() and values.max() > 1
    # Counts from 0 to `top` take one level more than `top`.
    needed = max(top + 1, 256) if are_counts else max(top, 1)
    return float(2 ** np.ceil(np.log2(needed)))


def scene_values(raster: Raster, bands: Sequence[int], progress: Progress = SILENT) -> np.ndarray:
    """Samples (bands, n) values from all over the scene, with the bands' scale and offset applied."""
    found: list[np.ndarray] = []
    for window in spread_windows(raster, raster.grid, _RANGE_CHIP_SIDE):
        progress.check()
        cells = raster.read(window, bands)
        not_black = np.asarray(cells.values.any(0))
        valid = combined([cells.valid, not_black])
        values = cells.values.reshape(len(bands), -1) if valid is None else cells.values[:, valid]
        if values.size:
            step = 1 + values.shape[1] // _VALUES_PER_CHIP
            found.append(values[:, ::step])
        if len(found) == _RANGE_CHIPS:
            break
    if not found:
        found.append(np.zeros((len(bands), 1)))
    scale, offset = _physical_scaling(raster, bands)
    return np.concatenate(found, 1) * scale[:, None] + offset[:, None]


def spread_windows(raster: Raster, grid: Grid, side: int, area: Window | None = None) -> Iterator[Window]:
    """Chips from all over a grid, or an area of it, leaving out those where the raster is known to have no data."""
    for chip in spread(area or grid.whole, side):
        if raster.may_have_data(source_window(chip, grid, raster.grid)):
            yield chip


def _physical_scaling(raster: Raster, bands: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each band's declared scale and offset. Byte pixels are taken as they are."""
    if raster.dtype(bands) == np.uint8:
        return np.ones(len(bands)), np.zeros(len(bands))
    chosen = [raster.bands[band - 1] for band in bands]
    return np.array([band.scale for band in chosen]), np.array([band.offset for band in chosen])
