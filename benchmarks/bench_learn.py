"""Benchmarks of learning from a few labels: its maps, its corrections, its speed and its memory.

The method was chosen on the even-numbered Sentinel-2 patches, the north of Zion, and French aerial imagery. The cases
here use other ground, except for `surveys`.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import random_forest
import scenes
import shapely
from common import OUT, require_orfeo
from osgeo import gdal
from scipy import ndimage
from timing import Cost, faster, judge, measure, orfeo, qgis

from landsight.core.learning.job import Lesson, learn
from landsight.core.rasters.raster import describe
from landsight.core.rasters.vectors import VectorFile

PATCHES_OF_A_CLASS = 7
RADIUS = 5  # of a patch, in pixels
AWAY = 10  # pixels from any label, where scoring begins
DRAWS = 3
CORRECTIONS = 9
_ORIGIN = (200_000, 550_000)


@dataclass(frozen=True)
class Scene:
    """Blue, green, red and NIR bands, and the true class of each pixel, from 1. Unknown pixels have 0."""

    bands: np.ndarray
    truth: np.ndarray
    pixel_size: float

    def write(self) -> Path:
        """Writes the image."""
        path = OUT / "learn_image.tif"
        count, height, width = self.bands.shape
        kind = gdal.GDT_Byte if self.bands.dtype == np.uint8 else gdal.GDT_UInt16
        options = ["TILED=YES", "PHOTOMETRIC=MINISBLACK"]
        with gdal.GetDriverByName("GTiff").Create(str(path), width, height, count, kind, options) as image:
            image.SetGeoTransform((_ORIGIN[0], self.pixel_size, 0, _ORIGIN[1], 0, -self.pixel_size))
            image.SetProjection("EPSG:5186")
            image.WriteArray(self.bands)
            for number, name in enumerate(("blue", "green", "red", "nir"), 1):
                image.GetRasterBand(number).SetDescription(name)
        return path

    def write_labels(self, patches: list[np.ndarray]) -> Path:
        """Writes a polygon for each patch, which is (pixels, 2) rows and columns of one class."""
        shapes = []
        for patch in patches:
            x, y = _ORIGIN[0] + patch[:, 1] * self.pixel_size, _ORIGIN[1] - patch[:, 0] * self.pixel_size
            squares = shapely.box(*np.round([x, y - self.pixel_size, x + self.pixel_size, y], 3))
            shapes.append(shapely.union_all(squares))
        path = OUT / "learn_labels.gpkg"
        path.unlink(missing_ok=True)
        classes = np.array([self.truth[tuple(patch[0])] for patch in patches])
        scenes.write_polygons(OUT / "real_labels.shp", np.array(shapes), **{"class": classes})
        # Orfeo ToolBox takes only a field of whole numbers.
        query = "SELECT CAST(class AS integer) AS class FROM real_labels"
        gdal.VectorTranslate(str(path), str(OUT / "real_labels.shp"), SQLStatement=query, geometryType="MULTIPOLYGON")
        return path

    def patch_at(self, row: int, column: int) -> np.ndarray:
        """The pixels of a disc that have the class of its centre, and are joined to it."""
        rows, columns = np.ogrid[: self.truth.shape[0], : self.truth.shape[1]]
        near = np.s_[max(row - RADIUS, 0) : row + RADIUS + 1, max(column - RADIUS, 0) : column + RADIUS + 1]
        in_disc = np.hypot(rows[near[0]] - row, columns[:, near[1]] - column) <= RADIUS
        parts, _ = ndimage.label(in_disc & (self.truth[near] == self.truth[row, column]))
        corner = near[0].start, near[1].start
        return np.argwhere(parts == parts[row - corner[0], column - corner[1]]) + corner

    def draw(self, seed: int) -> list[np.ndarray]:
        """Patches round random pixels of each class."""
        random = np.random.default_rng(seed)
        pixels = [np.argwhere(self.truth == value) for value in range(1, self.truth.max() + 1)]
        return [self.patch_at(*centre) for own in pixels for centre in random.choice(own, PATCHES_OF_A_CLASS)]

    def painted(self, patches: list[np.ndarray]) -> np.ndarray:
        """The patches as a raster of classes, with 0 elsewhere."""
        labels = np.zeros_like(self.truth)
        where = tuple(np.concatenate(patches).T)
        labels[where] = self.truth[where]
        return labels

    def mean_iou(self, mapped: np.ndarray, patches: list[np.ndarray]) -> float:
        """Over the pixels away from the patches."""
        scored = (self.truth > 0) & ~ndimage.maximum_filter(self.painted(patches) > 0, 2 * AWAY + 1)
        pairs = [(mapped[scored] == value, self.truth[scored] == value) for value in range(1, self.truth.max() + 1)]
        return float(np.mean([(found & true).sum() / (found | true).sum() for found, true in pairs]))

    def learnt(self, patches: list[np.ndarray]) -> np.ndarray:
        """The map that `learn` makes."""
        lesson = Lesson(describe(str(self.write())), VectorFile(str(self.write_labels(patches))))
        learn(lesson, OUT / "learnt.onnx", OUT / "learnt.tif")
        return _read(OUT / "learnt.tif")


def _read(path: Path) -> np.ndarray:
    return gdal.Open(str(scenes.existing(path))).ReadAsArray()


def _side_by_side(folder: Path, chosen: slice, across: int, places: tuple[str, ...] = ("",)) -> list[np.ndarray]:
    """Some of a folder's patches as one image, and their labels likewise. Their names begin with one of `places`."""
    paths = [path for path in sorted(scenes.existing(folder).glob("*_image.tif")) if path.name.startswith(places)]
    mosaics = []
    for kind in ("_image", "_labels"):
        patches = [_read(path.with_name(path.name.replace("_image", kind))) for path in paths[chosen]]
        mosaics.append(np.block([patches[start : start + across] for start in range(0, len(patches), across)]))
    return mosaics


def _forest_types(labels: np.ndarray, deciduous: int, coniferous: int, unknown: list[int]) -> np.ndarray:
    return np.select([labels == deciduous, labels == coniferous, np.isin(labels, unknown)], [1, 2, 0], 3).astype("u1")


def sentinel(data: Path) -> Scene:
    """Sixteen odd-numbered patches."""
    bands, truth = _side_by_side(data / "forest" / "sentinel2-s2glc", slice(1, 32, 2), across=4)
    return Scene(bands, truth, 10)


def zion(data: Path) -> Scene:
    """The south of the scene."""
    bands, labels = (_read(data / "forest" / "landsat-zion" / f"zion_{kind}.tif") for kind in ("image", "labels"))
    return Scene(bands[:, 700:], _forest_types(labels[700:], 41, 42, [43]), 30)


def surveys(data: Path) -> Scene:
    """Nine aerial patches of eight surveys, at 0.6 m. The shipped model learnt from them, which flatters the score."""
    bands, labels = _side_by_side(data / "forest" / "flair-patches", slice(9), across=3)
    averaged = bands.reshape(4, 512, 3, 512, 3).mean((2, 4)).round().astype(np.uint8)
    return Scene(averaged, _forest_types(labels[1::3, 1::3], 7, 6, [15, 16, 17, 19]), 0.6)


def counties(data: Path) -> Scene:
    """Nine NAIP scenes of counties that the shipped model has not seen. Their stands are model-labelled."""
    places = ("ar039", "mo075", "tx159", "nm039", "or029", "wa009", "wa031", "wa053", "wa063")
    bands, truth = _side_by_side(data / "forest" / "naip-stands", slice(0, 36, 4), across=3, places=places)
    return Scene(bands, truth, 0.6)


def learn_accuracy(data: Path) -> None:
    """Mean IoU from seven patches a class, against the random forest on the same pixels."""
    for make, at_least in ((sentinel, 0.06), (zion, 1e-9), (surveys, 0.15), (counties, 0.15)):
        scene = make(data)
        scores = []
        for seed in range(DRAWS):
            patches = scene.draw(seed)
            maps = scene.learnt(patches), random_forest.classify(scene.bands, scene.painted(patches))
            scores.append([scene.mean_iou(mapped, patches) for mapped in maps])
        ours, theirs = np.mean(scores, axis=0)
        title = f"learn, {make.__name__}: mean IoU over random forest"
        judge(title, ours - theirs, "", f"{ours:.3f} against {theirs:.3f}", at_least)


def _corrections(scene: Scene, mapped: np.ndarray) -> list[np.ndarray]:
    """Patches in the middles of the largest errors, as a user would draw them."""
    errors, count = ndimage.label((mapped != scene.truth) & (scene.truth > 0))
    depth = ndimage.distance_transform_edt(np.pad(errors, 1))[1:-1, 1:-1]
    largest = 1 + np.argsort(-np.bincount(errors.ravel(), minlength=count + 1)[1:])[:CORRECTIONS]
    return [scene.patch_at(*middle) for middle in ndimage.maximum_position(depth, errors, largest)]


def learn_corrections(data: Path) -> None:
    """Nine corrections must raise the score elsewhere, and come out right themselves."""
    for make in (sentinel, zion, surveys):
        scene = make(data)
        scores = []
        for seed in range(DRAWS):
            patches = scene.draw(seed)
            before = scene.learnt(patches)
            corrections = _corrections(scene, before)
            after = scene.learnt(patches + corrections)
            right = (after == scene.truth)[scene.painted(corrections) > 0].mean()
            scores.append([*(scene.mean_iou(mapped, patches + corrections) for mapped in (before, after)), right])
        first, second, right = np.mean(scores, axis=0)
        title = f"learn, {make.__name__}:"
        judge(f"{title} gain from corrections", second - first, "", f"{first:.3f} to {second:.3f}", at_least=1e-9)
        judge(f"{title} corrected pixels that are right", right, "", at_least=0.9)


def _large(scene: Scene, side: int) -> Scene:
    """A scene, mirrored out to a square."""
    missing = [(0, side - length) for length in scene.truth.shape]
    bands, truth = np.pad(scene.bands, [(0, 0), *missing], "symmetric"), np.pad(scene.truth, missing, "symmetric")
    return Scene(bands, truth, scene.pixel_size)


def _round(image: Path, labels: Path, runs: int = 1) -> Cost:
    outputs = {"OUTPUT": OUT / "learnt.tif", "DOUBTS": OUT / "doubts.gpkg", "REPORT": OUT / "learnt.html"}
    return qgis("learn", runs, INPUT=image, REFERENCE=labels, **outputs)


def learn_speed(data: Path) -> None:
    """A round on 2000² pixels against the random forest and Orfeo ToolBox, without the network and with it."""
    for make in (sentinel, surveys):
        scene = _large(make(data), 2000)
        image, labels = scene.write(), scene.write_labels(scene.draw(0))
        ours = _round(image, labels, runs=2).seconds
        forest = measure([sys.executable, random_forest.__file__, image, labels, OUT / "forest.tif"])
        faster(f"learn, {make.__name__} / random forest", ours, forest.seconds, 2)
        require_orfeo()
        model = OUT / "orfeo_model.txt"
        options = ["-sample.vfn", "class", "-classifier", "rf", "-io.out", model]
        fitting = orfeo("TrainImagesClassifier", "-io.il", image, "-io.vd", labels, *options, runs=1)
        mapping = orfeo("ImageClassifier", "-in", image, "-model", model, "-out", OUT / "orfeo.tif", runs=1)
        faster(f"learn, {make.__name__} / Orfeo ToolBox", ours, fitting.seconds + mapping.seconds, 2)


def learn_memory(data: Path) -> None:
    """Memory at 2000² pixels, and at ten times the area."""
    for make in (sentinel, surveys):
        megabytes = []
        for side in (2000, 6325):
            scene = _large(make(data), side)
            megabytes.append(_round(scene.write(), scene.write_labels(scene.draw(0))).megabytes)
        small, large = megabytes
        title = f"learn, {make.__name__}: memory at ten times the area"
        judge(title, large, "MB", f"{small:.0f} MB at 2000²", at_most=round(1.1 * small + 30))


BENCHMARKS = [learn_accuracy, learn_corrections, learn_speed, learn_memory]
