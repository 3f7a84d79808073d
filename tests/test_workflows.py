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
    lines = [shapely.LineString([(LEFT + x, TOP + 9), (LEFT + x, TOP - 109)]) for x in (0, 100, 200, 50)]
    lines += [shapely.LineString([(LEFT - 9, TOP - y), (LEFT + 209, TOP - y)]) for y in (0, 100)]
    streets = vector("streets.gpkg", moved(lines, crs), crs, highway=["primary"] * 3 + ["footway", None, None])
    run("streetstoblocks", STREETS=streets, blocks="blocks.gpkg")
    assert shapely.area(moved(column("blocks.gpkg", "shape"), "EPSG:5186", crs)) == pytest.approx(
        [92 * 92] * 2, rel=1e-3
    )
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
    assert sorted(category.label()[3:] for category in layer.renderer().categories()) == [
        "Forest 100%",
        "Slate roof 100%",
    ]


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
    image, truth = raster("image.tif", bands, names=BGRN, pixel=0.6), raster("truth.tif", labels, pixel=0.6)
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
