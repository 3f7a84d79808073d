"""Maps one scene by NDVI and by DeepLab through qgis_process, assesses both maps, and saves a QGIS project."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import synthetic
from forest.scenes import PIXEL_SIZE, herault_test_chips
from headless import run_command, start_qgis
from osgeo import gdal, osr
from qgis.core import QgsMultiBandColorRenderer, QgsProject, QgsRasterLayer, QgsReferencedRectangle

from landsight.core.legend import VEGETATION
from landsight.core.package import RESOURCES
from landsight.core.rasters.raster import describe
from landsight.core.rasters.writing import ClassWriter

ZONE = "D034_2021_Z3_NF"
FLAIR_CLASS_MAP = RESOURCES / "flair_class_map.csv"
FLAIR_UNKNOWN = 19  # a code that the class map leaves out
SYNTHETIC_HEIGHT, SYNTHETIC_WIDTH = 900, 1400
METHODS = ("NDVI", "DeepLab")  # each is also the stem of its map's file
# The results of `assess` that are printed, and their headings.
COLUMNS = {
    "OVERALL_ACCURACY": "accuracy",
    "POINT_ACCURACY": "by points",
    "KAPPA": "kappa",
    "MEAN_IOU": "mean IoU",
    "MEAN_GIOU": "mean GIoU",
}


@dataclass(frozen=True)
class Scene:
    """An image, and the parameters that name its labels on two separate parts of the ground."""

    image: Path
    fitting: dict[str, object]
    scoring: dict[str, object]


def real_scene(herault: Path, out: Path) -> Scene:
    """One zone of Hérault. Its test chips are for scoring, and the rest is for fitting."""
    print(f"Real data: zone {ZONE} of IGN's FLAIR. Scores are on test chips that neither method has learnt from.")
    image = herault / "0.6m" / f"{ZONE}_image.tif"
    labels = herault / "0.6m" / f"{ZONE}_labels.tif"
    whole = describe(labels).grid.whole
    is_test = np.zeros(whole.shape, bool)
    for chip in herault_test_chips(image):
        is_test[chip.within(whole)] = True

    fitting_labels, scoring_labels = out / f"{ZONE}_training.tif", out / f"{ZONE}_test.tif"
    copy_labels(labels, fitting_labels, keep=~is_test)
    copy_labels(labels, scoring_labels, keep=is_test)
    return Scene(
        image,
        fitting={"REFERENCE": fitting_labels, "CLASS_MAP": FLAIR_CLASS_MAP},
        scoring={"REFERENCE": scoring_labels, "CLASS_MAP": FLAIR_CLASS_MAP},
    )


def copy_labels(source: Path, target: Path, keep: np.ndarray) -> None:
    """Copies FLAIR's labels where `keep` is true. The other pixels become unknown."""
    with gdal.ExceptionMgr():
        copy = gdal.Translate(str(target), str(source))
        copy.WriteArray(np.where(keep, copy.ReadAsArray(), FLAIR_UNKNOWN))
        copy.Close()


def synthetic_scene(out: Path) -> Scene:
    """A drawn landscape. A checkerboard divides it between fitting and scoring."""
    print("No real data found (give DATA=), so the scene is SYNTHETIC. Its scores say nothing about real imagery.")
    image, reference = out / "image.tif", out / "reference.tif"
    bands, labels = synthetic.forest(SYNTHETIC_HEIGHT, SYNTHETIC_WIDTH)
    write_image(image, bands)
    grid = describe(image).grid
    with ClassWriter(reference, grid, VEGETATION, {"method": "synthetic"}) as writer:
        writer.write(grid.whole, labels)
    return Scene(
        image,
        fitting={"REFERENCE": reference, "PART": "fitting"},
        scoring={"REFERENCE": reference, "PART": "scoring"},
    )


def write_image(path: Path, bands: np.ndarray) -> None:
    """Writes blue, green, red and NIR bytes as a GeoTIFF with named bands, at a place in Korea."""
    count, height, width = bands.shape
    with gdal.ExceptionMgr(), osr.ExceptionMgr():
        # Without this option, GDAL would mark the bands as red, green, blue and alpha.
        image = gdal.GetDriverByName("GTiff").Create(
            str(path), width, height, count, options=["PHOTOMETRIC=MINISBLACK"]
        )
        image.SetGeoTransform((240_000, PIXEL_SIZE, 0, 450_000, 0, -PIXEL_SIZE))
        image.SetProjection("EPSG:5186")
        image.WriteArray(bands)
        for number, name in enumerate(("blue", "green", "red", "nir"), 1):
            image.GetRasterBand(number).SetDescription(name)
        image.Close()


def make_maps(scene: Scene, out: Path) -> None:
    """Writes the map of each method, and prints how it was made."""
    rule = run_command("classifyndvi", INPUT=scene.image, OUTPUT=out / "NDVI.tif", **scene.fitting)
    print(f"NDVI: fitted THRESHOLDS={rule['THRESHOLDS']} CLASSES={rule['CLASSES']}")
    outcome = run_command("segment", INPUT=scene.image, OUTPUT=out / "DeepLab.tif")
    print(f"DeepLab: ran on the {outcome['DEVICE']}, {outcome['PRECISION']}\n")


def assess_maps(scene: Scene, out: Path) -> Path:
    """Prints each map's scores, and writes its report and its disagreement. Returns the report that compares them."""
    print(" " * 8 + "".join(f"{heading:>11}" for heading in COLUMNS.values()))
    for method in METHODS:
        scores = run_command(
            "assess",
            INPUT=out / f"{method}.tif",
            REPORT=out / f"{method}.html",
            DISAGREEMENT=out / f"{method}_disagreement.tif",
            **scene.scoring,
        )
        # An undefined score is None, which numpy turns into NaN.
        print(f"{method:8}" + "".join(f"{np.float64(scores[key]):11.3f}" for key in COLUMNS))
    report = out / "comparison.html"
    run_command("comparemaps", MAPS=[out / f"{method}.tif" for method in METHODS], REPORT=report, **scene.scoring)
    return report


def save_project(image: Path, out: Path) -> Path:
    """Saves a QGIS project with the image, both maps and where each disagrees with the reference."""
    project = QgsProject.instance()
    photo = QgsRasterLayer(str(image), "Image")
    photo.setRenderer(QgsMultiBandColorRenderer(photo.dataProvider(), 3, 2, 1))
    project.setCrs(photo.crs())
    project.addMapLayer(photo)
    for name in ("NDVI disagreement", "DeepLab disagreement", "NDVI", "DeepLab"):
        layer = QgsRasterLayer(str(out / f"{name.replace(' ', '_')}.tif"), name)
        layer.setOpacity(0.55)
        project.addMapLayer(layer, addToLegend=False)
        entry = project.layerTreeRoot().insertLayer(0, layer)
        entry.setItemVisibilityChecked(name == "DeepLab")
    project.viewSettings().setDefaultViewExtent(QgsReferencedRectangle(photo.extent(), photo.crs()))
    path = out / "demo.qgz"
    if not project.write(str(path)):
        raise SystemExit(project.error())
    project.clear()
    return path


def find_herault(data: Path) -> Path | None:
    """The folder flair-herault, if `data` is that folder or lies one or two levels above it."""
    for parent in (data / "forest", data, data.parent):
        folder = parent / "flair-herault"
        if folder.is_dir():
            return folder
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--real", action="store_true", help="fail rather than draw a synthetic scene")
    args = parser.parse_args()
    out, data = args.out.resolve(), args.data.resolve()
    herault = find_herault(data)
    if args.real and not herault:
        parser.error(f"{data} holds no forest/flair-herault folder. Leave DATA out for a synthetic scene.")

    out.mkdir(parents=True, exist_ok=True)
    scene = real_scene(herault, out) if herault else synthetic_scene(out)
    make_maps(scene, out)
    report = assess_maps(scene, out)
    project = save_project(scene.image, out)
    print(f"\nReport:  {report}\nProject: {project}")


if __name__ == "__main__":
    application = start_qgis()
    main()
