"""Classifying an image by NDVI thresholds, and fitting the thresholds to a reference."""

from itertools import combinations_with_replacement, permutations

import numpy as np
import pytest
from osgeo import gdal
from support import BGRN, LEFT, TOP, cells, forest_scene, opened, pixels, raster, refused, run, text_file, vector

from landsight.core.vegetation.fitting import BINS, best_rule

RED_NIR = ("red", "nir")


def classify(image, **parameters):
    """Runs the algorithm, by default with the thresholds 0.2 and 0.5. Returns the classes and the NDVI."""
    defaults = {"INPUT": image, "THRESHOLDS": "0.2,0.5", "OUTPUT": "map.tif", "NDVI": "ndvi.tif"}
    results = run("classifyndvi", **(defaults | parameters))
    return pixels(results["OUTPUT"]), pixels(results["NDVI"])


@pytest.mark.parametrize("options", [(), ("TILED=YES", "COMPRESS=LZW")])
def test_equals_plain_numpy_across_windows(options):
    bands = np.random.default_rng(0).integers(1, 9000, (2, 1100, 2300), np.uint16)
    red, nir = bands
    classes, index = classify(raster("image.tif", bands, names=RED_NIR, options=options))
    expected = (nir - red.astype(float)) / (nir + red.astype(float))
    assert np.array_equal(classes, np.array([3, 1, 2])[np.digitize(expected, [0.2, 0.5])])
    assert np.allclose(index, expected, atol=1e-6)
    dataset = opened("map.tif")
    assert np.array_equal(dataset.GetRasterBand(1).GetOverview(0).ReadAsArray(), classes[::4, ::4])


def test_a_value_on_a_threshold_goes_up_and_nothing_wraps_round():
    red = [2000, 1000, 200, 40000, 0]
    nir = [3000, 3000, 100, 40000, 0]
    image = raster("image.tif", [[red], [nir]], dtype="uint16", names=RED_NIR)
    classes, index = classify(image)
    assert classes.tolist() == [[1, 2, 3, 3, 0]]
    assert index[0] == pytest.approx([0.2, 0.5, -1 / 3, 0, np.nan], nan_ok=True)


def test_scale_and_offset_come_after_masking():
    def scale(dataset):
        for number in (1, 2):
            dataset.GetRasterBand(number).SetScale(0.0001)
            dataset.GetRasterBand(number).SetOffset(-0.1)

    bands = [[[2000, 0, 2000, 1100]], [[4000, 4000, 0, 800]]]
    classes, index = classify(raster("image.tif", bands, dtype="uint16", names=RED_NIR, nodata=0, edit=scale))
    # The last pixel is water, whose negative reflectance would give an NDVI of +3.
    assert index[0] == pytest.approx([0.5, np.nan, np.nan, -1], nan_ok=True)
    assert classes.tolist() == [[2, 0, 0, 3]]


def test_undeclared_nan_and_a_mask_band_are_nodata():
    def mask(dataset):
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.array([[255, 255, 0]], np.uint8))

    image = raster("image.tif", [[[np.nan, 0.1, 0.1]], [[0.4, 0.4, 0.4]]], dtype="float32", names=RED_NIR, edit=mask)
    assert classify(image)[0].tolist() == [[0, 2, 0]]


def test_alpha_masks_only_when_it_is_not_data():
    rgba = np.array([[[10, 10]], [[90, 90]], [[5, 5]], [[0, 200]]], np.uint8)
    image = raster("image.tif", rgba)
    assert opened(image).GetRasterBand(4).GetColorInterpretation() == gdal.GCI_AlphaBand
    assert classify(image, RED_BAND=1, NIR_BAND=4)[0].tolist() == [[3, 2]]
    assert classify(image, RED_BAND=1, NIR_BAND=2)[0].tolist() == [[0, 2]]


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        ((LEFT, 0.8, 0.6, TOP, 0.6, -0.8), "EPSG:5186"),
        ((LEFT, 1, 0, TOP, 0, 2), "EPSG:5186"),
        ((127, 1e-5, 0, 37, 0, -1e-5), "EPSG:4326"),
        (None, None),
    ],
)
def test_the_grid_is_kept(transform, crs):
    bands, labels = forest_scene()
    image = raster("image.tif", bands, names=BGRN, transform=transform, crs=crs)
    assert np.array_equal(classify(image, THRESHOLDS="0.1;0,53")[0], labels)
    before, after = opened(image), opened("map.tif")
    assert after.GetGeoTransform() == before.GetGeoTransform()
    assert after.GetProjection() == before.GetProjection()


@pytest.mark.parametrize("names", [("NIR", "Red edge", "Red", "x"), ("B8 near-infrared", "b", "B4_red", "g")])
def test_bands_are_found_by_name(names):
    image = raster("image.tif", np.array([90, 80, 10, 70], np.uint8).reshape(4, 1, 1), names=names)
    assert classify(image)[1].item() == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("message", "parameters"),
    [
        ("THRESHOLDS.*REFERENCE", {"THRESHOLDS": None}),
        ("must rise", {"THRESHOLDS": "0.5,0.2"}),
        ("must rise", {"THRESHOLDS": "20,50"}),
        ("must be numbers", {"THRESHOLDS": "low,high"}),
        ("2 intervals.*3 CLASSES", {"THRESHOLDS": "0.3"}),
        ("Band 7.*has 4", {"RED_BAND": 7}),
        ("both 4", {"RED_BAND": 4}),
        ("not -1", {"CLASSES": "-1,1,2"}),
        ("written as .tif", {"OUTPUT": "map.png"}),
    ],
)
def test_bad_settings_are_refused(message, parameters):
    image = raster("image.tif", forest_scene()[0], names=BGRN)
    defaults = {"INPUT": image, "THRESHOLDS": "0.2,0.5", "OUTPUT": "map.tif"}
    refused(message, "classifyndvi", **(defaults | parameters))


def test_unnamed_bands_are_never_guessed():
    image = raster("image.tif", forest_scene()[0])
    refused("Set RED_BAND and NIR_BAND", "classifyndvi", INPUT=image, THRESHOLDS="0.2,0.5", OUTPUT="map.tif")


@pytest.mark.parametrize(("classes", "nodata"), [("0,1,2", 255), ("300,100,200", 0)])
def test_any_class_numbers_fit(classes, nodata):
    image = raster("image.tif", [[[0, 9, 5, 1]], [[0, 1, 9, 9]]], names=RED_NIR)
    assert classify(image, CLASSES=classes)[0].tolist() == [[nodata, *map(int, classes.split(","))]]
    assert opened("map.tif").GetRasterBand(1).GetNoDataValue() == nodata


@pytest.mark.parametrize("seed", range(8))
def test_the_fit_is_as_good_as_trying_everything(seed):
    rng = np.random.default_rng(seed)
    # Three classes with pixels in nine bins.
    bins = np.sort(rng.choice(BINS, 9, replace=False))
    counts = rng.integers(1, 30, (3, 9)) ** 2
    histogram = np.zeros((3, BINS), int)
    histogram[:, bins] = counts

    def mean_iou(class_of_bin):
        ious = []
        for value in range(3):
            mapped = counts[:, class_of_bin == value]
            intersection = mapped[value].sum()
            ious.append(intersection / (counts[value].sum() + mapped.sum() - intersection))
        return np.mean(ious)

    best = max(
        mean_iou(np.array(order)[np.digitize(range(9), cuts)])
        for order in permutations(range(3))
        for cuts in combinations_with_replacement(range(10), 2)
    )
    rule, score = best_rule(histogram, range(3))
    assert score == pytest.approx(best)
    ndvi_at_bin_centres = (bins + 0.5) / 1000 - 1
    assert mean_iou(np.array(rule.classes)[np.digitize(ndvi_at_bin_centres, rule.thresholds)]) == pytest.approx(best)


def test_fitted_thresholds_find_the_order_and_can_be_reused():
    bands, labels = forest_scene()
    image = raster("image.tif", bands, names=BGRN)
    swapped = np.array([0, 2, 1, 3], np.uint8)[labels]  # classes 1 and 2 change places
    fitted = run("classifyndvi", INPUT=image, REFERENCE=raster("labels.tif", swapped), OUTPUT="fitted.tif")
    assert fitted["CLASSES"] == "3,2,1"
    assert np.array_equal(pixels("fitted.tif"), swapped)
    assert np.array_equal(classify(image, THRESHOLDS=fitted["THRESHOLDS"], CLASSES=fitted["CLASSES"])[0], swapped)


def test_a_raw_egis_sheet_is_fitted_to_forest_types():
    image = raster("image.tif", [[[9, 9, 4, 4, 1, 1, 9, 9]], [[9, 9, 9, 9, 9, 9, 1, 1]]], names=RED_NIR)
    sheet = vector(
        "sheet.shp", [cells(left, 0, left + 2, 1) for left in (0, 2, 4, 6)], L3_CODE=["154", "311", "321", "331"]
    )
    results = run("classifyndvi", INPUT=image, REFERENCE=sheet, OUTPUT="map.tif")
    assert pixels("map.tif").tolist() == [[3, 3, 1, 1, 2, 2, 3, 3]]
    assert "recognised as EGIS" in results["log"]


def test_the_fitting_half_never_sees_the_scoring_half():
    bands, labels = forest_scene((160, 160))
    # Every label on the scoring squares of the checkerboard is made wrong.
    scoring = (np.add.outer(np.arange(160) // 20, np.arange(160) // 20) % 2).astype(bool)
    reference = raster("labels.tif", np.where(scoring, labels % 3 + 1, labels).astype(np.uint8))
    image = raster("image.tif", bands, names=BGRN)
    fitted = run("classifyndvi", INPUT=image, REFERENCE=reference, PART="fitting", OUTPUT="map.tif")
    assert "mean IoU 1.000" in fitted["log"]
    assert run("assess", INPUT="map.tif", REFERENCE=reference, PART="scoring")["OVERALL_ACCURACY"] == 0


def test_too_many_or_too_few_classes_are_refused():
    image = raster("image.tif", np.ones((2, 1, 12), np.uint8), names=RED_NIR)
    many = raster("many.tif", [list(range(12))])
    refused("12 classes.*CLASS_MAP", "classifyndvi", INPUT=image, REFERENCE=many, OUTPUT="map.tif")
    one_class = text_file("one.csv", "code,class\n*,1")
    refused("two classes or more", "classifyndvi", INPUT=image, REFERENCE=many, CLASS_MAP=one_class, OUTPUT="map.tif")


def test_the_fit_on_landsat_matches_the_known_baseline(data):
    # In NLCD, 41 is deciduous, 42 is evergreen and 43 is mixed forest.
    table = text_file("nlcd.csv", "code,class\n41,1\n42,2\n43,\n*,3")
    zion = {"REFERENCE": data / "forest/landsat-zion/zion_labels.tif", "CLASS_MAP": table}
    fitted = run("classifyndvi", INPUT=data / "forest/landsat-zion/zion_image.tif", OUTPUT="map.tif", **zion)
    score = run("assess", INPUT="map.tif", **zion)["MEAN_IOU"]
    assert f"mean IoU {score:.3f}" in fitted["log"]
    assert score > 0.44
