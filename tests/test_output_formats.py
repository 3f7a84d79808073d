"""Every format that the dialogs offer works, and results read well when QGIS loads them."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor
from support import (
    BGRN,
    Log,
    cells,
    centre,
    column,
    forest_scene,
    opened,
    pixels,
    raster,
    records,
    refused,
    run,
    vector,
)
from test_kompsat import write_product

from landsight.algorithms.support.tables import Table, fields
from landsight.algorithms.support.vector_formats import format_of
from landsight.algorithms.support.vector_writer import write_vector_file
from landsight.core.outputs import Outputs
from landsight.core.progress import SILENT
from landsight.core.rasters.raster import describe

WITHOUT_GEOMETRY = ("csv", "xlsx", "ods")
WITHOUT_STYLE = (*WITHOUT_GEOMETRY, "dbf", "shp.zip", "shz")


def parameter(algorithm, name):
    return QgsApplication.processingRegistry().algorithmById(f"landsight:{algorithm}").parameterDefinition(name)


def loaded(target):
    """An output that QGIS is to load afterwards."""
    return QgsProcessingOutputLayerDefinition(target, QgsProject.instance())


@pytest.fixture
def blocks():
    """Parameters for blockhistograms. One block has no geometry."""
    shapes = [cells(0, 0, 2, 1), None, cells(1, 0, 4, 1)]
    return {
        "BLOCKS": vector("blocks.gpkg", shapes, district=["숲", "none", "b"]),
        "COVER": raster("cover.tif", [[1, 1, 2, 2]]),
    }


@pytest.fixture
def ndvi():
    return {"INPUT": raster("image.tif", forest_scene()[0], names=BGRN), "THRESHOLDS": "0.1,0.53"}


def test_each_vector_format_on_offer_holds_layers_and_tables(blocks):
    offered = parameter("blockhistograms", "OUTPUT").supportedOutputVectorLayerExtensions()
    assert offered[0] == "gpkg" and {"shp", "csv", "gdb", "gml", "xlsx"} <= set(offered)
    for extension in [*offered, "dbf", "shp.zip", "mif"]:
        folder = Path(extension.replace(".", "_"))
        shares, matrix = (str(folder / f"{name}.{extension}") for name in ("숲 v1.2", "matrix"))
        assert run("blockhistograms", OUTPUT=shares, **blocks)["OUTPUT"] == shares
        run("assess", INPUT="cover.tif", REFERENCE="cover.tif", MATRIX=matrix, REPORT=None)
        assert [path for path in folder.rglob("*") if path.is_file() and b"unfinished" in path.read_bytes()] == []
        if extension == "sql":
            assert Path(shares).read_text(encoding="utf-8").count("INSERT INTO") == 3
            continue
        rows = {row["district"]: row for row in records(shares)}
        assert float(rows["숲"]["share_1"]) == 1 and float(rows["b"]["share_1"]) == pytest.approx(1 / 3), extension
        assert (rows["b"]["shape"] is None) == (extension in (*WITHOUT_GEOMETRY, "dbf")), extension
        first = records(matrix)[0]
        assert float(first["ref_1"]) == 2 and not first["shape"], extension
        layer = QgsVectorLayer(shares)
        assert layer.featureCount() == 3, extension
        assert extension in WITHOUT_STYLE or layer.renderer().type() == "categorizedSymbol", extension


def test_each_vector_format_on_offer_takes_an_empty_layer():
    table = Table(fields(a=int), [], Qgis.WkbType.MultiPolygon, QgsCoordinateReferenceSystem("EPSG:5186"))
    for extension in parameter("blockhistograms", "OUTPUT").supportedOutputVectorLayerExtensions():
        with Outputs() as outputs:
            draft = outputs.draft(f"empty.{extension}", named=True)
            write_vector_file(table, draft, format_of(draft.name), QgsCoordinateTransformContext(), SILENT)
        assert Path(f"empty.{extension}").exists()


@pytest.mark.parametrize("extension", ["dxf", "gpx", "xml", "tif"])
def test_a_format_without_fields_is_not_offered_and_is_refused(blocks, extension):
    assert extension not in parameter("blockhistograms", "OUTPUT").supportedOutputVectorLayerExtensions()
    refused("cannot hold its fields", "blockhistograms", OUTPUT=f"shares.{extension}", **blocks)


@pytest.mark.parametrize(
    "output", ["types.gpkg", "types.sqlite", "types.gdb", "ogr:dbname='types.gpkg' table=\"types\""]
)
def test_fields_may_have_the_names_of_a_format_s_own_columns(output):
    with Path("shares.csv").open("w", newline="") as file:
        header = ["geom", "fid", "ogc_fid", "OBJECTID", "share_1", "share_2"]
        csv.writer(file).writerows([header, *(["x", "a7", "y", "z", share, 1 - share] for share in (0, 0.1, 1))])
    run("hsbdkmeans", INPUT="shares.csv", CLUSTERS=2, OUTPUT=output, REPORT=None)
    rows = records(next(Path().glob("types.*")))
    assert [(row["fid"], row["geom"], row["OBJECTID"]) for row in rows] == [("a7", "x", "z")] * 3
    assert rows[0]["cluster"] == rows[1]["cluster"] != rows[2]["cluster"]


def test_a_repeated_fid_is_kept_and_a_geopackage_s_own_stays_its_key(blocks):
    merged = vector("merged.shp", [cells(0, 0, 2, 1), cells(2, 0, 4, 1)], fid=[5, 5])
    run("blockhistograms", OUTPUT="repeated.gpkg", **blocks | {"BLOCKS": merged})
    assert column("repeated.gpkg", "fid") == [5, 5]
    run("blockhistograms", OUTPUT="keyed.gpkg", **blocks)
    assert QgsVectorLayer("keyed.gpkg").fields().names()[:2] == ["fid", "district"]


def test_a_long_korean_field_name_fits_a_shapefile(blocks):
    named = vector("named.gpkg", [cells(0, 0, 2, 1)], **{"행정구역이름": ["숲" * 100]})
    run("blockhistograms", OUTPUT="shares.shp", **blocks | {"BLOCKS": named})
    assert next(QgsVectorLayer("shares.shp").getFeatures())["share_1"] == 1


@pytest.mark.parametrize("name", ["out", "out_v1.2"])
def test_a_name_without_an_extension_gets_the_usual_one(ndvi, name):
    context = QgsProcessingContext()
    assert run("classifyndvi", context=context, OUTPUT=loaded(name), **ndvi)["OUTPUT"] == f"{name}.tif"
    results = run("assess", context=context, INPUT=f"{name}.tif", REFERENCE=f"{name}.tif", MATRIX=name, REPORT=name)
    assert (results["MATRIX"], results["REPORT"]) == (f"{name}.gpkg", f"{name}.html")
    assert records(results["MATRIX"]) and Path(results["REPORT"]).exists()
    assert list(context.layersToLoadOnCompletion()) == [f"{name}.tif"]


def test_each_raster_format_on_offer_keeps_the_values_the_legend_and_the_style(ndvi):
    provider = QgsApplication.processingRegistry().providerById("landsight")
    offered = parameter("foreststudy", "ndvi_map").supportedOutputRasterLayerExtensions()
    assert [extension for _, extension in provider.supportedOutputRasterLayerFormatAndExtensions()] == offered
    for extension in offered:
        run("classifyndvi", OUTPUT=f"made/map.{extension}", NDVI=f"made/ndvi.{extension}", **ndvi)
        Path("made").rename(extension)
        assert np.array_equal(pixels(f"{extension}/map.{extension}"), forest_scene()[1])
        assert opened(f"{extension}/map.{extension}").GetDriver().ShortName == (
            "VRT" if extension == "vrt" else "GTiff"
        )
        assert describe(f"{extension}/map.{extension}").legend[2].name == "Coniferous"
        index = QgsRasterLayer(f"{extension}/ndvi.{extension}")
        assert index.renderer().shader().shade(1.0)[1:4] == (0x0B, 0x3D, 0x1E)
    refused("cannot be map.png", "classifyndvi", OUTPUT="map.png", **ndvi)


def test_a_stack_saved_as_a_geotiff_keeps_its_bands_and_their_scales():
    run("stackkompsat", INPUT=write_product(), OUTPUT="stack.vrt")
    run("stackkompsat", INPUT="K3_Aux.xml", OUTPUT="stack/stack.tif")
    assert opened("stack/stack.tif").GetDriver().ShortName == "GTiff"
    assert np.array_equal(pixels("stack/stack.tif"), pixels("stack.vrt"))
    copied, virtual = (
        [(band.description, band.scale, band.offset, band.nodata) for band in describe(path).bands]
        for path in ("stack/stack.tif", "stack.vrt")
    )
    assert copied == virtual
    assert list(Path("stack").glob("*.vrt")) == []


def test_the_confidence_raster_keeps_its_style(ndvi):
    run("segment", INPUT="image.tif", OUTPUT="map.tif", CONFIDENCE="confidence.tif", DEVICE="cpu")
    layer = QgsRasterLayer("confidence.tif")
    assert layer.renderer().shader().shade(1.0)[1:4] == (0xFD, 0xE7, 0x25)


def drawn_over_blue(path):
    """The colour that QGIS draws for each pixel of a raster of one row, over a blue background."""
    layer = QgsRasterLayer(path)
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setBackgroundColor(QColor("#0000ff"))
    settings.setOutputSize(QSize(layer.width(), 1))
    settings.setExtent(layer.extent())
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return [job.renderedImage().pixelColor(column, 0).name() for column in range(layer.width())]


def test_the_imagery_shows_through_other_which_is_still_a_class():
    image = raster("image.tif", [[[60, 10, 90]], [[140, 200, 90]]], names=("red", "nir"))
    run("classifyndvi", INPUT=image, THRESHOLDS="0.1,0.53", OUTPUT="map.tif")
    assert pixels("map.tif").tolist() == [[1, 2, 3]]
    assert drawn_over_blue("map.tif") == ["#ff0000", "#ffff00", "#0000ff"]
    assert describe("map.tif").legend[3].colour == "#000000"
    layer = QgsProject.instance().addMapLayer(QgsRasterLayer(str(Path("map.tif").absolute())))
    wrong = raster("wrong.tif", [[1, 2, 2]])
    for pair in ({"INPUT": layer, "REFERENCE": wrong}, {"INPUT": wrong, "REFERENCE": layer}):
        assert run("assess", **pair)["OVERALL_ACCURACY"] == pytest.approx(2 / 3)


def test_a_temporary_layer_has_its_aliases_without_a_warning(blocks):
    context, log = QgsProcessingContext(), Log()
    context.setFeedback(log)
    results = run("blockhistograms", context=context, log=log, OUTPUT="TEMPORARY_OUTPUT", **blocks)
    assert "scratch" not in log.text
    assert context.getMapLayer(results["OUTPUT"]).fields().field("share_1").alias()


def test_blocks_may_lie_in_a_folder_of_a_zip_and_must_still_be_polygons(blocks):
    for name, shape in (("blocks", cells(0, 0, 2, 1)), ("points", centre(0, 0))):
        vector(f"{name}/inner/layer.shp", [shape], code=[1])
        shutil.make_archive(name, "zip", name)
    run("blockhistograms", OUTPUT="shares.gpkg", **blocks | {"BLOCKS": "blocks.zip"})
    assert column("shares.gpkg", "share_1") == [1]
    refused("polygon|wrong kind", "blockhistograms", OUTPUT="other.gpkg", **blocks | {"BLOCKS": "points.zip"})


def test_loaded_results_have_readable_names(ndvi):
    context = QgsProcessingContext()
    run("classifyndvi", context=context, OUTPUT=loaded("TEMPORARY_OUTPUT"), **ndvi)
    assert [details.name for details in context.layersToLoadOnCompletion().values()] == ["NDVI classes (image)"]
    mapped = QgsRasterLayer(raster("map.tif", [[1, 2]]), "NDVI classes (image)")
    metrics = run("assess", context=context, INPUT=mapped, REFERENCE=mapped, METRICS=loaded("TEMPORARY_OUTPUT"))[
        "METRICS"
    ]
    assert context.layerToLoadOnCompletionDetails(metrics).name == "Metrics (NDVI classes)"

    context = QgsProcessingContext()
    maps = {name: loaded("TEMPORARY_OUTPUT") for name in ("ndvi_map", "deeplab_map")}
    reference = raster("labels.tif", forest_scene()[1])
    results = run("foreststudy", context=context, INPUT="image.tif", REFERENCE=reference, **maps)
    assert context.layerToLoadOnCompletionDetails(results["ndvi_map"]).name == "NDVI map"


def test_the_imagery_shows_through_where_map_and_reference_agree():
    run("assess", INPUT=raster("map.tif", [[1, 2]]), REFERENCE=raster("truth.tif", [[1, 1]]), DISAGREEMENT="diff.tif")
    assert drawn_over_blue("diff.tif") == ["#0000ff", "#c51b7d"]
