"""Names and calibrates the bands of rasters that are not a provider's own files, such as exports and orthophotos."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import LandsightError
from ..language import tr
from ..rasters.bands import Label, band_labels, band_metadata, band_roles, roles_of, sensor_of
from ..rasters.raster import Band, Raster
from ..rasters.sensors import Sensor, band_code, sensor_named_in, sensor_of_codes
from .landsat import COLLECTION_2_SURFACE
from .product import calibration_number, dark_level, sample_band
from .sentinel2 import QUANTIFICATION
from .stack_vrt import StackBand

_RGB = ["red", "green", "blue"]
# Landsat's Collection 2 stores no reflectance as 7273. In any other usual unit, dark ground is far below this.
_DARKEST_COLLECTION_2 = 5000
_HARD_ALPHA_SHARE = 0.9  # of a real alpha band's pixels are opaque or transparent; the others are a soft edge


def calibrated(raster: Raster) -> Raster:
    """The raster with the scale and offset that its bands' names or metadata imply, where it declares none.

    GDAL leaves Sentinel-2's offset in the metadata, and Earth Engine exports Landsat's SR_B4 as it is stored.
    """
    bands = list(raster.bands)
    landsat = []
    for index, (band, items) in enumerate(zip(raster.bands, band_metadata(raster), strict=True)):
        if (band.scale, band.offset) != (1, 0):
            continue
        stated = items.get("boa_add_offset") or items.get("radio_add_offset")
        if stated and band.dtype == "uint16":
            offset = calibration_number(stated, tr("the offset of a band"), raster.name)
            bands[index] = _rescaled(band, 1 / QUANTIFICATION, offset / QUANTIFICATION)
        elif re.search(r"(?<![A-Z0-9])SR_B\d(?!\d)", band.description.upper()):
            landsat.append(index)
    # Many users apply the factors before they export, and the names stay.
    if landsat and dark_level(raster.path, landsat[len(landsat) // 2] + 1) > _DARKEST_COLLECTION_2:
        for index in landsat:
            bands[index] = _rescaled(bands[index], *COLLECTION_2_SURFACE)
    return replace(raster, bands=tuple(bands))


def _rescaled(band: Band, scale: float, offset: float) -> Band:
    return replace(band, scale=scale, offset=offset, nodata=0 if band.nodata is None else band.nodata)


def name_single_bands(rasters: Sequence[Raster], sensors: Sequence[Sensor]) -> list[str]:
    """A name for each raster of one band, from its description or else its own name.

    They are judged together, because B4 is known only from the codes beside it.
    """
    labels = []
    for raster in rasters:
        (label,) = band_labels(raster)
        is_named = label.text and not re.fullmatch(r"(band|layer)?[ _]?1|gr[ae]y", label.text.lower())
        labels.append(label if is_named else replace(label, text=raster.name))
    texts = [label.text for label in labels]
    sensor = _with_codes(sensors, texts) or sensor_of_codes(texts, " ".join(raster.name for raster in rasters))
    return _names(labels, roles_of(labels, sensor), sensor)


def name_bands(raster: Raster, sensors: Sequence[Sensor]) -> list[str]:
    """A name for each band of a raster but a real alpha band. `sensors` are the layouts of the user's SENSOR."""
    count = len(raster.bands) - has_alpha(raster)
    labels = band_labels(raster)[:count]
    sensor = _with_codes(sensors, [label.text for label in labels]) or sensor_of(raster)
    roles = roles_of(labels, sensor)
    if sensors and not any(roles):
        return _in_sensor_order(raster, count, sensors)
    if not any(roles):
        tags = band_roles(raster)[:count]
        # GDAL tags the first three of any four Byte bands as red, green and blue, so that tells nothing.
        if count == len(_RGB) or tags[: len(_RGB)] != _RGB or "nir" in tags:
            roles = tags
    names = _names(labels, roles, sensor)
    return [name or f"band{number}" for number, name in enumerate(names, 1)]


def _with_codes(sensors: Sequence[Sensor], texts: Sequence[str]) -> Sensor | None:
    """Of one sensor's layouts, the first that has all the codes in these texts."""
    codes = set(map(band_code, texts)) - {""}
    return next((sensor for sensor in sensors if codes <= sensor.names.keys()), sensors[-1] if sensors else None)


def _names(labels: Sequence[Label], roles: Sequence[str], sensor: Sensor | None) -> list[str]:
    """Each band's role, or else the common name of its code, or else its description."""
    names = []
    for label, role in zip(labels, roles, strict=True):
        own_sensor = sensor_named_in(label.text) or sensor
        common_name = own_sensor.names.get(band_code(label.text)) if own_sensor else None
        names.append(role or common_name or label.text)
    return names


def _in_sensor_order(raster: Raster, count: int, sensors: Sequence[Sensor]) -> list[str]:
    for sensor in sensors:
        if len(sensor.names) == count:
            return list(sensor.names.values())
    raise LandsightError(
        tr(
            "{raster} has {count} bands without names, but {sensor} has {expected}, so SENSOR does not tell which "
            "they are. Give NAMES instead, such as blue,green,red,nir.",
            raster=raster.name,
            count=count,
            sensor=sensors[0].title,
            expected=len(sensors[0].names),
        )
    )


def has_alpha(raster: Raster) -> bool:
    """Tells whether the last band is transparency. GDAL tags any fourth Byte band so, also one of near infrared."""
    last = raster.bands[-1]
    if len(raster.bands) == 1 or last.interpretation != "alpha" or last.description.lower() not in ("", "alpha"):
        return False
    values = sample_band(raster.path, len(raster.bands))
    values = values[values > 0]
    return not values.size or bool(np.isin(values, (255, 65535)).mean() > _HARD_ALPHA_SHARE)


def plain_bands(raster: Raster, names: Sequence[str]) -> list[StackBand]:
    """The first bands of a raster under these names. A band that is left over is its alpha band."""
    return [
        StackBand(
            name=name,
            raster=raster,
            number=number,
            scale=band.scale,
            offset=band.offset,
            nodata=_only_nodata(band, raster),
            has_alpha=len(names) < len(raster.bands),
        )
        for number, (name, band) in enumerate(zip(names, raster.bands, strict=False), 1)
    ]


def _only_nodata(band: Band, raster: Raster) -> float | None:
    """A band's nodata value, which may be one that the user has added in QGIS."""
    values = {end for ends in band.hidden for end in ends} | ({band.nodata} - {None})
    if len(values) > 1:
        raise LandsightError(
            tr(
                "{raster} has additional no-data values in QGIS, but a band of a stack can have only one. Export the "
                "layer with one no-data value first.",
                raster=raster.name,
            )
        )
    return next(iter(values), None)
