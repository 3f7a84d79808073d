"""Fine-tuning on other bands and other classes starts from the starting model's own answer."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from osgeo import gdal
from support import BGRN, forest_scene, opened, pixels, raster, refused, run, text_file

from landsight.core.inference.description import Description, Stretch
from landsight.core.inference.radiometry import byte_stretch
from landsight.core.inference.stacks import choose_learnt_bands
from landsight.core.legend import VEGETATION, complete
from landsight.core.package import SHIPPED_MODEL
from landsight.core.progress import SILENT
from landsight.core.rasters.raster import describe
from landsight.core.training.bands import choose_channels
from landsight.core.training.class_pairing import pair_classes
from landsight.core.training.dataset import Sources, plan_dataset, write_patches
from landsight.core.training.messages import StartingModel
from landsight.core.training.patches import load_patches
from landsight.core.training.recipe import with_architecture

torch = pytest.importorskip("torch", reason="training needs PyTorch and timm")

BAND_SETS = (("blue", "green", "red"), ("green", "red", "nir"))
START = Description(BGRN, 1.0, VEGETATION, byte_stretch(4, tone=True), band_sets=BAND_SETS)
START = with_architecture(START, "medium")
SAME_CLASSES = {0: 0, 1: 1, 2: 2}


@pytest.fixture(scope="module")
def network():
    """The shipped network, which takes smaller sets of its bands."""
    from safetensors.torch import load_file

    from landsight.core.training.networks import DeepLab

    network = DeepLab("medium", 4, 3, detail=False, pretrained=False).eval()
    network.load_state_dict(load_file(SHIPPED_MODEL.with_suffix(".safetensors")))
    return network


def stack(layers, names=()):
    """A VRT in which each band keeps its own data type."""
    files = [raster(f"layer{index}.tif", layer) for index, layer in enumerate(layers)]
    with gdal.ExceptionMgr():
        dataset = gdal.BuildVRT("stack.vrt", files, separate=True)
        for number, name in enumerate(names, 1):
            dataset.GetRasterBand(number).SetDescription(name)
        dataset.Close()
    return str(Path("stack.vrt").absolute())


def heights(labels):
    noise = np.random.default_rng(0).random(labels.shape)
    return (np.array([0, 18, 27, 0])[labels] + 2 * noise).astype(np.float32)


def first_logits(image, labels, earlier, detail=False):
    """What the network answers before its first step, and the description that it will get."""
    from landsight.core.training.fine_tuning import load_weights
    from landsight.core.training.networks import DeepLab

    dataset = plan_dataset(Sources([describe(image)], [describe(raster("labels.tif", labels))]), earlier, SILENT)
    description = replace(write_patches(dataset, Path(), SILENT), detail=detail)
    network = DeepLab("medium", len(description.bands), 3, detail, pretrained=False).eval()
    load_weights(network, description, StartingModel(SHIPPED_MODEL, earlier, dataset.kept_bands), SAME_CLASSES)
    [patch] = load_patches(Path())
    return logits_of(network, patch.pixels.transpose(2, 0, 1)), description


def logits_of(network, bands):
    with torch.no_grad():
        return network(torch.tensor(bands[None] / 255, dtype=torch.float32))[0].numpy()


@pytest.mark.parametrize(
    ("names", "empty"),
    [
        (("red", "green", "blue"), [3]),
        (("nir", "red", "green"), [0]),
        (("Canopy", "red", "green", "blue"), [3]),
        (("nir", "height", "green", "red"), [0]),
        (("red", "green", "blue", "nir", "CHM"), []),
    ],
)
def test_other_bands_start_from_the_starting_models_answer(network, names, empty):
    bands, labels = forest_scene((300, 300))
    layers = [bands[BGRN.index(name)] if name in BGRN else heights(labels) for name in names]
    logits, description = first_logits(stack(layers, names), labels, START, detail=len(names) == 5)
    colours = [name for name in BGRN if name in names]
    assert description.bands == (*colours, *(name for name in names if name not in BGRN))
    assert description.stretch.measures == tuple(range(len(colours), len(names))) and not description.band_sets
    bands[empty] = 0
    expected = logits_of(network, bands)
    # The constant of an empty channel cannot be folded in at the edges of a tile.
    inside = np.s_[:, 130:-130, 130:-130] if empty else np.s_[:]
    assert np.allclose(logits[inside], expected[inside], atol=1e-3)
    assert np.mean(logits.argmax(0) == expected.argmax(0)) > 0.97


def test_a_model_of_a_sensors_values_keeps_its_answer_under_a_new_stretch(network):
    bands, labels = forest_scene((96, 96))
    stretch = Stretch(low=(1000.0,) * 4, high=(1000.0 + 256 * 20,) * 4, white=8192.0, from_bytes=False)
    image = raster("image.tif", bands.astype(np.uint16) * 20 + 1000, names=BGRN)
    logits, description = first_logits(image, labels, replace(START, stretch=stretch, band_sets=()))
    assert description.stretch.low != stretch.low
    expected = logits_of(network, bands)
    assert np.abs(logits - expected).mean() < 0.05 * expected.std()


def test_colours_and_a_height_from_training_to_a_map_with_renumbered_classes():
    bands, labels = forest_scene((120, 160))
    image = stack([heights(labels), *bands[[2, 1, 0]]], ("", "red", "green", "blue"))
    table = text_file("classes.csv", "code,class,name\n1,7,활엽수림\n2,4,Conifer\n3,5,Other")
    settings = {"IMAGES": [image], "REFERENCES": [raster("labels.tif", labels)], "CLASS_MAP": table, "BATCH_SIZE": 2}
    results = run("train", FROM_SHIPPED=True, STEPS=20, OUTPUT="m.onnx", REPORT="r.html", **settings)
    assert (
        "4 = blue, 3 = green, 2 = red, 1 = measure 1 (new)" in results["log"] and "WARNING Train" not in results["log"]
    )
    pairing = Path("r.html").read_text(encoding="utf-8").split("Class in the starting model")[1]
    places = [pairing.index(f"{name}</span>") for name in ("4 Conifer", "2 Coniferous", "3 Other", "1 Deciduous")]
    assert places == sorted(places)
    run("segment", INPUT=image, MODEL="m.onnx", OUTPUT="map.tif")
    assert np.mean(pixels("map.tif") == np.array([0, 7, 4, 5])[labels]) > 0.85
    refused(
        "Stack it with measure 1", "segment", INPUT=raster("no.tif", bands, names=BGRN), MODEL="m.onnx", OUTPUT="x.tif"
    )

    # A second round on the same labels has nothing new to be scored on.
    again = run("train", START_FROM="m.onnx", STEPS=1, OUTPUT="again.onnx", **settings)
    assert again["MEAN_IOU"] is None and "has learnt from" in again["log"]
    assert json.loads({p.key: p.value for p in onnx.load("again.onnx").metadata_props}["landsight"])["learnt_ground"]


@pytest.mark.parametrize("colours", [("red", "green", "blue"), ("nir", "red", "green")])
@pytest.mark.parametrize("kind", ["alone", "vrt", "float"])
def test_colours_without_names_are_recognised_in_training_and_again_in_mapping(data, colours, kind):
    [source] = data.glob("**/D034_2021_Z3_NF_image.tif")
    real = dict(zip(("blue", "green", "red", "nir"), opened(source).ReadAsArray()[:, :400, :400], strict=True))
    layers = [real[name] for name in colours]
    height = np.random.default_rng(0).random(layers[0].shape, np.float32) * 30
    if kind == "vrt":
        image = describe(stack([height, *layers]))
    else:
        image = describe(raster("image.tif", np.array(layers if kind == "alone" else [*layers, height])))
    channels = choose_channels([image], (), START)
    [bands] = channels.bands_by_image
    assert {BGRN[earlier]: bands[channel] for channel, earlier in channels.kept.items()} == {
        name: band for band, name in enumerate(colours, 2 if kind == "vrt" else 1)
    }
    assert channels.measures == (() if kind == "alone" else (3,))
    assert choose_learnt_bands(image, (), replace(START, bands=channels.names, band_sets=())) == bands


def test_bands_without_any_name_follow_the_models_order_or_the_users():
    bands = forest_scene((64, 64))[0].astype(np.uint16)
    image = describe(raster("image.tif", bands))
    as_they_come = choose_channels([image], (), START)
    assert (as_they_come.names, as_they_come.kept, as_they_come.measures) == (("",) * 4, {0: 0, 1: 1, 2: 2, 3: 3}, ())
    listed = choose_channels([image], (3, 2, 1, 4), START)
    assert (listed.names, listed.bands_by_image) == (BGRN, [(3, 2, 1, 4)])
    pair = [raster("pair.tif", bands[:2])]
    refused("does not say which", "train", IMAGES=pair, REFERENCES=pair, FROM_SHIPPED=True, OUTPUT="m.onnx")


def test_classes_without_names_are_paired_by_what_the_model_sees_not_by_their_numbers():
    answers = np.array([[10, 85, 5], [70, 20, 10], [2, 1, 97]])
    assert pair_classes(complete([1, 2, 3]), VEGETATION, lambda: answers) == {0: 1, 1: 0, 2: 2}
    # The model calls both of the first classes deciduous, so neither is that class.
    named = {value: replace(VEGETATION[value], name=name) for value, name in {1: "A", 2: "B", 3: "C"}.items()}
    assert pair_classes(named, VEGETATION, lambda: np.array([[9, 1, 0], [8, 2, 0], [0, 0, 9]])) == {2: 2}


@pytest.mark.parametrize(
    ("names", "expected"),
    [(("Deciduous", "Coniferous", "Other"), ("Deciduous", "Coniferous", "Other")), (("Vine", "Rice", "Tea"), None)],
)
def test_references_that_number_their_classes_differently_are_joined_by_name(names, expected):
    bands, labels = forest_scene((80, 160))

    def reference(name, numbers, columns):
        listed = ["", *(names[numbers.index(number)] for number in (1, 2, 3))]
        values = np.zeros_like(labels)
        values[:, columns] = np.array([0, *numbers])[labels][:, columns]
        return describe(
            raster(name, values, nodata=0, edit=lambda file: file.GetRasterBand(1).SetCategoryNames(listed))
        )

    references = [reference("west.tif", [2, 3, 1], np.s_[:80]), reference("east.tif", [3, 1, 2], np.s_[80:])]
    dataset = plan_dataset(Sources([describe(raster("image.tif", bands, names=BGRN))], references), None, SILENT)
    learnt = np.array([entry.name for entry in write_patches(dataset, Path(), SILENT).classes.values()])
    [patch] = load_patches(Path())
    assert np.array_equal(learnt[patch.labels], np.array(names)[labels - 1])
    assert expected in (None, tuple(learnt))
