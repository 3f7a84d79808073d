"""Building form, stacked and huge covers, and cutting blocks, on shapes worked out by hand and on Helsinki."""

import time

import numpy as np
import pytest
import shapely
from shapely import affinity
from support import LEFT, TOP, cells, column, moved, raster, records, refused, run, vector

from landsight.core.blocks.form import measure_buildings
from landsight.core.blocks.form_fields import FOOTPRINT, JOINED_STRUCTURE, SHARED_WALL


def filled(row, prefix):
    """The bins of one histogram that are not empty, by their lower end."""
    bins = {key.removeprefix(prefix): value for key, value in row.items() if key.startswith(prefix)}
    return {low: value for low, value in bins.items() if value is None or value > 1e-6}


@pytest.mark.parametrize("crs", ["EPSG:5186", "EPSG:4326", "EPSG:3857"])
def test_a_terrace_a_house_and_a_hall(crs):
    # Three houses of 6 by 10 m in a row share 10, 20 and 10 of their 32 m of wall. The hall lies in two blocks.
    terrace = [cells(left, 5, left + 6, 15) for left in (5, 11, 17)]
    house, hall = cells(30, 5, 42, 15), cells(90, 10, 120, 40)
    shapes = [affinity.rotate(shape, 31, (LEFT, TOP)) for shape in (*terrace, house, hall)]
    buildings = vector("buildings.gpkg", moved(shapes, crs), crs, height=["9", "9 m", "13,5", None, "-9999"])
    outlines = [affinity.rotate(cells(left, 0, left + 100, 60), 31, (LEFT, TOP)) for left in (0, 100, 200)]
    blocks = vector("blocks.gpkg", moved([*outlines, None], crs), crs)
    run("blockform", BLOCKS=blocks, BUILDINGS=buildings, HEIGHT_FIELD="height", OUTPUT="form.shp")
    mixed, with_hall, empty, nowhere = records("form.shp")
    assert filled(mixed, "foot_") == pytest.approx({"50": 0.3, "100": 0.2, "800": 0.5}, abs=1e-4)
    assert filled(mixed, "wall_") == pytest.approx({"0": 0.7, "10": 0.2, "35": 0.1}, abs=1e-4)
    assert filled(mixed, "join_") == pytest.approx({"100": 0.5, "600": 0.5}, abs=1e-4)
    assert filled(mixed, "height_") == pytest.approx({"6": 2 / 3, "12": 1 / 3}, abs=1e-4)
    assert [row["built_frac"] for row in (mixed, with_hall, empty)] == pytest.approx([0.1, 0.1, 0], abs=1e-4)
    assert column("form.shp", "buildings") == [4, 1, 0, None]
    assert (with_hall["foot_800"], with_hall["height_0"]) == (1, None)
    assert filled(empty, "foot_") == filled(empty, "height_") == {}
    assert nowhere["foot_0"] is None

    # Form alone is enough to classify by, and unknown heights do not keep a block out.
    run("hsbdkmeans", INPUT="form.shp", CLUSTERS=3, OUTPUT="types.gpkg")
    assert set(column("types.gpkg", "cluster")[:3]) == {1, 2, 3}
    assert column("types.gpkg", "cluster")[3] is None


@pytest.mark.parametrize(
    ("second", "areas", "shared", "joined"),
    [
        (cells(10.03, 0, 20.03, 10), [100, 100], [10, 10], [200, 200]),  # a gap from digitising
        (cells(10.5, 0, 20.5, 10), [100, 100], [0, 0], [100, 100]),
        (cells(10, 10, 20, 20), [100, 100], [0, 0], [100, 100]),  # only a corner
        (cells(10, 4, 13, 6), [100, 6], [2, 2], [106, 106]),
        (cells(9, 0, 15, 10), [90, 60], [10, 10], [150, 150]),  # overlapping by a metre
        (cells(8, 8, 12, 12), [96, 16], [4, 4], [112, 112]),
        (cells(4, 4, 6, 6), [96, 4], [8, 8], [100, 100]),  # a part drawn inside the whole
        (cells(0, 0, 10, 10), [100, 0], [0, 0], [100, 0]),  # drawn twice
    ],
)
def test_how_two_buildings_meet(second, areas, shared, joined):
    footprints, measures = measure_buildings(np.array([cells(0, 0, 10, 10), second.reverse()]))
    assert measures[FOOTPRINT] == pytest.approx(areas)
    assert measures[SHARED_WALL] / 100 * np.nan_to_num(shapely.length(footprints)) == pytest.approx(shared)
    assert measures[JOINED_STRUCTURE] == pytest.approx(joined)


def exact_shared_walls(footprints):
    first, second = shapely.STRtree(footprints).query(footprints, predicate="intersects")
    first, second = first[first != second], second[first != second]
    lengths = shapely.length(shapely.intersection(*shapely.boundary([footprints[first], footprints[second]])))
    return 100 * np.bincount(first, lengths, len(footprints)) / shapely.length(footprints)


@pytest.mark.parametrize("seed", range(3))
def test_shared_walls_equal_exact_intersections(seed):
    rng = np.random.default_rng(seed)
    plots = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(rng.uniform(0, 2000, (300, 2)))))
    footprints = plots[rng.random(len(plots)) < 0.6]
    assert measure_buildings(footprints)[1][SHARED_WALL] == pytest.approx(exact_shared_walls(footprints), abs=0.1)


def test_bad_buildings_are_named():
    common = {"BLOCKS": vector("blocks.gpkg", [cells(0, 0, 50, 50)]), "OUTPUT": "form.gpkg"}
    far = vector("far.gpkg", [cells(9000, 0, 9010, 9)])
    near = vector("near.gpkg", [cells(0, 0, 9, 9)], use=["school"])
    unplaced = vector("unplaced.shp", [cells(0, 0, 9, 9)], crs=None)
    refused("No building of far lies in a block", "blockform", BUILDINGS=far, **common)
    refused("use holds no height", "blockform", BUILDINGS=near, HEIGHT_FIELD="use", **common)
    refused("no coordinate reference system", "blockform", BUILDINGS=unplaced, **common)


def test_helsinki_blocks_hold_its_buildings_and_their_form(data):
    source = f"{data / 'urban/helsinki/helsinki_osm.gpkg'}|layername="
    run("streetstoblocks", STREETS=source + "streets", blocks="blocks.gpkg")
    run("blockform", BLOCKS="blocks.gpkg", BUILDINGS=source + "buildings", OUTPUT="form.gpkg")
    assert sum(column("form.gpkg", "buildings")) > 0.95 * 471

    run("native:multiparttosingleparts", INPUT=source + "buildings", OUTPUT="buildings.gpkg")
    footprints, measures = measure_buildings(np.array(column("buildings.gpkg", "shape")))
    is_kept = ~shapely.is_missing(footprints)
    differences = np.abs(measures[SHARED_WALL][is_kept] - exact_shared_walls(footprints[is_kept]))
    assert np.mean(differences < 1) > 0.95
    roofs = shapely.union_all(footprints)
    for row in records("form.gpkg"):
        assert row["built_frac"] == pytest.approx(roofs.intersection(row["shape"]).area / row["shape"].area, abs=1e-3)

    layers = {"COVER": source + "landuse", "FIELD": "landuse", "OVERLAYS": [source + "buildings"]}
    run("blocktypes", BLOCKS="form.gpkg", CLUSTERS=4, block_types="types.gpkg", **layers)
    for row in records("types.gpkg"):
        assert (row["share_buildings"] or 0) * row["cover_frac"] == pytest.approx(row["built_frac"], abs=1e-3)


@pytest.mark.parametrize("kind", ["raster", "polygons"])
def test_layers_on_top_hide_the_cover(kind):
    cover = vector("use.gpkg", [cells(0, 0, 10, 10), cells(10, 0, 20, 10)], label=[1, 2])
    if kind == "raster":
        cover = raster("use.tif", [[1] * 10 + [2] * 10] * 10)
    houses = [cells(0, 0, 4, 10), cells(30, 0, 40, 10)]
    buildings = vector("buildings.gpkg", moved(houses, "EPSG:4326"), "EPSG:4326", use=["flat", "shop"])
    ponds = vector("ponds.gpkg", [cells(2, 0, 12, 5)])
    blocks = vector("blocks.gpkg", [cells(0, 0, 25, 10), cells(30, 0, 40, 10)])
    common = {"BLOCKS": blocks, "COVER": cover, "OVERLAYS": [buildings, ponds], "OUTPUT": "shares.gpkg"}
    run("blockhistograms", **common)
    mixed, built = records("shares.gpkg")
    expected = {"1": 0.15, "2": 0.45, "buildings": 0.2, "ponds": 0.2}
    assert filled(mixed, "share_") == pytest.approx(expected, abs=1e-6)
    assert (mixed["cover_frac"], mixed["covered_m2"]) == pytest.approx((0.8, 200))
    assert filled(built, "share_") == pytest.approx({"buildings": 1})

    run("blockhistograms", OVERLAY_NAMES="Roof, Water", OVERLAY_FIELD="use", **common)
    assert list(filled(records("shares.gpkg")[0], "share_")) == ["1", "2", "roof_flat", "water"]
    refused("1 names for 2 layers", "blockhistograms", OVERLAY_NAMES="Roof", **common)
    run("blockhistograms", **common | {"OVERLAYS": []})  # as a dialog gives it
    assert filled(records("shares.gpkg")[0], "share_") == pytest.approx({"1": 0.5, "2": 0.5})


@pytest.mark.parametrize("kind", ["raster", "polygons"])
def test_a_large_block_in_degrees_has_true_areas(kind):
    halves = [shapely.box(0, 50, 10, 60), shapely.box(0, 40, 10, 50)]
    cover = vector("cover.gpkg", halves, "EPSG:4326", label=[1, 2])
    if kind == "raster":
        cover = raster("cover.tif", [[1] * 10] * 10 + [[2] * 10] * 10, transform=(0, 1, 0, 60, 0, -1), crs="EPSG:4326")
    block = vector("blocks.gpkg", [shapely.box(0, 40, 10, 60)], "EPSG:4326")
    run("blockhistograms", BLOCKS=block, COVER=cover, OUTPUT="shares.gpkg")
    [row] = records("shares.gpkg")
    true_areas = shapely.area(moved(halves, "EPSG:6933", "EPSG:4326"))  # an equal-area CRS
    assert np.multiply([row["share_1"], row["share_2"]], row["covered_m2"]) == pytest.approx(true_areas, rel=0.002)


def test_one_huge_polygon_takes_linear_time():
    def seconds_for(side):
        x, y = np.indices((side, side)).reshape(2, -1) * 10.0
        plots = shapely.box(LEFT + x + 1, TOP - y - 9, LEFT + x + 9, TOP - y - 1)
        streets = shapely.Polygon(cells(0, 0, 10 * side, 10 * side).exterior, shapely.get_exterior_ring(plots))
        cover = vector(f"cover{side}.gpkg", [streets, *plots], label=[1] + [2] * len(plots))
        blocks = vector(f"blocks{side}.gpkg", shapely.box(LEFT + x, TOP - y - 10, LEFT + x + 10, TOP - y))
        start = time.process_time()
        results = run("blockhistograms", BLOCKS=blocks, COVER=cover, OUTPUT=f"shares{side}.gpkg")
        seconds = time.process_time() - start
        assert column(f"shares{side}.gpkg", "share_1") == pytest.approx([0.36] * side**2)
        assert "overlap" not in results["log"]
        return seconds

    # Nine times the blocks took over 50 times as long when each was cut with the whole polygon.
    assert seconds_for(60) < 25 * seconds_for(20)


def line(*points):
    return shapely.LineString([(LEFT + x, TOP - y) for x, y in points])


@pytest.mark.parametrize("crs", ["EPSG:5186", "EPSG:4326"])
def test_a_boundary_rail_and_water_close_blocks_and_slivers_go(crs):
    # A dual carriageway stops just short of the boundary at one end, and exactly on it at the other.
    lines = [line((100, 2), (100, 100)), line((114, 0), (114, 100)), line((100, 50), (60, 50))]
    layers = {
        "STREETS": lines,
        "BOUNDARY": [cells(0, 0, 300, 100)],
        "RAILWAYS": [line((200, -50), (200, 150))],
        "WATER": [cells(260, -9, 400, 109)],
    }
    inputs = {name: vector(f"{name}.gpkg", moved(shapes, crs), crs) for name, shapes in layers.items()}
    run("streetstoblocks", blocks="blocks.gpkg", **inputs)
    blocks = moved(column("blocks.gpkg", "shape"), "EPSG:5186", crs)
    assert shapely.area(blocks) == pytest.approx([9600, 7800, 5600], rel=1e-3)
    assert column("blocks.gpkg", "block") == [1, 2, 3]
    run("cutblocks", OUTPUT="all.gpkg", MIN_WIDTH=5, **inputs)
    assert len(records("all.gpkg")) == 4
    refused("make no block", "cutblocks", STREETS=vector("one.gpkg", lines[:1]), OUTPUT="none.gpkg")
