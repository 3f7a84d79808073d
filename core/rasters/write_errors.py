"""Notices when GDAL fails to write, even where the caller is never told."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from osgeo import gdal, ogr, osr

from ..arithmetic import divide_up
from ..errors import WriteError
from ..language import tr


@contextmanager
def gdal_writing(path: Path) -> Iterator[None]:
    """Turns GDAL's failures into a WriteError about this file."""
    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
        try:
            yield
        except RuntimeError as error:
            raise WriteError(path, str(error)) from None


@contextmanager
def noted_failures() -> Iterator[list[str]]:
    """Gives a list that gathers the failures that GDAL reports in this thread. QGIS drops those of closing a file."""
    failures: list[str] = []

    def note(level: int, _number: int, message: str) -> None:
        if level >= gdal.CE_Failure:
            failures.append(message)

    gdal.PushErrorHandler(note)
    try:
        yield failures
    finally:
        gdal.PopErrorHandler()


def feature_count(path: Path) -> int:
    """How many features can be read from the first layer of a file that was just written."""
    with gdal_writing(path):
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        count = dataset.GetLayer(0).GetFeatureCount() if dataset.GetLayerCount() else 0
        dataset.Close()
    return int(count)


def require_whole_tiff(path: Path) -> None:
    """Raises an error if bytes are missing from a GeoTIFF that was just written.

    GDAL misses some failed writes, as when the disk is full for a moment. The file is then shorter than its header
    says, so a tile overlaps the next one or runs past the end. Finding that needs no pixel to be read.
    """
    with gdal_writing(path):
        dataset = gdal.OpenEx(str(path), gdal.OF_RASTER, open_options=["GEOREF_SOURCES=NONE"])
        band = dataset.GetRasterBand(1)
        levels = [band, *map(band.GetOverview, range(band.GetOverviewCount()))]
        tiles = sorted({tile for level in levels for tile in _tile_places(level)})
        dataset.Close()
    next_starts = [start for start, _ in tiles[1:]] + [path.stat().st_size]
    if any(end > next_start for (_, end), next_start in zip(tiles, next_starts, strict=False)):
        raise WriteError(path, tr("a part of it was lost, as happens when the disk is full for a moment. Run again"))


def _tile_places(band: gdal.Band) -> Iterator[tuple[int, int]]:
    """Where each stored tile of a TIFF band begins and ends in the file."""
    width, height = band.GetBlockSize()
    for row, column in product(range(divide_up(band.YSize, height)), range(divide_up(band.XSize, width))):
        if start := band.GetMetadataItem(f"BLOCK_OFFSET_{column}_{row}", "TIFF"):
            yield int(start), int(start) + int(band.GetMetadataItem(f"BLOCK_SIZE_{column}_{row}", "TIFF"))
