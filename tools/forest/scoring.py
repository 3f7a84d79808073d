"""Scores a forest model through `segment` with default settings, on each kind of imagery."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from landsight.core.arithmetic import cross_table, ratio
from landsight.core.inference.band_order import SPECTRUM
from landsight.core.inference.job import segment
from landsight.core.inference.predictor import ModelSettings
from landsight.core.rasters.raster import describe

from .scenes import Scene

Bands = dict[str, np.ndarray]  # by name


def _linear(pixels: np.ndarray) -> np.ndarray:
    """Simulated reflectance: an orthophoto's curve undone, and a gain for each band."""
    gains = np.array([0.35, 0.4, 0.42, 0.95], np.float32)[: len(pixels), None, None]
    return (pixels.astype(np.float32) / 255) ** 2 * gains


def _hazy(pixels: np.ndarray) -> np.ndarray:
    haze = np.array([2600, 1900, 1300, 600])[: len(pixels), None, None]
    return (_linear(pixels) * 12_000 + haze).astype(np.uint16)


def _named(pixels: np.ndarray) -> Bands:
    return dict(zip(SPECTRUM, pixels, strict=False))


FORMS: dict[str, Callable[[np.ndarray], Bands]] = {
    "as it is": _named,
    "RGB": lambda pixels: dict(zip(("red", "green", "blue"), pixels[2::-1], strict=True)),
    "colour infrared": lambda pixels: dict(zip(("nir", "red", "green"), pixels[:0:-1], strict=True)),
    "reflectance": lambda pixels: _named(_linear(pixels)),
    "reflectance x 10,000": lambda pixels: _named((_linear(pixels) * 10_000).round().astype(np.uint16)),
    "dark": lambda pixels: _named(_linear(pixels) / 4),
    "hazy 14-bit": lambda pixels: _named(_hazy(pixels)),
}


@dataclass(frozen=True)
class Score:
    counts: np.ndarray  # rows are the map's 0 to 3, and columns the labels' 0 to 4
    fast: int  # how many scenes ran in INT8
    scenes: int

    @property
    def found(self) -> np.ndarray:
        """The share of each class's labels that is mapped rightly."""
        return ratio(self.counts.diagonal()[1:], self.counts.sum(0)[1:4])

    @property
    def iou(self) -> np.ndarray:
        """A labelled pixel that the map leaves empty counts as an error."""
        hits = self.counts.diagonal()[1:]
        return ratio(hits, self.counts[1:, 1:4].sum(1) + self.counts.sum(0)[1:4] - hits)

    def __str__(self) -> str:
        return (
            f"mean IoU {np.nanmean(self.iou):.3f} {self.iou.round(3)}, labels found {self.found.round(3)}, "
            f"INT8 on {self.fast} of {self.scenes}"
        )


def map_of(model: Path, scene: Scene, bands: Bands, scratch: Path) -> tuple[np.ndarray, bool]:
    """The classes of these bands on the scene's grid, and whether INT8 ran."""
    image, output = scratch / "image.tif", scratch / "map.tif"
    with gdal.ExceptionMgr():
        pixels = gdal_array.OpenArray(np.stack(list(bands.values())), prototype_ds=str(scene.path))
        for number, name in enumerate(bands, 1):
            pixels.GetRasterBand(number).SetDescription(name)
        gdal.GetDriverByName("GTiff").CreateCopy(str(image), pixels, options=["PHOTOMETRIC=MINISBLACK"]).Close()
        outcome = segment(describe(image), ModelSettings(model), output)
        return gdal.Open(str(output)).ReadAsArray(), outcome.precision == "fast"


def score_scenes(model: Path, scenes: Iterable[Scene], form: str, scratch: Path) -> Score:
    counts, fast = np.zeros((4, 5), np.int64), []
    for scene in scenes:
        classes, is_fast = map_of(model, scene, FORMS[form](scene.pixels), scratch)
        counts += cross_table(classes.ravel(), scene.labels.ravel(), counts.shape)
        fast.append(is_fast)
    return Score(counts, sum(fast), len(fast))


def changed_by_cloud(model: Path, scene: Scene, form: str, scratch: Path) -> float:
    """The share of pixels over 60 m from a cloud whose class it changes. It is round, and covers 5 % of the scene."""
    bands = FORMS[form](scene.pixels)
    rows, columns = np.indices(scene.labels.shape)
    distance = np.hypot(rows - 0.4 * rows.shape[0], columns - 0.6 * rows.shape[1]) - np.sqrt(0.05 * rows.size / np.pi)
    cover = np.clip(0.5 - distance / 20, 0, 1)
    brightest = max(band.max() for band in bands.values())
    cloudy = {name: (band + cover * (brightest - band)).astype(band.dtype) for name, band in bands.items()}
    before, after = (map_of(model, scene, image, scratch)[0] for image in (bands, cloudy))
    return float(np.mean((before != after)[distance > 100]))
