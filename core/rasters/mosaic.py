"""VRT mosaics: where they have sheets, and a small VRT of just the sheets in one window.

GDAL cannot be made to drop the cached blocks of all of a sheet's bands short of closing it, and opening a mosaic of
thousands of sheets for each window would be slow. So each window opens, and closes, a mosaic of its own few.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from osgeo import gdal

from ..errors import LandsightError
from ..geo.grid import Window
from ..geo.session import gdal_errors, open_raster, short_name
from ..language import tr
from ..markup import Element, parse_xml, tostring

_SLOT = "LandsightSources"  # an element that marks where a band's sources were
_MARGIN = 2  # pixels, for sheets that are off the mosaic's grid
_DEEPEST_NESTING = 16  # GDAL itself stops at about 30


@dataclass(frozen=True)
class Coverage:
    """Where one band has data, as boxes that are painted in order.

    A source that is itself a mosaic paints its gaps too, over whatever came before. So some boxes erase.
    """

    boxes: np.ndarray  # rows of (left, top, right, bottom)
    has_data: np.ndarray  # for each box
    source: np.ndarray  # for each box, the index of the band's source that it comes from

    def paint(self, window: Window) -> np.ndarray:
        """Tells for each pixel of a window whether it has data."""
        covered = np.zeros(window.shape, bool)
        near = window.meets(self.boxes)
        boxes = self.boxes[near] - [window.left, window.top, window.left, window.top]
        for (left, top, right, bottom), has_data in zip(boxes.clip(0), self.has_data[near], strict=True):
            covered[top:bottom, left:right] = has_data
        return covered

    def of_sources(self, indices: np.ndarray) -> Coverage:
        """The coverage by these sources alone."""
        kept = np.isin(self.source, indices)
        return Coverage(self.boxes[kept], self.has_data[kept], self.source[kept])


@dataclass(frozen=True)
class Mosaic:
    """A VRT taken apart, so that it can be put together again with only some of its sources."""

    surrounding_xml: list[str]  # the XML before, between and after each band's sources
    sources: list[list[str]]  # for each band: the XML of each source
    boxes: list[np.ndarray]  # for each band: rows of (left, top, right, bottom)
    coverages: list[Coverage]  # for each band; bands that are covered alike share one
    footprints: np.ndarray  # the distinct boxes with data
    folder: str  # where the sources' relative paths start
    is_nested: bool  # its sources are VRTs, which may be large themselves

    def covered(self, window: Window, bands: Sequence[int]) -> list[np.ndarray]:
        """Masks of a window that are all true where these bands, which count from 1, have sheets."""
        distinct = {id(self.coverages[band - 1]): self.coverages[band - 1] for band in bands}
        return [coverage.paint(window) for coverage in distinct.values()]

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
            coverages=[coverage.of_sources(some) for coverage, some in zip(self.coverages, kept, strict=True)],
            footprints=box,
        )

    def open_near(self, window: Window, bands: Container[int], replaced: Callable[[str], str]) -> gdal.Dataset:
        """Opens a VRT on the mosaic's whole grid that has only the sheets near a window.

        In these `bands`, each source's XML first goes through `replaced`.
        """
        near = Window(
            window.top - _MARGIN, window.left - _MARGIN, window.height + 2 * _MARGIN, window.width + 2 * _MARGIN
        )
        parts = [self.surrounding_xml[0]]
        for band, (sources, boxes) in enumerate(zip(self.sources, self.boxes, strict=True), 1):
            for index in np.flatnonzero(near.meets(boxes)):
                parts.append(replaced(sources[index]) if band in bands else sources[index])
            parts.append(self.surrounding_xml[band])
        return gdal.OpenEx(
            "".join(parts), gdal.OF_RASTER, allowed_drivers=["VRT"], open_options=[f"ROOT_PATH={self.folder}"]
        )


@lru_cache(maxsize=8)
def load_mosaic(path: str, token: str) -> Mosaic | None:
    """Takes a VRT apart. Returns None for one that is not made of placed sources, such as a warped one.

    `token` tells openings of the same path apart in the cache.
    """
    return _take_apart(path, {}, depth=0)


def source_paths(path: str) -> list[str]:
    """The rasters that a VRT names as its sources, whether or not they exist."""
    root, folder = _vrt_xml(path), _folder_of(path)
    names = [*root.iter("SourceFilename"), *root.iter("SourceDataset")]
    return list(dict.fromkeys(source_path(name, folder) for name in names))


def is_vrt_name(path: str) -> bool:
    """Whether a source is a VRT, going by its name."""
    return path.lower().endswith(".vrt") or path.startswith(("<VRTDataset", "vrt://"))


def _vrt_xml(path: str) -> Element:
    with gdal_errors(tr("read {path}", path=short_name(path))):
        xml = open_raster(path).GetMetadata("xml:VRT")
    return parse_xml(xml[0] if xml else "<VRTDataset/>")


def _folder_of(path: str) -> str:
    if path.startswith("<"):
        return ""
    return os.path.dirname(os.path.realpath(path) if os.path.exists(path) else path)


def source_path(name: Element, folder: str) -> str:
    """The path in a SourceFilename element, of a VRT in this folder."""
    text = name.text or ""
    # A subdataset's name, such as NETCDF:"a.nc":b, has its relative path inside, and is left as it is.
    is_relative = name.get("relativeToVRT") == "1" and ":" not in text and not os.path.isabs(text)
    return f"{folder}/{text}" if is_relative and folder else text


def _take_apart(path: str, inner: dict[str, Mosaic | None], depth: int) -> Mosaic | None:
    """As `load_mosaic`. `inner` collects the VRTs that are sources, so that each is read once."""
    if depth > _DEEPEST_NESTING:
        raise LandsightError(
            tr("{name} is a source of itself. Build the VRT again, from the sheets alone.", name=short_name(path))
        )
    root, folder = _vrt_xml(path), _folder_of(path)
    # Only the pixels are wanted, and a CRS is slow to parse.
    root[:] = [element for element in root if element.tag != "SRS"]
    names = {source_path(name, folder) for name in root.iterfind("VRTRasterBand/*/SourceFilename")}
    nested = [name for name in names if is_vrt_name(name)]
    for name in nested:
        if name not in inner:
            inner[name] = _take_apart(name, inner, depth + 1)
    # GDAL lays a source without rectangles pixel on pixel. Only for a mosaic does that tell where the data are.
    whole = [0.0, 0.0, float(root.get("rasterXSize", 0)), float(root.get("rasterYSize", 0))] if nested else None

    sources, boxes = [], []
    coverages: list[Coverage] = []
    for band in root.findall("VRTRasterBand"):
        band_sources = [element for element in band if _is_source(element)]
        places = [rectangle(source, "DstRect") or whole for source in band_sources]
        if not places or None in places or band.get("subClass") == "VRTDerivedRasterBand":
            return None
        exact = np.array(places, float)
        boxes.append(_in_whole_pixels(exact))
        coverages.append(_shared(_coverage(band_sources, exact, inner if nested else {}, folder), coverages))
        sources.append([tostring(source, "unicode") for source in band_sources])
        band[:] = [element for element in band if not _is_source(element)]
        band.append(Element(_SLOT))
    if not sources:
        return None
    return Mosaic(
        surrounding_xml=tostring(root, "unicode").split(f"<{_SLOT} />"),
        sources=sources,
        boxes=boxes,
        coverages=coverages,
        footprints=np.unique(np.concatenate([each.boxes[each.has_data] for each in coverages]), axis=0),
        folder=folder,
        is_nested=any(name.lower().endswith(".vrt") for name in nested),
    )


def _is_source(element: Element) -> bool:
    return element.tag.endswith("Source")  # SimpleSource, ComplexSource and so on


def rectangle(source: Element, tag: str) -> list[float] | None:
    """The left, top, right and bottom of a source's SrcRect or DstRect, if it has one."""
    element = source.find(tag)
    if element is None:
        return None
    left, top, width, height = (float(element.attrib[key]) for key in ("xOff", "yOff", "xSize", "ySize"))
    return [left, top, left + width, top + height]


def _in_whole_pixels(boxes: np.ndarray) -> np.ndarray:
    return np.floor(boxes + 0.5).astype(np.int64)


def _coverage(sources: list[Element], places: np.ndarray, inner: dict[str, Mosaic | None], folder: str) -> Coverage:
    """Where a band has data, given its sources and their boxes in fractional pixels."""
    boxes, has_data, owners = [], [], []
    for index, (source, place) in enumerate(zip(sources, places, strict=True)):
        name = source.find("SourceFilename")
        mosaic = inner.get(source_path(name, folder)) if inner and name is not None else None
        band = source.findtext("SourceBand", "1")  # It may also name a mask.
        if mosaic and band.isdigit() and int(band) <= len(mosaic.coverages):
            own_boxes, own_flags = _nested_boxes(source, place, mosaic.coverages[int(band) - 1])
        else:
            own_boxes, own_flags = [place], [True]
        boxes += own_boxes
        has_data += own_flags
        owners += [index] * len(own_flags)
    return Coverage(_in_whole_pixels(np.reshape(boxes, (-1, 4))), np.array(has_data, bool), np.array(owners, int))


def _nested_boxes(source: Element, place: np.ndarray, coverage: Coverage) -> tuple[list[np.ndarray], list[bool]]:
    """The coverage of a source that is a mosaic, moved into the pixels of the mosaic that holds it."""
    taken = np.array(rectangle(source, "SrcRect") or place)
    scale = np.tile((place[2:] - place[:2]) / (taken[2:] - taken[:2]), 2)
    start, end = np.tile(place[:2], 2), np.tile(place[2:], 2)
    boxes = ((coverage.boxes - np.tile(taken[:2], 2)) * scale + start).clip(start, end)
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
    if source.find("NODATA") is not None or source.find("UseMaskBand") is not None:  # Its gaps are transparent.
        kept = has_area & coverage.has_data
        return list(boxes[kept]), [True] * int(kept.sum())
    return [place, *boxes[has_area]], [False, *coverage.has_data[has_area].tolist()]


def _shared(coverage: Coverage, earlier: list[Coverage]) -> Coverage:
    """An earlier band's coverage if it is the same, so that it is painted once."""
    for other in earlier:
        if np.array_equal(other.boxes, coverage.boxes) and np.array_equal(other.has_data, coverage.has_data):
            return other
    return coverage
