"""Decides how the values of a new model's imagery become 8-bit pixels, in training and ever after."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..inference.description import Stretch
from ..inference.scene_sample import sample_scene
from ..inference.units import REMEMBERED_PERCENTILES, declared_scaling, same_bit_depth, white_level
from ..progress import Progress
from ..rasters.raster import Raster
from .bands import Channels

# The stretch spans these percentiles of each band, and a margin at each end that is a share of that range.
_PERCENTILES = (0.1, 99.9)
_MARGIN = 0.1


def training_stretch(rasters: Sequence[Raster], channels: Channels, tone: bool, progress: Progress) -> Stretch:
    """The stretch for some images. `tone` tells whether the model to fine-tune, if any, uses the tone curve.

    The shipped model was trained on the tone curve, so its descendants keep it. Any other model learns the values of
    its own imagery, which tell it more: 8-bit bands stay as they are, and others get 256 levels over their range.
    """
    images = list(zip(rasters, channels.bands_by_image, strict=True))
    names, measures = channels.names, list(channels.measures)
    light = [channel for channel in range(len(names)) if channel not in measures] or measures

    def is_byte(image: Raster, bands: Sequence[int]) -> bool:
        return image.dtype([bands[channel] for channel in light]) == np.uint8

    # 8-bit images set the units if there are any. Otherwise the first image does.
    leading = [pair for pair in images if is_byte(*pair)] or images
    samples = [sample for pair in leading if (sample := _declared_values(*pair, progress)) is not None]
    samples = samples or [np.zeros((len(names), 1, 1))]
    white = 256.0 if is_byte(*leading[0]) else white_level(samples[0][light])
    alike = [sample for sample in samples if same_bit_depth(white_level(sample[light]), white)] or samples
    values = np.concatenate([sample.reshape(len(names), -1) for sample in alike], 1)

    low, high = np.percentile(values, _PERCENTILES, axis=1)
    margin = np.maximum(_MARGIN * (high - low), 1e-6)  # A constant band must not get a range of zero.
    low, high = low - margin, high + margin
    if tone or is_byte(*leading[0]):
        as_bytes = [channel for channel in light if channel not in measures]
        low[as_bytes], high[as_bytes] = 0, 256
    percentiles = np.percentile(values, REMEMBERED_PERCENTILES, axis=1).T
    return Stretch(
        low=tuple(low.tolist()),
        high=tuple(high.tolist()),
        white=256.0 if tone else white,
        from_bytes=tone,
        tone=tone,
        measures=tuple(measures),
        percentiles=() if tone else tuple(map(tuple, percentiles.tolist())),
    )


def _declared_values(image: Raster, bands: Sequence[int], progress: Progress) -> np.ndarray | None:
    sample = sample_scene(image, bands, progress)
    if sample is None:
        return None
    scale, offset = declared_scaling([image.bands[band - 1] for band in bands])
    return np.asarray(sample * scale[:, None, None] + offset[:, None, None])
