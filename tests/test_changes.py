"""`changes`: from-to polygons, the transition table, the polygons to review and the report."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from support import LEFT, TOP, cells, column, moved, raster, records, refused, run, vector
from test_stands import FOREST, named, ragged

from landsight.core.inventory import windows


def changes_of(before, after, **parameters):
    results = run("changes", BEFORE=before, AFTER=after, OUTPUT="changes.gpkg", MATRIX="matrix.gpkg", **parameters)
    return records("changes.gpkg"), results


def refuses(pattern, **parameters):
    refused(pattern, "changes", OUTPUT="changes.gpkg", **parameters)


def kinds(found):
    return [(record["from_name"], record["to_name"], round(record["area_ha"], 6)) for record in found]


def forest_map(name, values, names=FOREST, **options):
    return raster(name, values, edit=named(names), **options)


def landscape():
    """Deciduous, coniferous and other strips, each 100 m wide and 200 m long."""
    return np.tile(np.repeat(np.array([1, 2, 3], np.uint8), 100), (200, 1))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("by_georeference", [False, True])
def test_a_shift_of_one_pixel_is_no_change(seed, by_georeference):
    rng = np.random.default_rng(seed)
    values = ragged(
        rng, (82, 82), 2 + 2 * seed, scale=rng.uniform(1, 6), speckle=rng.choice([0, 0.2, 1]), holes=seed % 2 / 5
    )
    down, across = [(0, 1), (1, 0), (1, 1), (-1, 1), (0, -1), (-1, -1), (1, -1), (-1, 0)][seed]
    # With pixels of 0.09 ha and no minimum area, nothing but the rule for shifts can hide the slivers.
    before = raster("before.tif", values[1:-1, 1:-1], pixel=30, nodata=0)
    if by_georeference:
        transform = (LEFT + 30 * across, 30, 0, TOP - 30 * down, 0, -30)
        after = raster("after.tif", values[1:-1, 1:-1], transform=transform, nodata=0)
    else:
        after = raster("after.tif", values[1 + down : 81 + down, 1 + across : 81 + across], pixel=30, nodata=0)
    assert changes_of(before, after, MINIMUM_AREA=0)[0] == []
    assert changes_of(before, after, MINIMUM_AREA=0, TOLERANCE=0)[1]["CHANGES"] > 20


def test_a_felling_and_a_narrow_road_are_found_beside_a_shift():
    before, after = landscape(), np.roll(landscape(), 2, axis=1)
    after[:, :2] = 1
    after[50:100, 120:180] = 3
    after[:, 40] = 3  # a road, one pixel wide
    after[150:154, 10:14] = 2  # under 0.1 ha
    found, results = changes_of(
        forest_map("<b>2015.tif", before, pixel=5),
        forest_map("2025.tif", after, pixel=5),
        TOLERANCE=10,
        REPORT="r.html",
    )
    assert kinds(found) == [("Deciduous", "Other", 0.5), ("Coniferous", "Other", 7.5)]
    assert found[1]["shape"].equals(cells(600, 250, 900, 500))
    assert (results["CHANGES"], results["CHANGED_HA"], results["COMPARED_HA"]) == pytest.approx((2, 8, 150))
    matrix = [[row[f"to_{value}"] for value in (1, 2, 3)] + [row["total_ha"]] for row in records("matrix.gpkg")]
    assert np.array(matrix) == pytest.approx(np.array([[49.5, 0, 0.5, 50], [0, 42.5, 7.5, 50], [0, 0, 50, 50]]))
    page = Path("r.html").read_text(encoding="utf-8")
    assert "8.00 ha have changed" in page and "Coniferous → Other, with 7.50 ha" in page and "another 2.04 ha" in page
    assert "&lt;b&gt;2015" in page and "<b>2015" not in page


def test_a_change_is_found_through_the_speckle_of_both_maps():
    rng = np.random.default_rng(0)
    before, after = landscape(), landscape()
    after[50:150, 150:200] = 3
    maps = [np.where(rng.random(each.shape) < 0.08, rng.integers(1, 4, each.shape), each) for each in (before, after)]
    found, _ = changes_of(*(forest_map(f"{side}.tif", each.astype(np.uint8)) for side, each in enumerate(maps)))
    assert kinds(found) == [("Coniferous", "Other", pytest.approx(0.5, rel=0.03))]


@pytest.mark.parametrize("seed", range(3))
def test_polygons_and_table_add_up_wherever_the_windows_are(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    values = [ragged(rng, (150, 170), scale=6, speckle=0.05, holes=0.03) for _ in range(2)]
    paths = [raster(f"{side}.tif", each, pixel=1 + seed, nodata=0) for side, each in enumerate(values)]
    found, results = changes_of(*paths, MINIMUM_AREA=0.02)
    shapes = np.array([record["shape"] for record in found])
    assert shapely.is_valid(shapes).all() and shapely.area(shapes).min() > 199.999
    assert shapely.union_all(shapes).area == pytest.approx(results["CHANGED_HA"] * 1e4)
    assert results["COMPARED_HA"] == pytest.approx(np.all(values, axis=0).sum() * (1 + seed) ** 2 / 1e4)
    for row in records("matrix.gpkg"):
        for value in {1, 2, 3} - {row["from_class"]}:
            own = [each for each in found if (each["from_class"], each["to_class"]) == (row["from_class"], value)]
            assert row[f"to_{value}"] == pytest.approx(sum(each["shape"].area for each in own) / 1e4)
    monkeypatch.setattr(windows, "SQUARE_WINDOW", (41, 29))
    cut, _ = changes_of(*paths, MINIMUM_AREA=0.02)
    assert [record["shape"].wkb for record in cut] == shapely.to_wkb(shapes).tolist()


def test_maps_with_other_numbers_and_pixels_are_paired_by_name():
    before = np.array([0, 3, 1, 2], np.uint8)[landscape()[::10, ::10]]
    after = np.roll(landscape(), 7, axis=1)  # less than one pixel of the coarser map
    after[:, :7] = 1
    after[40:100, 20:70] = 2
    coarse = forest_map("coarse.tif", before, ["", "침엽수림", "기타", "활엽수림"], pixel=10)
    found, _ = changes_of(coarse, forest_map("fine.tif", after))
    assert kinds(found) == [("활엽수림", "침엽수림", 0.3)]


@pytest.mark.parametrize(
    "codes", [{"L3_CODE": ["311", "321", "321", "154", "311"]}, {"FRTP_CD": ["2", "1", "1", "0", "2"]}]
)
def test_official_polygons_are_ranked_by_how_much_the_map_contradicts(codes):
    # They lie 1.5 m off, in another CRS, and the last is outside the map.
    boxes = np.array(
        [[0, 0, 100, 200], [100, 0, 200, 150], [100, 150, 200, 200], [200, 0, 300, 200], [900, 0, 950, 50]]
    )
    shapes = cells(*(boxes + [1.5, 0, 1.5, 0]).T)
    official = vector("official.gpkg", moved(shapes, "EPSG:5179"), crs="EPSG:5179", stand=list("ABCDE"), **codes)
    after = landscape()
    after[20:80, 120:180] = 3  # 0.36 of B's 1.5 ha
    after[155:195, 110:190] = 1  # 0.32 of C's 0.5 ha
    mapped = forest_map("map.tif", after)
    found, _ = changes_of(official, mapped, REVIEW="review.gpkg")
    assert kinds(found) == [("Coniferous", "Other", 0.36), ("Coniferous", "Deciduous", 0.32)]
    review = [
        [row[name] for name in ("stand", "rank", "differs", "differs_ha", "new_name")] for row in records("review.gpkg")
    ]
    assert review == [
        ["C", 1, pytest.approx(0.64, rel=0.011), pytest.approx(0.32), "Deciduous"],
        ["B", 2, pytest.approx(0.24, rel=0.011), pytest.approx(0.36), "Other"],
        ["A", None, 0, 0, None],
        ["D", None, 0, 0, None],
    ]
    found, _ = changes_of(mapped, official, REVIEW="review.gpkg")
    assert kinds(found) == [("Other", "Coniferous", 0.36), ("Deciduous", "Coniferous", 0.32)]
    assert column("review.gpkg", "new_name") == ["Deciduous", "Other", None, None]


def test_two_layers_of_polygons():
    before = vector("before.gpkg", [cells(0, 0, 100, 100), cells(100, 0, 200, 100)], cover=["wood", "field"], x=[1, 2])
    after = vector("after.gpkg", [cells(0, 0, 50, 100), cells(50, 0, 201, 100)], label=["wood", "field"])
    refuses("Set BEFORE_FIELD", BEFORE=before, AFTER=after)
    found, _ = changes_of(before, after, BEFORE_FIELD="cover")
    assert kinds(found) == [("wood", "field", 0.5)]


def test_bad_input_is_refused():
    path = forest_map("map.tif", landscape())
    refuses("REVIEW ranks the polygons", BEFORE=path, AFTER=path, REVIEW="review.gpkg")
    refuses("hectares are unknown", BEFORE=raster("bare.tif", landscape(), crs=None), AFTER=path)
    refuses("limit is 250", BEFORE=path, AFTER=path, TOLERANCE=300)
    far = forest_map("far.tif", landscape(), transform=(LEFT + 5000, 1, 0, TOP, 0, -1))
    refuses("does not overlap", BEFORE=far, AFTER=path)
    north, south = landscape(), landscape()
    north[100:] = south[:100] = 0
    halves = {"BEFORE": forest_map("north.tif", north, nodata=0), "AFTER": forest_map("south.tif", south, nodata=0)}
    refuses("no ground where both have a class", **halves)
