"""Block histograms and block types, run through their Processing ids."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from qgis.core import QgsProcessingFeatureSourceDefinition, QgsProject, QgsVectorLayer
from sklearn.metrics import adjusted_rand_score
from support import LEFT, TOP, cells, column, moved, patchy, raster, records, refused, run, text_file, vector


def shares(path="shares.gpkg"):
    """The values of the share_ fields, block by block."""
    return [[value for key, value in row.items() if key.startswith("share_")] for row in records(path)]


def test_counts_equal_zonal_histogram_across_windows():
    rng = np.random.default_rng(0)
    cover = raster("cover.tif", patchy(rng, (1100, 2100), [1, 2, 3, 9]), nodata=9, options=["TILED=YES"])
    centres = shapely.points(LEFT + rng.uniform(0, 2100, 60), TOP - rng.uniform(0, 1100, 60))
    octagons = shapely.buffer(centres, rng.uniform(9, 150, 60), quad_segs=2)
    courtyards = shapely.buffer(centres, 4)
    blocks = vector("blocks.gpkg", shapely.difference(octagons, courtyards))
    run("blockhistograms", BLOCKS=blocks, COVER=cover, OUTPUT="shares.gpkg")
    run("native:zonalhistogram", INPUT_RASTER=cover, INPUT_VECTOR=blocks, OUTPUT="native.gpkg")
    counts = np.array([[row[f"HISTO_{value}"] for value in (1, 2, 3)] for row in records("native.gpkg")])
    pixels = np.array(column("shares.gpkg", "pixels"))
    assert np.array(shares()) * pixels[:, None] == pytest.approx(counts)
    assert column("shares.gpkg", "covered_m2") == pytest.approx(counts.sum(1))


def test_tiny_empty_and_broken_blocks_are_all_kept():
    bow_tie = shapely.Polygon([(LEFT, TOP), (LEFT + 2, TOP - 1), (LEFT + 2, TOP), (LEFT, TOP - 1)])
    tiny = cells(1.1, 0.1, 1.3, 0.3)
    outside = cells(50, 0, 60, 9)
    on_nodata = cells(2, 0, 3, 1)
    shapes = [tiny, outside, on_nodata, None, bow_tie]
    blocks = vector("blocks.gpkg", moved(shapes, "EPSG:4326"), "EPSG:4326", name=list("abcde"), share_1=[7.0] * 5)
    table = text_file("names.csv", "code,class,name\n1,1,Roof\n2,2,잔디")
    cover = raster("cover.tif", [[1, 2, 0]], nodata=0)
    run("blockhistograms", BLOCKS=blocks, COVER=cover, CLASS_MAP=table, OUTPUT="shares.gpkg")
    assert shares() == [[0, 1], [None, None], [None, None], [None, None], [0.5, 0.5]]
    assert column("shares.gpkg", "covered_m2") == pytest.approx([0.04, 0, 0, 0, 2])
    assert column("shares.gpkg", "name") == list("abcde")
    assert column("shares.gpkg", "old_share_1") == [7] * 5
    layer = QgsVectorLayer("shares.gpkg")
    assert layer.fields().field("share_2").alias() == "잔디"
    assert layer.crs().authid() == "EPSG:4326"

    run("hsbdkmeans", INPUT="shares.gpkg", CLUSTERS=2, OUTPUT="types.gpkg")
    assert [cluster is None for cluster in column("types.gpkg", "cluster")] == [False, True, True, True, False]


def test_polygon_cover_is_exact_and_overlaps_count_once():
    cover = vector(
        "cover.gpkg", [cells(0, 0, 10, 10), cells(0, 0, 2.5, 10), cells(10, 0, 12, 10)], use=["Park", "Lawn", None]
    )
    blocks = vector("blocks.gpkg", [cells(0, 0, 20, 10), cells(2, 0, 3, 1)])
    results = run("blockhistograms", BLOCKS=blocks, COVER=cover, OUTPUT="shares.gpkg")
    assert [(row["share_lawn"], row["share_park"]) for row in records("shares.gpkg")] == [(0.25, 0.75), (0.5, 0.5)]
    assert column("shares.gpkg", "covered_m2") == pytest.approx([100, 1])
    assert "Cover polygons overlap" in results["log"]

    far = vector("far.gpkg", [cells(900, 0, 910, 9)])
    refused("No block.*overlaps", "blockhistograms", BLOCKS=far, COVER=cover, OUTPUT="shares.gpkg")


def test_a_selection_is_honoured_among_layers_of_one_name():
    layers = [QgsVectorLayer(vector(f"{n}.gpkg", [cells(n, 0, n + 1, 1), cells(2, 0, 3, 1)]), "blocks") for n in (0, 1)]
    QgsProject.instance().addMapLayers(layers)
    layers[1].selectByIds([1])
    selected = QgsProcessingFeatureSourceDefinition(layers[1].id(), selectedFeaturesOnly=True)
    run("blockhistograms", BLOCKS=selected, COVER=raster("cover.tif", [[1, 2, 3]]), OUTPUT="shares.gpkg")
    QgsProject.instance().clear()
    assert column("shares.gpkg", "main_class") == [2]


def planted(order=slice(None), name="blocks.gpkg"):
    """Houses and terraces, each roofed in slate or in red tile: in the histograms the roof is the larger difference."""
    rng = np.random.default_rng(0)
    types, is_red = rng.integers(0, 2, (2, 120))
    roofs = 0.55 + 0.25 * types + rng.uniform(-0.03, 0.03, 120)
    columns = {
        "share_slate_roof": roofs * (1 - is_red),
        "share_9": roofs * is_red,
        "share_forest": 1 - roofs,
        "type": types,
        "key": np.arange(120),
    }
    shapes = np.array([cells(n % 12, n // 12, n % 12 + 1, n // 12 + 1) for n in range(120)])
    return vector(name, shapes[order], **{key: values[order] for key, values in columns.items()})


def test_hsbd_recovers_red_and_slate_types_where_manhattan_fails():
    common = {"INPUT": planted(), "CLUSTERS": 2, "TRUTH_FIELD": "type", "OUTPUT": "types.gpkg", "REPORT": "report.html"}
    plain = run("hsbdkmeans", **common)
    assert "plain Manhattan" in plain["log"]
    assert plain["KAPPA"] < 0.2
    results = run("hsbdkmeans", PRESET="kurtz2012", FIT_CURVE=True, TABLE="table.csv", **common)
    rand_index = adjusted_rand_score(column("types.gpkg", "type"), column("types.gpkg", "cluster"))
    assert results["KAPPA"] == results["F_MEASURE"] == rand_index == 1
    page = Path("report.html").read_text(encoding="utf-8")
    for words in ("Manhattan", "±", "Dendrogram", "7 stages", "Fit against", "data:image/png"):
        assert words in page
    layer = QgsVectorLayer("types.gpkg")
    for category in layer.renderer().categories():
        assert "Forest" in category.label()
        assert "roof" in category.label()


def test_the_written_table_gives_the_same_result_again():
    common = {"INPUT": planted(), "CLUSTERS": 4, "OUTPUT": "types.gpkg"}
    run("hsbdkmeans", PRESET="kurtz2012", TABLE="table.csv", **common)
    before = column("types.gpkg", "distance")
    run("hsbdkmeans", DISSIMILARITY="table.csv", **common)
    assert column("types.gpkg", "distance") == pytest.approx(before)


def test_order_of_features_and_fields_changes_nothing():
    as_text = "share_9,share_forest,share_slate_roof"
    as_list = ["share_slate_roof", "share_forest", "share_9"]
    results = []
    for index, fields in enumerate((as_text, as_list)):
        blocks = planted(np.random.default_rng(index).permutation(120), f"{index}.gpkg")
        run("hsbdkmeans", INPUT=blocks, FIELDS=fields, CLUSTERS=7, SEED=3, OUTPUT="types.gpkg")
        results.append({row["key"]: (row["cluster"], row["distance"]) for row in records("types.gpkg")})
    assert results[0] == results[1]


def test_nulls_are_left_out_and_bad_input_is_named():
    blocks = vector(
        "blocks.gpkg",
        [cells(0, 0, 1, 1)] * 5,
        share_1=[1.0, 2.0, None, 0.0, 0.0],
        share_2=[1.0, 2.0, 5.0, 1.0, 0.0],
        debt=[-3.0] * 5,
    )
    results = run("hsbdkmeans", INPUT=blocks, CLUSTERS=2, OUTPUT="types.gpkg")
    assert column("types.gpkg", "cluster") == [1, 1, None, 2, None]
    assert "1 with a NULL share, 1 with only zeros" in results["log"]
    common = {"INPUT": blocks, "OUTPUT": "types.gpkg"}
    refused("CLUSTERS is 3.*blocks is 2", "hsbdkmeans", CLUSTERS=3, **common)
    refused("at most 255", "hsbdkmeans", CLUSTERS=100_000, **common)
    refused("'debt' holds -3", "hsbdkmeans", FIELDS=["share_1", "debt"], **common)
    table = text_file("t.csv", ",1,5\n1,-,0.5\n5,,-")
    refused("'share_2' matches no heading", "hsbdkmeans", DISSIMILARITY=table, **common)


def test_seoul_with_the_egis_hierarchy(data):
    table = data / "urban/seoul_sdot/histograms_l3.csv"
    fields = [name for name in records(table)[0] if name.startswith("a")]
    run("hsbdkmeans", INPUT=table, FIELDS=fields, PRESET="egis", CLUSTERS=5, OUTPUT="types.gpkg", REPORT="report.html")
    assert set(column("types.gpkg", "cluster")) == {1, 2, 3, 4, 5}
    assert "Detached housing" in Path("report.html").read_text(encoding="utf-8")


def test_berlin_roof_shares_agree_with_the_official_ones(data):
    berlin = data / "urban/berlin"
    table = text_file("mapped.csv", "code,class\n0,\n1,1\n*,2")
    run(
        "blockhistograms",
        BLOCKS=berlin / "blocks_in_raster.gpkg",
        COVER=berlin / "landcover_1m.tif",
        CLASS_MAP=table,
        OUTPUT="shares.gpkg",
    )
    well_covered = [row for row in records("shares.gpkg") if row["cover"] >= 0.95]
    measured = [row["share_1"] for row in well_covered]
    official = [row["roof"] + row["green_roof"] for row in well_covered]
    assert np.corrcoef(measured, official)[0, 1] == pytest.approx(0.97, abs=0.01)
