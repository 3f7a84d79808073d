"""What users stored with an earlier release opens, and gives the results that it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingContext, QgsProcessingModelAlgorithm, QgsRasterLayer, QgsVectorLayer
from support import ROOT, Log, metric, opened, pixels, records, run

CLASSES = {1: ("Oak", "#33a02c"), 2: ("소나무", "#1f4e2c"), 7: ("Field", "#e6d8a8")}


@pytest.fixture
def format_1():
    """Copies of the files that 0.3.0 wrote, and the figures that it gave."""
    shutil.copytree(ROOT / "tests/stored/format-1", ".", dirs_exist_ok=True)
    return json.loads(Path("figures.json").read_text(encoding="utf-8"))


def shown_classes(path):
    layer = QgsRasterLayer(str(Path(path).absolute()))
    return {int(shown.value): (shown.label, shown.color.name()) for shown in layer.renderer().classes()}


def assert_same_figures(metrics, stored):
    """Later releases may add figures."""
    found = {(row["basis"], row["measure"], row["class"]): (row["value"], row["std_error"]) for row in records(metrics)}
    for basis, measure, class_value, value, error in stored:
        assert found[basis, measure, class_value] == pytest.approx((value, error), abs=1e-9), (basis, measure)


@pytest.mark.parametrize(("precision", "agreement"), [("exact", 0.9999), ("fast", 0.99)])
def test_a_model_gives_the_same_map(format_1, precision, agreement):
    """Another processor may round a few toss-ups the other way."""
    results = run("segment", INPUT="image.tif", MODEL="model.onnx", PRECISION=precision, OUTPUT="map.tif")
    assert results["PRECISION"] == precision
    assert np.mean(pixels("map.tif") == pixels("network_map.tif")) >= agreement
    assert shown_classes("map.tif") == CLASSES


def test_a_model_can_be_fine_tuned(format_1):
    pytest.importorskip("torch", reason="needs PyTorch")
    labels = {"REFERENCES": "truth.tif", "CLASS_MAP": "classes.csv"}
    run("train", IMAGES="image.tif", START_FROM="model.onnx", STEPS=1, BATCH_SIZE=4, OUTPUT="tuned.onnx", **labels)
    run("segment", INPUT="image.tif", MODEL="tuned.onnx", OUTPUT="map.tif")
    assert np.mean(pixels("map.tif") == pixels("network_map.tif")) > 0.85


def test_a_class_raster_keeps_its_classes(format_1):
    assert shown_classes("ndvi_map.tif") == CLASSES
    assert opened("ndvi_map.tif").GetRasterBand(1).GetNoDataValue() == 0
    run("assess", INPUT="ndvi_map.tif", REFERENCE="network_map.tif", MATRIX="matrix.gpkg")
    names = {row["map_class"]: row["name"] for row in records("matrix.gpkg")}
    assert names == {value: name for value, (name, _) in CLASSES.items()}


def test_labelled_points_give_the_same_figures(format_1):
    run("assess", INPUT="ndvi_map.tif", REFERENCE="points.gpkg", METRICS="metrics.gpkg")
    assert_same_figures("metrics.gpkg", format_1["by_points"])
    layer = QgsVectorLayer("points.gpkg")
    assert layer.editorWidgetSetup(layer.fields().indexOf("label")).type() == "ValueMap"


def test_a_users_workflow_gives_the_same_map_and_figures(format_1):
    workflow = QgsProcessingModelAlgorithm()
    assert workflow.fromFile("workflow.model3")
    given = {"INPUT": "image.tif", "REFERENCE": "truth.tif", "map": "map.tif", "metrics": "metrics.gpkg"}
    log = Log()
    _, succeeded = workflow.run(
        {key: str(Path(name).absolute()) for key, name in given.items()}, QgsProcessingContext(), log
    )
    assert succeeded, log.text
    assert (pixels("map.tif") == pixels("workflow_map.tif")).all()
    assert_same_figures("metrics.gpkg", format_1["by_workflow"])


@pytest.mark.parametrize(("model", "image"), [("tones", "sensor"), ("tones", "rgb"), ("learnt", "sensor")])
def test_a_model_in_format_2_gives_the_same_map_and_remembers_its_ground(model, image):
    shutil.copytree(ROOT / "tests/stored/model-format-2", ".", dirs_exist_ok=True)
    stored = f"{model}_{image}.tif"
    run("segment", INPUT=f"{image}.tif", MODEL=f"{model}.onnx", OUTPUT="map.tif")
    assert len(np.unique(pixels(stored))) > 1
    assert np.mean(pixels("map.tif") == pixels(stored)) >= 0.999
    assert shown_classes("map.tif") == shown_classes(stored)
    for path in ("map.tif", stored):
        run("assess", INPUT=path, REFERENCE="map.tif", METRICS="metrics.gpkg")
        assert 100 * 160 < metric("metrics.gpkg", "count")[None] < 160 * 160
