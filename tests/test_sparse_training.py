"""Training on separate polygons: they are held out whole, and too few give no score."""

from pathlib import Path

import numpy as np
import pytest
from support import BGRN, LEFT, TOP, cells, forest_scene, pixels, raster, run, vector

from landsight.core.geo.grid import Grid
from landsight.core.geo.labelled_ground import learnt_ground
from landsight.core.inference.description import Description
from landsight.core.progress import SILENT
from landsight.core.rasters.raster import describe
from landsight.core.training.dataset import Sources, plan_dataset, write_patches
from landsight.core.training.patches import Patch, load_patches, split_into_blocks
from landsight.core.training.polygon_split import are_sparse, split_by_polygons
from landsight.core.training.recipe import UNLABELLED

QUICK = {"PRETRAINED": False, "BATCH_SIZE": 4, "DEVICE": "cpu"}


def patches_of(images, reference, start=None):
    sources = Sources([describe(image) for image in images], [describe(reference)])
    write_patches(plan_dataset(sources, start, SILENT), Path(), SILENT)
    return load_patches(Path())


def numbered_polygons():
    """Rectangles of two classes on a wide image. Each has its number in the image, and some cross column 550."""
    numbers = np.zeros((150, 1100), np.uint8)
    for index in range(30):
        row, column = divmod(index, 5)
        numbers[25 * row + 3 : 25 * row + 17, 220 * column + 60 : 220 * column + 170] = index + 1
    return numbers, np.where(numbers, numbers % 2 + 1, 0).astype(np.uint8)


def numbers_in(patches, blocks):
    """The polygons that some blocks have labels of."""
    found = set()
    for block in blocks:
        patch = patches[block.patch]
        has_label = patch.labels[block.rows, block.columns] != UNLABELLED
        found |= set(patch.pixels[block.rows, block.columns, 0][has_label].tolist())
    return found


def test_no_polygon_lies_on_both_sides_though_it_is_cut_by_patches_nodata_and_images():
    numbers, labels = numbered_polygons()
    striped = numbers.copy()
    striped[:, 100:120] = 255
    south_up = (LEFT + 200, 1, 0, TOP - 150, 0, 1)
    images = [raster("a.tif", striped, nodata=255), raster("b.tif", numbers[::-1, 200:600], transform=south_up)]
    patches = patches_of(images, raster("labels.tif", labels, nodata=0))
    assert len(patches) == 3 and are_sparse(patches)
    for seed in range(4):
        divided, split = split_by_polygons(patches, 2, seed, Path())
        training, held_out = numbers_in(divided, split.training), numbers_in(divided, split.validation)
        assert (split.polygons, len(held_out), len(training), training & held_out) == (30, 8, 22, set())
        del divided


def test_ground_that_the_starting_model_learnt_from_is_not_validated():
    numbers, labels = numbered_polygons()
    learnt = np.zeros(numbers.shape, bool)
    learnt[:, :100] = True  # a part of every fifth polygon
    ground = learnt_ground([(Grid(150, 1100, (LEFT, 1, 0, TOP, 0, -1), "EPSG:5186"), learnt)])
    start = Description(bands=("",), learnt_ground=ground)
    patches = patches_of([raster("a.tif", numbers)], raster("labels.tif", labels, nodata=0), start)
    for seed in range(4):
        divided, split = split_by_polygons(patches, 2, seed, Path())
        assert split.validation and all(number % 5 != 1 for number in numbers_in(divided, split.validation))
        blocks = split_into_blocks(patches, 2, seed).validation
        assert blocks and all(patches[block.patch].origin[1] + block.columns.stop > 100 for block in blocks)
        del divided


def test_a_map_with_gaps_is_not_sparse():
    labels = forest_scene()[1] - 1
    labels[:, 200:] = labels[40:80, 40:120] = UNLABELLED
    assert not are_sparse([Patch(labels[..., None], labels, (0, 0))])


def drawn(labels, count):
    """A layer with a square inside each of the first patches of a forest scene."""
    corners = [(left, top) for top in range(14, 200, 40) for left in range(14, 240, 40)][:count]
    squares = [cells(left, top, left + 12, top + 12) for left, top in corners]
    return vector("drawn.gpkg", squares, class_=[int(labels[top, left]) for left, top in corners])


def test_eighteen_polygons_give_a_model_but_no_score():
    pytest.importorskip("torch")
    bands, labels = forest_scene()
    image = raster("image.tif", bands, names=BGRN)
    results = run(
        "train", IMAGES=[image], REFERENCES=[drawn(labels, 18)], STEPS=2, OUTPUT="m.onnx", REPORT="r.html", **QUICK
    )
    assert results["MEAN_IOU"] is None and Path("m.onnx").exists()
    assert results["log"].index("landsight:learn") < results["log"].index("Step 2 of 2")
    assert "This model has no score" in Path("r.html").read_text(encoding="utf-8")


def test_polygons_that_say_nothing_of_each_other_score_low_and_are_all_learnt_in_the_end():
    """Each polygon has a colour of its own and a random class, so a fair score is that of a guess."""
    pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    colours = rng.integers(20, 236, (4, 5, 6), np.uint8).repeat(24, 1).repeat(24, 2)
    inner = np.tile(np.pad(np.ones((12, 12), np.uint8), 6), (5, 6))
    labels = rng.permutation(np.arange(30) % 2 + 1).reshape(5, 6).repeat(24, 0).repeat(24, 1).astype(np.uint8) * inner
    image = raster("image.tif", colours, names=BGRN)
    reference = raster("labels.tif", labels, nodata=0)
    settings = QUICK | {"STEPS": 50, "BATCH_SIZE": 2}
    results = run("train", IMAGES=[image], REFERENCES=[reference], OUTPUT="m.onnx", REPORT="r.html", **settings)
    assert results["MEAN_IOU"] < 0.7
    assert "on 8 whole polygons" in Path("r.html").read_text(encoding="utf-8")
    run("segment", INPUT=image, MODEL="m.onnx", OUTPUT="map.tif")
    assert np.mean((pixels("map.tif") == labels)[labels > 0]) > 0.97
