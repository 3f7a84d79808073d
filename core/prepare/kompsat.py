"""Reads a KOMPSAT-3 or 3A product, which has one file for each band.

A product is a folder with files such as SCENE_B.tif and SCENE_N.tif. SCENE_Aux.xml names them and gives their gains.
"""

from __future__ import annotations

import posixpath
import re
from pathlib import PureWindowsPath

from ..errors import LandsightError
from ..language import tr
from ..markup import Element
from ..rasters.sensors import KOMPSAT
from .product import Product, ProductBand, beside, calibration_number, exists, read_xml

_BAND_OF_COLOUR = {"blue": "blue", "green": "green", "red": "red", "near infrared": "nir", "nir": "nir"}
# The end of a band file's name: _B, _G, _R, _N or _P (panchromatic), or _PB and so on if it is pan-sharpened.
_BAND_ENDING = re.compile(r"_P?[BGRNP]\.tiff?$", re.IGNORECASE)
_SCENE = re.compile(r"K3A?_\d{14}_", re.IGNORECASE)
_METADATA_ENDING = "_Aux.xml"


def is_metadata(path: str) -> bool:
    """Tells whether a file is named like a product's _Aux.xml."""
    return path.lower().endswith(_METADATA_ENDING.lower())


def is_band_file(path: str) -> bool:
    """Tells whether a file is a band of a product. Any image may end in _R, so that alone is not enough."""
    if not _BAND_ENDING.search(path):
        return False
    return bool(_SCENE.match(posixpath.basename(path)) or beside(path).find(_metadata_name(path)))


def read(path: str) -> Product:
    """Finds the blue, green, red and NIR bands, in that order, from the product's _Aux.xml or any band file."""
    if not exists(path):
        raise LandsightError(
            tr("{path} does not exist. Give the product's _Aux.xml, or one of its band files.", path=path)
        )
    metadata = path if path.lower().endswith(".xml") else beside(path).find(_metadata_name(path))
    if metadata is None:
        raise LandsightError(
            tr(
                "There is no {metadata_name} beside {file_name}. It holds the gains: keep the product together.",
                metadata_name=_metadata_name(path),
                file_name=posixpath.basename(path),
            )
        )
    bands = {}
    for element in read_xml(metadata).findall("Image/*"):
        if name := _BAND_OF_COLOUR.get(element.findtext("ImageColor", "").strip().lower()):
            bands[name] = _band(element, name, metadata)
    file_name = posixpath.basename(metadata)
    if len(bands) != len(KOMPSAT.names):
        raise LandsightError(
            tr(
                "{file_name} lists the bands {bands}, not blue, green, red and near infrared. Give the _Aux.xml of a "
                "KOMPSAT-3 or 3A bundle or pan-sharpened product.",
                file_name=file_name,
                bands=", ".join(bands) or tr("none"),
            )
        )
    return Product(
        name=file_name[: -len(_METADATA_ENDING)] if is_metadata(file_name) else file_name,
        summary=tr("KOMPSAT, radiance"),
        bands=tuple(bands[name] for name in KOMPSAT.names.values()),
        metadata=(metadata,),
    )


def _metadata_name(band_file: str) -> str:
    return _BAND_ENDING.sub("", posixpath.basename(band_file)) + _METADATA_ENDING


def _band(element: Element, name: str, metadata: str) -> ProductBand:
    """The band in an XML element. Its file lies beside the metadata, whatever folder and suffix the element gives."""
    folder = beside(metadata)
    stem = PureWindowsPath(element.findtext("ImageFileName", "").strip()).stem
    gain = element.findtext("RadianceConversion/Gain")
    offset = element.findtext("RadianceConversion/Offset", "").strip() or "0"
    return ProductBand(
        name=name,
        path=folder.find(f"{stem}.tif", f"{stem}.tiff") or folder.join(f"{stem}.tif"),
        gain=calibration_number(gain, tr("the gain of the {name} band", name=name), metadata, positive=True),
        offset=calibration_number(offset, tr("the offset of the {name} band", name=name), metadata),
    )
