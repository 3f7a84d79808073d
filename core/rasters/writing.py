"""Streams windows into a tiled, compressed GeoTIFF with overviews, and for classes a legend."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..arithmetic import divide_up
from ..disk import SOME_ROOM, require_room
from ..errors import LandsightError, WriteError, cause_of
from ..geo.grid import TILE, Grid, Window
from ..language import tr
from ..legend import VEGETATION, Legend, rgb, to_json
from ..package import version
from ..runtime.engine import cores
from .data_types import gdal_type
from .placement import is_placed
from .raster import LEGEND_KEY
from .write_errors import gdal_writing, require_whole_tiff

MAX_CLASS_VALUE = 65_534  # The highest 16-bit value is kept free for nodata.
# A classic TIFF ends at 4 GB. Half of that leaves room for overviews, and for data that do not compress.
_BIGTIFF_BYTES = 2**31
# A raster whose longer side has at most this many pixels draws quickly without overviews.
_OVERVIEWS_ABOVE = 2048
# Windows that do not end on a row of tiles are written out this often. Each time, one row of tiles is stored twice.
_MAX_UNFLUSHED_ROWS = 8 * TILE
_INDEX_BYTES_PER_TILE = 20  # a tile's place and length in a BigTIFF take 16, and the overviews add a twelfth
_BYTES_PER_COLOUR = 6  # in a TIFF's colour table
_SIDECAR_END = b"</PAMDataset>"
_OPAQUE = 255


def class_storage(legend: Legend) -> tuple[np.dtype, int]:
    """The data type and the nodata value for these classes. Nodata is 0, or the highest value if 0 is a class.

    >>> from landsight.core.legend import complete
    >>> class_storage(complete([1, 255])), class_storage(complete([0, 255]))
    ((dtype('uint8'), 0), (dtype('uint16'), 65535))
    """
    for value in legend:
        if not 0 <= value <= MAX_CLASS_VALUE:
            raise LandsightError(
                tr(
                    "A class raster holds the classes 0 to {max_class_value:,}, not {value}. Renumber that class.",
                    max_class_value=MAX_CLASS_VALUE,
                    value=value,
                )
            )
    if 0 in legend:
        dtype = np.dtype(np.uint8 if max(legend) < 255 else np.uint16)
        return dtype, 256**dtype.itemsize - 1
    return np.dtype(np.uint8 if max(legend) <= 255 else np.uint16), 0


def _creation_options(grid: Grid, dtype: np.dtype) -> list[str]:
    """GDAL's options for a tiled GeoTIFF with the fastest DEFLATE compression."""
    options = ["TILED=YES", f"BLOCKXSIZE={TILE}", f"BLOCKYSIZE={TILE}", "COMPRESS=DEFLATE", "ZLEVEL=1"]
    # Half the cores compress, while the others compute.
    options.append(f"NUM_THREADS={divide_up(cores(), 2)}")
    # Predictor 3 is the one for floating point, and 1 is none.
    options.append("PREDICTOR=3" if dtype.kind == "f" else "PREDICTOR=1")
    if grid.height * grid.width * dtype.itemsize >= _BIGTIFF_BYTES:
        options.append("BIGTIFF=YES")
    return options


def _overview_factors(grid: Grid) -> list[int]:
    """The factors 4, 8, 16 and so on, for as long as an overview is at least one tile long."""
    longest = max(grid.height, grid.width)
    if longest <= _OVERVIEWS_ABOVE:
        return []
    return [2**power for power in range(2, 20) if longest / 2**power >= TILE]


class RasterWriter:
    """Writes a GeoTIFF of one band, as a context manager.

    It takes windows row by row, as the engine yields them. Pixels that are never written are nodata.
    Each item of `about` is stored as metadata, under LANDSIGHT_ and its key in capitals.
    """

    def __init__(self, path: Path, grid: Grid, dtype: np.dtype, nodata: float, about: dict[str, str]) -> None:
        self.dtype = dtype
        self.nodata = nodata
        self._path = path
        self._grid = grid
        self._flushed_to = 0  # the row above which all pixels have left GDAL's cache
        self._require_room_for_header(about)
        options = _creation_options(grid, dtype)
        with gdal_writing(self._path):
            driver = gdal.GetDriverByName("GTiff")
            self._dataset = driver.Create(str(path), grid.width, grid.height, 1, gdal_type(dtype), options)
            if is_placed(grid) or grid.crs:
                self._dataset.SetGeoTransform(grid.transform)
            if grid.crs:
                self._dataset.SetProjection(grid.crs)
            about = about | {"version": version()}
            self._dataset.SetMetadata({f"LANDSIGHT_{key.upper()}": text for key, text in about.items()})
            self._band = self._dataset.GetRasterBand(1)
            self._band.SetNoDataValue(nodata)
            self._describe()
            self._overviews = self._create_overviews()

    def _require_room_for_header(self, about: dict[str, str]) -> None:
        """GDAL crashes if the disk fills up while it adds overviews."""
        tiles = divide_up(self._grid.height, TILE) * divide_up(self._grid.width, TILE)
        colours = 256**self.dtype.itemsize if self.dtype.kind == "u" and self.dtype.itemsize <= 2 else 0
        levels = 1 + len(_overview_factors(self._grid))
        size = tiles * _INDEX_BYTES_PER_TILE + levels * colours * _BYTES_PER_COLOUR + len(str(about).encode())
        self._require_room(2 * size + SOME_ROOM)  # GDAL may write the header twice.

    def _require_room(self, size: int) -> None:
        try:
            require_room(self._path, size)
        except OSError as error:
            raise WriteError(self._path, cause_of(error)) from None

    def _create_overviews(self) -> list[_Overview]:
        """Adds empty overviews, which fill as windows pass: building them afterwards would read everything again."""
        factors = _overview_factors(self._grid)
        if factors:
            with gdal.config_option("ZLEVEL_OVERVIEW", "1"):
                self._dataset.BuildOverviews("NONE", factors)
        overviews = []
        previous = 1
        for index, factor in enumerate(factors):
            overviews.append(_Overview(self._band.GetOverview(index), factor // previous, self.dtype, self.nodata))
            previous = factor
        return overviews

    def _describe(self) -> None:
        """Sets what must be in the file's header before the first pixel."""

    def _check_sidecar(self) -> None:
        """Checks what GDAL has written beside the file on closing it."""

    def __enter__(self) -> RasterWriter:
        return self

    def write(self, window: Window, values: np.ndarray) -> None:
        """Writes the (rows, columns) values of one window, and its share of each overview."""
        values = np.ascontiguousarray(values, self.dtype)
        with gdal_writing(self._path):
            if window.top - self._flushed_to >= _MAX_UNFLUSHED_ROWS:
                self._flush(window.top)
            self._dataset.WriteRaster(window.left, window.top, window.width, window.height, values.data)
            if window.bottom % TILE == 0 or window.bottom == self._grid.height:
                self._flush(window.bottom)
            # Each level is picked from the one before, which is far smaller than the window.
            for overview in self._overviews:
                window, values = overview.add(window, values)

    def _flush(self, row: int) -> None:
        self._band.FlushCache()
        self._flushed_to = row

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        flushed = False
        try:
            if kind is None:
                with gdal_writing(self._path):
                    for overview in self._overviews:
                        overview.flush()
                    self._dataset.FlushCache()
                flushed = True
        finally:
            # After a failure, closing fails too, and must not hide the first cause.
            with gdal_writing(self._path) if flushed else gdal.ExceptionMgr(useExceptions=False):
                self._dataset.Close()
        if flushed:
            self._require_room(SOME_ROOM)  # GDAL does not notice when its very last write fails.
            require_whole_tiff(self._path)
            self._check_sidecar()


class _Overview:
    """Collects every n-th pixel into rows of whole tiles, so that each tile is compressed once."""

    def __init__(self, band: gdal.Band, factor: int, dtype: np.dtype, nodata: float) -> None:
        self._band = band
        self._factor = factor  # how many times coarser it is than the level before
        self._dtype = dtype
        self._nodata = nodata
        self._strips: dict[int, np.ndarray] = {}  # the unwritten rows of tiles, by their top row

    def add(self, window: Window, values: np.ndarray) -> tuple[Window, np.ndarray]:
        """Takes a window of the level before, and returns it at this level."""
        factor = self._factor
        first_row, first_column = divide_up(window.top, factor), divide_up(window.left, factor)
        skipped_rows = first_row * factor - window.top
        skipped_columns = first_column * factor - window.left
        picked = values[skipped_rows::factor, skipped_columns::factor].copy()
        part = Window(first_row, first_column, *picked.shape)
        first_strip = part.top // TILE * TILE
        self.flush(above=first_strip)  # Windows come row by row, so the strips above are complete.
        for top in range(first_strip, part.bottom, TILE):
            strip = Window(top, 0, min(TILE, self._band.YSize - top), self._band.XSize)
            shared = part.intersection(strip)
            if shared is not None:
                if top not in self._strips:
                    self._strips[top] = np.full(strip.shape, self._nodata, self._dtype)
                self._strips[top][shared.within(strip)] = picked[shared.within(part)]
        return part, picked

    def flush(self, above: float = np.inf) -> None:
        """Writes and forgets the strips that begin above a row, or by default all of them."""
        for top in [top for top in self._strips if top < above]:
            strip = self._strips.pop(top)
            self._band.WriteRaster(0, top, strip.shape[1], strip.shape[0], strip.data)
            self._band.FlushCache()


class ClassWriter(RasterWriter):
    """Writes a class raster, with the names and colours of its legend.

    QGIS draws the `see_through` classes without colour, so that the imagery shows. By default that is the forest
    legend's "other".
    """

    def __init__(
        self, path: Path, grid: Grid, legend: Legend, about: dict[str, str], see_through: Collection[int] | None = None
    ) -> None:
        self._legend = legend
        self._see_through = not_forest(legend) if see_through is None else see_through
        dtype, nodata = class_storage(legend)
        super().__init__(path, grid, dtype, nodata, about)

    def _describe(self) -> None:
        colours = gdal.ColorTable()
        for entry in self._legend.values():
            colours.SetColorEntry(entry.value, (*rgb(entry.colour), 255))
        self._band.SetColorTable(colours)
        self._band.SetDescription("class")
        self.name_classes(self._legend)

    def name_classes(self, legend: Legend) -> None:
        """Stores the legend. Call it again to narrow the legend, where the classes are known only at the end."""
        # GDAL keeps names in a sidecar, which gets lost; the metadata item stays with the file.
        self._dataset.SetMetadataItem(LEGEND_KEY, to_json(legend))
        names = [legend[value].name if value in legend else "" for value in range(max(legend) + 1)]
        self._band.SetCategoryNames(names)
        self._band.SetDefaultRAT(_attribute_table(legend, self._see_through))

    def _check_sidecar(self) -> None:
        """GDAL reports nothing when it cannot write the file with the class names."""
        if gdal.GetConfigOption("GDAL_PAM_ENABLED", "YES").upper() in ("NO", "OFF", "FALSE", "0"):
            return  # The user has switched such files off.
        sidecar = Path(f"{self._path}.aux.xml")
        if not sidecar.is_file() or not sidecar.read_bytes().rstrip().endswith(_SIDECAR_END):
            raise WriteError(self._path, tr("the .aux.xml file with its class names is incomplete"))

    def __enter__(self) -> ClassWriter:
        return self


def not_forest(legend: Legend) -> list[int]:
    """The class "other" of a forest legend, if it has one. It is known by its colour, as its name and value vary."""
    deciduous, coniferous, other = (entry.colour for entry in VEGETATION.values())
    if not {deciduous, coniferous} <= {entry.colour for entry in legend.values()}:
        return []
    return [entry.value for entry in legend.values() if entry.colour == other and entry.value in VEGETATION]


def _attribute_table(legend: Legend, see_through: Collection[int]) -> gdal.RasterAttributeTable:
    """A legend as a raster attribute table, with a row for each class.

    QGIS styles the layer from it. A TIFF's own colour table cannot hold opacity.
    """
    table = gdal.RasterAttributeTable()
    table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
    table.CreateColumn("Class", gdal.GFT_String, gdal.GFU_Name)
    channels = {"Red": gdal.GFU_Red, "Green": gdal.GFU_Green, "Blue": gdal.GFU_Blue, "Alpha": gdal.GFU_Alpha}
    for name, usage in channels.items():
        table.CreateColumn(name, gdal.GFT_Integer, usage)
    table.SetRowCount(len(legend))
    for row, entry in enumerate(legend.values()):
        table.SetValueAsInt(row, 0, entry.value)
        table.SetValueAsString(row, 1, entry.name)
        opacity = 0 if entry.value in see_through else _OPAQUE
        for column, channel in enumerate((*rgb(entry.colour), opacity), 2):
            table.SetValueAsInt(row, column, channel)
    return table


def measure_writer(path: Path, grid: Grid, about: dict[str, str]) -> RasterWriter:
    """A writer for a continuous value, such as NDVI or confidence: float32, with NaN for nodata."""
    return RasterWriter(path, grid, np.dtype(np.float32), np.nan, about)
