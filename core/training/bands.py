"""Decides which bands a new model learns from, and which of them the model to fine-tune knows already."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import LandsightError
from ..inference.band_choice import choose_bands, choose_from_sets, data_bands
from ..inference.band_order import SPECTRUM
from ..inference.description import Description
from ..inference.stacks import choose_learnt_bands, find_named, measure_bands, recognised_bands
from ..language import tr
from ..rasters.bands import band_names, bands_text, require_bands
from ..rasters.raster import Raster


@dataclass(frozen=True)
class Channels:
    """The input channels of a new model. They are counted from 0, and an image's bands from 1."""

    names: tuple[str, ...]
    bands_by_image: list[tuple[int, ...]]  # each image's band for each channel
    measures: tuple[int, ...]  # the channels that are not light, such as a height
    kept: dict[int, int]  # for each channel that the starting model has too, its channel there


def choose_channels(images: Sequence[Raster], given: tuple[int, ...], start: Description | None) -> Channels:
    """The channels for some images. `given` is the user's BANDS, and `start` describes the model to fine-tune."""
    first = images[0]
    require_bands(first, given)
    if len(set(given)) < len(given):
        raise LandsightError(tr("BANDS lists a band twice. List each band once."))
    if start is not None:
        return _for_fine_tuning(images, given, start)
    order = given or tuple(data_bands(first))
    names = tuple(band_names(first)[band - 1] for band in order)
    others = [choose_bands(image, given, names, len(order)) for image in images[1:]]
    measures = measure_bands(first)
    return Channels(
        names=names,
        bands_by_image=[order, *others],
        measures=tuple(channel for channel, band in enumerate(order) if band in measures),
        kept={},
    )


def _for_fine_tuning(images: Sequence[Raster], given: tuple[int, ...], start: Description) -> Channels:
    """The starting model's bands that the images have, in its order, and then their other bands."""
    first = images[0]
    recognised = recognised_bands(first, start)
    if masks := [band for band in given if band not in recognised]:
        raise LandsightError(
            tr(
                "Band {band} of {image} is only a transparency mask. Leave it out of BANDS.",
                band=masks[0],
                image=first.name,
            )
        )
    names = {band: recognised[band] for band in given} if given else _in_every_image(recognised, images[1:], start)
    measures = measure_bands(first)
    earlier = _earlier_channels(first, names, measures, start, is_given=bool(given))
    if given:
        names |= {band: start.bands[channel] for band, channel in earlier.items() if start.bands[channel]}
    order = list(names)
    if all(names.values()):  # Bands without names can be found again only by their places.
        order.sort(key=lambda band: earlier.get(band, len(start.bands)))

    model = Description(bands=tuple(names[band] for band in order), stretch=start.stretch)
    others = [tuple(order) if given else choose_learnt_bands(image, (), model) for image in images[1:]]
    for image, bands in zip(images[1:], others, strict=True):
        require_bands(image, bands)

    def is_measure(band: int) -> bool:
        if band in earlier and earlier[band] not in _light_channels(start):
            return True
        if start.stretch and start.stretch.tone:
            # The tone curve is made for the four colours. Any other band keeps its own values.
            return band not in earlier and names[band] not in SPECTRUM
        return band in measures

    return Channels(
        names=model.bands,
        bands_by_image=[tuple(order), *others],
        measures=tuple(channel for channel, band in enumerate(order) if is_measure(band)),
        kept={channel: earlier[band] for channel, band in enumerate(order) if band in earlier},
    )


def _in_every_image(names: dict[int, str], others: Sequence[Raster], start: Description) -> dict[int, str]:
    """Leaves out the named bands that another image evidently lacks."""
    for image in others:
        own = recognised_bands(image, start)
        shared = {band: name for band, name in names.items() if find_named(own, name)}
        if shared and all(names.values()) and all(own.values()):
            names = shared
    return names


def _light_channels(model: Description) -> list[int]:
    measures = model.stretch.measures if model.stretch else ()
    return [channel for channel in range(len(model.bands)) if channel not in measures]


def _earlier_channels(
    image: Raster, names: dict[int, str], measures: list[int], start: Description, is_given: bool
) -> dict[int, int]:
    """The starting model's channel for each of the bands in `names` that it knows."""
    by_name = {band: channel for channel, name in enumerate(start.bands) if (band := find_named(names, name))}
    known_measures = {band: channel for band, channel in by_name.items() if band in measures}
    light = [band for band in names if band not in measures]
    known_light = [band for band in light if band in by_name]
    is_described = any(image.bands[band - 1].description for band in known_light)
    light_channels = _light_channels(start)
    # A full list in BANDS is in the model's order, as for segment. It overrules a guess, but not a description.
    is_full_list = is_given and len(light) == len(light_channels) and not is_described
    if known_light and not is_full_list:
        return by_name

    may_take_first = is_given or not all(start.bands)
    if len(light) == len(light_channels) or (may_take_first and len(light) > len(light_channels)):
        in_order = dict(zip(light, light_channels, strict=False))
        if is_given or not all(start.bands) or not any(names[band] for band in light):
            return in_order | known_measures
    if is_given and len(light) in map(len, start.band_sets):
        bands = choose_from_sets(image, light, start.bands, start.band_sets)
        return {band: channel for channel, band in enumerate(bands) if band} | known_measures
    takes = ", ".join(start.bands) if all(start.bands) else tr("{count} bands without names", count=len(start.bands))
    raise LandsightError(
        tr(
            "The model to fine-tune takes {takes}, and {image} does not say which of its bands are which ({bands}). "
            "Set BANDS to the image band for each of the model's, followed by any others, or name the bands.",
            takes=takes,
            image=image.name,
            bands=bands_text(image),
        )
    )
