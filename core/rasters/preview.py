"""Small colour pictures of imagery, at a cost that does not grow with the image."""

from __future__ import annotations

import math
import uuid
from dataclasses import dataclass

import numpy as np
from osgeo import gdal

from ..geo.grid import Grid, Window
from ..geo.ground import transform_bounds
from ..geo.session import gdal_errors, open_raster
from ..language import tr
from .bands import band_roles
from .data_types import gdal_type
from .layout import Layout
from .lookup import at_every_pixel, lattice_of
from .raster import Raster, value_masks

# The most bytes of pixels that one picture may unpack from the file. They take about a tenth of a second.
MOST_BYTES = 24 * 2**20
_TRUE_COLOUR, _COLOUR_INFRARED = ("red", "green", "blue"), ("nir", "red", "green")
_DARKEST_PERCENT, _BRIGHTEST_PERCENT = 1, 99
_STRETCH_STEP = 4  # The stretch is taken from one row and one column in this many.
_BRIGHTENING_POWER = 0.7  # Without it, forest is nearly black on paper.
_WHITE = 255
_JPEG_QUALITY = 88


@dataclass(frozen=True)
class _Level:
    """The image itself or one of its overviews, and the window of it that a picture needs."""

    bands: list[gdal.Band]
    grid: Grid
    window: Window


def covers(image: Raster, grid: Grid) -> bool:
    """Whether an image lies under some of a grid."""
    return _window_under(grid, image.uncut().grid) is not None


def preview(image: Raster, grid: Grid) -> np.ndarray | None:
    """The image on a picture's grid, as (rows, columns, 3) red, green and blue. It is white where it has no data.

    The result is None if the image lies elsewhere, or if that would take more than MOST_BYTES.
    """
    image = image.uncut()
    numbers = _shown_bands(image)
    with gdal_errors(tr("read {label}, which may be incomplete or damaged", label=image.label)):
        dataset = open_raster(image.path)
        level = _coarsest_level([dataset.GetRasterBand(number) for number in numbers], image.grid, grid)
        if level is None:
            return None
        window = level.window
        side = max(grid.height, grid.width)
        small = level.grid.cut(window).resized(min(window.height, side), min(window.width, side))
        bytes_in_pixel = sum(np.dtype(band.dtype).itemsize for band in image.bands)
        if _unpacked_pixels(level, small.height, Layout.of(dataset)) * bytes_in_pixel > MOST_BYTES:
            return None
        values = np.empty((len(numbers), small.height, small.width), image.dtype(numbers))
        box = window.left, window.top, window.width, window.height
        for band, layer in zip(level.bands, values, strict=True):
            band.ReadRaster(*box, small.width, small.height, gdal_type(values.dtype), buf_obj=layer)
        colours = _colours(values, image, numbers)

    columns, rows = (at_every_pixel(plane, grid.whole) for plane in lattice_of(grid.whole, grid, small))
    inside = (rows >= 0) & (rows < small.height) & (columns >= 0) & (columns < small.width)
    picture = np.full((grid.height, grid.width, 3), _WHITE, np.uint8)
    picture[inside] = colours[rows[inside].astype(int), columns[inside].astype(int)]
    return picture


def _shown_bands(image: Raster) -> list[int]:
    """The bands to show as red, green and blue: by their names, or else the first three. One band is shown grey."""
    roles = band_roles(image)
    for wanted in (_TRUE_COLOUR, _COLOUR_INFRARED):
        if set(wanted) <= set(roles):
            return [roles.index(role) + 1 for role in wanted]
    return [1, 2, 3] if len(image.bands) >= 3 else [1]


def _window_under(grid: Grid, image: Grid) -> Window | None:
    if bool(grid.crs) != bool(image.crs):
        return None
    bounds = transform_bounds(grid.bounds(), grid.crs, image.crs)
    return image.covering(bounds) if bounds else None


def _coarsest_level(bands: list[gdal.Band], image: Grid, grid: Grid) -> _Level | None:
    """The smallest overview that is sharp enough for the picture, which may enlarge it up to twice."""
    chosen = None
    overviews = range(min(band.GetOverviewCount() for band in bands))
    levels = [bands, *([band.GetOverview(index) for band in bands] for index in overviews)]
    for level in sorted(levels, key=lambda level: -level[0].XSize):
        level_grid = image.resized(level[0].YSize, level[0].XSize)
        window = _window_under(grid, level_grid)
        if window is None or (chosen and 2 * max(window.shape) < max(grid.height, grid.width)):
            break
        chosen = _Level(level, level_grid, window)
    return chosen


def _unpacked_pixels(level: _Level, rows_wanted: int, layout: Layout) -> int:
    """How many pixels GDAL unpacks to give some rows of the window. It unpacks whole blocks."""
    block_width, block_height = level.bands[0].GetBlockSize()
    window = level.window
    if layout.is_sequential and level.grid.whole == layout.whole:
        return window.bottom * level.grid.width
    blocks_across = math.ceil(window.right / block_width) - window.left // block_width
    blocks_down = math.ceil(window.bottom / block_height) - window.top // block_height
    return int(min(blocks_down, rows_wanted) * block_height * blocks_across * block_width)


def _colours(values: np.ndarray, image: Raster, numbers: list[int]) -> np.ndarray:
    """Stretches (bands, rows, columns) values to (rows, columns, 3) colours. Nodata and black margins turn white."""
    valid = values.any(0)
    for number, layer in zip(numbers, values, strict=True):
        for mask in value_masks(image.bands[number - 1], layer):
            valid &= mask
    colours = np.full((*valid.shape, 3), _WHITE, np.uint8)
    if not valid.any():
        return colours
    known = values[:, valid].astype(np.float32)
    # 8-bit imagery has its colours balanced already, so its bands share one stretch.
    is_8_bit = values.dtype == np.uint8
    percents = (_DARKEST_PERCENT, _BRIGHTEST_PERCENT)
    low, high = np.percentile(known[:, :: _STRETCH_STEP**2], percents, axis=None if is_8_bit else 1, keepdims=True)
    brightness = ((known - low) / np.where(high > low, high - low, 1)).clip(0, 1)
    colours[valid] = (_WHITE * brightness**_BRIGHTENING_POWER).T
    return colours


def as_jpeg(colours: np.ndarray) -> bytes:
    """Packs (rows, columns, 3) bytes as a JPEG file."""
    height, width, _ = colours.shape
    path = f"/vsimem/{uuid.uuid4().hex}.jpg"
    with gdal_errors(tr("make a picture for the report")):
        memory = gdal.GetDriverByName("MEM").Create("", width, height, 3)
        memory.WriteRaster(0, 0, width, height, np.moveaxis(colours, -1, 0).tobytes())
        gdal.GetDriverByName("JPEG").CreateCopy(path, memory, options=[f"QUALITY={_JPEG_QUALITY}"]).Close()
        try:
            return bytes(gdal.VSIGetMemFileBuffer_unsafe(path))
        finally:
            gdal.Unlink(path)
