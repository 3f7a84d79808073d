"""Small ONNX models of every kind that users bring, with a numpy twin that says what they should give."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy import ndimage

REACH = 9  # pixels that the models see on each side


def expected_labels(image):
    """The channel with the highest mean in a square, counted from 1."""
    return 1 + np.argmax(
        [ndimage.uniform_filter(band.astype(float), 2 * REACH + 1, mode="constant") for band in image], 0
    )


def blobs(shape=(150, 210), seed=0):
    """A smooth three-band Byte image."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(3, *shape)), (0, 9, 9))
    return (128 + 100 * noise / np.abs(noise).max()).astype(np.uint8)


class Builder:
    """Collects a graph's nodes and constants."""

    def __init__(self):
        self.nodes = []
        self.constants = []

    def add(self, operator, *inputs, **attributes):
        """Appends a node and returns its output's name. An input is a tensor's name or an array."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def graph_model(name, build, shape=("n", 3, "h", "w"), *, input_name="image", dtype=np.float32, opset=13, texts=None):
    """Writes the model that `build(add, image)` makes, and returns its path. `texts` is the metadata, as it is stored.

    `build` returns the name of one output, or of several.
    """
    builder = Builder()
    names = build(builder.add, input_name)
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    outputs = [helper.make_empty_tensor_value_info(each) for each in ([names] if isinstance(names, str) else names)]
    inputs = [helper.make_tensor_value_info(input_name, kind, shape)]
    graph = helper.make_graph(builder.nodes, "test", inputs, outputs, builder.constants)
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    helper.set_model_props(made, texts or {})
    Path(name).parent.mkdir(exist_ok=True)
    onnx.save(onnx.shape_inference.infer_shapes(made, data_prop=True), name)
    return str(Path(name).absolute())


def model(
    name, output="logits", shape=("n", 3, "h", "w"), nhwc=False, metadata=None, external=False, ir_version=8, opset=13
):
    """Writes a model that gives `expected_labels`, and returns its path.

    `output` is logits, auxiliary (logits after a second, coarser output), or one of the kinds in `_head`.
    With `external`, the weights go to weights.bin.
    """
    builder = Builder()
    image = builder.add("Transpose", "image", perm=[0, 3, 1, 2]) if nhwc else "image"
    side = 2 * REACH + 1
    weights = (np.eye(3)[:, :, None, None] * np.ones((side, side)) * 60 / side**2).astype(np.float32)
    logits = builder.add("Conv", image, weights, np.full(3, -70, np.float32), pads=[REACH] * 4)
    names = []
    if output == "auxiliary":
        names.append(builder.add("MaxPool", builder.add("Neg", logits), kernel_shape=[2, 2], strides=[2, 2]))
    result = _head(builder.add, logits, output)
    if nhwc and output != "labels":
        result = builder.add("Transpose", result, perm=[0, 2, 3, 1])
    names.append(result)

    output_type = TensorProto.INT64 if output == "labels" else TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info(each, output_type, None) for each in names]
    graph = helper.make_graph(builder.nodes, "test", inputs, outputs, builder.constants)
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version)
    helper.set_model_props(made, {key: json.dumps(value) for key, value in (metadata or {}).items()})
    path = Path(name).absolute()
    onnx.save(made, path, save_as_external_data=external, location="weights.bin")
    return str(path)


def _head(add, logits, output):
    """Adds the nodes that turn NCHW logits into this kind of output."""
    if output == "probabilities":
        return add("Softmax", logits, axis=1)
    if output == "labels":
        return add("ArgMax", logits, axis=1, keepdims=0)
    if output in ("sigmoid", "one logit"):
        second_over_first = add("Conv", logits, np.array([-1, 1, 0], np.float32).reshape(1, 3, 1, 1))
        return add("Sigmoid", second_over_first) if output == "sigmoid" else second_over_first
    if output == "halved":
        return add("AveragePool", logits, kernel_shape=[2, 2], strides=[2, 2])
    if output == "cropped":
        return add("Slice", logits, np.array([4, 4]), np.array([-4, -4]), np.array([2, 3]))
    if output == "boxes":
        return add("Reshape", logits, np.array([1, -1, 6]))
    if output == "hungry":
        # Asks for terabytes on tiles higher than 256 pixels, and for nothing on lower ones.
        height = add("Gather", add("Shape", "image"), np.array([2]))
        excess = add("Max", add("Sub", height, np.array([256])), np.array([0]))
        ballast = add("ConstantOfShape", add("Add", add("Mul", excess, np.array([2**40])), np.array([1])))
        return add("Add", logits, add("ReduceSum", ballast))
    return logits
