"""Writes tests/stored/format-1: what a user of Landsight 0.3.0 has on disk, and the results that it gave.

It runs in a checkout of commit 1fc0a33 only, and is kept to show how the files came about:

    PYTHONPATH=tests:tools tools/in-qgis python make_format_1.py FOLDER
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
from headless import start_qgis
from make_workflows import Builder
from osgeo import gdal
from support import BGRN, forest_scene, raster, records, run

from landsight.core.training.export import shrink_weights

COMPRESSED = ["COMPRESS=DEFLATE"]


def write_scenes():
    """Noisy enough that the maps have errors to count."""
    bands, labels = forest_scene((160, 160))
    noise = np.random.default_rng(1).integers(-18, 19, bands.shape)
    image = (40 * (bands + noise)).astype(np.uint16)
    raster("image.tif", image, names=BGRN, pixel=2, options=COMPRESSED)
    raster("truth.tif", labels, pixel=2, options=COMPRESSED)
    Path("classes.csv").write_text("code,class,name,colour\n1,1,Oak,#33a02c\n2,2,소나무,#1f4e2c\n3,7,Field,#e6d8a8\n")


def write_model():
    labels = {"REFERENCES": "truth.tif", "CLASS_MAP": "classes.csv"}
    run("train", IMAGES="image.tif", STEPS=60, PRETRAINED=False, OUTPUT="model.onnx", REPORT=None, **labels)
    # To keep the repository small.
    shrink_weights(Path("model.onnx"))
    Path("model.fp16.onnx").unlink()
    run("segment", INPUT="image.tif", MODEL="model.onnx", PRECISION="exact", OUTPUT="network_map.tif")


def write_points():
    run("classifyndvi", INPUT="image.tif", REFERENCE="truth.tif", CLASS_MAP="classes.csv", OUTPUT="ndvi_map.tif")
    run("samplepoints", INPUT="ndvi_map.tif", POINTS=150, OUTPUT="points.gpkg")
    truth = gdal.Open("truth.tif")
    left, size, _, top, _, _ = truth.GetGeoTransform()
    classes = np.array([0, 1, 2, 7])[truth.ReadAsArray()]
    points = gdal.OpenEx("points.gpkg", gdal.OF_VECTOR | gdal.OF_UPDATE)
    layer = points.GetLayerByName("points")
    for point in list(layer):
        place = point.GetGeometryRef()
        point["label"] = int(classes[int((top - place.GetY()) / size), int((place.GetX() - left) / size)])
        layer.SetFeature(point)
    points.Close()


def write_workflow():
    workflow = Builder("Map and assess", "A user's own workflow.")
    image = workflow.borrow("landsight:classifyndvi", "INPUT")
    truth = workflow.borrow("landsight:assess", "REFERENCE")
    keep = {"OUTPUT": ("map", "Map", "")}
    mapped = workflow.step("ndvi", "landsight:classifyndvi", keep, THRESHOLDS="0.15,0.52", RED_BAND=3, **image)
    keep = {"METRICS": ("metrics", "Metrics", "")}
    workflow.step("assess", "landsight:assess", keep, INPUT=mapped, POINTS=200, SEED=3, PART="all", **truth)
    workflow.model.updateDestinationParameters()
    workflow.model.toFile("workflow.model3")
    return workflow.model


def figures(path):
    return [[row[key] for key in ("basis", "measure", "class", "value", "std_error")] for row in records(path)]


def write_figures(workflow):
    from qgis.core import QgsProcessingContext, QgsProcessingFeedback

    run("assess", INPUT="ndvi_map.tif", REFERENCE="points.gpkg", METRICS="by_points.gpkg", REPORT=None)
    given = {"INPUT": "image.tif", "REFERENCE": "truth.tif", "map": "workflow_map.tif", "metrics": "by_workflow.gpkg"}
    given = {name: os.path.abspath(path) for name, path in given.items()}
    workflow.create().run(given, QgsProcessingContext(), QgsProcessingFeedback())
    found = {name: figures(f"{name}.gpkg") for name in ("by_points", "by_workflow")}
    Path("figures.json").write_text(json.dumps(found).replace("], ", "],\n") + "\n")
    for name in found:
        Path(f"{name}.gpkg").unlink()


if __name__ == "__main__":
    application = start_qgis()
    os.chdir(sys.argv[1])
    write_scenes()
    write_model()
    write_points()
    write_figures(write_workflow())
