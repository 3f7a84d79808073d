"""Huge, thin and scattered polygons give what plain shapely gives for them as they are."""

import numpy as np
import pytest
import shapely

from landsight.core.accuracy.object_pairs import Objects
from landsight.core.accuracy.objects import match
from landsight.core.blocks import walls
from landsight.core.blocks.cutting import _drawn_in
from landsight.core.geo import validity
from landsight.core.geo.geometry import Repairs, clean_polygons
from landsight.core.geo.overlay import outside, overlaps, without_overlaps
from landsight.core.geo.pieces import in_small_pieces
from landsight.core.progress import SILENT

CORNER = np.array([200_000, 500_000])
SIDE = 60


def regions(rng, share=0.68, side=SIDE):
    """The regions of a map of random pixels, as polygons whose holes touch each other and the outer ring."""
    x, y = np.nonzero(rng.random((side, side)) < share)
    return shapely.get_parts(shapely.union_all(shapely.box(x, y, x + 1, y + 1)))


def placed(polygons, angle):
    """The polygons, turned and moved to real coordinates."""
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return shapely.transform(polygons, lambda points: points @ turn + CORNER)


def awkward(seed):
    """One huge polygon among specks, with thin diagonals, scattered multipolygons and a missing geometry."""
    rng = np.random.default_rng(seed)
    thin = shapely.buffer(shapely.linestrings(rng.uniform(0, SIDE, (6, 2, 2))), 0.1, quad_segs=1)
    scattered = shapely.union_all(
        shapely.buffer(shapely.points(rng.uniform(-20, 80, (6, 4, 2))), 1, quad_segs=2), axis=1
    )
    return placed(np.array([*regions(rng), None, *thin, *scattered]), angle=0.3 * (seed % 4 >= 2))


def assert_same_ground(found, expected):
    found, expected = (np.where(shapely.is_missing(each), shapely.Polygon(), each) for each in (found, expected))
    assert shapely.is_valid(found).all()
    assert shapely.area(shapely.symmetric_difference(found, expected)).max() < 1e-6


@pytest.mark.parametrize("seed", [0, 2])
def test_pieces_are_small_and_make_up_their_polygons(seed):
    polygons = awkward(seed)
    shapes, owners = in_small_pieces(polygons)
    assert shapely.get_num_coordinates(shapes).max() < 500 < shapely.get_num_coordinates(polygons).max() / 5
    assert np.bincount(owners, shapely.area(shapes)) == pytest.approx(np.nan_to_num(shapely.area(polygons)))
    assert_same_ground([shapely.union_all(shapes[owners == index]) for index in range(len(polygons))], polygons)


def test_a_long_diagonal_is_cut_until_its_boxes_are_small():
    x = np.arange(200.0)
    strips = shapely.buffer(shapely.linestrings([[(at, 0), (at + 200, 200)] for at in x]), 0.3, cap_style="flat")
    shapes, _ = in_small_pieces(strips)
    assert shapely.area(shapely.envelope(shapes)).sum() < shapely.area(shapely.envelope(strips)).sum() / 8


@pytest.mark.parametrize("seed", [0, 2])
def test_overlays_equal_those_of_whole_polygons(seed):
    first, second = awkward(seed), awkward(seed + 1)
    patches, owners = in_small_pieces(second)
    shared = overlaps(first, shapely.STRtree(patches))
    areas = np.zeros((len(first), len(second)))
    np.add.at(areas, (shared.polygons, owners[shared.patches]), shapely.area(shared.shapes))
    expected = np.nan_to_num(shapely.area(shapely.intersection(first[:, None], second)))
    assert areas == pytest.approx(expected, abs=1e-6)

    remains, cut = outside(first, second)
    assert_same_ground(remains, shapely.difference(first, shapely.union_all(second)))
    assert cut.tolist() == np.flatnonzero(expected.sum(axis=1) > 1e-6).tolist()


def test_the_neighbours_of_a_huge_polygon_are_not_cut_along_its_slanting_edges():
    land = regions(np.random.default_rng(0))
    gaps = shapely.get_parts(shapely.difference(shapely.box(0, 0, SIDE, SIDE), shapely.union_all(land)))
    land, gaps = placed(land, 0.3), placed(gaps, 0.3)
    assert not len(outside(gaps, land)[1])
    assert without_overlaps(np.concatenate([land, gaps]))[1] == 0


@pytest.mark.parametrize(("seed", "enclosure"), [(0, "hull"), (2, "box")])
def test_object_scores_equal_those_of_whole_polygons(seed, enclosure):
    rng = np.random.default_rng(seed)
    mapped = awkward(seed)
    actual = shapely.transform(np.concatenate([mapped[::2], awkward(seed + 1)[1::2]]), lambda points: points + 0.07)
    layers = [Objects(shapes, (rng.random(len(shapes)) < 0.2).astype(int)) for shapes in (mapped, actual)]
    sides = match(*layers, enclosure)
    assert 0 < sides[0].matched.sum() == sides[1].matched.sum()
    for side, own, other in zip(sides, layers, layers[::-1], strict=True):
        for index in np.flatnonzero(~shapely.is_missing(own.shapes)):
            shape = own.shapes[index]
            partners = other.shapes[(other.classes == own.classes[index]) & ~shapely.is_missing(other.shapes)]
            distances = shapely.distance(shape, partners)
            partners = partners[distances == distances.min()]
            unions = shapely.union(shape, partners)
            iou = shapely.area(shapely.intersection(shape, partners)) / shapely.area(unions)
            around = shapely.convex_hull(unions) if enclosure == "hull" else shapely.envelope(unions)
            giou = iou - 1 + shapely.area(unions) / shapely.area(around)
            best = iou.argmax() if side.matched[index] else giou.argmax()
            assert side.matched[index] == (iou.max() > 0.5)
            assert side.scores[index] == pytest.approx([iou[best], giou[best]], abs=1e-7)


@pytest.fixture
def _all_are_huge(monkeypatch):
    monkeypatch.setattr(validity, "_FEW_VERTICES", 0)
    monkeypatch.setattr(validity, "_FEW_STEPS", 0)


def random_polygon(rng):
    """A square with triangles as holes. They have whole coordinates, so they often touch, cross or lie outside."""
    corner = rng.integers(0, 3, 2) * 3
    holes = corner + rng.integers(-1, 7, (rng.integers(1, 4), 1, 2)) + rng.integers(0, 4, (1, 3, 2))
    return shapely.Polygon(corner + np.array([(0, 0), (7, 0), (7, 7), (0, 7)]), holes)


@pytest.mark.usefixtures("_all_are_huge")
def test_validity_equals_that_of_geos():
    rng = np.random.default_rng(0)
    singles = np.array([random_polygon(rng) for _ in range(3000)])
    expected = shapely.is_valid(singles)
    assert np.array_equal(validity.is_valid(singles), expected)
    reasons = {reason.partition("[")[0] for reason in shapely.is_valid_reason(singles)}
    assert reasons >= {"Valid Geometry", "Self-intersection", "Hole lies outside shell", "Interior is disconnected"}

    valid = singles[expected]
    moved = np.array([shapely.transform(each, lambda points: points + rng.integers(-2, 3, 2) * 3.5) for each in valid])
    islands = shapely.polygons(shapely.get_interior_ring(valid, 0))
    for partners in (moved[::-1], islands, shapely.buffer(islands, -0.05)):
        pairs = shapely.multipolygons(np.column_stack([valid, partners]))
        assert np.array_equal(validity.is_valid(pairs), shapely.is_valid(pairs))


@pytest.mark.usefixtures("_all_are_huge")
def test_a_huge_polygon_is_repaired_as_geos_would():
    shell = [(0, 0), (20, 0), (20, 20), (10, 20), (12, 16), (8, 16), (10, 20), (0, 20)]  # It touches itself.
    bow_tie, island = [(2, 2), (5, 5), (5, 2), (2, 5)], [(30, 0), (31, 0), (31, 1)]
    broken = np.array([shapely.Polygon(shell, [bow_tie, island, [(9, 9), (11, 9), (9, 11)]])])
    repairs = Repairs()
    assert_same_ground(clean_polygons(broken, repairs), shapely.make_valid(broken))
    assert repairs.repaired == 1


def test_a_polygon_with_many_holes_is_drawn_in_as_geos_would():
    polygons = regions(np.random.default_rng(0), share=0.9, side=40)
    assert shapely.get_num_interior_rings(polygons).max() > 50
    assert_same_ground(_drawn_in(polygons, 0.3, SILENT), shapely.buffer(polygons, -0.3))


def test_long_walls_are_shared_over_their_common_length():
    land = regions(np.random.default_rng(0), share=0.55, side=30)
    gaps = shapely.get_parts(shapely.difference(shapely.box(0, 0, 30, 30), shapely.union_all(land)))
    buildings = np.random.default_rng(1).permutation(np.concatenate([land, gaps]))
    first, second = walls.close_pairs(buildings)
    assert (shapely.get_num_coordinates(buildings) > 100).sum() > 1
    expected = shapely.length(shapely.intersection(buildings[first], buildings[second]))
    assert walls.contacts(buildings, first, second, SILENT).shared == pytest.approx(expected)
