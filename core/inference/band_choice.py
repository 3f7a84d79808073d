"""Decides which band of an image goes into which input channel of a model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from ..errors import LandsightError
from ..language import tr
from ..rasters.bands import band_names, band_roles, bands_text, find_band, require_bands
from ..rasters.raster import Raster
from .band_order import SPECTRUM, Order, order_probabilities
from .scene_sample import sample_scene, spread_windows

# A model that does not name its three channels takes these, as ImageNet and Deepness do.
_RGB = ("red", "green", "blue")
_COLOUR_INFRARED = ("nir", "red", "green")
# How likely the pixels must make an order. True colour is far commoner than colour infrared.
_SURELY_INFRARED, _LIKELY_AS_TAGGED = 0.8, 0.65
_ORDER_CHIPS = 16
_FEWEST_PIXELS = 1000


def choose_bands(raster: Raster, given: Sequence[int], wanted: Sequence[str], channels: int) -> tuple[int, ...]:
    """The image's band for each of a model's channels, counted from 1.

    `given` is the user's BANDS, which overrules all else. `wanted` names the channels, if the model says.
    """
    needs = _needs_text(wanted, channels)
    if given:
        if len(given) != channels:
            raise LandsightError(
                tr(
                    "The model takes {needs}, but BANDS lists {count}. List one for each.",
                    needs=needs,
                    count=len(given),
                )
            )
        require_bands(raster, given)
        _require_light(raster, given)
        return tuple(given)
    count = len(data_bands(raster))
    if count < channels:
        raise LandsightError(
            tr(
                "The model takes {needs}, but {raster} has {count}. Stack the missing bands with it, or train a model "
                "for these bands.",
                needs=needs,
                raster=raster.name,
                count=count,
            )
        )
    assumes_rgb = not wanted and channels == len(_RGB)
    numbers = [find_band(raster, name) for name in (_RGB if assumes_rgb else wanted)]
    found = [number for number in numbers if number]
    if len(set(found)) == channels:
        return tuple(found)
    if _fits_in_file_order(raster, wanted, channels, assumes_rgb):
        _require_light(raster, range(1, channels + 1))
        return tuple(range(1, channels + 1))
    raise _unknown_bands(raster, needs)


def choose_from_sets(
    raster: Raster, given: Sequence[int], wanted: Sequence[str], smaller_sets: Sequence[Sequence[str]]
) -> tuple[int, ...]:
    """As `choose_bands`, for a model that also takes smaller sets of its bands. A channel left empty gets 0."""
    sets = [tuple(wanted), *map(tuple, smaller_sets)]
    needs = tr(" or ").join(_needs_text(names, len(names)) for names in sets)
    if given:
        band_of = _given_colours(raster, given, wanted, sets, needs)
    else:
        band_of = {name: band for name in wanted if (band := find_band(raster, name))}
        if not any(band.description for band in raster.bands) or not band_of:
            band_of = guessed_colours(raster, band_of, data_bands(raster))
    for names in sets:
        if band_of.keys() >= set(names):
            return tuple(band_of[name] if name in names else 0 for name in wanted)
    count = len(data_bands(raster))
    if count < min(map(len, sets)):
        raise LandsightError(
            tr(
                "The model takes {needs}, but {raster} has {count}. It needs an optical colour image, not radar or a "
                "single band. Stack the missing bands with it, or train a model for these bands.",
                needs=needs,
                raster=raster.name,
                count=count,
            )
        )
    raise _unknown_bands(raster, needs)


def _given_colours(
    raster: Raster, given: Sequence[int], wanted: Sequence[str], sets: list[tuple[str, ...]], needs: str
) -> dict[str, int]:
    """The user's BANDS by colour. They are in the model's order, with 0 or nothing for a band that the image lacks."""
    bands = [band for band in given if band]
    require_bands(raster, bands)
    _require_light(raster, bands)
    fitting = [names for names in sets if len(names) == len(bands)]
    if len(given) == len(wanted):
        fitting = [names for names in fitting if names == tuple(n for n, b in zip(wanted, given, strict=True) if b)]
    if not fitting:
        raise LandsightError(
            tr("The model takes {needs}, but BANDS lists {count}. List one for each.", needs=needs, count=len(bands))
        )
    if len(fitting) == 1:
        return dict(zip(fitting[0], bands, strict=True))
    # Three bands may be true colour or colour infrared. Their names tell which, or else their pixels.
    roles = [band_roles(raster)[band - 1] if raster.bands[band - 1].description else "" for band in bands]
    if any(set(roles) == set(names) for names in fitting):
        return dict(zip(roles, bands, strict=True))
    is_other = _probability(raster, bands, fitting[1], fitting[0]) > _SURELY_INFRARED
    return dict(zip(fitting[is_other], bands, strict=True))


def guessed_colours(raster: Raster, tagged: dict[str, int], bands: Sequence[int]) -> dict[str, int]:
    """Undescribed `bands` by colour. GDAL makes up the `tagged` colours, so the pixels must bear them out."""
    tags = tuple(sorted(tagged, key=tagged.__getitem__))
    if tags and tags != _RGB:  # No program writes other tags by itself.
        return tagged
    if len(bands) == 3:
        is_infrared = _probability(raster, bands, _COLOUR_INFRARED, _RGB) > _SURELY_INFRARED
        return dict(zip(_COLOUR_INFRARED if is_infrared else _RGB, bands, strict=True))
    order = (*_RGB, "nir")
    if len(bands) == 4 and tags and _probability(raster, bands, order, SPECTRUM, ("nir", *_RGB)) > _LIKELY_AS_TAGGED:
        return dict(zip(order, bands, strict=True))
    return {}


def _probability(raster: Raster, bands: Sequence[int], *orders: Order) -> float:
    """How likely the first of some orders is for these bands."""
    sample = sample_scene(raster, bands, chips=_ORDER_CHIPS)
    if sample is None or sample[0].size < _FEWEST_PIXELS:
        return 0.0
    return float(order_probabilities(sample, orders)[0])


def data_bands(raster: Raster) -> list[int]:
    """The numbers of the bands that are more than a mask."""
    return [number for number in range(1, len(raster.bands) + 1) if not _is_mask(raster, number)]


def _is_mask(raster: Raster, number: int) -> bool:
    """GDAL tags any fourth Byte band as alpha. A real one is opaque or transparent, but for a soft edge."""
    band = raster.bands[number - 1]
    if band.interpretation != "alpha" or band.description.lower() not in ("", "alpha"):
        return False
    shares = []
    for window in islice(spread_windows(raster, raster.grid, 128), _ORDER_CHIPS):
        values = raster.read(window, [number]).values
        if values.any():
            shares.append(np.isin(values, (0, 255, 65535)).mean())
    return not shares or float(np.mean(shares)) > 0.9


def _require_light(raster: Raster, bands: Iterable[int]) -> None:
    for band in bands:
        if _is_mask(raster, band):
            raise LandsightError(
                tr(
                    "Band {band} of {raster} is only a transparency mask, so it cannot go into the model. Leave BANDS "
                    "empty: the shipped model also maps from red, green and blue alone.",
                    band=band,
                    raster=raster.name,
                )
            )


def _unknown_bands(raster: Raster, needs: str) -> LandsightError:
    return LandsightError(
        tr(
            "The model takes {needs}, and {raster} does not say which of its {count} they are ({bands}). Set BANDS to "
            "the image band for each: for the shipped model, 1,2,3,4 if the image is blue, green, red, NIR, or "
            "3,2,1,4 if it is red, green, blue, NIR.",
            needs=needs,
            raster=raster.name,
            count=len(raster.bands),
            bands=bands_text(raster),
        )
    )


def _needs_text(wanted: Sequence[str], channels: int) -> str:
    """What the model takes, for a message: "2 bands (red, nir)"."""
    text = tr("{channels} bands", channels=channels) if channels > 1 else tr("{channels} band", channels=channels)
    if wanted and all(wanted):
        text += f" ({', '.join(wanted)})"
    return text


def _fits_in_file_order(raster: Raster, wanted: Sequence[str], channels: int, assumes_rgb: bool) -> bool:
    """Whether the image's first bands can be taken as they come, although their names did not settle it."""
    if len(raster.bands) == channels and list(wanted) == band_names(raster):
        return True
    if any(wanted):
        return False
    if assumes_rgb and "nir" in band_roles(raster):  # a false-colour image
        return False
    opaque = [band for band in raster.bands if band.interpretation != "alpha"]
    return channels in (len(raster.bands), len(opaque))
