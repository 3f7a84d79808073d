"""Layers that are read straight from their files give what QGIS shows, and no others are read that way."""

from pathlib import Path

import pytest
import shapely
from osgeo import gdal, ogr
from qgis.core import (
    QgsFeature,
    QgsField,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType
from support import cells, column, raster, run, vector

from landsight.algorithms.support.layer_features import LayerFeatures, plain_file_of

NAMES = ["활엽수림", None, "pine", "활엽수림", "똠방"]


def mixed_file(name, encoding):
    """Five features with NULLs, Korean text, a hole, a multipolygon, an open ring and no geometry."""
    shapes = [
        cells(0, 0, 3, 3).difference(cells(1, 1, 2, 2)),
        None,
        shapely.union(cells(4, 0, 5, 1), cells(6, 0, 7, 1)),
        "MULTIPOLYGON (((0 0, 0 1, 1 1, 1 0)))",
        cells(8, 0, 9, 1),
    ]
    numbers = {"code": [1, 2, None, 2**40, 5], "height": [0.1, None, 3.0, -4.5, 1e9]}
    options = [f"ENCODING={encoding}"] if name.endswith(".shp") else []
    with gdal.config_option("SHAPE_ENCODING", encoding):  # QGIS has turned GDAL's recoding off.
        return vector(name, shapes, kind=ogr.wkbMultiPolygon, options=options, name=NAMES, **numbers)


def assert_read_as_qgis_shows(layer, fields, near=None):
    """Compares Landsight's reading of the layer with a plain loop over its features. Returns the columns."""
    features = LayerFeatures(layer, QgsProcessingContext())
    batch = features.read(fields, near=near)
    shown = [f for f in layer.getFeatures() if not near or f.geometry().boundingBox().xMinimum() < near[2]]
    assert batch.columns == [[feature[name] or None for feature in shown] for name in fields]
    for geometry, feature in zip(batch.geometries, shown, strict=True):
        assert geometry.equals(shapely.from_wkt(feature.geometry().asWkt())) if geometry else not feature.hasGeometry()
    if not near:
        assert [(at, feature.id()) for at, feature in features.read_again()] == [*enumerate(f.id() for f in shown)]
    return batch.columns


@pytest.mark.parametrize(("name", "encoding"), [("a.gpkg", "UTF-8"), ("a.shp", "UTF-8"), ("a.shp", "CP949")])
def test_a_plain_file_gives_what_qgis_shows(name, encoding):
    layer = QgsVectorLayer(mixed_file(name, encoding))
    fields = ["height", "name", "code"]
    assert plain_file_of(layer).reads_alike(fields)
    assert assert_read_as_qgis_shows(layer, fields)[1] == NAMES


def test_the_encoding_that_the_user_has_set_is_used():
    path = mixed_file("a.shp", "CP949")
    Path("a.cpg").write_text("1252")
    layer = QgsVectorLayer(path)
    assert assert_read_as_qgis_shows(layer, ["name"]) != [NAMES]
    layer.setProviderEncoding("windows-949")
    assert assert_read_as_qgis_shows(layer, ["name"]) == [NAMES]


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp"])
def test_only_the_features_near_a_rectangle_are_read(name):
    path = vector(name, [cells(n, 0, n + 1, 1) for n in range(12_000)], code=range(1, 12_001))
    [codes] = assert_read_as_qgis_shows(QgsVectorLayer(path), ["code"], near=cells(0, 0, 10_500.5, 1).bounds)
    assert len(codes) == 10_501


@pytest.mark.parametrize("choice", ["layername=second", "layerid=1"])
def test_the_chosen_table_is_read(choice):
    path = vector("a.gpkg", [cells(0, 0, 1, 1)], code=[1])
    with gdal.ExceptionMgr():
        other = vector("b.gpkg", [cells(2, 0, 3, 1)], code=[2])
        gdal.VectorTranslate(path, other, accessMode="update", layerName="second").Close()
    assert assert_read_as_qgis_shows(QgsVectorLayer(f"{path}|{choice}"), ["code", "fid"]) == [[2], [1]]
    assert assert_read_as_qgis_shows(QgsVectorLayer(f"{path}|{choice}"), ["code"]) == [[2]]


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp"])
def test_unsaved_edits_filters_and_virtual_fields_count(name):
    layer = QgsVectorLayer(vector(name, [cells(n, 0, n + 1, 1) for n in range(3)], code=[1, 2, 3]))
    first, second, third = (feature.id() for feature in layer.getFeatures())
    layer.startEditing()
    layer.changeAttributeValue(first, layer.fields().indexOf("code"), 7)
    layer.changeGeometry(second, QgsGeometry.fromWkt(cells(5, 5, 6, 6).wkt))
    layer.deleteFeature(third)
    added = QgsFeature(layer.fields())
    added["code"] = 9
    layer.addFeature(added)
    assert sorted(assert_read_as_qgis_shows(layer, ["code"])[0]) == [2, 7, 9]
    layer.rollBack()

    layer.setSubsetString('"code" > 1')
    assert assert_read_as_qgis_shows(layer, ["code"]) == [[2, 3]]
    layer.setSubsetString("")
    layer.addExpressionField('"code" * 2', QgsField("twice", QMetaType.Type.Int))
    assert assert_read_as_qgis_shows(layer, ["twice"]) == [[2, 4, 6]]


@pytest.mark.parametrize(
    ("limit", "expected"), [({"featureLimit": 1}, [1]), ({"filterExpression": "code > 1"}, [2, 3])]
)
def test_a_limit_or_a_filter_of_the_source_counts(limit, expected):
    path = vector("a.gpkg", [cells(n, 0, n + 1, 1) for n in range(3)], code=[1, 2, 3])
    source = QgsProcessingFeatureSourceDefinition(path, **limit)
    run("blockhistograms", BLOCKS=source, COVER=raster("cover.tif", [[1, 2, 3]]), OUTPUT="shares.gpkg")
    QgsProject.instance().clear()
    assert column("shares.gpkg", "main_class") == expected
