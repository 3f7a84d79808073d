"""Streams windows into a tiled, compressed GeoTIFF with overviews, and for classes a legend."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..errors import LandsightError
from ..geo.grid import TILE, Grid, Window
from ..geo.session import gdal_errors
from ..legend import Legend, rgb, to_json
from ..package import version
from ..runtime.engine import cores
from .raster import LEGEND_KEY, gdal_type

MAX_CLASS_VALUE = 65_534
_NOT_GEOREFERENCED = (0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
_BIGTIFF_BYTES = 2**31


def class_storage(legend: Legend) -> tuple[np.dtype, int]:
    """The data type and the nodata value for these classes. Nodata is 0 unless 0 is a class."""
    for value in legend:
        if not 0 <= value <= MAX_CLASS_VALUE:
            raise LandsightError(
                f"A class raster holds the classes 0 to {MAX_CLASS_VALUE:,}, not {value}. Renumber that class."
            )
    dtype = np.dtype(np.uint8 if max(legend) <= (254 if 0 in legend else 255) else np.uint16)
    return dtype, 256**dtype.itemsize - 1 if 0 in legend else 0


class RasterWriter:
    """Takes windows row by row, as the engine yields them. Pixels never written are nodata."""

    def __init__(self, path: Path, grid: Grid, dtype: np.dtype, nodata: float, about: dict[str, str]) -> None:
        self.dtype, self.nodata, self._grid = dtype, nodata, grid
        options = ["TILED=YES", f"BLOCKXSIZE={TILE}", f"BLOCKYSIZE={TILE}", "COMPRESS=DEFLATE", "ZLEVEL=1"]
        # Half the cores compress, while the others compute.
        options += [f"NUM_THREADS={-(-cores() // 2)}", "PREDICTOR=3" if dtype.kind == "f" else "PREDICTOR=1"]
        options += ["BIGTIFF=YES"] * (grid.height * grid.width * dtype.itemsize >= _BIGTIFF_BYTES)
        with self._errors():
            driver = gdal.GetDriverByName("GTiff")
            self._dataset = driver.Create(str(path), grid.width, grid.height, 1, gdal_type(dtype), options)
            if grid.transform != _NOT_GEOREFERENCED or grid.crs:
                self._dataset.SetGeoTransform(grid.transform)
            if grid.crs:
                self._dataset.SetProjection(grid.crs)
            metadata = {f"LANDSIGHT_{key.upper()}": text for key, text in (about | {"version": version()}).items()}
            self._dataset.SetMetadata(metadata)
            self._band = self._dataset.GetRasterBand(1)
            self._band.SetNoDataValue(nodata)
            self._describe()
            # Overviews start empty and fill as windows pass: building them afterwards would read everything again.
            longest = max(grid.height, grid.width)
            factors = [2**power for power in range(2, 20) if longest / 2**power >= TILE] if longest > 2048 else []
            if factors:
                with gdal.config_option("ZLEVEL_OVERVIEW", "1"):
                    self._dataset.BuildOverviews("NONE", factors)
            self._overviews = [
                _Overview(self._band.GetOverview(i), 2 if i else factors[0], self) for i in range(len(factors))
            ]

    def _describe(self) -> None:
        """Sets what must be in the file's header before the first pixel."""

    def _errors(self) -> AbstractContextManager[None]:
        return gdal_errors("write the output raster (is the disk full?)")

    def __enter__(self) -> RasterWriter:
        return self

    def write(self, window: Window, values: np.ndarray) -> None:
        values = np.ascontiguousarray(values, self.dtype)
        with self._errors():
            self._dataset.WriteRaster(window.left, window.top, window.width, window.height, values.data)
            if window.bottom % TILE == 0 or window.bottom == self._grid.height:
                self._band.FlushCache()
            # Each level is picked from the one before, which is far smaller than the window.
            for overview in self._overviews:
                window, values = overview.add(window, values)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        flushed = False
        try:
            if kind is None:
                with self._errors():
                    for overview in self._overviews:
                        overview.flush()
                    self._dataset.FlushCache()
                flushed = True
        finally:
            # After a failure, closing fails too, and must not hide the first cause.
            with self._errors() if flushed else gdal.ExceptionMgr(useExceptions=False):
                self._dataset.Close()


class _Overview:
    """Collects every n-th pixel into rows of whole tiles, so that each tile is compressed once."""

    def __init__(self, band: gdal.Band, factor: int, writer: RasterWriter) -> None:
        self._band, self._factor = band, factor
        self._dtype, self._nodata = writer.dtype, writer.nodata
        self._strips: dict[int, np.ndarray] = {}

    def add(self, window: Window, values: np.ndarray) -> tuple[Window, np.ndarray]:
        """Takes a window of the level before, and returns it at this level."""
        factor = self._factor
        picked = values[-window.top % factor :: factor, -window.left % factor :: factor].copy()
        part = Window(-(-window.top // factor), -(-window.left // factor), *picked.shape)
        self.flush(above=part.top // TILE * TILE)
        for top in range(part.top // TILE * TILE, part.bottom, TILE):
            strip = Window(top, 0, min(TILE, self._band.YSize - top), self._band.XSize)
            if shared := part.intersection(strip):
                if top not in self._strips:
                    self._strips[top] = np.full(strip.shape, self._nodata, self._dtype)
                self._strips[top][shared.within(strip)] = picked[shared.within(part)]
        return part, picked

    def flush(self, above: float = np.inf) -> None:
        for top in [top for top in self._strips if top < above]:
            strip = self._strips.pop(top)
            self._band.WriteRaster(0, top, strip.shape[1], strip.shape[0], strip.data)
            self._band.FlushCache()


class ClassWriter(RasterWriter):
    def __init__(self, path: Path, grid: Grid, legend: Legend, about: dict[str, str]) -> None:
        self._legend = legend
        super().__init__(path, grid, *class_storage(legend), about)

    def _describe(self) -> None:
        colours = gdal.ColorTable()
        for entry in self._legend.values():
            colours.SetColorEntry(entry.value, (*rgb(entry.colour), 255))
        self._band.SetColorTable(colours)
        self._band.SetDescription("class")
        self.name_classes(self._legend)

    def name_classes(self, legend: Legend) -> None:
        """Call again to narrow the legend, where the classes are known only at the end."""
        # GDAL keeps names in a sidecar, which gets lost; the metadata item stays with the file.
        self._dataset.SetMetadataItem(LEGEND_KEY, to_json(legend))
        self._band.SetCategoryNames([legend[v].name if v in legend else "" for v in range(max(legend) + 1)])
        table = gdal.RasterAttributeTable()
        table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
        table.CreateColumn("Class", gdal.GFT_String, gdal.GFU_Name)
        for name, usage in (("Red", gdal.GFU_Red), ("Green", gdal.GFU_Green), ("Blue", gdal.GFU_Blue)):
            table.CreateColumn(name, gdal.GFT_Integer, usage)
        table.SetRowCount(len(legend))
        for row, entry in enumerate(legend.values()):
            table.SetValueAsInt(row, 0, entry.value)
            table.SetValueAsString(row, 1, entry.name)
            for column, channel in enumerate(rgb(entry.colour), 2):
                table.SetValueAsInt(row, column, channel)
        self._band.SetDefaultRAT(table)

    def __enter__(self) -> ClassWriter:
        return self


def measure_writer(path: Path, grid: Grid, about: dict[str, str]) -> RasterWriter:
    """For a continuous value such as NDVI or confidence."""
    return RasterWriter(path, grid, np.dtype(np.float32), np.nan, about)
