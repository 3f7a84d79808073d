"""GDAL's error mode and open datasets. Both are per thread, so other plugins see no change."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from osgeo import gdal, ogr, osr

from ..errors import LandsightError
from ..language import tr

MAX_OPEN = 32  # datasets that one thread keeps open
_OLDEST_GDAL = 3_08_00_00  # 3.8.0, as gdal.VersionInfo() writes it

if int(gdal.VersionInfo()) < _OLDEST_GDAL:
    raise LandsightError(
        tr(
            "Landsight needs GDAL 3.8 or later, and this QGIS has {version}. Use a QGIS built with a newer one.",
            version=gdal.__version__,
        )
    )


class _Handles(threading.local):
    """Each thread's open datasets by their token, the least recently used first."""

    def __init__(self) -> None:
        self.datasets: OrderedDict[str, gdal.Dataset] = OrderedDict()


_handles = _Handles()
_shared: dict[Hashable, Any] = {}
Shared = TypeVar("Shared")


@contextmanager
def gdal_errors(doing: str) -> Iterator[None]:
    """Turns GDAL's failures into a message that begins 'Cannot <doing>'."""
    # The option holds in this thread only. Without it, GDAL leaves a .properties file beside any .gz that it reads.
    no_index_file = gdal.config_option("CPL_VSIL_GZIP_WRITE_PROPERTIES", "NO")
    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr(), no_index_file:
        try:
            yield
        except RuntimeError as error:
            raise LandsightError(tr("Cannot {doing}: {error}", doing=doing, error=error)) from None


@contextmanager
def gdal_failures() -> Iterator[list[str]]:
    """Collects the errors that GDAL reports in this thread to code that ignores them, as QGIS does."""
    failures: list[str] = []

    def collect(level: int, _: int, message: str) -> None:
        if level >= gdal.CE_Failure:
            failures.append(message)

    gdal.PushErrorHandler(collect)
    try:
        yield failures
    finally:
        gdal.PopErrorHandler()


def short_name(path: str) -> str:
    """A path for a message. GDAL also takes the whole XML of a VRT as a path."""
    return "the virtual raster" if path.startswith("<") else path


def is_raster_file(path: str) -> bool:
    """Tells whether one of GDAL's raster drivers recognises a file."""
    with gdal_errors(tr("read {path}", path=path)):
        return gdal.IdentifyDriverEx(path, gdal.OF_RASTER) is not None


def open_pixels(path: str) -> gdal.Dataset:
    """Opens a raster without reading its CRS."""
    with gdal_errors(tr("open {path} as a raster", path=short_name(path))):
        return gdal.OpenEx(path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)


def open_raster(path: str) -> gdal.Dataset:
    """Opens a raster for reading, with its CRS and its sidecar already loaded."""
    dataset = open_pixels(path)
    # The first look at the CRS parses any XML sidecar. EGIS's give an error that is not even valid UTF-8.
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        dataset.GetProjection()
    gdal.ErrorReset()
    return dataset


def with_open_options(path: str, options: list[str]) -> str:
    """A path that opens a raster with these of GDAL's open options anywhere: the XML of a VRT that holds them."""
    with gdal_errors(tr("open {path} with the options {options}", path=path, options=", ".join(options))):
        dataset = gdal.OpenEx(path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR, open_options=options)
        return str(gdal.GetDriverByName("VRT").CreateCopy("", dataset).GetMetadata("xml:VRT")[0])


def shared_handle(path: str, token: str) -> gdal.Dataset:
    """This thread's dataset of a raster, to be used for its pixels only.

    `token` tells openings of one path apart. The dataset closes when the thread ends, or at `close_handles`.
    """
    datasets = _handles.datasets
    if token not in datasets:
        datasets[token] = open_pixels(path)
        if len(datasets) > MAX_OPEN:
            datasets.popitem(last=False)
    datasets.move_to_end(token)
    return datasets[token]


def shared_by_threads(key: Hashable, make: Callable[[], Shared]) -> Shared:
    """The cache that all threads share under a key. `make` makes it on first use, and again after `close_handles`."""
    found: Shared | None = _shared.get(key)
    return _shared.setdefault(key, make()) if found is None else found


def gdal_version() -> str:
    """The version of the GDAL in use."""
    return str(gdal.__version__)


def close_handles() -> None:
    """Closes the datasets that `shared_handle` has opened in this thread, and drops the shared caches.

    Another run that is under way has to fill those again.
    """
    _handles.datasets.clear()
    _shared.clear()


@contextmanager
def closing_handles() -> Iterator[None]:
    """Closes this thread's datasets after a call that scripts make. Windows cannot replace a file that stays open."""
    try:
        yield
    finally:
        close_handles()
