"""VRT mosaics: where they have sheets, and a small VRT of just the sheets in one window.

GDAL cannot be made to drop the cached blocks of all of a sheet's bands short of closing it, and opening a mosaic of
thousands of sheets for each window would be slow. So each window opens, and closes, a mosaic of its own few.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import lru_cache
from xml.etree import ElementTree

import numpy as np
from osgeo import gdal

from ..geo.grid import Window
from ..geo.session import gdal_errors, open_raster

_SLOT = "LandsightSources"
_MARGIN = 2  # pixels, for sheets that are off the mosaic's grid


@dataclass(frozen=True)
class Mosaic:
    frame: list[str]  # the XML before, between and after each band's sources
    sources: list[list[str]]  # for each band
    boxes: list[np.ndarray]  # for each band: rows of (left, top, right, bottom)
    footprints: np.ndarray  # the distinct boxes
    folder: str
    is_nested: bool  # its sources are VRTs, which may be large themselves

    def covered(self, window: Window) -> np.ndarray:
        covered = np.zeros(window.shape, bool)
        boxes = self.footprints[window.meets(self.footprints)] - [window.left, window.top] * 2
        for left, top, right, bottom in boxes.clip(0):
            covered[top:bottom, left:right] = True
        return covered

    def open_near(self, window: Window) -> gdal.Dataset:
        near = Window(
            window.top - _MARGIN, window.left - _MARGIN, window.height + 2 * _MARGIN, window.width + 2 * _MARGIN
        )
        parts = [self.frame[0]]
        for sources, boxes, after in zip(self.sources, self.boxes, self.frame[1:], strict=True):
            parts += [*(sources[index] for index in np.flatnonzero(near.meets(boxes))), after]
        return gdal.OpenEx("".join(parts), gdal.OF_RASTER, ["VRT"], [f"ROOT_PATH={self.folder}"])


@lru_cache(maxsize=8)
def load_mosaic(path: str, token: str) -> Mosaic | None:
    """None for a VRT that is not made of placed sources, such as a warped one. `token` tells openings apart."""
    with gdal_errors(f"read {path}"):
        root = ElementTree.fromstring(open_raster(path).GetMetadata("xml:VRT")[0])
    # Only the pixels are wanted, and a CRS is slow to parse.
    root[:] = [element for element in root if element.tag != "SRS"]
    sources, boxes = [], []
    for band in root.findall("VRTRasterBand"):
        placed = [element for element in band if element.tag.endswith("Source")]
        rectangles = [rectangle for source in placed if (rectangle := source.find("DstRect")) is not None]
        if not placed or len(rectangles) < len(placed) or band.get("subClass") == "VRTDerivedRasterBand":
            return None
        corners = np.array([[float(r.attrib[key]) for key in ("xOff", "yOff", "xSize", "ySize")] for r in rectangles])
        corners[:, 2:] += corners[:, :2]
        boxes.append(np.floor(corners + 0.5).astype(np.int64))
        sources.append([ElementTree.tostring(source, "unicode") for source in placed])
        band[:] = [*(element for element in band if not element.tag.endswith("Source")), ElementTree.Element(_SLOT)]
    frame = ElementTree.tostring(root, "unicode").split(f"<{_SLOT} />")
    is_nested = any(".vrt<" in source.lower() for source in sources[0])
    folder = os.path.dirname(os.path.realpath(path) if os.path.exists(path) else path)
    return Mosaic(frame, sources, boxes, np.unique(np.concatenate(boxes), axis=0), folder, is_nested)
