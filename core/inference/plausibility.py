"""Looks at the pixels that a model is about to get, and says when they are unlike anything that it has seen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import LandsightError
from ..language import tr
from .band_order import SPECTRUM, Order, order_probabilities
from .tone import as_cells

# The limits lie beyond every aerial and satellite scene in the forest model's data.
_UNLIKELY_ORDER = 0.03  # the probability of the bands' order, against others
_LEAST_SMOOTHNESS = 0.15  # the correlation of neighbouring pixels
_LEAST_VISIBLE_LIKENESS = 0.35  # the correlation of the green and the red band
_MOST_INFRARED_LIKENESS = 0.975  # the correlation of the red and the near-infrared band
_SNOW_TONE, _SNOW_SHARE = 215, 0.4
_FEWEST_PIXELS = 64 * 64  # in a smaller sample, any of these may be chance
_ORDER_CELLS = 300  # enough to judge the order of the bands, and quick
_LEAST_CONTRAST = 6  # the deviation in tones; below it the scene is one surface, such as a lake


def doubts_about(chips: Sequence[np.ndarray], names: Sequence[str], image: str) -> list[str]:
    """Warnings for (rows, columns, channels) chips of 8-bit pixels. Raises where the map is sure to be wrong.

    `names` has each channel's name, or "" for one that the image does not fill.
    """
    colours = [colour for colour in SPECTRUM if colour in names]
    if len(colours) < 3:
        return []
    planes = [np.moveaxis(chip, 2, 0)[[names.index(colour) for colour in colours]] for chip in chips]
    pixels = np.concatenate([plane[:, ::2, ::2].reshape(len(colours), -1) for plane in planes], 1).astype(np.float32)
    deviations = pixels.std(1)
    if 4 * pixels.shape[1] < _FEWEST_PIXELS or deviations.max() < _LEAST_CONTRAST:
        return []
    _require_varying(pixels, colours, image)
    likeness = np.asarray(np.corrcoef(pixels))
    cause = _likely_cause(planes, pixels, likeness, colours)
    return (
        [
            tr(
                "{image} is unlike the imagery that the model has seen, so check its map. {cause}",
                image=image,
                cause=cause,
            )
        ]
        if cause
        else []
    )


def _require_varying(pixels: np.ndarray, colours: list[str], image: str) -> None:
    for colour, band in zip(colours, pixels, strict=True):
        if band.min() == band.max():
            raise LandsightError(
                tr(
                    "The band taken as {colour} has one value all over {image}, so it is a mask or an empty band, not "
                    "light. Set BANDS to the bands that hold the picture.",
                    colour=colour,
                    image=image,
                )
            )


def _likely_cause(planes: list[np.ndarray], pixels: np.ndarray, likeness: np.ndarray, colours: list[str]) -> str:
    green, red = colours.index("green"), colours.index("red")
    if likeness.min() > 0.9995:
        return tr("Its bands are all alike, as in a panchromatic or greyscale image. Use a colour image.")
    # Both across and down: the rows of a vineyard are rough in one direction.
    if max(_smoothness(planes), _smoothness([plane.swapaxes(1, 2) for plane in planes])) < _LEAST_SMOOTHNESS:
        return tr("It is speckled like radar or noise. The model needs an optical image.")
    if order := _likelier_order(planes, colours):
        return tr(
            "Its bands seem to be swapped: those taken as {colours} look like {order}. Check BANDS.",
            colours=", ".join(colours),
            order=order,
        )
    if likeness[green, red] < _LEAST_VISIBLE_LIKENESS:
        return tr(
            "Its bands do not vary together as colours do. It may be radar, indices or false colour. Check BANDS."
        )
    if (pixels.min(0) > _SNOW_TONE).mean() > _SNOW_SHARE:
        return tr("Much of it is white: snow or cloud. The model knows only clear summer imagery.")
    if "nir" in colours and likeness[red, -1] > _MOST_INFRARED_LIKENESS:
        return tr(
            "Its near infrared shows next to no green vegetation. It may be from winter, when bare trees pass for "
            "other cover, or that band may not be near infrared."
        )
    return ""


def _smoothness(planes: list[np.ndarray]) -> float:
    """The correlation of each pixel's brightness with its right-hand neighbour's."""
    brightness = [plane[:, ::4].mean(0) for plane in planes]
    left = np.concatenate([rows[:, :-1].ravel() for rows in brightness])
    right = np.concatenate([rows[:, 1:].ravel() for rows in brightness])
    return float(np.corrcoef(left, right)[0, 1]) if len(left) and left.std() and right.std() else 1.0


def _likelier_order(planes: list[np.ndarray], colours: list[str]) -> str:
    """The bands' real colours, if the near infrared is evidently elsewhere. Blue and red are too alike to tell."""
    others: list[Order]
    if len(colours) == 4:
        others = [("nir", "red", "green", "blue"), ("nir", "green", "red", "blue"), ("blue", "green", "nir", "red")]
        others += [("green", "red", "nir", "blue"), ("blue", "nir", "red", "green"), ("nir", "blue", "green", "red")]
    else:
        others = [("nir", "red", "green"), ("blue", "green", "red") if "nir" in colours else ("green", "red", "nir")]
    sample = np.concatenate([as_cells(plane) for plane in planes], 1)
    sample = sample[:, :: 1 + sample.shape[1] // _ORDER_CELLS].astype(np.float32)
    probabilities = order_probabilities(sample, [tuple(colours), *others])
    return ", ".join(others[int(probabilities[1:].argmax())]) if probabilities[0] < _UNLIKELY_ORDER else ""
