"""A picklable description of a raster file, and reading its windows with their validity."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..errors import LandsightError
from ..geo.grid import Grid, Window, split, window_shape
from ..geo.session import gdal_errors, open_raster, shared_handle, short_name
from ..input_files import with_companions
from ..language import tr
from ..legend import VEGETATION, Legend, from_records, shown_name, to_json
from ..qml import qml_beside, raster_style
from ..style import Style
from .archives import raster_within
from .damage import require_whole_raster
from .data_types import numpy_type
from .decoded_sources import decoded_source
from .decoding import decoder_for, read_directly
from .map_mosaic import joined_legend, joined_lists, keeps_values, sheet_metadata
from .mosaic import Mosaic, is_vrt_name, load_mosaic, source_paths
from .placement import grid_of
from .stored_legend import stored_legend

# The metadata item in which Landsight's class rasters keep their legend.
LEGEND_KEY = "LANDSIGHT_CLASSES"
ABOUT_PREFIX = "LANDSIGHT_"  # of all the metadata items that Landsight writes
LEARNT_GROUND = "learnt_ground"  # the item of `Raster.about` that holds the text of geo/learnt_ground.py
_SUBDATASETS_SHOWN = 5
# Descriptions of a near-infrared band, which GDAL may have tagged as alpha.
_INFRARED = re.compile(
    r"(?<![a-z])(?:near|n|p|sw|c)?ir(?![a-z])|infra|적외|(?<![a-z])b0?8a?(?![a-z0-9])", re.IGNORECASE
)
_Reads = Sequence[tuple[Sequence[int], np.ndarray]]  # bands as `read_directly` takes them, and the array for each group


@dataclass(frozen=True)
class Band:
    """What is known about one band. A raw value times `scale`, plus `offset`, is the physical value."""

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
    """The pixels of one window, and which of them hold data."""

    values: np.ndarray  # (bands, rows, columns), or (rows, columns) for classes
    valid: np.ndarray | None  # (rows, columns); None when all are


@dataclass(frozen=True)
class Raster:
    """A raster file, as `describe` found it. It holds no open dataset, so it can go to any thread or machine."""

    path: str
    name: str
    grid: Grid
    bands: tuple[Band, ...]
    block: tuple[int, int]  # the height and width of the blocks that the file stores
    legend: Legend  # the names and colours that the user sees: the style's, and else the file's own
    is_ours: bool  # a class raster that Landsight wrote, with its legend
    is_virtual: bool  # a VRT
    about: dict[str, str] = field(repr=False, default_factory=dict)  # how Landsight made it, as its writer was told
    file_legend: Legend = field(repr=False, default_factory=dict)  # the file's own, whatever the style
    # `read` ignores the style. Whoever reads the values as classes leaves out those that `style.hides`.
    style: Style = field(repr=False, default_factory=Style)
    sheet: Window | None = None  # set by `only`
    file_grid: Grid | None = None  # set by `cut`: the grid of the whole file
    origin: tuple[int, int] = (0, 0)  # set by `cut`: the row and the column in the file of this raster's first pixel
    # Tells this opening from an earlier one of the same path, in threads that outlive a run.
    token: str = field(repr=False, compare=False, default_factory=lambda: uuid.uuid4().hex)

    @property
    def label(self) -> str:
        """What to call it in an error: its path, or its name if it has no file of its own."""
        return self.name if self.path.startswith("<") else self.path

    def windows(self, area: Window | None = None) -> list[Window]:
        """Cuts an area, or the whole raster, into windows that suit the file's blocks."""
        return split(area or self.grid.whole, *window_shape(self.block, self.grid.width))

    def windows_with_data(self, area: Window | None = None, shape: tuple[int, int] | None = None) -> list[Window]:
        """Cuts an area into windows, and leaves out those that lie in the gaps of a mosaic."""
        windows = split(area or self.grid.whole, *shape) if shape else self.windows(area)
        return [window for window in windows if self.may_have_data(window)]

    def may_have_data(self, window: Window) -> bool:
        """Tells, without reading it, whether a window can hold data. Only the gaps of a mosaic cannot."""
        mosaic = self._mosaic()
        return mosaic is None or bool(self.in_file(window).meets(mosaic.footprints).any())

    def _mosaic(self) -> Mosaic | None:
        mosaic = load_mosaic(self.path, self.token) if self.is_virtual else None
        return mosaic.only(self.in_file(self.sheet)) if mosaic and self.sheet else mosaic

    def sheets(self) -> list[Window]:
        """Where the sheets of a mosaic lie, the topmost last. Empty for any other raster."""
        mosaic = self._mosaic()
        sheets = map(self.from_file, mosaic.sheets()) if mosaic else ()
        return [sheet for sheet in sheets if sheet.intersection(self.grid.whole)]

    def only(self, sheet: Window) -> Raster:
        """A mosaic with one of its `sheets` alone, on the same grid."""
        return replace(self, sheet=sheet)

    def cut(self, window: Window) -> Raster:
        """A window of this raster as a raster of its own, with the same pixels. Nothing is copied."""
        if window == self.grid.whole:
            return self
        return replace(
            self,
            grid=self.grid.cut(window),
            file_grid=self.file_grid or self.grid,
            origin=(self.origin[0] + window.top, self.origin[1] + window.left),
            sheet=self.sheet and self.sheet.moved(-window.top, -window.left),
        )

    def uncut(self) -> Raster:
        """The whole raster that this one was cut from, or else itself. `in_file` gives a window's place in it."""
        if self.file_grid is None:
            return self
        grid = replace(self.file_grid, crs=self.grid.crs)
        return replace(self, grid=grid, file_grid=None, origin=(0, 0), sheet=self.sheet and self.in_file(self.sheet))

    def in_file(self, window: Window) -> Window:
        """Where a window of this raster lies in the uncut one."""
        return window.moved(*self.origin)

    def from_file(self, window: Window) -> Window:
        """Where a window of the uncut raster lies in this one. It may reach outside."""
        return window.moved(-self.origin[0], -self.origin[1])

    def dataset(self) -> gdal.Dataset:
        """This thread's open dataset of the whole file, even if the raster is cut."""
        return shared_handle(self.path, self.token)

    def dtype(self, bands: Sequence[int]) -> np.dtype:
        """The data type that holds the values of all these bands, which count from 1."""
        return np.result_type(*(self.bands[band - 1].dtype for band in bands))

    def read(self, window: Window, bands: Sequence[int] = (1,)) -> Cells:
        """Reads a window's raw values as (bands, rows, columns). A pixel is valid only if it is in all these bands."""
        values = np.empty((len(bands), *window.shape), self.dtype(bands))
        if not self.may_have_data(window):
            values.fill(0)
            return Cells(values, np.zeros(window.shape, bool))
        mosaic = self._mosaic()
        window = self.in_file(window)
        mask_bands = self._mask_bands(bands)
        mask_values = np.empty((len(mask_bands), 1, *window.shape), np.uint8)
        reads = [(bands, values), *(([band], mask) for band, mask in zip(mask_bands, mask_values, strict=True))]
        with gdal_errors(tr("read {label}, which may be incomplete or damaged", label=self.label)):
            if mosaic and not mosaic.is_nested:
                self._read_sheets(mosaic, window, reads)
            else:
                self._read_file(window, reads)
        masks = [mask[0] > 0 for mask in mask_values]
        for number, layer in zip(bands, values, strict=True):
            masks += value_masks(self.bands[number - 1], layer)
        if mosaic:
            masks += mosaic.covered(window, bands)
        return Cells(values, combined(masks))

    def _read_file(self, window: Window, reads: _Reads) -> None:
        decoder = decoder_for(self.path, self.token, self.dataset)
        is_read_directly = False
        for bands, values in reads:
            if decoder.serves(window, bands):
                decoder.read(window, bands, values, self.dataset)
            else:
                read_directly(self.dataset(), window, bands, values)
                is_read_directly = True
        if is_read_directly:
            # Otherwise GDAL's block cache grows with the raster, to 5 % of the machine's memory.
            self.dataset().FlushCache()

    def _read_sheets(self, mosaic: Mosaic, window: Window, reads: _Reads) -> None:
        with ExitStack() as files:
            replaced = partial(decoded_source, window=window, folder=mosaic.folder, token=self.token, files=files)
            with mosaic.open_near(window, {abs(band) for bands, _ in reads for band in bands}, replaced) as dataset:
                for bands, values in reads:
                    read_directly(dataset, window, bands, values)

    def _mask_bands(self, bands: Sequence[int]) -> list[int]:
        """The bands that are 0 where `bands` have no data: their masks, as negative numbers, and any alpha band."""
        masks = [-number for number in bands if self.bands[number - 1].has_mask]
        for number, band in enumerate(self.bands, 1):
            # GDAL tags any fourth Byte band as alpha. It only masks when it is neither used nor named as infrared.
            if band.interpretation == "alpha" and number not in bands and not _INFRARED.search(band.description):
                masks.append(number)
        return masks

    @cached_property
    def files(self) -> list[str]:
        """Every file on disk that belongs to the raster: sheets through nested VRTs, archives, and companions."""
        found: list[str] = json.loads(self.about.get("files", "[]"))  # A stack of bands names its product's files.
        waiting = [self.path]
        for path in waiting:
            with gdal_errors(tr("list the files of {path}", path=short_name(path))):
                dataset = open_raster(path)
                found += [name for name in dataset.GetFileList() or () if not name.startswith("<")]
            for source in source_paths(path) if dataset.GetDriver().ShortName == "VRT" else ():
                _require_source(source, self.name)
                if is_vrt_name(source) and source not in waiting:
                    waiting.append(source)
        return with_companions(found)

    def with_style(self, style: Style) -> Raster:
        """The same raster as a style shows it.

        A map that Landsight wrote keeps all its classes: one that is switched off to see the image was still mapped.
        """
        if self.is_ours:
            shown = {value: replace(category, is_shown=True) for value, category in style.categories.items()}
            style = Style({value: category for value, category in shown.items() if value in self.file_legend})
        style = _with_other_shown(_with_stored_names(style, self.file_legend))
        return replace(self, style=style, legend=style.legend(self.file_legend))

    def with_crs(self, crs: str) -> Raster:
        """The same raster, taken to be in another CRS. Nothing is reprojected."""
        return replace(self, grid=replace(self.grid, crs=crs))


def value_masks(band: Band, layer: np.ndarray) -> list[np.ndarray]:
    """The masks that a band's own values give. Each is true where the pixel is valid."""
    masks = []
    if layer.dtype.kind == "f":
        masks.append(np.isfinite(layer))
    if band.nodata is not None:
        masks.append(layer != layer.dtype.type(band.nodata))
    for low, high in band.hidden:
        masks.append((layer < low) | (layer > high))
    return masks


def combined(masks: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """Tells where all the masks are true. None stands for a mask that is true everywhere, in the result too.

    >>> combined([np.array([True, False]), None]).tolist()
    [True, False]
    """
    valid = None
    for mask in masks:
        if mask is not None and not mask.all():
            valid = mask if valid is None else valid & mask
    return valid


def describe(path: str | Path, name: str = "") -> Raster:
    """Reads a raster file's grid, bands and legend. `name` is for messages, and is the file's stem by default."""
    path = raster_within(os.path.abspath(path)) if os.path.exists(path) else str(path)
    label = (name or short_name(path)) if path.startswith("<") else path
    dataset = open_raster(path)
    if not dataset.RasterCount:
        parts = ", ".join(part for part, _ in dataset.GetSubDatasets()[:_SUBDATASETS_SHOWN])
        raise LandsightError(
            tr(
                "{label} has no bands of its own. Add one of its subdatasets to the project: {parts}.",
                label=label,
                parts=parts,
            )
        )
    with gdal_errors(tr("read {path}", path=label)):
        require_whole_raster(dataset, path)
        grid = grid_of(dataset, label)
        bands = tuple(_band(dataset.GetRasterBand(number + 1), label) for number in range(dataset.RasterCount))
        width, height = dataset.GetRasterBand(1).GetBlockSize()
        is_virtual = dataset.GetDriver().ShortName == "VRT"
        metadata = dataset.GetMetadata()
        if is_virtual and len(bands) == 1:
            metadata = _metadata_from_sheets(path, label) | metadata
        our_legend = metadata.get(LEGEND_KEY)
        legend = from_records(json.loads(our_legend)) if our_legend else stored_legend(dataset.GetRasterBand(1), path)
        items = metadata.items()
        about = {key.removeprefix(ABOUT_PREFIX).lower(): text for key, text in items if key.startswith(ABOUT_PREFIX)}
    raster = Raster(
        path=path,
        name=name or Path(path).stem,
        grid=grid,
        bands=bands,
        block=(height, width),
        legend=legend,
        is_ours=bool(our_legend),
        is_virtual=is_virtual,
        about=about,
        file_legend=legend,
    )
    return raster.with_style(raster_style(qml_beside(path)))


def _metadata_from_sheets(path: str, label: str) -> dict[str, str]:
    """The legend and the learnt ground of a VRT that is made of Landsight's maps, as metadata items."""
    sheets = sheet_metadata(path, LEGEND_KEY)
    if not sheets:
        return {}
    ground_key = ABOUT_PREFIX + LEARNT_GROUND.upper()
    items = {ground_key: joined_lists([sheet.get(ground_key, "") for sheet in sheets])}
    if keeps_values(path) and (legend := joined_legend([sheet[LEGEND_KEY] for sheet in sheets], label)):
        items[LEGEND_KEY] = to_json(legend)
    return items


def _with_stored_names(style: Style, stored: Legend) -> Style:
    """A style in which a label that only translates the file's name of a class is that name again."""
    categories = dict(style.categories)
    for value, entry in stored.items():
        if value in categories and categories[value].name == shown_name(entry.name):
            categories[value] = replace(categories[value], name=entry.name)
    return replace(style, categories=categories)


def _with_other_shown(style: Style) -> Style:
    """A style in which Landsight's Other is a class. It is see-through in our own style, which users copy."""
    other = VEGETATION[max(VEGETATION)]
    categories = dict(style.categories)
    for value, category in style.categories.items():
        if category.name in (other.name, tr(other.name)) and category.colour == other.colour:
            categories[value] = replace(category, is_shown=True)
    return replace(style, categories=categories)


def require_readable(rasters: Sequence[Raster]) -> None:
    """Checks, on a cluster's worker, that it finds the same rasters at the same paths."""
    for raster in rasters:
        if replace(describe(raster.path).grid, crs="") != replace(raster.uncut().grid, crs=""):
            raise LandsightError(tr("Its {label} is another raster.", label=raster.label))


def _require_source(source: str, mosaic_name: str) -> None:
    """Refuses a mosaic whose sheet is gone. Sources on servers and inside other files are left to GDAL."""
    is_plain_path = not source.startswith(("<", "/vsi")) and ":" not in os.path.splitdrive(source)[1]
    if is_plain_path and not os.path.exists(source):
        raise LandsightError(
            tr(
                "{mosaic} is made from {source}, which is missing. Put it back, or rebuild the VRT.",
                mosaic=mosaic_name,
                source=source,
            )
        )


def _band(band: gdal.Band, path: str) -> Band:
    """Describes one band. `path` is for the message if its type cannot be read."""
    dtype = numpy_type(band.DataType)
    if dtype is None:
        raise LandsightError(tr("{path} holds complex numbers. Convert it to amplitudes first.", path=path))
    nodata = band.GetNoDataValue()
    # EGIS sheets declare 256 on a Byte band, which must not wrap round to 0.
    if nodata is not None and not _can_hold(dtype, nodata):
        nodata = None
    flags = band.GetMaskFlags()
    return Band(
        description=band.GetDescription(),
        interpretation=gdal.GetColorInterpretationName(band.GetColorInterpretation()).lower(),
        dtype=dtype,
        nodata=nodata,
        scale=band.GetScale() or 1.0,
        offset=band.GetOffset() or 0.0,
        has_mask=not flags & (gdal.GMF_ALL_VALID | gdal.GMF_ALPHA) and flags != gdal.GMF_NODATA,
    )


def _can_hold(dtype: str, value: float) -> bool:
    """Tells whether a value is among the finite ones of a data type."""
    if dtype.startswith("float"):
        return float(np.finfo(dtype).min) <= value <= float(np.finfo(dtype).max)
    return float(np.iinfo(dtype).min) <= value <= float(np.iinfo(dtype).max) and value == int(value)
