"""The forest data and its two test protocols, for making the shipped model and for scoring it."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import gdal

from landsight.core.accuracy.assessment import Settings, assess
from landsight.core.inference.job import segment
from landsight.core.inference.predictor import ModelSettings
from landsight.core.labels.classmap import read_class_map
from landsight.core.package import RESOURCES
from landsight.core.rasters.raster import describe

CLASS_MAP = RESOURCES / "flair_class_map.csv"
PROTOCOLS = ("same-scenes", "other-places")
UNKNOWN = 19  # a FLAIR code that the class map leaves out
_OTHER_PLACES = ("Z2", "Z5", "Z6")


@dataclass(frozen=True)
class Zone:
    image: Path
    training: Path | None  # labels, with the test ground blanked
    test: Path | None  # labels, with all else blanked


def zones(forest: Path, protocol: str, scratch: Path, only: str = "") -> Iterator[Zone]:
    with (forest / "flair-herault" / "test_chips.csv").open(encoding="utf-8") as file:
        chips = list(csv.DictReader(file))
    for image in sorted((forest / "flair-herault" / "0.6m").glob(f"*{only}_image.tif")):
        name = image.name.removesuffix("_image.tif")
        labels = image.with_name(f"{name}_labels.tif")
        if protocol == "other-places":
            yield Zone(image, None, labels) if name.split("_")[2] in _OTHER_PLACES else Zone(image, labels, None)
            continue
        is_test = np.zeros(describe(labels).grid.whole.shape, bool)
        for top, left, height, width in (map(int, list(chip.values())[1:]) for chip in chips if chip["zone"] == name):
            is_test[top : top + height, left : left + width] = True
        yield Zone(
            image,
            _blanked(labels, is_test, scratch / f"{name}_training.tif"),
            _blanked(labels, ~is_test, scratch / f"{name}_test.tif"),
        )


def _blanked(labels: Path, where: np.ndarray, target: Path) -> Path:
    with gdal.ExceptionMgr():
        copy = gdal.Translate(str(target), str(labels))
        copy.WriteArray(np.where(where, UNKNOWN, copy.ReadAsArray()))
    return target


def pooled_matrix(model: Path, pairs: list[tuple[Path, Path]], scratch: Path) -> tuple[np.ndarray, list[str]]:
    """Over images and their labels, through `segment` with default settings. Also the precision used on each."""
    matrix, precisions = np.zeros((3, 3), np.int64), []
    for image, labels in pairs:
        mapped = scratch / f"{image.stem}_map.tif"
        precisions.append(segment(describe(image), ModelSettings(model), mapped).precision)
        assessment = assess([describe(mapped)], describe(labels), Settings(class_map=read_class_map(CLASS_MAP)))
        rows = np.array(list(assessment.legend)) - 1
        matrix[np.ix_(rows, rows)] += assessment.maps[0].matrices()["pixels"]
    return matrix, precisions
