"""Stacks a KOMPSAT-3 or 3A product, delivered as one file per band, into a VRT."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from osgeo import gdal

from ..errors import LandsightError
from ..geo.session import gdal_errors
from ..rasters.raster import describe

_BANDS = {"blue": "blue", "green": "green", "red": "red", "near infrared": "nir", "nir": "nir"}
_INTERPRETATION = {"blue": gdal.GCI_BlueBand, "green": gdal.GCI_GreenBand, "red": gdal.GCI_RedBand}


@dataclass(frozen=True)
class ProductBand:
    name: str
    path: Path
    gain: float
    offset: float


def read_product(given: Path) -> list[ProductBand]:
    """The blue, green, red and NIR bands, from the product's _Aux.xml or any band file."""
    if not given.is_file():
        raise LandsightError(f"{given} does not exist. Give the product's _Aux.xml, or one of its band files.")
    # Products are unpacked on systems that do not care about letter case.
    files = {path.name.lower(): path.resolve() for path in given.parent.iterdir()}
    scene = re.sub(r"_P?[BGRNP]$", "", given.stem, flags=re.IGNORECASE)
    metadata = given if given.suffix.lower() == ".xml" else files.get(f"{scene}_aux.xml".lower())
    if metadata is None:
        raise LandsightError(
            f"There is no {scene}_Aux.xml beside {given.name}. It holds the gains: keep the product together."
        )
    try:
        elements = ElementTree.parse(metadata).findall("Image/*")
    except ElementTree.ParseError as error:
        raise LandsightError(f"{metadata.name} is not valid XML ({error}). Unpack the product again.") from None
    bands = {}
    for element in elements:
        if name := _BANDS.get(element.findtext("ImageColor", "").strip().lower()):
            stem = PureWindowsPath(element.findtext("ImageFileName", "").strip()).stem
            path = files.get(f"{stem}.tif".lower()) or files.get(f"{stem}.tiff".lower())
            if path is None:
                raise LandsightError(
                    f"The {name} band, {stem}.tif, is not beside {metadata.name}. Keep the product together."
                )
            bands[name] = ProductBand(name, path, *_calibration(element, name, metadata))
    if len(bands) != 4:
        raise LandsightError(
            f"{metadata.name} lists the bands {', '.join(bands) or 'none'}, not blue, green, red and near infrared. "
            "Give the _Aux.xml of a KOMPSAT-3 or 3A bundle or pan-sharpened product."
        )
    return [bands[name] for name in ("blue", "green", "red", "nir")]


def _calibration(element: ElementTree.Element, name: str, metadata: Path) -> tuple[float, float]:
    gain, offset = (element.findtext(f"RadianceConversion/{tag}", "").strip() or "0" for tag in ("Gain", "Offset"))
    try:
        if float(gain) > 0:
            return float(gain), float(offset)
    except ValueError:
        pass
    raise LandsightError(
        f"{metadata.name} gives the {name} band the gain '{gain}' and the offset '{offset}', which cannot be right. "
        "Get the product again, or stack its bands uncalibrated with 'Build virtual raster'."
    )


def write_stack(bands: list[ProductBand], output: Path) -> None:
    rasters = [describe(band.path) for band in bands]
    for raster in rasters[1:]:
        if raster.grid.whole != rasters[0].grid.whole or raster.grid.offset_in(rasters[0].grid) != (0, 0):
            raise LandsightError(
                f"{raster.name} and {rasters[0].name} are not on one grid. Use the bands of one product."
            )
    with gdal_errors("write the VRT"):
        # Made in memory, so that its paths are absolute and it can be moved. The margin round a scene is 0.
        stack = gdal.GetDriverByName("VRT").Create("", rasters[0].grid.width, rasters[0].grid.height, 0)
        if rasters[0].grid.crs:
            stack.SetGeoTransform(rasters[0].grid.transform)
            stack.SetProjection(rasters[0].grid.crs)
        for number, (band, raster) in enumerate(zip(bands, rasters, strict=True), 1):
            stack.AddBand(raster.dataset().GetRasterBand(1).DataType)
            layer = stack.GetRasterBand(number)
            source = ElementTree.Element("SimpleSource")
            ElementTree.SubElement(source, "SourceFilename", relativeToVRT="0").text = str(band.path)
            ElementTree.SubElement(source, "SourceBand").text = "1"
            layer.SetMetadataItem("source_0", ElementTree.tostring(source, "unicode"), "new_vrt_sources")
            layer.SetDescription(band.name)
            layer.SetColorInterpretation(_INTERPRETATION.get(band.name, gdal.GCI_Undefined))
            layer.SetScale(band.gain)
            layer.SetOffset(band.offset)
            layer.SetNoDataValue(raster.bands[0].nodata or 0)
        output.write_text(stack.GetMetadata("xml:VRT")[0], encoding="utf-8")
