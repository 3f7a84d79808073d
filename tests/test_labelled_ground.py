"""The outline of the ground that a model learnt from: it covers the labels, stays near them and stays small."""

import numpy as np
import pytest
import shapely
from support import LEFT, TOP, moved, patchy

from landsight.core.geo.grid import Grid
from landsight.core.geo.labelled_ground import learnt_ground
from landsight.core.geo.learnt_ground import ground_in

CRS = "EPSG:5186"


def grid(side, transform=(LEFT, 0.6, 0, TOP, 0, -0.6), crs=CRS):
    return Grid(side, side, transform, crs)


def covered(text, on):
    """Which pixel centres of a grid lie in the ground."""
    rows, columns = np.indices((on.height, on.width)) + 0.5
    return shapely.contains_xy(shapely.union_all(ground_in(text, on.crs)), *on.to_world(columns, rows))


@pytest.mark.parametrize("transform", [(LEFT, 0.6, 0, TOP, 0, -0.6), (LEFT, 0.8, 0.6, TOP, 0.6, -0.8)])
def test_drawn_labels_are_outlined_to_within_a_pixel(transform):
    from scipy import ndimage

    rows, columns = np.indices((200, 200))
    mask = (np.hypot(rows - 60, columns - 70) < 31) | ((rows > 150) & (columns < 20))
    on = grid(200, transform)
    assert np.array_equal(covered(learnt_ground([(on, mask)]), on), ndimage.binary_dilation(mask, np.ones((3, 3))))


@pytest.mark.parametrize("kind", ["specks", "patches"])
def test_intricate_labels_stay_covered_and_small_and_spare_the_ground_next_door(kind):
    rng = np.random.default_rng(0)
    labelled = []
    for index in range(6):
        mask = rng.random((400, 400)) < 0.004 if kind == "specks" else patchy(rng, (400, 400), [0, 0, 1], 11) > 0
        labelled.append((grid(400, (LEFT + 0.37, 0.61, 0, TOP - 244 * index, 0, -0.61)), mask))
    text = learnt_ground(labelled)
    assert len(text) <= 30_000
    assert all(covered(text, on)[mask].all() for on, mask in labelled)
    assert not covered(text, grid(400, (LEFT + 244 + 17, 0.61, 0, TOP, 0, -0.61))).any()


def test_the_ground_of_earlier_models_is_kept_in_any_crs_without_growing():
    whole = np.ones((50, 50), bool)
    home, away = grid(50), grid(50, (127.1, 1e-5, 0, 37.2, 0, -1e-5), "EPSG:4326")
    first = learnt_ground([(home, whole)])
    assert len(learnt_ground([(home, whole)], first)) < 1.2 * len(first)
    both = shapely.union_all(ground_in(learnt_ground([(away, whole)], first), CRS))
    assert both.covers(shapely.box(*home.bounds()))
    assert both.covers(moved(shapely.box(*away.bounds()), CRS, "EPSG:4326"))
    assert learnt_ground([(home, ~whole)]) == ""
