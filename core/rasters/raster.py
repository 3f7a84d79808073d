"""A picklable description of a raster file, and reading its windows with their validity."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..errors import LandsightError
from ..geo.grid import Grid, Window, split, window_shape
from ..geo.session import gdal_errors, open_raster, shared_handle
from ..legend import Entry, Legend, from_records, hex_colour
from .mosaic import Mosaic, load_mosaic

LEGEND_KEY = "LANDSIGHT_CLASSES"
_DTYPES = {
    "Byte": "uint8", "UInt8": "uint8", "Int8": "int8", "UInt16": "uint16", "Int16": "int16", "UInt32": "uint32",
    "Int32": "int32", "UInt64": "uint64", "Int64": "int64", "Float16": "float32", "Float32": "float32",
    "Float64": "float64",
}  # fmt: skip


def gdal_type(dtype: np.dtype) -> int:
    names = {dtype_name: name for name, dtype_name in _DTYPES.items() if name != "UInt8"}
    return int(gdal.GetDataTypeByName(names[dtype.name]))


@dataclass(frozen=True)
class Band:
    description: str
    interpretation: str  # GDAL's colour interpretation, in lower case
    dtype: str
    nodata: float | None
    scale: float
    offset: float
    has_mask: bool  # a mask band that is neither its nodata value nor alpha
    hidden: tuple[tuple[float, float], ...] = ()  # value ranges that the user declared nodata in QGIS


@dataclass(frozen=True)
class Cells:
    values: np.ndarray  # (bands, rows, columns), or (rows, columns) for classes
    valid: np.ndarray | None  # (rows, columns); None when all are


@dataclass(frozen=True)
class Raster:
    path: str
    name: str
    grid: Grid
    bands: tuple[Band, ...]
    block: tuple[int, int]
    legend: Legend
    is_ours: bool
    is_virtual: bool
    # Tells this opening from an earlier one of the same path, in threads that outlive a run.
    token: str = field(repr=False, compare=False, default_factory=lambda: uuid.uuid4().hex)

    def windows(self, area: Window | None = None) -> list[Window]:
        return split(area or self.grid.whole, *window_shape(self.block, self.grid.width))

    def windows_with_data(self, area: Window | None = None, shape: tuple[int, int] | None = None) -> list[Window]:
        """Cuts an area into windows, and leaves out those that lie in the gaps of a mosaic."""
        windows = split(area or self.grid.whole, *shape) if shape else self.windows(area)
        return [window for window in windows if self.may_have_data(window)]

    def may_have_data(self, window: Window) -> bool:
        mosaic = self._mosaic()
        return mosaic is None or bool(window.meets(mosaic.footprints).any())

    def _mosaic(self) -> Mosaic | None:
        return load_mosaic(self.path, self.token) if self.is_virtual else None

    def dataset(self) -> gdal.Dataset:
        return shared_handle(self.path, self.token)

    def dtype(self, bands: Sequence[int]) -> np.dtype:
        return np.result_type(*(self.bands[band - 1].dtype for band in bands))

    def read(self, window: Window, bands: Sequence[int] = (1,)) -> Cells:
        """Raw values. A pixel is valid only if it is in every band asked for."""
        values = np.empty((len(bands), *window.shape), self.dtype(bands))
        if not self.may_have_data(window):
            values.fill(0)
            return Cells(values, np.zeros(window.shape, bool))
        mosaic = self._mosaic()
        box = window.left, window.top, window.width, window.height
        with gdal_errors(f"read {self.path}"):
            dataset = mosaic.open_near(window) if mosaic and not mosaic.is_nested else self.dataset()
            dataset.ReadRaster(*box, buf_type=gdal_type(values.dtype), band_list=list(bands), buf_obj=values)
            masks = [
                np.frombuffer(mask.ReadRaster(*box, buf_type=gdal.GDT_Byte), np.uint8).reshape(window.shape) > 0
                for mask in self._mask_bands(dataset, bands)
            ]
            # Otherwise GDAL's block cache grows with the raster, to 5 % of the machine's memory.
            dataset.FlushCache()
        for number, layer in zip(bands, values, strict=True):
            masks += value_masks(self.bands[number - 1], layer)
        masks += [mosaic.covered(window)] if mosaic else []
        return Cells(values, combined(masks))

    def _mask_bands(self, dataset: gdal.Dataset, bands: Sequence[int]) -> list[gdal.Band]:
        masks = [dataset.GetRasterBand(number).GetMaskBand() for number in bands if self.bands[number - 1].has_mask]
        # GDAL tags any fourth Byte band as alpha. It only masks when it is neither used as data nor named as such.
        return masks + [
            dataset.GetRasterBand(number)
            for number, band in enumerate(self.bands, 1)
            if band.interpretation == "alpha" and number not in bands and "ir" not in band.description.lower()
            if "infra" not in band.description.lower()
        ]

    @cached_property
    def files(self) -> list[str]:
        """Every file that the pixels come from, through nested VRTs too."""
        found: dict[str, None] = {}
        waiting = [self.path]
        while waiting:
            with gdal_errors(f"list the files of {self.path}"):
                names = [name for name in open_raster(waiting.pop()).GetFileList() or () if name not in found]
            found |= dict.fromkeys(names)
            waiting += [name for name in names[1:] if name.lower().endswith(".vrt") and os.path.exists(name)]
        return list(found)

    def with_crs(self, crs: str) -> Raster:
        return replace(self, grid=replace(self.grid, crs=crs))


def value_masks(band: Band, layer: np.ndarray) -> list[np.ndarray]:
    masks = [np.isfinite(layer)] if layer.dtype.kind == "f" else []
    if band.nodata is not None:
        masks.append(layer != layer.dtype.type(band.nodata))
    return masks + [(layer < low) | (layer > high) for low, high in band.hidden]


def combined(masks: Sequence[np.ndarray | None]) -> np.ndarray | None:
    valid = None
    for mask in masks:
        if mask is not None and not mask.all():
            valid = mask if valid is None else valid & mask
    return valid


def describe(path: str | Path, name: str = "") -> Raster:
    path = os.path.abspath(path) if os.path.exists(path) else str(path)
    dataset = open_raster(path)
    if not dataset.RasterCount:
        raise LandsightError(f"{path} has no bands of its own. Open one of its subdatasets instead.")
    with gdal_errors(f"read {path}"):
        grid = Grid(dataset.RasterYSize, dataset.RasterXSize, tuple(dataset.GetGeoTransform()), dataset.GetProjection())
        bands = tuple(_band(dataset.GetRasterBand(number + 1), path) for number in range(dataset.RasterCount))
        width, height = dataset.GetRasterBand(1).GetBlockSize()
        ours = dataset.GetMetadataItem(LEGEND_KEY)
        legend = from_records(json.loads(ours)) if ours else _legend(dataset.GetRasterBand(1))
        is_virtual = dataset.GetDriver().ShortName == "VRT"
    return Raster(path, name or Path(path).stem, grid, bands, (height, width), legend, bool(ours), is_virtual)


def require_readable(rasters: Sequence[Raster]) -> None:
    """Runs on a cluster's worker, which must find the same rasters at the same paths."""
    for raster in rasters:
        if replace(describe(raster.path).grid, crs="") != replace(raster.grid, crs=""):
            raise LandsightError(f"Its {raster.path} is another raster.")


def _band(band: gdal.Band, path: str) -> Band:
    dtype = _DTYPES.get(gdal.GetDataTypeName(band.DataType))
    if dtype is None:
        raise LandsightError(f"{path} holds complex numbers. Convert it to amplitudes first.")
    nodata = band.GetNoDataValue()
    if nodata is not None:
        limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
        # EGIS sheets declare 256 on a Byte band, which must not wrap round to 0.
        if not float(limits.min) <= nodata <= float(limits.max) or (dtype[0] != "f" and nodata != int(nodata)):
            nodata = None
    flags = band.GetMaskFlags()
    return Band(
        band.GetDescription(),
        gdal.GetColorInterpretationName(band.GetColorInterpretation()).lower(),
        dtype,
        nodata,
        band.GetScale() or 1.0,
        band.GetOffset() or 0.0,
        has_mask=not flags & (gdal.GMF_ALL_VALID | gdal.GMF_ALPHA) and flags != gdal.GMF_NODATA,
    )


def _legend(band: gdal.Band) -> Legend:
    names = dict(enumerate(band.GetCategoryNames() or ()))
    attributes = band.GetDefaultRAT()
    if attributes is not None:
        value, name = attributes.GetColOfUsage(gdal.GFU_MinMax), attributes.GetColOfUsage(gdal.GFU_Name)
        if min(value, name) >= 0:
            rows = range(attributes.GetRowCount())
            names |= {attributes.GetValueAsInt(row, value): attributes.GetValueAsString(row, name) for row in rows}
    table = band.GetColorTable()
    count = min(table.GetCount(), 1024) if table is not None else 0
    colours = {value: hex_colour(table.GetColorEntry(value)[:3]) for value in range(count)}
    return {value: Entry(value, names.get(value, ""), colours.get(value, "")) for value in names.keys() | colours}
