"""Reads a Sentinel-2 product of level 1C or 2A: a SAFE folder, or its band files on their own.

Reflectance is (stored value + offset) / 10,000. The offset is -1000 from processing baseline 04.00 on, and 0 before.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from ..errors import LandsightError
from ..language import tr
from ..markup import Element
from ..rasters.raster import describe
from ..rasters.sensors import SENTINEL_2, band_code
from .product import Folder, Product, ProductBand, beside, calibration_number, dark_level, read_xml

QUANTIFICATION = 10_000
_OFFSET = -1000
_FIRST_BASELINE_WITH_OFFSET = 400
_FIRST_DAY_WITH_OFFSET = "20220125"  # older scenes have it only if they were processed again
# With the offset, ground is not stored much below 1000, and the darkest ground of most scenes is not far above it.
_DARKEST_WITH_OFFSET = (800, 1500)
_METADATA_NAMES = ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml")
_BAND_FILE = re.compile(
    r"(?P<scene>(?:L2A_)?T\d\d[A-Z]{3}_(?P<day>\d{8})T\d{6}_|)B(?:0[1-9]|1[0-2]|8A)(?:_(?P<metres>[126]0)m)?\.(?:jp2|tiff?)",
    re.IGNORECASE,
)
_SUFFIXES = (".jp2", ".tif", ".tiff")
# The metadata counts the bands from 0 in this order.
_BAND_IDS = ("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B10", "B11", "B12")
_DEEPEST_BAND_FILE = 4  # folders below the metadata: GRANULE/tile/IMG_DATA/R10m


def is_metadata(path: str) -> bool:
    """Tells whether a file is named like a product's metadata."""
    return posixpath.basename(path).lower() in map(str.lower, _METADATA_NAMES)


def is_band_file(path: str) -> bool:
    """Tells whether a file is a band of a product. A bare B04.tif is one only beside a band that Landsat lacks."""
    match = _BAND_FILE.fullmatch(posixpath.basename(path))
    if match is None:
        return False
    if match["scene"]:
        return True
    codes = set(_finest_files(beside(path).names, scene=""))
    return bool(codes & {"B8A", "B12"}) or ("B8" in codes and not codes & {"B1", "B5"})


def read(path: str) -> Product:
    """Reads the product that a metadata file or a band file belongs to."""
    if is_metadata(path):
        return _read_safe(path)
    folder = posixpath.dirname(path)
    for _ in range(_DEEPEST_BAND_FILE + 1):
        if metadata := Folder(folder).find(*_METADATA_NAMES):
            product = _read_safe(metadata)
            # The metadata of another scene may lie in a folder of downloads.
            if any(_scene(band.path) == _scene(path) for band in product.bands):
                return product
        folder = posixpath.dirname(folder)
    return _read_loose_files(path)


def _scene(path: str) -> str:
    """How the names of the band files of this file's scene begin."""
    match = _BAND_FILE.fullmatch(posixpath.basename(path))
    return match["scene"] if match else ""


def _finest_files(paths: Iterable[str], scene: str | None = None) -> dict[str, str]:
    """The file with the smallest pixels for each band, by the band's code."""
    matches = [(match, path) for path in paths if (match := _BAND_FILE.fullmatch(posixpath.basename(path)))]
    coarsest_first = sorted(matches, key=lambda pair: pair[0]["metres"] or "", reverse=True)
    return {band_code(match[0]): path for match, path in coarsest_first if scene in (None, match["scene"])}


def _read_safe(metadata: str) -> Product:
    root = read_xml(metadata)
    listed = [f"{(element.text or '').strip()}.jp2" for element in root.iter() if element.tag.startswith("IMAGE_FILE")]
    files = _finest_files(listed)
    if not files:
        raise LandsightError(tr("{metadata} lists no band files. Download the product again.", metadata=metadata))
    quantification = calibration_number(
        _first_text(root, "BOA_QUANTIFICATION_VALUE", "L2A_BOA_QUANTIFICATION_VALUE", "QUANTIFICATION_VALUE"),
        tr("the quantification value"),
        metadata,
        positive=True,
    )
    offsets = {element.get("band_id"): element.text for element in root.iter() if element.tag.endswith("_ADD_OFFSET")}
    bands = []
    for code, name in SENTINEL_2.names.items():
        if code in files:
            text = offsets.get(str(_BAND_IDS.index(code))) if offsets else "0"
            offset = calibration_number(text, tr("the offset of {code}", code=code), metadata)
            path = _find_listed(files[code], metadata)
            bands.append(ProductBand(name, path, gain=1 / quantification, offset=offset / quantification))
    level = tr("surface") if "L2A" in posixpath.basename(metadata).upper() else tr("top-of-atmosphere")
    return Product(
        name=(_first_text(root, "PRODUCT_URI") or "Sentinel-2").removesuffix(".SAFE"),
        summary=tr("Sentinel-2, {level} reflectance", level=level),
        bands=tuple(bands),
        metadata=(metadata,),
    )


def _first_text(root: Element, *tags: str) -> str | None:
    return next((text for tag in tags if (text := root.findtext(f".//{tag}"))), None)


def _find_listed(listed: str, metadata: str) -> str:
    """Where a listed band file is: in its place or beside the metadata, as JPEG 2000 or as GeoTIFF."""
    top = beside(metadata)
    stem = posixpath.splitext(posixpath.basename(listed))[0]
    names = [stem + suffix for suffix in _SUFFIXES]
    return beside(top.join(listed)).find(*names) or top.find(*names) or top.join(listed)


def _read_loose_files(path: str) -> Product:
    """The band files of one scene that lie together, without their metadata."""
    folder = beside(path)
    folders = [folder]
    if re.fullmatch(r"R[126]0m", posixpath.basename(folder.path)):
        folders = [Folder(beside(folder.path).join(name)) for name in ("R10m", "R20m", "R60m")]
    files = _finest_files([each.join(name) for each in folders for name in each.names], _scene(path))
    files = {code: files[code] for code in SENTINEL_2.names if code in files}
    declared = {code: describe(file).bands[0] for code, file in files.items()}
    offset, reason = 0, tr("as the files declare")
    if any(band.scale == 1 for band in declared.values()):
        offset, reason = _offset_without_metadata(path, files)
    bands = []
    for code, band in declared.items():
        gain, bias = (1 / QUANTIFICATION, offset / QUANTIFICATION) if band.scale == 1 else (band.scale, band.offset)
        bands.append(ProductBand(SENTINEL_2.names[code], files[code], gain=gain, offset=bias))
    return Product(
        name=_scene(path).rstrip("_") or posixpath.basename(folder.path),
        summary=tr("Sentinel-2, reflectance. Its MTD file is missing, so the offset is {reason}", reason=reason),
        bands=tuple(bands),
    )


def _offset_without_metadata(path: str, files: dict[str, str]) -> tuple[int, str]:
    """The offset in band files, and how it was found. Some providers take it out, so the pixels come first."""
    darkest = min(dark_level(files[code]) for code in {"B2", "B4", "B8", "B12"} & files.keys() or files)
    lowest, highest = _DARKEST_WITH_OFFSET
    if darkest < lowest:
        return 0, tr("judged from the darkest pixels")
    if baseline := re.search(r"_N(\d{4})_R\d{3}_", path):
        return _OFFSET if int(baseline[1]) >= _FIRST_BASELINE_WITH_OFFSET else 0, tr("that of the processing baseline")
    match = _BAND_FILE.fullmatch(posixpath.basename(path))
    if match and (match["day"] or "") >= _FIRST_DAY_WITH_OFFSET:
        return _OFFSET, tr("that of the scene's date")
    return _OFFSET if darkest <= highest else 0, tr("judged from the darkest pixels")
