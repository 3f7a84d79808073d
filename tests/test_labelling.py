"""Labelling sample points: it is blind, every answer is on disk at once, and `assess` reads what was stored."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely
from qgis.core import (
    QgsExpressionContext,
    QgsExpressionContextUtils,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize
from support import ROOT, raster, records, run

from landsight.core.errors import LandsightError
from landsight.gui.labelling import Answer, Labelling
from landsight.gui.sample_layer import chosen_sample, is_temporary, make_permanent

UNSURE = Answer(is_unsure=True)


def loaded(name):
    kind = QgsRasterLayer if name.endswith(".tif") else QgsVectorLayer
    return QgsProject.instance().addMapLayer(kind(str(Path(name).absolute()), Path(name).stem))


def sitting(layer):
    return Labelling(layer, QgsProject.instance())


def on_disk(path="points.gpkg", columns="label, unsure"):
    """What another program finds in the file now."""
    with closing(sqlite3.connect(path)) as database:
        return database.execute(f"SELECT {columns} FROM points ORDER BY fid").fetchall()


def draw(output="points.gpkg", classes=(1, 2, 3), **options):
    values = np.array(classes, np.uint8)[np.random.default_rng(0).integers(len(classes), size=(20, 20))]
    raster("map.tif", values, pixel=2)
    return run("samplepoints", INPUT="map.tif", POINTS=30, OUTPUT=output, **options)


def is_shown(layer):
    return QgsProject.instance().layerTreeRoot().findLayer(layer.id()).itemVisibilityChecked()


def hidden_columns(layer):
    return {column.name for column in layer.attributeTableConfig().columns() if column.hidden}


def test_each_answer_is_on_disk_at_once_and_undo_takes_it_back():
    draw()
    layer = loaded("points.gpkg")
    labelling = sitting(layer)
    first = labelling.current
    for key in "2u3":
        labelling.answer(labelling.answer_of_key(key))
    assert on_disk()[:4] == [(2, 0), (None, 1), (3, 0), (None, 0)]
    assert labelling.status() == "3 of 30 points are done, 1 unsure."
    assert labelling.answer_of_key("4") is None
    assert sitting(layer).current == labelling.current == first + 3  # A later sitting goes on from there.
    assert labelling.centre(layer.crs()) == layer.getFeature(first + 3).geometry().asPoint()
    for _ in range(4):
        labelling.undo()
    assert labelling.current == first and set(on_disk()) == {(None, 0)}


@pytest.mark.parametrize("output", ["points.gpkg", "points.shp"])
def test_unsure_points_are_left_out_and_counted(output):
    draw(output)
    layer = loaded(output)
    labelling = sitting(layer)
    for count in range(30):
        labelling.answer(UNSURE if count < 4 else Answer(layer.getFeature(labelling.current)["stratum"]))
    assert labelling.current is None and "Assess a map" in labelling.status()
    results = run("assess", INPUT="map.tif", REFERENCE=layer, METRICS="metrics.gpkg", REPORT="report.html")
    assert results["POINT_ACCURACY"] == 1
    left_out = {row["name"]: row["value"] for row in records("metrics.gpkg") if row["measure"] == "left_out"}
    assert left_out == {"Marked as unsure": 4}
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Scored on 26 labelled points" in page and "unsure, and left out: 4." in page


@pytest.mark.parametrize("design", ["stratified", "simple"])
def test_the_maps_answer_is_hidden_and_the_imagery_is_not(design):
    draw(DESIGN=design)
    raster("grey.tif", np.full((20, 20), 90, np.uint8), pixel=2)
    raster("colour.tif", np.ones((3, 20, 20), np.uint8), pixel=2)
    mapped, grey, colour, layer = map(loaded, ["map.tif", "grey.tif", "colour.tif", "points.gpkg"])
    assert hidden_columns(layer) >= {"stratum", "area_share"}
    assert layer.editorWidgetSetup(layer.fields().indexOf("stratum")).type() == "Hidden"
    assert "stratum" not in layer.renderer().legendClassificationAttribute() + layer.displayExpression()
    labelling = sitting(chosen_sample(QgsProject.instance(), mapped))
    assert [is_shown(each) for each in (mapped, grey, colour, layer)] == [False, True, True, True]
    labelling.close()
    assert is_shown(mapped)


def assert_outlines_its_pixel(layer, place, side):
    """Drawn 40 dots wide, the pixel has a line on its edge and nothing inside."""
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    settings.setOutputSize(QSize(80, 80))
    settings.setExtent(QgsRectangle.fromCenterAndSize(place, 2 * side, 2 * side))
    # The canvas and layouts give expressions the map's scale in the same way.
    settings.setExpressionContext(QgsExpressionContext([QgsExpressionContextUtils.mapSettingsScope(settings)]))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    picture = job.renderedImage()
    drawn = np.array([[picture.pixelColor(x, y).name() != "#ffffff" for x in range(80)] for y in range(80)])
    assert drawn[22:58, 20].all() and drawn[20, 22:58].all() and not drawn[23:57, 23:57].any()


def test_the_marker_outlines_the_pixel():
    raster("map.tif", [[1]], pixel=2)
    run("samplepoints", INPUT="map.tif", POINTS=1, DESIGN="simple", OUTPUT="points.gpkg")
    layer = loaded("points.gpkg")
    point = layer.getFeature(1)
    assert shapely.from_wkt(point["pixel"]).area == 4
    assert_outlines_its_pixel(layer, point.geometry().asPoint(), 2)


def test_many_classes_get_digits_and_then_letters():
    draw(classes=range(10, 130, 10))
    keys = [choice.key for choice in sitting(loaded("points.gpkg")).choices]
    assert keys == list("123456789ABCU")


def test_a_temporary_layer_is_saved_with_its_classes():
    results = draw("TEMPORARY_OUTPUT")
    layer = QgsProject.instance().addMapLayer(results["context"].takeResultLayer(results["OUTPUT"]))
    assert is_temporary(layer)
    make_permanent(layer, Path("points.gpkg").absolute(), QgsProject.instance())
    assert not is_temporary(layer)
    sitting(layer).answer(Answer(3))
    assert on_disk()[0] == (3, 0) and len(on_disk()) == 30
    assert [choice.key for choice in sitting(loaded("points.gpkg")).choices] == list("123U")


def test_an_answer_that_cannot_be_saved_does_not_move_on():
    draw()
    layer = loaded("points.gpkg")
    labelling = sitting(layer)
    first = labelling.current
    layer.startEditing()
    with pytest.raises(LandsightError, match="Stop editing"):
        labelling.answer(Answer(1))
    layer.rollBack()
    layer.setReadOnly(True)
    with pytest.raises(LandsightError, match="cannot be saved"):
        labelling.answer(UNSURE)
    assert labelling.current == first and set(on_disk()) == {(None, 0)}


def test_points_of_format_1_can_be_labelled_and_give_the_same_figures():
    for name in ("points.gpkg", "ndvi_map.tif", "figures.json"):
        shutil.copy(ROOT / "tests/stored/format-1" / name, name)
    labels = [label for (label,) in on_disk(columns="label")]
    mapped, layer = loaded("ndvi_map.tif"), loaded("points.gpkg")
    layer.dataProvider().changeAttributeValues(
        {point: {layer.fields().indexOf("label"): None} for point in range(1, 21)}
    )
    labelling = sitting(layer)
    assert [choice[:2] for choice in labelling.choices] == [
        ("1", "Oak"),
        ("2", "소나무"),
        ("7", "Field"),
        ("U", "Unsure"),
    ]
    assert not is_shown(mapped) and "stratum" in hidden_columns(layer)
    assert_outlines_its_pixel(layer, labelling.centre(layer.crs()), 2)
    labelling.answer(UNSURE)
    assert on_disk()[0] == (None, 1)
    labelling.undo()
    for label in labels[:20]:
        labelling.answer(labelling.answer_of_key(str(label)))
    run("assess", INPUT=mapped, REFERENCE=layer, METRICS="metrics.gpkg")
    found = {(row["basis"], row["measure"], row["class"]): row["value"] for row in records("metrics.gpkg")}
    for basis, measure, class_value, value, _ in json.loads(Path("figures.json").read_text())["by_points"]:
        assert found[basis, measure, class_value] == pytest.approx(value, abs=1e-9)


def test_stored_points_of_format_2_keep_their_answers():
    """Of the 30 points, 20 have the map's class, 3 another, 4 are unsure and 3 are still to do."""
    shutil.copytree(ROOT / "tests/stored/points-format-2", ".", dirs_exist_ok=True)
    assert run("assess", INPUT="map.tif", REFERENCE="points.gpkg")["POINT_ACCURACY"] == pytest.approx(20 / 23)
    assert sitting(loaded("points.gpkg")).status() == "27 of 30 points are done, 4 unsure."


def test_the_panel_takes_keys_and_leaves_the_point_when_it_stops():
    """It needs a process of its own, because the tests' QGIS has no widgets."""
    draw()
    script = """
from unittest.mock import Mock
from qgis.core import QgsApplication, QgsProject, QgsVectorLayer
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtTest import QTest
from landsight.gui.panel import Panel
application = QgsApplication([], True)
application.initQgis()
layer = QgsProject.instance().addMapLayer(QgsVectorLayer("points.gpkg"))
canvas = QgsMapCanvas()
panel = Panel(Mock(mainWindow=lambda: None, mapCanvas=lambda: canvas, activeLayer=lambda: layer))
panel.start()
QTest.keyClicks(canvas, "2u1\\b3")
centred = canvas.center().distance(layer.getFeature(4).geometry().asPoint()) < 1e-6
middle = layer.extent().center()
QgsProject.instance().removeMapLayer(layer)
QTest.keyClicks(canvas, "1")
print(centred, canvas.center().distance(middle) < 1e-6, flush=True)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["True", "True"], done.stderr
    assert on_disk()[:4] == [(2, 0), (None, 1), (3, 0), (None, 0)]
