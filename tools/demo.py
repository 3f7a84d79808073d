"""Maps one scene by NDVI and by DeepLab through qgis_process, assesses both maps, and saves a QGIS project."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from forest_data import CLASS_MAP, zones
from headless import run_command, start_qgis
from osgeo import gdal, osr
from qgis.core import QgsMultiBandColorRenderer, QgsProject, QgsRasterLayer, QgsReferencedRectangle
from synthetic import forest

from landsight.core.legend import VEGETATION
from landsight.core.rasters.raster import describe
from landsight.core.rasters.writing import ClassWriter

ZONE = "Z3_NF"
COLUMNS = {
    "OVERALL_ACCURACY": "accuracy",
    "POINT_ACCURACY": "by points",
    "KAPPA": "kappa",
    "MEAN_IOU": "mean IoU",
    "MEAN_GIOU": "mean GIoU",
}


def real_scene(folder: Path, out: Path) -> tuple[Path, dict, dict]:
    """The image, and the reference parameters for fitting and for scoring."""
    print(f"Real data: zone {ZONE} of IGN's FLAIR. Scores are on test chips that neither method has learnt from.")
    [zone] = zones(folder, "same-scenes", out, only=ZONE)
    return (
        zone.image,
        {"REFERENCE": zone.training, "CLASS_MAP": CLASS_MAP},
        {"REFERENCE": zone.test, "CLASS_MAP": CLASS_MAP},
    )


def synthetic_scene(out: Path) -> tuple[Path, dict, dict]:
    """Draws a scene, and gives what `real_scene` gives."""
    print("No real data found (give DATA=), so the scene is SYNTHETIC. Its scores say nothing about real imagery.")
    bands, labels = forest(900, 1400)
    with gdal.ExceptionMgr(), osr.ExceptionMgr():
        image = gdal.GetDriverByName("GTiff").Create(
            str(out / "image.tif"), 1400, 900, 4, options=["PHOTOMETRIC=MINISBLACK"]
        )
        image.SetGeoTransform((240_000, 0.6, 0, 450_000, 0, -0.6))
        image.SetProjection("EPSG:5186")
        image.WriteArray(bands)
        for number, name in enumerate(("blue", "green", "red", "nir"), 1):
            image.GetRasterBand(number).SetDescription(name)
        image.Close()
    grid = describe(out / "image.tif").grid
    with ClassWriter(out / "reference.tif", grid, VEGETATION, {"method": "synthetic"}) as writer:
        writer.write(grid.whole, labels)
    reference = {"REFERENCE": out / "reference.tif"}
    return out / "image.tif", reference | {"PART": "fitting"}, reference | {"PART": "scoring"}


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
        project.addMapLayer(layer, False)
        project.layerTreeRoot().insertLayer(0, layer).setItemVisibilityChecked(name == "DeepLab")
    project.viewSettings().setDefaultViewExtent(QgsReferencedRectangle(photo.extent(), photo.crs()))
    if not project.write(str(out / "demo.qgz")):
        raise SystemExit(project.error())
    project.clear()
    return out / "demo.qgz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--real", action="store_true", help="fail rather than draw a synthetic scene")
    args = parser.parse_args()
    out, data = args.out.resolve(), args.data.resolve()
    found = next(
        (folder for folder in (data / "forest", data, data.parent) if (folder / "flair-herault").is_dir()), None
    )
    if args.real and not found:
        parser.error(f"{data} holds no forest/flair-herault folder. Leave DATA out for a synthetic scene.")
    out.mkdir(parents=True, exist_ok=True)
    image, fitting, scoring = real_scene(found, out) if found else synthetic_scene(out)
    rule = run_command("classifyndvi", INPUT=image, OUTPUT=out / "NDVI.tif", **fitting)
    print("NDVI: fitted THRESHOLDS={THRESHOLDS} CLASSES={CLASSES}".format(**rule))
    print(
        "DeepLab: ran on the {DEVICE}, {PRECISION}\n".format(
            **run_command("segment", INPUT=image, OUTPUT=out / "DeepLab.tif")
        )
    )
    print(" " * 8 + "".join(f"{title:>11}" for title in COLUMNS.values()))
    for name in ("NDVI", "DeepLab"):
        files = {"REPORT": out / f"{name}.html", "DISAGREEMENT": out / f"{name}_disagreement.tif"}
        scores = run_command("assess", INPUT=out / f"{name}.tif", **scoring, **files)
        print(f"{name:8}" + "".join(f"{np.float64(scores[key]):11.3f}" for key in COLUMNS))
    run_command("comparemaps", MAPS=[out / "NDVI.tif", out / "DeepLab.tif"], REPORT=out / "comparison.html", **scoring)
    print(f"\nReport:  {out / 'comparison.html'}\nProject: {save_project(image, out)}")


if __name__ == "__main__":
    application = start_qgis()
    main()
