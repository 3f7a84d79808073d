"""`stands`: clean polygons of a minimum area, and mixed forest."""

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsVectorLayer
from scipy import ndimage
from support import LEFT, TOP, Log, cells, column, metric, mosaic, opened, pixels, raster, records, refused, run, vector

from landsight.core.inventory import borders, polygons, sieve, windows

FOREST = ["", "Deciduous", "Coniferous", "Other"]


def named(names):
    """An `edit` for `raster` that names its classes."""
    return lambda dataset: dataset.GetRasterBand(1).SetCategoryNames(names)


def ragged(rng, shape, classes=3, scale=3.0, speckle=0.1, holes=0.0):
    """A map of blobs with specks in them. `holes` is about the share of nodata, which is 0."""
    values = ndimage.gaussian_filter(rng.normal(size=(classes, *shape)), (0, scale, scale)).argmax(axis=0) + 1
    values = np.where(rng.random(shape) < speckle, rng.integers(1, classes + 1, shape), values)
    gaps = ndimage.gaussian_filter(rng.random(shape), 1.5)
    return np.where(gaps < np.quantile(gaps, holes), 0, values).astype(np.uint8)


def stands_of(path, **parameters):
    run("stands", INPUT=path, OUTPUT="stands.gpkg", RASTER="stands.tif", **parameters)
    return records("stands.gpkg"), pixels("stands.tif")


def shapes_of(found):
    return np.array([record["shape"] for record in found])


def ground_of(values):
    """The union of the pixels that are not 0, made without Landsight."""
    rows, columns = np.nonzero(values)
    return shapely.coverage_union_all(cells(columns, rows, columns + 1, rows + 1)).buffer(0)


def assert_tiling(shapes, ground):
    assert shapely.is_valid(shapes).all()
    assert (shapely.get_num_geometries(shapes) == 1).all()
    assert shapely.area(shapes).sum() == pytest.approx(ground.area, rel=1e-9)
    assert shapely.union_all(shapes).symmetric_difference(ground).area < 1e-6
    if hasattr(shapely, "coverage_is_valid") and shapely.geos_version >= (3, 12):
        assert shapely.coverage_is_valid(shapes)


@pytest.mark.parametrize("seed", range(16))
def test_stands_tile_the_mapped_ground_and_none_is_too_small(seed):
    rng = np.random.default_rng(seed)
    values = ragged(rng, rng.integers(30, 90, 2), 2 + seed % 3, rng.uniform(1, 4), rng.uniform(0, 0.6), seed % 2 * 0.4)
    minimum, smoothing = [0, 3, 20, 150][seed // 4], [1, 0, 4, 1.5, 20][seed % 5]
    found, classes = stands_of(raster("map.tif", values, nodata=0), MINIMUM_AREA=minimum / 1e4, SMOOTHING=smoothing)
    shapes = shapes_of(found)
    assert_tiling(shapes, ground_of(values))

    # The stands are the 4-connected regions of RASTER, and have exactly their areas.
    assert np.array_equal(classes > 0, values > 0)
    expected = []
    for value in np.unique(classes[classes > 0]):
        expected += [(value, size) for size in np.bincount(ndimage.label(classes == value)[0].ravel())[1:]]
    assert sorted((record["class"], round(record["area_ha"] * 1e4)) for record in found) == sorted(expected)
    assert shapely.area(shapes) == pytest.approx([record["area_ha"] * 1e4 for record in found], abs=1e-6)
    island_sizes = set(np.bincount(ndimage.label(values)[0].ravel())[1:])
    assert all(size >= minimum or size in island_sizes for _, size in expected)
    if not minimum:
        assert np.array_equal(classes, values)
    for value in np.unique(values[values > 0]):
        in_stands = sum(record[f"share_{value}"] * record["area_ha"] for record in found)
        assert in_stands * 1e4 == pytest.approx((values == value).sum(), abs=0.01)


@pytest.mark.parametrize(("seed", "shape", "mixed"), [(0, (37, 53), False), (1, (64, 16), True), (2, (9, 500), False)])
def test_windows_leave_no_trace(monkeypatch, seed, shape, mixed):
    values = ragged(np.random.default_rng(seed), (200, 210), scale=2 + 2 * seed, speckle=0.5, holes=0.1)
    path = raster("map.tif", values, nodata=0, pixel=3, edit=named(FOREST))
    whole, whole_classes = stands_of(path, MIXED=mixed, SMOOTHING=2)
    monkeypatch.setattr(windows, "SQUARE_WINDOW", shape)
    monkeypatch.setattr(borders, "_SEGMENTS_AT_ONCE", 300)
    monkeypatch.setattr(polygons, "_POINTS_AT_ONCE", 100)
    cut, cut_classes = stands_of(path, MIXED=mixed, SMOOTHING=2)
    assert len(whole) > 10
    assert np.array_equal(cut_classes, whole_classes)
    assert shapely.to_wkb(shapes_of(cut)).tolist() == shapely.to_wkb(shapes_of(whole)).tolist()


def test_a_mosaic_with_gaps_gives_the_stands_of_one_file(monkeypatch):
    monkeypatch.setattr(windows, "SQUARE_WINDOW", (20, 20))
    values = ragged(np.random.default_rng(0), (120, 120), speckle=0.05)
    sheets = []
    for top, left in [(0, 0), (0, 40), (40, 80), (80, 80), (80, 0)]:
        part = values[top : top + 40, left : left + 40]
        sheets.append(raster(f"{top}_{left}.tif", part, transform=(LEFT + left, 1, 0, TOP - top, 0, -1)))
    found, classes = stands_of(mosaic("mosaic.vrt", sheets), MINIMUM_AREA=0.005)
    assert (classes > 0).sum() == 5 * 40 * 40
    expected, _ = stands_of(raster("one.tif", values * (classes > 0), nodata=0), MINIMUM_AREA=0.005)
    assert shapely.equals_exact(shapes_of(found), shapes_of(expected)).all()


def test_a_small_region_joins_the_class_with_the_longest_border():
    values = np.ones((60, 100), np.uint8)
    values[:, 70:] = 2
    values[20:30, 70:80] = 3  # It has 10 m of border with the larger class 1, and 30 m with class 2.
    confidence = np.where(values == 3, 0.25, 0.75).astype(np.float32)
    confidence[:, :35] = np.nan
    found, _ = stands_of(raster("map.tif", values, edit=named(FOREST)), CONFIDENCE=raster("sure.tif", confidence))
    assert [
        record.pop("shape").equals(box)
        for record, box in zip(found, [cells(0, 0, 70, 60), cells(70, 0, 100, 60)], strict=True)
    ] == [1, 1]
    assert found == [
        {
            "class": 1,
            "name": "Deciduous",
            "area_ha": 0.42,
            "share_1": 1,
            "share_2": 0,
            "share_3": 0,
            "confidence": 0.75,
        },
        {
            "class": 2,
            "name": "Coniferous",
            "area_ha": 0.18,
            "share_1": 0,
            "share_2": pytest.approx(17 / 18, abs=1e-6),
            "share_3": pytest.approx(1 / 18, abs=1e-6),
            "confidence": pytest.approx((17 * 0.75 + 0.25) / 18, abs=1e-6),
        },
    ]
    layer = QgsVectorLayer("stands.gpkg")
    assert [category.label() for category in layer.renderer().categories()] == FOREST[1:]


@pytest.mark.parametrize("side", [2, 10])
def test_a_few_trees_at_the_edge_of_a_wood_stay_forest(side):
    values = np.tile(np.repeat(np.array([1, 3], np.uint8), 50), (60, 1))
    values[20 : 20 + side, 50 : 50 + side] = 2  # Three of its four sides border on other cover.
    _, classes = stands_of(raster("map.tif", values, edit=named(FOREST)))
    assert np.array_equal(classes, np.where(values == 2, 1, values))


def test_smoothing_finds_the_line_under_the_stairs():
    rows, columns = np.indices((120, 120)) + 0.5
    disc = shapely.Point(LEFT + 60, TOP - 60).buffer(40, quad_segs=64)
    path = raster("map.tif", (1 + (np.hypot(rows - 60, columns - 60) < 40)).astype(np.uint8))
    stairs, smooth = (stands_of(path, SMOOTHING=pixels)[0][1]["shape"] for pixels in (0, 1))
    assert stairs.length == 320
    assert smooth.length == pytest.approx(disc.length, rel=0.015)
    assert smooth.hausdorff_distance(disc) < 1
    assert shapely.get_num_coordinates(smooth) < shapely.get_num_coordinates(stairs) / 5


@pytest.mark.parametrize(
    ("crs", "transform", "square_metres"),
    [
        ("EPSG:5186", (LEFT, 1.6, 1.2, TOP, 1.8, -2.4), 6.0),  # rotated and oblong
        ("EPSG:5186", (LEFT, 2, 0, TOP, 0, 2), 4.0),  # south up
        # At 60° north, a degree of longitude is 55,800 m, and one of latitude 111,412 m.
        ("EPSG:4326", (10, 4e-5, 0, 60.001, 0, -2e-5), 55_800 * 4e-5 * 111_412 * 2e-5),
    ],
)
def test_hectares_are_true_on_any_grid(crs, transform, square_metres):
    values = ragged(np.random.default_rng(1), (100, 100), scale=5)
    found, _ = stands_of(raster("map.tif", values, crs=crs, transform=transform))
    hectares = np.array([record["area_ha"] for record in found])
    assert hectares.sum() == pytest.approx(square_metres, rel=1e-4)
    assert 0.1 <= hectares.min() < 0.2
    assert shapely.is_valid(shapes_of(found)).all()
    assert shapely.area(shapes_of(found)) / shapely.area(shapes_of(found)).sum() == pytest.approx(
        hectares / hectares.sum(), rel=1e-4
    )


def forest_in_strips():
    """Strips 100 m wide, of 3 m crowns: 10, 90, 50 and 90 % coniferous. Other cover follows."""
    chance = np.repeat([0.1, 0.9, 0.5, 0.9], 34)
    crowns = 1 + (np.random.default_rng(0).random((40, len(chance))) < chance)
    values = np.pad(crowns.repeat(3, 0).repeat(3, 1), ((0, 0), (0, 42)), constant_values=3)
    return raster("map.tif", values.astype(np.uint8), edit=named(FOREST))


def test_forest_is_mixed_where_neither_type_holds_75_percent():
    found, classes = stands_of(forest_in_strips(), MIXED=True)
    assert [record["name"] for record in found] == ["Deciduous", "Coniferous", "Mixed", "Coniferous", "Other"]
    assert [record["area_ha"] for record in found] == pytest.approx([1.224] * 4 + [0.504], rel=0.15)
    assert classes[60, [50, 150, 250, 350, 430]].tolist() == [1, 2, 4, 2, 3]
    assert "Mixed" not in [record["name"] for record in stands_of("map.tif")[0]]


@pytest.mark.parametrize("seed", range(4))
def test_every_forest_stand_obeys_the_75_percent_rule(seed):
    values = ragged(np.random.default_rng(seed), (150, 150), scale=2 + seed, speckle=0.2, holes=0.05)
    found, _ = stands_of(raster("map.tif", values, pixel=2, nodata=0, edit=named(FOREST)), MIXED=True)
    assert "Mixed" in [record["name"] for record in found]
    for record in found:
        if record["name"] != "Other":
            coniferous = record["share_2"] / (record["share_1"] + record["share_2"])
            assert record["class"] == (2 if coniferous >= 0.75 else 1 if coniferous <= 0.25 else 4)


@pytest.mark.parametrize("slope", [0, 0.4, 1])
def test_two_pure_stands_have_no_mixed_band_between_them(slope):
    rows, columns = np.indices((200, 200))
    values = (1 + (columns - 100 > slope * (rows - 100))).astype(np.uint8)
    _, classes = stands_of(raster("map.tif", values, edit=named(FOREST)), MIXED=True)
    assert np.array_equal(classes, values)


def test_a_pure_stand_keeps_its_edge_beside_a_narrow_fringe():
    values = np.tile(np.repeat(np.array([2, 1, 3], np.uint8), [80, 12, 50]), (200, 1))
    _, classes = stands_of(raster("map.tif", values, edit=named(FOREST)), MIXED=True)
    assert np.array_equal(classes, values)


@pytest.mark.parametrize("codes", [{"L3_CODE": ["311", "321", "331", "154"]}, {"FRTP_CD": ["2", "1", "3", "0"]}])
def test_mixed_stands_are_assessed_against_egis_and_the_forest_type_map(codes):
    _, classes = stands_of(forest_in_strips(), MIXED=True)
    reference = vector(
        "official.gpkg", cells(np.array([0, 102, 204, 408]), 0, np.array([102, 204, 306, 450]), 120), **codes
    )
    run("assess", INPUT="stands.tif", REFERENCE=reference, METRICS="metrics.gpkg")
    mapped = np.delete(classes, np.s_[306:408], axis=1) == 4
    assert metric("metrics.gpkg", "iou")[4] == pytest.approx(
        mapped[:, 204:306].sum() / (mapped.sum() + (~mapped[:, 204:306]).sum())
    )
    assert metric("metrics.gpkg", "iou")[4] > 0.85


def test_tiny_maps():
    assert column(run("stands", INPUT=raster("one.tif", [[7]]), OUTPUT="one.gpkg")["OUTPUT"], "area_ha") == [1e-4]
    found, _ = stands_of(raster("row.tif", [[0, 0, 5]], pixel=50))
    assert [(record["class"], record["area_ha"]) for record in found] == [(0, 0.5), (5, 0.25)]


def refuses(pattern, **parameters):
    refused(pattern, "stands", OUTPUT="stands.gpkg", **parameters)


def test_bad_input_is_refused(monkeypatch):
    values = ragged(np.random.default_rng(0), (40, 40))
    path = raster("map.tif", values, edit=named(["", "Road", "Roof", "Lawn"]))
    refuses("MIXED needs a deciduous and a coniferous class.*Road, Roof, Lawn", INPUT=path, MIXED=True)
    refuses("hectares are unknown", INPUT=raster("bare.tif", values, crs=None))
    refuses("only nodata", INPUT=raster("empty.tif", 0 * values, nodata=0))
    refuses("whole numbers", INPUT=raster("ndvi.tif", values / 7))
    refuses("CONFIDENCE must have one band", INPUT=path, CONFIDENCE=raster("two.tif", np.array([values] * 2)))
    refuses("Cancelled", INPUT=path, RASTER="stands.tif", log=Log(cancel_at=50))
    monkeypatch.setattr(sieve, "MAX_REGIONS", 10)
    refuses("more than 10 regions", INPUT=path, MINIMUM_AREA=0)


def test_real_labels_give_nearly_the_stands_of_gdals_sieve(data):
    path = data / "forest/flair-herault/0.6m/D034_2021_Z6_NU_labels.tif"
    found, classes = stands_of(path)
    dataset = gdal.GetDriverByName("MEM").CreateCopy("", opened(path))
    gdal.SieveFilter(dataset.GetRasterBand(1), None, dataset.GetRasterBand(1), 2778, 4)
    assert np.mean(dataset.ReadAsArray() == classes) > 0.97
    assert_tiling(shapes_of(found), shapely.box(*shapely.total_bounds(shapes_of(found))))
