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
# The zones that the "other-places" protocol keeps for testing.
_OTHER_PLACES = ("Z2", "Z5", "Z6")


@dataclass(frozen=True)
class Zone:
    """One aerial image, with its labels divided between training and testing. Either part may be missing."""

    image: Path
    training: Path | None  # labels, with the test ground blanked
    test: Path | None  # labels, with all else blanked


def zones(forest: Path, protocol: str, scratch: Path, only: str = "") -> Iterator[Zone]:
    """Yields the zones of Hérault whose names end with `only`. Blanked labels are written to `scratch`.

    "same-scenes" tests on the listed chips of every zone, and "other-places" on whole zones.
    """
    folder = forest / "flair-herault"
    with (folder / "test_chips.csv").open(encoding="utf-8") as file:
        test_chips = list(csv.DictReader(file))
    for image in sorted((folder / "0.6m").glob(f"*{only}_image.tif")):
        name = image.name.removesuffix("_image.tif")  # such as D034_2021_Z1_NN
        labels = image.with_name(f"{name}_labels.tif")
        if protocol != "other-places":
            is_test = _covered(labels, [chip for chip in test_chips if chip["zone"] == name])
            yield Zone(
                image,
                training=_blanked(labels, is_test, scratch / f"{name}_training.tif"),
                test=_blanked(labels, ~is_test, scratch / f"{name}_test.tif"),
            )
        elif name.split("_")[2] in _OTHER_PLACES:
            yield Zone(image, training=None, test=labels)
        else:
            yield Zone(image, training=labels, test=None)


def _covered(labels: Path, chips: list[dict[str, str]]) -> np.ndarray:
    """Which pixels of a raster lie in the chips, which are rows of test_chips.csv."""
    covered = np.zeros(describe(labels).grid.whole.shape, bool)
    for chip in chips:
        top, left, height, width = (int(chip[key]) for key in ("row", "column", "height", "width"))
        covered[top : top + height, left : left + width] = True
    return covered


def _blanked(labels: Path, where: np.ndarray, target: Path) -> Path:
    """Writes a copy of the labels that is UNKNOWN at the pixels in `where`."""
    with gdal.ExceptionMgr():
        copy = gdal.Translate(str(target), str(labels))
        copy.WriteArray(np.where(where, UNKNOWN, copy.ReadAsArray()))
    return target


def pooled_matrix(model: Path, pairs: list[tuple[Path, Path]], scratch: Path) -> tuple[np.ndarray, list[str]]:
    """Maps each image with `segment` at its default settings, and compares the map with the image's labels.

    Returns the error matrix of all pairs together, and the precision, "fast" or "exact", that was used on each.
    """
    matrix = np.zeros((3, 3), np.int64)
    precisions = []
    for image, labels in pairs:
        mapped = scratch / f"{image.stem}_map.tif"
        precisions.append(segment(describe(image), ModelSettings(model), mapped).precision)
        assessment = assess([describe(mapped)], describe(labels), Settings(class_map=read_class_map(CLASS_MAP)))
        # An image may lack one of the three classes.
        rows = np.array(list(assessment.legend)) - 1
        matrix[np.ix_(rows, rows)] += assessment.maps[0].matrices()["pixels"]
    return matrix, precisions
