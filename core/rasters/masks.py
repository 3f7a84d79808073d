"""A raster's valid pixels as a GDAL band, for GDAL's own algorithms."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from osgeo import gdal

from ..geo.grid import Window
from ..progress import Progress
from .raster import Raster

_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1"]  # A mask then takes next to no memory.


@contextmanager
def valid_pixels(raster: Raster, area: Window, progress: Progress) -> Iterator[gdal.Band]:
    """A band over an area that is 0 where `Raster.read` finds no data in the first band. Use it within `gdal_errors`.

    Unlike the file's own mask, it knows the gaps of a mosaic, and the nodata values that are set in QGIS.
    """
    path = f"/vsimem/landsight-{uuid.uuid4().hex}.tif"
    dataset = gdal.GetDriverByName("GTiff").Create(path, area.width, area.height, 1, options=_OPTIONS)
    try:
        for window in raster.windows_with_data(area):
            progress.check()
            valid = raster.read(window).valid
            mask = np.ones(window.shape, np.uint8) if valid is None else valid.astype(np.uint8)
            dataset.WriteRaster(window.left - area.left, window.top - area.top, window.width, window.height, mask.data)
            dataset.FlushCache()
        yield dataset.GetRasterBand(1)
    finally:
        dataset.Close()
        gdal.Unlink(path)
