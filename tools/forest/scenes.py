"""The forest data as arrays at the model's pixel size, each scene with its place and its role."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from landsight.core.geo.grid import Window

PIXEL_SIZE = 0.6  # metres
UNKNOWN, BROADLEAF, CONIFER, OTHER, TREE = range(5)  # TREE is a tree of either type
TRAINING, VALIDATION, TEST = "training", "validation", "test"

# Whole places are kept out. They were set before any training: a county of each eastern state, and western ones.
ROLE_OF_PLACE = {
    **dict.fromkeys(("ar039", "mo075", "tx159", "nm039", "or029", "wa009", "wa031", "wa053", "wa063"), TEST),
    **dict.fromkeys(("mo049", "or019", "wa011", "wa039", "chico", "riverside", "HARV"), VALIDATION),
    "OSBS": TEST,
    "rotterdam": TEST,
}
_FLAIR_CLASSES = {7: BROADLEAF, 6: CONIFER, 15: UNKNOWN, 16: UNKNOWN, 17: UNKNOWN, 19: UNKNOWN}
_FROM_FLAIR = np.array([_FLAIR_CLASSES.get(code, OTHER) for code in range(256)], np.uint8)


@dataclass(frozen=True)
class Scene:
    source: str  # the data set's folder
    place: str
    role: str
    path: Path
    pixels: np.ndarray  # (bands, rows, columns): blue, green, red and, if it has it, NIR
    labels: np.ndarray  # (rows, columns)


def load_scenes(forest: Path) -> list[Scene]:
    scenes = [*_herault(forest / "flair-herault"), *_flair_patches(forest / "flair-patches")]
    scenes += _treesatai(forest / "treesatai-patches")
    for source in ("naip-stands", "naip-towns", "neon-rgb", "worldview-rotterdam"):
        for labels in sorted((forest / source).glob("*_labels.tif")):
            image = labels.with_name(labels.name.replace("_labels", "_image"))
            place = image.name.split("_")[0]
            scenes.append(Scene(source, place, ROLE_OF_PLACE.get(place, TRAINING), image, _read(image), _read(labels)))
    return scenes


def _read(path: Path) -> np.ndarray:
    with gdal.ExceptionMgr():
        return gdal.Open(str(path)).ReadAsArray()


def _labels_beside(image: Path) -> np.ndarray:
    return _FROM_FLAIR[_read(image.with_name(image.name.replace("_image", "_labels")))]


def _thirds(values: np.ndarray) -> np.ndarray:
    """From 0.2 m to 0.6 m, by averaging."""
    bands, height, width = values.shape
    squares = values[:, : height // 3 * 3, : width // 3 * 3].reshape(bands, height // 3, 3, width // 3, 3)
    return squares.mean((2, 4)).round().astype(np.uint8)


def herault_test_chips(image: Path) -> list[Window]:
    """The chips of a zone of Hérault that are kept for testing."""
    with (image.parent.parent / "test_chips.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if image.name == f"{row['zone']}_image.tif"]
    return [Window(*(int(row[key]) for key in ("row", "column", "height", "width"))) for row in rows]


def _herault(folder: Path) -> Iterator[Scene]:
    """Each zone comes twice: with the labels of its test chips, and with all the others."""
    for image in sorted((folder / "0.6m").glob("*_image.tif")):
        zone, labels = image.name.removesuffix("_image.tif"), _labels_beside(image)
        is_test = np.zeros(labels.shape, bool)
        for chip in herault_test_chips(image):
            is_test[chip.top : chip.bottom, chip.left : chip.right] = True
        scene = Scene(folder.name, zone, TRAINING, image, _read(image), labels * ~is_test)
        yield scene
        yield replace(scene, role=TEST, labels=labels * is_test)


def _flair_patches(folder: Path) -> Iterator[Scene]:
    for image in sorted(folder.glob("*_image.tif")):
        pixels = _thirds(_read(image))
        labels = _labels_beside(image)[1::3, 1::3][: pixels.shape[1], : pixels.shape[2]]
        yield Scene(folder.name, image.name[:4], TRAINING, image, pixels, labels)


def _treesatai(folder: Path) -> Iterator[Scene]:
    """One label a stand. A mixed stand says only that its pixels are trees."""
    classes = {"broadleaf": BROADLEAF, "conifer": CONIFER, "mixed": TREE}
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        dataset = gdal.OpenEx(str(folder / "labels.gpkg"), gdal.OF_VECTOR)
        stands = [(stand["file"], stand["leaf_type"], stand["cleared_share"]) for stand in dataset.GetLayer(0)]
    for name, leaf_type, cleared in stands:
        if leaf_type in classes and cleared < 0.1:
            image = folder / "images" / name
            pixels = _thirds(_read(image))
            labels = np.full(pixels.shape[1:], classes[leaf_type], np.uint8)
            yield Scene(folder.name, image.stem, TRAINING, image, pixels, labels)
