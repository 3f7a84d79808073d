"""An input is all of its files, all of its features and its true position, or the run is refused."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)
from support import (
    BGRN,
    LEFT,
    TOP,
    Log,
    cells,
    close_layers,
    column,
    forest_scene,
    mosaic,
    opened,
    pixels,
    raster,
    records,
    refused,
    run,
    spatial_reference,
    text_file,
    vector,
)

from landsight.core.errors import LandsightError
from landsight.core.geo.session import close_handles
from landsight.core.labels.regions import Regions
from landsight.core.rasters.raster import describe
from landsight.core.rasters.vectors import VectorFile

NDVI = {"THRESHOLDS": "0.2,0.5", "RED_BAND": 3, "NIR_BAND": 4, "OUTPUT": "map.tif"}
BLOCKS = 120


@pytest.fixture(autouse=True)
def rasters_close_before_qgis():
    yield
    close_handles()


def loaded(source, name="layer"):
    """A raster layer of the project, which closes it after the test even if a traceback still holds it."""
    return QgsProject.instance().addMapLayer(QgsRasterLayer(source, name))


def image(name="image.tif", shape=(40, 60), seed=0, **options):
    return raster(name, forest_scene(shape, seed)[0], names=BGRN, **options)


def translated(target, source, **options):
    with gdal.ExceptionMgr():
        gdal.Translate(target, source, **options).Close()
    return os.path.abspath(target)


def zipped(name, *files):
    with zipfile.ZipFile(name, "w") as archive:
        for file in files:
            archive.write(file, f"폴더/{Path(file).name}")
    return os.path.abspath(name)


def blocks(name, options=()):
    """A row of blocks, each of one pixel of `cover`, in the format that the suffix names."""
    source = vector("source.gpkg", [cells(at, 0, at + 1, 1) for at in range(BLOCKS)], class_=[1] * BLOCKS)
    with gdal.ExceptionMgr():
        gdal.VectorTranslate(name, source, layerCreationOptions=list(options)).Close()
    return os.path.abspath(name)


def cover():
    return raster("cover.tif", np.ones((1, BLOCKS), np.uint8))


def cut_short(path, share=0.9):
    os.truncate(path, int(os.path.getsize(path) * share))


@pytest.mark.parametrize(("name", "output"), [("ref.shp", "ref.dbf"), ("ref.tif", "ref.tif.vat.dbf")])
def test_no_output_replaces_a_companion_of_an_input(name, output):
    if name == "ref.tif":
        reference = shutil.copy(cover(), name)
        os.rename(Path(vector("table.shp", [None], Value=[1], Name=["Oak"])).with_suffix(".dbf"), output)
    else:
        reference = blocks(name)
    refused("input", "assess", INPUT=cover(), REFERENCE=reference, METRICS=output)


def test_an_inputs_files_are_its_sheets_companions_and_archives():
    image("a.tif", options=["TFW=YES"])
    text_file("a.qml", "<qgis/>")
    text_file("a.html", "an earlier report")
    mosaic("inner.vrt", ["a.tif", f"/vsizip/{zipped('b.zip', image('b.tif'))}/폴더/b.tif"])
    names = {Path(file).name for file in describe(mosaic("outer.vrt", ["inner.vrt"])).files}
    assert names == {"outer.vrt", "inner.vrt", "a.tif", "a.tfw", "a.qml", "b.zip"}


@pytest.mark.parametrize(
    ("name", "part"),
    [(f"b.{end}", f"b.{end}") for end in ("shp", "fgb", "gpkg", "sqlite", "geojson", "geojsonl", "gml")]
    + [("b.shp", "b.dbf"), ("b.shp", "b.shx"), ("b.tab", "b.dat")],
)
def test_a_vector_file_that_is_cut_short_is_refused(name, part):
    path = blocks(name)
    run("blockhistograms", BLOCKS=path, COVER=cover(), OUTPUT="whole.gpkg")
    close_layers()
    assert len(records("whole.gpkg")) == BLOCKS
    cut_short(part, 0.97)
    refused(
        f"incomplete or damaged|cannot be .*{name}",
        "blockhistograms",
        BLOCKS=path,
        COVER="cover.tif",
        OUTPUT="part.gpkg",
    )
    refused("incomplete or damaged", "assess", INPUT="cover.tif", REFERENCE=path)
    with pytest.raises(LandsightError):
        VectorFile(path).read(["class"])


def test_a_flatgeobuf_that_ends_between_two_features_is_refused():
    path = blocks("b.fgb", ["SPATIAL_INDEX=NO"])
    data = Path(path).read_bytes()
    end = 12 + int.from_bytes(data[8:12], "little")  # The header and each feature begin with their length.
    for _ in range(BLOCKS // 2):
        end += 4 + int.from_bytes(data[end : end + 4], "little")
    os.truncate(path, end)
    refused("incomplete or damaged", "blockhistograms", BLOCKS=path, COVER=cover(), OUTPUT="out.gpkg")


def test_a_zipped_shapefile_that_was_cut_short_is_refused():
    blocks("b.shp")
    assert run("assess", INPUT=cover(), REFERENCE=zipped("whole.zip", *Path().glob("b.*")))["OVERALL_ACCURACY"] == 1
    cut_short("b.dbf")
    refused("incomplete or damaged", "assess", INPUT="cover.tif", REFERENCE=zipped("part.zip", *Path().glob("b.*")))


def test_filters_deleted_rows_and_null_geometries_are_no_damage():
    path = vector("b.shp", [cells(0, 0, 1, 1), None, cells(2, 0, 3, 1), cells(3, 0, 4, 1)], number=[0, 1, 2, 3])
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_UPDATE, open_options=["AUTO_REPACK=NO"])
        dataset.GetLayer(0).DeleteFeature(2)
        dataset.Close()
    assert VectorFile(path).read(["number"]).columns == [[0, 1, 3]]
    run("blockhistograms", BLOCKS=path, COVER=cover(), OUTPUT="all.gpkg")
    assert column("all.gpkg", "number") == [0, 1, 3]
    layer = QgsVectorLayer(path)
    layer.setSubsetString('"number" > 0')
    run("blockhistograms", BLOCKS=layer, COVER="cover.tif", OUTPUT="some.gpkg")
    assert column("some.gpkg", "number") == [1, 3]


@pytest.mark.parametrize(("name", "driver"), [("a.tif", "GTiff"), ("a.png", "PNG"), ("a.bin", "ENVI")])
def test_a_raster_that_is_cut_short_is_refused(name, driver):
    path = translated(name, image(shape=(200, 200)), format=driver)
    run("classifyndvi", INPUT=path, **NDVI)
    sheets = mosaic("sheets.vrt", [path])
    cut_short(path, 0.8)
    refused("incomplete or damaged", "classifyndvi", INPUT=path, **NDVI)
    refused(name, "classifyndvi", INPUT=sheets, **NDVI)


def test_a_missing_sheet_is_named():
    sheets = mosaic("outer.vrt", [mosaic("inner.vrt", [image("a.tif"), image("b.tif")])])
    os.remove("b.tif")
    refused("b.tif, which is missing", "classifyndvi", INPUT=sheets, **NDVI)


def test_every_layer_of_a_geopackage_is_a_sheet():
    path = vector("sheets.gpkg", [cells(0, 0, 10, 10)], L3_CODE=["311"])
    others = [vector("east.gpkg", [cells(10, 0, 20, 10)], L3_CODE=["321"]), vector("notes.gpkg", ["POINT(0 0)"])]
    with gdal.ExceptionMgr():
        for other in others:
            gdal.VectorTranslate(path, other, accessMode="update").Close()
    run("prepareegis", LAYERS=[path], OUTPUT="cover.gpkg")
    assert [(row["sheet"], row["class"]) for row in records("cover.gpkg")] == [("sheets", 311), ("east", 321)]


def test_a_polygon_without_a_code_holds_no_ground_and_a_second_code_is_reported():
    square, east = cells(0, 0, 10, 10), cells(10, 0, 20, 10)
    first = vector("first.shp", [square, east, cells(20, 0, 30, 10)], L3_CODE=[None, "311", None])
    second = vector("second.shp", [square, east, cells(25, 0, 35, 10)], L3_CODE=["321", "331", "711"])
    emptied = QgsVectorLayer(vector("emptied.shp", [square], L3_CODE=["111"]))
    emptied.startEditing()
    emptied.deleteFeature(0)
    log = run("prepareegis", LAYERS=[emptied, first, second], OUTPUT="cover.gpkg")["log"]
    emptied.rollBack()
    assert {row["class"]: row["shape"].area for row in records("cover.gpkg")} == {311: 100, 321: 100, 711: 100}
    assert "with another code, where the first was kept: 1" in log


def test_the_level_is_judged_on_all_of_a_sheet(monkeypatch):
    monkeypatch.setattr("landsight.core.rasters.vectors.BATCH", 2)
    path = vector("a.shp", [cells(at, 0, at + 1, 1) for at in range(5)], L3_CODE=[None, None, "310", "310", "321"])
    run("prepareegis", LAYERS=[path], OUTPUT="cover.gpkg")
    assert column("cover.gpkg", "class")[-1] == 321


def with_control_points(bend):
    def edit(dataset):
        places = [(0, 0), (60, 0), (0, 40), (60, 40)]
        points = [gdal.GCP(LEFT + 2 * x + bend * x * y, TOP - 2 * y, 0, x, y) for x, y in places]
        dataset.SetGCPs(points, spatial_reference("EPSG:5186"))

    return image(crs=None, edit=edit)


@pytest.mark.parametrize("given_as", [str, loaded])
def test_control_points_place_the_map_or_the_run_is_refused(given_as):
    run("classifyndvi", INPUT=given_as(with_control_points(bend=0)), **NDVI)
    assert opened("map.tif").GetGeoTransform() == pytest.approx((LEFT, 2, 0, TOP, 0, -2), abs=1e-6)
    assert opened("map.tif").GetSpatialRef().GetAuthorityCode(None) == "5186"
    refused("control points.*Warp", "classifyndvi", INPUT=given_as(with_control_points(bend=0.01)), **NDVI)


def test_a_sensor_model_alone_is_refused_and_beside_a_geotransform_ignored():
    def polynomial(term):
        return " ".join("1" if index == term else "0" for index in range(20))

    model = {f"{name}_{part}": "1" for name in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT") for part in ("OFF", "SCALE")}
    model |= {"LINE_NUM_COEFF": polynomial(2), "SAMP_NUM_COEFF": polynomial(1)}
    model |= {"LINE_DEN_COEFF": polynomial(0), "SAMP_DEN_COEFF": polynomial(0)}
    raw = image("raw.tif", crs=None, edit=lambda dataset: dataset.SetMetadata(model, "RPC"))
    refused("RPC.*Warp", "classifyndvi", INPUT=raw, **NDVI)
    ortho = image("ortho.tif", edit=lambda dataset: dataset.SetMetadata(model, "RPC"))
    run("classifyndvi", INPUT=QgsRasterLayer(ortho), **NDVI)
    assert opened("map.tif").GetGeoTransform() == (LEFT, 1, 0, TOP, 0, -1)


@pytest.mark.parametrize("option", ["GEOREF_SOURCES=WORLDFILE,INTERNAL", "OVERVIEW_LEVEL=0"])
def test_open_options_are_honoured(option):
    path = image(edit=lambda dataset: dataset.BuildOverviews("NONE", [2]))
    with gdal.ExceptionMgr(), gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.BuildOverviews("NEAREST", [2])
    text_file("image.tfw", "3\n0\n0\n-3\n1001.5\n1998.5\n")
    layer = loaded(f"{path}|option:{option}", "image")
    run("classifyndvi", INPUT=layer, **NDVI)
    assert QgsRasterLayer("map.tif").extent() == layer.extent()
    with gdal.ExceptionMgr():
        plain = translated("plain.tif", gdal.OpenEx(path, open_options=[option]))
    assert np.array_equal(
        pixels("map.tif"), pixels(run("classifyndvi", INPUT=plain, **NDVI | {"OUTPUT": "b.tif"})["OUTPUT"])
    )
    refused("input", "classifyndvi", INPUT=layer, **NDVI | {"OUTPUT": path})


def test_a_subdataset_is_read_and_a_file_of_several_names_them():
    for name, left in (("west", LEFT), ("east", LEFT + 500)):
        source = raster(f"{name}.tif", forest_scene((40, 60))[0], transform=(left, 1, 0, TOP, 0, -1))
        translated(
            "both.gpkg", source, creationOptions=["APPEND_SUBDATASET=YES", f"RASTER_TABLE={name}", "TILE_FORMAT=PNG"]
        )
    refused("subdatasets.*west.*east", "classifyndvi", INPUT="both.gpkg", **NDVI)
    run("classifyndvi", INPUT=QgsRasterLayer(f"GPKG:{Path('both.gpkg').absolute()}:east"), **NDVI)
    assert opened("map.tif").GetGeoTransform()[0] == LEFT + 500


def test_a_layer_that_is_drawn_elsewhere_than_its_file_is_refused():
    layer = loaded(image(), "image")
    os.replace(image("new.tif", transform=(LEFT + 500, 1, 0, TOP, 0, -1)), "image.tif")
    refused("add it to the project again", "classifyndvi", INPUT=layer, **NDVI)


@pytest.mark.parametrize("transform", [(LEFT, 0.8, 0.3, TOP, 0.6, -2), (LEFT, 1, 0, TOP, 0, 1)])
def test_a_layers_own_crs_and_odd_grid_are_kept(transform):
    layer = loaded(image(transform=transform))
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:5187"))
    run("classifyndvi", INPUT=layer, **NDVI)
    assert opened("map.tif").GetGeoTransform() == transform
    assert opened("map.tif").GetSpatialRef().GetAuthorityCode(None) == "5187"


def test_nodata_is_as_the_layer_has_it():
    mapped = raster("mapped.tif", [[1, 1, 2, 2]])
    layer = loaded(raster("truth.tif", [[1, 2, 2, 9]], nodata=2))
    layer.dataProvider().setUseSourceNoDataValue(1, False)
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(5, float("nan"))])
    assert run("assess", INPUT=mapped, REFERENCE=layer)["OVERALL_ACCURACY"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("name", "is_mask"), [("Transparency (pair)", True), ("Third", True), ("NIR_1", False)])
def test_only_an_alpha_band_named_as_infrared_does_not_mask(name, is_mask):
    path = raster(
        "a.tif", [[[9, 9]]] * 3 + [[[0, 255]]], names=("", "", "", name), options=["PHOTOMETRIC=RGB", "ALPHA=YES"]
    )
    found = describe(path)
    assert (found.read(found.grid.whole, (1, 2, 3)).valid is not None) == is_mask


class Meddler(Log):
    """Does something to the inputs at the run's first report of progress."""

    def __init__(self, action):
        super().__init__()
        self._actions = [action]
        self.progressChanged.connect(lambda percent: self._actions and percent and self._actions.pop()())


def test_a_sheet_replaced_during_the_run_is_noticed_and_saved_statistics_are_not():
    sheets = mosaic("sheets.vrt", [image("a.tif"), image("b.tif", transform=(LEFT + 60, 1, 0, TOP, 0, -1))])

    def save_statistics():
        with gdal.ExceptionMgr(), gdal.Open(sheets) as dataset:
            dataset.GetRasterBand(1).ComputeStatistics(False)

    run("classifyndvi", log=Meddler(save_statistics), INPUT=sheets, **NDVI)
    assert "STATISTICS" in Path(sheets).read_text()
    os.remove("map.tif")
    with pytest.raises(QgsProcessingException, match=r"a\.tif was changed"):
        run("classifyndvi", log=Meddler(lambda: os.replace(image("new.tif", seed=1), "a.tif")), INPUT=sheets, **NDVI)
    assert not Path("map.tif").exists()


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_run_resumes_only_on_the_same_zip(is_replaced):
    source = f"/vsizip/{zipped('image.zip', image(shape=(128, 256), pixel=0.6))}/폴더/image.tif"
    settings = {"INPUT": source, "TILE_SIZE": 64, "PRECISION": "exact", "OUTPUT": "map.tif", "VALUE_RANGE": "0,255"}
    with pytest.raises(QgsProcessingException):
        run("segment", log=Log(cancel_at=40), **settings)
    if is_replaced:
        values = pixels("image.tif")
        values[:, 0, 0] += 1  # too little to show in the image's sampled statistics
        zipped("image.zip", raster("image.tif", values, names=BGRN, pixel=0.6))
    assert ("Resuming" in run("segment", **settings)["log"]) != is_replaced


@pytest.mark.parametrize("seed", range(4))
def test_gaps_in_nested_mosaics_are_nodata(seed):
    """No sheet holds a 0, so GDAL's own reading shows where the gaps are."""
    rng = np.random.default_rng(seed)

    def sheet(name):
        left, top = 2 * rng.integers(0, 20, 2)
        return raster(name, np.ones((10, 10), np.uint8), transform=(LEFT + left, 1, 0, TOP - top, 0, -1))

    inner = [mosaic(f"{group}.vrt", [sheet(f"{group}{number}.tif") for number in range(3)]) for group in "ab"]
    joined = mosaic("joined.vrt", [*inner, sheet("c.tif")])
    finer = translated("finer.vrt", joined, srcWin=[2, 4, 20, 20], width=40, height=40)
    for path in (joined, finer):
        found = describe(path)
        valid = found.read(found.grid.whole).valid
        assert np.array_equal(np.ones(found.grid.whole.shape, bool) if valid is None else valid, pixels(path) > 0)
    mapped = raster("mapped.tif", np.ones((50, 50), np.uint8))
    assert run("assess", INPUT=mapped, REFERENCE=joined)["OVERALL_ACCURACY"] == 1


def test_a_zip_with_one_raster_is_that_raster():
    expected = pixels(run("classifyndvi", INPUT=image(), **NDVI | {"OUTPUT": "plain.tif"})["OUTPUT"])
    preview = translated("preview.png", "image.tif")
    run("classifyndvi", INPUT=zipped("image.zip", "image.tif", preview), **NDVI)
    assert np.array_equal(pixels("map.tif"), expected)
    assert run("assess", INPUT="map.tif", REFERENCE=zipped("truth.zip", "plain.tif"))["OVERALL_ACCURACY"] == 1
    refused("holds 2 rasters", "classifyndvi", INPUT=zipped("two.zip", "image.tif", "plain.tif"), **NDVI)
    cut_short("image.zip")
    refused("incomplete or damaged", "classifyndvi", INPUT="image.zip", **NDVI)


def test_gaps_in_a_mosaic_are_no_objects():
    places = [(LEFT + left, 1, 0, TOP, 0, -1) for left in (0, 20)]
    sheets = [raster(f"{at}.tif", np.ones((10, 10), np.uint8), transform=places[at]) for at in range(2)]
    regions = Regions(describe(mosaic("outer.vrt", [mosaic("inner.vrt", sheets)])))
    assert regions.read(["class"]).columns == [[1, 1]]
