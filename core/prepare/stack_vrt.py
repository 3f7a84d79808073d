"""Writes the XML of a VRT that puts bands from any rasters on one grid. No pixel is copied.

Its paths are absolute, so it can be moved. Each band keeps its own data type.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from osgeo import gdal

from ..errors import LandsightError
from ..geo.grid import Grid, Window
from ..geo.ground import pixel_size, require_comparable, same_crs, transform_bounds
from ..geo.session import gdal_errors, open_raster
from ..language import tr
from ..markup import Element, SubElement, tostring
from ..rasters.data_types import gdal_type
from ..rasters.raster import ABOUT_PREFIX, Band, Raster

_INTERPRETATION = {"blue": "Blue", "green": "Green", "red": "Red"}
_BLOCK_SIDES = (32, 16384)  # the least and the most that a VRT may declare
_CLEARLY_FINER = 0.75  # a source whose pixels are under this share of the stack's is averaged


@dataclass(frozen=True)
class StackBand:
    """One band of a stack, and where it comes from."""

    name: str
    raster: Raster
    number: int  # in `raster`, from 1
    scale: float
    offset: float
    nodata: float | None
    has_alpha: bool = False  # the raster's last band is its transparency

    @property
    def source(self) -> Band:
        """The band as its own file describes it."""
        return self.raster.bands[self.number - 1]


def stack_xml(bands: Sequence[StackBand], grid: Grid, files: Sequence[str]) -> str:
    """The VRT of these bands on this grid. It notes the `files` that it depends on, as GDAL does not list them all."""
    root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    if grid.crs:
        SubElement(root, "SRS").text = grid.crs
    if grid.crs or grid.transform != (0, 1, 0, 0, 0, 1):
        SubElement(root, "GeoTransform").text = ",".join(repr(float(term)) for term in grid.transform)
    SubElement(SubElement(root, "Metadata"), "MDI", key=f"{ABOUT_PREFIX}FILES").text = json.dumps(list(files))
    # Windows follow the blocks, and a JPEG 2000 block that two windows share is decoded twice.
    block = next((band.raster.block for band in bands if band.raster.grid == grid), bands[0].raster.block)
    height, width = np.clip(block, *_BLOCK_SIDES)
    for number, band in enumerate(bands, 1):
        element = _band_element(band, grid, bands[0].raster)
        element.attrib |= {"band": str(number), "blockXSize": str(width), "blockYSize": str(height)}
        root.append(element)
    return tostring(root, "unicode")


def _band_element(band: StackBand, grid: Grid, first: Raster) -> Element:
    """One band of the VRT. `first` is the raster that gave the grid, for messages."""
    _require_overlap(band.raster, grid, first)
    place = _place(band, grid)
    is_whole = place is not None and place.intersection(grid.whole) == grid.whole
    is_masked = band.source.has_mask or band.has_alpha
    nodata = band.nodata
    if nodata is None and not is_whole and band.source.dtype.startswith("float"):
        nodata = math.nan
    # Any whole number may be real, so gaps among them get a mask and not a nodata value.
    needs_mask = is_masked or (nodata is None and not is_whole)

    element = Element("VRTRasterBand", dataType=gdal.GetDataTypeName(gdal_type(np.dtype(band.source.dtype))))
    SubElement(element, "Description").text = band.name
    SubElement(element, "ColorInterp").text = _INTERPRETATION.get(band.name, "Undefined")
    if (band.scale, band.offset) != (1, 0):
        SubElement(element, "Scale").text = repr(band.scale)
        SubElement(element, "Offset").text = repr(band.offset)
    if nodata is not None:
        SubElement(element, "NoDataValue").text = repr(nodata)
    if place is None:
        warped = _warped_xml(band, grid, nodata, needs_mask)
        pixels = _source(warped, "1", grid.whole, grid.whole)
        mask = _source(warped, "2", grid.whole, grid.whole)
    else:
        path, whole = band.raster.path, band.raster.grid.whole
        # A source with a place is opened again for each window. In an archive, that would unpack it each time.
        stays_open = (
            path.startswith(("/vsizip/", "/vsitar/")) and len(band.raster.bands) == 1 and place == whole == grid.whole
        )
        pixels = _source(path, str(band.number), whole, None if stays_open else place)
        mask = _source(path, _mask_name(band), whole, place)
        if band.source.nodata not in (None, nodata):
            pixels.tag = "ComplexSource"  # It leaves the stack's own nodata value in the file's gaps.
            SubElement(pixels, "NODATA").text = repr(band.source.nodata)
    element.append(pixels)
    if needs_mask:
        SubElement(SubElement(element, "MaskBand"), "VRTRasterBand", dataType="Byte").append(mask)
    return element


def _mask_name(band: StackBand) -> str:
    """What a VRT calls the band that is 0 where this one has no data."""
    if band.has_alpha:
        return str(len(band.raster.bands))
    # GDAL would mask the other bands by a fourth one that it takes for alpha. That one has no mask itself.
    tagged = band.raster.bands[-1].interpretation == "alpha" and not band.source.has_mask
    return f"mask,{len(band.raster.bands) if tagged else band.number}"


def _source(path: str, band: str, whole: Window, place: Window | None) -> Element:
    source = Element("SimpleSource")
    SubElement(source, "SourceFilename", relativeToVRT="0").text = path
    SubElement(source, "SourceBand").text = band
    if place is not None:
        for tag, window in (("SrcRect", whole), ("DstRect", place)):
            sides = {"xOff": window.left, "yOff": window.top, "xSize": window.width, "ySize": window.height}
            SubElement(source, tag, {key: str(side) for key, side in sides.items()})
    return source


def _require_overlap(raster: Raster, grid: Grid, first: Raster) -> None:
    require_comparable(raster.grid.crs, raster.name, grid.crs, first.name)
    if not grid.crs and raster.grid != first.grid:
        raise LandsightError(
            tr(
                "{raster} and {first} have no CRS, and are not on one grid. Georeference them first.",
                raster=raster.name,
                first=first.name,
            )
        )
    bounds = transform_bounds(grid.bounds(), grid.crs, raster.grid.crs)
    if bounds is None or raster.grid.covering(bounds) is None:
        raise LandsightError(
            tr(
                "{raster} does not overlap {first}. A stack joins bands of one place: check their CRS. To join "
                "neighbouring sheets, use 'Build virtual raster'.",
                raster=raster.name,
                first=first.name,
            )
        )


def _place(band: StackBand, grid: Grid) -> Window | None:
    """Where a band lies on the grid if its pixels need only be copied or repeated. None if it must be resampled."""
    own = band.raster.grid
    if not same_crs(own.crs, grid.crs):
        return None
    repeats = round(math.hypot(own.transform[1], own.transform[4]) / math.hypot(grid.transform[1], grid.transform[4]))
    if repeats < 1 or (repeats > 1 and _is_continuous(band)):
        return None
    height, width = own.height * repeats, own.width * repeats
    corner = own.resized(height, width).offset_in(grid)
    return None if corner is None else Window(*corner, height, width)


def _is_continuous(band: StackBand) -> bool:
    """Whole numbers may be classes, which cannot be interpolated."""
    return band.source.dtype.startswith("float")


def _resampling(band: StackBand, grid: Grid) -> str:
    own, wanted = pixel_size(band.raster.grid), pixel_size(grid)
    if own and wanted and max(own) < _CLEARLY_FINER * max(wanted):
        return "mode" if band.raster.legend else "average"
    return "bilinear" if _is_continuous(band) else "near"


def _warped_xml(band: StackBand, grid: Grid, nodata: float | None, with_mask: bool) -> str:
    """A VRT of one band resampled to the grid. With `with_mask`, its second band is 0 where there is no data."""
    own_nodata = band.nodata if band.source.nodata is None else band.source.nodata
    options = ["-of", "VRT", "-srcband", str(band.number), "-r", _resampling(band, grid)]
    options += ["-ot", gdal.GetDataTypeName(gdal_type(np.dtype(band.source.dtype)))]
    options += ["-s_srs", band.raster.grid.crs, "-t_srs", grid.crs, "-novshift"]
    options += ["-te", *map(repr, grid.bounds()), "-ts", str(grid.width), str(grid.height)]
    options += ["-srcnodata", repr(own_nodata), "-dstnodata", repr(nodata)]
    options += ["-srcalpha" if band.has_alpha else "-nosrcalpha"]
    if nodata is None:
        options += ["-wo", "INIT_DEST=0"]
    if with_mask:
        options += ["-dstalpha", "-wo", "DST_ALPHA_MAX=127"]  # The mask has the band's type, and 127 fits in all.
    _, across, row_skew, _, column_skew, down = grid.transform
    if row_skew or column_skew or across < 0 or down > 0:
        raise LandsightError(
            tr(
                "{raster} cannot be resampled to the first input's grid, which is not north-up. Put another input "
                "first, or warp that one with 'Warp (reproject)'.",
                raster=band.raster.name,
            )
        )
    with gdal_errors(tr("resample {raster}", raster=band.raster.name)):
        source = open_raster(band.raster.path)
        return str(gdal.Warp("", source, options=options).GetMetadata("xml:VRT")[0])
