"""VRT mosaics: where they have sheets, and a small VRT of just the sheets in one window.

GDAL cannot be made to drop the cached blocks of all of a sheet's bands short of closing it, and opening a mosaic of
thousands of sheets for each window would be slow. So each window opens, and closes, a mosaic of its own few.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import lru_cache
from xml.etree import ElementTree

import numpy as np
from osgeo import gdal

from ..geo.grid import Window
from ..geo.session import gdal_errors, open_raster

_SLOT = "LandsightSources"  # an element that marks where a band's sources were
_MARGIN = 2  # pixels, for sheets that are off the mosaic's grid


@dataclass(frozen=True)
class Mosaic:
    """A VRT taken apart, so that it can be put together again with only some of its sources."""

    surrounding_xml: list[str]  # the XML before, between and after each band's sources
    sources: list[list[str]]  # for each band: the XML of each source
    boxes: list[np.ndarray]  # for each band: rows of (left, top, right, bottom)
    footprints: np.ndarray  # the distinct boxes
    folder: str  # where the sources' relative paths start
    is_nested: bool  # its sources are VRTs, which may be large themselves

    def covered(self, window: Window) -> np.ndarray:
        """Tells for each pixel of a window whether a sheet covers it."""
        covered = np.zeros(window.shape, bool)
        origin = [window.left, window.top, window.left, window.top]
        boxes = self.footprints[window.meets(self.footprints)] - origin
        for left, top, right, bottom in boxes.clip(0):
            covered[top:bottom, left:right] = True
        return covered

    def sheets(self) -> list[Window]:
        """Where each sheet lies, in the order in which GDAL paints them."""
        boxes = self.boxes[0].tolist()
        return list(dict.fromkeys(Window(top, left, bottom - top, right - left) for left, top, right, bottom in boxes))

    def only(self, sheet: Window) -> Mosaic:
        """The same mosaic with one of its sheets alone."""
        box = np.array([[sheet.left, sheet.top, sheet.right, sheet.bottom]])
        kept = [np.flatnonzero((boxes == box).all(1)) for boxes in self.boxes]
        return replace(
            self,
            sources=[[sources[index] for index in some] for sources, some in zip(self.sources, kept, strict=True)],
            boxes=[boxes[some] for boxes, some in zip(self.boxes, kept, strict=True)],
            footprints=box,
        )

    def open_near(self, window: Window) -> gdal.Dataset:
        """Opens a VRT on the mosaic's whole grid that has only the sheets near a window."""
        near = Window(
            window.top - _MARGIN, window.left - _MARGIN, window.height + 2 * _MARGIN, window.width + 2 * _MARGIN
        )
        parts = [self.surrounding_xml[0]]
        for sources, boxes, after in zip(self.sources, self.boxes, self.surrounding_xml[1:], strict=True):
            parts.extend(sources[index] for index in np.flatnonzero(near.meets(boxes)))
            parts.append(after)
        return gdal.OpenEx(
            "".join(parts), gdal.OF_RASTER, allowed_drivers=["VRT"], open_options=[f"ROOT_PATH={self.folder}"]
        )


@lru_cache(maxsize=8)
def load_mosaic(path: str, token: str) -> Mosaic | None:
    """Takes a VRT apart. Returns None for one that is not made of placed sources, such as a warped one.

    `token` tells openings of the same path apart in the cache.
    """
    with gdal_errors(f"read {path}"):
        root = ElementTree.fromstring(open_raster(path).GetMetadata("xml:VRT")[0])
    # Only the pixels are wanted, and a CRS is slow to parse.
    root[:] = [element for element in root if element.tag != "SRS"]
    sources, boxes = [], []
    for band in root.findall("VRTRasterBand"):
        band_sources = [element for element in band if _is_source(element)]
        band_boxes = _source_boxes(band_sources)
        if band_boxes is None or band.get("subClass") == "VRTDerivedRasterBand":
            return None
        boxes.append(band_boxes)
        sources.append([ElementTree.tostring(source, "unicode") for source in band_sources])
        band[:] = [element for element in band if not _is_source(element)]
        band.append(ElementTree.Element(_SLOT))
    return Mosaic(
        surrounding_xml=ElementTree.tostring(root, "unicode").split(f"<{_SLOT} />"),
        sources=sources,
        boxes=boxes,
        is_nested=any(".vrt<" in source.lower() for source in sources[0]),
        footprints=np.unique(np.concatenate(boxes), axis=0),
        folder=os.path.dirname(os.path.realpath(path) if os.path.exists(path) else path),
    )


def _is_source(element: ElementTree.Element) -> bool:
    return element.tag.endswith("Source")  # SimpleSource, ComplexSource and so on


def _source_boxes(sources: list[ElementTree.Element]) -> np.ndarray | None:
    """Each source's left, top, right and bottom in whole pixels. None if there is no source, or one has no place."""
    boxes = []
    for source in sources:
        rectangle = source.find("DstRect")
        if rectangle is None:
            return None
        left, top, width, height = (float(rectangle.attrib[key]) for key in ("xOff", "yOff", "xSize", "ySize"))
        boxes.append([left, top, left + width, top + height])
    if not boxes:
        return None
    return np.floor(np.array(boxes) + 0.5).astype(np.int64)
