"""`segment` and `optimisemodel` with other people's models."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import blobs, expected_labels, model
from support import opened, pixels, raster, refused, run

from landsight.core.inference.description import Description, Stretch, read_description
from landsight.core.inference.other_tools import class_names, describe_model
from landsight.core.legend import VEGETATION

IMAGE = blobs()
EXPECTED = expected_labels(IMAGE)


def segment(path, image=IMAGE, **more):
    return pixels(run("segment", INPUT=raster("image.tif", image), MODEL=path, OUTPUT="map.tif", **more)["OUTPUT"])


def inner(classes):
    """Away from the lower and right edges, which are mirrored out to a size that the model takes."""
    return classes[:-9, :-9]


@pytest.mark.parametrize(
    "kind",
    [
        {"output": "logits", "opset": 11},
        {"output": "probabilities", "external": True},
        {"output": "labels"},
        {"output": "auxiliary"},
        {"output": "hungry"},
        {"nhwc": True, "shape": ("n", "h", "w", 3)},
        {"shape": (1, 3, 64, 96)},
        {"shape": (4, 3, 100, 100)},
        {"shape": (1, 256, 256, 3), "nhwc": True},
        {"metadata": {"tiles_size": 128, "tiles_overlap": 10}},
    ],
    ids=str,
)
def test_every_kind_gives_the_same_map(kind):
    if kind.get("output") == "hungry":  # It needs a tile that is too high, to run out of memory.
        image, tile = np.tile(IMAGE, (1, 2, 1)), None
    else:
        image, tile = IMAGE, 64
    same = segment(model("m.onnx", **kind), image, TILE_SIZE=tile) == expected_labels(image)
    has_free_shape = "shape" not in kind or "h" in kind["shape"]
    takes_any_size = has_free_shape and "metadata" not in kind
    assert np.mean(same if takes_any_size else inner(same)) > 0.999
    assert opened("map.tif").GetRasterBand(1).GetDefaultRAT().GetRowCount() == 3


@pytest.mark.parametrize("output", ["sigmoid", "one logit"])
def test_one_channel_gives_two_classes(output):
    classes = segment(model("m.onnx", output), CONFIDENCE="confidence.tif", TILE_SIZE=64)
    assert np.mean(inner(classes == expected_labels(IMAGE[:2]))) > 0.999
    assert 0.5 <= pixels("confidence.tif").min() < 0.51 < 0.99 < pixels("confidence.tif").max() <= 1


def test_logits_and_probabilities_give_the_same_confidence():
    segment(model("logits.onnx"), CONFIDENCE="a.tif")
    segment(model("probabilities.onnx", "probabilities"), CONFIDENCE="b.tif")
    assert np.allclose(pixels("a.tif"), pixels("b.tif"), atol=1e-4)
    refused(
        "no CONFIDENCE",
        "segment",
        INPUT="image.tif",
        MODEL=model("labels.onnx", "labels"),
        CONFIDENCE="c.tif",
        OUTPUT="map.tif",
    )


def test_a_smaller_output_is_laid_over_the_input():
    assert np.mean(inner(segment(model("m.onnx", "halved")) == EXPECTED)) > 0.96


def test_a_constant_image_stays_constant_to_the_corners():
    image = np.broadcast_to(np.array([10, 200, 90], np.uint8)[:, None, None], (3, 131, 77))
    assert (segment(model("m.onnx", shape=(1, 3, 64, 64)), image) == 2).all()


def test_deepness_metadata_and_parameters_scale_alike():
    shifted = expected_labels(IMAGE + np.array([0, 0, 25.5])[:, None, None])[9:-9, 9:-9]
    metadata = {
        "model_type": "Segmentor",
        "class_names": {"0": "길", "1": "b", "2": "c"},
        "resolution": 100,
        "standardization_mean": [0.1, 0.1, 0],
        "standardization_std": [2, 2, 2],
    }
    assert np.mean(segment(model("m.onnx", metadata=metadata))[9:-9, 9:-9] == shifted) > 0.999
    assert opened("map.tif").GetRasterBand(1).GetCategoryNames() == ["", "길", "b", "c"]
    wide = IMAGE.astype(np.uint16) * 40
    by_parameters = segment(model("bare.onnx"), wide, SCALE=10200, MEAN="0.1,0.1,0", STD="2", PIXEL_SIZE=1)
    assert np.mean(by_parameters[9:-9, 9:-9] == shifted) > 0.999
    refused("give 10000", "segment", INPUT="image.tif", MODEL="bare.onnx", SCALE=0.0001, OUTPUT="map.tif")
    refused("MEAN has 2 values", "segment", INPUT="image.tif", MODEL="bare.onnx", MEAN="1,2", OUTPUT="map.tif")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ({"shape": (1, 3, 3, 3)}, "ambiguous"),
        ({"output": "boxes"}, r"\[1, 12288, 6\]"),
        ({"ir_version": 99}, "newer ONNX Runtime"),
        ({"metadata": {"model_type": "Detector"}}, "detector"),
        ({"metadata": {"landsight": {"format": 3}}}, "format 3.*Update Landsight"),
    ],
    ids=str,
)
def test_unusable_models_are_refused(kind, message):
    refused(message, "segment", INPUT=raster("image.tif", IMAGE), MODEL=model("m.onnx", **kind), OUTPUT="map.tif")


def test_missing_weights_and_broken_files_are_named():
    image, path = raster("image.tif", IMAGE), model("m.onnx", external=True)
    Path("weights.bin").unlink()
    refused("external weights.*weights.bin", "segment", INPUT=image, MODEL=path, OUTPUT="map.tif")
    Path(path).write_text("not a model")
    refused("complete ONNX file", "segment", INPUT=image, MODEL=path, OUTPUT="map.tif")
    refused("does not exist", "segment", INPUT=image, MODEL="absent.onnx", OUTPUT="map.tif")


@pytest.mark.parametrize(
    "kind",
    [
        {"output": "probabilities", "external": True},
        {"opset": 11},
        {"output": "labels"},
        {"output": "sigmoid"},
        {"shape": (2, 96, 96, 3), "nhwc": True},
    ],
    ids=str,
)
def test_optimised_models_run_fast_and_remember_their_settings(kind):
    path, image = model("Grün 地図.onnx", **kind), raster("image.tif", IMAGE.astype(np.uint16) * 40)
    original = Path(path).read_bytes()
    exact = pixels(run("segment", INPUT=image, MODEL=path, SCALE=10200, OUTPUT="exact.tif")["OUTPUT"])
    results = run("optimisemodel", MODEL=path, INPUT=image, SCALE=10200, OUTPUT="out/fast.onnx")
    assert results["AGREEMENT"] >= 0.99 and "times as fast" in results["log"]
    assert sorted(p.name for p in Path("out").iterdir()) == ["fast.fp16.onnx", "fast.int8.onnx", "fast.onnx"]
    assert Path(path).read_bytes() == original
    Path("weights.bin").unlink(missing_ok=True)
    assert run("segment", INPUT=image, MODEL="out/fast.onnx", OUTPUT="map.tif")["PRECISION"] == "fast"
    assert np.mean(pixels("map.tif") == exact) > 0.99
    assert "another SCALE" in run("segment", INPUT=image, MODEL="out/fast.onnx", SCALE=5000, OUTPUT="map.tif")["log"]


def test_a_variant_that_fails_the_check_is_not_written_and_a_stale_one_goes():
    # The classes differ by far less than one of 256 levels of the image's range.
    subtle = 20_000 + (IMAGE // 8).astype(np.uint16)
    Path("fast.int8.onnx").write_text("stale")
    results = run(
        "optimisemodel",
        MODEL=model("m.onnx", "one logit"),
        INPUT=raster("image.tif", subtle),
        SCALE=20_000,
        OUTPUT="fast.onnx",
    )
    assert results["AGREEMENT"] < 0.99 and "fails the check" in results["log"]
    assert not Path("fast.int8.onnx").exists()
    assert onnx.load("fast.onnx").graph == onnx.load("m.onnx").graph
    refused("also an input", "optimisemodel", MODEL="m.onnx", INPUT="image.tif", OUTPUT="m.onnx")


def test_format_one_opens():
    """As the first release wrote it. Users keep such models, so this text must never change."""
    entry = (
        '{"format": 1, "bands": ["red", ""], "pixel_size": 30.0, "classes": [{"value": 0, "name": "Bare", '
        '"colour": "#102030"}], "stretch": {"low": [1.0, 2.0], "high": [3.0, 4.0], "white": 4.0, "from_bytes": false}, '
        '"scale": null, "mean": [], "std": [], "threshold": 0.5, "tile": null, "overlap": 0.0, "halo": 64, '
        '"architecture": "compact", "detail": true, "stride": 8}'
    )
    found = read_description({"landsight": entry}, "m")
    assert (found.bands, found.pixel_size, found.classes[0].colour) == (("red", ""), 30, "#102030")
    assert (found.stretch.high, found.halo, found.stride) == ((3, 4), 64, 8)
    assert (found.architecture, found.detail) == ("compact", True)


def test_our_metadata_round_trips_and_deepness_keys_say_the_same():
    ours = Description(
        ("red", "nir"), 0.6, VEGETATION, Stretch((1.0, 2.0), (3.0, 4.0), 4.0, False), architecture="compact", halo=48
    )
    metadata = ours.to_metadata()
    assert read_description(metadata, "m") == ours
    del metadata["landsight"]
    theirs, _ = describe_model(Path("m"), metadata, "image")
    assert theirs.pixel_size == 0.6
    assert class_names(Path("m"), metadata, "image", 0) == {0: "Deciduous", 1: "Coniferous", 2: "Other"}
