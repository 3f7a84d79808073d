"""Layers carry the class names and colours that the user sees. The styles here are written by QGIS itself."""

from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis import core
from qgis.PyQt.QtGui import QColor
from support import BGRN, cells, forest_scene, pixels, raster, run, vector

from landsight.algorithms.support.layers import take_layers
from landsight.core.legend import Entry
from landsight.core.rasters.raster import describe
from landsight.core.rasters.vectors import VectorFile

CLASSES = [(1, "#00ff00", "Conifer"), (2, "#ff0000", "2 - 활엽수림"), (3, "#0000ff", "3")]
LEGEND = {1: Entry(1, "Conifer", "#00ff00"), 2: Entry(2, "활엽수림", "#ff0000"), 3: Entry(3, "", "#0000ff")}


def taken(value):
    """What an algorithm gets for a layer or a path."""
    algorithm = core.QgsApplication.processingRegistry().createAlgorithmById("landsight:assess")
    context = core.QgsProcessingContext()
    context.setProject(core.QgsProject.instance())
    return take_layers(algorithm, {"REFERENCE": value}, context)["REFERENCE"][0]


def styled_raster(path, kind="paletted", classes=CLASSES):
    layer = core.QgsRasterLayer(path, "labels")
    if kind == "paletted":
        entries = [core.QgsPalettedRasterRenderer.Class(value, QColor(colour), name) for value, colour, name in classes]
        layer.setRenderer(core.QgsPalettedRasterRenderer(layer.dataProvider(), 1, entries))
        return layer
    ramp = core.QgsColorRampShader()
    ramp.setColorRampType(getattr(core.Qgis.ShaderInterpolationMethod, kind))
    ramp.setColorRampItemList([ramp.ColorRampItem(value, QColor(colour), name) for value, colour, name in classes])
    shader = core.QgsRasterShader()
    shader.setRasterShaderFunction(ramp)
    layer.setRenderer(core.QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader))
    return layer


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize("kind", ["paletted", "Exact", "Discrete", "Linear"])
def test_a_raster_has_its_styles_names_and_hides_what_qgis_does_not_draw(kind, by_path):
    path = raster("labels.tif", [[0, 1, 2, 3, 4]])
    layer = styled_raster(path, kind)
    if by_path:
        layer.saveNamedStyle("labels.qml")
    found = taken(path if by_path else layer)
    assert found.legend == LEGEND
    drawn = layer.renderer().block(1, layer.extent(), 5, 1)
    assert [found.style.hides(value) for value in range(5)] == [drawn.color(0, at) >> 24 == 0 for at in range(5)]


def test_a_style_hides_nothing_of_an_image_or_of_our_own_map():
    image = raster("image.tif", forest_scene((40, 40))[0], names=BGRN)
    plain = run("classifyndvi", THRESHOLDS="0.2,0.5", INPUT=image, OUTPUT="plain.tif")["OUTPUT"]
    styled = run("classifyndvi", THRESHOLDS="0.2,0.5", INPUT=styled_raster(image), OUTPUT="styled.tif")["OUTPUT"]
    assert np.array_equal(pixels(plain), pixels(styled))
    ours = taken(styled_raster(plain, classes=[(1, "#00ff00", "Oak")]))
    assert [entry.name for entry in ours.legend.values()] == ["Oak", "Coniferous", "Other"]
    assert not ours.style.hides(3)


@pytest.mark.parametrize("stored_in", ["aux.xml", "vat.dbf"])
def test_an_attribute_table_names_classes_whatever_its_columns_usage(stored_in):
    columns = {"Value": [11, 42], "Count": [5, 6], "Source": ["x", "x"], "Land_Cover": ["Water", "Pine"]}
    columns |= {"Red": [0, 255], "Green": [0, 128], "Blue": [255, 0]}
    path = raster("labels.tif", [[11, 42]])
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        if stored_in == "vat.dbf":
            vector("table.shp", [None, None], **columns)
            gdal.Rename("table.dbf", "labels.tif.vat.dbf")
        else:
            table = gdal.RasterAttributeTable()
            for index, (name, values) in enumerate(columns.items()):
                table.CreateColumn(name, gdal.GFT_String if isinstance(values[0], str) else gdal.GFT_Integer, 0)
                for row, value in enumerate(values):
                    table.SetValueAsString(row, index, str(value))
            with gdal.GetDriverByName("PNG").CreateCopy("labels.png", gdal.Open(path)) as dataset:
                dataset.GetRasterBand(1).SetDefaultRAT(table)
            gdal.Rename("labels.png.aux.xml", "labels.tif.aux.xml")
    assert describe(path).legend == {11: Entry(11, "Water", "#0000ff"), 42: Entry(42, "Pine", "#ff8000")}


@pytest.mark.parametrize(("name", "encoding"), [("침엽수림", "CP949"), ("침엽수림", "UTF-8"), ("Forêt", "CP1252")])
def test_an_attribute_table_needs_no_declared_encoding(name, encoding):
    stored = name.encode(encoding)
    vector("table.shp", [None], Value=[1], Name=["x" * len(stored)])
    Path("labels.tif.vat.dbf").write_bytes(Path("table.dbf").read_bytes().replace(b"x" * len(stored), stored))
    assert describe(raster("labels.tif", [[1]])).legend[1].name == name


@pytest.mark.filterwarnings("ignore:.*saveStyleToDatabase")  # Its successor needs QGIS 3.44.
@pytest.mark.parametrize("given_as", ["layer", "qml", "geopackage"])
def test_polygons_have_their_categories_and_value_map(given_as):
    name = "labels.shp" if given_as == "qml" else "labels.gpkg"
    path = vector(name, [cells(0, 0, 1, 1)] * 5, kind_=[1, 2, 3, 4, 5], other=[0] * 5)
    layer = core.QgsVectorLayer(path, "labels")
    categories = [
        core.QgsRendererCategory(value, core.QgsFillSymbol.createSimple({"color": colour}), label, value != 4)
        for value, colour, label in [*CLASSES, (4, "#000000", "Cloud")]
    ]
    layer.setRenderer(core.QgsCategorizedSymbolRenderer("kind", categories))
    value_map = core.QgsEditorWidgetSetup("ValueMap", {"map": [{"Pine": "1"}, {"Water": "3"}]})
    layer.setEditorWidgetSetup(layer.fields().indexOf("kind"), value_map)
    if given_as == "qml":
        layer.saveNamedStyle("labels.qml")
    elif given_as == "geopackage":
        layer.saveStyleToDatabase("mine", "", True, "")
    for found in [taken(layer)] if given_as == "layer" else [taken(path), VectorFile(path)]:
        style = found.style_of("KIND")
        assert found.styled_field() == "kind"
        assert style.legend() == LEGEND | {3: Entry(3, "Water", "#0000ff")}
        assert [value for value in range(1, 6) if style.hides(value)] == [4, 5]
        assert not found.style_of("other").hides(0)
