"""References as agencies and other tools really write them are paired rightly, or refused."""

import numpy as np
import pytest
from osgeo import gdal
from support import cells, metric, mosaic, pixels, raster, refused, run, text_file
from test_class_pairing import TYPES, accuracy, named, names_of, strips

from landsight.core.geo.learnt_ground import ground_as_text
from landsight.core.labels.names import meaning
from landsight.core.legend import Entry, to_json

WORLDCOVER = {
    10: "Tree cover", 20: "Shrubland", 30: "Grassland", 40: "Cropland", 50: "Built-up", 60: "Bare / sparse vegetation",
    70: "Snow and ice", 80: "Permanent water bodies", 90: "Herbaceous wetland", 95: "Mangroves", 100: "Moss and lichen",
}  # fmt: skip
DYNAMIC_WORLD = {
    0: "water", 1: "trees", 2: "grass", 3: "flooded_vegetation", 4: "crops", 5: "shrub_and_scrub", 6: "built",
    7: "bare", 8: "snow_and_ice",
}  # fmt: skip


@pytest.mark.parametrize(("legend", "trees", "grass", "water"), [(WORLDCOVER, 10, 30, 80), (DYNAMIC_WORLD, 1, 2, 0)])
def test_land_cover_without_forest_types_is_compared_as_forest_or_not(legend, trees, grass, water):
    mapped = named("map.tif", [[1, 2, 3, 3, 3]], TYPES)
    reference = named("cover.tif", [[trees, trees, trees, grass, water]], legend)
    results = run("assess", INPUT=mapped, REFERENCE=reference)
    assert results["OVERALL_ACCURACY"] == 4 / 5
    assert results["MEAN_IOU"] == pytest.approx(2 / 3)
    assert "WARNING" not in results["log"]


def test_ndvi_is_fitted_to_forest_or_not_where_land_cover_has_too_many_classes():
    codes = list(WORLDCOVER)
    near_infrared = [200 if code in (10, 95) else 60 for code in codes]
    image = raster("image.tif", [[[50] * len(codes)], [near_infrared]], names=("red", "nir"))
    run("classifyndvi", INPUT=image, REFERENCE=named("cover.tif", [codes], WORLDCOVER), OUTPUT="ndvi.tif")
    assert names_of("ndvi.tif") == {1: "Forest", 2: "Non-forest"}
    assert pixels("ndvi.tif")[0].tolist() == [1 if code in (10, 95) else 2 for code in codes]


def test_ndvi_is_fitted_to_forest_types_where_the_ground_has_only_one():
    nlcd = {41: "Deciduous Forest", 42: "Evergreen Forest", 43: "Mixed Forest", 52: "Shrub/Scrub", 11: "Open Water"}
    image = raster("image.tif", [[[50] * 4], [[200, 190, 70, 20]]], names=("red", "nir"))
    run("classifyndvi", INPUT=image, REFERENCE=named("nlcd.tif", [[41, 43, 52, 11]], nlcd), OUTPUT="ndvi.tif")
    assert (pixels("ndvi.tif")[0].tolist(), names_of("ndvi.tif")) == ([1, 1, 3, 3], TYPES)


def test_a_plantation_is_not_other_cover():
    truth = strips("truth.gpkg", class_=["Plantation", "Plantation", "Water"])
    assert accuracy(named("map.tif", [[1, 2, 3]], TYPES), truth) == 1


def test_forest_beside_one_type_is_not_left_out():
    mapped = named("map.tif", [[1, 2, 3]], TYPES)
    refused("not clear", "assess", INPUT=mapped, REFERENCE=strips("truth.gpkg", class_=["Forest", "Pine", "Water"]))


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("deciduous", "broadleaved trees;Frondosas;DBF;물푸레나무;HardWood"),
        ("coniferous", "ConiferousForest;Conifères;Coníferas;ENF"),
        ("mixed", "mixed zones"),
        ("non-forest", "all non-tree covered areas;Deforested"),
        ("unknown", "outside area;unclassifiable (no satellite image available, or clouds, shadows, or snow)"),
    ],
)
def test_more_public_names_are_known(kind, names):
    assert {name: meaning(name).kind for name in names.split(";")} == dict.fromkeys(names.split(";"), kind)


def test_the_most_detailed_names_of_an_attribute_table_are_used():
    columns = {
        "LABEL1": ["Forest and semi natural areas", "Forest and semi natural areas", "Agricultural areas"],
        "LABEL3": ["Broad-leaved forest", "Coniferous forest", "Pastures"],
    }

    def add_table(dataset):
        table = gdal.RasterAttributeTable()
        table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
        for heading in columns:
            table.CreateColumn(heading, gdal.GFT_String, gdal.GFU_Generic)
        for row, value in enumerate([23, 24, 18]):
            table.SetValueAsInt(row, 0, value)
            for column, texts in enumerate(columns.values(), 1):
                table.SetValueAsString(row, column, texts[row])
        dataset.GetRasterBand(1).SetDefaultRAT(table)

    corine = raster("corine.tif", [[23, 24, 24, 18]], edit=add_table)
    assert accuracy(named("map.tif", [[1, 2, 1, 3]], TYPES), corine) == 0.75


def test_a_coarser_field_does_not_merge_the_classes():
    truth = strips("truth.gpkg", class_=[1, 2, 2, 3], cover=["Forest", "Forest", "Forest", "Other"])
    assert accuracy(named("map.tif", [[1, 2, 1, 3]], TYPES), truth) == 0.75


@pytest.mark.parametrize(
    "fields", [("MC_ID", "MC_info"), ("macroclass_id", "macroclass_name"), ("Classvalue", "Classname")]
)
def test_training_files_of_other_tools_need_no_field(fields):
    columns = dict(zip(fields, ([2, 1, 7], ["Broadleaf", "Conifer", "Water"]), strict=True))
    assert accuracy(named("map.tif", [[1, 2, 3]], TYPES), strips("truth.gpkg", C_ID=[4, 5, 6], **columns)) == 1


def test_unknown_names_with_the_numbers_of_the_map_are_paired_by_them():
    mapped = named("map.tif", [[1, 2, 3, 3]], TYPES)
    truth = named("truth.tif", [[1, 2, 3, 1]], {1: "Lehti", 2: "Havu", 3: "Muu"})
    results = run("assess", INPUT=mapped, REFERENCE=truth)
    assert results["OVERALL_ACCURACY"] == 0.75
    assert "paired by their numbers: 1 Lehti; 2 Havu; 3 Muu." in results["log"]
    assert "WARNING" not in results["log"]
    renumbered = named("renumbered.tif", [[2, 1, 3, 3]], {1: "Conifer", 2: "Lehti", 3: "Muu"})
    refused("2 Lehti", "assess", INPUT=mapped, REFERENCE=renumbered)


def test_unknown_names_are_refused_where_the_ground_contradicts_their_numbers():
    mapped = named("map.tif", [[1, 1, 2, 3]], TYPES)
    truth = named("truth.tif", [[2, 2, 1, 3]], {1: "Havu", 2: "Lehti", 3: "Other"})
    refused(r"1,\?,Havu", "assess", INPUT=mapped, REFERENCE=truth)
    refused(r"1,\?,Havu", "objectiou", INPUT=mapped, REFERENCE=truth, OUTPUT="objects.gpkg")


@pytest.mark.parametrize("with_table", [False, True])
def test_a_map_fitted_to_unknown_names_is_compared_with_a_map_of_forest_types(with_table):
    image = raster("image.tif", [[[50] * 4], [[100, 200, 50, 50]]], names=("red", "nir"))
    inputs = {"REFERENCE": named("truth.tif", [[1, 2, 3, 3]], {1: "Lehti", 2: "Havu", 3: "Muu"})}
    if with_table:
        inputs["CLASS_MAP"] = text_file("table.csv", "code,class,name\n1,1,Lehti\n2,2,Plantation\n3,3,Open land\n")
    run("classifyndvi", INPUT=image, OUTPUT="ndvi.tif", **inputs)
    run("comparemaps", MAPS=["ndvi.tif", named("net.tif", [[1, 2, 3, 1]], TYPES)], METRICS="metrics.gpkg", **inputs)
    assert [metric("metrics.gpkg", "overall_accuracy", map_name=name)[None] for name in ("ndvi", "net")] == [1, 0.75]
    if not with_table:
        swapped = named("swapped.tif", [[2, 1, 3, 3]], TYPES)
        refused(r"1,\?,Lehti", "comparemaps", MAPS=["ndvi.tif", swapped], **inputs)


def test_a_forest_mask_is_not_taken_for_conifers():
    truth = strips("forest.gpkg", FRTP_CD=list("120"))
    refused("code,class", "assess", INPUT=raster("mask.tif", [[1, 1, 0]]), REFERENCE=truth)


@pytest.mark.parametrize(("fill", "dtype"), [(255, np.uint8), (-9999, np.int16)])
def test_an_undeclared_fill_value_in_labels_is_no_class(fill, dtype):
    truth = raster("truth.tif", [[1, 2, 3, fill]], dtype=dtype)
    assert accuracy(raster("bare.tif", [[1, 2, 3, 3]]), truth) == 1
    assert accuracy(named("map.tif", [[1, 2, 3, 3]], TYPES), truth) == 1
    assert accuracy(raster("same.tif", [[1, 2, fill, fill]], dtype=dtype), truth) == 0.75
    image = raster("image.tif", [[[50] * 4], [[100, 200, 50, 70]]], names=("red", "nir"))
    assert run("classifyndvi", INPUT=image, REFERENCE=truth, OUTPUT="ndvi.tif")["CLASSES"] == "3,1,2"


def test_255_is_a_class_in_a_mask():
    image = raster("image.tif", [[[50, 50]], [[50, 200]]], names=("red", "nir"))
    results = run("classifyndvi", INPUT=image, REFERENCE=raster("mask.tif", [[0, 255]]), OUTPUT="ndvi.tif")
    assert results["CLASSES"] == "0,255"


def our_map(path, values, names, learnt=""):
    """Writes a class raster with the metadata of Landsight's maps."""
    legend = {value: Entry(value, name, "#123456") for value, name in names.items()}
    items = {"LANDSIGHT_CLASSES": to_json(legend), "LANDSIGHT_LEARNT_GROUND": learnt}
    return raster(path, values, edit=lambda dataset: dataset.SetMetadata(items))


def test_a_mosaic_of_maps_keeps_their_names_and_learnt_ground():
    ground = ground_as_text([("EPSG:5186", cells(0, 0, 2, 1))])
    sheet = our_map("map.tif", [[1, 2, 1, 2, 2, 2]], {1: "Coniferous", 2: "Deciduous"}, ground)
    nested = mosaic("outer.vrt", [mosaic("inner.vrt", [sheet])])
    assert accuracy(nested, strips("truth.gpkg", class_=["Conifer", *["Broadleaf"] * 5])) == 0.75
    other = our_map("other.tif", [[1, 2]], {1: "Deciduous", 2: "Coniferous"})
    refused("number their classes differently", "assess", INPUT=mosaic("both.vrt", [sheet, other]), REFERENCE=sheet)


def test_our_style_copied_to_a_reference_does_not_hide_other():
    entries = '<paletteEntry value="1" label="Deciduous" color="#ff0000" alpha="255"/>'
    entries += '<paletteEntry value="3" label="Other" color="#000000" alpha="0"/>'
    renderer = f'<rasterrenderer type="paletted" band="1"><colorPalette>{entries}</colorPalette></rasterrenderer>'
    text_file("truth.qml", f"<qgis><pipe>{renderer}</pipe></qgis>")
    assert accuracy(named("map.tif", [[1, 1]], TYPES), raster("truth.tif", [[1, 3]])) == 0.5


def test_labels_in_an_unknown_encoding_are_refused_and_not_merged():
    truth = strips("truth.gpkg", class_=["\ufffd\ufffd", "\ufffd\ufffd", "Forest"])  # as QGIS reads CP949 for UTF-8
    image = raster("image.tif", [[[50] * 3], [[50, 90, 200]]], names=("red", "nir"))
    refused("encoding", "classifyndvi", INPUT=image, REFERENCE=truth, OUTPUT="ndvi.tif")
