"""Runs a segmentation network over a raster.

`job.segment` is the way in. The parent process reads the imagery and talks through `predictor` to `worker`, a child
process in which `network` runs the model with ONNX Runtime.
"""
