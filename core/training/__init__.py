"""Trains a DeepLab network on the user's images and labels, and exports it as ONNX.

`job.train` is the entry point. In QGIS's process, `dataset` cuts the inputs into patches on disk. A child process,
`worker`, then runs `pipeline`: it draws chips from the patches, trains, validates and exports. Only the child imports
PyTorch.

A patch is a labelled part of one image. A block is a square of ground, which is either trained on or held out for
validation. A chip is the small square that the network sees in one step.
"""
