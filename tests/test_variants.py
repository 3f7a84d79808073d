"""The two ends of a fast variant's graph, and the chips on which it is checked."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import blobs, graph_model, model
from scipy import ndimage

from landsight.core.inference.check_chips import KEPT_SIDE
from landsight.core.inference.description import Description
from landsight.core.inference.network import VARIANT_KEY, Network
from landsight.core.inference.signature import InputScaling
from landsight.core.inference.variant_graph import PIXELS, give_labels, take_pixels
from landsight.core.inference.variants import _divided
from landsight.core.quantisation.graphs import convolutions
from landsight.core.quantisation.pixel_scaling import fold_scaling

BYTES = InputScaling("uint8", [1 / 255] * 3, [0.0] * 3)


def configured(path):
    network = Network(Path(path), "cpu", 1)
    network.configure(BYTES, [np.moveaxis(blobs(), 0, 2)])
    return network


def taking_pixels(network, path=None, scaling=BYTES):
    graph = onnx.load(path or network.path)
    take_pixels(graph, network.input_spec, scaling)
    return graph


def output_of(graph, batch):
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {PIXELS: batch})[0]


@pytest.mark.parametrize("factor", [4, 16])
@pytest.mark.parametrize("shape", [(1, 64, 96), (2, 37, 50), (1, 1, 3)], ids=str)
@pytest.mark.parametrize("uniform", [False, True])
def test_labels_from_coarse_scores_are_those_of_the_enlarged_scores(factor, shape, uniform):
    def coarse_and_enlarged(add, image):
        coarse = add("MaxPool", image, kernel_shape=[1, 1], strides=[factor] * 2)
        enlarged = add("Resize", coarse, "", np.float32([1, 1, factor, factor]), mode="linear")
        size = add("Gather", add("Shape", image), np.array([2, 3]))
        return add("Slice", enlarged, np.int64([0, 0]), size, np.int64([2, 3]))

    network = configured(graph_model("m.onnx", coarse_and_enlarged))
    batch = np.random.default_rng(factor).integers(0, 256, (*shape, 3), np.uint8)
    if uniform:
        batch[:] = (3, 9, 5)
    graph = taking_pixels(network)
    give_labels(graph, network.input_spec, network.output_spec, 0.5, coarse=True)
    assert "Resize" not in {node.op_type for node in graph.graph.node}
    coarse = batch[:, ::factor, ::factor].astype(float)
    scores = ndimage.zoom(coarse, (1, factor, factor, 1), order=1, mode="nearest", grid_mode=True)
    scores = scores[:, : shape[1], : shape[2]]
    labels = output_of(graph, batch)
    assert labels.shape == shape
    # Where two classes tie, either will do.
    assert np.allclose(np.take_along_axis(scores, labels[..., None], 3)[..., 0], scores.max(3), atol=1e-3)


def first_layer(add, image, pads=0):
    normalised = add("Div", add("Sub", image, np.float32([[[0.3]], [[0.5]], [[0.4]]])), np.float32([[[0.2]]]))
    weights = np.random.default_rng(0).normal(size=(3, 3, 1 + 2 * pads, 1 + 2 * pads)).astype(np.float32)
    return add("Conv", normalised, weights, np.float32([1, 2, 3]), pads=[pads] * 4)


@pytest.mark.parametrize("scaling", [BYTES, InputScaling("uint8", [0.01, 0.02, 0.005], [-0.5, -1.0, 0.2])], ids=str)
def test_folding_the_scaling_changes_no_output_away_from_the_padding(scaling):
    graph = taking_pixels(configured(graph_model("m.onnx", lambda *both: first_layer(*both, pads=1))), None, scaling)
    batch = np.random.default_rng(0).integers(0, 256, (2, 9, 11, 3), np.uint8)
    before = output_of(graph, batch)
    assert fold_scaling(graph.graph, convolutions(graph.graph, ()))
    assert [node.op_type for node in graph.graph.node] == ["Transpose", "DequantizeLinear", "Conv"]
    assert np.allclose(output_of(graph, batch)[..., 1:-1, 1:-1], before[..., 1:-1, 1:-1], atol=1e-3)


@pytest.mark.parametrize(
    "build",
    [
        lambda add, image: add("Add", first_layer(add, image), image),
        lambda add, image: first_layer(add, add("Sqrt", image)),
        lambda add, image: first_layer(add, add("Div", np.float32(1), add("Add", image, np.float32(1)))),
    ],
    ids=["another reader", "a root", "a reciprocal"],
)
def test_what_is_more_than_scaling_is_not_folded(build):
    graph = taking_pixels(configured(graph_model("m.onnx", build)))
    before = graph.SerializeToString()
    assert not fold_scaling(graph.graph, convolutions(graph.graph, ()))
    assert graph.SerializeToString() == before


def far_sighted(name, far_weight):
    """Scores from a pixel and from those a whole kept side away, which lie outside any chip without a halo."""
    weights = np.zeros((3, 3, 1, 3), np.float32)
    weights[range(3), range(3), 0] = (far_weight, 1, far_weight)
    own = Description(bands=("red", "green", "blue"), architecture="resnet50", halo=128, stride=16)
    reach = {"dilations": [1, KEPT_SIDE], "pads": [0, KEPT_SIDE, 0, KEPT_SIDE]}

    def build(add, image):
        return add("Softmax", add("Conv", image, 20 * weights, **reach), axis=1)

    return graph_model(name, build, texts=own.to_metadata())


def give_variant(network, source):
    variant = taking_pixels(network, source)
    give_labels(variant, network.input_spec, network.output_spec, 0.5)
    onnx.helper.set_model_props(variant, {VARIANT_KEY: json.dumps({"source": "hash", "feed": asdict(BYTES)})})
    onnx.save(variant, network.path.with_suffix(".int8.onnx"))


@pytest.mark.parametrize(("far_weight", "passes"), [(1, True), (0, False)])
def test_the_check_sees_as_far_as_the_network(far_weight, passes):
    network = configured(far_sighted("m.onnx", 1))
    give_variant(network, far_sighted("other.onnx", far_weight))
    side = network.chip_shape.side
    why_not = network.try_variant([np.moveaxis(blobs((side, side)), 0, 2)], 1, "hash")
    assert why_not == "" if passes else "differs too much" in why_not


def test_the_check_finds_a_rare_class_among_more_chips_than_it_compares():
    def scores(gain_of_green):
        return lambda add, image: add("Mul", image, np.float32([[[20]], [[20 * gain_of_green]], [[20]]]))

    network = configured(graph_model("m.onnx", scores(1)))
    give_variant(network, graph_model("other.onnx", scores(0.7)))
    side = network.chip_shape.side
    chips = [np.full((side, side, 3), (100, 9, 9), np.uint8) for _ in range(12)]
    chips[9][50:60, 50:150, 1] = 200
    chips[9][60:70, 50:150, 1] = 120  # The variant loses this half of the class.
    assert "differs too much" in network.try_variant(chips, 4, "hash")


@pytest.mark.parametrize(("shape", "size"), [((1, 3, 96, 96), (96, 96)), ((1, 3, 128, 256), (128, 256))])
def test_a_model_of_fixed_size_is_checked_on_whole_tiles(shape, size):
    assert configured(model("m.onnx", shape=shape)).chip_shape.size == size


def test_calibration_and_check_both_get_a_rare_class():
    chips = [np.full((32, 32, 3), (200, 9, 9), np.uint8) for _ in range(8)]
    chips[3][:] = chips[5][:16] = (9, 200, 9)
    for_calibration, for_check = _divided(chips, configured(model("m.onnx")))
    assert for_calibration[0] is chips[3] and for_check[0] is chips[5]
