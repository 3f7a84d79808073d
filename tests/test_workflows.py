"""The shipped workflows, run from end to end."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from qgis.core import QgsVectorLayer
from support import (
    BGRN,
    LEFT,
    TOP,
    column,
    forest_scene,
    metric,
    moved,
    pixels,
    raster,
    records,
    run,
    vector,
)

from landsight.tools.headless import run_command


@pytest.mark.parametrize("crs", ["EPSG:5186", "EPSG:4326"])
def test_streets_to_blocks_to_types(crs):
    # Three roads from north to south and two from west to east enclose two squares of 100 m.
    # A footway crosses the first square, but does not divide it.
    north_south = [shapely.LineString([(LEFT + x, TOP + 9), (LEFT + x, TOP - 109)]) for x in (0, 100, 200, 50)]
    west_east = [shapely.LineString([(LEFT - 9, TOP - y), (LEFT + 209, TOP - y)]) for y in (0, 100)]
    highway = ["primary", "primary", "primary", "footway", None, None]
    streets = vector("streets.gpkg", moved(north_south + west_east, crs), crs, highway=highway)
    run("streetstoblocks", STREETS=streets, blocks="blocks.gpkg")
    blocks = moved(column("blocks.gpkg", "shape"), "EPSG:5186", crs)
    assert shapely.area(blocks) == pytest.approx([92 * 92, 92 * 92], rel=1e-3)  # The streets take 4 m on each side.

    cover = raster("cover.tif", [[8, 7]], pixel=100)
    run(
        "blocktypes",
        BLOCKS="blocks.gpkg",
        COVER=cover,
        PRESET="kurtz2012",
        CLUSTERS=2,
        block_types="types.gpkg",
        report="report.html",
    )
    assert sorted(column("types.gpkg", "cluster")) == [1, 2]
    layer = QgsVectorLayer("types.gpkg")
    # A label begins with the cluster's number, which may be either.
    labels = [category.label()[len("1: ") :] for category in layer.renderer().categories()]
    assert sorted(labels) == ["Forest 100%", "Slate roof 100%"]


def test_helsinki_from_streets_to_types(data):
    source = data / "urban/helsinki/helsinki_osm.gpkg"
    run("streetstoblocks", STREETS=f"{source}|layername=streets", blocks="blocks.gpkg")
    run(
        "blocktypes",
        BLOCKS="blocks.gpkg",
        COVER=f"{source}|layername=landuse",
        FIELD="landuse",
        CLUSTERS=4,
        block_types="types.gpkg",
    )
    rows = records("types.gpkg")
    assert 40 < len(rows) < 200
    assert all(row["covered_m2"] <= row["shape"].area * (1 + 1e-9) for row in rows)
    assert {row["cluster"] for row in rows} - {None} == {1, 2, 3, 4}


def test_the_forest_study_in_qgis_process():
    bands, labels = forest_scene((160, 160))
    image = raster("image.tif", bands, names=BGRN, pixel=0.6)
    truth = raster("truth.tif", labels, pixel=0.6)
    run_command(
        "foreststudy",
        INPUT=image,
        REFERENCE=truth,
        ndvi_map="ndvi.tif",
        deeplab_map="TEMPORARY_OUTPUT",
        report="report.html",
        metrics="metrics.gpkg",
    )
    assert np.mean(pixels("ndvi.tif") == labels) > 0.999
    assert metric("metrics.gpkg", "count", map_name="DeepLab")[None] == 160 * 160 / 2
    assert "“scoring” squares" in Path("report.html").read_text(encoding="utf-8")
