"""What the readers of satellite products share: the description of a product, and access to its files.

Paths are text with forward slashes, as GDAL takes them, so that they can lead into a zip or a tar file.
"""

from __future__ import annotations

import math
import posixpath
from dataclasses import dataclass

import numpy as np
from osgeo import gdal

from ..errors import LandsightError
from ..geo.session import gdal_errors, open_raster
from ..language import tr
from ..markup import Element, ParseError, parse_xml

_LARGEST_METADATA = 2**24  # bytes; real files have well under a megabyte
_SAMPLE_SIDE = 256  # pixels
_DARK_PERCENTILE = 1  # not the minimum, so that a few bad pixels do not count


@dataclass(frozen=True)
class ProductBand:
    """One band of a product. Its physical value is the stored value times `gain`, plus `offset`."""

    name: str
    path: str  # the file may be missing
    gain: float
    offset: float
    number: int = 1  # of the band in its file
    fill: float = 0  # the stored value of the margin round the scene


@dataclass(frozen=True)
class Product:
    """One scene as its provider delivers it."""

    name: str
    summary: str  # for the log: the sensor, and what the physical values are
    bands: tuple[ProductBand, ...]
    metadata: tuple[str, ...] = ()  # the files that the gains were read from

    def require_files(self) -> None:
        """Refuses a product that lacks the file of a band, and names all such files."""
        if not self.bands:
            raise LandsightError(
                tr("No band of {name} that shows the ground was found. Give the whole product.", name=self.name)
            )
        missing = [f"{posixpath.basename(band.path)} ({band.name})" for band in self.bands if not exists(band.path)]
        if missing:
            raise LandsightError(
                tr(
                    "The product {name} lacks {missing}. Download or unpack it again, or give the band files that you "
                    "have to 'Stack bands'.",
                    name=self.name,
                    missing=", ".join(missing),
                )
            )


class Folder:
    """The files in a folder. They are found in any letter case, because some systems change it when they unpack."""

    def __init__(self, path: str) -> None:
        self.path = path
        with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
            self.names: list[str] = sorted(name for name in gdal.ReadDir(path) or () if not name.startswith("."))

    def find(self, *names: str) -> str | None:
        """The path of the first of these files that is there."""
        present = {name.lower(): name for name in self.names}
        return next((self.join(present[name.lower()]) for name in names if name.lower() in present), None)

    def join(self, name: str) -> str:
        """The path of a file in this folder, whether it is there or not."""
        return posixpath.join(self.path, name)


def beside(path: str) -> Folder:
    """The folder that holds a file."""
    return Folder(posixpath.dirname(path))


def exists(path: str) -> bool:
    """Tells whether a file is there, on disk or in an archive."""
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        return gdal.VSIStatL(path) is not None


def read_bytes(path: str) -> bytes:
    """The content of a metadata file."""
    with gdal_errors(tr("read {path}", path=path)):
        status = gdal.VSIStatL(path)
        if status is not None and status.size > _LARGEST_METADATA:
            raise LandsightError(
                tr("{path} is too large to be a product's metadata. Unpack the product again.", path=path)
            )
        file = gdal.VSIFOpenL(path, "rb")
        if status is None or file is None:
            raise LandsightError(tr("Cannot read {path}. Check that it exists, and that you may read it.", path=path))
        try:
            return bytes(gdal.VSIFReadL(1, status.size, file) or b"")
        finally:
            gdal.VSIFCloseL(file)


def read_xml(path: str) -> Element:
    """The root of a metadata file in XML."""
    try:
        return parse_xml(read_bytes(path))
    except ParseError as error:
        raise LandsightError(
            tr(
                "{file_name} is not valid XML ({error}). Unpack the product again.",
                file_name=posixpath.basename(path),
                error=error,
            )
        ) from None


def calibration_number(text: str | None, what: str, metadata: str, *, positive: bool = False) -> float:
    """A finite number from a metadata file. `what` names it for the message if it is none."""
    try:
        number = float(text or "")
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (positive and number <= 0):
        raise LandsightError(
            tr(
                "{file_name} gives '{text}' as {what}, which cannot be right. Get the product again, or stack its "
                "band files as they are with 'Stack bands' and SENSOR=plain.",
                file_name=posixpath.basename(metadata),
                text=(text or "").strip(),
                what=what,
            )
        )
    return number


def sample_band(path: str, number: int = 1) -> np.ndarray:
    """Stored values from all over a band, as a flat array."""
    dataset = open_raster(path)
    with gdal_errors(tr("read {path}", path=path)):
        width, height = min(dataset.RasterXSize, _SAMPLE_SIDE), min(dataset.RasterYSize, _SAMPLE_SIDE)
        pixels = dataset.GetRasterBand(number).ReadRaster(buf_xsize=width, buf_ysize=height, buf_type=gdal.GDT_Float32)
    return np.frombuffer(pixels, np.float32)


def dark_level(path: str, number: int = 1) -> float:
    """The stored value of a band's darkest ground, or 0 if the band is empty."""
    values = sample_band(path, number)
    values = values[values > 0]
    return float(np.percentile(values, _DARK_PERCENTILE)) if values.size else 0.0
