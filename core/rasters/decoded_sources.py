"""Lets a mosaic take its sheets' pixels from the cache of decoded blocks.

A source that is costly to read is replaced by a small file in memory, which holds the pixels that one window needs.
GDAL still paints the sources, so their order, nodata and scaling work as in the VRT itself.
"""

from __future__ import annotations

import math
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from osgeo import gdal

from ..geo.grid import Window
from ..geo.session import open_pixels
from ..markup import parse_xml, tostring
from .data_types import gdal_type
from .decoding import decoder_for
from .mosaic import is_vrt_name, rectangle, source_path

# A source with any other element, such as a colour table or open options, needs more of its file than the pixels.
_PLAIN_ELEMENTS = {
    "SourceFilename", "SourceBand", "SourceProperties", "SrcRect", "DstRect", "NODATA", "ScaleOffset", "ScaleRatio",
    "UseMaskBand",
}  # fmt: skip


@dataclass(frozen=True)
class _Source:
    """A source of a VRT that copies or repeats the pixels of one band."""

    path: str
    band: int
    taken: list[float]  # left, top, right and bottom in the file
    placed: list[float]  # the same in the mosaic
    uses_mask: bool

    def under(self, window: Window) -> Window:
        """The file's pixels that a window of the mosaic shows."""
        left, right = self._span(window.left, window.right, axis=0)
        top, bottom = self._span(window.top, window.bottom, axis=1)
        return Window(top, left, bottom - top, right - left)

    def _span(self, start: int, stop: int, axis: int) -> tuple[int, int]:
        (first, last), (placed_first, placed_last) = self.taken[axis::2], self.placed[axis::2]
        scale = (last - first) / (placed_last - placed_first)
        offset = first - placed_first * scale
        # Where pixels do not fall on pixels, GDAL's rounding may reach one further.
        margin = 0 if scale == 1 and offset.is_integer() else 1
        return math.floor(start * scale + offset) - margin, math.ceil(stop * scale + offset) + margin


def decoded_source(xml: str, *, window: Window, folder: str, token: str, files: ExitStack) -> str:
    """The XML of a source that gives the same pixels in this window. Its file in memory lasts until `files` closes."""
    source = _plain_source(xml, folder)
    if source is None:
        return xml
    opener = partial(open_pixels, source.path)
    decoder = decoder_for(source.path, token, opener)
    part = source.under(window).intersection(decoder.layout.whole)
    if part is None or source.band > decoder.band_count or not decoder.serves(part, [source.band]):
        return xml
    if source.uses_mask and decoder.dtype != np.uint8:
        return xml  # The mask goes along as an alpha band, which GDAL honours only in some types.

    values = np.empty((2 if source.uses_mask else 1, *part.shape), decoder.dtype)
    decoder.read(part, [source.band], values[:1], opener)
    if source.uses_mask:
        decoder.read(part, [decoder.mask_of(source.band)], values[1:], opener)
    path = f"/vsimem/landsight-{uuid.uuid4().hex}.tif"
    options = ["INTERLEAVE=BAND", "BLOCKYSIZE=64", *(["ALPHA=YES"] if source.uses_mask else [])]
    driver = gdal.GetDriverByName("GTiff")
    with driver.Create(path, part.width, part.height, len(values), gdal_type(values.dtype), options) as copy:
        files.callback(gdal.Unlink, path)
        copy.WriteRaster(0, 0, part.width, part.height, values.data)
    return _pointed_at(xml, path, source.taken[0] - part.left, source.taken[1] - part.top)


@lru_cache(maxsize=1024)
def _plain_source(xml: str, folder: str) -> _Source | None:
    """None for a source that needs more than its pixels. One that is shrunk may be read from the file's overviews."""
    element = parse_xml(xml)
    name, band = element.find("SourceFilename"), element.findtext("SourceBand", "1")
    taken, placed = rectangle(element, "SrcRect"), rectangle(element, "DstRect")
    if name is None or taken is None or placed is None or not band.isdigit():
        return None
    if element.tag not in ("SimpleSource", "ComplexSource") or {child.tag for child in element} - _PLAIN_ELEMENTS:
        return None
    path = source_path(name, folder)
    is_shrunk = any(taken[axis + 2] - taken[axis] > placed[axis + 2] - placed[axis] for axis in (0, 1))
    is_interpolated = not element.get("resampling", "near").lower().startswith("near")
    is_inside_name = name.get("relativeToVRT") == "1" and ":" in (name.text or "")  # Only GDAL can resolve it.
    if is_shrunk or is_interpolated or is_inside_name or is_vrt_name(path):
        return None
    return _Source(path, int(band), taken, placed, uses_mask=element.findtext("UseMaskBand", "").lower() == "true")


def _pointed_at(xml: str, path: str, left: float, top: float) -> str:
    """The source with the first band of another file, in which its rectangle starts at `left` and `top`."""
    element = parse_xml(xml)
    element[:] = [child for child in element if child.tag not in ("SourceProperties", "SourceBand")]
    for child in element:
        if child.tag == "SourceFilename":
            child.text = path
            child.attrib = {"relativeToVRT": "0"}
        elif child.tag == "SrcRect":
            child.attrib |= {"xOff": repr(left), "yOff": repr(top)}
    return tostring(element, "unicode")
