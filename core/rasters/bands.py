"""Finds an image's bands by what they hold."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..errors import LandsightError
from .raster import Raster

_MAX_LISTED_BANDS = 16
# How a band's description names each role, in English or Korean. "Red edge" and "coastal blue" are other bands.
_PATTERNS = {
    "nir": r"\bnir\b|\bnear ?(infra ?red|ir)\b|^(n|ir|infra ?red)$|근적외",
    "red": r"^(?!.*(edge|infra)).*\bred\b|^r$|적색",
    "green": r"\bgreen\b|^g$|녹색",
    "blue": r"^(?!.*coastal).*\bblue\b|^b$|청색",
}


def band_roles(raster: Raster) -> list[str]:
    """The role of each band: 'red', 'green', 'blue', 'nir', or '' where it is unknown.

    Descriptions overrule colour interpretation, which GDAL sets to RGBA for any four Byte bands.
    """
    described = [_role(band.description) for band in raster.bands]
    if any(described):
        return described
    return [band.interpretation if band.interpretation in _PATTERNS else "" for band in raster.bands]


def _role(description: str) -> str:
    """The role that a band's description names, or ''.

    >>> _role("B8_Near-Infrared"), _role("Red edge")
    ('nir', '')
    """
    words = re.sub(r"[\W_]+", " ", description.lower()).strip()
    return next((role for role, pattern in _PATTERNS.items() if re.search(pattern, words)), "")


def band_names(raster: Raster) -> list[str]:
    """Each band's role, or else its description."""
    return [role or band.description for role, band in zip(band_roles(raster), raster.bands, strict=True)]


def find_band(raster: Raster, name: str) -> int | None:
    """The number, from 1, of the band with this role or description. None unless exactly one band has it."""
    if not name:
        return None
    found = [number for number, band_name in enumerate(band_names(raster), 1) if band_name.lower() == name.lower()]
    return found[0] if len(found) == 1 else None


def bands_text(raster: Raster) -> str:
    """Lists the first bands for a message, as in "1 = blue, 2 = green"."""
    listed = enumerate(raster.bands[:_MAX_LISTED_BANDS], 1)
    return ", ".join(f"{number} = {band.description or band.interpretation}" for number, band in listed)


def require_bands(raster: Raster, bands: Sequence[int]) -> None:
    """Refuses band numbers that the raster does not have."""
    for band in bands:
        if not 1 <= band <= len(raster.bands):
            raise LandsightError(
                f"Band {band} was asked for, but {raster.name} has {len(raster.bands)}. Bands count from 1."
            )
