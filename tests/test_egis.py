"""Merging EGIS sheets, and recognising their codes in a reference."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsVectorLayer
from support import (
    BGRN,
    LEFT,
    TOP,
    cells,
    column,
    metric,
    pixels,
    raster,
    records,
    refused,
    run,
    text_file,
    vector,
)

from landsight.core.labels import egis
from landsight.core.legend import rgb
from landsight.core.rasters.raster import describe

# In the header of a .dbf file, this byte names the code page.
DBF_CODE_PAGE_BYTE = 29
DBF_KOREAN = 0x4E

# EPSG:5186 as the sheets describe it.
ITRF2000_TM = (
    'PROJCS["PCS_ITRF2000_TM",GEOGCS["GCS_ITRF_2000",DATUM["D_ITRF_2000",SPHEROID["GRS_1980",6378137.0,298.257222101]],'
    'PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],'
    'PARAMETER["False_Easting",200000.0],PARAMETER["False_Northing",600000.0],PARAMETER["Central_Meridian",127.0],'
    'PARAMETER["Scale_Factor",1.0],PARAMETER["Latitude_Of_Origin",38.0],UNIT["Meter",1.0]]'
)


def sheet(name, shapes, codes, field="L3_CODE"):
    """Writes a shapefile as it is downloaded: text codes, CP949 without a .cpg, and a CRS without a code."""
    columns = {field: list(map(str, codes)), "NAME": ["활엽수림"] * len(codes)}
    if field == "L3_CODE":
        coarser = {f"L{level}_CODE": [str(egis.at_level(code, level)) for code in codes] for level in (1, 2)}
        columns = coarser | columns
    path = Path(vector(name, shapes, options=["ENCODING=CP949"], **columns))
    path.with_suffix(".cpg").unlink()
    path.with_suffix(".prj").write_text(ITRF2000_TM)
    table = bytearray(path.with_suffix(".dbf").read_bytes())
    table[DBF_CODE_PAGE_BYTE] = DBF_KOREAN
    path.with_suffix(".dbf").write_bytes(table)
    return str(path)


def squares(count, first=0):
    """Squares of 100 square metres, side by side."""
    return [cells(10 * n, 0, 10 * n + 10, 10) for n in range(first, first + count)]


def level_one(name, values):
    """Writes a level-1 GeoTIFF sheet: the values 1 to 7, in the colours of the codes 100 to 700."""

    def paint(dataset):
        colours = gdal.ColorTable()
        for value in range(1, 8):
            colours.SetColorEntry(value, rgb(egis.covers()[100 * value].colour))
        dataset.GetRasterBand(1).SetColorTable(colours)

    return raster(name, values, pixel=10, nodata=256, edit=paint)


def areas(path="cover.gpkg"):
    """The total area of each class."""
    totals = {}
    for row in records(path):
        totals[row["class"]] = totals.get(row["class"], 0) + row["shape"].area
    return totals


def test_duplicate_overlapping_zipped_and_invalid_sheets_count_once():
    bow_tie = shapely.Polygon([(LEFT + 40, TOP), (LEFT + 50, TOP - 10), (LEFT + 50, TOP), (LEFT + 40, TOP - 10)])
    first = sheet("seoul/37608056.shp", squares(2), [311, 154])
    sheet("gyeonggi/37608056.shp", squares(2), [311, 154])
    sheet("packed/37608057.shp", [cells(15, 0, 30, 10), bow_tie, None], [321, 711, 711])
    with zipfile.ZipFile("inner.zip", "w") as archive:
        for path in Path("packed").iterdir():
            archive.write(path, f"세분류/{path.name}")
    with zipfile.ZipFile("download.zip", "w") as archive:
        archive.write("inner.zip")
    results = run(
        "prepareegis", LAYERS=[QgsVectorLayer(first, "37608056"), "gyeonggi", "download.zip"], OUTPUT="cover.gpkg"
    )
    assert areas() == pytest.approx({311: 100, 154: 100, 321: 100, 711: 50})
    assert shapely.is_valid(column("cover.gpkg", "shape")).all()
    assert column("cover.gpkg", "name_ko")[0] == "활엽수림"
    assert column("cover.gpkg", "name_en")[0] == "Broadleaf forest"
    assert "Duplicate polygons dropped: 2" in results["log"]
    assert "repaired: 1" in results["log"]
    layer = QgsVectorLayer("cover.gpkg")
    assert layer.crs().authid() == "EPSG:5186"
    colours = {category.value(): category.symbol().color().name() for category in layer.renderer().categories()}
    assert colours[311] == "#33a02c"


@pytest.mark.parametrize(
    ("field", "name"),
    [("CODE", "채광지역"), ("LV2_CODE", "채광지역"), ("L2_CODE", "자연나지"), ("l2_code", "자연나지")],
)
def test_each_edition_keeps_its_meanings(field, name):
    run("prepareegis", LAYERS=[sheet("376081.shp", squares(2), [610, 310], field)], OUTPUT="cover.gpkg")
    assert column("cover.gpkg", "name_ko") == [name, "활엽수림"]


def test_levels_and_class_maps():
    sheets = [
        sheet("376081.shp", squares(2, 2), [710, 320], "L2_CODE"),
        sheet("37608056.shp", squares(3), [311, 331, 154]),
    ]
    run("prepareegis", LAYERS=sheets, OUTPUT="cover.gpkg")
    assert areas() == pytest.approx({310: 100, 330: 100, 150: 100, 320: 100})
    run("prepareegis", LAYERS=sheets, LEVEL=1, OUTPUT="cover.gpkg")
    assert areas() == pytest.approx({300: 300, 100: 100})
    refused("level-2 sheet", "prepareegis", LAYERS=sheets, LEVEL=3, OUTPUT="cover.gpkg")
    # A level-2 code in the table stands for its level-3 codes.
    table = text_file("types.csv", "code,class,name\n310,1,활엽수\n330,,\n*,3,기타")
    run("prepareegis", LAYERS=sheets[1:], CLASS_MAP=table, OUTPUT="cover.gpkg")
    assert [(row["class"], row["name_ko"]) for row in records("cover.gpkg")] == [(1, "활엽수"), (3, "기타")]
    refused(
        "does not look like an EGIS sheet",
        "prepareegis",
        LAYERS=[vector("other.shp", squares(1), class_=[5])],
        OUTPUT="cover.gpkg",
    )


def test_raw_and_prepared_sheets_are_forest_types_beside_a_vegetation_map():
    raw = sheet("37608056.shp", squares(4), [311, 321, 331, 154])
    run("prepareegis", LAYERS=[raw], OUTPUT="cover.gpkg")
    for reference in (raw, "cover.gpkg"):
        results = run(
            "assess", INPUT=raster("map.tif", [[1, 2, 1, 1]], pixel=10), REFERENCE=reference, METRICS="metrics.gpkg"
        )
        assert results["OVERALL_ACCURACY"] == pytest.approx(2 / 3)
        assert metric("metrics.gpkg", "left_out") == {"Left out by the class map": 1}
        assert "recognised as EGIS" in results["log"]
    coarser = raster("level2.tif", [[310, 320, 330, 110]], dtype="uint16", pixel=10)
    assert run("assess", INPUT=coarser, REFERENCE=raw)["OVERALL_ACCURACY"] == 0.75


def test_corine_is_not_taken_for_egis():
    corine = vector("clc.gpkg", squares(2), code=["311", "321"])
    refused("share no class", "assess", INPUT=raster("map.tif", [[1, 2]], pixel=10), REFERENCE=corine)


def test_level_one_never_scores_forest_types():
    coarse = level_one("2010y_37612.tif", [[3, 3, 1, 2]])
    run("prepareegis", LAYERS=[coarse], OUTPUT="cover.gpkg")
    mapped = raster("map.tif", [[1, 2, 3, 3]], pixel=10)
    image = raster("image.tif", np.ones((4, 1, 4), np.uint8), names=BGRN, pixel=10)
    forest_types = text_file("types.csv", "code,class\n310,1\n*,3")
    for reference in (coarse, "cover.gpkg"):
        refused("level 1.*forest types", "assess", INPUT=mapped, REFERENCE=reference)
        refused("level 1.*forest types", "classifyndvi", INPUT=image, REFERENCE=reference, OUTPUT="ndvi.tif")
        refused("level 1.*forest types", "assess", INPUT=mapped, REFERENCE=reference, CLASS_MAP=forest_types)
        # Forest as a whole can be scored, by its stored value or by its code.
        for forest in (3, 300):
            table = text_file("forest.csv", f"code,class\n{forest},1\n*,3")
            assert run("assess", INPUT=mapped, REFERENCE=reference, CLASS_MAP=table)["OVERALL_ACCURACY"] == 0.75


def test_the_real_level_one_sheets(data):
    sheets = sorted(map(str, (data / "egis/level1").glob("*.tif")))
    run("prepareegis", LAYERS=sheets, OUTPUT="cover.gpkg")
    with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
        gdal.BuildVRT("mosaic.vrt", sheets, VRTNodata=0).Close()
        counts = np.bincount(pixels("mosaic.vrt").ravel())
    query = "select sum(ST_Area(geom)), min(ST_Area(geom)) from cover group by class order by class"
    with gdal.OpenEx("cover.gpkg") as cover, cover.ExecuteSQL(query) as rows:
        totals, smallest = np.array([(row[0], row[1]) for row in rows]).T
    pixel_area = 30 * 30
    assert totals == pytest.approx(pixel_area * counts[1:8], rel=1e-9)
    assert smallest.min() > pixel_area - 1, "cutting overlaps must leave no slivers"
    for reference in ("cover.gpkg", sheets[1]):
        results = run("assess", INPUT=sheets[1], REFERENCE=reference, METRICS="metrics.gpkg")
        assert results["OVERALL_ACCURACY"] == 1
        assert metric("metrics.gpkg", "count")[None] == describe(sheets[1]).grid.width * 934


def test_the_code_table_equals_the_published_one(data):
    with (data / "egis/codes.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            cover = egis.covers()[int(row["code"])]
            assert cover.name_ko == row["name_ko"]
            assert rgb(cover.colour) == (int(row["r"]), int(row["g"]), int(row["b"]))
            assert egis.level_of(cover.code) == int(row["level"])
