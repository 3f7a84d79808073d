"""Maps a whole raster by an NDVI rule."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Window
from ..language import tr
from ..legend import Legend
from ..progress import SILENT, Progress
from ..rasters.bands import bands_text, find_band, require_bands
from ..rasters.margins import read_image
from ..rasters.origin import image_record
from ..rasters.raster import Raster
from ..rasters.writing import ClassWriter, class_storage, measure_writer
from ..runtime.engine import Workers, run_tasks
from .faint import faintest_vegetation
from .ndvi import Rule, classify, ndvi

# A float32 array of this many pixels takes 1 MiB, so the arithmetic stays in the processor's cache.
_PIXELS_PER_STRIP = 256 * 1024


@dataclass(frozen=True)
class NdviImage:
    """An image, and the numbers (from 1) of its red and near-infrared bands."""

    raster: Raster
    red: int
    nir: int
    faintest_nir: float = 0.0  # in scaled values; darker ground is not vegetation

    @classmethod
    def of(cls, raster: Raster, red: int | None = None, nir: int | None = None) -> NdviImage:
        """Checks the band numbers. One that is not given must be named by the image, and is never guessed."""
        if len(raster.bands) < 2:
            raise LandsightError(
                tr(
                    "NDVI needs 2 bands, red and near infrared, but {raster} has 1. Stack them first.",
                    raster=raster.name,
                )
            )
        red = red or find_band(raster, "red")
        nir = nir or find_band(raster, "nir")
        if red is None or nir is None:
            raise LandsightError(
                tr(
                    "{raster} does not say which bands are red and near infrared ({bands}). Set RED_BAND and "
                    "NIR_BAND: 3 and 4 for blue, green, red, NIR; 1 and 4 for red, green, blue, NIR.",
                    raster=raster.name,
                    bands=bands_text(raster),
                )
            )
        require_bands(raster, (red, nir))
        if red == nir:
            raise LandsightError(tr("RED_BAND and NIR_BAND are both {red}. They must be two different bands.", red=red))
        return cls(raster, red=red, nir=nir, faintest_nir=faintest_vegetation(raster, nir))

    def strips(self, window: Window) -> Iterator[tuple[slice, np.ndarray]]:
        """Computes a window's NDVI a few rows at a time. Gives those rows and their NDVI, with NaN for nodata."""
        cells = read_image(self.raster, window, (self.red, self.nir))
        red_band = self.raster.bands[self.red - 1]
        nir_band = self.raster.bands[self.nir - 1]
        strip_height = max(_PIXELS_PER_STRIP // window.width, 1)
        for top in range(0, window.height, strip_height):
            rows = slice(top, top + strip_height)
            index = ndvi(cells.values[:, rows], red_band, nir_band, self.faintest_nir)
            if cells.valid is not None:
                np.copyto(index, np.nan, where=~cells.valid[rows])
            yield rows, index


def map_classes(
    image: NdviImage,
    rule: Rule,
    legend: Legend,
    output: Path,
    ndvi_output: Path | None = None,
    progress: Progress = SILENT,
    workers: Workers | None = None,
) -> None:
    """Writes the image's classes to `output`, and its NDVI to `ndvi_output` if that is given, in one pass."""
    grid = image.raster.grid
    origin = {**image_record(image.raster), "bands": f"red {image.red}, NIR {image.nir}"}
    rule_text = " ".join(f"{name}={text}" for name, text in rule.as_text().items())
    class_metadata = {"method": "NDVI thresholds", **origin, "rule": rule_text}
    ndvi_metadata = {"method": "NDVI", **origin}

    windows = image.raster.windows_with_data()
    dtype, nodata = class_storage(legend)
    task = partial(_classify_window, image=image, rule=rule, dtype=dtype, nodata=nodata, keep_ndvi=bool(ndvi_output))
    with ExitStack() as stack:
        class_writer = stack.enter_context(ClassWriter(output, grid, legend, class_metadata))
        ndvi_writer = None
        if ndvi_output:
            ndvi_writer = stack.enter_context(measure_writer(ndvi_output, grid, ndvi_metadata))
        for window, (classes, index) in run_tasks(task, windows, progress, workers):
            class_writer.write(window, classes)
            if ndvi_writer is not None and index is not None:
                ndvi_writer.write(window, index)


def _classify_window(
    window: Window, *, image: NdviImage, rule: Rule, dtype: np.dtype, nodata: int, keep_ndvi: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The classes of one window, and its NDVI if that is to be kept."""
    rule_classes = np.array(rule.classes, dtype)
    classes = np.empty(window.shape, dtype)
    index = np.empty(window.shape, np.float32) if keep_ndvi else None
    for rows, strip in image.strips(window):
        classes[rows] = classify(strip, rule.thresholds, rule_classes, nodata)
        if index is not None:
            index[rows] = strip
    return classes, index
