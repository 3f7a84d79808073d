"""Other people's models are read as they were meant, or refused. The shapes and metadata are their exporters'."""

import json
import logging
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.numpy_helper import from_array
from onnx_models import blobs, expected_labels, graph_model, model
from scipy import ndimage
from support import opened, pixels, raster, refused, run

from landsight.core.inference import job
from landsight.core.inference.other_tools import class_names, legend_from
from landsight.core.inference.predictor import ModelSettings
from landsight.core.rasters.raster import describe

IMAGE = blobs()
BRIGHTEST = 1 + IMAGE.argmax(0)
IMAGENET_MEAN, IMAGENET_STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
STANDARDISED = (IMAGE - IMAGENET_MEAN[:, None, None]) / IMAGENET_STD[:, None, None]
ULTRALYTICS = {"author": "Ultralytics", "stride": "32", "imgsz": "[64, 64]", "names": "{0: 'a', 1: 'b', 2: 'c'}"}


def segment(path, image=IMAGE, **more):
    results = run("segment", INPUT=raster("image.tif", image), MODEL=path, OUTPUT="map.tif", **more)
    assert "WARNING" not in results["log"]
    return pixels("map.tif")


def is_refused(pattern, path, **more):
    refused(pattern, "segment", INPUT=raster("image.tif", IMAGE), MODEL=path, OUTPUT="map.tif", **more)


def names():
    dataset = opened("map.tif")
    return dataset.GetRasterBand(1).GetCategoryNames()[1:]


def bands(add, image, count=3, dtype=np.float32):
    """Logits that favour the brightest band."""
    return add("Conv", image, 20 * np.eye(count, dtype=dtype)[:, :, None, None])


def pooled(add, value, side=4):
    return add("AveragePool", value, kernel_shape=[side, side], strides=[side, side])


def cropped(add, value, margin):
    return add("Slice", value, np.array([margin] * 2), np.array([-margin] * 2), np.array([2, 3]))


def in_and_out_of_nchw(add, image, count):
    return add("Transpose", bands(add, add("Transpose", image, perm=[0, 3, 1, 2]), count), perm=[0, 2, 3, 1])


@pytest.mark.parametrize(
    ("build", "shape", "count"),
    [(bands, "nchw", 3), (bands, (1, "c", 64, 64), 4), (in_and_out_of_nchw, "nhwc", 5)],
    ids=["Optimum", "fixed size", "tf2onnx"],
)
def test_a_free_number_of_channels_is_found(build, shape, count):
    image = np.concatenate([IMAGE, blobs(seed=1)])[:count]
    path = graph_model("m.onnx", lambda add, value: build(add, value, count), list(shape))
    assert (segment(path, image, BANDS=None if count == 3 else list(range(1, count + 1))) == 1 + image.argmax(0)).all()


@pytest.mark.parametrize(
    "build",
    [
        lambda add, image: add("Add", bands(add, image), np.zeros((1, 1, 224, 224), np.float32)),
        lambda add, image: add("Resize", bands(add, image), "", "", np.array([1, 3, 256, 256])),
    ],
    ids=["position embedding", "traced output size"],
)
def test_a_model_that_works_only_at_its_export_size_is_run_at_it(build):
    assert (segment(graph_model("m.onnx", build)) == BRIGHTEST).all()


@pytest.mark.parametrize(("side", "margin"), [(512, 32), (128, 32), (128, 40), ("free", 20)])
def test_a_cropped_output_lies_on_the_centre_of_its_tile(side, margin):
    """Cropping 128 to 64 gives the shape of a halved output."""
    path = graph_model("m.onnx", lambda add, image: cropped(add, bands(add, image), margin), (1, 3, side, side))
    assert (segment(path, TILE_SIZE=96) == BRIGHTEST).all()


def test_a_cropping_model_gets_real_context_in_place_of_its_margin():
    found = segment(model("m.onnx", "cropped", shape=(1, 3, 64, 64)), TILE_SIZE=64)
    assert np.mean((found == expected_labels(IMAGE))[9:-9, 9:-9]) > 0.999


def test_an_output_that_is_resized_to_448_is_not_taken_for_a_crop():
    def build(add, image):
        return add("Resize", bands(add, image), "", "", np.array([1, 3, 448, 448]), mode="linear")

    assert np.mean(segment(graph_model("m.onnx", build, (1, 3, 512, 512))) == BRIGHTEST) > 0.99


def test_coarse_scores_are_interpolated_in_exact_and_fast_runs():
    image = blobs((192, 256))
    coarse = image.reshape(3, 48, 4, 64, 4).mean((2, 4))
    expected = 1 + ndimage.zoom(coarse, (1, 4, 4), order=1, mode="nearest", grid_mode=True).argmax(0)
    assert np.mean(1 + coarse.argmax(0).repeat(4, 0).repeat(4, 1) == expected) < 0.97
    path = graph_model("m.onnx", lambda add, value: pooled(add, bands(add, value)))
    assert np.mean(segment(path, image, TILE_SIZE=64) == expected) > 0.9995
    run("optimisemodel", MODEL=path, INPUT="image.tif", OUTPUT="fast.onnx")
    assert run("segment", INPUT="image.tif", MODEL="fast.onnx", OUTPUT="map.tif")["PRECISION"] == "fast"
    assert np.mean(pixels("map.tif") == expected) > 0.99


def test_deeplabs_coarse_scores_lie_on_every_eighth_pixel():
    def build(add, image):
        return add("MaxPool", bands(add, image), kernel_shape=[1, 1], strides=[8, 8])

    image = blobs((129, 129))
    expected = 1 + ndimage.zoom(image[:, ::8, ::8].astype(float), (1, 129 / 17, 129 / 17), order=1).argmax(0)
    assert np.mean(segment(graph_model("m.onnx", build, (1, 3, 129, 129)), image) == expected) > 0.999


def yolo(add, image):
    prototypes = add("Conv", pooled(add, image), np.ones((32, 3, 1, 1), np.float32))
    return add("Reshape", image, np.array([1, 48, -1])), prototypes


def pyramid(add, image):
    return [pooled(add, image, side) for side in (8, 16, 32)]


def height(add, image):
    return add("Relu", add("Conv", image, np.array([90, -30, 0], np.float32).reshape(1, 3, 1, 1)))


@pytest.mark.parametrize(
    ("build", "texts", "message"),
    [
        (yolo, {}, "objects or features"),
        (yolo, ULTRALYTICS | {"task": "segment"}, "instance segmentation"),
        (bands, ULTRALYTICS | {"task": "depth"}, "'depth'"),
        (pyramid, {}, "objects or features"),
        (height, {}, "a measure"),
        (bands, {"class_names": "{0: 'a', 1"}, "classes of m.onnx is damaged"),
    ],
)
def test_what_is_no_map_of_classes_is_refused(build, texts, message):
    is_refused(message, graph_model("m.onnx", build, (1, 3, 64, 64), texts=texts))


def test_an_ultralytics_semantic_export_keeps_its_names():
    def build(add, image):
        return add("Cast", add("ArgMax", image, axis=1, keepdims=0), to=onnx.TensorProto.UINT8)

    assert (segment(graph_model("m.onnx", build, texts=ULTRALYTICS | {"task": "semantic"})) == BRIGHTEST).all()
    assert names() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "text",
    [
        "{0: 'a', 1: 'b', 2: 'c'}",
        '{"2": "c", "0": "a", "1": "b"}',
        "['a', 'b', 'c']",
        '[{"0": "a", "1": "b", "2": "c"}]',
        '[["a", "b", "c"]]',
        "{1: 'a', 2: 'b', 3: 'c'}",
        '{"c": 2, "a": 0, "b": 1}',
        "a, b, c",
    ],
)
def test_class_names_are_read_in_every_spelling(text):
    legend = legend_from(class_names(Path("m.onnx"), {"class_names": text}, "image", 0), channels=3)
    assert {value: entry.name for value, entry in legend.items()} == {1: "a", 2: "b", 3: "c"}


def test_the_names_are_those_of_the_output_that_is_mapped_and_survive_optimising():
    texts = {"class_names": "[{0: 'x', 1: 'y', 2: 'z'}, {0: 'a', 1: '길', 2: 'c'}]", "model_type": "'Segmentor'"}
    path = graph_model("m.onnx", lambda add, image: (pooled(add, image, 2), bands(add, image)), texts=texts)
    assert (segment(path) == BRIGHTEST).all() and names() == ["a", "길", "c"]
    run("optimisemodel", MODEL=path, INPUT="image.tif", OUTPUT="fast.onnx")
    assert np.mean(segment("fast.onnx") == BRIGHTEST) > 0.98 and names() == ["a", "길", "c"]
    assert texts.items() <= {entry.key: entry.value for entry in onnx.load("fast.onnx").metadata_props}.items()


def test_a_copy_that_format_one_wrote_without_colours_runs():
    classes = [{"value": value, "name": name, "colour": "#"} for value, name in enumerate("abc", 1)]
    entry = json.dumps({"format": 1, "classes": classes, "stretch": None})
    assert (segment(graph_model("m.onnx", bands, texts={"landsight": entry})) == BRIGHTEST).all()
    assert names() == ["a", "b", "c"]


def test_a_list_of_names_that_does_not_fit_is_not_guessed_at():
    path = graph_model("m.onnx", bands, texts={"class_names": '["tree", "road"]'})
    log = run("segment", INPUT=raster("image.tif", IMAGE), MODEL=path, OUTPUT="map.tif")["log"]
    assert names() == ["Class 1", "Class 2", "Class 3"] and "WARNING The model has 3 classes, but names 2" in log


def test_mean_and_std_are_understood_in_either_units():
    path, expected = graph_model("m.onnx", bands), 1 + STANDARDISED.argmax(0)
    in_pixels = {"MEAN": IMAGENET_MEAN.tolist(), "STD": IMAGENET_STD.tolist()}
    assert np.mean(segment(path, **in_pixels) == expected) > 0.9999
    in_reflectance = {name: [40 * value for value in values] for name, values in in_pixels.items()}
    assert np.mean(segment(path, IMAGE.astype(np.uint16) * 40, **in_reflectance) == expected) > 0.9999
    is_refused("8-bit and ends at 255", path, **in_reflectance)
    is_refused("Leave SCALE unset", path, SCALE=255, **in_pixels)
    is_refused("different units", path, MEAN="123.675", STD="0.229")


def test_hugging_faces_files_give_the_scaling_and_the_names():
    path = graph_model("onnx/model.onnx", bands, list("nchw"), input_name="pixel_values")
    log = run("segment", INPUT=raster("image.tif", IMAGE), MODEL=path, OUTPUT="map.tif")["log"]
    assert "WARNING This model seems to be from Hugging Face" in log
    preprocessor = {
        "do_normalize": True,
        "image_mean": [0.485, 0.456, 0.406],
        "image_std": [0.229, 0.224, 0.225],
        "rescale_factor": 0.00392156862745098,
        "size": {"height": 128, "width": 128},
    }
    Path("preprocessor_config.json").write_text(json.dumps(preprocessor))
    Path("config.json").write_text(json.dumps({"id2label": {"0": "wall", "1": "sky", "2": "tree"}}))
    assert np.mean(segment(path) == 1 + STANDARDISED.argmax(0)) > 0.9999 and names() == ["wall", "sky", "tree"]


def test_mmsegmentation_gets_its_usual_scaling_or_that_of_its_pipeline():
    def build(add, image):
        return add("ArgMax", bands(add, image), axis=1, keepdims=1)

    made = onnx.load(graph_model("end2end.onnx", build, input_name="input"))
    made.graph.initializer[0].name = made.graph.node[0].input[1] = "decode_head.conv_seg.weight"
    onnx.save(made, "end2end.onnx")
    assert np.mean(segment("end2end.onnx") == 1 + STANDARDISED.argmax(0)) > 0.9999
    step = {"type": "Normalize", "mean": [100.5, 120.25, 140.0], "std": [1, 1, 1], "to_rgb": False}
    Path("pipeline.json").write_text(json.dumps({"pipeline": {"tasks": [{"transforms": [step]}, {"name": "net"}]}}))
    assert (segment("end2end.onnx") == 1 + (IMAGE[::-1] - np.array(step["mean"])[:, None, None]).argmax(0)).all()


def sigmoids(add, image):
    """Each band is a class of its own, present above the value 150.5."""
    return add("Sigmoid", add("Sub", bands(add, image), np.array(20 * 150.5 / 255, np.float32)))


def test_where_no_independent_class_is_likely_there_is_background():
    expected = np.where(IMAGE.max(0) > 150, BRIGHTEST, 4)
    path = graph_model("m.onnx", sigmoids, texts={"class_names": '["house", "road", "tree"]'})
    assert (segment(path, CONFIDENCE="sure.tif") == expected).all() and names()[3] == "Background"
    assert np.allclose(pixels("sure.tif"), 1 / (1 + np.exp(-20 * abs(IMAGE.max(0) - 150.5) / 255)), atol=1e-4)
    run("optimisemodel", MODEL=path, INPUT="image.tif", OUTPUT="fast.onnx")
    assert run("segment", INPUT="image.tif", MODEL="fast.onnx", OUTPUT="map.tif")["PRECISION"] == "fast"
    path = graph_model("m.onnx", sigmoids, texts={"class_names": '["_background", "road", "tree"]'})
    assert (segment(path) == BRIGHTEST).all()


def test_labels_stored_as_floats_keep_a_class_that_the_samples_lack():
    image = np.zeros((3, 2100, 210), np.uint8) + np.array([200, 90, 10], np.uint8)[:, None, None]
    image[2, -3:, -3:] = 255
    path = graph_model(
        "m.onnx", lambda add, value: add("Cast", add("ArgMax", value, axis=1), to=onnx.TensorProto.FLOAT)
    )
    assert (segment(path, image) == 1 + image.argmax(0)).all()


def two_layers(add, image, dtype=np.float32):
    return bands(add, add("Relu", bands(add, image, dtype=dtype)), dtype=dtype)


def resized_in_opset_11(add, image):
    """Two nodes without names, whose scales each need a cast. ONNX Runtime 1.22 gave both casts one name."""
    value = two_layers(add, image)
    for _ in range(2):
        region, scales = (add("Constant", value=from_array(np.float32(values))) for values in ([], [1, 1, 2, 2]))
        value = add("Resize", pooled(add, value, 2), region, scales, mode="linear")
    return value


@pytest.mark.parametrize(
    "kind",
    [
        {"build": lambda add, image: two_layers(add, image, np.float16), "dtype": np.float16},
        {"build": resized_in_opset_11, "opset": 11},
    ],
    ids=["float16", "opset 11"],
)
def test_both_variants_are_valid_graphs(kind):
    exact = segment(graph_model("m.onnx", **kind))
    log = run("optimisemodel", MODEL="m.onnx", INPUT="image.tif", OUTPUT="fast.onnx")["log"]
    for variant in ("fast.int8.onnx", "fast.fp16.onnx"):
        assert Path(variant).exists(), log
        onnx.checker.check_model(variant, full_check=True)
        tile = np.moveaxis(IMAGE, 0, 2)[None, :128, :192]
        [labels] = onnxruntime.InferenceSession(variant).run(None, {"landsight_pixels": tile})
        assert np.mean(labels[0] + 1 == exact[:128, :192]) > 0.98


def test_quantising_leaves_the_root_logger_as_it_was(monkeypatch):
    from landsight.core.quantisation.quantising import int8_candidates

    monkeypatch.setattr(logging.getLogger(), "level", logging.INFO)
    made = onnx.load(graph_model("m.onnx", two_layers))
    next(int8_candidates(made, [{"image": np.float32(IMAGE[None] / 255)}], [np.ones((1, *IMAGE.shape[1:]))]))
    assert logging.getLogger().level == logging.INFO


def test_a_script_may_give_the_model_as_text():
    job.segment(describe(raster("image.tif", IMAGE)), ModelSettings(graph_model("m.onnx", bands)), Path("map.tif"))
    assert (pixels("map.tif") == BRIGHTEST).all()


def as_deepness_runs(path, image):
    """The class names and the channels of one tile, by the steps of Deepness 0.6's ModelBase and Segmentor."""
    session = onnxruntime.InferenceSession(path)
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    [given], [returned] = session.get_inputs(), session.get_outputs()
    # It puts the last into a spin box, and counts channels with the others.
    assert all(isinstance(size, int) for size in given.shape + returned.shape) and given.shape[-1] == given.shape[-2]
    assert metadata["model_type"] == "Segmentor" and len(metadata["class_names"]) == returned.shape[-3]
    tile = image[None, : given.shape[-3], : given.shape[-1], : given.shape[-1]].astype(np.float32) / 255
    [[scores]] = session.run(None, {given.name: tile})
    assert scores.min() >= 0 and np.allclose(scores.sum(0), 1, atol=1e-3)
    return list(metadata["class_names"].values()), np.where(scores < metadata["seg_thresh"], 0, scores).argmax(0)


def test_the_copy_for_deepness_gives_the_same_map_there():
    def build(add, image):
        return add("Transpose", pooled(add, bands(add, add("Transpose", image, perm=[0, 3, 1, 2]))), perm=[0, 2, 3, 1])

    image = blobs((512, 512))
    settings = {"BANDS": [3, 1, 2], "MEAN": IMAGENET_MEAN.tolist(), "STD": IMAGENET_STD.tolist()}
    path = graph_model("m.onnx", build, ("n", "h", "w", 3), texts={"names": "{0: 'a', 1: 'b', 2: 'c'}"})
    ours = segment(path, image, **settings)
    run("optimisemodel", MODEL=path, INPUT="image.tif", OUTPUT="fast.onnx", DEEPNESS="deep.onnx", **settings)
    found, channels = as_deepness_runs("deep.onnx", image)
    assert found == ["a", "b", "c"] and np.mean(channels + 1 == ours) > 0.9999
    wide = raster("wide.tif", image.astype(np.uint16) * 40)
    refused("needs 8-bit", "optimisemodel", MODEL=path, INPUT=wide, OUTPUT="fast.onnx", DEEPNESS="deep.onnx")
