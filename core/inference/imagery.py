"""Imagery as a network sees it: its bands, in its range of values, at its pixel size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Grid, Window, spread
from ..geo.ground import pixel_size
from ..progress import SILENT, Progress
from ..rasters.bands import band_names, band_roles, bands_text, find_band, require_bands
from ..rasters.raster import Cells, Raster, combined
from ..rasters.resampling import resample, source_window
from .description import Stretch

WHITE_PERCENTILE = 99.9
SAME_SIZE_TOLERANCE = 0.02
MAX_COARSENESS = 2.0
_RANGE_CHIPS, _RANGE_CHIP = 64, 128


class NoValidPixels(LandsightError):
    pass


def choose_bands(raster: Raster, given: Sequence[int], wanted: Sequence[str], channels: int) -> tuple[int, ...]:
    """The image's band for each of a model's channels. `wanted` names them, if the model says."""
    needs = f"{channels} band{'s' * (channels > 1)}" + (f" ({', '.join(wanted)})" if wanted and all(wanted) else "")
    if given:
        if len(given) != channels:
            raise LandsightError(f"The model takes {needs}, but BANDS lists {len(given)}. List one for each.")
        require_bands(raster, given)
        return tuple(given)
    if len(raster.bands) < channels:
        raise LandsightError(
            f"The model takes {needs}, but {raster.name} has {len(raster.bands)}. Stack the missing bands with it, "
            "or train a model for these bands."
        )
    # A model that does not name its three channels takes red, green and blue, as ImageNet and Deepness do.
    names = wanted or (("red", "green", "blue") if channels == 3 else ())
    found = [number for name in names if (number := find_band(raster, name))]
    if len(set(found)) == channels:
        return tuple(found)
    opaque = [band for band in raster.bands if band.interpretation != "alpha"]
    unnamed = not any(wanted) and channels in (len(raster.bands), len(opaque))
    same_names = list(wanted) == band_names(raster)[:channels] and len(raster.bands) == channels
    if same_names or (unnamed and not (names and not wanted and "nir" in band_roles(raster))):
        return tuple(range(1, channels + 1))
    raise LandsightError(
        f"The model takes {needs}, and {raster.name} does not say which of its {len(raster.bands)} they are "
        f"({bands_text(raster)}). Set BANDS to the image band for each: for the shipped model, 1,2,3,4 if the image "
        "is blue, green, red, NIR, or 3,2,1,4 if it is red, green, blue, NIR."
    )


def grid_at(raster: Raster, size: float | None) -> Grid:
    """The raster's grid at a pixel size in metres; its own where either size is unknown, or they are alike."""
    own = pixel_size(raster.grid)
    if size is None or own is None:
        return raster.grid
    height, width = (
        count if abs(side / size - 1) <= SAME_SIZE_TOLERANCE else max(round(count * side / size), 1)
        for count, side in zip((raster.grid.height, raster.grid.width), own, strict=True)
    )
    return raster.grid.resized(height, width)


def require_fine_enough(raster: Raster, size: float | None, remedy: str) -> None:
    own = pixel_size(raster.grid)
    if size and own and max(own) > MAX_COARSENESS * size * (1 + SAME_SIZE_TOLERANCE / 2):
        raise LandsightError(
            f"{raster.name} has pixels of {max(own):.3g} m, more than twice as coarse as the model's {size:.3g} m, "
            f"so the detail that the model relies on is missing. {remedy}"
        )


def spread_windows(raster: Raster, grid: Grid, side: int, area: Window | None = None) -> Iterator[Window]:
    return (
        chip
        for chip in spread(area or grid.whole, side)
        if raster.may_have_data(source_window(chip, grid, raster.grid))
    )


def _physical_scaling(raster: Raster, bands: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each band's declared scale and offset. Byte pixels are taken as they are."""
    if raster.dtype(bands) == np.uint8:
        return np.ones(len(bands)), np.zeros(len(bands))
    chosen = [raster.bands[band - 1] for band in bands]
    return np.array([band.scale for band in chosen]), np.array([band.offset for band in chosen])


def scene_values(raster: Raster, bands: Sequence[int], progress: Progress = SILENT) -> np.ndarray:
    """(bands, n) values from all over the scene, with the bands' scale and offset applied."""
    found: list[np.ndarray] = []
    for window in spread_windows(raster, raster.grid, _RANGE_CHIP):
        progress.check()
        cells = raster.read(window, bands)
        valid = combined([cells.valid, np.asarray(cells.values.any(0))])
        values = cells.values.reshape(len(bands), -1) if valid is None else cells.values[:, valid]
        if values.size:
            found.append(values[:, :: 1 + values.shape[1] // 4096])
        if len(found) == _RANGE_CHIPS:
            break
    scale, offset = _physical_scaling(raster, bands)
    return np.concatenate(found or [np.zeros((len(bands), 1))], 1) * scale[:, None] + offset[:, None]


def white_level(values: np.ndarray) -> float:
    """The smallest power of two that holds 99.9 % of the values; at least 256 for whole numbers, and 1 otherwise."""
    top, whole = float(np.percentile(values, WHITE_PERCENTILE)), not (values % 1).any() and values.max() > 1
    return float(2 ** np.ceil(np.log2(max(top + whole, 256 if whole else 1))))


def byte_stretch(channels: int) -> Stretch:
    return Stretch((0.0,) * channels, (256.0,) * channels, 256.0, True)


@dataclass(frozen=True)
class Levels:
    """Raw values become 8-bit pixels as floor(raw * gain + bias), clipped."""

    gain: tuple[float, ...]
    bias: tuple[float, ...]
    rule: str  # for the log


def levels_for(raster: Raster, bands: Sequence[int], stretch: Stretch, progress: Progress = SILENT) -> Levels | None:
    """One rule for the whole scene. None when its pixels need no change."""
    is_byte = raster.dtype(bands) == np.uint8
    if is_byte and stretch.from_bytes:
        return None
    white = 256.0 if is_byte else white_level(scene_values(raster, bands, progress))
    # Scenes of one sensor straddle a power of two; only a wider gap means another bit depth.
    ratio = stretch.white / white if stretch.from_bytes or is_byte or not 0.25 < stretch.white / white < 4 else 1.0
    low, span = np.array(stretch.low), np.subtract(stretch.high, stretch.low)
    scale, offset = _physical_scaling(raster, bands)
    rule = (
        f"{raster.name} is {raster.dtype(bands)}; {white:g} is the smallest power of two above 99.9 % of its values. "
    )
    if stretch.from_bytes:
        rule += f"For the whole scene, 0 to {white:g} is brought to the model's range of 0 to 255."
    else:
        ranges = ", ".join(
            f"{a / ratio:.5g} to {b / ratio:.5g}" for a, b in zip(stretch.low, stretch.high, strict=True)
        )
        rule += f"For the whole scene, the bands are stretched like the model's training imagery, from {ranges}."
    return Levels(
        tuple((scale * ratio * 256 / span).tolist()), tuple(((offset * ratio - low) * 256 / span).tolist()), rule
    )


@dataclass(frozen=True)
class Imagery:
    raster: Raster
    bands: tuple[int, ...]
    grid: Grid  # the network's
    levels: Levels | None
    dtype: str  # of what `read` gives: uint8, or float32 for raw values
    zero_is_empty: bool = False  # pixels that are 0 in every band are an undeclared margin
    fill: tuple[float, ...] = ()  # stands in for nodata

    def read_native(self, window: Window) -> Cells:
        """A window of the raster's own grid, in the network's values."""
        cells = self.raster.read(window, self.bands)
        values, valid = cells.values, cells.valid
        if self.zero_is_empty and not values[-1].all():
            valid = combined([valid, np.asarray(values.any(0))])
        if valid is not None and not valid.any():
            return Cells(values, valid)
        if self.levels is not None:
            converted = np.empty(values.shape, np.uint8)
            for source, target, gain, bias in zip(values, converted, self.levels.gain, self.levels.bias, strict=True):
                scaled = np.multiply(source, gain, dtype=np.float32, casting="unsafe")
                scaled += bias
                np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)  # unlike clip, these drop NaN
                target[...] = scaled
            values = converted
        values = values.astype(self.dtype, copy=False)
        if valid is not None:
            for layer, fill in zip(values, self.fill or (0,) * len(values), strict=True):
                np.copyto(layer, layer.dtype.type(fill), where=~valid)
        return Cells(values, valid)

    def pixels(self, cells: Cells, source: Window, window: Window) -> np.ndarray:
        """(rows, columns, channels) on a window of the network's grid, from native cells that cover it."""
        planes = resample(cells.values, source, self.raster.grid, window, self.grid)
        pixels = np.empty((*window.shape, len(planes)), planes.dtype)
        for channel, plane in enumerate(planes):  # faster than a transposed copy
            pixels[..., channel] = plane
        return pixels

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray | None] | None:
        """Pixels and their validity on a window of the network's grid; None if it has no data."""
        source = source_window(window, self.grid, self.raster.grid)
        cells = self.read_native(source)
        if cells.valid is None:
            return self.pixels(cells, source, window), None
        if not cells.valid.any():
            return None
        shares = resample(cells.valid[None] * np.uint8(255), source, self.raster.grid, window, self.grid)
        return self.pixels(cells, source, window), shares[0] == 255

    def sample(
        self, count: int, side: int, progress: Progress = SILENT, area: Window | None = None
    ) -> tuple[list[np.ndarray], tuple[float, ...]]:
        """Chips from all over the grid or an area of it, and their mean pixel, which also fills their gaps."""
        found = []
        for window in spread_windows(self.raster, self.grid, side, area):
            progress.check()
            if (chip := self.read(window)) and (chip[1] is None or chip[1].any()):
                found.append(chip)
            if len(found) == count:
                break
        if not found:
            raise NoValidPixels(
                f"{self.raster.name} has no valid pixels to work on. Check its nodata value and any MASK."
            )
        values = [
            pixels[::4, ::4].reshape(-1, len(self.bands)) if valid is None else pixels[valid][::16]
            for pixels, valid in found
        ]
        mean = np.concatenate(values).mean(0, dtype=float)
        mean = mean.round() if self.dtype == "uint8" else mean
        for pixels, valid in found:
            if valid is not None:
                pixels[~valid] = mean
        return [pixels for pixels, _ in found], tuple(mean.tolist())
