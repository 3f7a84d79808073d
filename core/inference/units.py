"""Brings a scene into the units of a model's training imagery, for models that do not use the tone curve.

These are the models that learnt from a sensor's own values, other people's models, and all models in format 1.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..language import Phrase, joined_phrases, phrase
from ..rasters.raster import Band
from .description import Stretch
from .tone import ToneCurve

# The points of each band's distribution that a model remembers. Clouds lie above them.
REMEMBERED_PERCENTILES = (1, 5, 15, 30, 50, 70, 85)
_WHITE_PERCENTILE = 99.9  # not the maximum, so that a few glints do not set the range
_MOST_CLOUD = 15  # per cent of a scene
# Two distributions have one shape when a straight line fits them to within this share of their spread.
_SAME_SHAPE = 0.04
# A scene this near to the training imagery, as a share of the spread, is in its units already.
_SAME_UNITS = 0.25

Reading = tuple[np.ndarray, np.ndarray]  # a gain and an offset for each band, which take raw values into some units


def white_level(values: np.ndarray) -> float:
    """The smallest power of two that holds 99.9 % of the ground's values; at least 256 for whole numbers.

    >>> white_level(np.arange(3000.0)), white_level(np.array([0.1, 0.4]))
    (4096.0, 0.5)
    """
    top = float(np.percentile(_without_bright_patches(values), _WHITE_PERCENTILE))
    are_counts = not (values % 1).any() and values.max() > 1
    # Counts from 0 to `top` take one level more than `top`.
    needed = max(top + 1, 256) if are_counts else top
    return float(2 ** np.ceil(np.log2(needed))) if needed > 0 else 1.0


def _without_bright_patches(values: np.ndarray) -> np.ndarray:
    """Drops the cells of a (bands, cells, pixels) sample that a cloud or a glint lifts far above the ground."""
    if values.ndim < 3:
        return values
    # A cloud is bright in every band, whereas vegetation is bright in the near infrared alone.
    brightness = values.min(0).max(1)
    ground = np.percentile(values.max(0).max(1), 100 - _MOST_CLOUD)
    return values[:, brightness <= 1.5 * ground] if ground > 0 else values


def same_bit_depth(white: float, other_white: float) -> bool:
    """Whether two white levels can come from one sensor, whose scenes may straddle a power of two."""
    return 0.25 < white / other_white < 4


def declared_scaling(bands: Sequence[Band]) -> tuple[np.ndarray, np.ndarray]:
    """Each band's declared scale and offset. Byte pixels are taken as they are."""
    if all(band.dtype == "uint8" for band in bands):
        return np.ones(len(bands)), np.zeros(len(bands))
    return np.array([band.scale for band in bands]), np.array([band.offset for band in bands])


def stretch_curves(stretch: Stretch, gain: np.ndarray, offset: np.ndarray) -> list[ToneCurve]:
    """The curves that take raw values, as `raw x gain + offset`, through a model's stretch."""
    per_unit = 256 / np.subtract(stretch.high, stretch.low)
    pairs = zip((gain * per_unit).tolist(), ((offset - stretch.low) * per_unit).tolist(), strict=True)
    return [ToneCurve(*pair) for pair in pairs]


def by_white_level(sample: np.ndarray, bands: Sequence[Band], stretch: Stretch) -> tuple[list[ToneCurve], Phrase]:
    """For a model of 8-bit imagery: 0 to the scene's white level becomes 0 to 255."""
    scale, offset = declared_scaling(bands)
    white = white_level(sample * scale[:, None, None] + offset[:, None, None])
    rule = phrase(
        "{white:g} is the smallest power of two above 99.9 % of the ground's values. For the whole scene, 0 to "
        "{white:g} is brought to the model's range of 0 to 255.",
        white=white,
    )
    factor = stretch.white / white
    return stretch_curves(stretch, scale * factor, offset * factor), rule


def like_training_imagery(
    sample: np.ndarray, bands: Sequence[Band], stretch: Stretch
) -> tuple[list[ToneCurve], Phrase]:
    """For a model of a sensor's own values: the stretch that its training imagery got, in this scene's units."""
    light = [band for band in range(len(bands)) if band not in stretch.measures]
    gain, offset = declared_scaling(bands)
    if light:
        gain[light], offset[light] = _into_training_units(sample[light], gain[light], offset[light], stretch, light)
    ends = [(np.array(end) - offset) / gain for end in (stretch.low, stretch.high)]
    ranges = joined_phrases(
        ", ", (phrase("{low:.5g} to {high:.5g}", low=low, high=high) for low, high in zip(*ends, strict=True))
    )
    rule = phrase(
        "For the whole scene, the bands are stretched like the model's training imagery, from {ranges}.", ranges=ranges
    )
    return stretch_curves(stretch, gain, offset), rule


def _into_training_units(
    sample: np.ndarray, scale: np.ndarray, offset: np.ndarray, stretch: Stretch, light: list[int]
) -> Reading:
    """A gain and an offset for each band of light. What a scene holds must not pass for a change of units."""
    # The training imagery may have had a declared scale that this copy lacks, or the other way round.
    readings = [(scale, offset), (np.ones(len(scale)), np.zeros(len(scale)))]
    if stretch.percentiles:
        trained = np.array(stretch.percentiles)[light]
        return _by_percentiles(sample, trained, np.array(stretch.high)[light], readings)
    if sample.dtype == np.uint8:
        return scale * stretch.white / 256, offset
    whites = [white_level(sample * gain[:, None, None] + bias[:, None, None]) for gain, bias in readings]
    for reading, white in zip(readings, whites, strict=True):
        if same_bit_depth(stretch.white, white):
            return reading
    factor = _usual_factor(stretch.white / whites[0])
    return scale * factor, offset * factor


def _by_percentiles(sample: np.ndarray, trained: np.ndarray, highest: np.ndarray, readings: list[Reading]) -> Reading:
    """`trained` holds the (bands, percentiles) of the training imagery, whose range ends at `highest`."""
    spread = np.maximum(np.ptp(trained, axis=1), 1e-30)
    median = REMEMBERED_PERCENTILES.index(50)
    own = _percentiles(sample)

    def misfit(reading: Reading, values: np.ndarray = own) -> float:
        gain, offset = reading
        return float((np.abs(values * gain[:, None] + offset[:, None] - trained).max(1) / spread).max())

    def could_be_ground(reading: Reading) -> bool:
        """Whether some ground that the model saw, or ground a little darker, explains the values."""
        typical = own[:, median] * reading[0] + reading[1]
        ratios = _ratios(trained[:, median], typical)
        is_within = (typical >= trained[:, 0] / 2) & (typical <= highest)
        return bool(is_within.mean() >= 0.5 or (ratios.min() < 3 and ratios.max() > 1 / 3))

    # The same kind of landscape, as it is or in units that differ by a usual factor.
    factor = _usual_factor(float(np.median(_ratios(trained[:, median], own[:, median]))))
    rescaled = np.full(len(own), factor), np.zeros(len(own))
    for reading in (min(readings, key=misfit), rescaled):
        if misfit(reading) < _SAME_UNITS:
            return reading
    # The same kind of landscape through any units and haze: a straight line takes one to the other.
    plausible = [reading for reading in readings if could_be_ground(reading)]
    tolerance = _SAME_SHAPE / 2 if plausible else _SAME_SHAPE
    for values in (own, _percentiles(_without_bright_patches(sample))):
        if (np.ptp(values, axis=1) > 0).all():
            gain, offset = np.array([np.polyfit(*pair, 1) for pair in zip(values, trained, strict=True)]).T
            if misfit((gain, offset), values) < tolerance:
                return gain, offset
    # Another landscape. Its units differ only if no ground explains its values.
    return plausible[0] if plausible else rescaled


def _percentiles(sample: np.ndarray) -> np.ndarray:
    return np.percentile(sample.reshape(len(sample), -1), REMEMBERED_PERCENTILES, axis=1).T


def _ratios(trained: np.ndarray, own: np.ndarray) -> np.ndarray:
    return np.where((trained > 0) & (own > 0), trained / np.where(own > 0, own, 1), 1.0)


def _usual_factor(ratio: float) -> float:
    """The nearest factor between two units: a power of two for bit depths, or 10,000 for reflectance."""
    for factor in (1e4, 1e-4):
        if 0.5 < ratio / factor < 2:
            return factor
    return float(2 ** np.round(np.log2(ratio)))
