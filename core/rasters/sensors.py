"""Satellite sensors: what their band codes stand for, and how to tell which sensor made an image.

A code means nothing without its sensor: B4 is red on Sentinel-2 and Landsat 8, but near infrared on Landsat 5.
The names of bands are the common names of STAC's electro-optical extension.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Sensor:
    """The bands of a sensor that show the ground in reflected light."""

    title: str
    names: dict[str, str]  # by code, in the sensor's own order


def _numbered(*names: str) -> dict[str, str]:
    return {f"B{number}": name for number, name in enumerate(names, 1) if name}


SENTINEL_2 = Sensor(
    "Sentinel-2",
    _numbered("coastal", "blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir")
    | {"B8A": "nir08", "B9": "nir09", "B11": "swir16", "B12": "swir22"},
)
LANDSAT_OLI = Sensor("Landsat 8 or 9", _numbered("coastal", "blue", "green", "red", "nir", "swir16", "swir22"))
LANDSAT_TM = Sensor("Landsat 4, 5 or 7", _numbered("blue", "green", "red", "nir", "swir16", "", "swir22"))
LANDSAT_MSS = Sensor("Landsat 4 or 5 MSS", _numbered("green", "red", "rededge", "nir"))
PLANET_4_BANDS = Sensor("PlanetScope", _numbered("blue", "green", "red", "nir"))
PLANET_8_BANDS = Sensor(
    "PlanetScope", _numbered("coastal", "blue", "green_i", "green", "yellow", "red", "rededge", "nir")
)
KOMPSAT = Sensor("KOMPSAT", _numbered("blue", "green", "red", "nir"))

# How file names and metadata mention each sensor, in upper case.
_MENTIONS = (
    (SENTINEL_2, r"SENTINEL[-_ ]?2|S2[ABC]_|S2_(SR|L[12]|HARMONIZED)|MSIL(1C|2A)|T\d\d[A-Z]{3}_\d{8}T\d{6}|HLS\.S30"),
    (LANDSAT_OLI, r"LANDSAT[-_ ]?0?[89](?!\d)|L[CO]0[89](?!\d)|L[CO][89](\d{13}|_)|OLI(?![A-Z])|HLS\.L30"),
    (LANDSAT_MSS, r"LM0[45]_|LM[45]\d{13}"),
    (LANDSAT_TM, r"LANDSAT[-_ ]?0?[457](?!\d|.*MSS)|(LT0[45]|LE07)(?!\d)|(LT[45]|LE7)(\d{13}|_)|ETM(?![A-Z])"),
)
_CODE = re.compile(r"(?<![A-Z0-9])(?:B|SR_BAND)0?(8A|\d\d?)(?![A-Z0-9])")
# Bands that only one sensor's exports have, in Earth Engine and in STAC catalogues.
_COMPANIONS = (
    (SENTINEL_2, r"QA60|SCL|MSK_CLDPRB|TCI_R"),
    (LANDSAT_OLI, r"SR_B6|ST_B10|SR_QA_AEROSOL|SR_AEROSOL"),
    (LANDSAT_TM, r"ST_B6|B6_VCID_[12]|SR_ATMOS_OPACITY|SR_CLOUD_QA"),
)
_FULL_STACK = 12  # bands of Sentinel-2; in so many, B4 and B8 are in their own places even if they are just counted


def band_code(description: str) -> str:
    """The band code in a description or a file's name, or ''. "Band 4" is only a position, and so is no code.

    >>> band_code("SR_B4"), band_code("T01KAB_B08_10m"), band_code("b8a"), band_code("Band 4")
    ('B4', 'B8', 'B8A', '')
    """
    codes = _CODE.findall(description.upper())
    return f"B{codes[-1]}" if codes else ""


def sensor_named_in(text: str) -> Sensor | None:
    """The sensor that a file's name or some metadata mentions. None unless it is exactly one."""
    found = [sensor for sensor, pattern in _MENTIONS if re.search(f"(?<![A-Z0-9])({pattern})", text.upper())]
    return found[0] if len(found) == 1 else None


def sensor_of_codes(descriptions: Sequence[str], about: str = "") -> Sensor | None:
    """The sensor whose codes these descriptions hold, or None if that is in doubt.

    `about` is the file's name and metadata. It counts only where the bands themselves do not tell.

    >>> sensor_of_codes(["B2", "B3", "B4", "B8"]).title, sensor_of_codes(["B2", "B3", "B4", "B5"])
    ('Sentinel-2', None)
    """
    codes = set(map(band_code, descriptions)) - {""}
    if not codes:
        return None
    for sensor, pattern in _COMPANIONS:
        if any(re.fullmatch(pattern, description.upper()) for description in descriptions):
            return sensor
    if "B8A" in codes:
        return SENTINEL_2
    named = sensor_named_in(about)
    if codes == {f"B{number}" for number in range(1, len(codes) + 1)}:
        return _sensor_of_counted_bands(len(codes), named)
    return named or _sensor_with_these_codes(codes)


def _sensor_of_counted_bands(count: int, named: Sensor | None) -> Sensor | None:
    """Many programs call any bands B1, B2 and so on. Those are a sensor's codes only if none of its bands is left out.

    Landsat's TM begins with blue, green, red and near infrared, so there both readings agree.
    """
    if named is SENTINEL_2:
        return named if count >= _FULL_STACK else None
    if named is LANDSAT_OLI:
        return named if count >= len(LANDSAT_OLI.names) else None
    return named


def _sensor_with_these_codes(codes: set[str]) -> Sensor | None:
    """The only sensor that has these bands, if there is just one."""
    if not codes <= {*SENTINEL_2.names, "B10"}:
        return None
    # Landsat's B8 is panchromatic, and nobody takes it with B4 while leaving out B5, or B3 and B1.
    if "B12" in codes or ("B8" in codes and not codes & {"B1", "B5"}):
        return SENTINEL_2
    if "B10" in codes and "B8" not in codes:
        return LANDSAT_OLI
    return LANDSAT_TM if codes == set(LANDSAT_TM.names) else None
