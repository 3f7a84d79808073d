"""Stacks a KOMPSAT-3 or 3A product, delivered as one file per band, into a VRT.

A product is a folder with files such as SCENE_B.tif and SCENE_N.tif. SCENE_Aux.xml names them and gives their gains.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from osgeo import gdal

from ..errors import LandsightError
from ..geo.session import gdal_errors
from ..rasters.raster import Raster, describe

_STACK_ORDER = ("blue", "green", "red", "nir")
_BAND_OF_COLOUR = {"blue": "blue", "green": "green", "red": "red", "near infrared": "nir", "nir": "nir"}
_INTERPRETATION = {"blue": gdal.GCI_BlueBand, "green": gdal.GCI_GreenBand, "red": gdal.GCI_RedBand}
# The end of a band file's name: _B, _G, _R, _N or _P (panchromatic), or _PB and so on if it is pan-sharpened.
_BAND_ENDING = re.compile(r"_P?[BGRNP]$", re.IGNORECASE)


@dataclass(frozen=True)
class ProductBand:
    """One band file. Its radiance is the stored value times `gain`, plus `offset`."""

    name: str  # blue, green, red or nir
    path: Path
    gain: float
    offset: float


def read_product(given: Path) -> list[ProductBand]:
    """Finds the blue, green, red and NIR bands, in that order, from the product's _Aux.xml or any band file."""
    if not given.is_file():
        raise LandsightError(f"{given} does not exist. Give the product's _Aux.xml, or one of its band files.")
    # Products are unpacked on systems that do not care about letter case, so files are found by lower-case name.
    files = {path.name.lower(): path.resolve() for path in given.parent.iterdir()}
    metadata = _find_metadata(given, files)
    try:
        elements = ElementTree.parse(metadata).findall("Image/*")
    except ElementTree.ParseError as error:
        raise LandsightError(f"{metadata.name} is not valid XML ({error}). Unpack the product again.") from None
    bands = {}
    for element in elements:
        name = _BAND_OF_COLOUR.get(element.findtext("ImageColor", "").strip().lower())
        if name is None:
            continue
        path = _find_band_file(element, name, metadata, files)
        gain, offset = _calibration(element, name, metadata)
        bands[name] = ProductBand(name, path, gain=gain, offset=offset)
    if len(bands) != len(_STACK_ORDER):
        raise LandsightError(
            f"{metadata.name} lists the bands {', '.join(bands) or 'none'}, not blue, green, red and near infrared. "
            "Give the _Aux.xml of a KOMPSAT-3 or 3A bundle or pan-sharpened product."
        )
    return [bands[name] for name in _STACK_ORDER]


def _find_metadata(given: Path, files: dict[str, Path]) -> Path:
    """The product's _Aux.xml: the given file itself, or the one named after the same scene."""
    if given.suffix.lower() == ".xml":
        return given
    scene = _BAND_ENDING.sub("", given.stem)
    metadata = files.get(f"{scene}_aux.xml".lower())
    if metadata is None:
        raise LandsightError(
            f"There is no {scene}_Aux.xml beside {given.name}. It holds the gains: keep the product together."
        )
    return metadata


def _find_band_file(element: ElementTree.Element, name: str, metadata: Path, files: dict[str, Path]) -> Path:
    """The file that a band's XML element names, whatever folder and suffix the element gives it."""
    stem = PureWindowsPath(element.findtext("ImageFileName", "").strip()).stem
    path = files.get(f"{stem}.tif".lower()) or files.get(f"{stem}.tiff".lower())
    if path is None:
        raise LandsightError(f"The {name} band, {stem}.tif, is not beside {metadata.name}. Keep the product together.")
    return path


def _calibration(element: ElementTree.Element, name: str, metadata: Path) -> tuple[float, float]:
    """The gain and the offset in a band's XML element. The offset may be missing, but the gain must be positive."""
    gain = element.findtext("RadianceConversion/Gain", "").strip() or "0"
    offset = element.findtext("RadianceConversion/Offset", "").strip() or "0"
    try:
        if float(gain) > 0:
            return float(gain), float(offset)
    except ValueError:
        pass  # text that is no number gets the same message
    raise LandsightError(
        f"{metadata.name} gives the {name} band the gain '{gain}' and the offset '{offset}', which cannot be right. "
        "Get the product again, or stack its bands uncalibrated with 'Build virtual raster'."
    )


def write_stack(bands: list[ProductBand], output: Path) -> None:
    """Writes a VRT that names the bands and holds their gains and offsets. No pixel is copied."""
    rasters = [describe(band.path) for band in bands]
    grid = rasters[0].grid
    for raster in rasters[1:]:
        if raster.grid.whole != grid.whole or raster.grid.offset_in(grid) != (0, 0):
            raise LandsightError(
                f"{raster.name} and {rasters[0].name} are not on one grid. Use the bands of one product."
            )
    with gdal_errors("write the VRT"):
        # It is made in memory, so that its paths are absolute and it can be moved.
        stack = gdal.GetDriverByName("VRT").Create("", grid.width, grid.height, bands=0)
        if grid.crs:
            stack.SetGeoTransform(grid.transform)
            stack.SetProjection(grid.crs)
        for band, raster in zip(bands, rasters, strict=True):
            _add_band(stack, band, raster)
        output.write_text(stack.GetMetadata("xml:VRT")[0], encoding="utf-8")


def _add_band(stack: gdal.Dataset, band: ProductBand, raster: Raster) -> None:
    """Appends a band to the VRT that reads its pixels from the band's file, which `raster` describes."""
    source = ElementTree.Element("SimpleSource")
    ElementTree.SubElement(source, "SourceFilename", relativeToVRT="0").text = str(band.path)
    ElementTree.SubElement(source, "SourceBand").text = "1"

    stack.AddBand(raster.dataset().GetRasterBand(1).DataType)
    added = stack.GetRasterBand(stack.RasterCount)
    added.SetMetadataItem("source_0", ElementTree.tostring(source, "unicode"), "new_vrt_sources")
    added.SetDescription(band.name)
    added.SetColorInterpretation(_INTERPRETATION.get(band.name, gdal.GCI_Undefined))
    added.SetScale(band.gain)
    added.SetOffset(band.offset)
    added.SetNoDataValue(raster.bands[0].nodata or 0)  # the margin round a scene is 0
