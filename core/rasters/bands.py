"""Finds an image's bands by what they hold: from their names, their sensor's codes or their wavelengths."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from osgeo import gdal

from ..errors import LandsightError
from ..geo.session import gdal_errors, open_raster
from ..language import tr
from .raster import Raster
from .sensors import Sensor, band_code, sensor_named_in, sensor_of_codes

_MAX_LISTED_BANDS = 16
# How a band's description names each role, in English or Korean.
_PATTERNS = {
    "nir": r"\bnir(1|08)?\b|\bnear ?(infra ?red|ir)\d?\b|^(n1?|ir|infra ?red)$|근적외",
    "red": r"^(?!.*infra).*\bred\b|^r$|적색",
    "green": r"\bgreen\b|^g$|녹색",
    "blue": r"\bblue\b|^b$|청색",
}
# Other bands, although a colour is in their name or near their wavelength.
_OTHER_BAND = r"edge|coastal|aerosol|(deep|ultra) ?blue|yellow|\bpan(chromatic)?\b|\bgreen i\b|\bnir09\b"
# A second choice for its role: Sentinel-2's narrow B8A, or WorldView's second near-infrared band.
_SECOND_CHOICE = r"nir08|narrow|\b(nir|ir|infra ?red) ?2\b"
# A stack calls the bands of its later dates red_2, nir_2 and so on.
_LATER_DATE = re.compile(r"(blue|green|red|nir|nir08)_([2-9]|[1-9]\d)")


class _Light(NamedTuple):
    """The central wavelengths, in nanometres, that a band in some role may have."""

    shortest: float
    usual: float
    longest: float


_LIGHT = {
    "blue": _Light(450, 480, 515),
    "green": _Light(520, 560, 590),
    "red": _Light(620, 660, 690),
    "nir": _Light(760, 840, 900),
}
_WAVELENGTH = re.compile(r"(?:(\d+(?:\.\d+)?) ?[-–] ?)?(\d+(?:\.\d+)?)[ _]?(?:nm\b|[uµμ]m\b|nanomet|micromet|micron)")
_WAVELENGTH_ITEMS = ("central_wavelength_um", "wavelength", "central_wavelength", "center_wavelength")
_NAME_ITEMS = ("common_name", "eo:common_name", "bandname", "band_name", "description", "long_name")
_LONGEST_IN_MICROMETRES = 100  # a larger number is in nanometres
# How well a band claims a role. The lowest claim wins.
_EXACT, _NAMED, _SECOND, _BY_WAVELENGTH = range(4)


@dataclass(frozen=True)
class Label:
    """What a file says about one of its bands."""

    text: str
    wavelength: float | None = None  # in nanometres


def band_roles(raster: Raster) -> list[str]:
    """The role of each band: 'red', 'green', 'blue', 'nir', or '' where it is unknown.

    Descriptions overrule colour interpretation, which GDAL sets to RGBA for any four Byte bands.
    """
    labels = band_labels(raster)
    described = roles_of(labels, sensor_of(raster))
    # Codes of an unknown sensor show that the tags were made up, too.
    if any(described) or any(band_code(label.text) for label in labels):
        return described
    return [band.interpretation if band.interpretation in _PATTERNS else "" for band in raster.bands]


def roles_of(labels: Sequence[Label], sensor: Sensor | None) -> list[str]:
    """Gives each role to the band with the best claim to it, or to all those whose claims are equal.

    >>> roles_of([Label("B8_Near-Infrared"), Label("Red edge"), Label("nir08"), Label("B4", 665)], None)
    ['nir', '', '', 'red']
    """
    has_first_date = any(label.text in _PATTERNS for label in labels)
    claims = []
    for label in labels:
        is_later_date = has_first_date and _LATER_DATE.fullmatch(label.text)
        claims.append(None if is_later_date else _claim(label, sensor))
    roles = []
    for claim in claims:
        is_best = claim is not None and claim == min(rival for rival in claims if rival and rival[0] == claim[0])
        roles.append(claim[0] if claim and is_best else "")
    return roles


def _claim(label: Label, sensor: Sensor | None) -> tuple[str, int, float] | None:
    """The role that a band could have, how it claims that, and how far its wavelength is from the usual one."""
    words = re.sub(r"[\W_]+", " ", label.text.lower()).strip()
    if re.search(_OTHER_BAND, words):
        return None
    role = _role_named_in(words)
    if not role and label.wavelength is not None:
        for role, light in _LIGHT.items():
            if light.shortest <= label.wavelength <= light.longest:
                return role, _BY_WAVELENGTH, abs(label.wavelength - light.usual)
        return None
    if not role and (sensor := sensor_named_in(label.text) or sensor):
        words = sensor.names.get(band_code(label.text), "").replace("_", " ")
        role = "" if re.search(_OTHER_BAND, words) else _role_named_in(words)
    if not role:
        return None
    rank = _EXACT if words == role else _SECOND if re.search(_SECOND_CHOICE, words) else _NAMED
    return role, rank, abs(label.wavelength - _LIGHT[role].usual) if label.wavelength else 0.0


def _role_named_in(words: str) -> str:
    return next((role for role, pattern in _PATTERNS.items() if re.search(pattern, words)), "")


def band_labels(raster: Raster) -> list[Label]:
    """Each band's description and wavelength. Its metadata stands in for what the description lacks."""
    labels = []
    for band, items in zip(raster.bands, band_metadata(raster), strict=True):
        text = band.description or next((items[key] for key in _NAME_ITEMS if key in items), "")
        stated = next((items[key] for key in _WAVELENGTH_ITEMS if key in items), "")
        labels.append(Label(text, wavelength_in(f"{stated} nm") or wavelength_in(text)))
    return labels


def wavelength_in(text: str) -> float | None:
    """The wavelength in a text, or the middle of its range, in nanometres. The size of the number tells its unit.

    >>> wavelength_in("B4, central wavelength 665 nm"), wavelength_in("0.63-0.69 µm"), wavelength_in("B4")
    (665.0, 660.0, None)
    """
    match = _WAVELENGTH.search(text.lower())
    if match is None:
        return None
    last = float(match[2])
    first = float(match[1] or last)
    # In "Band 3 - 660 nm", the first number is not a wavelength.
    middle = (first + last) / 2 if last / 2 < first <= last else last
    return round(middle * 1000 if middle < _LONGEST_IN_MICROMETRES else middle, 3) or None


def sensor_of(raster: Raster) -> Sensor | None:
    """The sensor whose codes a raster's bands bear, or None if they bear none or the sensor is in doubt."""
    about, _ = _metadata(raster.path, raster.token)
    return sensor_of_codes([label.text for label in band_labels(raster)], f"{raster.name} {about}")


def band_metadata(raster: Raster) -> list[dict[str, str]]:
    """The metadata items of each band, by their names in lower case."""
    _, items = _metadata(raster.path, raster.token)
    return items if len(items) == len(raster.bands) else [{} for _ in raster.bands]


@lru_cache(maxsize=64)
def _metadata(path: str, token: str) -> tuple[str, list[dict[str, str]]]:
    """A file's name and own metadata as one text, and the items of each band. `token` tells its openings apart."""
    dataset = open_raster(path)
    with gdal_errors(tr("read the metadata of the bands")):
        is_inline_vrt = path.startswith("<")
        about = ["" if is_inline_vrt else PurePath(path).name, *_items(dataset).values()]
        return " ".join(about), [_items(dataset.GetRasterBand(number + 1)) for number in range(dataset.RasterCount)]


def _items(owner: gdal.Dataset | gdal.Band) -> dict[str, str]:
    """The metadata of a dataset or a band. Text that is not UTF-8 comes as bytes, and is left out."""
    items = owner.GetMetadata("IMAGERY") | owner.GetMetadata()
    return {key.lower(): text for key, text in items.items() if isinstance(key, str) and isinstance(text, str)}


def band_names(raster: Raster) -> list[str]:
    """Each band's role, or else its description."""
    return [role or band.description for role, band in zip(band_roles(raster), raster.bands, strict=True)]


def find_band(raster: Raster, name: str) -> int | None:
    """The number, from 1, of the band with this role or description. None unless exactly one band has it."""
    if not name:
        return None
    for names in (band_names(raster), [band.description for band in raster.bands]):
        found = [number for number, band_name in enumerate(names, 1) if band_name.lower() == name.lower()]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def bands_text(raster: Raster) -> str:
    """Lists the first bands for a message, as in "1 = blue, 2 = green"."""
    listed = enumerate(raster.bands[:_MAX_LISTED_BANDS], 1)
    return ", ".join(f"{number} = {band.description or band.interpretation}" for number, band in listed)


def require_bands(raster: Raster, bands: Sequence[int]) -> None:
    """Refuses band numbers that the raster does not have."""
    for band in bands:
        if not 1 <= band <= len(raster.bands):
            raise LandsightError(
                tr(
                    "Band {band} was asked for, but {raster} has {count}. Bands count from 1.",
                    band=band,
                    raster=raster.name,
                    count=len(raster.bands),
                )
            )
