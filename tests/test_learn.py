"""`learn`, through its id: what it maps, how it scores itself, and the model that it writes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from qgis.core import QgsFeature, QgsGeometry, QgsProject, QgsVectorLayer
from support import LEFT, TOP, cells, centre, moved, opened, patchy, pixels, raster, records, refused, run, vector

from landsight.algorithms.support import styles
from landsight.core.inference.description import Description
from landsight.core.learning import fitting
from landsight.core.learning.messages import Measure, Prepare, Recipe, WriteModel
from landsight.core.package import SHIPPED_MODEL
from landsight.core.rasters.raster import Raster, describe
from landsight.core.runtime.service import Service

SIDE = 20  # of the squares of one class
NAMES = np.array(["", "meadow", "pine", "water"])


def scene(shape=(180, 220), bands=6, seed=0, noise=60):
    """16-bit bands and their classes 1 to 3."""
    random = np.random.default_rng(seed)
    truth = patchy(random, shape, [1, 2, 3], SIDE)
    colours = random.permuted(np.tile([600, 1300, 2400], (bands, 1)), axis=1)
    return (colours[:, truth - 1] + random.normal(0, noise, (bands, *shape))).astype(np.uint16), truth


def squares(truth, each=4):
    """The (row, column) of the middles of some squares of each class."""
    middles = truth[SIDE // 2 :: SIDE, SIDE // 2 :: SIDE]
    random = np.random.default_rng(0)
    chosen = [random.permutation(np.argwhere(middles == value))[:each] for value in np.unique(middles)]
    return np.concatenate(chosen) * SIDE + SIDE // 2


def boxes(places, pixel=10, reach=4):
    rows, columns = np.transpose(places)
    return cells(*(pixel * side for side in (columns - reach, rows - reach, columns + reach, rows + reach)))


def inputs(values, truth, places, pixel=10):
    return {
        "INPUT": raster("image.tif", values, pixel=pixel),
        "REFERENCE": vector("labels.gpkg", boxes(places, pixel), class_=truth[tuple(places.T)].astype(int)),
    }


def test_words_in_another_crs_give_a_named_map_and_a_model_that_segment_runs_alike():
    values, truth = scene((181, 223))
    values[:, :3] = 0
    places = squares(truth)
    image = raster("image.tif", values, pixel=10, nodata=0)
    words = NAMES[truth[tuple(places.T)]]
    labels = vector("labels.gpkg", moved(boxes(places), "EPSG:4326"), crs="EPSG:4326", class_=words)
    outputs = {"OUTPUT": "map.tif", "MODEL": "model.onnx", "DOUBTS": "doubts.gpkg", "REPORT": "report.html"}
    done = run("learn", INPUT=image, REFERENCE=labels, **outputs)

    mapped, dataset = pixels("map.tif"), opened("map.tif")
    assert (mapped == truth)[3:].mean() > 0.95
    assert (mapped[:3] == dataset.GetRasterBand(1).GetNoDataValue()).all()
    assert dataset.GetRasterBand(1).GetCategoryNames()[1:4] == ["meadow", "pine", "water"]
    assert done["MEAN_IOU"] > 0.99
    assert "pine" in Path("report.html").read_text(encoding="utf-8")
    doubts = records("doubts.gpkg")
    assert [doubt["rank"] for doubt in doubts] == list(range(1, 11))
    assert not shapely.intersects(shapely.union_all(boxes(places)), [doubt["shape"] for doubt in doubts]).any()

    again = run("segment", INPUT=image, MODEL="model.onnx", TILE_SIZE=64, OUTPUT="again.tif")
    assert np.array_equal(pixels("again.tif"), mapped)
    assert "WARNING" not in done["log"] + again["log"]


@pytest.mark.parametrize(("bands", "network"), [(1, None), (15, None), (3, SHIPPED_MODEL.with_suffix(".int8.onnx"))])
def test_the_graph_gives_the_scores_that_were_fitted(bands, network):
    runtime = pytest.importorskip("onnxruntime")
    random = np.random.default_rng(0)
    chip = random.integers(0, 256, (45, 54, bands), np.uint8)
    rows, columns = np.indices(chip.shape[:2]).reshape(2, -1)
    recipe = Recipe(bands, network, (3, 2, 1, 0) if network else ())
    polygons = rows // 5 * 11 + columns // 5
    with Service("learning.worker", "ONNX Runtime") as service:
        layout = service.call(Prepare(recipe, 1))
        features = service.call(Measure(recipe, chip, rows, columns))
        labelled = fitting.Labelled(features, polygons % 3, polygons, np.ones(len(rows)))
        head = fitting.fit_head(labelled, features, layout, by_colour=True, seed=0)
        service.call(WriteModel(recipe, head, Description(), Path("model.onnx").absolute()))
    assert len(head.branches) == 2, "labels that mean nothing need repairs"
    session = runtime.InferenceSession("model.onnx")
    [found] = session.run(None, {"pixels": chip.transpose(2, 0, 1)[None].astype(np.float32) / 255})
    assert pytest.approx(fitting.softmax(head.scores(features)), abs=0.01) == found[0].reshape(3, -1).T


def test_the_gaussian_scores_are_scipys():
    from scipy.stats import multivariate_normal

    random = np.random.default_rng(0)
    points = np.vstack([random.normal(size=(9000, 3)) @ random.normal(size=(3, 3)) + shift for shift in (0, 1)])
    classes = np.repeat([0, 1], 9000)
    sums = fitting._with_pair_sums(fitting.Affine(np.eye(3), np.zeros(3)))
    found = fitting._gaussian_scores(points, classes, np.ones(len(classes)))(fitting.with_squares(sums(points[:50])))
    own = points[:9000]
    expected = multivariate_normal(own.mean(0), np.cov(own.T) + 0.003 * np.eye(3)).logpdf(points[:50])
    assert found[:, 0] - 1.5 * np.log(2 * np.pi) == pytest.approx(expected, rel=0.03)


def test_labels_that_mean_nothing_score_like_chance_although_each_is_mapped_as_drawn():
    random = np.random.default_rng(0)
    colours = random.integers(500, 3000, (6, 10, 10)).repeat(SIDE, 1).repeat(SIDE, 2)
    values = (colours + random.normal(0, 20, colours.shape)).astype(np.uint16)
    truth = patchy(random, (200, 200), [1, 2], SIDE)
    places = squares(truth, each=20)
    # One multipolygon for each class: its parts are still left out one by one.
    shapes = [shapely.multipolygons(boxes(half)) for half in (places[:20], places[20:])]
    labels = vector("labels.gpkg", shapes, class_=[1, 2])
    done = run("learn", INPUT=raster("image.tif", values, pixel=10), REFERENCE=labels, OUTPUT="map.tif")
    assert done["MEAN_IOU"] < 0.5
    assert (pixels("map.tif") == truth)[tuple(places.T)].all()


def test_an_unsaved_correction_comes_out_right_and_so_does_ground_like_it():
    values, truth = scene(seed=1)
    places = squares(truth, each=7)
    # Two squares of class 2 look much like class 1.
    unlabelled = [place for place in squares(truth, each=20) if not (place == places).all(1).any()]
    odd = [place for place in unlabelled if truth[tuple(place)] == 2][:2]
    for row, column in odd:
        like = values[:, truth == 1][:, : SIDE**2].reshape(-1, SIDE, SIDE) + np.uint16([250, 0] * 3)[:, None, None]
        values[:, row - 10 : row + 10, column - 10 : column + 10] = like
    given = inputs(values, truth, places)
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(given["REFERENCE"], "labels"))
    run("learn", INPUT=given["INPUT"], REFERENCE=layer, OUTPUT="before.tif")
    layer.startEditing()
    feature = QgsFeature(layer.fields())
    feature["class"] = 2
    feature.setGeometry(QgsGeometry.fromWkt(shapely.multipolygons(boxes(odd[:1], reach=2)).wkt))
    layer.addFeature(feature)
    run("learn", INPUT=given["INPUT"], REFERENCE=layer, OUTPUT="after.tif")
    layer.rollBack()
    for row, column in odd:
        inside = np.s_[row - 4 : row + 4, column - 4 : column + 4]
        assert (pixels("before.tif")[inside] == 2).mean() < 0.1
        assert (pixels("after.tif")[inside] == 2).mean() > 0.9
    assert (pixels("after.tif") == truth).mean() > 0.93


def test_a_rare_class_is_not_blown_up_by_balanced_labels():
    random = np.random.default_rng(0)
    truth = np.ones((400, 400), np.uint8)
    rare = random.choice(400, 12, replace=False)
    truth.reshape(20, SIDE, 20, SIDE)[rare // 20, :, rare % 20] = 2
    # The classes overlap. At even odds, 9 % of the common class would be lost, and the rare one would grow fourfold.
    level = random.normal(0, 1, (100, 100)).repeat(4, 0).repeat(4, 1) + 2.7 * (truth == 2)
    values = (2000 + 100 * level).astype(np.uint16)
    run("learn", **inputs(values, truth, squares(truth, each=10)), OUTPUT="map.tif")
    is_mapped = pixels("map.tif") == 2
    assert is_mapped.sum() / (truth == 2).sum() < 1.3
    assert is_mapped[truth == 2].mean() > 0.5


def test_texture_tells_classes_of_one_colour_apart_and_an_extent_learns_from_labels_outside_it():
    random = np.random.default_rng(0)
    truth = patchy(random, (200, 200), [1, 2], SIDE)
    values = (0.3 + random.normal(0, 1, truth.shape) * np.where(truth == 1, 0.01, 0.05)).astype(np.float32)
    given = inputs(values, truth, squares(truth))
    run("learn", **given, OUTPUT="whole.tif")
    assert (pixels("whole.tif") == truth).mean() > 0.8
    left, bottom, right, top = cells(330, 410, 630, 710).bounds
    run("learn", **given, EXTENT=f"{left},{right},{bottom},{top}", OUTPUT="part.tif", DOUBTS="doubts.gpkg")
    assert np.array_equal(pixels("part.tif"), pixels("whole.tif")[41:71, 33:63])
    assert all(cells(330, 410, 630, 710).contains(doubt["shape"]) for doubt in records("doubts.gpkg"))


@pytest.mark.parametrize("kind", ["points", "specks", "raster"])
def test_other_kinds_of_labels(kind):
    values, truth = scene()
    places = squares(truth, each=1 if kind == "points" else 3)
    classes = truth[tuple(places.T)].astype(int)
    if kind == "raster":
        sparse = np.zeros_like(truth)
        sparse[tuple(places.T)] = classes
        labels = raster("labels.tif", sparse, pixel=10, nodata=0)
    else:
        points = [centre(10 * column + 1, 10 * row + 1) for row, column in places]
        labels = vector("labels.gpkg", points if kind == "points" else shapely.buffer(points, 1), class_=classes)
    done = run(
        "learn", INPUT=raster("image.tif", values, pixel=10), REFERENCE=labels, OUTPUT="map.tif", REPORT="r.html"
    )
    assert (pixels("map.tif") == truth).mean() > 0.88
    assert done["MEAN_IOU"] == (None if kind == "points" else 1), "a class's only label cannot be left out"


def test_labels_far_apart_on_a_huge_image_read_little_of_it(monkeypatch):
    from support import mosaic

    values, truth = scene()
    far = 10_000
    corners = [(LEFT + 10 * step, 10, 0, TOP - 10 * step, 0, -10) for step in (0, far)]
    sheets = [raster(f"{number}.tif", values, transform=corner, nodata=0) for number, corner in enumerate(corners)]
    places = squares(truth)
    shapes = boxes(places + far * (np.arange(len(places)) % 2)[:, None])
    labels = vector("labels.gpkg", shapes, class_=truth[tuple(places.T)].astype(int))
    sizes, read = [], Raster.read

    def counted(self, window, *others):
        sizes.append(window.height * window.width)
        return read(self, window, *others)

    monkeypatch.setattr(Raster, "read", counted)
    left, bottom, right, top = cells(0, 0, 2200, 1800).bounds
    image = mosaic("image.vrt", sheets)
    run("learn", INPUT=image, REFERENCE=labels, EXTENT=f"{left},{right},{bottom},{top}", OUTPUT="map.tif")
    assert (pixels("map.tif") == truth).mean() > 0.95
    assert sum(sizes) < 5e6


def test_the_numbers_and_the_order_of_the_labels_do_not_change_the_map():
    values, truth = scene(noise=900)
    places = squares(truth)
    given = inputs(values, truth, places)
    first = run("learn", **given, OUTPUT="first.tif")
    renumbered = np.array([0, 30, 10, 20])
    given["REFERENCE"] = vector("other.gpkg", boxes(places[::-1]), class_=renumbered[truth[tuple(places[::-1].T)]])
    second = run("learn", **given, OUTPUT="second.tif")
    assert second["MEAN_IOU"] == pytest.approx(first["MEAN_IOU"])
    assert np.array_equal(pixels("second.tif"), renumbered[pixels("first.tif")])


def test_the_map_has_the_colours_of_the_labels():
    values, truth = scene()
    places = squares(truth)
    layer = QgsVectorLayer(vector("labels.gpkg", boxes(places), class_=NAMES[truth[tuple(places.T)]]))
    colours = {"meadow": "#aabb00", "pine": "#006600", "water": "#0000ff"}
    styles.categorised("class", [(name, name, colour) for name, colour in colours.items()])(layer)
    run("learn", INPUT=raster("image.tif", values, pixel=10), REFERENCE=layer, OUTPUT="map.tif")
    assert {entry.name: entry.colour for entry in describe("map.tif").legend.values()} == colours


def test_labels_of_one_class_are_refused():
    values, truth = scene()
    refused("two classes or more", "learn", **inputs(values, truth, squares(truth)[:4]), OUTPUT="map.tif")
    values[:, truth != 1] = 0
    refused("two classes or more on valid", "learn", **inputs(values, truth, squares(truth)), OUTPUT="map.tif")


def test_the_shipped_network_helps_on_aerial_imagery_and_tiles_leave_no_seams(data):
    zone = data / "forest" / "flair-herault" / "0.6m" / "D034_2021_Z4_UU"
    part = np.s_[..., 1000:1330, :350]
    truth = np.select([pixels(f"{zone}_labels.tif")[part] == code for code in (1, 7)], [1, 2], 3).astype(np.uint8)
    sparse = np.where(patchy(np.random.default_rng(0), truth.shape, [0] * 9 + [1], 10), truth, 0)
    image = raster("image.tif", pixels(f"{zone}_image.tif")[part][2::-1], pixel=0.6)
    labels = raster("labels.tif", sparse, pixel=0.6, nodata=0)
    done = run("learn", INPUT=image, REFERENCE=labels, OUTPUT="map.tif", MODEL="model.onnx")
    assert "features of the shipped network" in done["log"]
    assert (pixels("map.tif") == truth).mean() > 0.7
    run("segment", INPUT=image, MODEL="model.onnx", TILE_SIZE=96, OUTPUT="again.tif")
    assert (pixels("again.tif") == pixels("map.tif")).mean() > 0.995, (
        "as for the shipped model, the halo is not all that it sees"
    )


def test_a_stored_model_still_makes_its_map():
    folder = Path(__file__).parent / "stored" / "learnt-head"
    run("segment", INPUT=shutil.copy(folder / "image.tif", "."), MODEL=folder / "model.onnx", OUTPUT="map.tif")
    assert (pixels("map.tif") == pixels(folder / "map.tif")).mean() > 0.999
