"""Turns a float32 graph into a float16 one, for GPUs. It needs no calibration."""

from __future__ import annotations

import logging

import onnx
from onnxruntime.transformers import float16
from onnxruntime.transformers.onnx_model import OnnxModel


def to_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph with float16 weights and arithmetic. Its input and output keep their types."""
    logging.getLogger(float16.__name__).setLevel(logging.ERROR)
    converted = OnnxModel(float16.convert_float_to_float16(model, keep_io_types=True))
    # The converter appends its casts at the end, and ONNX wants each node after those that it reads.
    converted.topological_sort()
    return converted.model
