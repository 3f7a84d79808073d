"""A Korean QGIS gets Korean errors, log and legends, and the same files as an English one."""

import os
import re
from contextlib import contextmanager

import numpy as np
import pytest
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
)
from support import column, forest_scene, opened, pixels, raster, refused, run, text_file

from landsight.algorithms.provider import Provider
from landsight.core.language import language as language_in_use
from landsight.core.language import use_language

HANGUL = re.compile("[가-힣]")
NDVI = {"RED_BAND": 3, "NIR_BAND": 4, "THRESHOLDS": "0.2,0.5"}


@contextmanager
def in_korean():
    use_language("ko")
    try:
        yield
    finally:
        use_language("en")


def test_an_error_is_korean_and_keeps_the_braces_of_a_name():
    image = raster("{band} {0}.tif", [[1, 2]])
    with in_korean():
        refused(r"\{band\} \{0\}.*하나뿐입니다", "classifyndvi", INPUT=image, THRESHOLDS="0.2,0.5", OUTPUT="map.tif")


def test_an_error_from_a_worker_is_korean():
    image, model = raster("image.tif", forest_scene()[0]), text_file("broken.onnx", "no model")
    with in_korean():
        refused("broken.onnx.*불러올 수 없습니다", "segment", INPUT=image, MODEL=model, OUTPUT="map.tif")


def test_a_korean_run_has_a_korean_log_and_writes_the_same_map():
    image = raster("image.tif", forest_scene()[0].astype("uint16") * 8)
    settings = {"INPUT": image, "BANDS": [1, 2, 3, 4], "PIXEL_SIZE": 2, "PRECISION": "exact", "DEVICE": "cpu"}
    english = run("segment", OUTPUT="en.tif", **settings)["log"].splitlines()
    with in_korean():
        korean = run("segment", OUTPUT="ko.tif", **settings)["log"].splitlines()

    assert len(korean) == len(english) > 2
    assert [line for line in korean if not HANGUL.search(line)] == []
    assert (pixels("ko.tif") == pixels("en.tif")).all()
    stored = opened("ko.tif").GetMetadata()
    assert stored == opened("en.tif").GetMetadata()
    assert stored["LANDSIGHT_SCALING"] in english


def test_a_loaded_map_has_a_korean_legend_while_files_keep_their_names():
    image = raster("image.tif", forest_scene()[0])
    context = QgsProcessingContext()
    to_load = QgsProcessingOutputLayerDefinition(os.path.abspath("map.tif"), QgsProject.instance())
    with in_korean():
        path = run("classifyndvi", context=context, INPUT=image, OUTPUT=to_load, **NDVI)["OUTPUT"]
        layer = QgsRasterLayer(path, "map")
        context.layerToLoadOnCompletionDetails(path).postProcessor().postProcessLayer(layer, context, None)
        QgsProject.instance().addMapLayer(layer)
        run("stands", INPUT=layer, MINIMUM_AREA=0, OUTPUT="stands.gpkg")
        later = raster("later.tif", np.ones_like(pixels(path)))
        run("changes", BEFORE="stands.gpkg", AFTER=later, OUTPUT="changes.gpkg")

    shown = {entry.label: entry.color.alpha() for entry in layer.renderer().classes()}
    assert shown == {"활엽수": 255, "침엽수": 255, "기타": 0}
    stored = opened(path)
    assert stored.GetRasterBand(1).GetCategoryNames()[1:] == ["Deciduous", "Coniferous", "Other"]
    assert set(column("stands.gpkg", "name")) == {"Deciduous", "Coniferous", "Other"}
    assert set(column("changes.gpkg", "from_name")) == {"Coniferous", "Other"}


@pytest.mark.parametrize(
    ("language", "locale", "expected"), [("ko", "en_US", "ko"), ("en_US", "ko", "en"), ("", "ko", "ko")]
)
def test_the_language_is_that_of_qgis(monkeypatch, language, locale, expected):
    """`qgis --lang` sets the application's translation, and leaves the locale as it is."""
    monkeypatch.setattr(QgsApplication, "translation", lambda _: language)
    monkeypatch.setattr(QgsApplication, "locale", staticmethod(lambda: locale))
    try:
        Provider()
        assert language_in_use() == expected
    finally:
        use_language("en")
