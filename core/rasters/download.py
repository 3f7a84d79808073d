"""Plans the download of a web map for an extent, and stores its pictures as a GeoTIFF."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..errors import LandsightError
from ..geo.grid import Bounds, Grid, split
from ..geo.ground import pixel_size
from ..geo.session import gdal_errors
from ..language import tr
from ..progress import Progress
from .extent import Extent

DEFAULT_PIXEL_SIZE = 0.6  # metres, that of the shipped model
MAX_PIXELS = 100_000_000  # about 1,500 tiles; more is a bulk download, which most services forbid
_REQUEST_SIDE = 1024  # pixels; servers often refuse larger pictures
_NEARLY_AS_FINE = 1.05  # A zoom level that is this much coarser than what is wanted will do.
_PROBE_PIXELS = 2**24  # across a service's whole area: small enough to locate an extent, and to measure the ground
_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "PREDICTOR=2", "PHOTOMETRIC=RGB", "ALPHA=YES"]


def download_grid(
    name: str, area: Bounds, crs: str, resolutions: Sequence[float], extent: Extent, metres: float
) -> Grid:
    """The grid on which to fetch an extent of a service that covers `area`, with pixels of about `metres`.

    A tiled service has `resolutions`, in the units of its CRS, and one of these is taken so that nothing is resampled.
    """
    probe = _grid_over(area, crs, (area[2] - area[0]) / _PROBE_PIXELS)
    probe = probe.cut(extent.window_in(probe, name))
    size = pixel_size(probe)
    if size is None:
        raise LandsightError(
            tr("{name} has no CRS. Add the layer again, and choose one that the service offers.", name=name)
        )
    wanted = probe.transform[1] * metres / max(size)
    fine_enough = [resolution for resolution in resolutions if resolution <= wanted * _NEARLY_AS_FINE]
    # Rounded, so that nearby extents of an untiled service share their pixels.
    step = max(fine_enough, default=min(resolutions)) if resolutions else float(f"{wanted:.2g}")
    whole = _grid_over(area, crs, step)
    grid = whole.cut(extent.window_in(whole, name))
    if grid.height * grid.width > MAX_PIXELS:
        raise LandsightError(
            tr(
                "EXTENT takes {width:,} by {height:,} pixels of {name}, and at most {max_pixels:,} are downloaded. "
                "Draw a smaller extent, or set a larger WEB_PIXEL_SIZE.",
                width=grid.width,
                height=grid.height,
                name=name,
                max_pixels=MAX_PIXELS,
            )
        )
    return grid


def _grid_over(area: Bounds, crs: str, step: float) -> Grid:
    left, bottom, right, top = area
    return Grid(math.ceil((top - bottom) / step), math.ceil((right - left) / step), (left, step, 0, top, 0, -step), crs)


def download(fetch: Callable[[Grid], np.ndarray], grid: Grid, path: Path, name: str, progress: Progress) -> None:
    """Writes a GeoTIFF, which gets its name only when it is whole.

    `fetch` gives the picture of a part of the grid, as (4, rows, columns) bytes of red, green, blue and alpha.
    """
    draft = path.with_suffix(".partial")
    try:
        share_filled = _write(fetch, grid, draft, progress) / (grid.height * grid.width)
        if not share_filled:
            raise LandsightError(
                tr(
                    "{name} shows nothing in EXTENT at this pixel size. Check that QGIS draws it there. If it is "
                    "drawn only when zoomed out, set a larger WEB_PIXEL_SIZE.",
                    name=name,
                )
            )
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    if share_filled < 1:
        progress.warn(
            tr(
                "{name} has no picture for {percent:.2g} % of EXTENT, which becomes nodata.",
                name=name,
                percent=100 * (1 - share_filled),
            )
        )


def _write(fetch: Callable[[Grid], np.ndarray], grid: Grid, path: Path, progress: Progress) -> int:
    """Fetches and writes window by window. Returns how many pixels are not transparent."""
    windows = split(grid.whole, _REQUEST_SIDE, _REQUEST_SIDE)
    filled = 0
    driver = gdal.GetDriverByName("GTiff")
    with (
        gdal_errors(tr("store the download in {folder}", folder=path.parent)),
        driver.Create(str(path), grid.width, grid.height, 4, options=_OPTIONS) as dataset,
    ):
        dataset.SetGeoTransform(grid.transform)
        dataset.SetProjection(grid.crs)
        for done, window in enumerate(windows, 1):
            picture = np.ascontiguousarray(fetch(grid.cut(window)))
            filled += int(np.count_nonzero(picture[3]))
            dataset.WriteRaster(window.left, window.top, window.width, window.height, picture.data)
            dataset.FlushCache()
            progress.report(done / len(windows))
    return filled
