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
from ..legend import Legend
from ..progress import SILENT, Progress
from ..rasters.bands import bands_text, find_band, require_bands
from ..rasters.raster import Raster
from ..rasters.writing import ClassWriter, class_storage, measure_writer
from ..runtime.engine import Workers, run_tasks
from .ndvi import Rule, classify, ndvi

_CACHED_PIXELS = 1 << 17


@dataclass(frozen=True)
class NdviImage:
    raster: Raster
    red: int
    nir: int

    @classmethod
    def of(cls, raster: Raster, red: int | None = None, nir: int | None = None) -> NdviImage:
        if len(raster.bands) < 2:
            raise LandsightError(
                f"NDVI needs 2 bands, red and near infrared, but {raster.name} has 1. Stack them first."
            )
        red, nir = red or find_band(raster, "red"), nir or find_band(raster, "nir")
        if red is None or nir is None:
            raise LandsightError(
                f"{raster.name} does not say which bands are red and near infrared ({bands_text(raster)}). "
                "Set RED_BAND and NIR_BAND: 3 and 4 for blue, green, red, NIR; 1 and 4 for red, green, blue, NIR."
            )
        require_bands(raster, (red, nir))
        if red == nir:
            raise LandsightError(f"RED_BAND and NIR_BAND are both {red}. They must be two different bands.")
        return cls(raster, red, nir)

    def strips(self, window: Window) -> Iterator[tuple[slice, np.ndarray]]:
        """NDVI, with NaN for nodata, a few rows at a time so that the arithmetic stays in the processor's cache."""
        cells = self.raster.read(window, (self.red, self.nir))
        red, nir = self.raster.bands[self.red - 1], self.raster.bands[self.nir - 1]
        step = max(_CACHED_PIXELS // window.width, 1)
        for rows in (slice(top, top + step) for top in range(0, window.height, step)):
            index = ndvi(cells.values[:, rows], red, nir)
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
    grid = image.raster.grid
    about = {"source": image.raster.name, "bands": f"red {image.red}, NIR {image.nir}"}
    how = {"rule": " ".join(f"{name}={text}" for name, text in rule.as_text().items())}
    windows = image.raster.windows_with_data()
    task = partial(_classify_window, image, rule, *class_storage(legend), ndvi_output is not None)
    with ExitStack() as stack:
        writer = stack.enter_context(ClassWriter(output, grid, legend, {"method": "NDVI thresholds"} | about | how))
        index_writer = ndvi_output and stack.enter_context(
            measure_writer(ndvi_output, grid, {"method": "NDVI"} | about)
        )
        for window, (classes, index) in run_tasks(task, windows, progress, workers):
            writer.write(window, classes)
            if index_writer and index is not None:
                index_writer.write(window, index)


def _classify_window(
    image: NdviImage, rule: Rule, dtype: np.dtype, nodata: int, keep_index: bool, window: Window
) -> tuple[np.ndarray, np.ndarray | None]:
    classes, values = np.empty(window.shape, dtype), np.array(rule.classes, dtype)
    index = np.empty(window.shape, np.float32) if keep_index else None
    for rows, strip in image.strips(window):
        classes[rows] = classify(strip, rule.thresholds, values, nodata)
        if index is not None:
            index[rows] = strip
    return classes, index
