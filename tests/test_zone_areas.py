"""`zoneareas`, and the workflow from an image to hectares by district."""

import numpy as np
import pytest
import shapely
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsDistanceArea,
    QgsGeometry,
    QgsProject,
    QgsVectorLayer,
)
from qgis.gui import QgsProcessingToolboxProxyModel
from support import BGRN, cells, column, moved, raster, records, refused, run, vector
from test_stands import FOREST, named

from landsight.tools.synthetic import forest


@pytest.mark.parametrize("from_stands", [False, True])
def test_hectares_of_each_class_in_each_zone(from_stands):
    values = np.tile(np.repeat(np.array([1, 2, 3], np.uint8), 100), (200, 1))
    cover = raster("map.tif", values, edit=named(FOREST))
    if from_stands:
        cover = run("stands", INPUT=cover, OUTPUT="stands.gpkg")["OUTPUT"]
    # The second zone is only 1 % mapped, and the third not at all.
    shapes = moved(np.array([cells(0, 0, 150, 100), cells(290, 0, 1290, 200), cells(0, 300, 50, 350)]), "EPSG:4326")
    run(
        "zoneareas", ZONES=vector("zones.gpkg", shapes, crs="EPSG:4326", name=list("ABC")), COVER=cover, OUTPUT="o.gpkg"
    )
    names = ("ha_1", "ha_2", "ha_3", "mapped_ha", "cover_frac", "main_class")
    first, second, outside = ([record[name] for name in names] for record in records("o.gpkg"))
    assert first == pytest.approx([1, 0.5, 0, 1.5, 1, 1], abs=1e-5)
    assert second == pytest.approx([0, 0, 0.2, 0.2, 0.01, 3], abs=1e-5)
    assert outside == [None, None, None, 0, 0, None]
    assert column("o.gpkg", "name") == list("ABC")


@pytest.mark.parametrize("as_polygons", [False, True])
def test_a_large_zone_in_degrees_gets_true_hectares(as_polygons):
    halves = shapely.segmentize(shapely.box(127, [37, 36], 128, [38, 37]), 0.01)
    values = np.repeat(np.array([[1] * 100, [2] * 100], np.uint8), 100, axis=0)
    cover = raster("map.tif", values, crs="EPSG:4326", transform=(127, 0.01, 0, 38, 0, -0.01))
    if as_polygons:
        cover = vector("cover.gpkg", halves, crs="EPSG:4326", class_=[1, 2])
    run(
        "zoneareas",
        ZONES=vector("z.gpkg", [shapely.box(127, 36, 128, 38)], crs="EPSG:4326"),
        COVER=cover,
        OUTPUT="o.gpkg",
    )
    ellipsoid = QgsDistanceArea()
    ellipsoid.setSourceCrs(QgsCoordinateReferenceSystem("EPSG:4326"), QgsProject.instance().transformContext())
    ellipsoid.setEllipsoid("EPSG:7030")
    expected = [ellipsoid.measureArea(QgsGeometry.fromWkt(half.wkt)) / 1e4 for half in halves]
    assert column("o.gpkg", "ha_1") + column("o.gpkg", "ha_2") == pytest.approx(expected, rel=1e-4)


def test_a_map_without_a_crs_has_no_hectares():
    zones = vector("zones.shp", [shapely.box(0, 0, 2, 2)], crs=None)
    refused(
        "hectares are unknown", "zoneareas", ZONES=zones, COVER=raster("bare.tif", [[1, 2]], crs=None), OUTPUT="o.gpkg"
    )


def test_the_workflow_goes_from_an_image_to_hectares_by_district():
    image = raster("image.tif", forest(300, 400)[0], pixel=0.6, names=BGRN)
    zones = vector("zones.gpkg", [cells(0, 0, 100, 180), cells(100, 0, 240, 180)])
    run(
        "inventory",
        INPUT=image,
        ZONES=zones,
        MIXED=True,
        network_classes="map.tif",
        stands="stands.gpkg",
        hectares_by_zone="zones_ha.gpkg",
    )
    categories = (layer := QgsVectorLayer("zones_ha.gpkg")).renderer().categories()
    assert layer.attributeAlias(layer.fields().indexOf("ha_1")) == "Deciduous (ha)"
    assert [category.symbol().color().alpha() for category in categories if category.label() == "Other"] == [0]
    stands = records("stands.gpkg")
    assert len(stands) > 1 and min(stand["area_ha"] for stand in stands) >= 0.1
    assert column("zones_ha.gpkg", "mapped_ha") == pytest.approx([1.8, 2.52])
    for value in {stand["class"] for stand in stands}:
        in_stands = sum(stand["area_ha"] for stand in stands if stand["class"] == value)
        assert sum(column("zones_ha.gpkg", f"ha_{value}")) == pytest.approx(in_stands, abs=1e-5)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("area", {"stands", "zoneareas", "changes", "inventory"}),
        ("stand", {"stands", "inventory"}),
        ("change", {"changes"}),
        ("면적", {"stands", "zoneareas", "changes"}),
    ],
)
def test_the_toolbox_finds_them(word, expected):
    model = QgsProcessingToolboxProxyModel(None, QgsApplication.processingRegistry())
    model.setFilterString(word)
    found, waiting = set(), [model.index(row, 0) for row in range(model.rowCount())]
    while waiting:
        index = waiting.pop()
        waiting += [model.index(row, 0, index) for row in range(model.rowCount(index))]
        if algorithm := model.toolboxModel().algorithmForIndex(model.mapToSource(index)):
            found.add(algorithm.id())
    assert found >= {f"landsight:{name}" for name in expected}
