"""`assess` and `comparemaps`, against figures worked out by hand and against other software."""

import html
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsFeature, QgsGeometry, QgsRasterLayer, QgsRasterRange, QgsVectorLayer
from scipy.stats import binomtest
from sklearn import metrics
from support import (
    BGRN,
    LEFT,
    TOP,
    cells,
    centre,
    column,
    forest_scene,
    metric,
    moved,
    patchy,
    pixels,
    raster,
    records,
    refused,
    run,
    text_file,
    vector,
)

from landsight.core.accuracy.giou import hull_area
from landsight.core.accuracy.tally import empty_extent

HALVES = [[1, 1, 2, 2]] * 2


def assess(mapped, reference, **more):
    """Runs the algorithm with its tables and its report."""
    return run(
        "assess",
        INPUT=mapped,
        REFERENCE=reference,
        METRICS="metrics.gpkg",
        MATRIX="matrix.gpkg",
        REPORT="report.html",
        **more,
    )


def matrix(basis="pixels"):
    """The error matrix of the last run. Rows are the map, and columns the reference."""
    return [
        [value for key, value in row.items() if key.startswith("ref_")]
        for row in records("matrix.gpkg")
        if row["basis"] == basis
    ]


def report():
    """The text of the last run's report."""
    return html.unescape(Path("report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("seed", "options"), [(0, ()), (1, ("TILED=YES",))])
def test_equals_scikit_learn_and_shapely_across_windows(seed, options):
    rng = np.random.default_rng(seed)
    mapped, actual = patchy(rng, (700, 2100), [0, 1, 2, 5], 13), patchy(rng, (700, 2100), [1, 2, 3, 5, 9], 31)
    actual[:, 900:][actual[:, 900:] == 5] = 1
    mapped[400:][mapped[400:] == 5] = 2
    results = assess(
        raster("map.tif", mapped, nodata=0, options=options),
        raster("truth.tif", actual, nodata=9),
        DISAGREEMENT="diff.tif",
        SAMPLE="sample.gpkg",
    )
    valid = (mapped != 0) & (actual != 9)
    pair = actual[valid], mapped[valid]
    assert matrix() == metrics.confusion_matrix(*pair).T.tolist()
    assert results["OVERALL_ACCURACY"] == pytest.approx(metrics.accuracy_score(*pair))
    assert results["KAPPA"] == pytest.approx(metrics.cohen_kappa_score(*pair))
    assert results["MEAN_IOU"] == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert np.array_equal(pixels("diff.tif"), np.where(valid, mapped != actual, 255))
    either, both = valid & ((mapped == 5) | (actual == 5)), valid & (mapped == 5) & (actual == 5)
    hull = shapely.linestrings(
        np.concatenate([np.argwhere(either) + c for c in ((0, 0), (0, 1), (1, 0), (1, 1))])
    ).convex_hull.area
    assert metric("metrics.gpkg", "giou")[5] == pytest.approx(both.sum() / either.sum() - 1 + either.sum() / hull)
    points = records("sample.gpkg")
    spots = [(int(TOP - p["shape"].y), int(p["shape"].x - LEFT)) for p in points]
    assert len(set(spots)) == 1000
    assert [(p["map_class"], p["ref_class"]) for p in points] == [(mapped[s], actual[s]) for s in spots]
    assert results["POINT_ACCURACY"] == pytest.approx(np.mean([p["agrees"] for p in points]))


def test_axes_are_labelled_and_a_class_on_one_side_has_nulls():
    results = assess(raster("map.tif", [[0, 1, 1, 2]]), raster("truth.tif", [[1, 1, 3, 3]]))
    assert matrix() == [[0, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]]
    assert metric("metrics.gpkg", "users_accuracy") == {0: 0, 1: 0.5, 2: 0, 3: None}
    assert metric("metrics.gpkg", "giou")[3] == 0  # It fills its hull, so only its IoU of 0 counts.
    assert results["MEAN_IOU"] == pytest.approx(1 / 3 / 4)
    for words in ("Map (rows)", "Reference (columns)", "in pixel counts", "in shares of the area", "Means cover"):
        assert words in report()


def test_one_class_only_has_no_kappa():
    results = assess(raster("map.tif", [[4, 4]]), raster("truth.tif", [[4, 4]]))
    assert (results["OVERALL_ACCURACY"], results["KAPPA"], results["MEAN_GIOU"]) == (1, None, 1)


def test_a_perfect_l_shape_scores_its_ceiling():
    shape = raster("map.tif", [[1, 2], [1, 1]])
    assess(shape, shape)
    assert metric("metrics.gpkg", "giou") == metric("metrics.gpkg", "giou_ceiling") == {1: pytest.approx(6 / 7), 2: 1}


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "+proj=tmerc +lat_0=37 +lon_0=126.5 +ellps=GRS80"])
def test_references_in_other_systems(crs):
    mapped = raster("map.tif", np.kron(HALVES, np.ones((10, 10))).astype(np.uint8))
    polygons = vector("truth.gpkg", moved([cells(0, 0, 30, 20), cells(30, 0, 40, 20)], crs), crs, class_=[1, 2])
    assert assess(mapped, polygons)["OVERALL_ACCURACY"] == 0.75
    with gdal.ExceptionMgr():
        gdal.Warp("warped.tif", mapped, dstSRS=crs, width=400, height=400, dstNodata=0).Close()
    assert assess(mapped, "warped.tif")["OVERALL_ACCURACY"] == 1
    assert np.sum(matrix()) == 800


@pytest.mark.parametrize("most_pixels", [1 << 24, 500])
def test_a_reference_in_another_system_is_read_as_gdalwarp_would(monkeypatch, most_pixels):
    monkeypatch.setattr("landsight.core.rasters.lookup._MOST_SOURCE_PIXELS", most_pixels)
    classes = patchy(np.random.default_rng(0), (300, 300), [0, 1, 2, 3], 2)
    truth = raster("truth.tif", classes, crs="EPSG:4326", transform=(127, 3e-4, 0, 37, 0, -2e-4), nodata=0)
    with gdal.ExceptionMgr():
        gdal.Warp("map.tif", truth, dstSRS="EPSG:32652", xRes=17, yRes=17, errorThreshold=0).Close()
    assert assess("map.tif", truth)["OVERALL_ACCURACY"] > 0.9995
    assert np.sum(matrix()) == pytest.approx((pixels("map.tif") > 0).sum(), rel=1e-3)


def test_shifted_coarser_and_rotated_grids_are_looked_up_by_place():
    mapped = raster("map.tif", HALVES)
    assess(mapped, raster("shifted.tif", [[2, 2, 7]], transform=(LEFT + 2, 1, 0, TOP - 1, 0, -1)))
    assert matrix() == [[2]]
    assess(mapped, raster("coarse.tif", [[0, 2]], pixel=2))
    assert matrix() == [[0, 0, 0], [4, 0, 0], [0, 0, 4]]
    turned = raster("turned.tif", np.transpose(HALVES).astype(np.uint8), transform=(LEFT, 0, 1, TOP, -1, 0))
    assert assess(turned, mapped)["OVERALL_ACCURACY"] == assess(mapped, turned)["OVERALL_ACCURACY"] == 1
    assert (
        assess(turned, vector("truth.gpkg", [cells(0, 0, 2, 2), cells(2, 0, 4, 2)], class_=[1, 2]))["OVERALL_ACCURACY"]
        == 1
    )


@pytest.mark.parametrize(
    ("crs", "transform", "hectares"),
    [
        ("EPSG:5186", (LEFT, 30, 0, TOP, 0, -10), 100 * 100 * 0.03),
        ("EPSG:2229", (6.5e6, 100, 0, 1.9e6, 0, -100), 100 * 100 * 30.48006**2 / 1e4),  # US feet
        ("EPSG:4326", (-180, 3.6, 0, 90, 0, -1.8), 510_065_621.7 * 100),  # the WGS 84 ellipsoid
        ("EPSG:3857", (0, 10, 0, 8_400_238, 0, -10), 25.0841),  # at 60 N, where the map shows 100 ha
    ],
)
def test_areas_are_true_hectares(crs, transform, hectares):
    mapped = raster("map.tif", np.ones((100, 100), np.uint8), transform=transform, crs=crs)
    assess(mapped, mapped)
    assert metric("metrics.gpkg", "map_ha")[1] == pytest.approx(hectares, rel=2e-4)


def test_a_crs_is_never_guessed():
    bare = raster("bare.tif", HALVES, crs=None)
    assert assess(bare, bare)["OVERALL_ACCURACY"] == 1
    assert metric("metrics.gpkg", "map_ha") == {1: None, 2: None}
    refused(
        "bare has no coordinate reference system",
        "assess",
        INPUT=bare,
        REFERENCE=vector("truth.gpkg", [cells(0, 0, 4, 2)], class_=[1]),
    )


def test_text_codes_match_by_a_stated_rule():
    truth = vector("truth.gpkg", [cells(n, 0, n + 1, 2) for n in range(4)], kind_name=["1", " 01", "Tree", None])
    refused(
        r"are: Tree\. Save.*\ncode,class,meaning\n1,1,\ntree,\?,Tree",
        "assess",
        INPUT=raster("map.tif", HALVES),
        REFERENCE=truth,
    )
    results = assess("map.tif", truth, CLASS_MAP=text_file("part.csv", "code,class\n1,1"))
    assert matrix() == [[4]]
    assert "no class, and are left out: tree" in results["log"]
    assert "“01” are one code" in report()
    assess("map.tif", truth, CLASS_MAP=text_file("map.csv", "code,class\n1,1\nTREE,2"))
    assert matrix() == [[4, 0], [0, 2]]


def test_multipart_curved_null_invalid_and_overlapping_polygons():
    x, y = LEFT + 30, TOP - 10
    disc = f"CURVEPOLYGON(CIRCULARSTRING({x - 8} {y},{x + 8} {y},{x - 8} {y}))"
    bow_tie = shapely.Polygon([(LEFT + 40, TOP), (LEFT + 50, TOP - 10.2), (LEFT + 50, TOP), (LEFT + 40, TOP - 10.2)])
    shapes = [
        shapely.MultiPolygon([cells(0, 0, 2, 2), cells(4, 0, 6, 2)]),
        disc,
        None,
        bow_tie,
        cells(0, 10, 4, 12),
        cells(2, 10, 6, 12),
        cells(0, 10, 1, 12),
    ]
    results = assess(
        raster("map.tif", np.ones((20, 60), np.uint8)),
        vector("truth.gpkg", shapes, kind=12, class_=[1, 2, 1, 3, 4, 5, 4]),
    )
    assert matrix()[0] == [8, pytest.approx(np.pi * 64, abs=8), pytest.approx(51, abs=2), 4, 4]
    for words in ("repaired: 1", "usable geometry: 1", "overlap on 4 pixels"):
        assert words in results["log"]


def test_the_layer_is_read_rather_than_its_file():
    mapped = raster("map.tif", HALVES)
    layer = QgsVectorLayer(vector("truth.gpkg", [cells(0, 0, 2, 2), cells(2, 0, 4, 2)], class_=[1, 1]), "truth")
    layer.setSubsetString("fid = 1")
    assert assess(mapped, layer)["OVERALL_ACCURACY"] == 1
    layer.startEditing()
    feature = QgsFeature(layer.fields())
    feature.setGeometry(QgsGeometry.fromWkt(cells(3, 0, 4, 2).wkt))
    feature["class"] = 2
    layer.addFeature(feature)
    assess(mapped, layer)
    layer.rollBack()
    assert matrix() == [[4, 0], [0, 2]]
    hidden = QgsRasterLayer(raster("truth.tif", [[1, 0, 0, 2]] * 2), "truth")
    hidden.dataProvider().setUserNoDataValue(1, [QgsRasterRange(0, 0)])
    assert assess(mapped, hidden)["OVERALL_ACCURACY"] == 1


def test_points_off_the_map_are_counted_by_reason():
    far_edge, before = shapely.Point(LEFT + 4, TOP - 0.5), shapely.Point(LEFT - 0.5, TOP - 0.5)
    points = [
        shapely.MultiPoint([centre(0, 0), centre(1, 0)]),
        centre(2, 0),
        centre(3, 0),
        far_edge,
        before,
        centre(0, 0),
        None,
    ]
    results = assess(
        raster("map.tif", [[0, 0, 1, 9]], nodata=9), vector("points.gpkg", points, label=[0, 0, 1, 1, 1, None, 1])
    )
    assert matrix("points") == [[2, 0], [1, 0]]
    assert metric("metrics.gpkg", "left_out", "points") == {
        "Outside the map": 2,
        "Nodata on the map": 1,
        "No reference, or no label": 1,
    }
    assert results["MEAN_GIOU"] is None


def test_equal_samples_from_unequal_classes_are_weighted():
    mapped = raster("map.tif", [[1] * 18 + [2] * 2], pixel=1)
    results = assess(mapped, vector("points.gpkg", [centre(n, 0) for n in (0, 1, 18, 19)], label=[1, 1, 1, 2]))
    assert results["POINT_ACCURACY"] == 0.75
    assert results["AREA_WEIGHTED_ACCURACY"] == pytest.approx(0.95) == results["OVERALL_ACCURACY"]
    assert "post-stratified by map class" in report()
    lacking = assess(mapped, vector("few.gpkg", [centre(0, 0)], label=[1]))
    assert lacking["AREA_WEIGHTED_ACCURACY"] is None
    assert "No point lies on the class 2" in lacking["log"]


def test_olofsson_2014_through_the_algorithm():
    widths = np.array([200_000, 150_000, 3_200_000, 6_450_000]) // 1000
    mapped = raster(
        "map.tif",
        np.tile(np.repeat([1, 2, 3, 4], widths), (1000, 1)).astype(np.uint8),
        transform=(LEFT, 3, 0, TOP, 0, -3),
    )
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    rows, labels = np.nonzero(counts)
    rows, labels = (np.repeat(index, counts[rows, labels]) for index in (rows, labels))
    points = shapely.points(LEFT + 3 * (np.cumsum(widths) - 1)[rows] + 1, TOP - 3 * np.arange(len(rows)) - 1)
    results = assess(mapped, vector("points.gpkg", points, label=labels + 1))
    assert results["AREA_WEIGHTED_ACCURACY"] == pytest.approx(0.946511888112)
    # The pixels here are a hundredth of the paper's.
    area, high = (
        100 * np.array(list(metric("metrics.gpkg", "reference_ha", "area_weighted", key).values()))
        for key in ("value", "high_95")
    )
    assert area == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=0.5)
    assert high - area == pytest.approx([6_158, 3_756, 15_510, 16_282], abs=0.5)


def test_whole_floats_are_classes_and_others_are_refused():
    whole = raster("whole.tif", [[1.0, np.nan, 2.0, 2.0]] * 2, dtype="float32")
    assess(raster("map.tif", HALVES), whole)
    assert matrix() == [[2, 0], [0, 4]]
    refused("1.0001", "assess", INPUT="map.tif", REFERENCE=raster("odd.tif", [[1, 1.0001, 2, 2]] * 2, dtype="float32"))


def test_a_continuous_raster_is_refused():
    heights = raster("heights.tif", np.arange(65536, dtype=np.uint16).reshape(256, 256))
    classes = raster("map.tif", np.ones((256, 256), np.uint8))
    refused("different values", "assess", INPUT=heights, REFERENCE=classes)
    refused("different values", "assess", INPUT=classes, REFERENCE=heights)
    refused(
        "4 bands",
        "assess",
        INPUT=raster("image.tif", forest_scene()[0], options=["PHOTOMETRIC=MINISBLACK"]),
        REFERENCE=classes,
    )


def test_no_overlap_and_no_shared_class_show_both_sides():
    mapped = raster("map.tif", HALVES)
    extents = "does not overlap.*x 200000 to 200004.*x 200100 to 200104"
    refused(
        extents, "assess", INPUT=mapped, REFERENCE=raster("far.tif", HALVES, transform=(LEFT + 100, 1, 0, TOP, 0, -1))
    )
    refused(extents, "assess", INPUT=mapped, REFERENCE=vector("far.gpkg", [cells(100, 0, 104, 2)], class_=[1]))
    refused(
        "share no class.*has 1, 2;.*has 41, 42",
        "assess",
        INPUT=mapped,
        REFERENCE=raster("nlcd.tif", [[41, 41, 42, 42]] * 2),
    )
    refused(
        "do not overlap", "assess", INPUT=mapped, REFERENCE=raster("empty.tif", np.zeros((2, 4), np.uint8), nodata=0)
    )


def test_foreign_codes_beside_our_map_need_a_class_map_even_if_one_pixel_shows_them():
    bands, labels = forest_scene((1600, 1600))
    run("classifyndvi", INPUT=raster("image.tif", bands, names=BGRN), THRESHOLDS="0.1,0.53", OUTPUT="map.tif")
    for row, column_ in np.random.default_rng(0).integers(0, 1600, (3, 2)):
        foreign = labels.copy()
        foreign[row, column_] = 7
        refused("Deciduous.*1, 2, 3, 7.*CLASS_MAP", "assess", INPUT="map.tif", REFERENCE=raster("flair.tif", foreign))


def test_the_seed_decides_the_points():
    mapped = raster("map.tif", patchy(np.random.default_rng(0), (90, 90), [1, 2]))
    drawn = [
        column(assess(mapped, mapped, SEED=seed, POINTS=20, SAMPLE="sample.gpkg")["SAMPLE"], "shape")
        for seed in (1, 1, 2)
    ]
    assert drawn[0] == drawn[1] != drawn[2]


def test_class_names_stay_text():
    table = text_file("map.csv", 'code,class,name\n1,1,<script>alert(1)</script>\n2,2,"=HYPERLINK(""x"")"')
    mapped = raster("map.tif", HALVES)
    run(
        "assess",
        INPUT=mapped,
        REFERENCE=mapped,
        CLASS_MAP=table,
        METRICS="metrics.csv",
        MATRIX="matrix.csv",
        REPORT="report.html",
    )
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert not re.search(r"""(src|href)="(?!data:)""", page)
    for name in ("metrics.csv", "matrix.csv"):
        assert """'=HYPERLINK("x")""" in column(name, "name")


def test_maps_are_compared_on_the_same_pixels_and_points():
    rng = np.random.default_rng(0)
    truth = patchy(rng, (30, 30), [1, 2, 3])
    first, second = (
        np.where(rng.random(truth.shape) < share, truth % 3 + 1, truth).astype(np.uint8) for share in (0.1, 0.14)
    )
    second[:5] = 0
    maps = [raster("a/map.tif", first), raster("b/map.tif", second, nodata=0)]
    run("comparemaps", MAPS=maps, REFERENCE=raster("truth.tif", truth), METRICS="metrics.gpkg", REPORT="report.html")
    right = [(layer == truth)[5:] for layer in (first, second)]
    for name, expected in zip(("map (1)", "map (2)"), right, strict=True):
        assert metric("metrics.gpkg", "overall_accuracy", map_name=name)[None] == pytest.approx(expected.mean())
    only = (right[0] & ~right[1]).sum(), (right[1] & ~right[0]).sum()
    assert metric("metrics.gpkg", "p_value", "paired_test")[None] == pytest.approx(binomtest(only[0], sum(only)).pvalue)
    assert "McNemar" in report()
    refused("two maps or more", "comparemaps", MAPS=maps[:1], REFERENCE="truth.tif")


@pytest.fixture
def real_pair(data):
    """Assesses an NDVI map of a real scene against its labels, and returns the paths of both."""
    zone = data / "forest/flair-herault/0.6m"
    run(
        "classifyndvi",
        INPUT=zone / "D034_2021_Z6_NU_image.tif",
        THRESHOLDS="0.05,0.2",
        CLASSES="3,8,7",
        OUTPUT="fitted.tif",
    )
    labels = zone / "D034_2021_Z6_NU_labels.tif"
    assess(
        "fitted.tif",
        labels,
        CLASS_MAP=text_file("same.csv", "code,class\n" + "".join(f"{n},{n}\n" for n in range(1, 20))),
    )
    return "fitted.tif", labels


def test_real_matrix_equals_scikit_learn(real_pair):
    mapped, actual = (pixels(path).ravel() for path in real_pair)
    assert matrix() == metrics.confusion_matrix(actual[mapped > 0], mapped[mapped > 0]).T.tolist()


@pytest.mark.skipif(not shutil.which("otbcli_ComputeConfusionMatrix"), reason="needs Orfeo ToolBox (Debian's otb-bin)")
def test_real_matrix_equals_orfeo_toolbox(real_pair):
    arguments = ["-in", real_pair[0], "-ref", "raster", "-ref.raster.in", real_pair[1], "-out", "otb.csv"]
    subprocess.run(
        [shutil.which("otbcli_ComputeConfusionMatrix"), *arguments],
        check=True,
        capture_output=True,
        env={"PATH": "/usr/bin:/bin"},
    )
    actual, mapped, *rows = (line.split(":")[-1].split(",") for line in Path("otb.csv").read_text().splitlines())
    ours = {row["map_class"]: row for row in records("matrix.gpkg") if row["basis"] == "pixels"}
    assert [[ours[int(m)][f"ref_{a}"] for m in mapped] for a in actual] == np.array(rows, int).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_a_hull_from_extents_is_that_of_all_the_pixels(seed):
    random = np.random.default_rng(seed)
    extents, squares = [], []
    for _ in range(2):
        extent = empty_extent(40)
        for row in random.choice(40, random.integers(1, 30), replace=False):
            extent[:, row] = np.sort(random.choice(25, 2, replace=False))
            squares.append(shapely.box(extent[0, row], row, extent[1, row], row + 1))
        extents.append(extent)
    assert hull_area(*extents) == shapely.union_all(squares).convex_hull.area
