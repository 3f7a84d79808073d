"""Works out the numbers that a graph gets for a pixel's values, from SCALE, MEAN and STD in whatever units."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import LandsightError
from ..language import tr
from .description import Description
from .signature import InputScaling, InputSpec

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
WHITE = 255  # of 8-bit pixels
# Values from 0 to 1 have no deviation near this, and 8-bit imagery has none below it.
_LEAST_PIXEL_STD = 5


def is_in_pixel_units(mean: Sequence[float], std: Sequence[float]) -> bool:
    """Whether a mean and a deviation are those of undivided pixel values, not of values from 0 to 1.

    >>> is_in_pixel_units([123.675], [58.395]), is_in_pixel_units([0.485], [0.229])
    (True, False)
    """
    return max(mean, default=0) > 1 or max(std, default=0) > _LEAST_PIXEL_STD


def takes_raw_values(description: Description) -> bool:
    """Whether the model gets the image's own values. Otherwise they are brought to 8 bits first."""
    return description.scale is not None or max(description.mean, default=0) > WHITE


def divisor_for(description: Description, input_spec: InputSpec) -> float:
    """What the pixel values are divided by, before the mean is subtracted."""
    if description.scale:
        return description.scale
    if input_spec.dtype == "uint8" or is_in_pixel_units(description.mean, description.std):
        return 1
    return WHITE


def input_scaling_for(description: Description, input_spec: InputSpec, dtype: str) -> InputScaling:
    """Rewrites (value / scale - mean) / std as one gain and one bias for each channel, for tiles in `dtype`."""
    mean = _by_channel(description.mean, input_spec.channels, default=0, name="MEAN")
    std = _by_channel(description.std, input_spec.channels, default=1, name="STD")
    divisor = divisor_for(description, input_spec)
    if not (std > 0).all():
        raise LandsightError(tr("Every STD must be above 0, but they are {std}.", std=std.tolist()))
    if description.scale is None:
        _require_same_units(mean, std)
    if dtype == "uint8" and mean.max() * divisor > WHITE:
        raise LandsightError(
            tr(
                "With SCALE {divisor:g}, a MEAN of {mean:g} stands for a pixel value of {value:g}, but this image is "
                "8-bit and ends at {white}. Leave SCALE unset if MEAN is given in 8-bit values. Otherwise use imagery "
                "in the units that the model was trained on.",
                divisor=divisor,
                mean=mean.max(),
                value=mean.max() * divisor,
                white=WHITE,
            )
        )
    if input_spec.dtype == "uint8" and mean.any():
        raise LandsightError(tr("This model takes 8-bit pixels as they are, and scales them itself. Leave MEAN unset."))
    return InputScaling(dtype, gain=(1 / divisor / std).tolist(), bias=(-mean / std).tolist())


def _require_same_units(mean: np.ndarray, std: np.ndarray) -> None:
    only_mean_is_large = mean.max() > _LEAST_PIXEL_STD and std.max() < 1
    only_std_is_large = 0 < mean.max() <= 1 and std.min() > _LEAST_PIXEL_STD
    if only_mean_is_large or only_std_is_large:
        raise LandsightError(
            tr(
                "MEAN {mean} and STD {std} are in different units. Give both for values from 0 to 1, such as 0.485 "
                "and 0.229, or both for pixel values, such as 123.675 and 58.395.",
                mean=_listed(mean),
                std=_listed(std),
            )
        )


def _by_channel(values: tuple[float, ...], channels: int, default: float, name: str) -> np.ndarray:
    """One value for each channel, from none, one or one each. `name` is the parameter's, for the message."""
    if len(values) not in (0, 1, channels):
        raise LandsightError(
            tr(
                "{name} has {count} values, but the model takes {channels} channels. Give one, or one each.",
                name=name,
                count=len(values),
                channels=channels,
            )
        )
    return np.broadcast_to(values or default, channels).astype(float)


def scaling_text(description: Description, input_spec: InputSpec) -> str:
    """Says for the log what the model gets."""
    values = tr("raw values") if takes_raw_values(description) else tr("8-bit values")
    return tr(
        "The model gets {values} with SCALE {scale:g}, MEAN {mean} and STD {std}.",
        values=values,
        scale=divisor_for(description, input_spec),
        mean=_listed(description.mean or [0]),
        std=_listed(description.std or [1]),
    )


def _listed(values: Sequence[float] | np.ndarray) -> str:
    return ",".join(f"{value:g}" for value in values)
