"""Reads a PlanetScope scene of four or eight bands, which are all in one file.

Its colour tags may say red, green, blue, but the bands always run from blue to near infrared. A file with SR in its
name holds surface reflectance times 10,000. Any other holds radiance, and its XML gives the way to reflectance.
"""

from __future__ import annotations

import posixpath
import re

from ..errors import LandsightError
from ..language import tr
from ..rasters.raster import describe
from ..rasters.sensors import PLANET_4_BANDS, PLANET_8_BANDS
from .product import Product, ProductBand, beside, calibration_number, read_xml

_SENSOR_OF_COUNT = {len(sensor.names): sensor for sensor in (PLANET_4_BANDS, PLANET_8_BANDS)}
_SURFACE_GAIN = 1e-4
_SCENE = r"(?P<scene>.+_(?:[13]B_AnalyticMS|BGRN))(?:_Analytic)?"
_IMAGE_FILE = re.compile(
    _SCENE + r"(?P<surface>_SR)?(?:_8b)?(?:_(?:harmonized|clip|file_format|reproject))*\.tiff?", re.IGNORECASE
)
_METADATA_FILE = re.compile(_SCENE + r"(?:_8b)?_metadata(?:_clip)?\.xml", re.IGNORECASE)


def is_metadata(path: str) -> bool:
    """Tells whether a file is named like a scene's XML."""
    return bool(_METADATA_FILE.fullmatch(posixpath.basename(path)))


def is_band_file(path: str) -> bool:
    """Tells whether a file is named like a scene's image."""
    return bool(_IMAGE_FILE.fullmatch(posixpath.basename(path)))


def read(path: str) -> Product:
    """Reads the scene that an XML or an image belongs to."""
    if is_metadata(path):
        images = _of_same_scene(path, _IMAGE_FILE)
        if not images:
            listed = read_xml(path).findtext(".//{*}ProductInformation/{*}fileName", tr("Its image"))
            raise LandsightError(
                tr(
                    "{listed} is not beside {file_name}. Keep the product together.",
                    listed=listed,
                    file_name=posixpath.basename(path),
                )
            )
        # Surface reflectance is the better of the two, where an order holds both.
        path = max(images, key=_is_surface)
    declared = describe(path).bands
    sensor = _SENSOR_OF_COUNT.get(len(declared))
    if sensor is None:
        raise LandsightError(
            tr(
                "{file_name} has {count} bands, but a PlanetScope scene has 4 or 8. Name its bands with 'Stack "
                "bands', NAMES and SENSOR=plain.",
                file_name=posixpath.basename(path),
                count=len(declared),
            )
        )
    metadata = _of_same_scene(path, _METADATA_FILE)[:1]
    if _is_surface(path):
        values, gains = tr("surface reflectance"), [_SURFACE_GAIN] * len(declared)
    elif metadata:
        values, gains = tr("top-of-atmosphere reflectance"), _reflectance_gains(metadata[0], len(declared))
    else:
        raise LandsightError(
            tr(
                "The _metadata.xml of {file_name} is not beside it. It holds the gains, without which NDVI is too "
                "low. Put it there, or stack the image as it is with 'Stack bands', SENSOR=plain and NAMES.",
                file_name=posixpath.basename(path),
            )
        )
    named_gains = enumerate(zip(sensor.names.values(), gains, strict=True), 1)
    return Product(
        name=posixpath.splitext(posixpath.basename(path))[0],
        summary=f"PlanetScope, {values}",
        bands=tuple(
            ProductBand(name, path, gain=gain, offset=0, number=number) for number, (name, gain) in named_gains
        ),
        metadata=tuple(metadata),
    )


def _is_surface(image: str) -> bool:
    match = _IMAGE_FILE.fullmatch(posixpath.basename(image))
    return bool(match and match["surface"])


def _of_same_scene(path: str, pattern: re.Pattern[str]) -> list[str]:
    """The files of one kind beside this one that are of its scene and have as many bands."""

    def scene(name: str) -> tuple[str, bool] | None:
        match = _IMAGE_FILE.fullmatch(name) or _METADATA_FILE.fullmatch(name)
        return (match["scene"].lower(), "_8b" in name[match.end("scene") :].lower()) if match else None

    folder = beside(path)
    own = scene(posixpath.basename(path))
    return [folder.join(name) for name in folder.names if pattern.fullmatch(name) and scene(name) == own]


def _reflectance_gains(metadata: str, count: int) -> list[float]:
    stated = {
        element.findtext("{*}bandNumber", "").strip(): element.findtext("{*}reflectanceCoefficient")
        for element in read_xml(metadata).iterfind(".//{*}bandSpecificMetadata")
    }
    return [
        calibration_number(
            stated.get(str(band)), tr("the reflectanceCoefficient of band {band}", band=band), metadata, positive=True
        )
        for band in range(1, count + 1)
    ]
