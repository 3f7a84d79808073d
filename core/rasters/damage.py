"""Refuses files that are cut short, as a broken download or a full disk leaves them.

GDAL reads some of these without an error, and fills in zeros or leaves out features. For others, its error would come
only at the end of a long run.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from osgeo import gdal

from ..arithmetic import divide_up
from ..errors import LandsightError
from ..geo.session import gdal_errors, open_raster
from ..input_files import RAW_SUFFIXES
from ..language import tr

_PNG_TAIL = 4096  # bytes in which the closing chunk is sought, as some programs append a little after it


def damaged(path: str, sign: str) -> LandsightError:
    """The error for a file that cannot be read in full. `sign` says how that shows."""
    return LandsightError(
        tr(
            "{path} is incomplete or damaged: {sign}. Copy or download it again, with all its files.",
            path=path,
            sign=sign,
        )
    )


def require_whole(paths: Iterable[str]) -> None:
    """Compares the size of each of these files on disk with what its own header promises."""
    for path in paths:
        suffix = Path(path).suffix.lower()
        if not os.path.isfile(path):
            continue
        if suffix in _PROMISED_SIZE:
            with open(path, "rb") as file:
                _require_size(path, _PROMISED_SIZE[suffix](file))
        elif suffix == ".png":
            _require_png_end(path)
        elif suffix == ".fgb":
            _require_last_feature(path)
        elif suffix in RAW_SUFFIXES and _has_header_file(path):
            with gdal_errors(tr("read {path}", path=path)):
                require_whole_raster(open_raster(path), path)


def require_whole_raster(dataset: gdal.Dataset, path: str) -> None:
    """Checks that the file of an open GeoTIFF or ENVI raster reaches to its last pixel."""
    band = dataset.GetRasterBand(dataset.RasterCount)
    driver = dataset.GetDriver().ShortName
    if driver == "GTiff":
        width, height = band.GetBlockSize()
        last = f"{divide_up(band.XSize, width) - 1}_{divide_up(band.YSize, height) - 1}"
        offset = band.GetMetadataItem(f"BLOCK_OFFSET_{last}", "TIFF")
        size = band.GetMetadataItem(f"BLOCK_SIZE_{last}", "TIFF")
        # Only the block's start is asked for, as some programs overstate the size of the last strip.
        if offset and size:
            _require_size(path, int(offset) + 1)
    elif driver == "ENVI" and dataset.GetMetadataItem("file_compression", "ENVI") != "1":
        pixel_bytes = dataset.RasterCount * gdal.GetDataTypeSize(band.DataType) // 8
        header_bytes = int(dataset.GetMetadataItem("header_offset", "ENVI") or 0)
        _require_size(path, header_bytes + band.XSize * band.YSize * pixel_bytes)


def _has_header_file(path: str) -> bool:
    return os.path.exists(f"{path}.hdr") or Path(path).with_suffix(".hdr").exists()


def _require_size(path: str, promised: int) -> None:
    status = gdal.VSIStatL(path)
    if status is not None and status.size < promised:
        raise damaged(
            path,
            tr("it has {size:,} bytes, and should have at least {promised:,}", size=status.size, promised=promised),
        )


def _header(file: BinaryIO, layout: str) -> tuple[int, ...]:
    """The numbers at the start of a file. What a short file lacks is read as zeros."""
    size = struct.calcsize(layout)
    return struct.unpack(layout, file.read(size).ljust(size, b"\0"))


def _dbase_size(file: BinaryIO) -> int:
    rows, header_bytes, row_bytes = _header(file, "<4xIHH")
    return max(header_bytes + rows * row_bytes, 32)  # The header's fixed part has 32 bytes.


def _shape_index_size(file: BinaryIO) -> int:
    (words,) = _header(file, ">24xI")
    return 2 * words


def _sqlite_size(file: BinaryIO) -> int:
    """By sqlite.org/fileformat.html. The count of pages holds only if the two counters agree and no log is in use."""
    page_bytes, changes, pages, valid_for = _header(file, ">16xH6xII60xI")
    has_log = any(os.path.exists(log) and os.path.getsize(log) for log in (f"{file.name}-wal", f"{file.name}-journal"))
    if changes != valid_for or has_log:
        return 0
    return pages * (65_536 if page_bytes == 1 else page_bytes)


# A .shp is left to GDAL, which reports each missing shape: the length in its header is often wrong in sound files.
_PROMISED_SIZE: dict[str, Callable[[BinaryIO], int]] = {
    ".dbf": _dbase_size,
    ".shx": _shape_index_size,
    ".gpkg": _sqlite_size,
    ".sqlite": _sqlite_size,
}


def _require_png_end(path: str) -> None:
    with open(path, "rb") as file:
        is_png = file.read(4) == b"\x89PNG"
        file.seek(max(os.path.getsize(path) - _PNG_TAIL, 0))
        if is_png and b"IEND" not in file.read():
            raise damaged(path, tr("the end of the picture is missing"))


def _require_last_feature(path: str) -> None:
    """A FlatGeobuf file that ends between two features reads without an error."""
    with gdal_errors(tr("read {path}, which is incomplete or damaged", path=path)):
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR)
        layer = dataset.GetLayer(0)
        count = layer.GetFeatureCount()
        if count > 0 and layer.GetFeature(count - 1) is None:
            raise damaged(path, tr("it has fewer than its {count:,} features", count=count))
