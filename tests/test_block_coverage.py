"""A barely covered block gets no type, and only the histogram's own fields decide the types."""

import numpy as np
import pytest
from support import cells, column, moved, raster, records, refused, run, text_file, vector

# Two blocks of each of two types, one that is 2 % on the cover, and one that is 2 % on valid pixels.
BLOCKS = [cells(left, 0, left + 10, 10) for left in (0, 10, 20, 30)] + [cells(39, 0, 40, 500), cells(40, 0, 90, 10)]
FOREIGN = [90.0, 1.0, 90.0, 1.0, 5.0, 5.0]


def cover_of(kind):
    if kind == "polygons":
        return vector("cover.gpkg", [cells(0, 0, 20, 10), cells(20, 0, 41, 10)], label=[1, 2])
    return raster("cover.tif", np.repeat([[1] * 20 + [2] * 21 + [0] * 49], 10, axis=0).astype(np.uint8), nodata=0)


def assert_two_pairs_and_two_nulls(path):
    first, second, third, fourth, *barely_covered = column(path, "cluster")
    assert first == second != third == fourth
    assert barely_covered == [None, None]


@pytest.mark.parametrize("kind", ["raster", "polygons"])
def test_the_workflow_leaves_out_barely_covered_blocks_and_other_shares(kind):
    blocks = vector("blocks.gpkg", BLOCKS, SHARE_x=FOREIGN, share_foreign=FOREIGN)
    common = {"BLOCKS": blocks, "COVER": cover_of(kind), "CLUSTERS": 2, "block_types": "types.gpkg"}
    run("blocktypes", **common)
    assert_two_pairs_and_two_nulls("types.gpkg")
    assert column("types.gpkg", "cover_frac") == pytest.approx([1, 1, 1, 1, 0.02, 0.02])
    assert column("types.gpkg", "share_foreign") == FOREIGN
    run("blocktypes", MIN_COVERAGE=0.02, **common)
    assert None not in column("types.gpkg", "cluster")


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "csv", "xlsx", "sqlite", "tab"])
def test_every_format_keeps_which_fields_are_the_histogram(suffix):
    blocks = vector("blocks.gpkg", BLOCKS, SHARE_x=FOREIGN, share_foreign=FOREIGN)
    run("blockhistograms", BLOCKS=blocks, COVER=cover_of("raster"), OUTPUT=f"shares.{suffix}")
    run("hsbdkmeans", INPUT=f"shares.{suffix}", CLUSTERS=2, OUTPUT="types.shp" if suffix == "shp" else "types.ods")
    assert_two_pairs_and_two_nulls("types.shp" if suffix == "shp" else "types.ods")


def test_a_second_histogram_replaces_the_first():
    other = raster("other.tif", np.tile(np.repeat([7, 8], 10), (10, 5)).astype(np.uint8))
    run("blockhistograms", BLOCKS=vector("blocks.gpkg", BLOCKS), COVER=other, OUTPUT="first.gpkg")
    run("blocktypes", BLOCKS="first.gpkg", COVER=cover_of("raster"), CLUSTERS=2, block_types="types.gpkg")
    assert_two_pairs_and_two_nulls("types.gpkg")


def test_histograms_that_an_earlier_version_wrote():
    columns = {
        "share_note": list("abcdef"),
        "share_foreign": FOREIGN,
        "share_1": [1.0, 1.0, 0.0, 0.0, 0.0, 0.0],
        "share_2": [0.0, 0.0, 1.0, 1.0, 1.0, 1.0],
        "main_class": [1, 1, 2, 2, 2, 2],
        "covered_m2": [100.0] * 4 + [10.0] * 2,
    }
    stored = vector("shares.gpkg", moved(BLOCKS, "EPSG:4326"), "EPSG:4326", **columns)
    results = run("hsbdkmeans", INPUT=stored, CLUSTERS=2, OUTPUT="types.gpkg")
    assert_two_pairs_and_two_nulls("types.gpkg")
    assert "2 less than 50% covered" in results["log"]


def test_blocks_that_are_all_barely_covered_are_refused():
    run("blockhistograms", BLOCKS=vector("b.gpkg", [cells(0, 0, 30, 90)]), COVER=cover_of("raster"), OUTPUT="s.gpkg")
    refused("lower MIN_COVERAGE", "hsbdkmeans", INPUT="s.gpkg", CLUSTERS=1, OUTPUT="types.gpkg")


def test_all_the_codes_decide_whether_a_cover_is_egis():
    # Only a few pixels of 310, which a sample misses, show that this is EGIS, where 100 also stands for 110.
    codes = np.full((2048, 2048), 110, np.uint16)
    codes[:, 1024:] = 210
    codes[-1, :3] = 310
    blocks = vector("blocks.gpkg", [cells(0, 0, 2048, 2048)])
    table = text_file("map.csv", "code,class\n100,1\n*,2")
    run("blockhistograms", BLOCKS=blocks, COVER=raster("cover.tif", codes), CLASS_MAP=table, OUTPUT="shares.gpkg")
    assert records("shares.gpkg")[0]["share_1"] == pytest.approx(0.5, abs=1e-5)


def test_histograms_from_another_tool_name_their_coverage():
    areas = {"share_1": [9.0, 8.0, 1.0, 2.0, 0.1, 0.1], "share_2": [1.0, 2.0, 9.0, 7.0, 0.1, 0.0]}
    blocks = vector("blocks.gpkg", BLOCKS, percent=[100.0, 100.0, 100.0, 90.0, 2.0, 1.0], **areas)
    run("hsbdkmeans", INPUT=blocks, COVERAGE_FIELD="percent", CLUSTERS=2, OUTPUT="types.gpkg")
    assert_two_pairs_and_two_nulls("types.gpkg")


def test_berlin_blocks_that_the_raster_barely_reaches(data):
    berlin = data / "urban/berlin"
    common = {"BLOCKS": berlin / "blocks_in_raster.gpkg", "COVER": berlin / "landcover_1m.tif", "CLUSTERS": 3}
    assert "The value 0 of" in run("blocktypes", block_types="types.gpkg", **common)["log"]
    table = text_file("map.csv", "code,class\n0,\n1,1\n*,2")
    run("blocktypes", CLASS_MAP=table, MIN_COVERAGE=0.9, block_types="types.gpkg", **common)
    for row in records("types.gpkg"):
        assert row["cover_frac"] == pytest.approx(row["cover"], abs=0.01)
        assert (row["cluster"] is None) == (row["cover"] < 0.9)
