"""Turns a float32 graph into a float16 one for GPUs, which needs no calibration, and any graph into float32."""

from __future__ import annotations

import logging

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnxruntime.transformers import float16
from onnxruntime.transformers.onnx_model import OnnxModel

from .graphs import name_nodes

_OTHER_FLOATS = (TensorProto.FLOAT16, TensorProto.DOUBLE)
_TYPE_ATTRIBUTES = ("to", "dtype")  # as of Cast and RandomNormal


def to_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph with float16 weights and arithmetic. Its input and output keep their types."""
    logging.getLogger(float16.__name__).setLevel(logging.ERROR)
    # The converter names its casts after the nodes, so each node needs a name of its own.
    name_nodes(model.graph)
    converted = OnnxModel(float16.convert_float_to_float16(model, keep_io_types=True))
    # The converter appends its casts at the end, and ONNX wants each node after those that it reads.
    converted.topological_sort()
    return converted.model


def to_float32(model: onnx.ModelProto) -> onnx.ModelProto:
    """Changes a graph that is written in float16 or float64 into float32, in place. The quantiser takes only that."""
    _change_types(model.graph)
    return model


def _change_types(graph: onnx.GraphProto) -> None:
    tensors = list(graph.initializer)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name in _TYPE_ATTRIBUTES and attribute.i in _OTHER_FLOATS:
            attribute.i = TensorProto.FLOAT
        if attribute.HasField("t"):
            tensors.append(attribute.t)
        if attribute.HasField("g"):
            _change_types(attribute.g)
    for tensor in tensors:
        if tensor.data_type in _OTHER_FLOATS:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type in _OTHER_FLOATS:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
