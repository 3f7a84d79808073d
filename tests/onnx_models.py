"""Small ONNX models of every kind that users bring, with a numpy twin that says what they should give."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy import ndimage

REACH = 9


def expected_labels(image):
    """The channel with the highest mean in a square, counted from 1."""
    return 1 + np.argmax(
        [ndimage.uniform_filter(band.astype(float), 2 * REACH + 1, mode="constant") for band in image], 0
    )


def blobs(shape=(150, 210), seed=0):
    """A smooth three-band Byte image."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(3, *shape)), (0, 9, 9))
    return (128 + 100 * noise / np.abs(noise).max()).astype(np.uint8)


def model(
    name, output="logits", shape=("n", 3, "h", "w"), nhwc=False, metadata=None, external=False, ir_version=8, opset=13
):
    nodes, constants = [], []

    def add(operator, *inputs, **attributes):
        names = []
        for given in inputs:
            if isinstance(given, np.ndarray):
                constants.append(numpy_helper.from_array(given, f"constant{len(constants)}"))
            names.append(given if isinstance(given, str) else constants[-1].name)
        nodes.append(helper.make_node(operator, names, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    value, side = add("Transpose", "image", perm=[0, 3, 1, 2]) if nhwc else "image", 2 * REACH + 1
    weights = (np.eye(3)[:, :, None, None] * np.ones((side, side)) * 60 / side**2).astype(np.float32)
    value = add("Conv", value, weights, np.full(3, -70, np.float32), pads=[REACH] * 4)
    kind, extra = TensorProto.FLOAT, []
    if output == "probabilities":
        value = add("Softmax", value, axis=1)
    if output in ("sigmoid", "one logit"):
        value = add("Conv", value, np.array([-1, 1, 0], np.float32).reshape(1, 3, 1, 1))
        value = add("Sigmoid", value) if output == "sigmoid" else value
    if output == "auxiliary":
        extra = [add("MaxPool", add("Neg", value), kernel_shape=[2, 2], strides=[2, 2])]
    if output == "halved":
        value = add("AveragePool", value, kernel_shape=[2, 2], strides=[2, 2])
    if output == "cropped":
        value = add("Slice", value, np.array([4, 4]), np.array([-4, -4]), np.array([2, 3]))
    if output == "boxes":
        value = add("Reshape", value, np.array([1, -1, 6]))
    if output == "hungry":
        # Asks for terabytes on tiles higher than 256 pixels, and for nothing on lower ones.
        excess = add(
            "Max", add("Sub", add("Gather", add("Shape", "image"), np.array([2])), np.array([256])), np.array([0])
        )
        ballast = add("ConstantOfShape", add("Add", add("Mul", excess, np.array([2**40])), np.array([1])))
        value = add("Add", value, add("ReduceSum", ballast))
    if output == "labels":
        value, kind = add("ArgMax", value, axis=1, keepdims=0), TensorProto.INT64
    elif nhwc:
        value = add("Transpose", value, perm=[0, 2, 3, 1])
    outputs = [helper.make_tensor_value_info(each, kind, None) for each in (*extra, value)]
    graph = helper.make_graph(
        nodes, "test", [helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)], outputs, constants
    )
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version)
    helper.set_model_props(made, {key: json.dumps(value) for key, value in (metadata or {}).items()})
    path = Path(name).absolute()
    onnx.save(made, path, save_as_external_data=external, location="weights.bin")
    return str(path)
