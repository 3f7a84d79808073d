"""Decides which band of an image goes into which input channel of a model."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import LandsightError
from ..rasters.bands import band_names, band_roles, bands_text, find_band, require_bands
from ..rasters.raster import Raster

# A model that does not name its three channels takes these, as ImageNet and Deepness do.
_RGB = ("red", "green", "blue")


def choose_bands(raster: Raster, given: Sequence[int], wanted: Sequence[str], channels: int) -> tuple[int, ...]:
    """The image's band for each of a model's channels, counted from 1.

    `given` is the user's BANDS, which overrules all else. `wanted` names the channels, if the model says.
    """
    needs = _needs_text(wanted, channels)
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
    assumes_rgb = not wanted and channels == len(_RGB)
    numbers = [find_band(raster, name) for name in (_RGB if assumes_rgb else wanted)]
    found = [number for number in numbers if number]
    if len(set(found)) == channels:
        return tuple(found)
    if _fits_in_file_order(raster, wanted, channels, assumes_rgb):
        return tuple(range(1, channels + 1))
    raise LandsightError(
        f"The model takes {needs}, and {raster.name} does not say which of its {len(raster.bands)} they are "
        f"({bands_text(raster)}). Set BANDS to the image band for each: for the shipped model, 1,2,3,4 if the image "
        "is blue, green, red, NIR, or 3,2,1,4 if it is red, green, blue, NIR."
    )


def _needs_text(wanted: Sequence[str], channels: int) -> str:
    """What the model takes, for a message: "2 bands (red, nir)"."""
    text = f"{channels} bands" if channels > 1 else f"{channels} band"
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
