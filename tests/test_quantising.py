"""The steps that make an INT8 variant, on small graphs."""

import copy
from itertools import islice

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import blobs
from scipy import ndimage

from landsight.core.quantisation.calibration import activations, channel_ranges, emphasis_of, emphasised
from landsight.core.quantisation.equalising import equalise
from landsight.core.quantisation.graphs import convolutions
from landsight.core.quantisation.narrowing import narrow
from landsight.core.quantisation.quantising import int8_candidates
from landsight.core.quantisation.rounding import _patches, round_weights
from landsight.core.quantisation.stem import fold_stems

FEEDS = [{"image": blobs((40, 48), seed)[None].astype(np.float32) / 255} for seed in range(5)]
CALIBRATION, UNSEEN = FEEDS[:4], FEEDS[4]
EVENLY = [np.ones((1, 40, 48))] * 4


class Graph:
    """Builds a model node by node, from an input named "image". The last node gives its output."""

    def __init__(self, seed=0):
        self.nodes = []
        self.tensors = []
        self.rng = np.random.default_rng(seed)

    def add(self, operator, *inputs, **attributes):
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def convolve(self, source, inputs, outputs, size=1, rate=1, group=1, gains=1.0, stride=1):
        """Adds a convolution with random weights. `gains` scales each filter."""
        gains = np.broadcast_to(gains, outputs)
        weights = self.rng.normal(size=(outputs, inputs // group, size, size)) / (size * (inputs / group) ** 0.5)
        for array in (weights * gains[:, None, None, None], self.rng.uniform(0, 0.5, outputs) * gains):
            self.tensors.append(numpy_helper.from_array(array.astype(np.float32), f"weights{len(self.tensors)}"))
        names = [tensor.name for tensor in self.tensors[-2:]]
        steps = {"dilations": [rate] * 2, "strides": [stride] * 2}
        return self.add("Conv", source, *names, pads=[size // 2 * rate] * 4, group=group, **steps)

    def model(self):
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["n", 3, "h", "w"])
        output = helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "test", [image], [output], self.tensors)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def output_of(model, feed=UNSEEN):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


def error(model, truth):
    """The root mean square error on unseen imagery, in standard deviations of the true output."""
    return np.sqrt(np.mean((output_of(model) - truth) ** 2)) / truth.std((2, 3)).mean()


def weight_count(model):
    return sum(np.prod(tensor.dims) for tensor in model.graph.initializer)


def wide_head(rates):
    """Like an ASPP head: a branch for each dilation rate, all on the same 512 channels."""
    graph = Graph()
    wide = graph.add("Relu", graph.convolve("image", 3, 512))
    branches = [graph.add("Relu", graph.convolve(wide, 512, 16, 3, rate)) for rate in rates]
    graph.convolve(graph.add("Concat", *branches, axis=1), 16 * len(rates), 3)
    return graph.model()


@pytest.mark.parametrize(("size", "rate", "group"), [(1, 1, 1), (3, 1, 1), (3, 4, 1), (3, 1, 48), (5, 2, 2)])
def test_weights_lie_on_the_quantisers_levels_and_beat_plain_rounding(size, rate, group):
    graph = Graph()
    graph.convolve(graph.convolve("image", 3, 48), 48, 48, size, rate, group)
    model = graph.model()
    plain = copy.deepcopy(model)
    truth = output_of(model)
    layer = convolutions(model.graph, ())[1]
    top = 127 if group == 48 else 64  # Depthwise layers get all eight bits.
    step = np.abs(layer.weights).max((1, 2, 3), keepdims=True) / top
    convolutions(plain.graph, ())[1].replace_weights((layer.weights / step).round() * step)
    round_weights(model, [layer], CALIBRATION)
    levels = layer.weights / step
    assert np.allclose(levels, levels.round(), atol=1e-3) and np.allclose(np.abs(levels).max((1, 2, 3)), top)
    assert error(model, truth) < 0.6 * error(plain, truth)


def test_sampled_patches_are_what_a_filter_is_multiplied_with():
    graph = Graph()
    graph.convolve("image", 3, 1, 3, 2)
    [layer] = convolutions(graph.model().graph, ())
    image = UNSEEN["image"]
    spread = np.zeros((3, 5, 5))
    spread[:, ::2, ::2] = layer.weights[0]
    expected = ndimage.correlate(image[0], spread, mode="constant")[1]
    found = layer.weights.ravel() @ _patches(layer, image, 10**6, graph.rng)[0]
    assert np.allclose(np.sort(found), np.sort(expected.ravel()), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("between", ["Relu", "LeakyRelu", "Sigmoid", "Identity"])
@pytest.mark.parametrize("added", [8, 1])
def test_equalising_changes_no_output(seed, between, added):
    graph = Graph(seed)
    stem = graph.add(between, graph.convolve("image", 3, 8, 3, gains=np.geomspace(1, 30, 8)))
    pooled = graph.add("MaxPool", stem, kernel_shape=[2, 2], strides=[2, 2])
    inner = graph.add("Relu", graph.convolve(pooled, 8, 16, 3, group=4, gains=np.geomspace(1, 9, 16)))
    joined = graph.add("Relu", graph.add("Add", pooled, graph.convolve(inner, 16, added)))
    graph.convolve(joined, 8, 3)
    model = graph.model()
    truth = output_of(model)
    [before] = activations(model, [inner], [UNSEEN])
    equalise(model, convolutions(model.graph, ()), CALIBRATION)
    assert np.allclose(output_of(model), truth, rtol=1e-4, atol=1e-4 * np.abs(truth).max())
    [after] = activations(model, [inner], [UNSEEN])
    tops = [np.sort(seen[inner].max((0, 2, 3))) for seen in (before, after)]
    assert tops[1][-5] / tops[1][-1] > tops[0][-5] / tops[0][-1]


def test_a_wide_head_is_narrowed_and_stays_close_up_to_the_borders():
    model = wide_head((1, 3, 6))
    truth = output_of(model)
    before = weight_count(model)
    assert narrow(model, convolutions(model.graph, ()), CALIBRATION, EVENLY, loss=0.04)
    assert weight_count(model) < before / 3
    assert error(model, truth) < 0.25
    assert np.abs(output_of(model) - truth)[:, :, 0].mean() < 0.25 * truth.std((2, 3)).mean()


def test_layers_that_need_their_channels_are_left_alone():
    graph = Graph()
    graph.convolve(graph.add("Sin", graph.convolve("image", 3, 256, 5, gains=3000)), 256, 256)
    model = graph.model()
    before = copy.deepcopy(model)
    assert not narrow(model, convolutions(model.graph, ()), CALIBRATION, EVENLY, loss=0.04)
    assert model == before


def test_a_narrowed_variant_has_a_whole_one_behind_it():
    model = wide_head((1, 3))
    narrowest, narrowed, whole = islice(int8_candidates(model, CALIBRATION, EVENLY), 3)
    assert weight_count(narrowest) <= weight_count(narrowed) < weight_count(whole) / 2
    assert error(narrowest, output_of(model)) < 0.3 and error(whole, output_of(model)) < 0.1


@pytest.mark.parametrize("between", ["Relu", "Sigmoid"])
def test_a_tensor_that_rounding_ruins_is_found_and_left_in_float(between):
    graph = Graph()
    heavy = graph.add("Relu", graph.convolve(graph.add("Relu", graph.convolve("image", 3, 64, 3)), 64, 64, 3))
    # One channel is a thousand times as wide as the others, and then hardly counts.
    uneven = graph.convolve(heavy, 64, 4, gains=np.array([1000, 1, 1, 1]))
    evened = graph.convolve(graph.add(between, uneven), 4, 8)
    graph.tensors[-2].CopyFrom(
        numpy_helper.from_array(
            numpy_helper.to_array(graph.tensors[-2]) * np.float32([1e-4, 1, 1, 1])[:, None, None],
            graph.tensors[-2].name,
        )
    )
    graph.convolve(graph.add("Relu", evened), 8, 3)
    model = graph.model()
    whole, *_, mixed = int8_candidates(model, CALIBRATION, EVENLY)
    assert error(mixed, output_of(model)) < error(whole, output_of(model)) / 5
    in_int8 = [tensor for tensor in mixed.graph.initializer if tensor.data_type == TensorProto.INT8]
    assert [64, 64, 3, 3] in [list(tensor.dims) for tensor in in_int8]


@pytest.mark.parametrize("channels", [64, 24])
@pytest.mark.parametrize("group", ["depthwise", "dense"])
def test_the_largest_weights_on_the_largest_values_do_not_overflow(channels, group):
    graph = Graph()
    bright = graph.convolve("image", 3, channels)
    graph.convolve(
        graph.convolve(bright, channels, channels, 3, group=channels if group == "depthwise" else 1), channels, 3
    )
    for tensor in graph.tensors:
        tensor.CopyFrom(numpy_helper.from_array(np.ones(tensor.dims, np.float32), tensor.name))
    variant = next(int8_candidates(graph.model(), CALIBRATION, EVENLY))
    assert np.allclose(output_of(variant, FEEDS[0]), output_of(graph.model(), FEEDS[0]), rtol=0.02)


@pytest.mark.parametrize("shape", [(40, 48), (37, 45), (1, 2)])
@pytest.mark.parametrize(
    ("size", "stride", "rate", "folded_size"), [(7, 2, 1, 4), (5, 2, 1, 3), (9, 2, 1, 5), (7, 1, 1, 7), (5, 2, 2, 5)]
)
def test_folding_a_stem_changes_no_output(shape, size, stride, rate, folded_size):
    graph = Graph()
    graph.convolve("image", 3, 8, size, rate, stride=stride)
    model = graph.model()
    feed = {"image": graph.rng.normal(size=(2, 3, *shape)).astype(np.float32)}
    truth = output_of(model, feed)
    fold_stems(model.graph, convolutions(model.graph, ()))
    assert convolutions(model.graph, ())[-1].tensor.dims[2] == folded_size
    np.testing.assert_allclose(output_of(model, feed), truth, atol=1e-5)


@pytest.mark.parametrize("shortcut_is_rectified", [True, False])
def test_a_residual_branch_gets_no_levels_for_what_the_relu_drops(shortcut_is_rectified):
    graph = Graph()
    shortcut = graph.convolve("image", 3, 8, 3)
    if shortcut_is_rectified:
        shortcut = graph.add("Relu", shortcut)
    branch = graph.convolve("image", 3, 8, 3)
    graph.tensors[-1].CopyFrom(numpy_helper.from_array(np.float32([-200] + [0] * 7), graph.tensors[-1].name))
    graph.convolve(graph.add("Relu", graph.add("Add", branch, shortcut)), 8, 3)
    model = graph.model()
    ranges = channel_ranges(model, [branch, shortcut], [UNSEEN])
    [seen] = activations(model, [branch, shortcut], [UNSEEN])
    cut = sum(seen[name].clip(*ranges[name][:, :, None, None]) for name in seen)
    assert np.allclose(cut.clip(0), sum(seen.values()).clip(0), atol=1e-5)
    variant = next(int8_candidates(model, CALIBRATION, EVENLY))
    assert error(variant, output_of(model)) < 0.1


@pytest.mark.parametrize("stride", [1, 4])
def test_half_of_the_emphasis_goes_by_area_and_half_by_class(stride):
    labels = np.zeros((1, 40, 48), np.uint8)
    labels[:, 8:12] = 1
    [emphasis] = emphasis_of([labels])
    places = emphasised(labels[:, None, ::stride, ::stride], emphasis)
    assert places.size == pytest.approx(labels.size / stride**2, abs=1)
    assert places.mean() == pytest.approx((0.1 + 0.5) / 2, abs=0.01)
