"""Makes faster graphs from a float32 ONNX graph: INT8 in `quantising`, and float16 in `half_precision`."""
