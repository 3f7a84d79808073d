"""Reads a Landsat 4 to 9 product of level 1 or 2, from Collection 1 or 2 or from before them.

Level 2 gives surface reflectance. Level 1 gives top-of-atmosphere reflectance, by the formulas of the USGS handbooks.
"""

from __future__ import annotations

import json
import math
import posixpath
import re
from datetime import date

from ..errors import LandsightError
from ..language import tr
from ..rasters.sensors import LANDSAT_MSS, LANDSAT_OLI, LANDSAT_TM, Sensor, sensor_named_in
from .product import Product, ProductBand, beside, calibration_number, exists, read_bytes, read_xml

# The gains and offsets that are the same in every scene of a kind.
COLLECTION_2_SURFACE = (2.75e-5, -0.2)
_COLLECTION_1_SURFACE = (1e-4, 0.0)
_OLI_LEVEL_1 = (2e-5, -0.1)
_COLLECTION_1_FILL = -9999

_SCENE = r"(?P<scene>L[COTEM]0[4-9]_L\w{3}_\d{6}_\d{8}_\d{8}_\d\d_\w\w|L[COTEM][4-9]\d{13}[A-Z]{3}\d\d)"
_BAND_FILE = re.compile(_SCENE + r"_(?P<kind>B|SR_B|SR_BAND)\d\.tiff?", re.IGNORECASE)
_METADATA_FILE = re.compile(r"(?P<scene>.+)_MTL\.(txt|xml|json)", re.IGNORECASE)
_SENSORS = {"OLI_TIRS": LANDSAT_OLI, "OLI": LANDSAT_OLI, "TM": LANDSAT_TM, "ETM": LANDSAT_TM, "MSS": LANDSAT_MSS}
# The sun's irradiance in W/(m² µm) by band, for old MTL files that give only radiance (Chander et al. 2009).
_IRRADIANCE = {
    ("LANDSAT_4", "TM"): {"1": 1983, "2": 1795, "3": 1539, "4": 1028, "5": 219.8, "7": 83.49},
    ("LANDSAT_5", "TM"): {"1": 1983, "2": 1796, "3": 1536, "4": 1031, "5": 220.0, "7": 83.44},
    ("LANDSAT_7", "ETM"): {"1": 1997, "2": 1812, "3": 1533, "4": 1039, "5": 230.8, "7": 84.90},
}
_ECCENTRICITY = 0.01672  # of the Earth's orbit
_PERIHELION_DAY = 4
_DAYS_PER_YEAR = 365.256


def is_metadata(path: str) -> bool:
    """Tells whether a file is named like a product's MTL."""
    return bool(_METADATA_FILE.fullmatch(posixpath.basename(path)))


def is_band_file(path: str) -> bool:
    """Tells whether a file is named like a band of a product."""
    return bool(_BAND_FILE.fullmatch(posixpath.basename(path)))


def read(path: str) -> Product:
    """Reads the product that an MTL or a band file belongs to."""
    folder = beside(path)
    if band_file := _BAND_FILE.fullmatch(posixpath.basename(path)):
        scene, kind = band_file["scene"], band_file["kind"].upper()
        metadata = folder.find(*(f"{scene}_MTL.{suffix}" for suffix in ("txt", "xml", "json")))
        # Collection 1's surface reflectance comes with the MTL of level 1, whose gains are not its own.
        return _read_mtl(metadata) if metadata and kind != "SR_BAND" else _read_loose_files(path, scene, kind)
    product = _read_mtl(path)
    surface_band = folder.find(f"{product.name}_sr_band4.tif", f"{product.name}_sr_band3.tif")
    if surface_band and not any(exists(band.path) for band in product.bands):
        return read(surface_band)
    return product


def _read_mtl(metadata: str) -> Product:
    items = _items(metadata)
    file_name = posixpath.basename(metadata)
    sensor = _SENSORS.get(items.get("SENSOR_ID", ""))
    if sensor is None or not re.fullmatch("LANDSAT_[4-9]", items.get("SPACECRAFT_ID", "")):
        raise LandsightError(
            tr(
                "{file_name} is not the MTL of a Landsat 4 to 9 image, as USGS has written them since 2012. Download "
                "the scene again from Collection 2.",
                file_name=file_name,
            )
        )
    is_surface = items.get("PROCESSING_LEVEL", "").startswith("L2")
    folder = beside(metadata)
    bands = []
    for code, name in sensor.names.items():
        number = code.removeprefix("B")
        listed = items.get(f"FILE_NAME_BAND_{number}")
        if not listed:
            raise LandsightError(
                tr(
                    "{file_name} does not name the file of band {number}. Download it again.",
                    file_name=file_name,
                    number=number,
                )
            )
        gain, offset = (
            _rescaling(items, number, metadata) if is_surface else _top_of_atmosphere(items, number, metadata)
        )
        bands.append(ProductBand(name, folder.find(listed) or folder.join(listed), gain=gain, offset=offset))
    return Product(
        name=file_name[: file_name.upper().rindex("_MTL")],
        summary=tr(
            "{sensor}, {level} reflectance",
            sensor=sensor.title,
            level=tr("surface") if is_surface else tr("top-of-atmosphere"),
        ),
        bands=tuple(bands),
        metadata=(metadata,),
    )


def _items(metadata: str) -> dict[str, str]:
    """The items of an MTL. That of level 2 repeats their names with the values of level 1, which are left out."""
    groups = _groups(metadata)
    is_surface = any(name.startswith("LEVEL2_") for name in groups)
    items: dict[str, str] = {}
    for name, group in groups.items():
        if not (is_surface and name.startswith("LEVEL1_")):
            items = group | items
    return items


def _groups(metadata: str) -> dict[str, dict[str, str]]:
    """The items of an MTL by their group, in any of its three formats."""
    if metadata.lower().endswith(".xml"):
        return {group.tag: {item.tag: item.text or "" for item in group} for group in read_xml(metadata)}
    text = read_bytes(metadata).decode("utf-8-sig", "replace")
    if metadata.lower().endswith(".json"):
        try:
            (root,) = json.loads(text).values()
            return {name: {key: str(value) for key, value in group.items()} for name, group in root.items()}
        except (ValueError, AttributeError):
            raise LandsightError(
                tr("{file_name} is not a valid MTL. Download it again.", file_name=posixpath.basename(metadata))
            ) from None
    groups: dict[str, dict[str, str]] = {}
    group: dict[str, str] = {}
    for line in text.splitlines():
        key, _, value = (part.strip(' \t"') for part in line.partition("="))
        if key == "GROUP":
            group = groups.setdefault(value, {})
        else:
            group[key] = value
    return groups


def _rescaling(items: dict[str, str], band: str, metadata: str, quantity: str = "REFLECTANCE") -> tuple[float, float]:
    """The gain and the offset that the MTL states for a band."""
    gain, offset = f"{quantity}_MULT_BAND_{band}", f"{quantity}_ADD_BAND_{band}"
    return (
        calibration_number(items.get(gain), gain, metadata, positive=True),
        calibration_number(items.get(offset), offset, metadata),
    )


def _top_of_atmosphere(items: dict[str, str], band: str, metadata: str) -> tuple[float, float]:
    """The gain and the offset that give a level-1 band's reflectance, corrected for the height of the sun."""
    elevation = calibration_number(items.get("SUN_ELEVATION"), "SUN_ELEVATION", metadata, positive=True)
    factor = 1 / math.sin(math.radians(elevation))
    irradiance = _IRRADIANCE.get((items["SPACECRAFT_ID"], items["SENSOR_ID"]))
    if f"REFLECTANCE_MULT_BAND_{band}" in items or irradiance is None:
        gain, offset = _rescaling(items, band, metadata)
    else:
        gain, offset = _rescaling(items, band, metadata, "RADIANCE")
        factor *= math.pi * _sun_distance(items.get("DATE_ACQUIRED", ""), metadata) ** 2 / irradiance[band]
    return gain * factor, offset * factor


def _sun_distance(day: str, metadata: str) -> float:
    """The distance from the Earth to the sun on a day, in astronomical units."""
    try:
        day_of_year = date.fromisoformat(day).timetuple().tm_yday
    except ValueError:
        raise LandsightError(
            tr("{metadata} gives '{day}' as DATE_ACQUIRED. Download it again.", metadata=metadata, day=day)
        ) from None
    return 1 - _ECCENTRICITY * math.cos(2 * math.pi * (day_of_year - _PERIHELION_DAY) / _DAYS_PER_YEAR)


def _read_loose_files(path: str, scene: str, kind: str) -> Product:
    """The band files of one scene that lie together, where no MTL is needed to know their gains."""
    sensor = sensor_named_in(scene) or LANDSAT_TM
    gain, offset = _fixed_rescaling(sensor, scene, kind)
    fill = _COLLECTION_1_FILL if kind == "SR_BAND" else 0
    folder = beside(path)
    bands = []
    for code, name in sensor.names.items():
        stem = f"{scene}_{kind}{code.removeprefix('B')}"
        file = folder.find(f"{stem}.tif", f"{stem}.tiff")
        # Nothing lists these files, but a product without red or near infrared is surely incomplete.
        if file or name in ("red", "nir"):
            bands.append(ProductBand(name, file or folder.join(f"{stem}.TIF"), gain=gain, offset=offset, fill=fill))
    values = (
        tr("reflectance without a correction for the height of the sun") if kind == "B" else tr("surface reflectance")
    )
    return Product(name=scene, summary=f"{sensor.title}, {values}", bands=tuple(bands))


def _fixed_rescaling(sensor: Sensor, scene: str, kind: str) -> tuple[float, float]:
    if kind == "SR_B":
        return COLLECTION_2_SURFACE
    if kind == "SR_BAND":
        return _COLLECTION_1_SURFACE
    if sensor is LANDSAT_OLI:
        return _OLI_LEVEL_1
    raise LandsightError(
        tr(
            "There is no {scene}_MTL.txt beside the band files. It holds their gains, without which NDVI is wrong. "
            "Put it there, or stack the band files as they are with 'Stack bands' and SENSOR=plain.",
            scene=scene,
        )
    )
