"""Every figure says which ground it covers, and no interval claims more than the points show."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest
from support import cells, centre, metric, moved, patchy, raster, records, run, vector

from landsight.core import language
from landsight.core.accuracy.estimates import Design, estimate
from landsight.core.accuracy.matrix import score
from landsight.core.geo.learnt_ground import ground_as_text

LEARNT = "Ground that a model learnt from"
TABLES = {"METRICS": "metrics.gpkg", "REPORT": "report.html"}


def learnt_map(path, values, ground):
    """Writes a map whose model learnt from some ground, which is recorded in another CRS."""
    text = ground_as_text([("EPSG:32652", moved(ground, "EPSG:32652"))])
    return raster(path, values, edit=lambda dataset: dataset.SetMetadataItem("LANDSIGHT_LEARNT_GROUND", text))


def report():
    return Path("report.html").read_text(encoding="utf-8")


def test_areas_of_the_whole_maps_come_first():
    classes = np.ones((80, 80), np.uint8)
    classes[:, 60:] = 2
    gappy = classes.copy()
    gappy[:8] = 0
    wide = np.ones((50, 50), np.uint8)
    maps = [raster("a.tif", classes), raster("b.tif", gappy, nodata=0), raster("c.tif", wide, pixel=2)]
    run("comparemaps", MAPS=maps, REFERENCE=raster("truth.tif", classes[:, :40]), PART="scoring", **TABLES)
    expected = {"a": {1: 0.48, 2: 0.16}, "b": {1: 0.432, 2: 0.144}, "c": {1: 1, 2: 0}}
    for name, hectares in expected.items():
        assert metric("metrics.gpkg", "mapped_ha", map_name=name) == pytest.approx(hectares)
    rows = records("metrics.gpkg")
    assert (rows[0]["measure"], rows[0]["ground"]) == ("mapped_ha", "whole_map")
    assert {row["ground"] for row in rows if row["measure"] == "map_ha"} == {"scored"}
    assert metric("metrics.gpkg", "left_out") == {
        "Nodata on the map": 8 * 80,
        "No reference, or no label": 72 * 40,
        "In the other half of the checkerboard": 72 * 20,
    }
    assert report().index("Area on the whole map") < report().index("Mean IoU")


def test_points_in_the_other_half_are_called_so():
    points = vector("points.gpkg", [centre(n, 0) for n in range(9)], label=[1] * 9)
    run("assess", INPUT=raster("map.tif", np.ones((8, 8), np.uint8)), REFERENCE=points, PART="scoring", **TABLES)
    assert metric("metrics.gpkg", "left_out", "points") == {
        "In the other half of the checkerboard": 4,
        "Outside the map": 1,
    }


def test_ground_that_a_model_learnt_from_is_not_scored():
    truth = np.tile(np.repeat([1, 2], 2), (4, 2)).astype(np.uint8)
    values = truth.copy()
    values[:, 6:] = 1  # It is right where it learnt, and half right elsewhere.
    mapped, reference = learnt_map("map.tif", values, cells(0, 0, 4, 4)), raster("truth.tif", truth)
    results = run("assess", INPUT=mapped, REFERENCE=reference, **TABLES)
    assert results["OVERALL_ACCURACY"] == 0.5
    assert metric("metrics.gpkg", "left_out") == {LEARNT: 16}
    assert "learnt from 50.0%" in results["log"] and "learnt from 50.0%" in report()
    run("comparemaps", MAPS=[reference, mapped], REFERENCE=reference, **TABLES)
    assert metric("metrics.gpkg", "count", map_name="truth")[None] == 16
    points = vector("points.gpkg", [centre(n, 0) for n in range(8)], label=truth[0])
    assert run("assess", INPUT=mapped, REFERENCE=points, **TABLES)["OVERALL_ACCURACY"] == 0.5
    assert metric("metrics.gpkg", "left_out", "points") == {LEARNT: 4}
    objects = run("objectiou", INPUT=mapped, REFERENCE=reference, OUTPUT="objects.gpkg", MATCH_IOU=0.6)
    assert (objects["MATCHED"], objects["FALSE"], objects["MISSED"]) == (0, 1, 2)


def test_with_nothing_left_there_are_areas_but_no_scores():
    values = np.array([[1, 1, 2, 2]], np.uint8)
    mapped, reference = learnt_map("map.tif", values, cells(-1, -1, 5, 2)), raster("truth.tif", values)
    points = vector("points.gpkg", [centre(0, 0), centre(3, 0)], label=[1, 2])
    for truth in (reference, points):
        results = run("assess", INPUT=mapped, REFERENCE=truth, MATRIX="matrix.gpkg", SAMPLE="sample.gpkg", **TABLES)
        assert results["OVERALL_ACCURACY"] is results["MEAN_IOU"] is None
        run("comparemaps", MAPS=[reference, mapped], REFERENCE=truth, **TABLES)
        assert {row["measure"] for row in records("metrics.gpkg")} == {"mapped_ha", "left_out"}
        assert "WARNING There are no scores" in results["log"] and "There are no scores" in report()
    objects = run("objectiou", INPUT=mapped, REFERENCE=reference, OUTPUT="objects.gpkg")
    assert objects["PANOPTIC_QUALITY"] is None and "There are no scores" in objects["log"]


def test_omitting_a_class_does_not_pay():
    truth = raster("truth.tif", [[1, 1, 1, 1, 2, 2, 3, 3]])
    lacking = raster("lacking.tif", [[1, 1, 1, 1, 2, 2, 2, 2]])
    assert run("assess", INPUT=lacking, REFERENCE=truth)["MEAN_GIOU"] == pytest.approx((1 + 0.5 + 0) / 3)
    run("assess", INPUT=raster("none.tif", [[1, 1, 1]]), REFERENCE=raster("scattered.tif", [[2, 1, 2]]), **TABLES)
    assert metric("metrics.gpkg", "giou")[2] == pytest.approx(2 / 3 - 1)
    run("comparemaps", MAPS=[truth, lacking], REFERENCE=truth, **TABLES)
    assert report().count("<th>GIoU</th>") == report().count("<th>GIoU</th><th>Best possible GIoU</th>") == 3


def test_points_that_all_agree_give_no_interval_of_zero_width():
    values = np.repeat([1, 2, 3], [40, 30, 30]).astype(np.uint8)[None].repeat(100, 0)
    mapped = raster("map.tif", values)
    places = [(column, row) for column in (0, 50, 99) for row in range(30)]
    points = vector("points.gpkg", [centre(*place) for place in places], label=[int(values[r, c]) for c, r in places])
    run("comparemaps", MAPS=[mapped, raster("same.tif", values)], REFERENCE=points, **TABLES)
    estimates = [row for row in records("metrics.gpkg") if row["std_error"] is not None]
    assert estimates and all(row["std_error"] < 1e-6 and row["low_95"] < row["high_95"] for row in estimates)
    wilson = binomtest(30, 30).proportion_ci(method="wilson").low
    assert metric("metrics.gpkg", "users_accuracy", "area_weighted", "low_95")[2] == pytest.approx(wilson, abs=1e-4)
    assert metric("metrics.gpkg", "reference_ha", "area_weighted", "high_95")[2] > 0.3 * 1.03 / 0.98


def test_intervals_of_a_nearly_perfect_map_cover_the_truth():
    rng = np.random.default_rng(0)
    mapped = patchy(rng, (200, 200), [0, 0, 0, 0, 1, 2]).ravel().astype(int)
    actual = np.where(rng.random(mapped.size) < 0.04, rng.integers(0, 3, mapped.size), mapped)
    truth, covered = score(np.histogram2d(mapped, actual, 3)[0]), []
    for _ in range(200):
        chosen = np.concatenate([rng.choice(np.flatnonzero(mapped == k), 30) for k in range(3)])
        found = estimate(Design(mapped[chosen], np.bincount(mapped) / mapped.size), mapped[chosen], actual[chosen], 3)
        pairs = [(found.overall, truth.overall), (found.share[1], np.mean(actual == 1))]
        pairs += [(found.producers[1], truth.producers[1]), (found.iou[2], truth.iou[2])]
        covered.append([each.interval()[0] <= value <= each.interval()[1] for each, value in pairs])
    assert np.mean(covered, 0).min() >= 0.92


def test_a_stratum_with_one_point_still_has_intervals_and_says_so():
    points = vector("points.gpkg", [centre(n, 0) for n in range(4)], label=[1, 1, 2, 2])
    results = run("assess", INPUT=raster("map.tif", [[1, 1, 1, 2]]), REFERENCE=points, **TABLES)
    assert "has only one point" in results["log"]
    assert metric("metrics.gpkg", "overall_accuracy", "area_weighted", "std_error")[None] is None
    assert metric("metrics.gpkg", "overall_accuracy", "area_weighted", "low_95")[None] < 0.5


def test_maps_with_colliding_names_are_told_apart():
    maps = [raster(path, [[1, value]]) for path, value in (("x/a.tif", 1), ("y/a.tif", 2), ("a (1).tif", 2))]
    run("comparemaps", MAPS=maps, REFERENCE=maps[0], **TABLES)
    assert len({row["map"] for row in records("metrics.gpkg") if row["measure"] == "kappa"}) == 3


def test_metrics_are_the_same_in_every_language():
    mapped = raster("map.tif", [[310, 320, 110, 0]], dtype="uint16", nodata=0)
    truth = vector("truth.gpkg", [cells(n, 0, n + 1, 1) for n in range(2)], L2_CODE=["310", "320"])
    run("assess", INPUT=mapped, REFERENCE=truth, METRICS="english.gpkg")
    language.use_language("ko")
    try:
        run("assess", INPUT=mapped, REFERENCE=truth, **TABLES)
    finally:
        language.use_language("en")
    assert records("metrics.gpkg") == records("english.gpkg")
    assert "활엽수림" in report() and "Nodata on the map" not in report()
