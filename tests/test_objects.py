"""`objectiou`: matching objects, and their IoU and GIoU."""

import numpy as np
import pytest
import shapely
from object_scores import shape_scores
from qgis.core import QgsVectorLayer
from support import cells, column, moved, raster, records, refused, run, vector


def score(mapped, reference, **more):
    """Runs the algorithm, which writes its objects to objects.gpkg."""
    return run("objectiou", INPUT=mapped, REFERENCE=reference, OUTPUT="objects.gpkg", **more)


@pytest.mark.parametrize(("enclosure", "enclosing"), [("hull", 120), ("box", 121)])
def test_matched_false_and_missed_objects(enclosure, enclosing):
    mapped = vector(
        "map.gpkg", [cells(1, 1, 11, 11), cells(50, 0, 52, 2), None], name=["house", "ghost", "lost"], iou=[7, 8, 9]
    )
    truth = vector("truth.gpkg", moved([cells(0, 0, 10, 10), cells(54, 0, 56, 2)], "EPSG:4326"), "EPSG:4326", id=[1, 2])
    results = score(mapped, truth, ENCLOSURE=enclosure)
    iou, giou = 81 / 119, 81 / 119 - (enclosing - 119) / enclosing
    assert (results["MEAN_IOU"], results["MEAN_GIOU"], results["PANOPTIC_QUALITY"]) == pytest.approx(
        (iou, giou, iou / 2)
    )
    rows = [(row["name"], row["old_iou"], row["status"], row["iou"], row["giou"]) for row in records("objects.gpkg")]
    # The two squares fill 8 of the 12 cells that enclose them.
    unmatched = 0, pytest.approx(-1 / 3)
    assert rows == [
        ("house", 7, "matched", pytest.approx(iou), pytest.approx(giou)),
        ("ghost", 8, "false", *unmatched),
        ("lost", 9, "ignored", None, None),
        (None, None, "missed", *unmatched),
    ]
    layer = QgsVectorLayer("objects.gpkg")
    assert layer.renderer().type() == "categorizedSymbol"


def test_half_is_not_a_match_and_classes_must_agree():
    mapped = vector("map.gpkg", [cells(0, 0, 2, 1), cells(5, 0, 6, 1)], class_=[1, 2])
    results = score(mapped, vector("truth.gpkg", [cells(0, 0, 1, 1), cells(5, 0, 6, 1)], class_=[1, 1]))
    assert (results["MATCHED"], results["MEAN_IOU"], results["PANOPTIC_QUALITY"]) == (0, None, 0)
    assert score(mapped, "truth.gpkg", MATCH_IOU=0.3)["MEAN_IOU"] == 0.5


def test_raster_regions_are_four_connected_and_the_reference_is_cut_to_the_map():
    mapped = raster("map.tif", [[1, 1, 0, 0], [0, 0, 1, 1]], nodata=0)
    results = score(
        mapped, vector("truth.gpkg", [cells(0, 0, 2, 1), cells(2, 1, 9, 2), cells(20, 0, 22, 2)], class_=[1, 1, 1])
    )
    assert (results["MATCHED"], results["MISSED"], results["MEAN_IOU"]) == (2, 0, 1)
    assert score("truth.gpkg", mapped)["FALSE"] == 0


def test_objects_on_mixed_forest_are_not_called_false():
    sheet = vector("sheet.shp", [cells(0, 0, 2, 1), cells(2, 0, 4, 1)], L2_CODE=["310", "330"])
    score(raster("map.tif", [[1, 1, 2, 2]]), sheet)
    assert sorted(column("objects.gpkg", "status")) == ["ignored", "matched"]


@pytest.mark.parametrize("seed", range(3))
def test_equals_greedy_matching_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    mapped, actual = (
        shapely.buffer(shapely.points(rng.uniform(0, 30, (60, 2))), rng.uniform(2, 4, 60), quad_segs=3)
        for _ in range(2)
    )
    iou = shapely.area(shapely.intersection(mapped[:, None], actual)) / shapely.area(
        shapely.union(mapped[:, None], actual)
    )
    pairs = []
    while iou.max() > 0.3:
        pairs.append(iou.max())
        row, column_ = np.unravel_index(iou.argmax(), iou.shape)
        iou[row], iou[:, column_] = 0, 0
    results = score(vector("map.gpkg", mapped), vector("truth.gpkg", actual), MATCH_IOU=0.3)
    assert (results["MATCHED"], results["MEAN_IOU"]) == pytest.approx((len(pairs), np.mean(pairs)))
    assert all(-1 < row["giou"] <= row["iou"] for row in records("objects.gpkg"))


@pytest.mark.parametrize("seed", range(3))
def test_giou_of_ragged_shapes_equals_its_definition(seed):
    rng = np.random.default_rng(seed)
    blobs = shapely.union_all(
        shapely.buffer(shapely.points(rng.uniform(0, 9, (2, 30, 12, 2))), 1.5, quad_segs=2), axis=2
    )
    first, second = shapely.segmentize(blobs[0], 0.3), shapely.reverse(blobs[1])
    union = shapely.union(first, second)
    iou = shapely.area(shapely.intersection(first, second)) / shapely.area(union)
    giou = iou - 1 + shapely.area(union) / shapely.area(shapely.convex_hull(union))
    assert shape_scores(first, second) == pytest.approx(np.column_stack([iou, giou]))


def test_layers_of_different_places_are_refused():
    layers = vector("map.gpkg", [cells(0, 0, 2, 2)]), vector("truth.gpkg", [cells(9000, 0, 9002, 2)])
    refused("does not overlap", "objectiou", INPUT=layers[0], REFERENCE=layers[1], OUTPUT="objects.gpkg")
