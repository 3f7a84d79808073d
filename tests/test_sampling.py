"""`samplepoints`, and the estimates and tests that are made from sample points."""

import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from qgis.core import QgsVectorLayer
from scipy import stats
from support import LEFT, TOP, column, metric, patchy, raster, records, refused, run

from landsight.core.accuracy.estimates import Design, estimate, mcnemar, paired_test
from landsight.core.accuracy.matrix import score
from landsight.core.accuracy.sampling import allocate


@pytest.fixture
def classes():
    """Writes map.tif with 89, 8 and 2 rows of the classes 1, 2 and 3, and one row of nodata."""
    values = np.ones((100, 100), np.uint8)
    values[:10], values[:2], values[99] = 2, 3, 0
    raster("map.tif", values, nodata=0)
    return values


def label(path, truth):
    """Fills in each point's label from an array, as a user would. A 0 leaves the label empty."""
    layer = QgsVectorLayer(path)
    index = layer.fields().indexOf("label")
    changes = {}
    for feature in layer.getFeatures():
        point = feature.geometry().asPoint()
        value = int(truth[int(TOP - point.y()), int(point.x() - LEFT)])
        changes[feature.id()] = {index: value or None}
    layer.dataProvider().changeAttributeValues(changes)


def test_stratified_points_go_back_into_assess_with_their_design(classes):
    run("samplepoints", INPUT="map.tif", POINTS=300, OUTPUT="points.gpkg")
    points = records("points.gpkg")
    assert Counter(point["stratum"] for point in points) == {1: 200, 2: 50, 3: 50}
    assert all(
        p["label"] is None and classes[int(TOP - p["shape"].y), int(p["shape"].x - LEFT)] == p["stratum"]
        for p in points
    )
    assert len({point["shape"] for point in points}) == 300
    refused("has a label", "assess", INPUT="map.tif", REFERENCE="points.gpkg")
    truth = np.where(classes == 3, 2, classes)
    label("points.gpkg", truth)
    results = run("assess", INPUT="map.tif", REFERENCE="points.gpkg")
    assert (results["POINT_ACCURACY"], results["AREA_WEIGHTED_ACCURACY"]) == pytest.approx((250 / 300, 97 / 99))
    # On another map the strata are not its classes, and post-stratifying would give 0.5 for its one class's area.
    other = raster("other.tif", np.minimum(truth, 1), nodata=0)
    assert run("assess", INPUT=other, REFERENCE="points.gpkg")["AREA_WEIGHTED_ACCURACY"] == pytest.approx(89 / 99)
    run("comparemaps", MAPS=["map.tif", other], REFERENCE="points.gpkg", METRICS="metrics.gpkg")
    assert metric("metrics.gpkg", "accuracy_difference", "paired_test")[None] == pytest.approx(8 / 99)


def test_a_stratum_without_labels_is_an_error(classes):
    run("samplepoints", INPUT="map.tif", POINTS=300, OUTPUT="points.gpkg")
    label("points.gpkg", np.where(classes == 3, 0, classes))
    refused("2.0% of the area, has no labelled point", "assess", INPUT="map.tif", REFERENCE="points.gpkg")


def test_the_form_has_a_drop_down_and_stays_in_the_file(classes):
    run("samplepoints", INPUT="map.tif", POINTS=30, OUTPUT="points.gpkg")
    layer = QgsVectorLayer("points.gpkg")
    setup = layer.editorWidgetSetup(layer.fields().indexOf("label"))
    assert setup.type() == "ValueMap"
    assert [value for entry in setup.config()["map"][1:] for value in entry.values()] == [1, 2, 3]
    assert layer.featureCount() == 30
    with closing(sqlite3.connect("points.gpkg")) as database:
        assert database.execute("select f_table_name from layer_styles").fetchall() == [("points",)]


def test_size_by_standard_error_and_the_cap(classes):
    assert run("samplepoints", INPUT="map.tif", STANDARD_ERROR=0.02, OUTPUT="points.gpkg")["POINTS"] == 400
    for design in ("simple", "stratified"):
        assert (
            run("samplepoints", INPUT="map.tif", POINTS=50_000, DESIGN=design, OUTPUT="points.gpkg")["POINTS"] == 9900
        )


def test_simple_points_fall_evenly_over_unequal_windows():
    values = np.ones((1100, 2100), np.uint8)
    values[:512, :1500] = 0
    path = raster("map.tif", values, nodata=0, options=["TILED=YES"])
    run("samplepoints", INPUT=path, POINTS=5000, DESIGN="simple", OUTPUT="points.gpkg")
    rows, columns = np.array([(TOP - point.y, point.x - LEFT) for point in column("points.gpkg", "shape")]).T
    edges = [0, 512, 1024, 1100], [0, 1500, 2048, 2100]
    expected = np.histogram2d(*np.nonzero(values), edges)[0].ravel()
    counts = np.histogram2d(rows, columns, edges)[0].ravel()
    assert counts[0] == 0
    assert stats.chisquare(counts[1:], expected[1:] * 5000 / expected.sum()).pvalue > 0.001


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    mapped = patchy(rng, (200, 200), [0, 0, 0, 1, 2]).ravel().astype(int)
    actual = np.where(rng.random(mapped.size) < 0.25, rng.integers(0, 3, mapped.size), mapped)
    truth, covered = score(np.histogram2d(mapped, actual, 3)[0]), []
    for _ in range(400):
        chosen = np.concatenate([rng.choice(np.flatnonzero(mapped == k), 150) for k in range(3)])
        found = estimate(Design(mapped[chosen], np.bincount(mapped) / mapped.size), mapped[chosen], actual[chosen], 3)
        pairs = (found.overall, truth.overall), (found.iou[1], truth.iou[1]), (found.f1[2], truth.f1[2])
        covered.append([each.interval()[0] <= value <= each.interval()[1] for each, value in pairs])
    assert np.mean(covered, 0) == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize("seed", range(20))
def test_measures_and_allocations_keep_their_identities(seed):
    rng = np.random.default_rng(seed)
    scores = score(rng.integers(1, 50, (4, 4)))
    assert scores.quantity + scores.allocation == pytest.approx(1 - scores.overall)
    assert scores.iou == pytest.approx(scores.f1 / (2 - scores.f1))
    sizes, total = rng.integers(1, 12, 5) ** 3, int(rng.integers(1, 2000))
    counts = allocate(total, sizes / sizes.sum(), 20, sizes)
    assert counts.sum() == np.clip(total, np.minimum(sizes, 20).sum(), sizes.sum())
    assert (np.minimum(sizes, 20) <= counts).all() and (counts <= sizes).all()


@pytest.mark.parametrize(("b", "c"), [(3, 12), (7, 7), (0, 5), (5200, 5000)])
def test_mcnemar_equals_the_binomial_test(b, c):
    assert mcnemar(b, c) == pytest.approx(stats.binomtest(b, b + c).pvalue)


def test_identical_maps_do_not_differ():
    right = np.array([True, False, True, True])
    assert mcnemar(0, 0) == paired_test(Design(np.array([0, 0, 1, 1]), np.array([0.9, 0.1])), right, right).p_value == 1
