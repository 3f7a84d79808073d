"""Brings an image's values to the 8 bits that a model was trained on. Mapping and training both come through here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Window
from ..language import Phrase, joined_phrases, phrase, tr
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from .description import Stretch
from .scene_sample import FULL_SAMPLE, sample_scene
from .tone import MIDDLE_TONE, SHADOW_TONE, UNCHANGED, ToneCurve, measure_levels, picture_curve, tone_curves
from .units import by_white_level, declared_scaling, like_training_imagery, stretch_curves

Curves = tuple[ToneCurve, ...]  # one for each band

# Most 8-bit scenes show in this many chips that they need no change.
_QUICK_SAMPLE = 8
# Sheets whose middle levels differ by more than this are in other units. What they hold explains less.
_SAME_UNITS = 2.5


@dataclass(frozen=True)
class Levels:
    """How a scene's raw values become 8-bit pixels."""

    curves: Curves
    rule: Phrase  # the same in words, for the log and the map's metadata
    # For a mosaic whose sheets differ in their units: each sheet with its own curves, the topmost last.
    sheets: tuple[tuple[Window, Curves], ...] = ()


def to_bytes(values: np.ndarray, curves: Curves) -> np.ndarray:
    """Converts (bands, rows, columns) raw values."""
    converted = np.empty(values.shape, np.uint8)
    for source, target, curve in zip(values, converted, curves, strict=True):
        target[...] = source if curve == UNCHANGED and source.dtype == np.uint8 else curve.apply(source)
    return converted


def byte_stretch(channels: int, tone: bool = False) -> Stretch:
    """The stretch of a model that was trained on 8-bit imagery."""
    return Stretch(low=(0.0,) * channels, high=(256.0,) * channels, white=256.0, from_bytes=True, tone=tone)


def given_levels(value_range: Sequence[float], count: int) -> Levels:
    """The user's own straight stretch, for an image of `count` bands: one low and high value, or a pair a band."""
    if len(value_range) not in (2, 2 * count) or (np.diff(value_range)[::2] <= 0).any():
        raise LandsightError(
            tr(
                "VALUE_RANGE must be a low and a higher value, such as 0,2047, or a pair for each of the {count} "
                "bands.",
                count=count,
            )
        )
    pairs = np.broadcast_to(np.reshape(value_range, (-1, 2)), (count, 2)).tolist()
    curves = tuple(ToneCurve(255 / (high - low), 0.5 - low * 255 / (high - low)) for low, high in pairs)
    ranges = joined_phrases(
        ", ", dict.fromkeys(phrase("{low:g} to {high:g}", low=low, high=high) for low, high in pairs)
    )
    return Levels(
        curves, phrase("As VALUE_RANGE asks, {ranges} is brought to the model's range of 0 to 255.", ranges=ranges)
    )


def levels_for(
    raster: Raster, bands: Sequence[int], stretch: Stretch, progress: Progress = SILENT, names: Sequence[str] = ()
) -> Levels | None:
    """The conversion that treats a scene like the model's training imagery. None when its pixels need no change.

    `bands` has the image's band for each of the model's channels, or 0 where it has none. `names` names the channels.
    """
    rule = _Rule.of(raster, bands, stretch, names)
    if raster.dtype(rule.bands) == np.uint8 and stretch.from_bytes and not stretch.measures:
        if not stretch.tone:
            return None
        quick = sample_scene(raster, rule.bands, progress, _QUICK_SAMPLE)
        if quick is None or set(rule.measure(quick).curves) == {UNCHANGED}:
            return None
    elif len(groups := _sheet_groups(raster, rule, progress)) > 1:
        return _by_sheet(raster, rule, groups)
    sample = sample_scene(raster, rule.bands, progress)
    if sample is None:
        return Levels((UNCHANGED,) * len(rule.bands), phrase("{raster} has no valid pixels.", raster=raster.name))
    levels = rule.measure(sample)
    if sample.dtype == np.uint8 and set(levels.curves) == {UNCHANGED}:
        return None
    return replace(
        levels, rule=phrase("{raster} is {dtype}. {rule}", raster=raster.name, dtype=sample.dtype, rule=levels.rule)
    )


@dataclass(frozen=True)
class _Rule:
    """A model's radiometry, for the bands that one image has."""

    raster: Raster
    bands: tuple[int, ...]
    stretch: Stretch
    light: list[int]  # the positions in `bands` of all but measures such as a height
    visible: list[int]  # the positions in `light` of those that haze veils

    @classmethod
    def of(cls, raster: Raster, bands: Sequence[int], stretch: Stretch, names: Sequence[str]) -> _Rule:
        channels = [channel for channel, band in enumerate(bands) if band]
        light = [channel for channel in channels if channel not in stretch.measures]
        stretch = replace(
            stretch,
            low=tuple(stretch.low[channel] for channel in channels),
            high=tuple(stretch.high[channel] for channel in channels),
            measures=tuple(channels.index(channel) for channel in stretch.measures),
        )
        visible = [index for index, channel in enumerate(light) if names and names[channel] in ("blue", "green", "red")]
        return cls(raster, tuple(filter(None, bands)), stretch, [channels.index(c) for c in light], visible)

    def measure(self, sample: np.ndarray) -> Levels:
        """The curves for the scene, or the sheets, that a sample comes from."""
        described = [self.raster.bands[band - 1] for band in self.bands]
        if not self.stretch.tone:
            convert = by_white_level if self.stretch.from_bytes else like_training_imagery
            curves, rule = convert(sample, described, self.stretch)
            return Levels(tuple(curves), rule)
        # A measure keeps its meaning from scene to scene, so it gets the stretch that it got in training.
        curves = stretch_curves(self.stretch, *declared_scaling(described))
        light = sample[self.light].astype(self.raster.dtype([self.bands[index] for index in self.light]))
        light_curves, is_picture = tone_curves(light, self.visible)
        for index, curve in zip(self.light, light_curves, strict=True):
            curves[index] = curve
        return Levels(tuple(curves), _tone_text(light_curves, is_picture))


def _tone_text(curves: list[ToneCurve], is_picture: bool) -> Phrase:
    def values_at(tone: float) -> str:
        return ", ".join(f"{curve.value_at(tone):.4g}" for curve in curves)

    if is_picture:
        return phrase(
            "It is an 8-bit picture. For the whole scene, black is at {black} and white at {white}.",
            black=values_at(0),
            white=values_at(255),
        )
    return phrase(
        "It holds a sensor's values, which get the tones of an orthophoto: for the whole scene, shadows are at "
        "{shadows} and typical ground is at {ground}.",
        shadows=values_at(SHADOW_TONE),
        ground=values_at(MIDDLE_TONE),
    )


def _sheet_groups(raster: Raster, rule: _Rule, progress: Progress) -> list[list[tuple[Window, np.ndarray]]]:
    """A mosaic's sheets with their samples, grouped by their units. Sheets of one group share curves, without seams."""
    sheets = raster.sheets()
    if len(sheets) < 2 or not rule.light:
        return []
    # An 8-bit picture and an 11-bit sensor have much the same levels, but need different curves.
    by_kind: dict[bool, list[tuple[float, Window, np.ndarray]]] = {}
    for sheet in sheets:
        sample = sample_scene(raster.only(sheet), rule.bands, progress, max(FULL_SAMPLE // len(sheets), 2))
        if sample is not None:
            _, middle = measure_levels(sample[rule.light])
            is_picture = rule.stretch.tone and all(picture_curve(band) for band in sample[rule.light])
            # Thousands of sheets need no more than a few cells each.
            kept = sample[:, :: 1 + len(sheets) // FULL_SAMPLE].copy()
            by_kind.setdefault(is_picture, []).append((max(float(np.median(middle)), 1e-30), sheet, kept))
    groups = []
    for sampled in by_kind.values():
        sampled.sort(key=lambda entry: entry[0])
        levels = np.log([level for level, _, _ in sampled])
        groups += [[sampled[index][1:] for index in group] for group in _split_at_gaps(levels, np.arange(len(levels)))]
    return groups


def _split_at_gaps(levels: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """Cuts sorted logarithms of levels at their widest gap, for as long as it is too wide for one kind of units."""
    gaps = np.diff(levels[members])
    if not len(gaps) or np.ptp(levels[members]) < np.log(_SAME_UNITS) or gaps.max() < np.log(_SAME_UNITS) / 2:
        return [members]
    return [group for part in np.split(members, [gaps.argmax() + 1]) for group in _split_at_gaps(levels, part)]


def _by_sheet(raster: Raster, rule: _Rule, groups: list[list[tuple[Window, np.ndarray]]]) -> Levels:
    curves_of: dict[Window, Curves] = {}
    rules = [phrase("The sheets of {raster} are in {count} different units.", raster=raster.name, count=len(groups))]
    for group in groups:
        # A sheet too small for whole cells cannot be pooled with the others.
        size = max(sample.shape[2] for _, sample in group)
        levels = rule.measure(np.concatenate([sample for _, sample in group if sample.shape[2] == size], 1))
        curves_of |= {sheet: levels.curves for sheet, _ in group}
        rules.append(phrase("Sheets: {count}. {rule}", count=len(group), rule=levels.rule))
    sheets = tuple((sheet, curves_of[sheet]) for sheet in raster.sheets() if sheet in curves_of)
    return Levels(levels.curves, joined_phrases(" ", rules), sheets)
