"""GDAL's error mode and open datasets. Both are per thread, so other plugins see no change."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from osgeo import gdal, ogr, osr

from ..errors import LandsightError

MAX_OPEN = 32  # datasets that one thread keeps open
_OLDEST_GDAL = 3_08_00_00  # 3.8.0, as gdal.VersionInfo() writes it

if int(gdal.VersionInfo()) < _OLDEST_GDAL:
    raise LandsightError(
        f"Landsight needs GDAL 3.8 or later, and this QGIS has {gdal.__version__}. Use a QGIS built with a newer one."
    )


class _Handles(threading.local):
    """Each thread's open datasets by their token, the least recently used first."""

    def __init__(self) -> None:
        self.datasets: OrderedDict[str, gdal.Dataset] = OrderedDict()


_handles = _Handles()


@contextmanager
def gdal_errors(doing: str) -> Iterator[None]:
    """Turns GDAL's failures into a message that begins 'Cannot <doing>'."""
    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
        try:
            yield
        except RuntimeError as error:
            raise LandsightError(f"Cannot {doing}: {error}") from None


def is_raster_file(path: str) -> bool:
    """Tells whether one of GDAL's raster drivers recognises a file."""
    with gdal_errors(f"read {path}"):
        return gdal.IdentifyDriverEx(path, gdal.OF_RASTER) is not None


def _open_pixels(path: str) -> gdal.Dataset:
    """Opens a raster without reading its CRS."""
    with gdal_errors(f"open {path} as a raster"):
        return gdal.OpenEx(path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)


def open_raster(path: str) -> gdal.Dataset:
    """Opens a raster for reading, with its CRS and its sidecar already loaded."""
    dataset = _open_pixels(path)
    # The first look at the CRS parses any XML sidecar. EGIS's give an error that is not even valid UTF-8.
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        dataset.GetProjection()
    gdal.ErrorReset()
    return dataset


def shared_handle(path: str, token: str) -> gdal.Dataset:
    """This thread's dataset of a raster, to be used for its pixels only.

    `token` tells openings of one path apart. The dataset closes when the thread ends, or at `close_handles`.
    """
    datasets = _handles.datasets
    if token not in datasets:
        datasets[token] = _open_pixels(path)
        if len(datasets) > MAX_OPEN:
            datasets.popitem(last=False)
    datasets.move_to_end(token)
    return datasets[token]


def gdal_version() -> str:
    """The version of the GDAL in use."""
    return str(gdal.__version__)


def close_handles() -> None:
    """Closes the datasets that `shared_handle` has opened in this thread."""
    _handles.datasets.clear()
