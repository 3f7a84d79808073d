"""The radiometric rule: the tone curve that makes any sensor's values look like an 8-bit orthophoto.

Mapping and training both use it. It measures two levels in each band of a scene:

- the *dark level*, that of the deepest shadows. It holds the haze and any offset of the sensor.
- the *middle level*, the typical brightness of textured ground.

Both move with the values' units, so units cancel. Water, clouds and snow are smooth or very bright, and do not count.
Everything here works on a *sample*: an array of (bands, cells, pixels), where a cell is a small square of the scene.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

CELL_SIDE = 16  # pixels; a few tree crowns at the shipped model's pixel size
DARK_PERCENTILE = 0.2
# Where the two levels lie in a usual orthophoto, from 0 to 255. Measured on FLAIR and NAIP imagery.
SHADOW_TONE, MIDDLE_TONE = 40.0, 100.0
# Shadows of an 8-bit image that are lighter than this are veiled by haze.
LIGHTEST_CLEAR_SHADOW = 60.0

# A scene of one colour has no shadows, and its noise must not be stretched into texture.
_MOST_HAZE = 0.95  # of the median
# A cell counts in full from this share of the contrast of the scene's most textured cells.
_FULL_TEXTURE = 0.25
# Between these multiples of the median brightness, a pixel's weight falls to nothing. Clouds lie above.
_BRIGHT, _CLOUD = 2.0, 3.5
# Nine tenths of a picture are never darker than this. Such bytes are a sensor's values, cut down to 8 bits.
_DARKEST_PICTURE = 48
# A picture in other units is known by this many gaps between values that each hold this share of the pixels.
_FEWEST_GAPS, _COMMON_SHARE = 8, 1 / 5000


@dataclass(frozen=True)
class ToneCurve:
    """Turns one band's values into 8-bit pixels: value x gain + bias, or the square root of that."""

    gain: float
    bias: float
    # Sensors count light linearly, while pictures spend more of their levels on the shadows.
    square_root: bool = False

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Returns bytes. NaN becomes 0.

        >>> ToneCurve(gain=4, bias=0, square_root=True).apply(np.array([-5, 100, 10**6])).tolist()
        [0, 20, 255]
        """
        tones = np.multiply(values, self.gain, dtype=np.float32, casting="unsafe")
        tones += self.bias
        np.fmax(tones, 0, out=tones)  # Unlike clip, fmax drops NaN.
        if self.square_root:
            np.sqrt(tones, out=tones)
        return np.asarray(np.minimum(tones, 255, out=tones).astype(np.uint8))

    def value_at(self, tone: float) -> float:
        """The value that becomes this tone."""
        return ((tone**2 if self.square_root else tone) - self.bias) / self.gain if self.gain else np.nan


UNCHANGED = ToneCurve(1.0, 0.0)


def as_cells(values: np.ndarray) -> np.ndarray:
    """Cuts (bands, rows, columns) into a sample of whole cells, keeping every other row and column."""
    bands, height, width = values.shape
    tall, wide = min(CELL_SIDE, height), min(CELL_SIDE, width)
    down, across = height // tall, width // wide
    cells = values[:, : down * tall, : across * wide].reshape(bands, down, tall, across, wide)
    return cells[:, :, ::2, :, ::2].swapaxes(2, 3).reshape(bands, down * across, -1)


def dark_levels(sample: np.ndarray) -> np.ndarray:
    """Each band's value in the deepest shadows."""
    return np.asarray(np.percentile(sample.reshape(len(sample), -1), DARK_PERCENTILE, axis=1))


def measure_levels(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dark level and the middle level of each band."""
    sample = sample.astype(float)
    median = np.median(sample.reshape(len(sample), -1), axis=1)
    dark = dark_levels(sample)
    dark = np.where(median > 0, np.minimum(dark, _MOST_HAZE * median), dark)
    # Roots, so that a few bright roofs do not outweigh a forest.
    roots = np.sqrt(np.maximum(sample - dark[:, None, None], 0))
    weights = _texture_weights(roots)
    typical = np.array([_weighted_median(band.mean(1), weights) for band in roots])
    brightness = ((roots / np.maximum(typical, 1e-30)[:, None, None]) ** 2).mean(0)
    pixel_weights = weights[:, None] * np.clip((_CLOUD - brightness) / (_CLOUD - _BRIGHT), 1e-6, 1)
    middle = (roots * pixel_weights).sum((1, 2)) / pixel_weights.sum()
    return dark, dark + middle**2


def _texture_weights(roots: np.ndarray) -> np.ndarray:
    """From 0 for a smooth cell, such as open water, to 1 for a textured one."""
    low, high = np.percentile(roots, [25, 75], axis=2)
    contrast = high - low
    strongest = np.percentile(contrast, 95, axis=1, keepdims=True)
    shares = (contrast / np.maximum(strongest, 1e-30)).mean(0)
    return np.asarray(np.clip(shares / _FULL_TEXTURE, 1e-3, 1) ** 4)


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(running, running[-1] / 2)])


def sensor_curves(sample: np.ndarray) -> list[ToneCurve]:
    """For values that are linear in light, in any units: digital numbers, radiance or reflectance."""
    curves = []
    for dark, middle in zip(*measure_levels(sample), strict=True):
        gain = (MIDDLE_TONE**2 - SHADOW_TONE**2) / (middle - dark) if middle > dark else 0.0
        curves.append(ToneCurve(float(gain), float(SHADOW_TONE**2 - gain * dark), square_root=True))
    return curves


def haze_curve(dark: float) -> ToneCurve:
    """For a visible band of an 8-bit picture with this dark level. It changes nothing unless the shadows are veiled."""
    # More than this is no veil, but a scene without shadows, such as a beach.
    dark = float(np.clip(dark, LIGHTEST_CLEAR_SHADOW, 128))
    gain = (255 - LIGHTEST_CLEAR_SHADOW) / (255 - dark)
    return ToneCurve(gain, LIGHTEST_CLEAR_SHADOW - gain * dark)


def picture_curve(values: np.ndarray) -> ToneCurve | None:
    """Recognises a band of an 8-bit picture that was saved in other units, and returns the way back to its bytes.

    Such a band has at most 256 values, evenly spaced. A sensor's has more.

    >>> picture_curve(64 * np.arange(40, 200).repeat(9)).apply(np.array([6400])).tolist()
    [100]
    """
    levels, counts = np.unique(values, return_counts=True)
    # Rare values may be the soft edge of a cloud, or a seam between two sheets.
    common = levels[counts >= max(values.size * _COMMON_SHARE, 2)].astype(float)
    low, high = np.percentile(values, [5, 80])
    step = _even_step(common[(common >= low) & (common <= high)])
    if step is None:
        return None
    anchor = common[np.searchsorted(common, low)]
    positions = (common - anchor) / step + round(anchor / step)
    # A lone value far above the others is a cloud or a collar, not the picture's white.
    top = positions[1:][np.diff(positions) < 8].max()
    excess = max(round(top) - 255, 0)
    if positions[0] - excess < -0.5 or (excess and step == 1):
        return None
    return ToneCurve(1 / step, round(anchor / step) - anchor / step - excess + 0.5)


def _even_step(levels: np.ndarray) -> float | None:
    """The step of which all gaps between sorted levels are multiples. A stretched picture skips some levels."""
    gaps = np.diff(levels)
    if len(gaps) < _FEWEST_GAPS:
        return None
    for divisor in (1, 2, 3):
        multiples = gaps / (gaps.min() / divisor)
        if np.abs(multiples - multiples.round()).max() < 0.1 and np.median(multiples) < 5:
            return float(gaps.sum() / multiples.round().sum())
    return None


def tone_curves(sample: np.ndarray, visible: list[int]) -> tuple[list[ToneCurve], bool]:
    """The rule itself: a curve for each band, and whether the scene is a picture rather than a sensor's values.

    `visible` lists the bands that haze veils. Forests are bright in the near infrared even on a clear day.
    """
    if sample.dtype == np.uint8:
        curves = [UNCHANGED] * len(sample)
    else:
        curves = [curve for band in sample if (curve := picture_curve(band))]
        if len(curves) < len(sample):
            return sensor_curves(sample), False
    tones = np.stack([curve.apply(band) for curve, band in zip(curves, sample, strict=True)])
    dark = dark_levels(tones)
    if visible and np.percentile(tones[visible], 90) < _DARKEST_PICTURE and dark[visible].min() < SHADOW_TONE / 2:
        return sensor_curves(sample), False
    for band in visible:
        haze = haze_curve(dark[band])
        curves[band] = ToneCurve(curves[band].gain * haze.gain, curves[band].bias * haze.gain + haze.bias)
    return curves, True
